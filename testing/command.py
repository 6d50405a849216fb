"""Runs the real command in a process of its own."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "cautious_monitor"]


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def succeed(*arguments, **options):
    finished = run(*arguments, **options)
    assert finished.returncode == 0, finished.stderr
    return finished
