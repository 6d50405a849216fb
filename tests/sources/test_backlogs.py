"""The doors in this process, before a stand-in for the pipeline that can be held up."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from cautious_monitor.config import Settings
from cautious_monitor.errors import InputError, OverloadedError, RetryLaterError
from cautious_monitor.records import Expected
from cautious_monitor.serving.status import Activity
from cautious_monitor.sources.attaching import Doors
from cautious_monitor.sources.loggers.event import Event
from cautious_monitor.storage.folder import ModelFolder


class StandIn:
    name, bundle = "m", SimpleNamespace(expected=Expected(1, 1))

    def __init__(self, folder, settings):
        self.folder, self.settings = ModelFolder(folder), settings.of_model("m")
        self.activity, self.ids, self.down, self.refusals = Activity(), [], False, 0

    async def add_records(self, rows):
        if self.down:
            self.refusals += 1
            raise RetryLaterError("the disk is full")
        self.ids += [row["id"] for row in rows]
        return [{"id": row["id"]} for row in rows]

    add_labels = None

    def count_unreadable_body(self):
        pass


@asynccontextmanager
async def running(folder, **settings):
    pipeline = StandIn(folder, settings := Settings(**settings))
    doors = Doors(SimpleNamespace(settings=settings, pipelines={"m": pipeline}))
    doors.start()
    try:
        yield pipeline, doors.events["m"]
    finally:
        await doors.stop()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def test_a_full_inbox_turns_events_away_and_loses_none_that_it_took(tmp_path):
    body, taken = b'{"embedding": [1], "probabilities": [1]}', []

    async def story():
        events = {"mode": "response", "max_inbox_bytes": 50_000}
        async with running(tmp_path, events=events) as (pipeline, door):
            pipeline.down = True
            with pytest.raises(OverloadedError, match=r"events\.max_inbox_bytes is 50000"):
                for number in range(100):
                    await door.accept(Event("response", str(number), "s", 1.0, body))
                    taken.append(str(number))
        async with running(tmp_path, events=events) as (pipeline, door):
            assert pipeline.activity.pending_events == len(taken) > 0
            await until(lambda: pipeline.activity.pending_events == 0)
            assert pipeline.ids == taken

    asyncio.run(story())


def test_offsets_wait_for_the_journal(tmp_path, kafka):
    kafka.send("held", b"{}")
    kafka.flush()

    async def story():
        settings = {"kafka": {"brokers": kafka.address}, "topics": {"predictions": "held"}}
        async with running(tmp_path, **settings) as (pipeline, _):
            pipeline.down = True
            await until(lambda: pipeline.refusals >= 2)
            assert kafka.committed("cautious-monitor.m", "held") == 0
            assert pipeline.activity.kafka_lag == {"held": 1}
            pipeline.down = False
            await until(lambda: kafka.committed("cautious-monitor.m", "held") == 1)
            assert len(pipeline.ids) == 1

    asyncio.run(story())


def test_starting_at_the_latest_skips_only_what_came_before_the_first_start(tmp_path, kafka):
    async def story():
        own = {"brokers": kafka.address, "start": "latest"}
        for id, expected in ("before", []), ("between", ["between"]):
            kafka.send("late", json.dumps({"id": id}))
            kafka.flush()
            async with running(tmp_path, kafka=own, topics={"predictions": "late"}) as (
                pipeline,
                _,
            ):
                await until(lambda: pipeline.activity.kafka_lag == {"late": 0})
                assert pipeline.ids == expected

    asyncio.run(story())


def test_a_backlog_far_larger_than_the_inbox_still_pairs(tmp_path, kafka):
    request = json.dumps({"instances": [[1]], "padding": "x" * 1500})
    for number in range(10_000):
        kafka.send("small", b'{"predictions": [[1]]}', str(number), timestamp=10 * number + 5)
    for number in range(10_000):
        kafka.send("large", request, str(number), timestamp=10 * number + 1)
        if number % 100 == 99:  # each fetch then brings few of these, and many of the others
            kafka.flush()

    async def story():
        async with running(
            tmp_path,
            kafka={"brokers": kafka.address, "client": {"max.partition.fetch.bytes": 50_000}},
            topics={"requests": "large", "responses": "small"},
            events={"max_inbox_bytes": 24 << 20},  # 4,400 requests
        ) as (pipeline, _):
            await until(lambda: len(pipeline.ids) == 10_000 or pipeline.activity.unpaired_events)
            assert sorted(map(int, pipeline.ids)) == list(range(10_000))

    asyncio.run(story())


def test_a_dead_letter_too_large_to_write_keeps_its_place_and_reason(tmp_path, kafka):
    kafka.send("huge", b"x" * 5000, partition=2)
    kafka.flush()

    async def story():
        own = {"brokers": kafka.address, "client": {"message": {"max": {"bytes": 2000}}}}
        topics = {"predictions": "huge", "dead_letters": "huge-dead"}
        async with running(tmp_path, kafka=own, topics=topics) as (pipeline, _):
            await until(lambda: pipeline.activity.dead_letters == 1)

    asyncio.run(story())
    (letter,) = kafka.messages("huge-dead")
    assert (letter.value(), dict(letter.headers())["partition"]) == (None, b"2")


def test_brokers_that_are_down_are_logged_and_do_not_hold_up_a_stop(tmp_path, kafka, caplog):
    client = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    client |= {"sasl.username": "monitor", "sasl.password": "hunter2"}

    async def story(address):
        own = {"brokers": address, "client": client}
        async with running(tmp_path, kafka=own, topics={"predictions": "t"}):
            await until(lambda: f"sasl_plaintext://{address}" in caplog.text)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        asyncio.run(story(f"127.0.0.1:{closed.getsockname()[1]}"))
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("client", "message"),
    [
        ({"sasl.pasword": "hunter2"}, 'No such configuration property: "sasl.pasword"'),
        ({"security.protocol": "hunter2", "sasl.password": "hunter2"}, r'Invalid value "\*\*\*"'),
    ],
)
def test_a_wrong_client_setting_is_named_without_its_secret(tmp_path, kafka, client, message):
    async def story():
        own = {"brokers": kafka.address, "client": client}
        async with running(tmp_path, kafka=own, topics={"predictions": "t"}):
            pass

    with pytest.raises(InputError, match=message) as caught:
        asyncio.run(story())
    assert "hunter2" not in str(caught.value)
