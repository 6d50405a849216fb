"""What the commands that talk to a running monitor share."""

import os
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from cautious_monitor.client.connection import Connection

Url = Annotated[str, typer.Option(help="The monitor, such as http://127.0.0.1:8000.")]
Model = Annotated[str, typer.Option(help="The model's name on the monitor.")]


def connect(
    url: str, model: str, *, as_admin: bool = False
) -> AbstractContextManager["Connection"]:
    """Tokens come from the environment, since other users can read a command line."""
    from cautious_monitor.client.connection import TOKEN_VARIABLE, Connection

    admin_token = os.environ.get("CAUTIOUS_MONITOR_ADMIN_TOKEN")
    token = os.environ.get(TOKEN_VARIABLE)
    return closing(
        Connection(url, model, (admin_token or token) if as_admin else (token or admin_token))
    )
