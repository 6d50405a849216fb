"""The rows that say what the check ran on."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from cautious_monitor.cli.gpu_check.on_device import Plan
from cautious_monitor.cli.gpu_check.processes import in_processes
from cautious_monitor.cli.gpu_check.report import Report, describe

_PACKAGES = ("torch", "torchvision", "transformers", "open_clip_torch", "ray", "numpy", "pillow")
_CARD_SECONDS = 120


def check_machine(report: Report, plan: Plan) -> None:
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    report.note("CPU", f"{plan.cores} cores", f"{_processor()}, {memory}, {platform.platform()}")
    versions = {"Python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    listed = ", ".join(map(" ".join, versions.items()))
    report.note("Versions", version("cautious-monitor"), listed)
    if missing := [name for name in _PACKAGES if versions[name] == "missing"]:
        report.check("Packages", False, f"{missing[0]} is missing; install the backbones extra")
    elif plan.device == "cpu":
        report.note("GPU", "not used", "with --device cpu, every figure is the CPU's")
    else:
        try:
            report.check("GPU", True, in_processes(_describe_card, _CARD_SECONDS)[0])
        except Exception as error:
            remedy = "--device cpu runs the same on the CPU"
            report.check("GPU", False, f"none is usable ({describe(error)}); {remedy}")


def _describe_card() -> str:
    from cautious_monitor.backbones.cuda.description import describe_card

    return describe_card()


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.machine()


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "missing"
