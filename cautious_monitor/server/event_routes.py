"""The route for KServe's and Seldon's payload loggers."""

import time

from fastapi import APIRouter, Request, Response

from cautious_monitor.errors import InputError, MonitorError
from cautious_monitor.server.openapi import failures
from cautious_monitor.server.replies import json_reply
from cautious_monitor.server.requests import held_body, known_pipeline
from cautious_monitor.serving.replies.records import EventReply
from cautious_monitor.serving.replies.service import ErrorReply
from cautious_monitor.sources.loggers.cloudevents import event_from_http
from cautious_monitor.sources.loggers.source import LoggerSource, UnusablePairError

router = APIRouter()


@router.post(
    "/v1/models/{model:path}/cloudevents",
    response_model=EventReply,
    responses=failures(400, 404, 413, 415, 422, 429, 503),
    openapi_extra={"requestBody": {"content": {"*/*": {}}}},
)
async def cloudevents(request: Request, model: str) -> Response:
    """Stores a logged request, response or feedback, and answers before it is scored."""
    # Loggers never retry, so their events are stored even while the model is starting.
    pipeline = known_pipeline(request, model)
    door: LoggerSource = request.app.state.doors.events[model]
    try:
        async with held_body(request, pipeline, unmarked_gzip=True) as body:
            event = event_from_http(request.headers, body, pipeline.settings, time.time())
            if event is None or not door.wants(event):
                return json_reply(EventReply(stored=False))
            await door.accept(event)
    except UnusablePairError as error:
        return json_reply(ErrorReply(error=str(error)), 422)
    except InputError as error:
        pipeline.count_unreadable_body()
        # Also logged here, because the reply only reaches the logger, whose log few people read.
        door.complaints.add("a logged event was refused", error)
        raise
    except MonitorError as error:
        pipeline.activity.dropped_events += 1
        door.complaints.add("a logged event was dropped", error)
        raise
    return json_reply(EventReply(stored=True))
