"""ECauE, AUROC and the flagged share of each discriminator, on 50/50 mixes of each task."""

import argparse
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.tasks import evaluated, print_table, read_tasks
from cautious_monitor.evaluation.evaluate import evaluation_figures
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.scoring.settings import DiscriminatorName, FitSettings

DISCRIMINATORS = sorted(get_args(DiscriminatorName), reverse=True)
SMALL_REFERENCE_ROWS = 500
SMALL_REFERENCES = 5


def mixed(task, kind):
    rows = np.arange(min(len(task.holdout), len(task.ood[kind])))
    return Dataset.concatenate([task.holdout.take(rows), task.ood[kind].take(rows)])


def flagged(bundle, task):
    return float((evaluated(bundle, task.holdout).scores.ood_probability > 0).mean())


def print_pairs(title, figures, columns):
    """`columns` maps a heading to the discriminator and the figure shown under it."""
    values = np.array(
        [[pair[name][key] for name, key in columns.values()] for pair in figures.values()]
    )
    rows = zip([*figures, "mean"], [*values, values.mean(axis=0)], strict=True)
    print_table([title, *columns], [[name, *(f"{v:.4f}" for v in row)] for name, row in rows])


def small_reference_range(task, discriminator):
    generator = np.random.default_rng(0)
    shares = []
    for _ in range(SMALL_REFERENCES):
        rows = generator.permutation(len(task.reference))[:SMALL_REFERENCE_ROWS]
        shares.append(flagged(task.fit(rows, discriminator=discriminator), task))
    return f"{min(shares):.1%} to {max(shares):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="a folder of tasks; see benchmarks/tasks.py")
    parser.add_argument("--calibrator", default=FitSettings().calibrator)
    arguments = parser.parse_args()

    figures, clean = {}, []
    for task in read_tasks(arguments.tasks):
        bundles = {
            name: task.fit(discriminator=name, calibrator=arguments.calibrator)
            for name in DISCRIMINATORS
        }
        for kind in task.ood:
            figures[f"{task.name} {kind}"] = {
                name: evaluation_figures(evaluated(bundle, mixed(task, kind)), bundle.profile)
                for name, bundle in bundles.items()
            }
        clean.append(
            [
                task.name,
                *(f"{flagged(bundle, task):.1%}" for bundle in bundles.values()),
                *(small_reference_range(task, name) for name in ("x2", "fused")),
            ]
        )

    print_pairs(
        "ECauE",
        figures,
        {
            "f alone": ("fused", "ecaue_without_g"),
            **{name: (name, "ecaue") for name in DISCRIMINATORS},
            "fused, adaptive": ("fused", "ecaue_adaptive"),
        },
    )
    print_pairs("AUROC", figures, {name: (name, "auroc") for name in DISCRIMINATORS})
    estimates = ("ood_fraction", "ecaue_estimate", "ecaue", "accuracy_estimate", "accuracy")
    print_pairs("Without labels", figures, {key: ("fused", key) for key in estimates})
    small = [f"{name}, {SMALL_REFERENCE_ROWS} rows" for name in ("x2", "fused")]
    print_table(["Clean records flagged", *DISCRIMINATORS, *small], clean)


if __name__ == "__main__":
    main()
