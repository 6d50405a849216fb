"""A payload's bytes: a head, each column as it lies in memory, any raw inputs, and a checksum.

So they are written without a copy. Release 1.0's are an Arrow stream, as raw inputs still are.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cautious_monitor.arrays import Columnar, Floats, Ints, as_ipc_stream
from cautious_monitor.records import Records
from cautious_monitor.storage.checksums import CHECKSUM_BYTES
from cautious_monitor.storage.database import MAX_BATCH_RECORDS

_MARK = b"payload2"
# The mark, the number of records, and how many log masses, embedding values and classes each has.
_HEAD = struct.Struct("<8s4I")
_TYPES = "<i8", "<f8", "<f8", "<f4", "<f4"

Parts = list[memoryview]


@dataclass(frozen=True)
class Payload(Columnar):
    """As in `Records`."""

    class_counts: Ints
    raw_confidences: Floats
    log_masses: Floats | None
    embeddings: Floats
    probabilities: Floats
    inputs: pa.Array | None


def checksums_of(records: Records) -> list[int]:
    """For each payload, that of all before its raw inputs."""
    return [_checksum(_numbers(records, rows)) for rows in _batches(records)]


def encode(records: Records, checksums: Sequence[int]) -> Iterator[Parts]:
    """A payload for each of the ledger's batches, given their `checksums_of`."""
    for rows, checksum in zip(_batches(records), checksums, strict=True):
        raw = []
        if records.inputs is not None:
            raw = [memoryview(as_ipc_stream(pa.record_batch({"inputs": records.inputs[rows]})))]
        ending = _checksum(raw, checksum).to_bytes(CHECKSUM_BYTES, "big")
        yield [*_numbers(records, rows), *raw, memoryview(ending)]


def decode(body: memoryview) -> Payload:
    """Of a payload without its checksum."""
    if body[: len(_MARK)] != _MARK:
        return _from_arrow(pa.ipc.open_stream(body).read_next_batch())
    _, count, *widths = _HEAD.unpack_from(body)
    columns: list[NDArray[Any]] = []
    start = _HEAD.size
    for kind, width in zip(_TYPES, (1, 1, *widths), strict=True):
        columns.append(np.frombuffer(body, kind, count * width, start).reshape(count, width))
        start += columns[-1].nbytes
    counts, confidences, masses, embeddings, probabilities = columns
    raw = bytes(body[start:])  # a copy, which is aligned
    return Payload(
        counts.ravel(),
        confidences.ravel(),
        masses.ravel() if masses.size else None,
        embeddings,
        probabilities,
        pa.ipc.open_stream(raw).read_next_batch()["inputs"] if raw else None,
    )


def _batches(records: Records) -> Iterator[slice]:
    for start in range(0, len(records), MAX_BATCH_RECORDS):
        yield slice(start, start + MAX_BATCH_RECORDS)


def _numbers(records: Records, rows: slice) -> Parts:
    embeddings, probabilities = records.embeddings[rows], records.probabilities[rows]
    masses = () if records.log_masses is None else records.log_masses[rows]
    counts, confidences = records.class_counts[rows], records.raw_confidences[rows]
    columns = zip((counts, confidences, masses, embeddings, probabilities), _TYPES, strict=True)
    widths = len(masses) > 0, embeddings.shape[1], probabilities.shape[1]
    head = memoryview(_HEAD.pack(_MARK, len(embeddings), *widths))
    return [head, *(np.asarray(column, kind).ravel().data for column, kind in columns)]


def _checksum(parts: Parts, before: int = 0) -> int:
    for part in parts:
        before = zlib.crc32(part, before)
    return before


def _from_arrow(columns: pa.RecordBatch) -> Payload:
    def matrix(name: str) -> Floats:
        values: Floats = columns[name].flatten().to_numpy()
        return values.reshape(len(columns), -1)

    return Payload(
        columns["class_counts"].to_numpy(),
        columns["raw_confidences"].to_numpy(),
        None,
        matrix("embeddings"),
        matrix("probabilities"),
        columns["inputs"] if "inputs" in columns.schema.names else None,
    )
