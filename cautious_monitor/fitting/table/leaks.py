"""Leaves out columns that give the label away, which live records cannot have."""

from dataclasses import replace

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.fitting.layout import Layout
from cautious_monitor.fitting.table.columns import check_some_left

_SAMPLE_ROWS = 5000
# A leak leaves less than this share of the mistakes that chance makes, and that the model makes.
_OF_CHANCE, _OF_MODEL = 0.03, 0.25
_MIN_MISTAKES = 10


def without_leaks(dataset: Dataset, layout: Layout) -> tuple[Dataset, Layout]:
    if (encoder := layout.expected.encoder) is None:
        return dataset, layout
    labelled = np.flatnonzero(dataset.truth.labels >= 0)
    sample = dataset.take(np.random.default_rng(0).permutation(labelled)[:_SAMPLE_ROWS])
    labels = sample.truth.labels
    by_chance = np.count_nonzero(np.diff(labels))
    if by_chance < _MIN_MISTAKES:
        return dataset, layout
    # Neighbours differ wherever the value changes its class, even if it gives the class away.
    most = _OF_CHANCE * by_chance + len(np.unique(labels)) - 1
    # A column that the model itself leans on is a feature, however strong.
    wrong = np.count_nonzero(~sample.correct)
    if layout.expected.scores_from != "head" and wrong < _MIN_MISTAKES:
        return dataset, layout
    if layout.expected.scores_from != "head":
        most = min(most, _OF_MODEL * wrong + len(np.unique(labels)) - 1)
    leaks = np.array([_changes(own, labels) <= most for own in sample.inferences.embeddings.T])
    if not leaks.any():
        return dataset, layout
    named = list(zip(encoder.columns, leaks, strict=True))
    left_out = dict(layout.left_out)
    left_out |= {column.name: "the label, or what gives it away" for column, leak in named if leak}
    columns = tuple(column for column, leak in named if not leak)
    check_some_left(columns, left_out)
    inferences = replace(dataset.inferences, embeddings=dataset.inferences.embeddings[:, ~leaks])
    encoder = replace(encoder, columns=columns)
    expected = replace(layout.expected, encoder=encoder, dimension=len(columns))
    layout = replace(layout, expected=expected, left_out=left_out)
    return replace(dataset, inferences=inferences), layout


def _changes(codes: Floats, labels: Ints) -> int:
    """How often the label changes among the rows, once they are sorted by the column."""
    return int(np.count_nonzero(np.diff(labels[codes.argsort(kind="stable")])))
