"""Gives a device to one thread at a time, and counts the time for which it works."""

import threading
import time
from collections.abc import Callable

import numpy as np
import torch

Output = tuple[torch.Tensor, torch.Tensor | None]
"""Embeddings (n, d), and logits (n, K) with -inf where a row has fewer classes."""
Pending = Callable[[], Output]
"""Waits for an output, and returns a copy in main memory."""


class DeviceQueue:
    """The plain way, in which a batch has finished when `submit` returns."""

    depth = 0
    """How many batches of one call may be left waiting for their results."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.busy_seconds = 0.0

    def stage(self, array: np.ndarray) -> torch.Tensor:
        """A writable copy, from which the device can fetch it. Needs no lock."""
        return torch.from_numpy(array.copy())

    def submit(self, forward: Callable[[], Output]) -> Pending:
        with self.lock, torch.inference_mode():
            started = time.perf_counter()
            try:
                embeddings, logits = forward()
                # A model may reuse its buffers for the next batch.
                output = _copied(embeddings), None if logits is None else _copied(logits)
            finally:
                self.busy_seconds += time.perf_counter() - started
        return lambda: output


def _copied(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to("cpu", copy=True)
