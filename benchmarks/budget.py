"""The error budget on live streams, through a `Monitor` at its defaults, and beside MAPIE.

Each seed divides a data set afresh. A budget is run wherever that reference certifies it. Batches
hold 100 records, and labels come at once. An accepted OoD record is an error.

- Clean: the whole holdout, with the audits labelled.
- Near OoD: 1,000 clean records, then 9,000 of which 30% are OoD. With no labels the figures are of
  all 9,000, and with audits, of the last 6,000. 2,000 clean records follow the audited run.
- Changed answers: 2,000 clean records, then a fifth of the labels name another class.

MAPIE certifies a threshold for the precision of "this answer is right", at 95% confidence, on the
same reference. It is given the model's own probability of its decision.
"""

import argparse
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.budget_streams import Records, Split, Watched, splits
from benchmarks.peers.peer import running_peer
from benchmarks.tasks import print_table

BUDGETS = (0.02, 0.05)
MAPIE_METHODS = ("bonferroni_holm", "fixed_sequence")
OOD_SHARE, OOD_RECORDS, SETTLING_RECORDS = 0.3, 9000, 3000
CHANGED_SHARE, MOST_AUDITS = 0.2, 300


def outcome(accepted, records: Records):
    """The share that was accepted, and the error among those."""
    return accepted.mean(), records.wrong[accepted].sum() / max(accepted.sum(), 1)


def best_in_hindsight(chances, records: Records, max_error):
    wrong = records.wrong[np.argsort(-chances)]
    within = wrong.cumsum() <= max_error * np.arange(1, len(wrong) + 1)
    return (np.flatnonzero(within).max(initial=-1) + 1) / len(wrong)


def own_confidence(records: Records):
    return records.probabilities[np.arange(len(records)), records.predictions]


def clean(split: Split, bundle, max_error, mapie):
    watched, stream = Watched(bundle, max_error, split.seed), split.holdout
    run = {"clean": outcome(watched.send_all(stream, "audits"), stream)}
    for method in MAPIE_METHODS if mapie else ():
        threshold = mapie.call(
            "threshold",
            confidences=own_confidence(split.reference),
            correct=~split.reference.wrong,
            max_error=max_error,
            method=method,
        )
        threshold = np.inf if threshold is None else threshold
        run[method] = outcome(own_confidence(stream) >= (threshold), stream)
        if method == MAPIE_METHODS[0]:
            run["mapie threshold"] = threshold
    return run


def near_ood(split: Split, bundle, max_error, mapie_threshold):
    generator = np.random.default_rng(split.seed)
    before, after = (split.holdout.drawn(count, generator) for count in (1000, 2000))
    stream = split.mixed(OOD_RECORDS, OOD_SHARE, generator)
    blind, audited = (Watched(bundle, max_error, split.seed) for _ in range(2))
    blind.send_all(before, "none")
    audited.send_all(before, "audits")
    later = np.arange(SETTLING_RECORDS, OOD_RECORDS)
    settled = stream.take(later)
    run = {
        "fixed": outcome(
            stream.chances_right(bundle) >= blind.budget["certified_threshold"], stream
        ),
        "mapie ood": outcome(own_confidence(stream) >= mapie_threshold, stream),
        "no labels": outcome(blind.send_all(stream, "none"), stream),
        "no labels state": blind.budget["state"],
        "audited": outcome(audited.send_all(stream, "audits")[later], settled),
        "audited state": audited.budget["state"],
        "audit share": audited.audited.mean(),
    }
    rankings = settled.chances_right(bundle), audited.chances_right[-len(settled) :]
    run["hindsight"] = max(best_in_hindsight(each, settled, max_error) for each in rankings)
    run["relaxed"] = audited.send_all(after, "audits").mean() / blind.budget["certified_automated"]
    return run


