"""The command table, and the one place where a failure becomes a message and an exit code."""

import sys

import typer

from cautious_monitor.cli import (
    compare,
    demo,
    embed,
    evaluate,
    export,
    fit,
    refit,
    replay,
    score,
    serve,
    status,
)
from cautious_monitor.errors import InputError, MonitorError

app = typer.Typer(
    help="Calibrated confidence, OoD probability and drift alerts for a live classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    fit.fit,
    embed.embed,
    score.score,
    evaluate.evaluate,
    compare.compare,
    serve.serve,
    replay.replay,
    status.status,
    refit.refit,
    refit.rollback,
    refit.upload,
    export.export,
):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="cautious-monitor")
    except MonitorError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
