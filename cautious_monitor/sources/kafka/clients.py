"""librdkafka's clients, behind the few blocking calls that the Kafka source needs."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from cautious_monitor.config import KafkaSettings
from cautious_monitor.errors import InputError, RetryLaterError
from cautious_monitor.sources.kafka.messages import Message

_CALL_SECONDS = 3
_DELIVERY_SECONDS = 10
_WAIT_SECONDS = 0.2
_STEP_SECONDS = 1
_SECRET = re.compile(r"password|secret|pem|key|jaas|oauthbearer\.config|token")

Partition = tuple[str, int]
Outgoing = tuple[str, bytes | None, bytes | None, list[tuple[str, Any]]]
"""A topic, a key, a value and headers."""


class _Client:
    def __init__(self, settings: KafkaSettings, warn: Callable[[str], None]) -> None:
        own = {name: value.get_secret_value() for name, value in settings.client.items()}
        self._secrets = [value for name, value in own.items() if value and _SECRET.search(name)]
        self._log = warn
        self._options = {
            "bootstrap.servers": settings.brokers,
            "client.id": "cautious-monitor",
            "log_level": 2,  # failures reach the log through `warn`, and less often
            **own,
            "error_cb": self._report,
        }

    def _report(self, error: object) -> None:
        if error:
            self._log(self._described(error))

    def _made(self, kind: Any, defaults: dict[str, Any], fixed: dict[str, Any]) -> Any:
        try:
            return kind(defaults | self._options | fixed)
        except (KafkaException, TypeError, ValueError) as error:
            raise InputError(f"setting kafka.client: {self._described(error)}") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (KafkaException, TimeoutError) as error:
            raise RetryLaterError(self._described(error)) from None

    def _described(self, error: Any) -> str:
        if isinstance(error, KafkaException):
            error = error.args[0]
        text = error.str() if isinstance(error, KafkaError) else str(error) or "no answer in time"
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


class Reader(_Client):
    """Reads every partition itself, as windows and pairs need all of a model's messages.

    It joins no group, so a restart waits for no rebalance. The group only keeps the offsets.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        topics: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(settings, warn)
        self._topics = topics
        self._from_latest = set(topics) if settings.start == "latest" else set()
        self._admin = self._made(AdminClient, {"allow.auto.create.topics": False}, {})
        self._consumer = self._made(
            Consumer,
            # The first bounds how long closing waits for a broker that is down.
            {"session.timeout.ms": 6000, "fetch.queue.backoff.ms": 20, "fetch.wait.max.ms": 100},
            {
                "group.id": group,
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "on_commit": lambda error, _: self._report(error),
            },
        )
        self._done: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}
        self._times: dict[Partition, float] = {}
        self._paused: set[Partition] = set()
        self._polled: list[Any] = []  # kept through a failed read, or they would be committed

    def survey(self) -> None:
        """Finds new partitions, and where each ends. It may run beside the other methods."""
        self._admin.poll(0)
        with self._explained():
            partitions = [each for topic in self._topics for each in self._partitions(topic)]
            self._ends = self._offsets(partitions, OffsetSpec.latest())
            if new := [partition for partition in partitions if partition not in self._done]:
                self._assign(new)
        self._from_latest.clear()  # a partition that appears later is new, and is read whole

    def lag(self) -> dict[str, int]:
        lag: dict[str, int] = {}
        for (topic, number), done in list(self._done.items()):
            lag[topic] = lag.get(topic, 0) + max(0, self._ends.get((topic, number), 0) - done)
        return lag

    def read(self, most: int, in_step: Collection[str]) -> list[Message]:
        """Call it again only when all that it last gave is safely stored: it commits those.

        Of the topics that are to be read `in_step`, only the partitions furthest back in time are.
        """
        with self._explained():
            if not self._polled:
                self._commit()
                self._pause(self._ahead(in_step))
                if (first := self._consumer.poll(_WAIT_SECONDS)) is None:
                    return []
                self._polled.append(first)
            self._polled += self._consumer.consume(most - 1, 0)
        messages, now = [], time.time()
        for each in self._polled:
            if error := each.error():
                self._report(error)
            elif value := each.value():  # an empty one is a compacted topic's tombstone
                place = each.topic(), each.partition(), each.offset()
                sent = seconds if 0 < (seconds := each.timestamp()[1] / 1000) < now else now
                self._times[place[:2]] = sent
                messages.append(Message(*place, sent, each.key(), value, _headers(each)))
        self._polled = []
        return messages

    def close(self) -> None:
        self._consumer.close()

    def _commit(self) -> None:
        positions = self._consumer.position([TopicPartition(*each) for each in list(self._done)])
        if moved := [p for p in positions if 0 <= p.offset != self._done[p.topic, p.partition]]:
            self._consumer.commit(offsets=moved, asynchronous=True)
            self._done.update({(p.topic, p.partition): p.offset for p in moved})

    def _partitions(self, topic: str) -> list[Partition]:
        found = self._admin.list_topics(topic, _CALL_SECONDS).topics[topic]
        if found.error:
            self._report(f"{topic}: {found.error.str()}")
        return [(topic, number) for number in found.partitions]

    def _offsets(self, partitions: list[Partition], which: Any) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): which for partition in partitions}
        answers = self._admin.list_offsets(asked, request_timeout=_CALL_SECONDS) if asked else {}
        return {
            (partition.topic, partition.partition): answer.result(2 * _CALL_SECONDS).offset
            for partition, answer in answers.items()
        }

    def _assign(self, new: list[Partition]) -> None:
        starts = self._offsets(new, OffsetSpec.earliest())
        skipped = {each: self._ends[each] for each in new if each[0] in self._from_latest}
        for each in self._consumer.committed([TopicPartition(*p) for p in new], _CALL_SECONDS):
            if each.error:
                raise KafkaException(each.error)
            if each.offset >= 0:
                starts[each.topic, each.partition] = each.offset
                skipped.pop((each.topic, each.partition), None)
        if skipped:  # or a restart before the first message would skip again
            self._consumer.commit(offsets=_listed(skipped), asynchronous=True)
        self._consumer.incremental_assign(_listed(starts | skipped))
        self._done.update(starts | skipped)

    def _ahead(self, topics: Collection[str]) -> set[Partition]:
        times = {each: self._times.get(each, 0) for each in list(self._done) if each[0] in topics}
        behind = [t for each, t in times.items() if self._done[each] < self._ends.get(each, 0)]
        limit = min(behind, default=math.inf) + _STEP_SECONDS
        return {each for each, seconds in times.items() if seconds > limit}

    def _pause(self, partitions: set[Partition]) -> None:
        if resumed := self._paused - partitions:
            self._consumer.resume([TopicPartition(*each) for each in resumed])
        if paused := partitions - self._paused:
            self._consumer.pause([TopicPartition(*each) for each in paused])
        self._paused = partitions


