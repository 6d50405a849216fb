"""Works out the model's classes from the keys of its scores."""

import numpy as np

from cautious_monitor.errors import InputError, some_of
from cautious_monitor.fitting.class_order import (
    LIST_THEM,
    MAX_ORDERED_CLASSES,
    ReadRows,
    scored_classes,
)
from cautious_monitor.fitting.seen_classes import SeenClasses, class_numbers
from cautious_monitor.fitting.seen_scores import SeenScores
from cautious_monitor.records.classes import ClassReading, as_number, spelling
from cautious_monitor.records.scores.keys import KeyMatcher, index_in
from cautious_monitor.records.scores.matrix import MAX_CHOICES


def classes_of_keys(
    scores: SeenScores, seen: SeenClasses, read: ReadRows
) -> tuple[int, tuple[str, ...]]:
    """Their number, and their names unless the keys are indices or say nothing.

    Raises InputError if the keys and the labels do not settle them.
    """
    keys, written = list(scores.keys), _commonest_spellings(seen)
    matcher = KeyMatcher(written, scores.are_tokens)
    found = {key: written[at] for key in keys if (at := matcher.find(key)) >= 0}
    indices = {key: at for key in keys if (at := index_in(key)) >= 0}
    shown = set(map(as_number, keys))
    is_whole = set(scores.key_counts) == {len(keys)}
    numbers = [n for n in class_numbers(seen.numbers("label")) if n in shown]
    if scores.are_tokens and not found and len(numbers) > 1:  # such as ratings from 1 to 5
        return len(numbers), () if numbers[-1] < len(numbers) else tuple(map(str, numbers))
    if found and scores.are_tokens:  # the other keys are whatever else the model began to say
        names = list(dict.fromkeys(found.values()))
    elif _are_indices(indices, keys, is_whole) and not found:
        count = max(indices.values()) + 1
        return _checked(count if is_whole else max(count, seen.labelled_class_count)), ()
    elif written and not found:
        if scores.has_places:
            return len(keys), ()
        raise InputError(
            f"the reference's scores have keys such as {keys[0][:60]!r}, and none is among its "
            f"labels, such as {written[0][:60]!r}; write the classes the same way in both"
        )
    elif scores.are_tokens and not _could_be_classes(keys, seen):
        raise InputError(
            f"the reference's logprobs have {len(keys):,} different tokens, and no label says "
            f"which are classes; {LIST_THEM}"
        )
    else:
        names = list(dict.fromkeys(found.get(key, key.strip()) for key in keys))
    if len(keys) == 1:  # the positive one of two
        names = [name for name in written if name not in names] + names
    elif not (is_whole or scores.are_tokens):  # a class may never have been among the top k
        names += [name for name in written if name not in names]
    if not scores.has_one_order:
        names.sort(key=lambda name: (as_number(name) or 0, index_in(name), name))
    if _checked(len(names)) < 2:
        raise InputError(f"the reference's scores name only the class {names[0]!r}; {LIST_THEM}")
    if seen.counts["label"] and not written and set(map(as_number, names)) == {None}:
        _check_order(tuple(names), read)
    return len(names), tuple(names)


def _commonest_spellings(seen: SeenClasses) -> tuple[str, ...]:
    """The labels and predictions, if they are words."""
    worded = (seen.spellings(field) for field in seen.counts if seen.has_words(field))
    return tuple(sorted({key: name for each in worded for key, name in each.items()}.values()))


def _are_indices(indices: dict[str, int], keys: list[str], is_whole: bool) -> bool:
    """The columns 1 to 4 are names, as index 0 would be among them."""
    are_all = len(indices) == len(keys)
    return are_all and (not is_whole or set(indices.values()) == set(range(len(indices))))


def _could_be_classes(keys: list[str], seen: SeenClasses) -> bool:
    are_tidy = len({spelling(key) for key in keys if key == key.strip()}) == len(keys)
    return are_tidy and (not seen.counts["label"] or len(keys) <= seen.labelled_class_count)


def _checked(count: int) -> int:
    if count > MAX_CHOICES:
        raise InputError(f"the reference's scores name over {MAX_CHOICES:,} classes")
    return count


def _check_order(names: tuple[str, ...], read: ReadRows) -> None:
    """Labels that are indices need the names in the model's own order, which keys do not give."""
    from scipy.optimize import linear_sum_assignment

    if len(names) <= MAX_ORDERED_CLASSES:
        sums = np.zeros((len(names), len(names)))
        as_indices = [ClassReading("indices", "indices")]
        for scores, (labels,) in scored_classes(read, "label", names, as_indices):
            np.add.at(sums, labels[labels >= 0], scores[labels >= 0])
        # By each label's mean scores, or a model that favours one class would hide a swap.
        rows = sums.sum(axis=1, keepdims=True)
        means = sums / np.maximum(rows, 10)
        if means[linear_sum_assignment(means, maximize=True)].sum() <= 1.1 * means.trace():
            return
    order = some_of(names)
    raise InputError(
        f"the reference's labels are indices and its scores have names, and the order {order} "
        f"does not fit them; {LIST_THEM}"
    )
