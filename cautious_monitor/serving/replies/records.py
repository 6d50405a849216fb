"""Replies to records, labels and logged events.

Results only get their description here. `serving/results.py` builds them as plain dicts, because a
model for each record would slow the busiest routes, and a test holds them to these schemas.
"""

from typing import Literal

from cautious_monitor.serving.replies.base import Reply


class StrangeColumn(Reply):
    """A column whose value stands out in one table row."""

    name: str
    """The column's name."""
    reason: str
    """What is strange about the value, in words that follow the name."""


class ScoredRecord(Reply):
    """The answer to one record."""

    id: str | int
    """As given, or as generated."""
    prediction: int
    """The index of the class that was decided on."""
    predicted_class: str | None = None
    """Its name. Absent if the bundle has no names, and null if it has none for this class."""
    confidence: float
    """The calibrated confidence, f."""
    ood_probability: float
    """The probability that the record is out of distribution, g."""
    cautious_confidence: float
    """The confidence that allows for the record being out of distribution, h."""
    p_value: float
    """How usual the record is against the reference. Small is unusual."""
    ood_score: float
    """The raw score, which is higher for records further out of distribution."""
    bundle_version: str
    """The bundle that scored it."""
    calibrated: bool | None = None
    """False from a drift-only bundle, whose f is the model's own confidence. Otherwise absent."""
    action: Literal["accept", "review"] | None = None
    """Whether to act on the prediction, or have a person decide. Absent without an error budget."""
    audit: bool | None = None
    """Whether the monitor asks for its label. Absent without an error budget."""
    audit_chance: float | None = None
    """The chance that it had of being picked for that. Absent without an error budget."""
    strange_columns: list[StrangeColumn] | None = None
    """Up to three, the strangest first. Absent unless the model takes `features`."""


class AcceptedLabel(Reply):
    """What became of one label."""

    id: str | int
    """The id of its record."""
    status: Literal["joined", "replaced", "waiting"]
    """Whether it joined its record, replaced an earlier label, or waits for its record."""


class RefusedRow(Reply):
    """A record or label that was not used."""

    id: str | int | None
    """As given, or null if it had no usable id."""
    error: str
    """The field at fault, what arrived, and what was expected."""


class PredictionsReply(Reply):
    """The answers to a request's records."""

    results: list[ScoredRecord | RefusedRow]
    """One for each record, in the order sent."""


class LabelsReply(Reply):
    """What became of a request's labels."""

    results: list[AcceptedLabel | RefusedRow]
    """One for each label, in the order sent."""


class AllRefusedReply(Reply):
    """No row of the request was usable."""

    error: str
    """Says so, in words."""
    results: list[RefusedRow]
    """Why each row was refused, in the order sent."""


class EventReply(Reply):
    """What became of a payload logger's event."""

    stored: bool
    """False if it is not an event that the monitor uses."""
