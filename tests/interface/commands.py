"""The command line as plain values, read from the running application."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

from cautious_monitor.cli.app import app

_PLACEHOLDERS = {bool: "", int: "N", float: "X", Path: "PATH"}


@dataclass(frozen=True)
class Parameter:
    names: tuple[str, ...]
    """An option's flags, or an argument's placeholder."""
    value: str
    """The placeholder for an option's value. Empty for a switch or an argument."""
    choices: tuple[str, ...]
    required: bool
    default: str
    help: str
    panel: str | None


def commands():
    """Each command's help and parameters. The program's own are under the empty name."""
    group = typer.main.get_command(app)
    return {
        name: (inspect.cleandoc(command.help), list(_parameters(command)))
        for name, command in ({"": group} | group.commands).items()
    }


def _parameters(command):
    # Types are read from the annotations, since Typer's own record of them differs by version.
    signature = inspect.signature(command.callback)
    for parameter in command.params:
        kind = get_args(signature.parameters[parameter.name].annotation)[0]
        yield _described(parameter, get_args(kind)[0] if type(None) in get_args(kind) else kind)


def _described(parameter, kind):
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    if parameter.param_type_name == "argument":
        names, value = (parameter.metavar,), ""
    else:
        names = (*parameter.opts, *parameter.secondary_opts)
        value = parameter.metavar or "|".join(choices) or _PLACEHOLDERS.get(kind, "TEXT")
    panel = parameter.rich_help_panel if isinstance(parameter.rich_help_panel, str) else None
    default, help = _default(parameter), parameter.help or ""
    return Parameter(names, value, choices, parameter.required, default, help, panel)


def _default(parameter):
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    default = parameter.default
    shown = isinstance(default, str | int | float | Path) and not isinstance(default, bool)
    return str(default) if shown else ""
