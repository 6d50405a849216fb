"""Every call that only CUDA has. The rest of this package runs on any device."""

import threading
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakSet

import torch

from cautious_monitor.backbones.device_queue import Output

_TIMINGS = 3


class Card:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = torch.cuda.current_stream(device)
        self._capture_stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._graphs: WeakSet[torch.cuda.CUDAGraph] = WeakSet()
        self._decoding_stream = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]
        self._decoding_lock = threading.Lock()

    def pinned(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        """torch keeps these buffers, and hands one out again once the copies from it are done."""
        return torch.empty(shape, dtype=dtype, pin_memory=True)

    def mark(self) -> Any:
        """An event after the work queued so far. A thread that waits for it sleeps."""
        event = torch.cuda.Event(enable_timing=True, blocking=True)  # type: ignore[no-untyped-call]
        return self._stream.record_event(event)

    def seconds(self, work: Callable[[], object]) -> float:
        """The best of a few tries, each until the card has finished."""
        timings = []
        for _ in range(_TIMINGS):
            self._stream.synchronize()
            started = time.perf_counter()
            work()
            self._stream.synchronize()
            timings.append(time.perf_counter() - started)
        return min(timings)

    def capture(self, forward: Callable[[], Output]) -> Callable[[], Output]:
        """Returns its replay. Graphs share memory, so a replay spoils the last one's output."""
        # A pool can be joined only while some graph holds it.
        graph, older = torch.cuda.CUDAGraph(), next(iter(self._graphs), None)
        pool = None if older is None else older.pool()
        self._stream.synchronize()
        # Not `torch.cuda.graph`, which stays on its own stream if the capture fails.
        with torch.cuda.device(self.device), torch.cuda.stream(self._capture_stream):
            forward()  # libraries set up on a stream's first use, which cannot be captured
            self._capture_stream.synchronize()
            # Another backbone may be serving on other threads.
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                output = forward()
            finally:
                graph.capture_end()
        self._graphs.add(graph)

        def replay() -> Output:
            graph.replay()
            return output

        return replay

    def beside_network(self, work: Callable[[], torch.Tensor]) -> torch.Tensor:
        """Runs it on the decoding stream, while the network's stream goes on with its queue.

        The result must be kept until the network has read it, or its memory may be used again.
        """
        with self._decoding_lock, torch.cuda.stream(self._decoding_stream):
            result = work()
            self._decoding_stream.synchronize()
        return result

    def decode(self, jpegs: list[torch.Tensor]) -> list[torch.Tensor]:
        """(3, height, width) each. Only within `beside_network`. One bad file fails them all."""
        from torchvision.io import ImageReadMode, decode_jpeg

        # nvJPEG writes at once, into freed memory that this stream's queue may have yet to read.
        self._decoding_stream.synchronize()
        decoded: list[torch.Tensor] = decode_jpeg(jpegs, ImageReadMode.RGB, self.device)
        return decoded


def card_of(device: torch.device) -> Card | None:
    return Card(device) if device.type == "cuda" else None


# If a later torchvision drops its decoder, the check at start-up leaves decoding to the CPU.
warnings.filterwarnings("ignore", "The image decoding and encoding", DeprecationWarning)
