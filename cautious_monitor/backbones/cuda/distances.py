"""The Mahalanobis and neighbour distances on a card.

They are worked out in float64, which neither TF32 nor autocast touches, whatever a model's code
turns on and whenever it does. Beside a network's work that costs little, even where it is slow.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np
import torch

from cautious_monitor.arrays import Floats
from cautious_monitor.backbones.cuda.card import stream_for
from cautious_monitor.scoring.chunks import chunks
from cautious_monitor.scoring.signals.mahalanobis import Mahalanobis
from cautious_monitor.scoring.signals.neighbours import Neighbours
from cautious_monitor.scoring.signals.protocol import Signal
from cautious_monitor.scoring.whitening import LowRankWhitening, Whitening

_log = logging.getLogger(__name__)

Measure = Callable[[torch.Tensor], torch.Tensor]
"""As a signal's `measure`."""
Send = Callable[[Floats], torch.Tensor]


class CardDistances:
    """Threads may call it at once."""

    least_rows = 1
    """A smaller batch is left to the CPU."""

    def __init__(self, signals: Sequence[Signal], device: torch.device) -> None:
        self._device = device
        self._stream = stream_for("scoring", device) if device.type == "cuda" else None
        self._measures: dict[int, Measure] = {}
        self._width = 1
        with self._on_own_stream():
            for place, signal in enumerate(signals):
                if isinstance(signal, Mahalanobis):
                    self._measures[place] = _mahalanobis(signal, self._send)
                    self._width = max(signal.means.shape)
                elif isinstance(signal, Neighbours):
                    self._measures[place] = _neighbours(signal, self._send)

    def measure(self, units: Floats) -> dict[int, Floats]:
        if len(units) >= self.least_rows:
            try:
                return self.measure_or_raise(units)
            except (RuntimeError, MemoryError) as error:
                # For good: the network needs the memory, and each failure would stall the card.
                self._measures = {}
                reason = str(error).partition("\n")[0]
                _log.warning("Scoring has moved from %s to the CPU: %s", self._device, reason)
        return {}

    def measure_or_raise(self, units: Floats) -> dict[int, Floats]:
        if not (measures := self._measures):
            return {}
        parts = []
        with self._on_own_stream():
            for rows in chunks(len(units), self._width):
                sent = self._send(units[rows])
                parts.append([measure(sent) for measure in measures.values()])
            values = [torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True)]
        return dict(zip(measures, values, strict=True))

    def _on_own_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._stream) if self._stream is not None else nullcontext()

    def _send(self, array: Floats) -> torch.Tensor:
        writable = np.require(array, requirements="W")
        return torch.from_numpy(writable).to(self._device).double()


def _mahalanobis(signal: Mahalanobis, send: Send) -> Measure:
    whiten = _whitener(signal.whitening, send)
    means, centred_means, offsets = map(send, (signal.means, signal.centred_means, signal.offsets))

    def measure(units: torch.Tensor) -> torch.Tensor:
        whitened = whiten(units)
        closeness, nearest = (whitened @ centred_means.T - offsets).max(dim=1)
        distances = torch.linalg.vector_norm(whitened - means[nearest], dim=1)
        return torch.stack([distances, -2 * closeness], dim=1)

    return measure


def _whitener(whitening: Whitening, send: Send) -> Measure:
    if not isinstance(whitening, LowRankWhitening):
        return partial(torch.matmul, other=send(whitening))
    axes, cuts, scale = send(whitening.axes), send(whitening.cuts), whitening.scale
    return lambda units: (units - ((units @ axes.T) * cuts) @ axes) * scale


def _neighbours(signal: Neighbours, send: Send) -> Measure:
    bank = send(signal.bank)

    def measure(units: torch.Tensor) -> torch.Tensor:
        distances = 1 - (units @ bank.T).topk(signal.rank, dim=1).values[:, -1:]
        return distances * units.any(dim=1, keepdim=True) if signal.knows_zeros else distances

    return measure
