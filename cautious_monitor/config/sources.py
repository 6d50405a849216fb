"""Settings for payload loggers and Kafka."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from cautious_monitor.config.section import MIB, Section
from cautious_monitor.records.fields import PREDICTION_FIELDS

if TYPE_CHECKING:  # a type checker cannot read a Literal that is computed
    RecordField = str
else:
    RecordField = Literal[PREDICTION_FIELDS]

Topic = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Service = Annotated[str, StringConstraints(pattern=r"^[^/\s]+(/[^/\s]+){0,2}$")]
Topics = Annotated[tuple[Topic, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class EventSettings(Section):
    """For requests and responses that a model server logs, over HTTP or Kafka."""

    fields: dict[RecordField, str] = Field(default_factory=dict)
    """The tensor that holds each record field, where it has another name."""
    mode: Literal["all", "request", "response"] = "all"
    """What makes a record, like the logger's own `mode`: all (both), request or response."""
    component: str | None = Field(default=None, examples=["predictor"])
    """Take only this KServe component's, Seldon graph node's or MLServer model's events."""
    service: Service | None = Field(default=None, examples=["support/intent"])
    """Take only this Seldon v1 deployment's or KServe service's events: NAME, NAMESPACE/NAME or
    NAMESPACE/NAME/PREDICTOR."""
    ids: Literal["event", "body"] = "event"
    """Where a record's id comes from: `event`, or `body` for the V2 body's `id` if it has one."""
    segment_header: str | None = Field(default=None, examples=["x-tenant"])
    """The caller's header that names the segment."""
    wait_seconds: PositiveFloat = 600
    """How long a request waits for its response, or a response for its request."""
    max_inbox_bytes: PositiveInt = 1024 * MIB
    """The disk space for events that are not yet scored."""


class TopicSettings(Section):
    predictions: Topics = ()
    """Records, as on the `predictions` route."""
    labels: Topics = ()
    """Labels, as on the `labels` route."""
    requests: Topics = ()
    """A model's inputs, from Seldon v2 or MLServer."""
    responses: Topics = ()
    """A model's outputs, from Seldon v2 or MLServer."""
    events: Topics = ()
    """What Seldon v1's payload logger writes."""
    results: Topic | None = Field(default=None, examples=["scored"])
    """Gets each scored record's result."""
    dead_letters: Topic | None = Field(default=None, examples=["unusable"])
    """Gets each message that could not be used, with the reason."""

    @property
    def read(self) -> dict[str, str]:
        """Each topic to read, and the setting that lists it."""
        return dict(self._listed())

    def _listed(self) -> list[tuple[str, str]]:
        return [(name, role) for role, names in self if isinstance(names, tuple) for name in names]

    @model_validator(mode="after")
    def _one_use_each(self) -> Self:
        names = [name for name, _ in self._listed()] + [self.results, self.dead_letters]
        for name in names:
            if name and names.count(name) > 1:
                raise ValueError(f"the topic {name} is named twice")
        return self


class KafkaSettings(Section):
    brokers: str | None = Field(default=None, examples=["localhost:9092"])
    """HOST:PORT, or several with commas between."""
    group: str = "cautious-monitor"
    """Offsets are committed to this group, with a dot and the model's name after it."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where to begin in a partition that has no committed offset: earliest or latest."""
    client: dict[str, SecretStr] = Field(default_factory=dict)
    """librdkafka's own settings, such as those for SASL and TLS."""

    @field_validator("client", mode="before")
    @classmethod
    def _dotted(cls, client: object) -> object:
        return dict(_flattened(client)) if isinstance(client, dict) else client


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Gives librdkafka's dotted names, from nested tables and from names with underscores.

    TOML reads an unquoted `sasl.password` as a table, and an environment variable has no dots.
    """
    for key, value in table.items():
        name = prefix + (key if key == "log_level" else key.replace("_", "."))
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        elif isinstance(value, bool | int | float):
            yield name, str(value).lower()
        else:
            yield name, value
