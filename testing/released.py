"""An earlier release's code, taken from this checkout's history and run with this Python.

It runs in its own folder, so give it absolute paths.
"""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from testing.server import Server

RELEASE_1_0 = "a889d8a"

CHECKOUT = Path(__file__).resolve().parents[1]
# PYTHONPATH beats the editable install, and -P keeps a script's folder from coming before it.
# The working folder must change too, since Ray puts it first on its actors' path.
_LAUNCHER = """
import os, sys
source, *arguments = sys.argv[1:]
os.chdir(source)
os.environ["PYTHONPATH"] = source
os.execv(sys.executable, [sys.executable, "-P", *arguments])
"""


def source_of(commit: str, folder: Path) -> Path:
    """Unpacks the commit's package into `folder`, and returns that folder's absolute path."""
    archive = ["git", "-C", CHECKOUT, "archive", commit, "cautious_monitor"]
    try:
        packed = subprocess.run(archive, capture_output=True, check=True).stdout
    except FileNotFoundError:
        _lacking(f"needs git on the PATH, to read commit {commit}")
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode().strip()
        _lacking(f"needs commit {commit} in this checkout's history; git says: {said}")
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
        tar.extractall(folder)
    return Path(folder).resolve()


def python_on(source):
    """The start of a command line, to be followed by Python's own arguments."""
    return [sys.executable, "-c", _LAUNCHER, str(source)]


def run_python(source, *arguments):
    """Runs a script, or `-m cautious_monitor ...`, which must succeed. Returns what it printed."""
    command = [*python_on(source), *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


class ReleasedServer(Server):
    """That release's `serve`, on Ray."""

    def __init__(self, source, folder, *arguments, **options):
        super().__init__(folder, *arguments, **options)
        self.command = [*python_on(source), "-m", "cautious_monitor"]


def _lacking(reason):
    if "PYTEST_VERSION" in os.environ:
        pytest.skip(reason)  # in CI too, where checkouts are often shallow
    raise SystemExit(reason)
