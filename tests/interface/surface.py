"""Everything that programs may rely on, a line for each promise.

`python -m tests.interface.surface` adds what is new to snapshot.txt. It never takes a line out.
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path
from types import SimpleNamespace

import cautious_monitor
from cautious_monitor.config import Settings
from cautious_monitor.config.listing import settings_by_section
from cautious_monitor.metrics.catalog import CATALOG, PREFIX
from cautious_monitor.records import REASONS
from cautious_monitor.refitting.progress import OUTCOMES, RefitState
from cautious_monitor.windows.verdict import DriftState
from tests.interface.commands import commands

SNAPSHOT = Path(__file__).with_name("snapshot.txt")
_ROOT = Path(__file__).parents[2]


def surface():
    return sorted({*_python(), *_commands(), *_settings(), *_routes(), *_metrics(), *_watching()})


def promised():
    return SNAPSHOT.read_text().splitlines()


def openapi():
    from cautious_monitor.server.app import create_app

    return create_app(SimpleNamespace(settings=Settings())).openapi()


def _python():
    for name in cautious_monitor.__all__:
        thing = getattr(cautious_monitor, name)
        if not inspect.isclass(thing):
            yield from _callable(name, thing)
            continue
        yield f"python {name}"
        if issubclass(thing, ValueError):
            yield f"python {name} is a ValueError"
        if dataclasses.is_dataclass(thing):  # the library makes these, so only reading is promised
            fields = (field.name for field in dataclasses.fields(thing))
            yield from (f"python {name}.{field}" for field in fields if _is_public(field))
        elif "__init__" in vars(thing):
            yield from _callable(name, thing)
        for member in filter(_is_public, vars(thing)):
            value = getattr(thing, member)
            yield f"python {name}.{member}"
            if inspect.isfunction(value) or inspect.ismethod(value):
                yield from _callable(f"{name}.{member}", value)


def _is_public(name):
    return not name.startswith("_") or name in ("__enter__", "__len__")


def _callable(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    # One line, so that a newly required argument reads as a broken promise.
    yield f"python {name}({', '.join(required)})"
    for place, parameter in enumerate(parameters, 1):
        if parameter.name not in required:
            where = f" at {place}" if parameter.kind < parameter.VAR_POSITIONAL else ""
            yield f"python {name} takes {parameter.replace(annotation=parameter.empty)}{where}"


def _commands():
    for name, (_, parameters) in commands().items():
        program = f"command cautious-monitor {name}".strip()
        yield " ".join([program, *(each.names[0] for each in parameters if each.required)])
        for each in parameters:
            for flag in each.names:
                yield f"{program} takes {flag}" + (f" = {each.default}" if each.default else "")
                yield from (f"{program} takes {flag} {choice}" for choice in each.choices)


def _settings():
    for section, settings in settings_by_section().items():
        for setting in settings:
            name = f"{section}.{setting.name}".removeprefix(".")
            yield f"setting {name}" + (f" = {setting.default}" if setting.default else "")


def _routes():
    for path, methods in openapi()["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            queries = (each for each in operation.get("parameters", ()) if each["in"] == "query")
            yield from (f"{route} takes ?{each['name']}" for each in queries)


def _metrics():
    for metric in CATALOG:
        yield f"metric {PREFIX}{metric.name}{{{','.join(('model', *metric.labels))}}} {metric.kind}"
    values = {
        "rejected_records_total reason": REASONS,
        "refits_total outcome": OUTCOMES,
        "refit_state state": RefitState,
        "drift_state state": DriftState,
    }
    for label, known in values.items():
        yield from (f"metric {PREFIX}{label}={value}" for value in known)


def _watching():
    rules = (_ROOT / "deploy" / "prometheus" / "rules.yml").read_text()
    yield from (f"alert {name}" for name in re.findall(r"- alert: (\w+)", rules))
    for board in (_ROOT / "dashboards" / "json").iterdir():
        yield f"dashboard {json.loads(board.read_text())['uid']}"


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted({*promised(), *surface()})) + "\n")
