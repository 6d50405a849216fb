"""What every backbone offers, and how its output fills in a batch of records."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.records import RawInput, Records, Refusal
from cautious_monitor.records.deciding import with_scores


@dataclass(frozen=True)
class Embedded(Columnar):
    """The n inputs that could be embedded, in any order."""

    rows: Ints
    """(n,) Each one's place among the inputs."""
    embeddings: Floats
    """(n, d) float32."""
    probabilities: Floats
    """(n, K) float64, padded with zeros. K is 0 without scores."""
    class_counts: Ints
    truncated: Bools


class Backbone(Protocol):
    pin: dict[str, Any]
    """JSON from which `load_pinned` loads the same backbone again."""
    raw_input: RawInput
    dimension: int
    gives_scores: bool
    class_count: int | None
    """None without scores, and for questions, whose number of choices varies."""
    class_names: tuple[str, ...]
    """The names of the score columns, if they have any."""
    device: str

    def embed(self, inputs: pa.Array) -> tuple[Embedded, list[Refusal]]:
        """Each input is either embedded or refused. None is refused unless `check` passes."""

    def check(self) -> None:
        """Raises if the network fails on an input that is known to be good."""

    def warm_up(self) -> None:
        """Runs the network on examples, so that no record waits for a slow first call."""


def embed_records(
    records: Records, backbone: Backbone, threshold: float | None = None
) -> tuple[Records, list[Refusal], int]:
    """Returns the records with embeddings and scores, the refusals, and the number truncated.

    A record keeps the embedding, the scores and the prediction that it came with.
    """
    rows = np.flatnonzero(~records.has_embedding)
    if len(rows) == 0:
        return _with_dimension(records, backbone.dimension), [], 0
    assert records.inputs is not None
    inputs = records.inputs if len(rows) == len(records) else records.inputs.take(rows)
    embedded, refusals = backbone.embed(inputs)
    embedded = replace(embedded, rows=rows[embedded.rows])

    embeddings = _with_dimension(records, backbone.dimension).embeddings.copy()
    embeddings[embedded.rows] = embedded.embeddings
    has_embedding = records.has_embedding.copy()
    has_embedding[embedded.rows] = True
    filled = replace(records, embeddings=embeddings, has_embedding=has_embedding)
    if backbone.gives_scores:
        new = embedded.take(records.unscored[embedded.rows])
        filled = with_scores(filled, new.rows, new.probabilities, new.class_counts, threshold)
    refusals = [replace(r, position=int(records.positions[rows[r.position]])) for r in refusals]
    return filled.take(has_embedding), refusals, int(embedded.truncated.sum())


def _with_dimension(records: Records, dimension: int) -> Records:
    """Validation cannot tell the length of embeddings from a batch that has none."""
    if records.has_embedding.any():
        return records
    return replace(records, embeddings=np.zeros((len(records), dimension), np.float32))
