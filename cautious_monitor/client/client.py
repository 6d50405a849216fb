"""The client: wait for scores, make them from a copy of the bundle, or log without waiting."""

import asyncio
import itertools
import os
import secrets
import time
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypedDict, Unpack

import pyarrow as pa

from cautious_monitor.client.connection import Connection
from cautious_monitor.client.copying import Record
from cautious_monitor.client.fields import (
    ids_of,
    split_truth,
    to_batch,
    to_records,
    with_ids,
)
from cautious_monitor.client.follower import Follower, Held
from cautious_monitor.client.outbox import Counts, Outbox
from cautious_monitor.client.results import Result, one_or_all, results_of
from cautious_monitor.client.unknown_fields import UnknownFields
from cautious_monitor.errors import InputError
from cautious_monitor.records.fields import LABEL_FIELDS, PREDICTION_FIELDS

__all__ = ["Client", "Result"]

_CONCURRENT_SCORES = 64


class Fields(TypedDict, total=False):
    """One record's values, or a batch's: lists, NumPy arrays or torch tensors."""

    id: Any
    embedding: Any
    image: Any
    text: Any
    question: Any
    choices: Any
    features: Any
    probabilities: Any
    logits: Any
    logprobs: Any
    probability: Any
    prediction: Any
    confidence: Any
    timestamp: Any
    segment: Any
    label: Any
    correct: Any
    ood: Any


class _Process:
    """The state that each process needs its own copy of: sockets, locks, threads and ids."""

    def __init__(
        self,
        connection: Connection,
        max_buffer_bytes: int,
        exit_seconds: float,
        follower: Follower | None,
    ) -> None:
        self.connection = connection
        self.outbox = Outbox(connection, max_buffer_bytes, exit_seconds)
        self.follower = follower
        if follower is not None:  # or its thread would outlive a client that is dropped unclosed
            weakref.finalize(self, follower.stop).atexit = False
        # Not the event loop's own pool, which a slow monitor would take from the model.
        self.scorers = ThreadPoolExecutor(_CONCURRENT_SCORES, "cautious-monitor-score")
        self._prefix = secrets.token_hex(12)
        self._numbers = itertools.count()

    def give_ids(self, records: list[Record]) -> None:
        for record in records:
            if not record.get("id"):
                record["id"] = f"{self._prefix}-{next(self._numbers)}"


