"""Finds a column that holds the model's scores under a name that is not read.

Without it, `fit` would train a head of its own, and report on a model that nobody serves.
"""

import re
from collections.abc import Iterator, Mapping

import pyarrow as pa

from cautious_monitor.errors import InputError
from cautious_monitor.records import FIELDS, Rows
from cautious_monitor.records.column_map import ColumnMap
from cautious_monitor.records.fields import OUTPUT_FIELDS

_SURE_NAME = re.compile(r"prob(?!lem|e|at)|logit|softmax|pred(?!ec|at)|y_?hat", re.IGNORECASE)
_LIKELY_NAME = re.compile(
    r"score|conf|likel|propens|risk|output|margin|decision|^p(\d*$|[_.(])", re.IGNORECASE
)
_FRACTION = re.compile(r"-?\d+\.\d*[1-9]\d*(?:e-?\d+)?|\d+e-\d+", re.IGNORECASE)
_NUMERAL = re.compile(r"[-+\d.,eE%]+")
_ROWS = 256


def about_unread_scores(rows: Rows, columns: ColumnMap) -> Iterator[str]:
    """For the first rows of a reference in which no scores were found.

    Raises InputError if a column's name and values are both like scores. Otherwise it may warn.
    """
    if any(field in OUTPUT_FIELDS and not names for field, names in columns.fields):
        return
    sample = rows[:_ROWS].to_pylist() if isinstance(rows, pa.Table) else rows[:_ROWS]
    records = [row for row in sample if isinstance(row, dict)]
    unread = {
        name: each for name, each in _named_like_scores(records).items() if name not in FIELDS
    }
    if found := [name for name, values in unread.items() if _are_scores(name, values)]:
        is_list = any(str(value).startswith(("[", "(", "{")) for value in unread[found[0]])
        field = "probabilities" if is_list or len(found) > 1 else "probability"
        field = "logits" if "logit" in found[0].lower() else field
        shown = ",".join(found[:1] if is_list else found[:8])
        raise InputError(
            f"{found[0]!r} looks like the model's scores, but is not read as such. If it is, say "
            f"so, as in --map {field}={shown}; to fit without it, pass --map probabilities= "
            "with no column"
        )
    if unread:
        yield (
            f"not read as the model's output: {', '.join(repr(n[:40]) for n in [*unread][:8])}. "
            "If that is wrong, name the field with --map."
        )
    features = [each for row in records if isinstance(each := row.get("features"), dict)]
    for name, values in _named_like_scores(features).items():
        if _SURE_NAME.search(name) and _are_scores(name, values):
            yield f"the feature {name!r} looks like the model's scores. If it is, --map it instead."


def _named_like_scores(records: list[dict[str, object]]) -> Mapping[str, list[object]]:
    names = dict.fromkeys(name for record in records for name in record)
    return {
        name: [record[name] for record in records if record.get(name) is not None]
        for name in names
        if _SURE_NAME.search(name) or _LIKELY_NAME.search(name)
    }


def _are_scores(name: str, values: list[object]) -> bool:
    """A `score` may as well be a credit rating, and so has to lie in 0 to 1, or around 0."""
    texts = [str(value) for value in values]
    lists = [text for text in texts if text.startswith(("[", "(", "{"))]
    numerals = [text.replace(",", ".") for text in texts if _NUMERAL.fullmatch(text)]
    numbers = [float(each) for text in lists + numerals for each in _FRACTION.findall(text)]
    if not numbers or 2 * len(lists + numerals) <= len(texts):
        return False
    return bool(_SURE_NAME.search(name) or lists or min(numbers) < 0 or max(numbers) <= 1)
