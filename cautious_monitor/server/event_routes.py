"""The route for KServe's and Seldon's payload loggers."""

import time

from fastapi import APIRouter, Request, Response

from cautious_monitor.errors import InputError, MonitorError
from cautious_monitor.server.replies import json_reply
from cautious_monitor.server.requests import held_body, known_pipeline
from cautious_monitor.sources.loggers.cloudevents import event_from_http
from cautious_monitor.sources.loggers.source import LoggerSource, UnusablePairError

router = APIRouter()


@router.post(
    "/v1/models/{model:path}/cloudevents",
    openapi_extra={"requestBody": {"content": {"*/*": {}}}},
)
async def cloudevents(request: Request, model: str) -> Response:
    """Stores a logged request, response or feedback, and answers before it is scored."""
    pipeline = known_pipeline(request, model)  # loggers never retry, so a starting model will do
    door: LoggerSource = request.app.state.doors.events[model]
    try:
        async with held_body(request, pipeline, unmarked_gzip=True) as body:
            event = event_from_http(request.headers, body, pipeline.settings, time.time())
            if event is None or not door.wants(event):
                return json_reply({"stored": False})
            await door.accept(event)
    except UnusablePairError as error:
        return json_reply({"error": str(error)}, 422)
    except InputError as error:
        pipeline.count_unreadable_body()
        door.complaints.add("a logged event was refused", error)  # few read a logger's own log
        raise
    except MonitorError as error:
        pipeline.activity.dropped_events += 1
        door.complaints.add("a logged event was dropped", error)
        raise
    return json_reply({"stored": True})
