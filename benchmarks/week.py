"""A week of traffic at three rates, on a simulated clock, with late labels and backfills.

Records are drawn with replacement from a task's holdout and far OoD records, arrive as a Poisson
process, and go through the server's own aggregator and evaluator at their defaults. An hourly job
sends a share of their labels, 2 hours to 3 days late. Each week has a backfill of OoD records
while traffic is clean, and a clean one at 20 to 1 on its third day. A clean week has no drift.
The exit status is 1 after a false alarm, or if a drift is split into several episodes.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from benchmarks.tasks import print_table, read_task
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_labels, validate_records
from cautious_monitor.scoring.scored import Scored, ScoredBatch
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.store import TransientStore

HOUR, DAY = 3600, 86400
START = 2e9
OOD_SHARE = 0.3
BACKFILL_AGE = 20 * HOUR


@dataclass(frozen=True)
class Rate:
    name: str
    per_second: float
    step_seconds: float
    """What arrives within a step is one batch, and alarms are read after each."""
    labelled_share: float
    drift_days: tuple[tuple[float, float], ...]
    weeks: int


RATES = (
    Rate("1 an hour", 1 / HOUR, 600, 1, ((0.5, 4.5),), 40),
    Rate("1 a minute", 1 / 60, 120, 0.5, ((2, 3), (5, 5.5)), 3),
    Rate("10 a second", 10, 30, 0.02, ((2, 3), (5, 5.5)), 1),
)


class Traffic:
    """One model, fed with records that were scored once beforehand."""

    def __init__(self, bundle, clean, ood, seed):
        self._bundle, self._clean, self._ood = bundle, len(clean), len(ood)
        self._pool = Scored.concatenate([_scored(bundle, clean), _scored(bundle, ood)])
        self._truths = np.append(clean["label"].to_numpy(), np.full(len(ood), -1))
        self.rng, self._sent, self._table = np.random.default_rng(seed), 0, None
        self._due = defaultdict(list)
        (store := TransientStore(spill=True)).prepare(bundle)
        settings = ModelSettings(journal={"max_payload_bytes": 0})
        self.state = ModelState(store, settings, bundle.version)

    def send(self, count, ood_share, labelled_share, now, age=0):
        rng, is_ood = self.rng, self.rng.random(count) < ood_share
        picks = rng.integers(np.where(is_ood, self._ood, self._clean)) + is_ood * self._clean
        ids = np.arange(self._sent, self._sent + count).astype(str).astype(object)
        self._sent += count
        scored = self._pool.take(picks)
        records = replace(scored.records, ids=pa.array(ids), timestamps=np.full(count, now - age))
        scores = replace(scored.scores, id=ids)
        answers = self._table.apply(scores, records.embeddings) if self._table else scores
        _, self._table = self.state.add_records(ScoredBatch(Scored(records, scores, answers)), now)
        for place in np.flatnonzero(rng.random(count) < labelled_share):
            hour = int((now + rng.uniform(2 * HOUR, 3 * DAY)) / HOUR)
            self._due[hour].append({"id": ids[place], "label": int(self._truths[picks[place]])})

    def run_hourly_job(self, now):
        if rows := self._due.pop(int(now / HOUR), None):
            expected = self._bundle.expected
            labels, _ = validate_labels(rows, expected.class_names, expected.class_count)
            self.state.add_labels(labels, 0, now)
        _, self._table = self.state.tick(now)


def _scored(bundle, table):
    records, _ = validate_records(table.select(["embedding", "probabilities"]), bundle.expected)
    return Scorer(bundle).score(records, None).scored


def week(traffic, rate, drift_days):
    """Each test's episodes and each drift, as [first, last] counts of live records."""
    episodes, drifts, live = defaultdict(dict), defaultdict(list), 0
    for elapsed in np.arange(0, 7 * DAY, rate.step_seconds).tolist():
        now, day = START + elapsed, elapsed / DAY
        if elapsed % HOUR == 0:
            traffic.run_hourly_job(now)
        if elapsed == DAY / 4:
            traffic.send(100, 1, 0, now, BACKFILL_AGE)
        if not (count := int(traffic.rng.poisson(rate.per_second * rate.step_seconds))):
            continue
        drift = next((span for span in drift_days if span[0] <= day < span[1]), None)
        if 2 * DAY <= elapsed < 2 * DAY + max(HOUR, 24 / rate.per_second):
            traffic.send(20 * count, 0, rate.labelled_share, now, BACKFILL_AGE)
        traffic.send(count, OOD_SHARE if drift else 0, rate.labelled_share, now)
        if drift:
            drifts[drift] = [(drifts[drift] or [live])[0], live + count]
        live += count
        for test, verdict in traffic.state.verdicts(now)[0].items():
            if verdict.firing:
                episodes[test].setdefault(verdict.firing_since, [live, live])[1] = live
    traffic.state.close()
    return {test: list(own.values()) for test, own in episodes.items()}, list(drifts.values()), live


def summary(rate, new_traffic):
    false = sum(
        len(episodes)
        for seed in range(rate.weeks)
        for episodes in week(new_traffic(seed), rate, ())[0].values()
    )
    counts, to_alarm, to_clear, others, uncleared = [], [], [], defaultdict(int), 0
    for seed in range(rate.weeks, 2 * rate.weeks):
        by_test, drifts, live = week(new_traffic(seed), rate, rate.drift_days)
        episodes = by_test.pop("ood", [])
        for start, end in drifts:
            # The last OoD records may need a few more to tip the test.
            own = [episode for episode in episodes if start < episode[0] <= end + 10]
            episodes = [episode for episode in episodes if episode not in own]
            counts.append(len(own))
            to_alarm += [episode[0] - start for episode in own[:1]]
            to_clear += [episode[1] + 1 - end for episode in own[-1:] if episode[1] < live]
            uncleared += sum(episode[1] == live for episode in own)
        false += len(episodes)
        for test, own in by_test.items():
            others[test] += len(own)
    row = [
        rate.name,
        f"{rate.weeks} + {rate.weeks}",
        false,
        " / ".join(str(sum(min(count, 2) == n for count in counts)) for n in (0, 1, 2)),
        _spread(to_alarm),
        _spread(to_clear) + (f"; {uncleared} not by the week's end" if uncleared else ""),
        ", ".join(f"`{test}` {count}" for test, count in others.items()) or "none",
    ]
    return row, false == 0 and max(counts) <= 1


def _spread(values):
    return f"{np.median(values):,.0f} ({min(values):,} to {max(values):,})" if values else "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="one task's folder; see benchmarks/tasks.py")
    parser.add_argument("--rates", type=int, default=len(RATES), help="only the slowest so many")
    options = parser.parse_args()
    bundle = read_task(options.task).fit()
    clean, ood = (
        pq.read_table(options.task / f"{name}.parquet") for name in ("holdout", "ood_far")
    )
    with threadpool_limits(1):
        results = [
            summary(rate, lambda seed: Traffic(bundle, clean, ood, seed))
            for rate in RATES[: options.rates]
        ]
    header = ["Records", "Weeks, clean + drifting", "False alarms"]
    header += ["Drifts with 0 / 1 / more episodes", "Records to alarm", "To clear"]
    print_table([*header, "Other tests' episodes in drifting weeks"], [row for row, _ in results])
    sys.exit(not all(passed for _, passed in results))


if __name__ == "__main__":
    main()
