"""Whether the column that broke is named first, within 1,000 records.

Each run splits the table anew, trains a model, and sends 1,000 clean records and then 1,000 broken
ones, in batches of 100. The column is drawn from all that the incident applies to, and so is its
size. A stuck or renamed value is that of a random row, and so is often the commonest. Of two
swapped columns, either may come first. Evidently is right if the column is its furthest past the
threshold, or if it stops with an error that names the column.
"""

from collections import defaultdict

import numpy as np

from benchmarks.tables.data import LABELS, Replay, read_task
from benchmarks.tables.evidently import ROWS
from benchmarks.tasks import print_table
from testing import tables

RECORDS, BATCH = 1000, 100
FACTORS = (0.001, 0.01, 2.2, 12, 60, 1000)


def incidents(frame, label, generator):
    """Each one's name, the columns that it breaks, and the broken rows."""
    features = frame.drop(columns=label)
    every, numeric = list(features), list(features.select_dtypes("number"))
    words = [name for name in every if name not in numeric]

    def pick(values):
        return values[generator.integers(len(values))]

    def value_of(column):
        return pick(frame[column].dropna().tolist())

    column, factor = pick(numeric), pick(FACTORS)
    yield "Units changed", [column], tables.changed_units(frame, column, factor)
    column = pick(every)
    yield "All null", [column], tables.nulled(frame, column, generator)
    column, share = pick(every), generator.uniform(0.1, 0.5)
    yield "Partly null, 10% to 50%", [column], tables.nulled(frame, column, generator, share)
    column, share = pick(words), generator.uniform(0.05, 0.3)
    broken = tables.with_value(frame, column, "Gig-worker", generator, share)
    yield "New category, 5% to 30%", [column], broken
    column = pick(words)
    old = value_of(column)
    yield "Renamed category", [column], tables.renamed(frame, column, old, f"{old}_v2")
    column = pick(every)
    yield "Stuck value", [column], tables.with_value(frame, column, value_of(column), generator)
    pair = generator.choice(pick([numeric, words]), 2, replace=False).tolist()
    yield "Two columns swapped", pair, tables.swapped(frame, *pair)


def first_named(task, bundle, broken, generator):
    """The column that is first after RECORDS, and after how many records the test fired."""
    with Replay(bundle) as replay:
        *_, status = replay.send(task.records(task.fresh(RECORDS, generator)), RECORDS)
        assert not status["diagnosis"]["features"]
        named = [s["diagnosis"]["features"] for s in replay.send(task.records(broken), BATCH)]
    delay = next((BATCH * (number + 1) for number, found in enumerate(named) if found), None)
    return named[-1][0]["name"] if named[-1] else None, delay


def run(evidently, options):
    rows, misses = [], []
    for name in LABELS:
        ours, theirs, delays = defaultdict(int), defaultdict(int), defaultdict(list)
        for seed in range(options.seed, options.seed + options.runs):
            generator = np.random.default_rng(seed)
            task = read_task(options.tabular, name, generator)
            bundle, reference = task.fit(), task.reference.drop(columns=task.label)
            clean = task.fresh(ROWS, generator)
            for incident, columns, broken in incidents(clean, task.label, generator):
                first, delay = first_named(task, bundle, broken[:RECORDS], generator)
                ours[incident] += first in columns
                delays[incident] += [delay] if delay else []
                if first not in columns:
                    misses.append(f"{name}, {incident.lower()}, {' and '.join(columns)}")
                report = evidently.report(reference, broken.drop(columns=task.label))
                theirs[incident] += any(
                    report.drifted[:1] == [column] or f"'{column}'" in report.error
                    for column in columns
                )
        for incident in ours:
            delay = f"{np.median(delays[incident]):.0f}" if delays[incident] else ""
            rows.append([name, incident, ours[incident], delay, theirs[incident]])
        rows.append(
            [name, f"All {len(ours) * options.runs}", sum(ours.values()), "", sum(theirs.values())]
        )
    header = ["Table", f"Right column first, of {options.runs}", "Ours", "Median records"]
    print_table([*header, evidently.title], rows)
    print("Missed:", "; ".join(misses) or "none", end=".\n\n")
