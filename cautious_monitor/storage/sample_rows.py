"""A sampled record's bytes. It is whole, and so outlasts both its payload and its batch.

A body is a line of JSON, then the scores, the embedding, the probabilities and any image.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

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
    return (seal(truth.tobytes()) for truth in entries.packed_truths)


def encode_bodies(kept: Kept) -> Iterator[bytes]:
    entries = kept.entries
    values = np.hstack([kept.embeddings, kept.probabilities]).astype(_VALUES, copy=False)
    for place, raw in enumerate(kept.inputs):
        image, text = (raw, None) if isinstance(raw, bytes) else (b"", raw)
        head = {
            "segment": entries.segments[place],
            "generation": int(entries.generations[place]),
            "classes": int(kept.class_counts[place]),
            "confidence": float(kept.raw_confidences[place]),
            "widths": (kept.embeddings.shape[1], kept.probabilities.shape[1]),
            "text": text,
        }
        if kept.log_masses is not None:
            head["log_mass"] = float(kept.log_masses[place])
        scores = entries.packed_scores[place].tobytes()
        yield seal(b"".join([orjson.dumps(head), b"\n", scores, values[place].tobytes(), image]))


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
