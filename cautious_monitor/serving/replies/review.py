"""Replies that show records to a person. `review/queue.py` finds them, as plain dicts."""

from cautious_monitor.serving.replies.base import Absent, Reply
from cautious_monitor.serving.replies.records import StrangeColumn


class ShownRecord(Reply):
    """A recent record and its answer."""

    id: str
    """The id to send its label under."""
    segment: str | None
    """Its segment, if it has one."""
    time: float
    """The record's time, in Unix seconds."""
    prediction: int
    """The index of the class that was decided on."""
    confidence: float
    """The calibrated confidence, f."""
    ood_probability: float
    """The probability that it is out of distribution, g."""
    cautious_confidence: float
    """The confidence that allows for it being out of distribution, h."""
    ood_score: float
    """The raw score, which is higher for records further out of distribution."""
    predicted_class: str | Absent = None
    """The name of that class, if the bundle has names."""
    selected: bool
    """True if it was picked for its score and not at random. Send the same with its label."""
    text: str | Absent = None
    """An excerpt of its text, if that was kept."""
    thumbnail: str | Absent = None
    """A small PNG of its image as a data URL, if that was kept."""
    strange_columns: list[StrangeColumn] | Absent = None
    """For a table row, as in its result."""
    features: dict[str, str | bool | int | float | None] | Absent = None
    """Its row, if that was kept: the strange columns and the first others, 30 at most."""


class ReviewGroup(Reply):
    """Unlabelled records that look alike."""

    size: int
    """How many there are."""
    crowd: bool
    """True if they are of a crowd that the reference lacks, and false if only flagged."""
    ood_probability: float
    """Their mean probability of being out of distribution."""
    ids: list[str]
    """All their ids, nearest to the group's centre first."""
    examples: list[ShownRecord]
    """A few of them, from the centre to the edge."""


class ReviewReply(Reply):
    """The recent records that are most worth labelling."""

    groups: list[ReviewGroup]
    """Crowds first, and then the flagged ones, from the largest and most unusual group."""
    sample: list[ShownRecord]
    """A random few, whose labels keep the figures unbiased."""
    warning: str | Absent = None
    """Names the files, if stored embeddings and inputs were found damaged."""


class UnusualReply(Reply):
    """The recent records that are furthest out of distribution."""

    records: list[ShownRecord]
    """The most unusual first."""
    warning: str | Absent = None
    """Names the files, if stored embeddings and inputs were found damaged."""
