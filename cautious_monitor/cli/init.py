"""`init`: write out what a deployment needs beside the package."""

import re
from pathlib import Path
from typing import Annotated

import typer

from cautious_monitor.cli.terminal import say
from cautious_monitor.errors import InputError

# In a checkout these are links into dashboards/ and deploy/. A wheel holds the files themselves.
_STARTER = Path(__file__).parent / "starter"
_FOR_COMPOSE = "# Host names and secret files are those of compose.yaml.\n"
_FOR_ONE_MACHINE = (
    "# For a monitor on this machine. If it has tokens, uncomment the lines for the credentials\n"
    "# file, and put the token in it.\n"
)


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to write. It is made if need be.")
    ] = Path(),
    force: Annotated[
        bool, typer.Option("--force", help="Replace files that differ from the ones shipped.")
    ] = False,
) -> None:
    """Write a commented config file, Grafana's dashboards, and the alert rules and routes."""
    files = {folder / name: text.encode() for name, text in _starter_files().items()}
    try:
        changed = [
            str(path) for path, body in files.items() if path.exists() and path.read_bytes() != body
        ]
        if changed and not force:
            raise InputError(
                f"nothing was written, as it would replace {', '.join(changed)}; choose another "
                "folder, or pass --force"
            )
        for path, body in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(body)
            say(f"Wrote {path}")
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}") from None


def _starter_files() -> dict[str, str]:
    from cautious_monitor.config.listing import commented_config

    shipped = {
        str(path.relative_to(_STARTER)): _on_one_machine(path.read_text(encoding="utf-8"))
        for path in sorted(_STARTER.glob("*/*"))
    }
    return {"monitor.toml": commented_config()} | shipped


def _on_one_machine(text: str) -> str:
    """Turns a config for the Compose network into one that works beside a plain `serve`."""
    if not text.startswith(_FOR_COMPOSE):
        return text
    text = re.sub(r"\b(?:monitor|alertmanager)(?=:\d)", "127.0.0.1", text)
    text = re.sub(r"(?m)^(?= *(?:http_config|authorization|credentials_file):)", "#", text)
    return text.replace(_FOR_COMPOSE, _FOR_ONE_MACHINE)
