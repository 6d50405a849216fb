"""The benchmarks take too long to run here, but a change that breaks their imports must show."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import __main__ as runner
from benchmarks.__main__ import BENCHMARKS
from testing.prerequisites import require_module

ROOT = Path(__file__).parents[1]
# The peers' drivers run in environments of their own.
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in (ROOT / "benchmarks").rglob("*.py")
    if path.parent.name != "drivers" and path.stem != "__init__"
}
NEEDS_TIMM = {f"benchmarks.{name}" for name in ("backbone_speed", "decoding", "resizing_effect")}


def check_imports(modules):
    command = [sys.executable, "-c", f"import {', '.join(sorted(modules))}"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr


def test_the_benchmarks_can_be_imported():
    check_imports(MODULES - NEEDS_TIMM)


@pytest.mark.slow
def test_those_that_need_timm_can_be_imported():
    require_module("timm")
    check_imports(NEEDS_TIMM)


def test_every_listed_benchmark_exists():
    for lines in BENCHMARKS.values():
        for name in (f"benchmarks.{line.split()[0]}" for line in lines):
            assert {name, f"{name}.__main__"} & MODULES, name


def test_resuming_reruns_only_what_failed_or_has_other_code(tmp_path, monkeypatch, capsys):
    (package := tmp_path / "benchmarks").mkdir()
    (package / "__init__.py").touch()
    for name, status in ("good", 0), ("bad", 1):
        noted = f"print({name!r}, file=open('runs', 'a'))"
        (package / f"{name}.py").write_text(f"{noted}; print('{name} figure'); exit({status})")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runner, "BENCHMARKS", {"group": ["good", "bad"]})
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--resume"])
    for version in "one", "one", "two":
        monkeypatch.setattr(runner, "_code_version", lambda version=version: version)
        with pytest.raises(SystemExit, match=r"failed: bad$"):
            runner.main()
        assert "good figure" in capsys.readouterr().out
    assert Path("runs").read_text().split() == ["good", "bad", "bad", "good", "bad"]
