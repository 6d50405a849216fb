"""One field's scores as a matrix with a column for each class."""

from dataclasses import dataclass, replace

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.records.batch import Expected
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.scores.keys import Keyed

# Rows are padded to the widest, so one absurd row must not set the width of a batch.
MAX_CHOICES = 32_768
_MAX_PADDED_VALUES = 1 << 22
_MAX_PADDING_FACTOR = 16


@dataclass(frozen=True)
class Matrix:
    values: Floats
    """(n, K), with zeros where there is no score. Log-probabilities are held as probabilities."""
    counts: Ints
    """(n,) The number of classes, or 0 for a row without scores."""
    single: Bools | None = None
    """(n,) The rows that have one number for two classes, which is in the first column."""
    gaps: Bools | None = None
    """(n, K) The classes that keyed scores leave out."""


def read_matrix(columns: Columns, field: str, expected: Expected, wanted: Bools) -> Matrix:
    vectors, class_count = columns.vectors(field), expected.class_count
    if field == "logprobs":
        vectors = replace(vectors, values=_from_logs(vectors.values))
    lengths, sent = vectors.lengths, vectors.present & wanted
    keyed = None if vectors.entries is None else Keyed.of(vectors)
    listed = sent if keyed is None else sent & ~keyed.is_keyed
    if class_count is None:
        room = max(_MAX_PADDED_VALUES, _MAX_PADDING_FACTOR * int(lengths.sum()))
        widest = min(MAX_CHOICES, room // max(1, columns.count))
        fits, wanted_length = (lengths > 0) & (lengths <= widest), f"1 to {widest}"
    else:
        widest = class_count
        fits, wanted_length = lengths == class_count, f"{class_count}, one per class"
    single, counts = None, np.where(listed & fits, lengths, 0)
    if (unfit := listed & ~fits).any():
        if class_count and field == "logprobs":  # the LLM gave no label at all
            counts = np.where(unfit & (lengths == 0), class_count, counts)
            unfit = unfit & (lengths > 0)
        elif class_count == 2:
            single = unfit & (lengths == 1)
            unfit, counts = unfit & ~single, counts + 2 * single
        columns.faults.where(
            unfit, field, lambda row: f"has {lengths[row]} values, expected {wanted_length}"
        )
    if keyed is None:
        # With no scores at all, a head's thousands of classes would otherwise each take a column.
        width = int(counts.max(initial=min(class_count or 0, 2)))
        return Matrix(vectors.dense(width, counts > 0, np.float64), counts, single)

    classes = keyed.classes(expected.class_names, class_count, widest, tokens=field == "logprobs")
    sent = sent & keyed.is_keyed
    used = sent[keyed.rows] & keyed.given & (classes >= 0)
    rows, known = keyed.rows[used], classes[used]
    sizes = np.full(columns.count, class_count or 0)
    if class_count is None:
        np.maximum.at(sizes, rows, known + 1)
    width = int(np.where(sent, sizes, counts).max(initial=2))
    values = vectors.dense(width, counts > 0, np.float64).copy()
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(values, (rows, known), keyed.scores[used])  # a label's spellings add up
    gaps = sent[:, None] & (np.arange(width) < sizes[:, None])
    gaps[rows, known] = False
    if field != "logprobs":
        _check_keys(columns, field, expected, keyed, sent, classes)
        repeats = keyed.count(used) > sizes - gaps.sum(axis=1)
        columns.faults.where(sent & repeats, field, "has two scores for one class")
    columns.faults.where(sent & (sizes == 0), field, "has no index, and the model has no names")
    return Matrix(values, np.where(sent, sizes, counts), single, gaps)


def _from_logs(values: Floats) -> Floats:
    """Null is how JSON and data frames write −∞. Anything far above 0 only has to be refused."""
    probabilities: Floats = np.exp(np.minimum(values, 10, dtype=np.float64))
    return np.nan_to_num(probabilities, copy=False)


def _check_keys(
    columns: Columns, field: str, expected: Expected, keyed: Keyed, sent: Bools, classes: Ints
) -> None:
    unknown = (classes < 0) & keyed.given
    if expected.partial_scores:  # the reference may not have shown every class
        best = np.zeros(columns.count)
        np.fmax.at(best, keyed.rows[classes >= 0], keyed.scores[classes >= 0])
        unknown &= ~(keyed.scores < best[keyed.rows])
    remedy = "" if expected.class_names else ", which have no names; fit with --classes"
    columns.faults.where(
        sent & (keyed.count(unknown) > 0),
        field,
        lambda row: f"{keyed.shown(row, unknown)} is none of the model's classes{remedy}",
    )
    columns.faults.where(sent & (keyed.count(keyed.given) == 0), field, "holds no score")
