"""A transformers model's parts, all from one revision, and never with its remote code."""

import json
from dataclasses import dataclass
from typing import Any

import transformers
from transformers.utils.hub import cached_file

from cautious_monitor.backbones.runtime import Runtime
from cautious_monitor.backbones.weights import Weights, find_weights
from cautious_monitor.errors import InputError


@dataclass(frozen=True)
class Pretrained:
    weights: Weights

    @classmethod
    def find(cls, name: str, revision: str | None) -> "Pretrained":
        # What its load reports say is checked in `model`, or harmless.
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        return cls(find_weights(name, revision, ["config.json"]))

    def part(self, auto_class: Any, **settings: Any) -> Any:
        location, revision = self.weights.location, self.weights.revision or "main"
        try:
            return auto_class.from_pretrained(
                location, revision=revision, trust_remote_code=False, **settings
            )
        except ValueError as error:
            if "trust_remote_code" not in str(error):
                raise
            raise InputError(
                f"{location} needs code of its own, which is never run; "
                "load it yourself in a python:module:factory backbone"
            ) from error

    def model(self, auto_class: Any, runtime: Runtime) -> Any:
        model, report = self.part(auto_class, dtype=runtime.dtype, output_loading_info=True)
        # transformers fills gaps with random numbers, which would differ at every load.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(
                f"{self.weights.location} lacks {len(missing)} weights of a "
                f"{type(model).__name__}, such as {missing[0]}; check the kind of backbone"
            )
        if report["missing_keys"]:
            model.base_model.pooler = None
        return model.eval().to(runtime.device)

    def settings(self, filename: str) -> Any:
        """The contents of a JSON file, or None if the model has no such file."""
        path = cached_file(
            self.weights.location,
            filename,
            revision=self.weights.revision,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        if path is None:
            return None
        with open(path, encoding="utf-8") as file:  # noqa: PTH123
            return json.load(file)
