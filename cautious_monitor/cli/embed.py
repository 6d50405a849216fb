"""`embed`: raw inputs to embeddings and class scores, once, for the other commands to reuse."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cautious_monitor.cli import backbone_options as shared

if TYPE_CHECKING:
    from cautious_monitor.fitting.embed import EmbedSummary


def embed(
    source: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="A file of images, texts or questions, or a folder."),
    ],
    backbone: shared.BackboneSpec,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Parquet, Arrow, CSV, JSON Lines or NPZ.")
    ],
    classes: shared.ClassesFile = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Embed only the first N records.")
    ] = None,
    own_head: shared.OwnHead = None,
    template: shared.Templates = None,
    image_size: shared.ImageSize = None,
    max_tokens: shared.MaxTokens = None,
    device: shared.Device = "auto",
    precision: shared.Precision = "auto",
    batch_size: shared.BatchSize = None,
) -> None:
    """Run a backbone over raw inputs. If interrupted, the same command resumes."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from cautious_monitor.backbones import BackboneOptions
    from cautious_monitor.fitting.embed import embed_file
    from cautious_monitor.ingest.files import count_rows

    assert backbone is not None
    options = BackboneOptions(
        device=device,
        precision=precision,
        batch_size=batch_size,
        class_names=shared.read_class_names(classes),
        templates=tuple(template or ()),
        own_head=own_head,
        image_size=image_size,
        max_tokens=max_tokens,
    )
    total = min(filter(None, (count_rows(source), limit)), default=None)
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("Embedding", total=total)
        summary = embed_file(
            source, backbone, out, options, limit, lambda rows: progress.advance(task, rows)
        )
    _report(summary, out)


def _report(summary: "EmbedSummary", out: Path) -> None:
    scores = "with" if summary.with_scores else "without"
    print(
        f"Embedded {summary.rows - summary.refused:,} of {summary.rows:,} records into {out}: "
        f"{summary.dimension:,} dimensions, {scores} the backbone's class scores."
    )
    if summary.resumed:
        print(f"{summary.resumed:,} were already done by an earlier run.")
    if summary.truncated:
        print(f"{summary.truncated:,} were too long, and were truncated.")
    if summary.foreign_head:
        print(
            "The labels are not of the backbone's classes, so fit will train a linear head. "
            "To keep the backbone's scores, pass --own-head."
        )
    if summary.refused:
        heading = f"Refused {summary.refused:,}; the error column says why:"
        print(heading, *summary.first_errors, sep="\n  ", file=sys.stderr)
