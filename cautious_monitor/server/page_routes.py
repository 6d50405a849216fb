"""The status page's files. They hold no data, and so need no token."""

import base64
import gzip
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, HTTPException, Request, Response

_FOLDER = files("cautious_monitor.server") / "page"
_MEDIA_TYPES = {
    "css": "text/css",
    "html": "text/html",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
# The page may load nothing from other hosts, and may run no script but its own, so users' text
# cannot run as one. Inline styles are allowed because Plotly needs them.
_POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{}'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class _Asset:
    body: bytes
    compressed: bytes
    media_type: str
    tag: str


# These are not async, so that compressing Plotly does not hold up the event loop.
@router.api_route("/", methods=["GET", "HEAD"])
def page(request: Request) -> Response:
    asset = _asset("index.html")
    (inline_script,) = re.findall(rb"<script>(.*?)</script>", asset.body, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(inline_script).digest()).decode()
    reply = _reply(request, asset)
    reply.headers["Content-Security-Policy"] = _POLICY.format(digest)
    return reply


@router.get("/static/{name}")
def static(request: Request, name: str) -> Response:
    if name not in _files() or name == "index.html":
        raise HTTPException(404, "the status page has no such file")
    return _reply(request, _asset(name))


def _reply(request: Request, asset: _Asset) -> Response:
    headers = {
        "Cache-Control": "no-cache",
        "ETag": asset.tag,
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    if request.headers.get("if-none-match") == asset.tag:
        return Response(status_code=304, headers=headers)
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(asset.body, 200, headers, asset.media_type)
    return Response(asset.compressed, 200, headers | {"Content-Encoding": "gzip"}, asset.media_type)


@cache
def _files() -> dict[str, Traversable]:
    found = [*_FOLDER.iterdir(), files("plotly") / "package_data" / "plotly.min.js"]
    return {file.name: file for file in found if file.name.rpartition(".")[2] in _MEDIA_TYPES}


@cache
def _asset(name: str) -> _Asset:
    body = _files()[name].read_bytes()
    tag = f'W/"{hashlib.sha256(body).hexdigest()[:16]}"'
    return _Asset(body, gzip.compress(body, 4), _MEDIA_TYPES[name.rpartition(".")[2]], tag)
