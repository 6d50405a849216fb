"""From a labelled reference to a bundle."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.fitting.layout import Layout
from cautious_monitor.scoring.bundle import Bundle, ignorance_levels
from cautious_monitor.scoring.calibration_error import CELLS, cell_index, ecaue, ece
from cautious_monitor.scoring.calibrators import Calibrator, fit_calibrator
from cautious_monitor.scoring.directions import unit_length
from cautious_monitor.scoring.discriminators import fit_discriminator
from cautious_monitor.scoring.folds import FOLDS, Folds
from cautious_monitor.scoring.head import LinearHead
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.p_values import ood_probability
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.scoring.settings import Settings

MIN_ROWS = 10

Progress = Callable[[str, float], None]
"""Is told what is being done, and what share of that is finished."""


def no_progress(step: str, finished: float) -> None:
    pass


def fit_bundle(
    dataset: Dataset,
    layout: Layout,
    settings: Settings,
    *,
    name: str = "",
    backbone: dict[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Bundle:
    reference = dataset.take(dataset.truth.judged & ~dataset.truth.ood)
    expected = replace(layout.expected, dimension=reference.inferences.embeddings.shape[1])
    if len(reference) < MIN_ROWS:
        raise InputError("too few")
    folds = Folds.assign(reference.inferences.embeddings, reference.truth.labels)
    inferences, correct = reference.inferences, reference.correct
    head = None
    if expected.scores_from == "head":
        e, y, k = inferences.embeddings, reference.truth.labels, expected.class_count or 1
        head = LinearHead.fit(e, y, k)
        p = folds.out_of_fold(lambda a, b: LinearHead.fit(e[a], y[a], k).probabilities(e[b]))
        inferences = Inferences.of_probabilities(e, p)
        correct = inferences.predictions == y
    calibrator = fit_calibrator(settings.calibrator, inferences, correct, reference.truth.labels)
    discriminator, verdicts = fit_discriminator(
        settings.discriminator, inferences, correct, folds, fixed_classes=not layout.multiple_choice
    )
    f, g = calibrator.confidence(inferences), ood_probability(verdicts.p_value, settings.alpha)
    cells = cell_index(f, g)
    counts = np.bincount(cells, minlength=CELLS)
    k = expected.class_count or 0
    profile = ReferenceProfile(
        rows=int(folds.distinct.sum()),
        alpha=settings.alpha,
        adaptable=settings.discriminator != "x2",
        ecaue=ecaue(f, g, correct, np.zeros(len(f))),
        cell_mass=counts / len(f),
        cell_accuracy=np.bincount(cells, correct, CELLS) / np.maximum(counts, 1),
        mean_direction=unit_length(inferences.embeddings).mean(axis=0, dtype=np.float64),
        class_mix=np.bincount(inferences.predictions, minlength=k)[:k] / len(f),
    )
    figures = {"rows": len(f), "accuracy": float(correct.mean())}
    return Bundle(
        name,
        settings,
        expected,
        backbone,
        figures,
        k or 2,
        head,
        calibrator,
        discriminator,
        profile,
    )
