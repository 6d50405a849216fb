"""The served model's output, from whichever of its three forms a record carries."""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints, finite_rows
from cautious_monitor.records.batch import Expected
from cautious_monitor.records.classes import read_classes
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.deciding import decide
from cautious_monitor.records.names import NO_CLASS, UNKNOWN_CLASS

# Wide enough for probabilities rounded to two decimals, narrow enough to catch logits.
SUM_TOLERANCE = 0.05
# Rows are padded to the widest, so one absurd row must not set the width of a batch.
MAX_CHOICES = 32_768
_MAX_PADDED_VALUES = 1 << 22
_MAX_PADDING_FACTOR = 16


@dataclass(frozen=True)
class Outputs:
    probabilities: Floats
    class_counts: Ints
    predictions: Ints
    raw_confidences: Floats


def read_outputs(columns: Columns, expected: Expected, needed: Bools) -> Outputs:
    """Probabilities win over logits, and either over a confidence. A prediction is the decision.

    `needed` marks the rows that no backbone or head will score.
    """
    probabilities, counts = _read_probabilities(columns, expected.class_count)
    if "logits" in columns or probabilities.shape[1] == 0:
        sent = probabilities
        converted, logit_counts = _read_logits(columns, expected.class_count, wanted=counts == 0)
        probabilities = np.zeros((columns.count, max(sent.shape[1], converted.shape[1], 1)))
        probabilities[:, : sent.shape[1]] = sent
        probabilities[:, : converted.shape[1]] += converted
        counts = counts + logit_counts
    if "probability" in columns and expected.class_count in (2, None):
        second, present = columns.numbers("probability")
        sent = present & (counts == 0)
        fits = (second >= 0) & (second <= 1)
        columns.faults.where(
            sent & ~fits, "probability", lambda row: f"is {second[row]:g}, expected 0 to 1"
        )
        sent &= fits
        probabilities = np.pad(probabilities, ((0, 0), (0, max(0, 2 - probabilities.shape[1]))))
        probabilities[sent, :2] = np.column_stack([1 - second[sent], second[sent]])
        counts = np.where(sent, 2, counts)

    scored = counts > 0
    if "prediction" not in columns:
        decided, confidences = decide(probabilities, expected.threshold)
        return Outputs(probabilities, counts, np.where(scored, decided, NO_CLASS), confidences)
    named = _read_predictions(columns, expected, counts)
    decided, confidences = decide(probabilities, expected.threshold, np.where(scored, named, 0))
    claimed = _read_confidences(columns, ~scored & (named != NO_CLASS), needed)
    confidences = np.where(scored, confidences, claimed)
    return Outputs(probabilities, counts, np.where(scored, decided, named), confidences)


def _read_probabilities(columns: Columns, class_count: int | None) -> tuple[Floats, Ints]:
    field = "probabilities"
    values, counts = _read_scores(columns, field, class_count, np.ones(columns.count, bool))
    if values.min(initial=0) < 0:
        lowest = values.min(axis=1)
        columns.faults.where(
            lowest < 0, field, lambda row: f"{lowest[row]:g} is negative; send raw scores as logits"
        )
    with np.errstate(over="ignore"):
        totals = values.sum(axis=1)
    sums_to_one = np.abs(totals - 1) <= SUM_TOLERANCE
    columns.faults.where(
        (counts > 0) & ~sums_to_one,
        field,
        lambda row: f"sum to {totals[row]:g}, expected 1; send raw scores as logits",
    )
    return values / np.where(sums_to_one, totals, 1)[:, None], counts


def _read_logits(columns: Columns, class_count: int | None, wanted: Bools) -> tuple[Floats, Ints]:
    if "logits" not in columns:
        return np.zeros((columns.count, 0)), np.zeros(columns.count, int)
    values, counts = _read_scores(columns, "logits", class_count, wanted)
    filled = np.arange(values.shape[1]) < counts[:, None]
    peaks = values.max(axis=1, where=filled, initial=-np.inf, keepdims=True)
    with np.errstate(over="ignore"):
        weights = np.exp(values - peaks, where=filled, out=np.zeros_like(values))
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1), counts


def _read_scores(
    columns: Columns, field: str, class_count: int | None, wanted: Bools
) -> tuple[Floats, Ints]:
    """Finite scores padded with zeros, and how many each row has."""
    vectors = columns.vectors(field)
    lengths, sent = vectors.lengths, vectors.present & wanted
    if class_count is None:
        room = max(_MAX_PADDED_VALUES, _MAX_PADDING_FACTOR * int(lengths.sum()))
        widest = min(MAX_CHOICES, room // max(1, columns.count))
        fits, wanted_length = (lengths > 0) & (lengths <= widest), f"1 to {widest}"
    else:
        fits, wanted_length = lengths == class_count, f"{class_count}, one per class"
    columns.faults.where(
        sent & ~fits, field, lambda row: f"has {lengths[row]} values, expected {wanted_length}"
    )
    counts = np.where(sent & fits, lengths, 0)
    # With no scores at all, a head's thousands of classes would otherwise each take a column.
    width = int(counts.max(initial=min(class_count or 0, 2)))
    values = vectors.dense(width, counts > 0, np.float64)
    finite = finite_rows(values)
    if not finite.all():
        columns.faults.where(~finite, field, "holds NaN, infinity or null")
        values = np.where(finite[:, None], values, 0)
    return values, counts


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
    sent = wanted & present
    columns.faults.where(
        sent & ~((confidences >= 0) & (confidences <= 1)),
        "confidence",
        lambda row: f"is {confidences[row]:g}, expected 0 to 1",
    )
    return np.where(sent, confidences, 0)
