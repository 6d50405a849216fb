"""Which of a table's own columns hold record fields, and which are its features."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from cautious_monitor.errors import InputError, some_of
from cautious_monitor.records.fields import FIELDS, LIST_FIELDS


@dataclass(frozen=True)
class ColumnMap:
    """The settings `--map` and `--features`. A bundle's holds names, and no patterns."""

    fields: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Fields with their columns: one, several for a list, or none for a field that is not read."""
    features: tuple[str, ...] = ()

    @classmethod
    def of(cls, map: Mapping[str, str | Sequence[str]], features: Iterable[str] = ()) -> Self:
        """Raises InputError for settings that no table could meet."""
        fields = {
            field: tuple(
                str(name) for name in (given if isinstance(given, list | tuple) else [given])
            )
            for field, given in map.items()
        }
        for field, columns in fields.items():
            if field not in FIELDS:
                raise InputError(
                    f"map: {field!r} is no record field; {nearest(str(field), FIELDS)}"
                )
            if len(columns) > 1 and field not in LIST_FIELDS:
                raise InputError(
                    f"map: {field} takes one column, and got {len(columns)}; "
                    f"only {', '.join(LIST_FIELDS)} take several"
                )
        made = cls(tuple(sorted(fields.items())), tuple(features))
        made._check_used_once()
        return made

    def __bool__(self) -> bool:
        return bool(self.fields or self.features)

    @property
    def names(self) -> tuple[str, ...]:
        return (*(name for _, columns in self.fields for name in columns), *self.features)

    def summary(self) -> dict[str, Any]:
        """The arguments of `of`, ready for JSON."""
        return {
            "map": {field: list(columns) for field, columns in self.fields},
            "features": list(self.features),
        }

    def overridden_by(self, other: "ColumnMap") -> "ColumnMap":
        """A field or a feature gives way if `other` has another use for it or for its column."""
        kept = {field: each for field, each in self.fields if not set(each) & set(other.names)}
        taken = {name for field, each in other.fields if field != "segment" for name in each}
        features = other.features or [name for name in self.features if name not in taken]
        return ColumnMap.of(kept | dict(other.fields), features)

    def _check_used_once(self) -> None:
        # Records are often segmented by a column that the model reads too.
        uses = [(name, field) for field, each in self.fields for name in each if field != "segment"]
        uses += [(name, "a feature") for name in self.features]
        for name, count in Counter(name for name, _ in uses).items():
            if count > 1:
                first, second, *_ = (use for each, use in uses if each == name)
                raise InputError(f"the column {name!r} is used twice: as {first}, and as {second}")


NO_MAP = ColumnMap()
_NAMES_SHOWN = 24


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not among those known."""
    spelling = {each.lower(): each for each in known}
    if near := difflib.get_close_matches(name.lower(), spelling):
        return f"did you mean {' or '.join(repr(spelling[each]) for each in near)}?"
    return f"there are {some_of(spelling.values(), _NAMES_SHOWN)}"
