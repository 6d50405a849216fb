"""The served model's output: class scores, a decision, or both."""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.records.batch import Expected
from cautious_monitor.records.classes import read_classes
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.deciding import decide
from cautious_monitor.records.names import NO_CLASS, UNKNOWN_CLASS
from cautious_monitor.records.scores.probabilities import read_class_scores, within_0_and_1


@dataclass(frozen=True)
class Outputs:
    probabilities: Floats
    class_counts: Ints
    predictions: Ints
    raw_confidences: Floats
    log_masses: Floats | None


def read_outputs(columns: Columns, expected: Expected, needed: Bools) -> Outputs:
    """Class scores win over a confidence. A prediction is the decision.

    `needed` marks the rows that no backbone or head will score.
    """
    scores = read_class_scores(columns, expected)
    probabilities, counts = scores.probabilities, scores.counts
    scored = counts > 0
    if "prediction" not in columns:
        decided, confidences = decide(probabilities, expected.threshold)
        decided = np.where(scored, decided, NO_CLASS)
    else:
        named = _read_predictions(columns, expected, counts)
        if expected.class_count == 2 and "probability" in columns and "confidence" in columns:
            probabilities = _if_of_first_class(columns, probabilities, named == 0)
        decided, confidences = decide(probabilities, expected.threshold, np.where(scored, named, 0))
        claimed = _read_confidences(columns, ~scored & (named != NO_CLASS), needed)
        decided = np.where(scored, decided, named)
        confidences = np.where(scored, confidences, claimed)
    if scores.partial is not None and not expected.partial_scores:
        # Their entropy is a guess, which cannot be held against the reference's whole scores.
        probabilities = np.where(scores.partial[:, None], 0, probabilities)
        counts = np.where(scores.partial, 0, counts)
    return Outputs(probabilities, counts, decided, confidences, scores.log_masses)


def _if_of_first_class(columns: Columns, probabilities: Floats, says_first: Bools) -> Floats:
    """A `probability` that repeats the `confidence` is the predicted class's."""
    confidences, _ = columns.numbers("confidence")
    lone, _ = columns.numbers_among("probability", np.zeros(columns.count, bool))
    swapped = says_first & (lone == confidences) & (lone == probabilities[:, 1]) & (lone > 0.5)
    return np.where(swapped[:, None], probabilities[:, ::-1], probabilities)


def _read_predictions(columns: Columns, expected: Expected, counts: Ints) -> Ints:
    """NO_CLASS where there is none, or where it is refused."""
    classes, written = read_classes(
        columns, "prediction", expected.class_names, expected.class_count, expected.reading
    )
    unknown = (classes == UNKNOWN_CLASS) | ((counts > 0) & (classes >= counts))

    def describe(row: int) -> str:
        count = counts[row] or expected.class_count
        indices = f"an index from 0 to {count - 1}" if count else "an index"
        wanted = f"a class name, or {indices}" if expected.class_names else indices
        return f"{written[row].as_py()!r} is none of the model's classes; expected {wanted}"

    columns.faults.where(unknown, "prediction", describe)
    return np.where(unknown, NO_CLASS, classes)


def _read_confidences(columns: Columns, wanted: Bools, needed: Bools) -> Floats:
    confidences, present = columns.numbers("confidence")
    columns.faults.where(wanted & needed & ~present, "confidence", "missing beside prediction")
    return within_0_and_1(columns, "confidence", confidences, wanted & present)
