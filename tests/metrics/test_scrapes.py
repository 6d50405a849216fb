"""Scrapes that overlap with each other, and with the event loop's own work."""

import asyncio
import threading

import pytest

from cautious_monitor.metrics.exposition import Exposition
from cautious_monitor.metrics.scrapes import Scrapes
from testing.aggregation import open_state
from testing.statuses import status_of

BATCHES = b'cautious_monitor_batch_records_count{model="m"} %d.0\n'
READY_SCORERS = b'cautious_monitor_scorers{model="m",state="ready"} %d.0\n'


@pytest.fixture
def status(tmp_path):
    return status_of(open_state(tmp_path))


def test_a_crowd_shares_one_fresh_rendering_and_the_loop_runs_meanwhile(status, monkeypatch):
    began, may_finish, threads = threading.Event(), threading.Event(), []
    render = Exposition.render

    def held_render(self, statuses):
        threads.append(threading.current_thread())
        began.set()
        assert may_finish.wait(60)
        return render(self, statuses)

    monkeypatch.setattr(Exposition, "render", held_render)

    async def scrape():
        scrapes = Scrapes(lambda: [status])
        first = asyncio.create_task(scrapes.text())
        await asyncio.to_thread(began.wait, 60)
        status.activity.batch_records.observe(1)
        status.scorers[0].place = None
        impatient, *crowd = (asyncio.create_task(scrapes.text()) for _ in range(30))
        for _ in range(5):  # lets every task get as far as it can
            await asyncio.sleep(0)
        impatient.cancel()
        status.activity.batch_records.observe(1)
        may_finish.set()
        return await asyncio.gather(first, *crowd)

    first, *later = asyncio.run(scrape())
    assert len(threads) == 2
    assert threading.current_thread() not in threads
    assert BATCHES % 0 in first
    assert READY_SCORERS % 1 in first
    assert all(BATCHES % 2 in text and READY_SCORERS % 0 in text for text in later)


def test_a_failed_scrape_does_not_fail_the_next(status):
    async def scrape():
        statuses = [None]
        scrapes = Scrapes(lambda: statuses)
        with pytest.raises(AttributeError):
            await scrapes.text()
        statuses[0] = status
        return await scrapes.text()

    assert BATCHES % 0 in asyncio.run(scrape())
