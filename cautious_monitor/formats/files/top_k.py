"""Packs columns such as `index_0, prob_0, index_1, prob_1` into one of scores keyed by class."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files.fields import field_of, name_key
from cautious_monitor.formats.files.text_values import TextParser
from cautious_monitor.records import Rows
from cautious_monitor.records.classes import as_number
from cautious_monitor.records.fields import SCORE_FIELDS

# Such as prob_0, top_prob[1], or top1_prob.
_RANKED = re.compile(
    r"(?:top[\s_]?)?([a-z]+)[\s_.\-/:]?[\[(]?([0-9]{1,9})[\])]?|top[\s_]?([0-9]{1,9})[\s_]([a-z]+)"
)
_INDEX_STEMS = ("index", "idx", "indices")
_CLASS_STEMS = (*_INDEX_STEMS, "class", "token", "pred", "prediction", "label")


@dataclass(frozen=True)
class _Ranks:
    field: str
    are_indices: bool
    pairs: tuple[tuple[str, str], ...]
    """The class's column and the score's, for each rank."""

    def entries(self, row: dict[str, object], parser: TextParser) -> list[object] | None:
        found = [
            self._entry(row[key], parser.number(v) if isinstance(v := row[score], str) else v)
            for key, score in self.pairs
            if row[key] not in (None, "") and row[key] == row[key]
        ]
        return found or None

    def _entry(self, key: object, score: object) -> object:
        number = as_number(str(key))
        if self.are_indices and number is not None and number >= 0:
            return {"label": None, "index": number, "score": score}
        return {"label": str(number if isinstance(key, float) else key), "score": score}


def with_top_k(rows: Rows, parser: TextParser) -> Rows:
    if not isinstance(rows, pa.Table):
        return [_object(row, parser) if isinstance(row, dict) else row for row in rows]
    if (ranks := _ranks(tuple(rows.column_names))) is None:
        return rows
    used = [name for pair in ranks.pairs for name in pair]
    entries = [ranks.entries(row, parser) for row in rows.select(used).to_pylist()]
    rest = rows.drop_columns(used)
    try:
        return rest.append_column(ranks.field, pa.array(entries))
    except (pa.ArrowException, OverflowError):  # as dicts, a bad value costs only its own row
        return [
            row | {ranks.field: own} for row, own in zip(rest.to_pylist(), entries, strict=True)
        ]


def top_k_columns(columns: tuple[str, ...]) -> set[str]:
    return {name for pair in ranks.pairs for name in pair} if (ranks := _ranks(columns)) else set()


def _object(row: dict[str, object], parser: TextParser) -> dict[str, object]:
    if (ranks := _ranks(tuple(row))) is None:
        return row
    used = {name for pair in ranks.pairs for name in pair}
    rest = {name: value for name, value in row.items() if name not in used}
    return rest | {ranks.field: ranks.entries(row, parser)}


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