class Client:
    """Sends one model's predictions and labels to a monitor. Safe across threads and forks.

    `token` defaults to the environment's CAUTIOUS_MONITOR_TOKEN. `timeout_seconds` bounds `score`
    with its retries, and the flush on closing or at exit.

    With `local`, `score` answers from a copy of the serving bundle, which a thread keeps current,
    and logs its answers as `log` does. The constructor waits for the first copy, within the
    timeout. It raises if the bundle needs a backbone, or the monitor is too old.
    """

    def __init__(
        self,
        url: str,
        model: str,
        token: str | None = None,
        *,
        timeout_seconds: float = 5.0,
        max_buffer_bytes: int = 64 << 20,
        local: bool = False,
    ) -> None:
        if not (timeout_seconds > 0 and max_buffer_bytes > 0):
            raise InputError("timeout_seconds and max_buffer_bytes must be above 0")
        self._target = url, model, token
        self._timeout_seconds = timeout_seconds
        self._max_buffer_bytes = max_buffer_bytes
        self._unknown = UnknownFields()
        self._held = Held() if local else None
        self._processes: dict[int, _Process] = {}
        # Here, so that a bad URL or token fails early, and so that httpx and Arrow finish their
        # lazy imports: a fork in the middle of another thread's import leaves the child stuck.
        self._process().connection.open()
        self._prepare({})
        if (follower := self._process().follower) and (obstacle := follower.settled().obstacle):
            follower.stop()
            raise obstacle

    def score(self, **fields: Unpack[Fields]) -> Any:
        """Waits for a `Result`, or a list of them for a batch. The record is counted, as by `log`.

        Raises a `MonitorError` if there is no answer, or if a single record is refused.
        """
        process = self._process()
        if process.follower is not None:
            return _answer(process.follower, process.outbox, *self._prepare_locally(fields))
        tables, is_batch = self._prepare(fields)
        return self._score(tables, is_batch, time.monotonic() + self._timeout_seconds)

    async def score_async(self, **fields: Unpack[Fields]) -> Any:
        """`score`, without holding up the event loop."""
        process = self._process()
        if (follower := process.follower) is None:
            deadline = time.monotonic() + self._timeout_seconds
            call = partial(self._score, *self._prepare(fields), deadline)
        else:
            records, is_batch = self._prepare_locally(fields)
            call = partial(_answer, follower, process.outbox, records, is_batch)
            if len(records) == 1 and follower.is_settled:  # a thread would cost more than it
                return call()
        return await asyncio.get_running_loop().run_in_executor(process.scorers, call)

    def log(self, **fields: Unpack[Fields]) -> Any:
        """Queues a record and returns its id, or a batch and its ids. Never waits or raises.

        A malformed call returns None. See `counts` for what became of the rest.
        """
        process = self._process()
        try:
            if fields.get("timestamp") is None:
                fields["timestamp"] = time.time()  # it may wait in the buffer through an outage
            values, truth = split_truth(self._unknown.dropped_from(fields))
            records, is_batch = to_records(values, PREDICTION_FIELDS)
            process.give_ids(records)
            if truth:
                self.label([record["id"] for record in records], **truth)
            process.outbox.put("predictions", records)
        except Exception as error:
            process.outbox.count_lost("refused", 1, error)
            return None
        return [record["id"] for record in records] if is_batch else records[0]["id"]

    def label(
        self,
        id: Any,
        label: Any = None,
        *,
        correct: Any = None,
        ood: Any = None,
        selected: Any = None,
    ) -> None:
        """Queues the truth about a record or a batch. Never waits or raises.

        `selected` says that the record was picked for the way it looks. Its label then serves
        refits, and does not bias the windows.
        """
        outbox = self._process().outbox
        try:
            fields = {
                "id": id,
                "label": label,
                "correct": correct,
                "ood": ood,
                "selected": selected,
            }
            records, _ = to_records(fields, LABEL_FIELDS)
            if not all(record.get("id") for record in records):
                raise InputError("id: missing; a label needs its record's id")
            outbox.put("labels", records)
        except Exception as error:
            outbox.count_lost("refused", 1, error)

    def flush(self, *, timeout_seconds: float = 30.0) -> bool:
        """Waits until all that is queued now is sent, refused or dropped.

        False if time ran out, or if anything was dropped since the last flush. `counts` says which.
        """
        return self._process().outbox.flush(timeout_seconds)

    def close(self) -> None:
        """Flushes, for at most the client's timeout, and counts what is left as dropped."""
        process = self._process()
        if process.follower is not None:
            process.follower.stop()
        process.outbox.close(self._timeout_seconds)
        process.connection.close()

    @property
    def counts(self) -> Counts:
        return self._process().outbox.counts

    @property
    def copy_age_seconds(self) -> float | None:
        """Since the monitor last confirmed the local copy. None if there is no copy."""
        held = follower.settled() if (follower := self._process().follower) else Held()
        return held.age_seconds if held.copy else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        """A copy, as sent to a worker process, has the settings and a buffer of its own."""
        return {**self.__dict__, "_processes": {}, "_held": self._latest_held()}

    def _process(self) -> _Process:
        # By process id, since some application servers fork without running Python's hooks.
        pid = os.getpid()
        if pid not in self._processes:
            connection, seconds = Connection(*self._target), self._timeout_seconds
            held = self._latest_held()
            follower = Follower(Connection(*self._target), held, seconds) if held else None
            fresh = _Process(connection, self._max_buffer_bytes, seconds, follower)
            self._processes.setdefault(pid, fresh)
        return self._processes[pid]

    def _latest_held(self) -> Held | None:
        """This process's local copy, or else its parent's, so that a worker starts with one."""
        followers = [process.follower for process in list(self._processes.values())]
        return followers[-1].held if followers and followers[-1] else self._held

    def _prepare(self, fields: Mapping[str, Any]) -> tuple[list[pa.Table], bool]:
        """Tables of records with their ids. Any truth that came with them is queued as labels."""
        values, truth = split_truth(self._unknown.dropped_from(fields))
        tables, is_batch = to_batch(values, PREDICTION_FIELDS)
        tables = [with_ids(table) for table in tables]
        if truth:
            self.label(ids_of(tables), **truth)
        return tables, is_batch

    def _prepare_locally(self, fields: Mapping[str, Any]) -> tuple[list[Record], bool]:
        """As `_prepare`, but in the form that the outbox holds."""
        values, truth = split_truth(self._unknown.dropped_from(fields))
        records, is_batch = to_records(values, PREDICTION_FIELDS)
        self._process().give_ids(records)
        now = time.time()
        for record in records:
            if record.get("timestamp") is None:
                record["timestamp"] = now  # it may wait in the buffer through an outage
        if truth:
            self.label([record["id"] for record in records], **truth)
        return records, is_batch

    def _score(self, tables: list[pa.Table], is_batch: bool, deadline: float) -> Any:
        connection = self._process().connection
        results: list[Result] = []
        for table in tables:
            scores = connection.send("predictions", table, deadline=deadline)
            results += results_of(scores.append_column("id", table["id"]))
        return one_or_all(results, is_batch)


def _answer(follower: Follower, outbox: Outbox, records: list[Record], is_batch: bool) -> Any:
    results = follower.copy().answer(records)
    outbox.put("predictions", records)  # the refused ones too, which the monitor counts
    return one_or_all(results, is_batch)
