"""A backbone that, on CUDA, takes the shortcuts that pass their checks as it loads."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import torch

from cautious_monitor.backbones.batched import BatchedBackbone
from cautious_monitor.backbones.cuda.card import Card, card_of
from cautious_monitor.backbones.cuda.checks import UnfitError, require_same_embedded, verdict
from cautious_monitor.backbones.cuda.graphs import Graph, capture_graphs
from cautious_monitor.backbones.cuda.launching import CardQueue
from cautious_monitor.backbones.device_queue import Output
from cautious_monitor.backbones.runtime import Runtime

_log = logging.getLogger(__name__)

# A network that waits for the card itself gains nothing, and noise must not then decide.
_TIMING_NOISE = 1.25


class AcceleratedBackbone(BatchedBackbone):
    _graphs: Sequence[Graph] = ()

    def __init__(
        self, runtime: Runtime, pin: dict[str, Any], class_names: Sequence[str] = ()
    ) -> None:
        super().__init__(runtime, pin, class_names)
        if card := card_of(runtime.device):
            self._try_shortcuts(card)

    def _test_inputs(self) -> pa.Array:
        """Enough for several batches. If they differ, results out of place are noticed."""
        return self._examples(self.call_inputs)

    def _graph_samples(self) -> tuple[torch.Tensor, list[list[int]]]:
        """A staged batch, and the sizes to capture for each of its first dimensions."""
        raise UnfitError("it does not apply to this kind of backbone")

    def _try_shortcuts(self, card: Card) -> None:
        for name, use in (("async_batches", self._use_queue), ("graphs", self._use_graphs)):
            self.shortcuts[name] = verdict(name, partial(use, card), self.check)

    def _use_queue(self, card: Card) -> None:
        inputs, plain_queue = self._test_inputs(), self._queue
        # A `python:` backbone's lists may be changed by its model, so they are made afresh.
        prepared = self.preparer.prepare(inputs) if self.preparer else None
        run = partial(self.embed, inputs, prepared)
        plain, plain_seconds = run()[0], card.seconds(run)
        self._queue = CardQueue(card)
        try:
            require_same_embedded(plain, run()[0])
            if card.seconds(run) > _TIMING_NOISE * plain_seconds:
                raise UnfitError("it is slower than the plain path")
        except Exception:
            self._queue = plain_queue
            raise

    def _use_graphs(self, card: Card) -> None:
        self._graphs = capture_graphs(card, self._forward, *self._graph_samples())

    def _run(self, staged: Any) -> Output:
        graph = next((graph for graph in self._graphs if graph.takes(staged.shape)), None)
        return (graph or self._forward)(staged)

    def _release_memory(self) -> None:
        """Graphs share the memory that the largest needs, so it is freed only with all of them."""
        with self._queue.lock:
            if self._graphs:
                self._graphs = ()
                self.shortcuts["graphs"] = "off: its memory was needed for a batch"
                _log.warning("%s ran out of memory, and has dropped its CUDA graphs.", self.device)
