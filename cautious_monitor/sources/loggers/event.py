"""One logged request, response or feedback, whatever carried it."""

from dataclasses import dataclass
from typing import Literal, Self

import orjson

from cautious_monitor.errors import InputError
from cautious_monitor.records.names import MAX_NAME_BYTES

Kind = Literal["request", "response", "feedback"]


@dataclass(frozen=True)
class Event:
    kind: Kind
    id: str
    """The same on a request and its response."""
    scope: str
    """Who logged it. Ids pair only within one scope."""
    time: float
    body: bytes
    segment: str | None = None
    place: tuple[str, int, int] | None = None
    """The topic, partition and offset of an event from Kafka."""

    def __post_init__(self) -> None:
        if not self.id:
            raise InputError("the event has no id to pair it by")
        if (size := len(self.id.encode())) > MAX_NAME_BYTES:
            raise InputError(f"the event's id is {size} bytes, and the limit is {MAX_NAME_BYTES}")

    def packed(self) -> bytes:
        return orjson.dumps(vars(self) | {"body": None}) + b"\n" + self.body

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        head, _, body = packed.partition(b"\n")
        fields = orjson.loads(head)
        return cls(**fields | {"body": body, "place": fields["place"] and tuple(fields["place"])})
