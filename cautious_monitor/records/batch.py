"""A batch of validated records, and what a model expects of them."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.records.classes import ClassReading
from cautious_monitor.records.features.encoder import Encoder
from cautious_monitor.records.logged_answers import LoggedAnswers
from cautious_monitor.records.truth import Truth

RawInput = Literal["image", "text", "question"]


@dataclass(frozen=True)
class Expected:
    """What one model's records must look like."""

    dimension: int | None = None
    """The embedding's length. None takes the commonest length in the batch."""
    class_count: int | None = None
    """The number of class scores. None lets it vary by record, as in multiple choice."""
    class_names: tuple[str, ...] = ()
    raw_input: RawInput | None = None
    """What the model's backbone takes in place of an embedding, if it has a backbone."""
    scores_from: Literal["record", "backbone", "head"] = "record"
    """Who supplies missing class scores: nobody, the backbone (raw inputs only), or a head."""
    threshold: float | None = None
    """Decides for a record with no `prediction`: the second of two classes, from this up."""
    embeds_all: Literal[True] | None = None
    """Set if a record's own embedding is ignored, as it could pass for the backbone's."""
    reading: ClassReading | None = None
    partial_scores: Literal[True] | None = None
    """Set if the reference had scores only for the likeliest classes: the top k, or rounded."""
    encoder: Encoder | None = None
    """Makes the embedding of a record's `features`, if the records are table rows."""

    def takes_names(self, field: str) -> bool:
        """Whether an index in this field would be read as the name of another class."""
        return self.reading is not None and self.reading.numbers(field) == "names"

    def class_as_sent(self, field: str, index: int) -> str | int:
        """The value of a label or a prediction that means this class."""
        is_named = self.takes_names(field) and index < len(self.class_names)
        return self.class_names[index] if is_named else index


@dataclass(frozen=True)
class Records(Columnar):
    """n usable records. Values that a backbone or a head has yet to supply are zero."""

    positions: Ints
    """(n,) Each record's place among the rows that were validated together."""
    ids: pa.Array
    """(n,) Strings."""
    embeddings: Floats
    """(n, d) float32."""
    has_embedding: Bools
    inputs: pa.Array | None
    """(n,) Encoded images, texts, or {question, choices} structs; None without a backbone."""
    probabilities: Floats
    """(n, K) float64, padded with zeros beyond each record's `class_counts`."""
    class_counts: Ints
    """(n,) How many class probabilities the record has: 0 with only a prediction, or no output."""
    predictions: Ints
    """(n,) The decided class, or -1 while the record has no model output."""
    raw_confidences: Floats
    """(n,) The decided class's uncalibrated probability."""
    timestamps: Floats
    """(n,) Seconds since the epoch, or NaN."""
    segments: pa.Array
    """(n,) Strings, or null."""
    truth: Truth | None
    """Present when validation was asked to read it."""
    log_masses: Floats | None = None
    """(n,) The log of an LLM's probability for all the labels together; NaN without `logprobs`."""
    words: pa.Array | None = None
    """(n,) For a table row, its texts that the encoder has no name for. They are never stored."""
    logged_answers: LoggedAnswers | None = None
    """(n,) If any record came from a local client, which has answered it already."""
    inputless: Bools | None = None
    """(n,) Beside those: whether only the answer is kept, as its bundle took other records."""

    @property
    def unscored(self) -> Bools:
        """(n,) Whether the record has neither class scores nor a confidence."""
        unscored: Bools = (self.class_counts == 0) & (self.raw_confidences == 0)
        return unscored
