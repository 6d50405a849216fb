"""Launches batches without waiting for the card, through pinned buffers."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cautious_monitor.backbones.cuda.card import Card
from cautious_monitor.backbones.device_queue import DeviceQueue, Output, Pending


class CardQueue(DeviceQueue):
    # Enough that the card never waits for the host, and few enough to bound the pinned memory.
    depth = 4

    def __init__(self, card: Card) -> None:
        super().__init__()
        self._card = card
        self._counter_lock = threading.Lock()

    def stage(self, array: np.ndarray) -> torch.Tensor:
        staged = self._card.pinned(array.shape, getattr(torch, array.dtype.name))
        np.copyto(staged.numpy(), array)
        return staged

    def submit(self, forward: Callable[[], Output]) -> Pending:
        with self.lock, torch.inference_mode():
            started = self._card.mark()
            embeddings, logits = forward()
            # Queued behind the batch and ahead of the next, which may reuse these tensors.
            output = self._fetch(embeddings), None if logits is None else self._fetch(logits)
            finished = self._card.mark()
        return _Launched(self, forward, output, started, finished).wait

    def count(self, seconds: float) -> None:
        with self._counter_lock:
            self.busy_seconds += seconds

    def _fetch(self, tensor: torch.Tensor) -> torch.Tensor:
        """The event covers only this card, and a user's model may answer from another."""
        buffer = self._card.pinned(tensor.shape, tensor.dtype)
        return buffer.copy_(tensor, non_blocking=tensor.device == self._card.device)


@dataclass(frozen=True)
class _Launched:
    queue: CardQueue
    forward: Callable[[], Output]
    """It holds the inputs, whose memory the decoding stream must not yet use again."""
    output: Output
    started: Any
    finished: Any

    def wait(self) -> Output:
        self.finished.synchronize()
        self.queue.count(self.started.elapsed_time(self.finished) / 1000)
        embeddings, logits = self.output
        # Copies, so that the pinned buffers go back to be used again.
        return embeddings.clone(), None if logits is None else logits.clone()
