"""Which class a record is judged on: the one that it names, or else the one its scores give."""

from dataclasses import replace

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.records.batch import Records

# A probability that equalled the threshold must still reach it after a trip through float32.
_ROUNDING = 2e-7


def decide(
    probabilities: Floats, threshold: float | None, sent: Ints | None = None
) -> tuple[Ints, Floats]:
    """Each row's decided class and its probability. `sent` is negative where none was named."""
    if threshold is None:
        classes = probabilities.argmax(axis=1)
    else:
        classes = reaches(probabilities[:, 1], threshold)
    if sent is not None:
        classes = np.where(sent >= 0, sent, classes)
    return classes, probabilities[np.arange(len(classes)), classes]


def reaches(second_probabilities: Floats, threshold: float) -> Ints:
    """1 where a threshold decides on the second of two classes, and otherwise 0."""
    return (second_probabilities >= threshold * (1 - _ROUNDING)).astype(np.int64)


def with_scores(
    records: Records, rows: Ints, scores: Floats, class_counts: Ints | int, threshold: float | None
) -> Records:
    """The records, with a backbone's or a head's class probabilities in these rows."""
    if len(rows) == 0:
        return records
    width = scores.shape[1]
    padding = max(0, width - records.probabilities.shape[1])
    probabilities = np.pad(records.probabilities, ((0, 0), (0, padding)))
    probabilities[rows, :width] = scores
    counts, predictions = records.class_counts.copy(), records.predictions.copy()
    confidences = records.raw_confidences.copy()
    counts[rows] = class_counts
    predictions[rows], confidences[rows] = decide(scores, threshold, predictions[rows])
    return replace(
        records,
        probabilities=probabilities,
        class_counts=counts,
        predictions=predictions,
        raw_confidences=confidences,
    )
