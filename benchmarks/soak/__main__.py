"""Records, labels, bad records, reads, kills and refits together, against one real `serve`.

python -m benchmarks.soak [--minutes 30]

A kill resets a process's memory and so hides its leaks. The run therefore has four phases, and
each process is judged over those that leave it alone. It exits with 1 if any check fails.
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter
from pathlib import Path

import cautious_monitor
from benchmarks.soak.gauges import KINDS, Gauges, Level
from benchmarks.soak.traffic import BAD, THREADS, Reads, Traffic
from benchmarks.tasks import print_table
from testing import chaos
from testing.chaos import MODEL
from testing.server import Server, eventually
from testing.synthetic import task

# Retention is full within a minute. The longest window holds the whole run, for the recount.
CONFIG = """
windows.lengths = ["10s", "30s", "7d"]
journal = { max_records = 10_000, max_payload_bytes = 1_000_000, max_sample_bytes = 2_000_000 }
scorers.max = 1
"""
PHASES = (
    (0.2, (chaos.kill_server, chaos.kill_aggregator, chaos.kill_scorer)),
    (0.2, ()),  # no refits either: each one uses up the task worker that served the reviews
    (0.25, (chaos.kill_aggregator,)),
    (0.35, (chaos.kill_scorer,)),
)
"""Each one's share of the time, and what is killed in it, in turn."""
JUDGED_IN = {"task worker": (1, 1), "scorer": (1, 2), "aggregator": (3, 3)}
"""The first and last phase. All else is judged from the last kill of the server on."""
ROUND_SECONDS = 30
ALLOWED_GROWTH = {
    **{("memory", kind): 3 for kind in ("server", *KINDS.values())},
    **{("open files", kind): 3 for kind in ("server", *KINDS.values())},
    ("memory", "task worker"): 40,  # it swings by 35, as exports free their memory late
    ("disk", "state folder"): 2,  # the short windows' sums vary by about 1 with the pace
    ("disk", "Ray's folder"): 0.25,
    ("count", "files in the state folder"): 4,
    ("count", "files in Ray's folder"): 10,  # a worker has up to five
    ("count", "bundle versions"): 1,
    ("count", "processes"): 2,
}


class Soak:
    def __init__(self, server, traffic, reads):
        self.server, self.traffic, self.reads = server, traffic, reads
        self.done = Counter()
        self.times = [time.monotonic()]
        """When each phase began, and the last one ended."""
        self.failed_in = []
        self.output = ""

    def run(self, seconds):
        for share, kills in PHASES:
            end, failed = time.monotonic() + share * seconds, self._failed_requests()
            for turn, kill in enumerate(itertools.cycle(kills)):
                if turn >= len(kills) and time.monotonic() >= end:
                    break
                self._round(kill, min(time.monotonic() + ROUND_SECONDS, end))
            time.sleep(max(end - time.monotonic(), 0))
            self.times.append(time.monotonic())
            self.failed_in.append(self._failed_requests() - failed)
        self.output += self.server.output

    def _round(self, kill, until):
        """A refit, a kill while the new bundle serves, and a rollback."""
        self.traffic.wait_for_progress()
        outcome = chaos.refit(self.server)["state"]
        if kill is chaos.kill_server:
            self.output += self.server.output
        kill(self.server)
        self.traffic.wait_for_progress()
        self.done.update([f"refits {outcome}", kill.__name__.replace("kill_", "kills of the ")])
        time.sleep(max(until - time.monotonic(), 0) / 2)
        if outcome == "promoted":
            self.server.post(MODEL, "rollback", None).raise_for_status()
            self.done["rollbacks"] += 1
        time.sleep(max(until - time.monotonic(), 0))

    def _failed_requests(self):
        return self.traffic.failed_requests + self.reads.failed_requests