class Writer(_Client):
    def __init__(self, settings: KafkaSettings, warn: Callable[[str], None]) -> None:
        super().__init__(settings, warn)
        timeout = {"message.timeout.ms": 1000 * _DELIVERY_SECONDS}
        self._producer = self._made(Producer, {"linger.ms": 1}, timeout)

    def write(self, messages: Sequence[Outgoing]) -> None:
        """Returns once the brokers have them all. A value too large for them is left out."""
        failures: list[tuple[Any, Outgoing]] = []
        for message in messages:
            self._send(message, failures)
        if self._producer.flush(2 * _DELIVERY_SECONDS):
            raise RetryLaterError("the brokers did not answer in time")
        for error, (topic, _, value, _) in failures:
            if error.code() != KafkaError.MSG_SIZE_TOO_LARGE or value is None:
                raise RetryLaterError(f"{topic}: {self._described(error)}")
        if failures:
            self.write([(topic, None, None, headers) for _, (topic, _, _, headers) in failures])

    def _send(self, message: Outgoing, failures: list[tuple[Any, Outgoing]]) -> None:
        def delivered(error: Any, _: object) -> None:
            if error:
                failures.append((error, message))

        topic, key, value, headers = message
        while True:
            try:
                self._producer.produce(topic, value, key, on_delivery=delivered, headers=headers)
                return
            except BufferError:
                self._producer.poll(_WAIT_SECONDS)
            except KafkaException as error:
                delivered(error.args[0], None)
                return


def _listed(offsets: dict[Partition, int]) -> list[Any]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]


def _headers(message: Any) -> Sequence[tuple[str, bytes | None]]:
    try:
        return message.headers() or ()
    except (UnicodeError, SystemError):  # a name that is not UTF-8
        return ()
