"""Loads a backbone from its spec, or from a bundle's pin: JSON that identifies it exactly."""

import importlib
import json
import logging
import math
import os
import shlex
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from typing import Any

from cautious_monitor.backbones.backbone import Backbone
from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.errors import InputError, MonitorError

_log = logging.getLogger(__name__)

_MODULES = {
    "timm": "timm_models",
    "open_clip": "clip_models",
    "hf": "hf_models",
    "hf-causal": "causal_models",
    "python": "user_models",
}
_FORMS = "timm:NAME, open_clip:ARCH/PRETRAINED, hf:NAME, hf-causal:NAME or python:module:factory"
_PROBE_TOLERANCE = 0.03  # room for other hardware and for 16-bit rounding
_LOGIT_TOLERANCE = 0.1  # logits near zero are differences of large numbers, and round as those do
_EXTRA = ("open_clip_torch", "timm", "torch", "torchvision", "transformers")
_EXTRA_MODULES = {*_EXTRA, "huggingface_hub", "open_clip"}


def load_backbone(spec: str, options: BackboneOptions) -> Backbone:
    """The user typed this spec, so a `python:` one may run without `allow_code`."""
    return _load(spec, None, options)


def check_allowed(pin: dict[str, Any], allow_code: tuple[str, ...]) -> None:
    spec = str(pin.get("spec"))
    if spec.partition(":")[0] == "python" and spec not in allow_code:
        raise InputError(
            f"the bundle's backbone runs the code {spec}; if you trust it, pass "
            f"--allow-code {spec}, or list it in the setting allow_code"
        )


def load_pinned(pin: dict[str, Any], options: BackboneOptions) -> Backbone:
    """The backbone that gave this pin. Only where and how it runs is taken from `options`."""
    check_allowed(pin, options.allow_code)
    if options.precision not in ("auto", pin.get("precision")):
        _log.warning(
            "The bundle was fitted in %s and now runs in %s, so scores will differ slightly.",
            pin.get("precision"),
            options.precision,
        )
        pin = pin | {"precision": options.precision}
    pinned = replace(
        options,
        precision=pin.get("precision", "auto"),
        class_names=tuple(pin.get("class_names", ())),
        templates=tuple(pin.get("templates", ())),
        own_head=pin.get("own_head"),
        image_size=pin.get("image_size"),
        quick_resizing="resizing" in pin,
        max_tokens=pin.get("max_tokens"),
    )
    spec = str(pin.get("spec"))
    backbone = _load(spec, pin.get("revision"), pinned)
    if changes := _differences(pin, backbone.pin):
        raise InputError(
            f"{spec} is not the backbone that the bundle was fitted with: {'; '.join(changes)}. "
            "Restore that backbone, or fit again"
        )
    if advice := precision_advice(pin, backbone.device, options.precision):
        _log.warning("%s", advice)
    return backbone


def precision_advice(pin: dict[str, Any], device: str, wanted: str) -> str | None:
    """For a bundle that keeps a card in fp32, perhaps only because a CPU fitted it."""
    is_users = str(pin.get("spec")).startswith("python:")  # it may not work in 16 bits
    if is_users or wanted != "auto" or pin.get("precision") != "fp32" or "cuda" not in device:
        return None
    return (
        "The bundle was fitted in fp32 and so runs in it, which is several times slower on most "
        "GPUs. Fit it on the GPU, or set scorers.precision to bf16 (fp16 before Ampere); setting "
        "it to fp32 ends this warning."
    )


def _load(spec: str, revision: str | None, options: BackboneOptions) -> Backbone:
    kind, _, name = spec.partition(":")
    if kind not in _MODULES or not name:
        raise InputError(f"backbone {spec!r} is none of {_FORMS}")
    if "OMP_WAIT_POLICY" not in os.environ:
        # Read when torch loads. By default its idle threads spin for milliseconds at each layer,
        # which starves the working thread whenever decoding or a server shares the cores.
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    try:
        module = importlib.import_module(f"{__package__}.{_MODULES[kind]}")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA_MODULES:
            raise
        raise InputError(
            f"{spec} needs {error.name}, from the backbones extra; run: {_install_command()}"
        ) from error
    try:
        backbone: Backbone = module.load(name, revision, options)
    except MonitorError:
        raise
    except Exception as error:  # the model libraries raise many types for a model they cannot load
        reason = next(iter(str(error).strip().splitlines()), "")
        raise InputError(f"cannot load {spec}: {type(error).__name__}: {reason}") from error
    _check_options_apply(spec, options, backbone)
    return backbone


def _install_command() -> str:
    """Lists the extra's packages, since this project's name on an index may be somebody else's."""
    declared: list[str] = []
    with suppress(metadata.PackageNotFoundError):
        declared = metadata.requires("cautious-monitor") or []
    wanted = [
        line.partition(";")[0].strip()
        for line in declared
        if "'backbones'" in line.replace('"', "'")
    ]
    return shlex.join(["pip", "install", *(wanted or _EXTRA)])


def _check_options_apply(spec: str, options: BackboneOptions, backbone: Backbone) -> None:
    for name, flag in options.input_flags().items():
        if name not in backbone.pin:
            raise InputError(f"{flag} does not apply to {spec}")
    if options.own_head and not backbone.gives_scores:
        zero_shot = "class_names" in backbone.pin
        remedy = "name the classes with --classes" if zero_shot else "leave out --own-head"
        raise InputError(f"{spec} gives no class scores; {remedy}")


def _differences(pinned: dict[str, Any], found: dict[str, Any], within: str = "") -> list[str]:
    changes = []
    for key in sorted(pinned.keys() | found.keys()):
        was, now = pinned.get(key), found.get(key)
        if isinstance(was, dict) and isinstance(now, dict):
            changes += _differences(was, now, f"{within}{key}.")
        elif key == "probe" and was and now:
            if not _is_close(was, now):
                changes.append("it embeds a test input differently")
        elif key == "logits_probe" and was and now:
            if not _is_close(was, now, slack=_LOGIT_TOLERANCE * math.sqrt(len(was))):
                changes.append("it scores a test input differently")
        elif was != now:
            changes.append(f"{within}{key} was {json.dumps(was)} and is {json.dumps(now)}")
    return changes


def _is_close(was: list[float], now: list[float], slack: float = 0) -> bool:
    allowed = _PROBE_TOLERANCE * math.hypot(*was) + slack
    return len(was) == len(now) and math.dist(was, now) <= allowed
