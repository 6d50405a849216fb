"""`check-gpu`: check and measure the GPU path, served, with no downloads and no data."""

from typing import Annotated, Literal

import typer

from cautious_monitor.cli import terminal
from cautious_monitor.errors import InputError, MonitorError


def check_gpu(
    device: Annotated[
        Literal["cuda", "cpu"],
        typer.Option(help="cuda is the first visible card. cpu runs the same without one."),
    ] = "cuda",
    seconds: Annotated[
        float, typer.Option(help="How long to time the server for. The other steps follow it.")
    ] = 10,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the table's rows as JSON.")
    ] = False,
) -> None:
    """Check and measure serving on this machine's GPU, with made-up models and inputs.

    It prints a Markdown table, and exits with 1 if a check fails. A low rate is no failure.
    """
    from cautious_monitor.cli.gpu_check.run import run_checks

    if not 0 < seconds <= 3600:
        raise InputError(f"--seconds is {seconds:g}, expected more than 0 and at most 3600")
    report = run_checks(device, seconds)
    if as_json:
        terminal.print_json(report.as_json())
    else:
        print(report.as_markdown())
    if failures := report.failures:
        more = f" (and {len(failures) - 1} more)" if failures[1:] else ""
        raise MonitorError(f"{failures[0].title}: {failures[0].detail}{more}")
