"""A sampled record's bytes. It is whole, and so outlasts both its payload and its batch.

A body is a line of JSON, then the scores, the embedding, the probabilities and any image.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from cautious_monitor.arrays import Floats
from cautious_monitor.storage.checksums import seal, unseal
from cautious_monitor.storage.database import Database
from cautious_monitor.storage.entries import SCORES, TRUTHS, Entries, widened
from cautious_monitor.storage.kept import Kept

SELECT_SAMPLES = "SELECT row, id, version, truth, body FROM samples"
_VALUES = np.dtype("<f4")
_KEYS_PER_QUERY = 500


def select_in(database: Database, select: str, column: str, keys: Sequence[object]) -> list[Any]:
    """The rows of a query of the samples whose `column` is among the keys."""
    rows: list[Any] = []
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        rows += database.execute(f"{select} WHERE {column} IN ({','.join('?' * len(some))})", *some)
    return rows


def encode_truths(entries: Entries) -> Iterator[bytes]:
    return map(seal, _each_row(entries.packed_truths))


def encode_bodies(kept: Kept) -> Iterator[bytes]:
    entries = kept.entries
    values = np.hstack([kept.embeddings, kept.probabilities]).astype(_VALUES, copy=False)
    widths = kept.embeddings.shape[1], kept.probabilities.shape[1]
    columns = entries.segments, entries.generations, kept.class_counts, kept.raw_confidences
    heads = [
        {"segment": s, "generation": g, "classes": k, "confidence": c, "widths": widths}
        for s, g, k, c in zip(*(column.tolist() for column in columns), strict=True)
    ]
    if kept.log_masses is not None:
        for head, log_mass in zip(heads, kept.log_masses.tolist(), strict=True):
            head["log_mass"] = log_mass
    rows = zip(heads, _each_row(entries.packed_scores), _each_row(values), kept.inputs, strict=True)
    for head, scores, numbers, raw in rows:
        image, head["text"] = (raw, None) if isinstance(raw, bytes) else (b"", raw)
        yield seal(b"".join([orjson.dumps(head), b"\n", scores, numbers, image]))


def _each_row(rows: NDArray[Any]) -> Iterator[bytes]:
    body, size = rows.tobytes(), rows[:1].nbytes
    return (body[size * row : size * (row + 1)] for row in range(len(rows)))


def decode_samples(stored: Sequence[tuple[Any, ...]]) -> Kept:
    """Rows of SELECT_SAMPLES, in order of arrival. Those that are damaged are left out."""
    sound = [
        (row, id, version, truth, *_split(bytes(body)))
        for row, id, version, sealed_truth, sealed_body in sorted(stored)
        if (truth := unseal(sealed_truth)) and (body := unseal(sealed_body))
    ]
    if not sound:
        return Kept.empty()
    rows, ids, versions, truths, heads, scores, embeddings, probabilities, inputs = zip(
        *sound, strict=True
    )
    entries = Entries(
        rows=np.array(rows),
        ids=np.array(ids, object),
        segments=np.array([head["segment"] for head in heads], object),
        versions=np.array(versions, object),
        generations=np.array([head["generation"] for head in heads]),
        packed_scores=np.frombuffer(b"".join(scores), SCORES),
        packed_truths=np.frombuffer(b"".join(widened(each, 1, TRUTHS) for each in truths), TRUTHS),
    )
    log_masses = np.array([head.get("log_mass") for head in heads], float)
    return Kept(
        entries,
        _padded(embeddings),
        _padded(probabilities),
        np.array([head["classes"] for head in heads]),
        np.array([head["confidence"] for head in heads], float),
        np.array(inputs, object),
        None if np.isnan(log_masses).all() else log_masses,
    )


def _split(body: bytes) -> tuple[dict[str, Any], bytes, Floats, Floats, object]:
    line, _, rest = body.partition(b"\n")
    head = orjson.loads(line)
    dimension, classes = head["widths"]
    values = np.frombuffer(rest, _VALUES, dimension + classes, SCORES.itemsize)
    raw = rest[SCORES.itemsize + values.nbytes :] or head["text"]
    return head, rest[: SCORES.itemsize], values[:dimension], values[dimension:], raw


def _padded(vectors: Sequence[Floats]) -> Floats:
    matrix = np.zeros((len(vectors), max(map(len, vectors))), np.float32)
    for row, vector in zip(matrix, vectors, strict=True):
        row[: len(vector)] = vector
    return matrix
