"""Prepares inputs for a `python:` backbone, with or without a function of its own."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Ints
from cautious_monitor.backbones.decoding import decode_image
from cautious_monitor.backbones.prepared import PreparedInputs, Sliceable, prepare_each
from cautious_monitor.errors import InputError
from cautious_monitor.records import RawInput


@dataclass(frozen=True)
class ListPreparer:
    """Gives Python objects: PIL images at full size, strings or dicts."""

    raw_input: RawInput

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        as_objects = partial(np.fromiter, dtype=object)
        return prepare_each(inputs, partial(_decoded, self.raw_input), self.raw_input, as_objects)


@dataclass(frozen=True)
class Arrays(Sliceable):
    arrays: np.ndarray
    choice_counts: Ints


@dataclass(frozen=True)
class ArrayPreparer:
    """Stacks what the user's function makes of each input."""

    raw_input: RawInput
    function: Callable[[Any], Any]
    shape: tuple[int, ...] | None = None

    @classmethod
    def tried_on(
        cls, example: pa.Array, raw_input: RawInput, function: Callable[[Any], Any]
    ) -> Self:
        """Holds every later array to the example's shape."""
        preparer = cls(raw_input, function)
        return replace(preparer, shape=preparer._convert(example[0].as_py())[0].shape)

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        return prepare_each(inputs, self._convert, self.raw_input, _stacked)

    def _convert(self, value: Any) -> tuple[np.ndarray, int]:
        decoded, choices = _decoded(self.raw_input, value), choice_count(value)
        try:
            array = np.asarray(self.function(decoded))
        except Exception as error:
            raise InputError(f"the backbone's prepare raised {error!r}") from error
        if array.dtype.kind not in "biuf" or self.shape not in (None, array.shape):
            raise InputError(
                f"the backbone's prepare returned {array.dtype} of shape {array.shape}, "
                f"expected numbers of shape {self.shape or 'any'}"
            )
        return array, choices

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.raw_input, pickle.dumps(self.function), self.shape)


def _unpickled(raw_input: RawInput, function: bytes, shape: tuple[int, ...]) -> ArrayPreparer:
    search_working_folder()  # before the function's module is looked for
    return ArrayPreparer(raw_input, pickle.loads(function), shape)


def _stacked(converted: list[tuple[np.ndarray, int]]) -> Arrays:
    return Arrays(
        np.array([array for array, _ in converted]),
        np.array([count for _, count in converted], int),
    )


def _decoded(raw_input: RawInput, value: Any) -> Any:
    return decode_image(value) if raw_input == "image" else value


def choice_count(value: Any) -> int:
    """0 unless it is a question."""
    return len(value["choices"]) if isinstance(value, dict) else 0


def search_working_folder() -> None:
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