def recounted(soak, status):
    """Rows of a check's name, what was expected, what was found, and whether that will do."""
    counts, counters, window = soak.traffic.counts, status["counters"], status["windows"]["7d"]
    segments = sum(each["windows"]["7d"]["records"] for each in status["segments"].values())
    flagged = round(window["flagged_fraction"] * window["records"])
    promoted = status["refit"]["outcomes"].get("promoted", 0)
    for name, expected, found in (
        ("Records counted", counts["records"], counters["records"]),
        ("Records in the longest window", counts["records"], window["records"]),
        ("Records in its segments", counts["records"], segments),
        ("Flagged records", counts["flagged"], flagged),
        ("Labels counted", counts["labels"], counters["labels"]),
        ("Labels in the longest window", counts["labels"], window["labels"]),
        ("Labels left waiting", 0, status["journal"]["waiting_labels"]),
        ("Bad records refused", counts["bad"], counts["refused"]),
        ("Repeated batches with a new answer", 0, counts["changed"]),
        ("Failed requests since the last kill of the server", 0, sum(soak.failed_in[1:])),
        ("Failed refits", 0, soak.done["refits failed"]),
        ("Tracebacks in the server's output", 0, soak.output.count("Traceback")),
    ):
        yield name, f"{expected:,}", f"{found:,}", expected == found
    expected, found = soak.traffic.ecaue, window["ecaue"]
    yield "ECauE", f"{expected:.9f}", f"{found:.9f}", abs(expected - found) < 1e-9
    expected = max(soak.done["refits promoted"], 1)
    yield "Promotions counted", expected, promoted, expected == promoted
    # A refusal is counted for each attempt, and a kill may cost each writer the reply to one.
    kills = soak.done["kills of the server"] + soak.done["kills of the aggregator"]
    least, most = counts["refused"], counts["refused"] + kills * THREADS * BAD
    found = sum(n for reason, n in counters["rejected_records"].items() if reason != "body")
    yield "Refusals counted", f"{least:,} to {most:,}", f"{found:,}", least <= found <= most


def levelled(soak, gauges):
    for (what, of), allowed in ALLOWED_GROWTH.items():
        first, last = JUDGED_IN.get(of, (1, 3))
        start, end = soak.times[first], soak.times[last + 1]
        level = Level.of(gauges.series[what, of], start, end, allowed)
        name = f"{what.capitalize()}{', MiB' * (what in ('memory', 'disk'))}: {of}"
        thirds = [f"{round(third, 2):g}" for third in level.thirds] if level else ["not seen"] * 3
        yield name, f"{(end - start) / 60:.1f}", *thirds, allowed, bool(level and level.holds)


def print_checks(header, rows):
    """Each row ends in whether it passed. Returns whether all did."""
    print_table([*header, "Result"], [(*row, "ok" if ok else "**FAILED**") for *row, ok in rows])
    return all(row[-1] for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause", type=float, default=0.25, help="between a writer's batches")
    options = parser.parse_args()
    # A short path, or `serve` would put Ray's folder elsewhere.
    with tempfile.TemporaryDirectory(prefix="soak", dir="/tmp") as name:
        (temporary := Path(name) / "tmp").mkdir()
        cautious_monitor.fit(*task(1000, seed=0)).save(bundle := Path(name) / MODEL)
        with Server(name, bundle, config=CONFIG, env={"TMPDIR": str(temporary)}) as server:
            with (
                Gauges(server, temporary) as gauges,
                Reads(server) as reads,
                Traffic(server, options.pause) as traffic,
            ):
                (soak := Soak(server, traffic, reads)).run(60 * options.minutes)
            ended = time.time()

            def fresh_status():
                status, since = server.status(MODEL), time.time() - ended
                return status["snapshot_age_seconds"] < since and status

            checks = list(recounted(soak, eventually(fresh_status)))
        left = len(list(temporary.glob("cm-*")))
        checks.append(("Ray folders left after the stop", 0, left, left == 0))

    seconds = soak.times[-1] - soak.times[0]
    sent = {name: traffic.counts[name] for name in ("records", "labels", "repeats", "bad")}
    work = [(name.capitalize(), f"{n:,}") for name, n in (sent | reads.answered).items()]
    work += [(name.capitalize(), count) for name, count in sorted(soak.done.items())]
    cores = sum(gauges.cpu_seconds.values()) / seconds
    print_table([f"In {seconds / 60:.1f} minutes, on {cores:.2f} cores", "Count"], work)
    exact = print_checks(["Check", "Expected", "Found"], checks)
    thirds = "First third", "Middle third", "Last third", "May grow by"
    level = print_checks(["Median", "Minutes unkilled", *thirds], list(levelled(soak, gauges)))
    raise SystemExit(0 if exact and level else 1)


if __name__ == "__main__":
    main()
