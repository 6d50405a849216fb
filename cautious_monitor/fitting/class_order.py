"""Finds which score belongs to which label, where nobody has listed the classes."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.seen_classes import SeenClasses, class_numbers
from cautious_monitor.records import Expected, Rows
from cautious_monitor.records.classes import ClassReading, read_classes
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.outputs import read_outputs
from cautious_monitor.records.rows import select_columns

ReadRows = Callable[[], Iterable[Rows]]
"""Reads the reference afresh."""

_Z = 3
# The sums take memory in the square of this.
MAX_ORDERED_CLASSES = 2000
LIST_THEM = "list the names in the scores' order with --classes, or classes= in Python"


def names_by_scores(seen: SeenClasses, class_count: int, read: ReadRows) -> tuple[str, ...]:
    """The class names in the scores' order, or none if the classes are written as indices.

    Raises InputError if they are names, and the scores do not show their order.
    """
    if worded := [field for field in ("prediction", "label") if seen.has_words(field)]:
        for field in worded:
            names = seen.spellings(field)
            if len(names) == class_count:
                if ordered := in_score_order(tuple(names.values()), field, read):
                    return ordered
                why = "the scores agree with no order clearly enough to tell"
            else:
                why = f"there are {len(names):,} such names for {class_count:,} scores"
        raise InputError(
            f"the reference has {field}s such as {min(names.values())!r}, and nothing says which "
            f"score column each belongs to: {why}; {LIST_THEM}"
        )
    said = seen.options.labels_are
    for field in ("label", "prediction") if said != "indices" and not seen.listed else ():
        # Such as -1, 0 and 1: only the scores tell them from indices with -1 for OoD.
        signed = sorted(seen.numbers(field))
        if len(signed) == class_count > 2 and signed[0] < 0:
            ascending = tuple(map(str, signed))
            if in_score_order(ascending, field, read) == ascending:
                return ascending
        numbers = class_numbers(seen.numbers(field))
        # Indices with a few of OoD records among them are the usual thing.
        indices = sum(0 <= number < class_count for number in numbers)
        is_usual = indices == class_count or (0 in numbers and 2 * indices > class_count)
        if len(numbers) == class_count > 1 and not is_usual:
            ascending = tuple(map(str, numbers))
            if said == "names" or in_score_order(ascending, field, read) == ascending:
                return ascending
            raise InputError(
                f"the reference has {class_count:,} scores, and {field}s from {numbers[0]} to "
                f"{numbers[-1]}, which may be the classes' names or indices; {LIST_THEM}, or if "
                "they are indices, pass --labels-are indices"
            )
    return ()


def in_score_order(names: tuple[str, ...], field: str, read: ReadRows) -> tuple[str, ...]:
    """Each score goes to the name on whose rows it is highest. Empty unless all are clear."""
    if not 1 < (count := len(names)) <= MAX_ORDERED_CLASSES:
        return ()
    rows, sums, squares = np.zeros(count), np.zeros((count, count)), np.zeros(count)
    for scores, (classes,) in scored_classes(read, field, names, [ClassReading("names", "names")]):
        scores, classes = scores[classes >= 0], classes[classes >= 0]
        rows += np.bincount(classes, minlength=count)
        np.add.at(sums, classes, scores)
        squares += (scores**2).sum(axis=0)
    if not rows.all():
        return ()
    means, columns = sums / rows[:, None], np.arange(count)
    variances = np.maximum(squares / rows.sum() - (sums.sum(axis=0) / rows.sum()) ** 2, 1e-12)
    second, first = means.argsort(axis=0)[-2:]
    errors = np.sqrt(variances * (1 / rows[first] + 1 / rows[second]))
    is_clear = (means[first, columns] - means[second, columns] > _Z * errors).all()
    return tuple(names[i] for i in first) if is_clear and len(set(first)) == count else ()


def scored_classes(
    read: ReadRows, field: str, names: tuple[str, ...], readings: Sequence[ClassReading]
) -> Iterator[tuple[Floats, list[Ints]]]:
    """Of the rows with scores that are not marked OoD: those, and the classes by each reading."""
    expected = Expected(class_count=len(names), class_names=names, partial_scores=True)
    for rows in read():
        undecided = Columns(select_columns(rows, lambda name: name != "prediction"))
        outputs = read_outputs(undecided, expected, np.zeros(len(rows), bool))
        usable = (outputs.class_counts > 0) & ~undecided.flags("ood")[0] & undecided.faults.usable
        if usable.any():
            found = (read_classes(Columns(rows), field, names, len(names), r)[0] for r in readings)
            yield outputs.probabilities[usable], [classes[usable] for classes in found]
