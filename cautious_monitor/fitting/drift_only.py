"""What differs when a reference has no labels. The model is then taken at its word."""

from dataclasses import replace

import numpy as np

from cautious_monitor.errors import InputError
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.records import Truth
from cautious_monitor.records.names import NO_CLASS
from cautious_monitor.records.truth import UNSAID
from cautious_monitor.scoring.bundle import Bundle


def check_no_budget(drift_only: bool, max_error: float | None) -> None:
    if drift_only and max_error is not None:
        raise InputError(
            "max_error: a budget is certified on labels, which --drift-only does without; set one "
            "with cautious-monitor budget once a refit has had labels"
        )


def presumed_right(dataset: Dataset) -> Dataset:
    """Every answer stands in for its label, so that g and the tests have classes to go by."""
    ood = dataset.truth.ood
    truth = Truth(np.full(len(ood), NO_CLASS), np.where(ood, UNSAID, 1), np.where(ood, 1, UNSAID))
    return replace(dataset, truth=truth)


def without_presumption(bundle: Bundle) -> Bundle:
    """Of a bundle that was fitted on such rows, less all that would pass for measured."""
    truth = bundle.reference.truth
    unsaid = replace(truth, said_correct=np.full(len(truth), UNSAID))
    return replace(
        bundle,
        figures=bundle.figures | dict.fromkeys(("accuracy", "ece_before", "ece_after", "ecaue")),
        profile=replace(bundle.profile, ecaue=0.0, labels=0),
        reference=replace(bundle.reference, truth=unsaid),
        risk_curve=None,
        confusion=None,
    )
