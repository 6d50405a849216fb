"""Class probabilities, from whichever field a record has its scores in."""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints, finite_rows
from cautious_monitor.records.batch import Expected
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.scores.matrix import Matrix, read_matrix

# Narrow enough to catch logits. Scores of many classes that are rounded get more.
SUM_TOLERANCE = 0.05
# How far past 0 or 1 arithmetic in float16 takes a probability.
OVERSHOOT = 1e-3
MULTI_LABEL = "multi-label scores are not supported, as each record must have one class"
# Stands for no mass at all, whose logarithm nothing could be fitted to.
_LEAST_LOG_MASS = -100.0
_HALF_A_HUNDREDTH = 0.005


@dataclass(frozen=True)
class ClassScores:
    probabilities: Floats
    """(n, K), padded with zeros."""
    counts: Ints
    """(n,) The number of classes, or 0 for a row without scores."""
    partial: Bools | None = None
    """(n,) Whether only the likeliest classes had scores, and the rest share what those left."""
    log_masses: Floats | None = None
    """(n,) Of an LLM's probability for all the labels together, or NaN."""

    def filled_from(self, other: "ClassScores") -> "ClassScores":
        """`other` has scores only where these have none, and no masses."""
        width = max(self.probabilities.shape[1], other.probabilities.shape[1])
        probabilities = np.zeros((len(self.counts), width))
        for part in (self.probabilities, other.probabilities):
            probabilities[:, : part.shape[1]] += part
        partial = other.partial if self.partial is None else self.partial
        return ClassScores(probabilities, self.counts + other.counts, partial, self.log_masses)


def read_class_scores(columns: Columns, expected: Expected) -> ClassScores:
    """Each row's are from the first field that it has."""
    found = None
    for field, read in _READERS.items():
        if field in columns:
            wanted = np.ones(columns.count, bool) if found is None else found.counts == 0
            more = read(columns, expected, wanted)
            found = more if found is None else found.filled_from(more)
    if found is None or found.probabilities.shape[1] == 0:
        width = min(expected.class_count or 1, 2)
        return ClassScores(np.zeros((columns.count, width)), np.zeros(columns.count, int))
    return found


def _from_probabilities(columns: Columns, expected: Expected, wanted: Bools) -> ClassScores:
    field = "probabilities"
    matrix = read_matrix(columns, field, expected, wanted)
    values, counts = _finite(columns, field, matrix.values), matrix.counts
    if matrix.single is not None:
        second = within_0_and_1(columns, field, values[:, 0], matrix.single)
        values = np.where(matrix.single[:, None], np.column_stack([1 - second, second]), values)
    if values.min(initial=0) < 0:
        lowest = values.min(axis=1)
        columns.faults.where(
            lowest < -OVERSHOOT,
            field,
            lambda row: (
                f"{lowest[row]:g} is negative; send a softmax's inputs as logits, "
                "or an LLM's log-probabilities as logprobs"
            ),
        )
        values = np.maximum(values, 0)
    with np.errstate(over="ignore"):
        totals = values.sum(axis=1)
    is_whole = np.abs(totals - 1) <= SUM_TOLERANCE
    is_odd = (counts > 0) & ~is_whole
    if matrix.gaps is None and not expected.partial_scores and not is_odd.any():
        return ClassScores(values / np.where(is_whole, totals, 1)[:, None], counts)

    with np.errstate(over="ignore", invalid="ignore"):
        is_rounded = (np.abs(values * 100 - np.round(values * 100)) < 1e-4).all(axis=1)
    is_rounded &= np.abs(totals - 1) <= _HALF_A_HUNDREDTH * np.where(
        totals > 1, (values > 0).sum(axis=1), counts
    )
    may_be_short = (totals < 1) & (is_odd | bool(expected.partial_scores))
    gaps = _gaps(matrix, values, totals, is_rounded, may_be_short)
    left_out = gaps.sum(axis=1)
    is_short = (left_out > 0) & (totals <= 1)
    is_whole = (is_whole | is_rounded) & ~is_short & (totals > 0)
    columns.faults.where(
        (counts > 0) & ~is_whole & ~is_short, field, lambda row: _why_not_1(values[row])
    )
    shares = np.where(is_short, 1 - totals, 0) / np.maximum(left_out, 1)
    # Should there be more classes than are known, none of those left out may pass one that is not.
    shares = np.where(left_out > 1, np.minimum(shares, _lowest(values)), shares)
    probabilities = values / np.where(is_whole, totals, 1)[:, None] + gaps * shares[:, None]
    return ClassScores(probabilities, counts, left_out > 1)


