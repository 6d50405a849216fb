"""The route for KServe's and Seldon's payload loggers."""

from contextlib import nullcontext

from fastapi import APIRouter, Request, Response

from cautious_monitor.errors import InputError, MonitorError
from cautious_monitor.formats.offloading import is_large, off_loop_if
from cautious_monitor.server.openapi import failures
from cautious_monitor.server.replies import json_reply
from cautious_monitor.server.requests import held_body, known_model
from cautious_monitor.serving.replies.records import EventReply
from cautious_monitor.serving.replies.service import ErrorReply
from cautious_monitor.sources.attaching import logger_source
from cautious_monitor.sources.loggers.cloudevents import event_from_http
from cautious_monitor.sources.loggers.source import UnusablePairError

router = APIRouter()


@router.post(
    "/v1/models/{model:path}/cloudevents",
    response_model=EventReply,
    responses=failures(400, 404, 408, 413, 415, 422, 429, 503),
    openapi_extra={"requestBody": {"content": {"*/*": {}}}},
)
async def cloudevents(request: Request, model: str) -> Response:
    """Stores a logged request, response or feedback, and answers before it is scored.

    KServe's own logger gets a 200 with no body.
    """
    # Loggers never retry, so their events are stored even while the model is starting.
    served = known_model(request, model)
    source = logger_source(served)
    try:
        async with held_body(request, served) as upload:
            arguments = request.headers, upload.body, served.settings, served.pipeline.clock()
            large = is_large(upload.body)
            # In turn, since storing and pairing an event takes several copies of it.
            async with request.app.state.large_event_locks[model] if large else nullcontext():
                event = await off_loop_if(large, event_from_http, *arguments)
                if event is None or not source.wants(event):
                    return _acknowledgement(request, stored=False)
                await source.accept(event)
    except UnusablePairError as error:
        return json_reply(ErrorReply(error=str(error)), 422)
    except InputError as error:
        served.count_unreadable_body()
        # Also logged here, because the reply only reaches the logger, whose log few people read.
        source.warnings.add("a logged event was refused", error)
        raise
    except MonitorError as error:
        served.activity.dropped_events += 1
        source.warnings.add("a logged event was dropped", error)
        raise
    return _acknowledgement(request, stored=True)


def _acknowledgement(request: Request, stored: bool) -> Response:
    """KServe's logger closes a 200 unread, and Go then reuses the connection only if it was empty.

    The logger sets no User-Agent, and so sends Go's own.
    """
    is_go = request.headers.get("user-agent", "").startswith("Go-http-client/")
    if is_go and request.headers.get("ce-type", "").startswith("org.kubeflow.serving."):
        return Response()
    return json_reply(EventReply(stored=stored))
