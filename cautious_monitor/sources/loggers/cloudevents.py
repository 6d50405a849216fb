"""KServe's and Seldon v1's CloudEvents to events."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import orjson

from cautious_monitor.config import ModelSettings
from cautious_monitor.errors import InputError
from cautious_monitor.formats.inflating import GZIP_MAGIC, inflate
from cautious_monitor.formats.json_text import parse_json
from cautious_monitor.sources.loggers.event import Event, Kind

_KINDS: dict[str, Kind] = {
    "org.kubeflow.serving.inference.request": "request",
    "org.kubeflow.serving.inference.response": "response",
    "io.seldon.serving.inference.request": "request",
    "io.seldon.serving.inference.response": "response",
    "io.seldon.serving.feedback": "feedback",
}
_STRUCTURED = "application/cloudevents+json"


def event_from_http(
    headers: Mapping[str, str], body: bytes, settings: ModelSettings, now: float
) -> Event | None:
    """The event, or None if its sender is not watched. Header names are in lower case."""
    if "ce-type" not in headers and _STRUCTURED in headers.get("content-type", "").lower():
        attributes, body = _structured(body, settings)
    else:
        attributes = {name[3:]: value for name, value in headers.items() if name.startswith("ce-")}
    return event_from_attributes(attributes, body, settings, now)


def event_from_attributes(
    attributes: Mapping[str, str], body: bytes, settings: ModelSettings, now: float
) -> Event | None:
    if (kind := _KINDS.get(type_name := attributes.get("type", ""))) is None:
        raise InputError(f"the event's type is {type_name[:100]!r}, expected {' or '.join(_KINDS)}")
    component = attributes.get("modelid") or attributes.get("component", "")
    wanted = settings.events.component
    if kind != "feedback" and (component != wanted if wanted else component == "explainer"):
        return None
    if settings.events.service and not _is_from(settings.events.service, attributes):
        return None
    # Seldon gives a request and its response different ids; `requestid` is the one they share.
    id_name = "requestid" if type_name.startswith("io.seldon") else "id"
    namespace, service, _ = service_of(attributes)
    return Event(
        kind=kind,
        id=attributes.get(id_name, ""),
        scope=f"{namespace}/{service}/{component}",
        time=_seconds(attributes.get("time", ""), now),
        body=body,
        segment=_segment(attributes.get("metadata", ""), settings.events.segment_header),
    )


def service_of(attributes: Mapping[str, str]) -> list[str]:
    """The namespace, name and predictor of what logged the event."""
    return [attributes.get(name, "") for name in ("namespace", "inferenceservicename", "endpoint")]


def _is_from(service: str, attributes: Mapping[str, str]) -> bool:
    wanted, sender = service.split("/"), service_of(attributes)
    return wanted == (sender[: len(wanted)] if len(wanted) > 1 else sender[1:2])


def _structured(body: bytes, settings: ModelSettings) -> tuple[dict[str, str], bytes]:
    """The attributes and data of an event that lies whole in the body, as a broker may send it."""
    event = parse_json(body, settings.limits)
    if not isinstance(event, dict):
        raise InputError("a structured CloudEvent must be a JSON object")
    try:
        data = event.pop("data", None)
        if data is None:
            body = base64.b64decode(event.pop("data_base64", ""))
        else:
            body = data.encode() if isinstance(data, str) else orjson.dumps(data)
        attributes = {name: value for name, value in event.items() if isinstance(value, str)}
        orjson.dumps(attributes)  # refuses lone surrogates
    except (TypeError, ValueError) as error:
        raise InputError(f"the structured CloudEvent cannot be read: {error}") from None
    if body.startswith(GZIP_MAGIC):
        body = inflate(body, settings.limits.max_body_bytes)
    return attributes, body


def _seconds(text: str, now: float) -> float:
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        if 0 <= (seconds := time.replace(tzinfo=time.tzinfo or UTC).timestamp()) <= now:
            return seconds
    return now


def _segment(metadata: str, header: str | None) -> str | None:
    """The header's first value, from the headers that KServe's `metadataHeaders` passes on."""
    if header:
        with suppress(ValueError, AttributeError):
            for name, values in orjson.loads(metadata).items():
                if name.lower() == header.lower() and isinstance(values, list) and values:
                    return str(values[0])
    return None
