"""Follows the manual as a reader would, in one folder and one Python interpreter.

It differs from a reader in one way: the server is on a free port, and everything is sent there.
"""

import io
import re
import shlex
import subprocess
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import typer

from cautious_monitor.cli.app import app
from testing.command import COMMAND
from testing.server import Server

_DOCUMENTED_URL = "http://127.0.0.1:8000"
_SERVE = "cautious-monitor serve "


class Reader(ExitStack):
    """Works in the current folder."""

    def __init__(self):
        super().__init__()
        self.variables = {}
        self.server = None
        self._serving = None
        self._printed = ""

    def follow(self, block):
        if block.file:
            Path(block.file).write_text(block.text)
        elif block.language == "python":
            self._printed = self._run_python(block)
        elif block.language == "sh":
            self._printed = self._run_shell(block)
        elif block.language == "output":
            # Three dots stand for anything, and the line breaks depend on the terminal.
            parts = (r"\s+".join(map(re.escape, part.split())) for part in block.text.split("..."))
            shown = re.search(".*".join(parts), self._printed, re.DOTALL)
            assert shown, f"{block} does not show what was printed:\n{self._printed}"

    def _run_python(self, block):
        # The blank lines make a traceback give the line in the page.
        code = compile("\n" * block.line + self._redirected(block.text), block.page, "exec")
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, self.variables)
        return printed.getvalue()

    def _run_shell(self, block):
        script, serves, arguments = block.text.partition(_SERVE)
        finished = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", self._command() + self._redirected(script)],
            capture_output=True,
            text=True,
            check=False,
        )
        assert finished.returncode == 0, f"{block} failed:\n{finished.stdout}{finished.stderr}"
        assert "warning:" not in finished.stderr, f"{block} warned:\n{finished.stderr}"
        if serves:
            self._serve(shlex.split(arguments, comments=True))
        return finished.stdout

    def _serve(self, arguments):
        if self.server is None:
            self.server = self.enter_context(Server(Path("server").absolute(), *arguments))
            self._serving = arguments
            Path("cautious-monitor-state").symlink_to(self.server.state)
        assert arguments == self._serving, "the manual's examples share one server"

    def _redirected(self, text):
        return text.replace(_DOCUMENTED_URL, self.server.url) if _DOCUMENTED_URL in text else text

    def _command(self):
        """A shell function for the command, which never lets `--url` take its default."""
        remote = "|".join(
            name
            for name, command in typer.main.get_command(app).commands.items()
            if any("--url" in each.opts for each in command.params)
        )
        program = shlex.join(COMMAND)
        when_remote = f'{program} "$@" --url {self.server.url}' if self.server else "false"
        cases = f'{remote}) {when_remote} ;; *) {program} "$@" ;;'
        return f"cautious-monitor() {{ case $1 in {cases} esac; }}\n"
