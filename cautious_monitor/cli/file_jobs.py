"""The arguments that the file commands share, and their checks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from cautious_monitor.errors import InputError
from cautious_monitor.scoring.settings import CalibratorName, Ignorance

BundleFolder = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder written by fit.")]
Inputs = Annotated[
    list[Path], typer.Argument(metavar="INPUT...", help="Files of records, or image folders.")
]
Alpha = Annotated[
    float, typer.Option(help="The share of in-distribution records that should get g > 0.")
]
Calibrator = Annotated[CalibratorName, typer.Option(help="How f is fitted.")]
IgnoranceLevel = Annotated[
    str,
    typer.Option(
        metavar="0.5|chance",
        help="What h becomes when g is 1. chance is one over the number of classes.",
    ),
]
MultipleChoice = Annotated[
    bool,
    typer.Option(
        "--multiple-choice",
        help="Each record has classes of its own. Assumed if records have choices, or differing "
        "numbers of scores.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained report.")
]


def parse_ignorance(text: str) -> Ignorance:
    try:
        return "chance" if text == "chance" else float(text)
    except ValueError:
        raise InputError(f"ignorance: is {text!r}, expected 0 to 1, or chance") from None


def check_output(path: Path | None, inputs: Iterable[Path]) -> None:
    """Before the work, which a mistyped path would waste."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"cannot write {path}: it is one of the inputs")


def check_report(path: Path | None, inputs: Iterable[Path]) -> None:
    check_output(path, inputs)
    # `--report` with its file name forgotten would take an input's.
    if path is not None and path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write the report over {path}: name a file that ends in .html")
