"""How the model did on the labels that a person supplied or accepted, and tallies to compare."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.records.names import NO_CLASS, UNKNOWN_CLASS
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.confusion import Confusion

# The columns after the classes' own.
OTHER_CLASS, UNSAID_CLASS, OOD = -3, -2, -1
CLASSES = np.s_[..., :OTHER_CLASS]
# Of the wrong answers. With more that name no class, recall and the class mix are not known.
_MAX_UNSAID_SHARE = 0.05


@dataclass(frozen=True)
class Tally(Columnar):
    """Counts of labels. Each has a row for each sample, and a column for each class."""

    actual: Floats
    """By true class."""
    hits: Floats
    mistaken: Floats
    """Wrong answers by predicted class, for true classes that the baseline has."""
    answered: Floats
    """All in-distribution records by predicted class."""
    neighbours: Floats
    """The same for the record that came before each, labelled or not."""

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(own + vars(other)[name] for name, own in vars(self).items()))

    @property
    def labels(self) -> Floats:
        labels: Floats = self.actual.sum(axis=1)
        return labels

    @property
    def knows_classes(self) -> Bools:
        wrong = self.labels - self.hits.sum(axis=1) - self.actual[:, OOD]
        known: Bools = self.actual[:, UNSAID_CLASS] <= _MAX_UNSAID_SHARE * wrong + 1e-6
        return known


@dataclass(frozen=True)
class PerformanceBaseline:
    confusion: Confusion
    class_count: int | None
    class_names: tuple[str, ...]
    multiple_choice: bool

    @classmethod
    def of(cls, bundle: Bundle) -> "PerformanceBaseline":
        """The kept rows stand in where they are more: for a refit, and for release 1.0's."""
        kept, expected = bundle.reference, bundle.expected
        confusion = Confusion.of(kept.truth, kept.inferences.predictions, expected.class_count)
        if bundle.confusion is not None and bundle.confusion.total > confusion.total:
            confusion = bundle.confusion
        return cls(confusion, expected.class_count, expected.class_names, kept.multiple_choice)

    @cached_property
    def classes(self) -> Ints:
        """The class of each column."""
        if self.class_count:
            return np.arange(self.class_count)
        seen = np.unique([0, *self.confusion.labels, *self.confusion.predictions])
        return seen[seen >= 0]

    @cached_property
    def own(self) -> Tally:
        """One row."""
        return self.tally_of(self.confusion)

    @cached_property
    def by_class(self) -> bool:
        """Otherwise only accuracy can be compared."""
        return not self.multiple_choice and bool(self.own.knows_classes[0])

    def class_at(self, column: int) -> tuple[int, str | None]:
        """Its index, and its name if it has one."""
        index = int(self.classes[column])
        return index, self.class_names[index] if index < len(self.class_names) else None

    def in_words(self, column: int) -> str:
        if column >= len(self.classes):
            return "the classes that the baseline lacks"
        return class_in_words(*self.class_at(column))

    def tally_of(self, confusion: Confusion) -> Tally:
        labels, predictions = confusion.labels, confusion.predictions
        return self.tally(labels, predictions, predictions, 0, 1, confusion.counts)

    def tally(
        self,
        labels: Ints,
        predictions: Ints,
        neighbours: Ints,
        groups: Ints | int,
        group_count: int,
        weights: Floats | float = 1.0,
    ) -> Tally:
        """A row for each group."""
        truths, answers, width = self._columns(labels), self._columns(predictions), self._width
        right, familiar = labels == predictions, labels != UNKNOWN_CLASS

        def count(columns: Ints, among: Bools) -> Floats:
            counts = np.bincount(groups * width + columns, among * weights, group_count * width)
            return counts.reshape(group_count, width).astype(np.float64, copy=False)

        return Tally(
            actual=count(truths, np.ones(len(labels), bool)),
            hits=count(truths, right),
            mistaken=count(answers, ~right & self._has_class[truths]),
            answered=count(answers, familiar),
            neighbours=count(self._columns(neighbours), familiar),
        )

    def expected_mistakes(self, actual: Floats) -> Floats:
        """`mistaken`, if records of these true classes were answered as the baseline's were."""
        truths, answers, chances = self._confusions
        return np.array([np.bincount(answers, a[truths] * chances, self._width) for a in actual])

    @cached_property
    def _confusions(self) -> tuple[Ints, Ints, Floats]:
        confusion = self.confusion
        wrong = confusion.take(
            (confusion.labels >= 0) & (confusion.labels != confusion.predictions)
        )
        truths = self._columns(wrong.labels)
        return truths, self._columns(wrong.predictions), wrong.counts / self.own.actual[0, truths]

    @cached_property
    def _has_class(self) -> Bools:
        labels = self.confusion.labels
        return np.bincount(self._columns(labels[labels >= 0]), minlength=self._width) > 0

    @property
    def _width(self) -> int:
        return len(self.classes) - OTHER_CLASS

    def _columns(self, classes: Ints) -> Ints:
        width = self._width
        places = classes if self.class_count else self.classes.searchsorted(classes)
        known = self.classes.take(places, mode="clip") == classes
        columns = np.where(known, places, width + OTHER_CLASS)
        columns[classes == NO_CLASS] = width + UNSAID_CLASS
        columns[classes == UNKNOWN_CLASS] = width + OOD
        return columns


def class_in_words(index: int, name: str | None) -> str:
    return f"class {index}" if name is None else f"class “{name}”"
