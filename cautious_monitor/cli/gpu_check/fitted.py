"""A bundle fitted on a workload, with as many inputs as its device can embed in the time."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Floats
from cautious_monitor.backbones import Backbone, Preparer
from cautious_monitor.cli.gpu_check.workloads import Workload
from cautious_monitor.errors import DeploymentError
from cautious_monitor.fitting.from_arrays import fit
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.signals.neighbours import MAX_BANK_ROWS

MODEL = "check"
COMPARED = 64
"""A workload's first inputs. They are in no reference, and every path's results are compared."""
_LEAST_REFERENCE = 128
# The rest are clean inputs that no bundle has seen.
_MOST_EMBEDDED_SHARE = 0.75


@dataclass(frozen=True)
class Fitted:
    """It holds no weights, and so can leave the process that made it."""

    bundle: Bundle
    embeddings: Floats
    """Of the compared inputs, and then of the reference."""
    preparer: Preparer
    call_inputs: int

    @classmethod
    def on(cls, backbone: Backbone, workload: Workload, seconds: float) -> Self:
        most = int(_MOST_EMBEDDED_SHARE * len(workload.inputs))
        inputs = workload.inputs[: min(COMPARED + MAX_BANK_ROWS, most)]
        embeddings = embed_for(seconds, backbone, inputs, COMPARED + _LEAST_REFERENCE)
        labels = workload.labels[COMPARED : len(embeddings)]
        bundle = fit(embeddings[COMPARED:], labels=labels, name=MODEL)
        expected = replace(bundle.expected, raw_input=workload.field)
        bundle = replace(bundle, expected=expected, backbone=backbone.pin)
        assert backbone.preparer is not None
        return cls(bundle, embeddings, backbone.preparer, backbone.call_inputs)

    @property
    def compared(self) -> Floats:
        return self.embeddings[:COMPARED]

    @property
    def reference_rows(self) -> int:
        return len(self.embeddings) - COMPARED


def embed_for(seconds: float, backbone: Backbone, inputs: pa.Array, least: int) -> Floats:
    """The embeddings of the first inputs, in order: `least`, and more while there is time."""
    parts, end, size = [], time.monotonic() + seconds, backbone.call_inputs
    for start in range(0, len(inputs), size):
        if start >= least and time.monotonic() > end:
            break
        embedded, refusals = backbone.embed(inputs[start : start + size])
        if refusals:
            raise DeploymentError(f"a sound input was refused: {refusals[0].message}")
        parts.append(embedded.embeddings[embedded.rows.argsort()])
    return np.concatenate(parts)
