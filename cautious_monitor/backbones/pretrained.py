"""A transformers model's parts, all from one revision, and never with its remote code."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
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
        # Its warnings on loading are either harmless or checked in `model`.
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        # Otherwise transformers asks a web service to convert a model that has only a .bin file.
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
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

    def model(self, auto_class: Any, runtime: Runtime, **settings: Any) -> Any:
        model, report = self.part(
            auto_class, dtype=runtime.dtype, output_loading_info=True, **settings
        )
        # transformers fills gaps with random numbers, which would differ at every load.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(
                f"{self.weights.location} lacks {len(missing)} weights of a "
                f"{type(model).__name__}, such as {missing[0]}; check the kind of backbone"
            )
        if report["missing_keys"]:
            model.base_model.pooler = None
        return model.eval().to(runtime.device)

    def tokenizer(self) -> Any:
        tokenizer = self.part(transformers.AutoTokenizer)
        # Without its files, transformers makes one that knows only the special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(f"{self.weights.location} has no tokenizer; save one beside the model")
        return tokenizer

    def file(self, filename: str) -> Path | None:
        path = cached_file(
            self.weights.location,
            filename,
            revision=self.weights.revision,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        return None if path is None else Path(path)

    def settings(self, filename: str) -> Any:
        """The contents of a JSON file, or None if the model has no such file."""
        file = self.file(filename)
        return file and json.loads(file.read_bytes())
