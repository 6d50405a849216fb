"""`status`: the status page's verdict, in the terminal."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cautious_monitor.cli.remote import Url, connect
from cautious_monitor.errors import DeploymentError

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table
    from rich.text import Text

_COLOURS = {
    "healthy": "green",
    "quiet": "green",
    "warning": "yellow",
    "alarm": "red",
    "firing": "red",
}
_COLUMNS = (
    ("Records", "records", ","),
    ("OoD", "ood_fraction", ".1%"),
    ("Est. ECauE", "ecaue_estimate", ".3f"),
    ("Labels", "labels", ","),
    ("ECauE", "ecaue", ".3f"),
    ("Accuracy", "accuracy", ".1%"),
)


def status(
    url: Url,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this model. By default, every one.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print all of the status, as one object.")
    ] = False,
) -> None:
    """Say whether a running monitor's models can be trusted, and what to do if not.

    A token is taken from CAUTIOUS_MONITOR_TOKEN.
    """
    from rich.console import Console, Group

    with connect(url, model or "") as monitor:
        reply = monitor.ask("GET")
    try:
        reports = [Group(*_report(each)) for each in ([reply] if model else reply["models"])]
        reports += [Group(*_verdict(each)) for each in reply.get("waiting", [])]
    except (LookupError, TypeError):
        raise DeploymentError("what answers at that URL is not a cautious-monitor") from None
    if as_json:
        print(json.dumps(reply, indent=2))
        return
    console = Console(highlight=False)
    for number, report in enumerate(reports or ["The models are still starting."]):
        console.line(min(number, 1))
        console.print(report)


def _verdict(model: dict[str, Any]) -> list["Text"]:
    verdict = model["verdict"]
    colour = _COLOURS.get(verdict["level"], "")
    lines = [_text(f"{model['name']}: ", "bold") + _text(verdict["headline"], f"bold {colour}")]
    lines += map(_text, verdict["findings"])
    if verdict["advice"]:
        lines.append(_text("What to do: ", "bold") + _text(verdict["advice"]))
    return lines


def _report(model: dict[str, Any]) -> list["RenderableType"]:
    from rich.text import Text

    refit = model["refit"]
    tests = (
        _text(f"{name} ") + _text(test["state"].replace("_", " "), _COLOURS.get(test["state"], ""))
        for name, test in model["drift"].items()
    )
    progress = ": ".join(filter(None, [refit["state"].replace("_", " "), refit["reason"]]))
    return [
        *_verdict(model),
        "",
        _windows(model["windows"]),
        "",
        _text("Tests   ", "dim") + Text(", ").join(tests),
        _text("Refit   ", "dim") + _text(progress),
        _text("Bundle  ", "dim") + _text(model["bundle"]["version"]),
    ]


def _windows(windows: dict[str, dict[str, float | None]]) -> "Table":
    from rich.table import Column, Table

    columns = (Column(heading, justify="right") for heading, _, _ in _COLUMNS)
    table = Table("Window", *columns, box=None, pad_edge=False, header_style="dim")
    for window, figures in windows.items():
        cells = ("-" if figures[n] is None else format(figures[n], form) for _, n, form in _COLUMNS)
        table.add_row(_text(window), *cells)
    return table


def _text(text: str, style: str = "") -> "Text":
    """A name from the traffic must not become markup, or a command to the terminal."""
    from rich.text import Text

    return Text.assemble(("".join(c if c.isprintable() else " " for c in text), style))
