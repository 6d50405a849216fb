"""Installs the package as a user would, in a fresh environment outside the checkout, and uses it.

It needs only the standard library. `wheel` builds the source package, and the wheel from that.
`git` installs the last commit from the checkout's git URL.
"""

import argparse
import os
import subprocess
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
GIT_URL = CHECKOUT.as_uri().replace("file://", "git+file://localhost")  # older pip needs a host


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"])
    parser.add_argument("--extra", choices=["backbones", "kafka", "all"])
    options = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="cautious-monitor-install-") as folder:
        os.chdir(folder)
        url = _built_wheel().as_uri() if options.source == "wheel" else GIT_URL
        extra = f"[{options.extra}]" if options.extra else ""
        python = _environment("installed", f"cautious-monitor{extra} @ {url}")
        # Isolated, so that the script's own folder is not on the path.
        _run(python, "-I", Path(__file__).with_name("first_use.py"))
    print(f"The package works when installed from {options.source}, with {extra or 'no extra'}.")


def _built_wheel():
    _run(_environment("builder", "build"), "-m", "build", "--quiet", "--outdir", "dist", CHECKOUT)
    (wheel,) = Path("dist").resolve().glob("*.whl")
    return wheel


def _environment(name, requirement):
    venv.create(name, with_pip=True)
    python = Path(name, "bin", "python").absolute()
    _run(python, "-m", "pip", "install", "--quiet", requirement)
    return python


def _run(*command):
    subprocess.run(command, check=True, timeout=1800)


if __name__ == "__main__":
    main()