def _gaps(matrix: Matrix, values: Floats, totals: Floats, is_rounded: Bools, short: Bools) -> Bools:
    """The classes without a score. In a short row, zeros are such if they could hold the rest."""
    zeros = (values == 0) & (np.arange(values.shape[1]) < matrix.counts[:, None])
    count = zeros.sum(axis=1)
    has_room = (count > 1) & (is_rounded | ((totals > 0) & (count * _lowest(values) >= 1 - totals)))
    gaps: Bools = zeros & (short & has_room)[:, None]
    return gaps if matrix.gaps is None else gaps | matrix.gaps


def _lowest(values: Floats) -> Floats:
    lowest: Floats = values.min(axis=1, where=values > 0, initial=1)
    return lowest


def _why_not_1(values: Floats) -> str:
    with np.errstate(over="ignore"):
        total = values.sum()
    if values.max() <= 1 + OVERSHOOT:
        cause = MULTI_LABEL + ", and the top k need their classes as keys" * bool(total < 1)
    elif abs(total / 100 - 1) <= SUM_TOLERANCE:
        cause = "divide percentages by 100"
    else:
        cause = "send a softmax's inputs as logits"
    return f"sum to {total:g}, expected 1; {cause}"


def _from_logits(columns: Columns, expected: Expected, wanted: Bools) -> ClassScores:
    matrix = read_matrix(columns, "logits", expected, wanted)
    values, counts = matrix.values, matrix.counts
    if matrix.single is not None:
        values = np.where(matrix.single[:, None], values[:, ::-1], values)
    if matrix.gaps is not None:
        columns.faults.where(
            matrix.gaps.sum(axis=1) > 0,
            "logits",
            "lacks a class, and a softmax needs them all; send the top k as probabilities, "
            "or an LLM's as logprobs",
        )
    filled = np.arange(values.shape[1]) < counts[:, None]
    if not np.isfinite(values).all():
        possible = filled & (values != -np.inf)
        filled = np.where(possible.any(axis=1, keepdims=True), possible, filled)
        values = _finite(columns, "logits", np.where(filled, values, 0))
    peaks = values.max(axis=1, where=filled, initial=-np.inf, keepdims=True)
    with np.errstate(over="ignore"):
        weights = np.exp(values - peaks, where=filled, out=np.zeros_like(values))
    return ClassScores(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1), counts)


def _from_logprobs(columns: Columns, expected: Expected, wanted: Bools) -> ClassScores:
    """Among the labels, and evenly if the model gave none. What they had in all is kept apart."""
    matrix = read_matrix(columns, "logprobs", expected, wanted)
    counts, masses = matrix.counts, matrix.values.sum(axis=1)
    columns.faults.where(
        masses > 1 + SUM_TOLERANCE,
        "logprobs",
        "stand for probabilities that sum to over 1; expected natural logarithms, and "
        + MULTI_LABEL,
    )
    filled = np.arange(matrix.values.shape[1]) < counts[:, None]
    weights = np.where(masses[:, None] > 0, matrix.values, filled)
    totals = weights.sum(axis=1, keepdims=True)
    logs = np.log(masses.clip(np.exp(_LEAST_LOG_MASS), 1))
    probabilities = weights / np.where(totals > 0, totals, 1)
    return ClassScores(probabilities, counts, None, np.where(counts > 0, logs, np.nan))


def _from_probability(columns: Columns, expected: Expected, wanted: Bools) -> ClassScores:
    second, sent = columns.numbers_among("probability", wanted)
    sent = sent & wanted
    if expected.class_count != 2:  # it may be some other number, beside an output that will do
        sent &= ~columns.numbers("confidence")[1] & (expected.scores_from == "record")
    if expected.class_count not in (2, None):
        columns.faults.where(
            sent,
            "probability",
            f"is for two classes, and the model has {expected.class_count}; "
            "send probabilities, or prediction with confidence",
        )
    second = within_0_and_1(columns, "probability", second, sent)
    return ClassScores(np.column_stack([1 - second, second]) * sent[:, None], 2 * sent)


def within_0_and_1(columns: Columns, field: str, values: Floats, sent: Bools) -> Floats:
    fits = (values >= -OVERSHOOT) & (values <= 1 + OVERSHOOT)
    columns.faults.where(sent & ~fits, field, lambda row: f"is {values[row]:g}, expected 0 to 1")
    return np.where(sent & fits, values, 0).clip(0, 1)


def _finite(columns: Columns, field: str, values: Floats) -> Floats:
    if (finite := finite_rows(values)).all():
        return values
    columns.faults.where(~finite, field, "holds NaN, infinity or null")
    return np.where(finite[:, None], values, 0)


# Log-probabilities come first, as they say more than probabilities that were made from them.
_READERS = {
    "logprobs": _from_logprobs,
    "probabilities": _from_probabilities,
    "logits": _from_logits,
    "probability": _from_probability,
}
