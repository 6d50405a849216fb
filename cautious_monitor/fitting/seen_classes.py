"""The labels and predictions that a reference holds, as they are written."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self, get_args

import numpy as np

from cautious_monitor.errors import InputError
from cautious_monitor.records.classes import Numbers, as_boolean, as_number, is_gap, spelling
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.fields import CLASS_FIELDS


@dataclass(frozen=True)
class LabelOptions:
    """What the user has said of them."""

    labels_are: Numbers | None = None
    unlabelled: tuple[str, ...] = ()
    drift_only: bool = False

    @classmethod
    def of(cls, labels_are: Numbers | None, unlabelled: object, drift_only: bool = False) -> Self:
        """`unlabelled` is one value or several."""
        if labels_are not in (None, *get_args(Numbers)):
            raise InputError(f"labels_are: is {labels_are!r}, expected names or indices")
        values = np.array(() if unlabelled is None else unlabelled, object).ravel()
        return cls(labels_are, tuple(map(str, values)), bool(drift_only))


@dataclass
class SeenClasses:
    """Of the rows that are not marked OoD."""

    options: LabelOptions = field(default_factory=LabelOptions)
    counts: dict[str, Counter[str]] = field(
        default_factory=lambda: {name: Counter() for name in CLASS_FIELDS}
    )
    """By field, without the gaps."""
    gaps: Counter[str] = field(default_factory=Counter)
    """Values such as NA, which are gaps unless a class has that name."""
    as_text: set[str] = field(default_factory=set)
    """The fields that came as text."""
    listed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of each field that is a `ClassLabel` column."""

    def add(self, columns: Columns) -> None:
        in_distribution = ~columns.flags("ood")[0]
        unlabelled = set(map(spelling, self.options.unlabelled))
        for name, counts in self.counts.items():
            values = Counter(columns.names(name).filter(in_distribution).drop_null().to_pylist())
            for value, count in values.items():
                if value.strip() and not (name == "label" and spelling(value) in unlabelled):
                    (self.gaps if is_gap(value) else counts)[value] += count
            if values and columns.is_text(name).any():
                self.as_text.add(name)
            if listed := columns.listed_classes(name):
                self.listed.setdefault(name, listed)

    @property
    def written(self) -> Counter[str]:
        return self.counts["label"] + self.counts["prediction"]

    def numbers(self, name: str) -> set[int]:
        return {n for n in map(as_number, self.counts[name]) if n is not None}

    def spellings(self, name: str) -> dict[str, str]:
        """The commonest way to write each of the field's values, by its `spelling`."""
        return {spelling(value): value for value, _ in reversed(self.counts[name].most_common())}

    def has_words(self, name: str) -> bool:
        """Whether the field's values are mostly names, and neither numbers nor booleans."""
        return _are_words(self.counts[name])

    @property
    def names(self) -> tuple[str, ...]:
        """The class names in sorted order, if the values are names and not indices."""
        written = self.written
        if _are_words(written):
            # Among words, None is as likely to be a class, and a class must not go unnoticed.
            return tuple(sorted(written.keys() | (self.gaps.keys() & {"None"})))
        numbers, said = self.numbers("label") | self.numbers("prediction"), self.options.labels_are
        if said == "names" or (said is None and numbers == {-1, 1} and not self.listed):
            return tuple(map(str, class_numbers(numbers)))
        if self.as_text and sorted(map(spelling, written)) == ["false", "true"]:
            return tuple(sorted(written, key=spelling))
        return ()

    @property
    def labelled_class_count(self) -> int:
        indices = (as_number(label) or as_boolean(label) or 0 for label in self.counts["label"])
        return max(0, max(indices, default=0)) + 1


def class_numbers(numbers: set[int]) -> list[int]:
    """Those that may name a class, in order. A negative one says OoD, but for −1 beside +1."""
    return sorted(numbers if numbers == {-1, 1} else {n for n in numbers if n >= 0})


def _are_words(values: Counter[str]) -> bool:
    words = {value for value in values if as_number(value) is None}
    if all(as_boolean(word) is not None for word in words):
        return False
    return sum(values[word] for word in words) > values.total() / 2
