"""Pickles an object that holds dozens of small arrays and a few large ones.

NumPy hands every array to the transport as a buffer of its own, which costs more than copying a
small one. Here only the large ones go that way. The small ones come back read-only.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

_SMALL_BYTES = 64 << 10


def reduced(kind: Callable[..., object], *fields: object) -> tuple[Any, ...]:
    """What `__reduce_ex__` gives for protocol 5, to make `kind(*fields)`."""
    buffers: list[pickle.PickleBuffer] = []
    _Pickler(head := io.BytesIO(), 5, buffer_callback=buffers.append).dump(fields)
    return _restored, (kind, head.getvalue(), buffers)


def _restored(kind: Callable[..., object], head: bytes, buffers: list[Any]) -> object:
    return kind(*pickle.loads(head, buffers=buffers))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.nbytes < _SMALL_BYTES:
            return np.ndarray, (value.shape, value.dtype.str, value.tobytes())
        return NotImplemented