def changed_answers(split: Split, bundle, max_error):
    generator, watched = np.random.default_rng(split.seed), Watched(bundle, max_error, split.seed)
    watched.send_all(split.holdout.drawn(2000, generator), "audits")
    stream = split.with_changed_answers(10_000, CHANGED_SHARE, generator)
    broken = (n for n in watched.send(stream, "audits") if watched.budget["state"] == "broken")
    return {"labels to broken": next(broken, np.inf)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tasks/ and tabular/adult.parquet")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--no-peer", action="store_true", help="leaves MAPIE out")
    options = parser.parse_args()

    cases = defaultdict(lambda: defaultdict(list))
    with nullcontext() if options.no_peer else running_peer("mapie") as mapie, threadpool_limits(1):
        for split in splits(options.data, range(options.seeds)):
            bundle = split.fit()
            for max_error in BUDGETS:
                case = cases[split.name, max_error]
                if not bundle.risk_curve.certify(max_error).certified:
                    continue
                run = clean(split, bundle, max_error, mapie)
                run |= near_ood(split, bundle, max_error, run.get("mapie threshold", np.inf))
                for name, value in (run | changed_answers(split, bundle, max_error)).items():
                    case[name].append(value)
    report({key: {n: np.array(v) for n, v in case.items()} for key, case in cases.items()}, mapie)


def report(cases, mapie):
    def table(title, **columns):
        print(f"{title}\n")
        rows = [
            [
                name,
                f"{budget:.0%}",
                len(case["clean"]),
                *(c(case, budget) for c in columns.values()),
            ]
            for (name, budget), case in cases.items()
            if case
        ]
        print_table(["Data", "Budget", "Runs", *columns], rows)

    def outcomes(name):
        def cell(case, budget):
            share, error = case[name].T
            return f"{share.mean():.3f}, {error.mean():.1%} ({(error <= budget).sum()})"

        return cell

    def ratio(ours, theirs):
        def cell(case, _):
            shares = case[theirs][:, 0] if case[theirs].ndim > 1 else case[theirs]
            return f"{case[ours][:, 0].sum() / shares.sum():.2f}" if shares.any() else "-"

        return cell

    def states(name):
        def cell(case, _):
            counted = zip(*np.unique(case[name], return_counts=True), strict=True)
            return ", ".join(f"{count} {state}" for state, count in counted)

        return cell

    print("A cell is the mean share accepted, its mean error, and (the runs within budget).\n")
    peer = {}
    for method in MAPIE_METHODS if mapie else ():
        peer |= {
            f"MAPIE, {method}": outcomes(method),
            f"Ours over {method}": ratio("clean", method),
        }
    table(f"Clean traffic, {mapie.title if mapie else 'no peer'}", Ours=outcomes("clean"), **peer)
    table(
        "30% near OoD, no labels",
        **({"MAPIE": outcomes("mapie ood")} if mapie else {}),
        Fixed=outcomes("fixed"),
        Ours=outcomes("no labels"),
        Worst=lambda case, _: f"{case['no labels'][:, 1].max():.1%}",
        State=states("no labels state"),
    )
    table(
        "30% near OoD, audited, from record 3,000 on",
        Ours=outcomes("audited"),
        Worst=lambda case, _: f"{case['audited'][:, 1].max():.1%}",
        **{"Over hindsight": ratio("audited", "hindsight")},
        **{"Most audited": lambda case, _: f"{case['audit share'].max():.1%}"},
        State=states("audited state"),
        **{"Share after, over certified": lambda case, _: f"{case['relaxed'].mean():.2f}"},
    )
    table(
        "20% of answers change: audit labels until `broken`",
        Median=lambda case, _: f"{np.median(case['labels to broken']):.0f}",
        Most=lambda case, _: f"{case['labels to broken'].max():.0f}",
        **{
            f"Within {MOST_AUDITS}": lambda case, _: (case["labels to broken"] <= MOST_AUDITS).sum()
        },
    )


if __name__ == "__main__":
    main()
