"""What every backbone offers, and how its output fills in a batch of records."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.backbones.prepared import PreparedInputs, Preparer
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
    """Threads may call it at once. Only one at a time is inside the network."""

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
    shortcuts: dict[str, str]
    """For each CUDA-only shortcut, "on" or "off: " and the reason. Empty on other devices."""

    @property
    def preparer(self) -> Preparer | None:
        """None where preparing in another process would not pay."""

    @property
    def good_input(self) -> pa.Array:
        """One that a sound preparer does not refuse."""

    @property
    def call_inputs(self) -> int:
        """How many inputs in one call fill the device."""

    @property
    def busy_seconds(self) -> float:
        """The time for which the device has worked so far."""

    @property
    def prepare_seconds(self) -> float:
        """The time that `embed` has spent preparing so far, summed over its threads."""

    def embed(
        self, inputs: pa.Array | None, prepared: PreparedInputs | None = None
    ) -> tuple[Embedded, list[Refusal]]:
        """Each input is either embedded or refused. None is refused unless `check` passes.

        Given `prepared`, it does not read `inputs`.
        """

    def check(self) -> None:
        """Raises if the network fails on an input that is known to be good."""

    def warm_up(self) -> None:
        """Runs the network on examples, so that no record waits for a slow first call."""


def inputs_to_embed(records: Records) -> pa.Array:
    """The raw inputs of the records that lack an embedding."""
    assert records.inputs is not None
    if not records.has_embedding.any():
        return records.inputs
    return records.inputs.take(np.flatnonzero(~records.has_embedding))


def embed_records(
    records: Records,
    backbone: Backbone,
    threshold: float | None = None,
    prepared: PreparedInputs | None = None,
) -> tuple[Records, list[Refusal], int]:
    """Returns the records with embeddings and scores, the refusals, and the number truncated.

    A record keeps the embedding, the scores and the prediction that it came with. `prepared` is
    made from `inputs_to_embed(records)`, and then the records need not carry their inputs.
    """
    rows = np.flatnonzero(~records.has_embedding)
    if len(rows) == 0:
        return _with_dimension(records, backbone.dimension), [], 0
    if prepared is None:
        embedded, refusals = backbone.embed(inputs_to_embed(records))
    else:
        assert len(prepared) == len(rows)
        embedded, refusals = backbone.embed(None, prepared)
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
