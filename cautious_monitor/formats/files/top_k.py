"""Packs columns such as `index_0, prob_0, index_1, prob_1` into one of scores keyed by class."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files.fields import field_of, name_key
from cautious_monitor.formats.files.text_values import TextParser
from cautious_monitor.records import Rows
from cautious_monitor.records.classes import as_number, spelling
from cautious_monitor.records.fields import SCORE_FIELDS
from cautious_monitor.records.rows import column_names, select_columns
from cautious_monitor.records.scores.forms import ENTRIES

# Such as prob_0, top_prob[1], or top1_prob.
_RANKED = re.compile(
    r"(?:top[\s_]?)?([a-z]+)[\s_.\-/:]?[\[(]?([0-9]{1,9})[\])]?|top[\s_]?([0-9]{1,9})[\s_]([a-z]+)"
)
_INDEX_STEMS = ("index", "idx", "indices")
_CLASS_STEMS = (*_INDEX_STEMS, "class", "token", "pred", "prediction", "label")
_FRACTION = re.compile(r"-?\d+([.,]\d+(e-\d+)?|e-\d+)")

_Entry = dict[str, Any]


@dataclass(frozen=True)
class _Ranks:
    field: str
    are_indices: bool
    pairs: tuple[tuple[str, str], ...]
    """The class's column and the score's, for each rank."""

    @property
    def columns(self) -> list[str]:
        return [name for pair in self.pairs for name in pair]

    def entries(self, row: dict[str, object], parser: TextParser) -> list[_Entry]:
        return [
            self._entry(key, _score(row.get(score), parser))
            for name, score in self.pairs
            if (key := row.get(name)) not in (None, "") and key == key
        ]

    def _entry(self, key: object, score: float | None) -> _Entry:
        number = as_number(str(key))
        if self.are_indices and number is not None and 0 <= number < 2**63:
            return {"label": None, "index": number, "score": score}
        is_whole = isinstance(key, float) and number is not None
        return {"label": str(number if is_whole else key), "index": None, "score": score}


def with_top_k(rows: Rows, parser: TextParser) -> Rows:
    if (ranks := _ranks(column_names(rows))) is None:
        return rows
    dicts = rows.select(ranks.columns).to_pylist() if isinstance(rows, pa.Table) else rows
    entries = [ranks.entries(row, parser) if isinstance(row, dict) else [] for row in dicts]
    if not ranks.are_indices and _are_by_class(entries):
        return rows
    rest = select_columns(rows, lambda name: name not in ranks.columns)
    if isinstance(rest, pa.Table):
        return rest.append_column(ranks.field, pa.array([own or None for own in entries], ENTRIES))
    return [
        row | {ranks.field: own} if own and isinstance(row, dict) else row
        for row, own in zip(rest, entries, strict=True)
    ]


def top_k_columns(columns: tuple[str, ...]) -> set[str]:
    return set(ranks.columns) if (ranks := _ranks(columns)) else set()


def _score(value: object, parser: TextParser) -> float | None:
    """NaN for what is no number, which then costs only its own row."""
    number = parser.number(value) if isinstance(value, str) else value
    if number is None:
        return None
    return float(number) if isinstance(number, int | float | Decimal) else math.nan


def _are_by_class(rows: list[list[_Entry]]) -> bool:
    """Whether `label_0, label_1` are one-hot labels or scores, beside each class's own score.

    The top two of two classes are 0 and 1 too, but come best first.
    """
    keys = {spelling(entry["label"]) for row in rows for entry in row}
    are_flags = keys <= {"0", "1", "false", "true"}
    are_fractions = 2 * sum(map(bool, map(_FRACTION.fullmatch, keys))) > len(keys)
    scores = ([entry["score"] or 0 for entry in row] for row in rows)
    return (are_flags or are_fractions) and any(
        row != sorted(row, reverse=True) or (are_flags and len(row) > 2) for row in scores
    )


@lru_cache(maxsize=64)
def _ranks(columns: tuple[str, ...]) -> _Ranks | None:
    stems: dict[str, dict[int, str]] = defaultdict(dict)
    for column in columns:
        if found := _RANKED.fullmatch(name_key(column)):
            stems[found[1] or found[4]][int(found[2] or found[3])] = column
    fields = {stem: field_of(f"{stem}_0") for stem in stems}
    fields = {stem: field for stem, field in fields.items() if field in SCORE_FIELDS}
    if not fields and "score" in stems and not set(map(field_of, columns)) & set(SCORE_FIELDS):
        fields = {"score": "probabilities"}
    for stem, field in fields.items():
        scores = stems[stem]
        for key in _CLASS_STEMS:
            if field and stems.get(key, {}).keys() == scores.keys():
                pairs = tuple((stems[key][rank], scores[rank]) for rank in sorted(scores))
                return _Ranks(field, key in _INDEX_STEMS, pairs)
        if scores.keys() == {0} and field_of(scores[0]) == "probabilities":
            raise InputError(
                f"{scores[0]!r} is the only column of scores, and a single one is read as the "
                "second class's; add the second class's column, or if this is it, --map it"
            )
    return None
