"""How soon the `performance` and `base_rate` tests fire, and how rarely on clean labels.

    python -m benchmarks.performance DATA [--seeds 20] [--only delays|clean|adult]

For delays and false alarms, a data set's rows are the population. Each seed draws a fresh reference
from it, and then the traffic. The last table runs Adult through a `Monitor`, with automatic refits.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.adult import BASE_RATE, Rows, build_adult
from benchmarks.tasks import print_table, read_tasks
from cautious_monitor import Monitor
from testing.aggregation import Clock
from testing.labelled import Labelled

REFERENCE_ROWS = 2500
CLEAN_FIRST = 15_000
MOST_LABELS = 30_000
STEP = 50
MONITOR_STEP = 250


@dataclass(frozen=True)
class Population:
    labels: np.ndarray
    predictions: np.ndarray
    second_choices: np.ndarray
    chances: np.ndarray | None = None

    def draw(self, count, generator):
        rows = generator.choice(len(self.labels), count, p=self.chances)
        return self.labels[rows], self.predictions[rows]

    def watched(self, generator):
        return Labelled(*self.draw(REFERENCE_ROWS, generator), int(self.labels.max()) + 1)

    def with_share(self, label, share):
        own = self.labels == label
        return replace(self, chances=np.where(own, share / own.sum(), (1 - share) / (~own).sum()))

    def never_answering(self, label):
        answers = np.where(self.predictions == label, self.second_choices, self.predictions)
        return replace(self, predictions=answers)


def of_adult(rows):
    return Population(rows.labels, rows.predictions, 1 - rows.predictions).with_share(1, BASE_RATE)


def of_task(task):
    rows = type(task.reference).concatenate([task.reference, task.holdout])
    second_choices = np.argsort(rows.inferences.probabilities)[:, -2]
    return Population(rows.truth.labels, rows.inferences.predictions, second_choices)


def delay(before, after, test, generator):
    """The labels until the test fires."""
    watched = before.watched(generator)
    for _ in range(CLEAN_FIRST // 1000):
        watched.send(*before.draw(1000, generator))
    stream = (np.split(each, MOST_LABELS // STEP) for each in after.draw(MOST_LABELS, generator))
    for step, batch in enumerate(zip(*stream, strict=True), 1):
        if test in watched.send(*batch):
            return step * STEP
    return np.inf


def delays(tasks, adults):
    def cases(seed, adult):
        clean = of_adult(adult.spare)
        null = of_adult(adult.with_null(adult.spare))
        yield "adult", "Recall falls to 0", "performance", clean, clean.never_answering(1)
        yield "adult", "The base rate doubles", "base_rate", clean, clean.with_share(1, 0.1)
        yield "adult", "`occupation` is null", "performance", clean, null
        for name, task in tasks.items():
            rare = task.with_share(label := seed % (task.labels.max() + 1), 0.05)
            change = "Recall of a 5% class falls to 0"
            yield name, change, "performance", rare, rare.never_answering(label)

    found = {}
    for seed, adult in enumerate(adults):
        for name, change, test, before, after in cases(seed, adult):
            labels = delay(before, after, test, np.random.default_rng(seed))
            found.setdefault((name, change, f"`{test}`"), []).append(labels)
    print(f"After {CLEAN_FIRST:,} clean labels, with references of {REFERENCE_ROWS:,} rows:\n")
    header = ["Data", "Change", "Test", "Median labels", "Most", "Within 1,000", "Found"]
    rows = [
        [*case, *_spread(each), _count(np.less_equal(each, 1000)), _count(np.isfinite(each))]
        for case, each in found.items()
    ]
    print_table(header, rows)


def false_alarms(tasks, adults):
    rows = []
    for name in ("adult", *tasks):
        fired = []
        for seed, adult in enumerate(adults):
            population, generator = tasks.get(name) or of_adult(adult.spare), _generator(seed)
            watched = population.watched(generator)
            stream = (np.split(each, 2000) for each in population.draw(10**6, generator))
            fired.append(set().union(*map(watched.send, *stream)))
        rows.append(
            [name, *(_count([t in f for f in fired]) for t in ("performance", "base_rate"))]
        )
    print("Runs of 10⁶ clean labels, in batches of 500, in which a test ever fired:\n")
    print_table(["Data", "`performance`", "`base_rate`"], rows)


def through_a_monitor(adult, changed):
    """For each step after the change: the level, the test, and whether a refit was promoted."""
    clock, steps = Clock(), []
    with Monitor(adult.fit(), settings={"refit": {"automatic": True}}, clock=clock) as monitor:
        stream = Rows.concatenate([adult.live.take(np.arange(2000)), changed])
        for rows in stream.split(len(stream) // MONITOR_STEP):
            clock.now += 30
            monitor.score(**rows.fields, label=rows.labels)
            status = monitor.status()
            promoted = "promoted" in status["refit"]["outcomes"]
            steps.append((status["verdict"]["level"], status["drift"]["performance"], promoted))
    return steps[2000 // MONITOR_STEP :]


def refits(adults):
    found = {}
    for seed, adult in enumerate(adults):
        rest = adult.live.take(np.arange(2000, 2000 + CLEAN_FIRST))
        moved = rest.embeddings + _generator(seed).normal(size=len(adult.columns)).astype(
            np.float32
        )
        for change, changed in {
            "`occupation` is null": adult.with_null(rest),
            "Inputs move, and answers stay": replace(rest, embeddings=moved),
        }.items():
            levels, tests, promoted = zip(*through_a_monitor(adult, changed), strict=True)
            firing = np.array([test["state"] == "firing" for test in tests])
            first = (firing.argmax() + 1) * MONITOR_STEP if firing.any() else np.inf
            stays = firing.any() and firing[firing.argmax() :].all()
            healthy = np.array(levels)[np.array(promoted)] == "healthy"
            found.setdefault(change, []).append((promoted[-1], first, stays, healthy, levels[-1]))
    rows = []
    for change, runs in found.items():
        promoted, firsts, stays, healthy, ends = zip(*runs, strict=True)
        ended = ", ".join(f"{ends.count(level)} {level}" for level in sorted(set(ends)))
        fired = _count(np.isfinite(firsts))
        alarms = [fired, _spread(firsts)[0], _count(stays)]
        rows.append(
            [change, _count(promoted), *alarms, f"{np.concatenate(healthy).mean():.0%}", ended]
        )
    print(f"Adult through a Monitor that refits by itself, for {CLEAN_FIRST:,} labels:\n")
    header = ["Change", "Promoted", "`performance` fired", "Median labels", "Stayed"]
    print_table([*header, "Healthy, of the time after", "At the end"], rows)


def _generator(seed):
    return np.random.default_rng([seed, 1])


def _spread(labels):
    return [
        f"{each:,.0f}" if np.isfinite(each) else "none" for each in (np.median(labels), max(labels))
    ]


def _count(flags):
    return f"{int(np.sum(flags))} of {len(flags)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", choices=["delays", "clean", "adult"])
    options = parser.parse_args()
    tasks = {task.name: of_task(task) for task in read_tasks(options.data / "tasks")}
    adults = [
        build_adult(options.data / "tabular/adult.parquet", seed, as_categories=True)
        for seed in range(options.seeds)
    ]
    if options.only in (None, "delays"):
        delays(tasks, adults)
    if options.only in (None, "clean"):
        false_alarms(tasks, adults)
    if options.only in (None, "adult"):
        refits(adults)


if __name__ == "__main__":
    main()
