"""The routes that take predictions and labels."""

from collections.abc import Awaitable, Callable

import pyarrow as pa
from fastapi import APIRouter, Request, Response

from cautious_monitor.errors import InputError
from cautious_monitor.formats.bodies import ARROW, decode_body, encode_arrow
from cautious_monitor.formats.limits import check_padding
from cautious_monitor.records import Rows
from cautious_monitor.server.openapi import Responses, content, failures
from cautious_monitor.server.replies import json_reply
from cautious_monitor.server.requests import held_body, serving_model
from cautious_monitor.serving.replies.records import AllRefusedReply, LabelsReply, PredictionsReply
from cautious_monitor.serving.served_model import ServedModel

_RESPONSES: Responses = {
    200: content(ARROW, "At least one row was used. Arrow is answered with the same fields."),
    **failures(400, 404, 413, 415, 429, 503),
    422: {"model": AllRefusedReply, **content(ARROW, "No row was usable.")},
}

router = APIRouter(responses=_RESPONSES)


def _body_like(example: dict[str, object]) -> dict[str, object]:
    formats = {"application/json": {"example": [example]}, "application/x-ndjson": {}, ARROW: {}}
    return {"requestBody": {"required": True, "content": formats}}


@router.post(
    "/v1/models/{model:path}/predictions",
    response_model=PredictionsReply,
    openapi_extra=_body_like({"id": "a1", "embedding": [0.3, -1.2], "probabilities": [0.9, 0.1]}),
)
async def predictions(request: Request, model: str) -> Response:
    """Scores records, and answers in input order once they are journalled."""
    served = serving_model(request, model)

    def add(rows: Rows) -> Awaitable[Rows]:
        check_padding(len(rows), served.bundle.expected, served.settings.limits)
        return served.add_records(rows)

    return await _answer(request, served, add)


@router.post(
    "/v1/models/{model:path}/labels",
    response_model=LabelsReply,
    openapi_extra=_body_like({"id": "a1", "label": 0}),
)
async def labels(request: Request, model: str) -> Response:
    """Joins the truth to records by id. A label may come before its record, or replace another."""
    served = serving_model(request, model)
    return await _answer(request, served, served.add_labels)


async def _answer(
    request: Request, served: ServedModel, add: Callable[[Rows], Awaitable[Rows]]
) -> Response:
    try:
        async with held_body(request, served, unmarked_gzip=True) as body:
            content_type = request.headers.get("content-type", "")
            results = await add(decode_body(body, content_type, served.settings.limits))
    except InputError:
        served.count_unreadable_body()
        raise
    if isinstance(results, pa.Table):
        status = 200 if results["error"].null_count else 422
        return Response(encode_arrow(results), status, media_type=ARROW)
    usable = any(isinstance(result, dict) and "error" not in result for result in results)
    if usable:
        return json_reply({"results": results})
    return json_reply({"error": "no record was usable", "results": results}, 422)
