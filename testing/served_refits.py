"""Steps of a refit, through a real server's routes and the commands."""

import json
import sys

from testing.chaos import MODEL
from testing.command import succeed
from testing.refits import shifted_table
from testing.server import eventually
from testing.traffic import send

# Through a draft, so that a test never reads half a file.
_COPY = """
import os, shutil, sys
destination, export = sys.argv[1:]
os.rename(shutil.copy(export, destination + ".draft"), destination)
"""


def copying_hook(destination):
    """The setting for an export command that copies its file there."""
    return f"refit.export_command = {json.dumps([sys.executable, '-c', _COPY, str(destination)])}"


def send_labelled_shift(server):
    """Enough for a refit that passes the gate."""
    send(server, MODEL, shifted_table(430, seed=3))


def command(server, *arguments):
    return succeed(*arguments, "--url", server.url, "--model", MODEL).stdout


def refit_in(server, state):
    return eventually(lambda: (r := server.status(MODEL)["refit"])["state"] == state and r, 120)


def version(server):
    return server.status(MODEL)["bundle"]["version"]
