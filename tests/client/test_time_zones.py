"""Times with no zone, on a machine five hours behind UTC."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest

from cautious_monitor import Client, Monitor
from testing.stub_monitor import running_stub
from testing.synthetic import task

NAIVE, NOON_UTC, NOON_HERE = datetime(1970, 1, 1, 12), 12 * 3600, 17 * 3600


@pytest.fixture(autouse=True)
def behind_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("timestamp", "seconds"),
    [
        (NAIVE, NOON_HERE),
        ([NAIVE], NOON_HERE),
        (np.array([NAIVE]), NOON_HERE),
        (NAIVE.replace(tzinfo=UTC), NOON_UTC),
        (NAIVE.isoformat(), NOON_UTC),
        (np.datetime64(NAIVE), NOON_UTC),
        (np.array([NAIVE], "M8[ns]"), NOON_UTC),
    ],
)
def test_only_a_datetime_is_local_time(timestamp, seconds):
    with running_stub() as stub, Client(stub.url, "m") as client:
        for send in client.log, client.score:
            send(embedding=[[1, 2]], probabilities=[[0, 1]], timestamp=timestamp)
    assert [row["timestamp"] for row in stub.taken()] == [seconds] * 2


def test_records_stamped_now_are_in_the_shortest_window(toy_bundle):
    embeddings, probabilities, _ = task(300, seed=1)
    with Monitor(toy_bundle) as monitor:
        monitor.score(embedding=embeddings, probabilities=probabilities, timestamp=datetime.now())
        assert monitor.status()["windows"]["5m"]["records"] == 300
