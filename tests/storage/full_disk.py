"""Fills the small disk that it is given, and follows the runbook. A test runs it."""

import itertools
import shutil
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from cautious_monitor import Monitor, fit
from cautious_monitor.errors import RetryLaterError
from cautious_monitor.storage.folder import ModelFolder
from cautious_monitor.storage.inbox import Inbox
from testing.aggregation import NOW, Clock

RNG = np.random.default_rng(0)


def traffic(count):
    return RNG.normal(size=(count, 256)), RNG.dirichlet(np.ones(3), count)


def send(monitor):
    embeddings, probabilities = traffic(200)
    return [
        result.id for result in monitor.score(embedding=embeddings, probabilities=probabilities)
    ]


def fill(disk, name):
    with suppress(OSError), (disk / name).open("wb", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    assert shutil.disk_usage(disk).free == 0


def main(disk, bundle, limits, killed):
    state = disk / "state"
    folder = ModelFolder.of(state, bundle.name)
    with Monitor(bundle, state=state, clock=Clock()) as monitor:
        with closing(Inbox(folder.inbox)) as inbox:
            events = inbox.add([(None, "feedback", b"")], NOW)
        monitor.label(labelled := send(monitor), [0] * 200)
        with suppress(RetryLaterError):
            for _ in itertools.count():
                send(monitor)
        acknowledged = monitor.status()["counters"]["records"]
        left = {file: file.read_bytes() for file in folder.path.glob("journal.sqlite*")}
    if killed:
        for file in folder.path.glob("journal.sqlite*"):
            file.unlink()
        for file, content in left.items():
            file.write_bytes(content)
    fill(disk, "other")

    with closing(Inbox(folder.inbox)) as inbox:
        assert inbox.entries() == events
    with Monitor(bundle, state=state, settings={"journal": limits}, clock=Clock()) as monitor:
        payloads = sum(file.stat().st_size for file in folder.path.glob("payloads/*"))
        assert payloads <= limits.get("max_payload_bytes", 12 << 20)
        for _ in range(5):
            send(monitor)
        status = monitor.status()
    assert (status["journal"]["error"], status["journal"]["loss"]) == (None, None)
    assert status["counters"]["records"] == acknowledged + 1000
    if "max_payload_bytes" in limits:
        with folder.reading() as reader:
            kept = reader.with_payloads(reader.labelled(bundle.version, False, 0, 1000))
        assert kept.entries.ids.tolist() == labelled
    shutil.rmtree(state)
    (disk / "other").unlink()


if __name__ == "__main__":
    wide = fit(*traffic(600), RNG.integers(3, size=600))
    cases = {"max_payload_bytes": 1 << 20}, {"max_payload_bytes": 0}, {"max_record_bytes": 400_000}
    for case in itertools.product(cases, (False, True)):
        main(Path(sys.argv[1]), wide, *case)
