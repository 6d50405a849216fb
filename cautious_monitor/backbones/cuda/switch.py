"""Turns shortcuts off on a machine where even trying one does harm."""

import os

from cautious_monitor.errors import InputError

VARIABLE = "CAUTIOUS_MONITOR_SHORTCUTS_OFF"
_SHORTCUTS = ("async_batches", "graphs", "jpeg_decoding", "scoring")


def is_switched_off(shortcut: str) -> bool:
    names = set(os.environ.get(VARIABLE, "").replace(",", " ").split())
    if unknown := names - {"all", *_SHORTCUTS}:
        raise InputError(
            f"{VARIABLE} has {min(unknown)!r}, expected all, or any of {', '.join(_SHORTCUTS)}"
        )
    return bool(names & {"all", shortcut})
