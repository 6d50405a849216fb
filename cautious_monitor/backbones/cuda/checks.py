"""Decides whether a shortcut is used: it must run, match the plain path, and not be slower."""

import logging
from collections.abc import Callable

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.backbones.backbone import Embedded
from cautious_monitor.backbones.cuda.switch import VARIABLE, is_switched_off
from cautious_monitor.backbones.device_queue import Output
from cautious_monitor.errors import DeploymentError

_log = logging.getLogger(__name__)

EMBEDDING_TOLERANCE = 0.08
"""Of an embedding's length. In ResNet-18, bf16 alone makes up to 0.04, and pixels that move it by
0.07 leave the flagged share as it was (`benchmarks/resizing_effect.py`).
"""
_PROBABILITY_TOLERANCE = 0.05


class UnfitError(Exception):
    """Says why a shortcut is left off."""


def verdict(name: str, turn_on: Callable[[], object], check: Callable[[], None]) -> str:
    """`check` raises unless the backbone works."""
    if is_switched_off(name):
        return f"off: {VARIABLE} says so"
    try:
        turn_on()
    except UnfitError as error:
        reason = str(error)
    except Exception as error:
        reason = f"it raised {_summary(error)}"
    else:
        return "on"
    try:
        check()
    except Exception as error:  # after some of CUDA's errors, nothing in the process can use it
        raise DeploymentError(
            f"the card fails since the shortcut {name} was tried, so set "
            f"{VARIABLE}={name}. Of the shortcut, {reason}. Now: {_summary(error)}"
        ) from error
    _log.warning("The CUDA shortcut %s is off: %s.", name, reason)
    return f"off: {reason}"


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"


def relative_gaps(plain: Floats, other: Floats) -> Floats:
    """(n,) How far each embedding moved, as a share of its length."""
    distances, lengths = (np.linalg.norm(rows, axis=1) for rows in (other - plain, plain))
    return np.asarray(distances / np.maximum(lengths, np.finfo(np.float32).tiny))


def require_same_outputs(plain: Output, other: Output) -> None:
    embeddings = [output[0].float().numpy() for output in (plain, other)]
    _require_close("embeddings", relative_gaps(*embeddings), EMBEDDING_TOLERANCE)
    if plain[1] is not None and other[1] is not None:
        gaps = (plain[1].float().softmax(1) - other[1].float().softmax(1)).abs().numpy()
        _require_close("probabilities", gaps, _PROBABILITY_TOLERANCE)


def require_same_embedded(plain: Embedded, other: Embedded) -> None:
    if len(plain) == 0:
        raise UnfitError("the model has no answer to the test inputs")
    plain, other = (each.take(each.rows.argsort()) for each in (plain, other))
    if not np.array_equal(plain.rows, other.rows):
        raise UnfitError("it refused other inputs than the plain path")
    _require_close(
        "embeddings", relative_gaps(plain.embeddings, other.embeddings), EMBEDDING_TOLERANCE
    )
    gaps = np.abs(plain.probabilities - other.probabilities)
    _require_close("probabilities", gaps, _PROBABILITY_TOLERANCE)


def _require_close(what: str, gaps: Floats, tolerance: float) -> None:
    require_within(what, float(gaps.max(initial=0)), tolerance)


def require_within(what: str, gap: float, tolerance: float) -> None:
    if not gap <= tolerance:  # NaN fails too
        raise UnfitError(f"its {what} differ from the plain path's by {gap:.2g}, over {tolerance}")
