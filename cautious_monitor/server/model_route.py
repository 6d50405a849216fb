"""Tells the status of a model called `x/history` from the history of a model called `x`."""

from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import Scope


class ModelRoute(APIRoute):
    """Leaves a GET to the status route if the last part of its path belongs to a model's name."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        _, _, ending = self.path.partition("{model:path}")
        if match != Match.FULL or not ending or scope["method"] != "GET":
            return match, found
        model, names = found["path_params"]["model"], scope["app"].state.models.names
        # Clients escape a slash in a name. A proxy may undo that, so the names decide too.
        is_escaped = scope["raw_path"].lower().endswith(b"%2f" + ending[1:].encode())
        if model + ending in names and (is_escaped or model not in names):
            return Match.NONE, {}
        return match, found
