"""Another tool, running on one thread in an environment of its own."""

import json
import os
import subprocess
import sys
import tempfile
import venv
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
NO_USAGE_REPORTS = {
    "DO_NOT_TRACK": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "ITERATIVE_DO_NOT_TRACK": "1",
    "NML_DISABLE_USAGE_LOGGING": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)


@dataclass
class Peer:
    process: subprocess.Popen
    arrays_file: Path

    def __post_init__(self):
        self.title = self._reply()

    def call(self, method, /, **arguments):
        """Calls a method of the peer's driver."""
        arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        values = {name: value for name, value in arguments.items() if name not in arrays}
        np.savez(self.arrays_file, **arrays)
        request = {"method": method, "values": values, "arrays": str(self.arrays_file)}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._reply()

    def _reply(self):
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"The peer stopped with exit code {self.process.wait()}.")
        return json.loads(line)


@contextmanager
def running_peer(name):
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [installed_python(name), "-m", f"benchmarks.peers.drivers.{name}"],
            cwd=ROOT,
            env=os.environ | NO_USAGE_REPORTS | ONE_THREAD,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        try:
            yield Peer(process, Path(folder) / "arrays.npz")
        finally:
            process.kill()


def installed_python(name):
    requirements = Path(__file__).parent / "drivers" / f"{name}.txt"
    folder = ROOT / ".venv" / "benchmarks" / name
    python, installed = folder / "bin" / "python", folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        print(f"Installing {name} into {folder}. This can take several GB.", file=sys.stderr)
        if not python.exists():
            venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
        if subprocess.run([*pip, "--requirement", requirements], stdout=sys.stderr).returncode:
            raise SystemExit(
                f"{requirements} could not be installed. It is pinned for Python 3.11."
            )
        installed.write_text(requirements.read_text())
    return python
