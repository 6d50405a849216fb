"""The rows that `check-gpu` prints. A step that raises becomes one of them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from traceback import print_exc
from typing import Any

from cautious_monitor.errors import MonitorError, printable

_DETAIL_CHARACTERS = 400


@dataclass(frozen=True)
class Row:
    section: str
    name: str
    result: str
    detail: str = ""
    value: float | None = None
    """The number in `result`."""
    passed: bool | None = None
    """None unless it is a check."""

    @property
    def title(self) -> str:
        return f"{self.section}: {self.name}" if self.section else self.name


@dataclass
class Report:
    section: str = ""
    """Of the rows that are added next."""
    rows: list[Row] = field(default_factory=list)
    rates: dict[str, float] = field(default_factory=dict)
    """This section's so far, in records a second."""

    def begin(self, section: str) -> None:
        self.section, self.rates = section, {}

    def join(self, other: "Report") -> None:
        self.rows += other.rows
        self.rates |= other.rates

    def note(self, name: str, result: str, detail: str = "", value: float | None = None) -> None:
        self.rows.append(Row(self.section, name, result, detail, value))

    def rate(self, name: str, per_second: float, detail: str) -> None:
        self.rates[name] = per_second
        self.note(name, f"{per_second:,.0f} a second", detail, per_second)

    def check(self, name: str, passed: bool, detail: str) -> None:
        result = "ok" if passed else "FAILED"
        self.rows.append(Row(self.section, name, result, detail, passed=bool(passed)))

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """If the block raises, that is a failed check, and the run goes on after it."""
        print(f"{Row(self.section, name, '').title} ...", file=sys.stderr, flush=True)
        try:
            yield
        except Exception as error:
            if not isinstance(error, MonitorError):
                print_exc()
            self.check(name, False, describe(error))

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.passed is False]

    def as_json(self) -> dict[str, Any]:
        return {"passed": not self.failures, "rows": [asdict(row) for row in self.rows]}

    def as_markdown(self) -> str:
        lines = [("What", "Result", "Detail"), ("---",) * 3]
        lines += [(row.title, row.result, row.detail) for row in self.rows]
        cells = ([printable(cell).replace("|", r"\|") for cell in line] for line in lines)
        return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def describe(error: Exception) -> str:
    kind = "" if isinstance(error, MonitorError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())[:_DETAIL_CHARACTERS]
