"""Inputs that are ready for a network, and the stage that makes them. Neither needs weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Bools, Columnar, Ints
from cautious_monitor.errors import InputError
from cautious_monitor.records import Refusal


@dataclass(frozen=True)
class Sliceable(Columnar):
    def __getitem__(self, rows: slice) -> Self:
        """Copies nothing, unlike `take`."""
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    def in_slices(self, size: int) -> Iterator[Self]:
        return (self[start : start + size] for start in range(0, len(self), size))


@dataclass(frozen=True)
class Batch(Sliceable):
    rows: Ints
    """(n,) Each one's place among the inputs."""
    values: Any
    """(n, ...) A NumPy array, an Arrow array or a `Sliceable`. It may be read-only."""
    truncated: Bools


@dataclass(frozen=True)
class PreparedInputs:
    """Each input is either ready or refused."""

    ready: Batch
    refusals: Sequence[Refusal] = ()

    def __len__(self) -> int:
        return len(self.ready) + len(self.refusals)

    @classmethod
    def of(cls, rows: Sequence[int], values: Any, refusals: Sequence[Refusal] = ()) -> Self:
        return cls(Batch(np.array(rows, int), values, np.zeros(len(rows), bool)), refusals)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """What preparing all the parts' inputs at once would have given."""
        batches, refusals, start = [], [], 0
        for part in parts:
            batches.append(replace(part.ready, rows=part.ready.rows + start))
            refusals += [replace(each, position=each.position + start) for each in part.refusals]
            start += len(part)
        filled = [batch for batch in batches if len(batch)]
        return cls(Batch.concatenate(filled or batches[:1]), refusals)


class Preparer(Protocol):
    """Pickles, and works in a process that has none of the model's files."""

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        """Thread-safe."""


def prepare_each(
    inputs: pa.Array, convert: Callable[[Any], Any], field: str, join: Callable[[list[Any]], Any]
) -> PreparedInputs:
    """Refuses the inputs for which `convert` raises InputError, and joins the others' values."""
    rows, values, refusals = [], [], []
    for row, scalar in enumerate(inputs):
        try:
            values.append(convert(scalar.as_py()))
            rows.append(row)
        except InputError as error:
            refusals.append(Refusal(row, field, str(error)))
    return PreparedInputs.of(rows, join(values), refusals)
