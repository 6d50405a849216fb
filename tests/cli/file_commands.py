"""Small input files for the commands, and a quick way to run those in this process."""

import contextlib
import io
import json
import sys
from dataclasses import dataclass
from unittest import mock

import pyarrow.parquet as pq
import pytest

from cautious_monitor.cli.app import main
from testing.synthetic import task_table


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def call(*arguments):
    # Unlike StringIO, these have an encoding, as a process's own streams do.
    out, err = (
        io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True)
        for _ in range(2)
    )
    with (
        mock.patch.object(sys, "argv", ["cautious-monitor", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return Finished(
        ending.value.code or 0, *(each.buffer.getvalue().decode() for each in (out, err))
    )


def succeeded(*arguments):
    finished = call(*arguments)
    assert finished.code == 0, finished.err
    return finished


def refusal(*arguments):
    """The one line of a command that must end in exit 2."""
    finished = call(*arguments)
    assert (finished.code, len(finished.err.splitlines())) == (2, 1), finished
    return finished.err


def saved(table, path):
    pq.write_table(table, path)
    return path


def fitted_bundle(folder, *options):
    reference = saved(task_table(1000, seed=0), folder / "reference.parquet")
    succeeded("fit", reference, "--out", folder / "bundle", *options)
    return folder / "bundle"
