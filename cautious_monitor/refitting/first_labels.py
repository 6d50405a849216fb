"""Gives a drift-only bundle what takes labels: f, a baseline, and what certifies a budget.

f is fitted on recent labels alone, while g keeps the reference, which is as a rule far larger.
"""

import math
from dataclasses import replace

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.fitting.calibration import Calibration, calibrate
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.fitting.layout import Layout
from cautious_monitor.refitting.data import RefitData, Request
from cautious_monitor.refitting.gate import CHANCE_Z, Answers, Check, agreement
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.calibration_error import ecaue, ece
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.risk_curve import RiskCurve

FIRST_LABELS = "first_labels"
"""In a refit's `data`, if it is the one that calibrates: how many labels it did that on."""


def labels_to_calibrate_on(serving: Bundle, data: RefitData, request: Request) -> Dataset | None:
    """None unless they are the first, or more than the first were, on traffic that is as it was.

    Those that were picked for how their records look would make a baseline that is too low.
    """
    had = serving.profile.labels
    if had is None or request.accept_unlabelled:
        return None
    if had and (data.drifted or not request.by_hand):  # an alarm is for the usual refit to end
        return None
    return data.fair if len(data.fair) >= max(request.settings.min_labels, had + 1) else None


def calibrated(serving: Bundle, labelled: Dataset) -> tuple[Bundle, Calibration]:
    """With a new f, and a profile that has yet to be made for it."""
    layout = Layout(serving.expected, serving.reference.multiple_choice)
    folds = Folds.assign(layout.fold_keys(labelled.inferences.embeddings), labelled.truth.labels)
    calibration = calibrate(labelled, serving.settings.calibrator, layout, folds)
    profile = replace(serving.profile, labels=len(labelled))
    if cycles := profile.cycles:  # they were measured in the old f, which may have swung far less
        before = serving.calibrator.confidence(labelled.inferences)
        scale = max(float(calibration.confidences.std() / max(before.std(), 1e-6)), 1)
        in_f = ("confidence", "errors", "errors_at_same_mix", "misses", "mistakes")
        wider = {name: getattr(cycles.strays, name) * scale for name in in_f}
        profile = replace(profile, cycles=replace(cycles, strays=replace(cycles.strays, **wider)))
    return replace(serving, calibrator=calibration.calibrator, profile=profile), calibration


def measured(candidate: Bundle, calibration: Calibration, held_out: Answers) -> Bundle:
    """`held_out` has the rows of the calibration, in its order, with a g that never saw them."""
    labelled, scores, f = held_out.dataset, held_out.scores, calibration.held_out
    correct, g, inferences = labelled.correct, scores.ood_probability, labelled.inferences
    figures = {
        "accuracy": float(correct.mean()),
        "ece_before": ece(inferences.raw_confidences, correct),
        "ece_after": ece(f, correct),
        "ecaue": ecaue(f, g, correct, np.zeros(len(f)), ignorance=scores.ignorance),
    }
    return replace(
        candidate,
        figures=candidate.figures | figures | {"warnings": []},
        profile=replace(candidate.profile, ecaue=figures["ecaue"]),
        risk_curve=RiskCurve.of(calibration.for_ranking * (1 - g), correct, len(f)),
    )


def labels_fit_answers(labelled: Dataset, class_count: int) -> Check:
    """With no labelled reference to compare with, they must at least bear on the model's output.

    A model of a rare class may hardly ever predict it, and yet rank the records well.
    """
    kappa, noise = agreement(labelled, class_count)
    inferences, root = labelled.inferences, math.sqrt(len(labelled))
    _, classes, sizes = np.unique(inferences.predictions, return_inverse=True, return_counts=True)

    def within_classes(values: Floats) -> Floats:
        centred: Floats = values - (np.bincount(classes, values) / sizes)[classes]
        return centred / max(float(np.linalg.norm(centred)), 1e-9)

    ranks = np.sort(inferences.raw_confidences).searchsorted(inferences.raw_confidences)
    correlation = float(within_classes(1.0 * ranks) @ within_classes(1.0 * labelled.correct))
    by_answers = kappa / min(noise, 1 / root)
    passed = max(by_answers, correlation * root) >= CHANCE_Z and by_answers > -CHANCE_Z
    finding = (
        f"f is fitted on {len(labelled):,} labels, {labelled.correct.mean():.1%} of them right"
    )
    if not passed:
        finding = (
            f"the labels agree with the predictions at kappa {kappa:.2f}, which is not clearly "
            "beyond chance; they may be wrong, joined to the wrong ids, or of classes in another "
            "order"
        )
    return Check(passed, finding, {"kappa": kappa}, promising=by_answers > -CHANCE_Z)
