"""Measures what a server holds, every two seconds, and judges whether that has levelled off."""

import statistics
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass

import psutil

from benchmarks.soak.background import Background

MIB = 1 << 20
PERIOD_SECONDS = 2
KINDS = {
    "ray::AggregatorActor": "aggregator",
    "ray::ScorerActor": "scorer",
    "ray::IDLE": "task worker",
    "ray::_apply": "task worker",
    "gcs_server": "Ray's GCS",
    "raylet/raylet": "raylet",
    "Agent": "Ray's agents",
}


@dataclass(frozen=True)
class Level:
    """The median of each third of a stretch. The first is warm-up, and is not judged."""

    thirds: list[float]
    allowed: float

    @classmethod
    def of(cls, samples, start, end, allowed):
        """`samples` holds (time, value). None if a third has no sample."""
        parts = [[], [], []]
        for moment, value in samples:
            if start <= moment < end:
                parts[int(3 * (moment - start) / (end - start))].append(value)
        return cls(list(map(statistics.median, parts)), allowed) if all(parts) else None

    @property
    def holds(self):
        return self.thirds[2] - self.thirds[1] <= self.allowed


class Gauges(Background):
    """`series[what, of what]` holds (time, value): in MiB, and of each kind's largest process."""

    def __init__(self, server, temporary):
        super().__init__()
        self._server, self._temporary = server, temporary
        self.series = defaultdict(list)
        self.cpu_seconds = {}

    def run(self):
        while not self.stopping.wait(PERIOD_SECONDS):
            # A process or a folder may go while it is read.
            with suppress(psutil.Error, FileNotFoundError):
                for name, value in (self._of_processes() | self._of_disk()).items():
                    self.series[name].append((time.monotonic(), value))

    def _of_processes(self):
        server = psutil.Process(self._server.process.pid)
        processes, values = [server, *self._server.descendants()], Counter()
        for process in processes:
            self.cpu_seconds[process] = sum(process.cpu_times()[:2])
            if kind := "server" if process == server else kind_of(process):
                memory, files = process.memory_info().rss / MIB, process.num_fds()
                values |= Counter({("memory", kind): memory, ("open files", kind): files})
        return {**values, ("count", "processes"): len(processes)}

    def _of_disk(self):
        state, ray = (sizes_in(folder) for folder in (self._server.state, self._temporary))
        return {
            ("disk", "state folder"): sum(state) / MIB,
            ("disk", "Ray's folder"): sum(ray) / MIB,
            ("count", "files in the state folder"): len(state),
            ("count", "files in Ray's folder"): len(ray),
            ("count", "bundle versions"): len(list(self._server.state.glob("models/*/bundles/*"))),
        }


def kind_of(process):
    program = " ".join(process.cmdline()[:3])
    return next((kind for mark, kind in KINDS.items() if mark in program), None)


def sizes_in(folder):
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return [file.lstat().st_size for file in files]
