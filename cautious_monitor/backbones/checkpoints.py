"""Keeps a backbone's results on disk, so that a long run can be interrupted and taken up again."""

import hashlib
import json
import zipfile
from dataclasses import astuple, fields
from pathlib import Path

import numpy as np
import pyarrow as pa

from cautious_monitor.backbones.backbone import Backbone, Embedded
from cautious_monitor.errors import DeploymentError
from cautious_monitor.records import Refusal


class Checkpoints:
    """Each result is stored under a hash of its inputs and the backbone's pin, so none is stale."""

    def __init__(self, backbone: Backbone, folder: Path) -> None:
        self._backbone = backbone
        self._folder = folder
        self.reused = 0
        """How many inputs were answered from disk."""

    def embed(self, inputs: pa.Array) -> tuple[Embedded, list[Refusal]]:
        digest = hashlib.sha256(json.dumps(self._backbone.pin, sort_keys=True).encode())
        digest.update(pa.record_batch([inputs], ["inputs"]).serialize())
        path = self._folder / f"{digest.hexdigest()}.checkpoint"
        try:
            with np.load(path) as saved:
                embedded = Embedded(*(saved[field.name] for field in fields(Embedded)))
                refusals = [Refusal(*refusal) for refusal in json.loads(saved["refusals"].item())]
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):  # absent, or cut off
            embedded, refusals = self._backbone.embed(inputs)
            self._save(path, embedded, refusals)
        else:
            self.reused += len(inputs)
        return embedded, refusals

    def discard(self) -> None:
        for path in self._folder.glob("*.checkpoint"):
            path.unlink()
        if self._folder.is_dir() and not any(self._folder.iterdir()):
            self._folder.rmdir()

    def _save(self, path: Path, embedded: Embedded, refusals: list[Refusal]) -> None:
        listed = json.dumps([astuple(refusal) for refusal in refusals])
        try:
            self._folder.mkdir(exist_ok=True)
            with path.open("wb") as file:
                np.savez(file, refusals=listed, **vars(embedded))
        except OSError as error:
            raise DeploymentError(f"cannot write to {self._folder}: {error.strerror}") from error
