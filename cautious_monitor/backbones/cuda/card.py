"""Every call that only CUDA has. The rest of this package runs on any device."""

import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch

from cautious_monitor.backbones.device_queue import Output

_TIMINGS = 3
_DECODING = threading.Lock()


@cache
def stream_for(purpose: str, device: torch.device) -> torch.cuda.Stream:
    """Its work is scheduled ahead of the batches that are queued for the network.

    Each is made once, since torch hands out the same 32 in turn, and they must not be shared.
    """
    return torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]


class GraphPool:
    """Graphs that share memory, so that a replay spoils the last one's output.

    They are all kept, used or not, while any replay is. Destroying one frees the cuBLAS workspace
    of the stream that it was captured on, to which the others still write.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._memory = torch.cuda.graph_pool_handle()
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def capture(self, forward: Callable[[], Output]) -> Callable[[], Output]:
        """Returns its replay."""
        torch.cuda.current_stream(self._device).synchronize()
        # Not `torch.cuda.graph`, which stays on its own stream if the capture fails.
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            forward()  # libraries set up on a stream's first use, which cannot be captured
            self._stream.synchronize()
            self._graphs.append(graph := torch.cuda.CUDAGraph())
            # Another backbone may be serving on other threads.
            graph.capture_begin(self._memory, capture_error_mode="thread_local")
            try:
                output = forward()
            except BaseException:
                with suppress(RuntimeError):  # it would only say that there was an earlier error
                    graph.capture_end()
                raise
            graph.capture_end()
        return partial(self._replay, graph, output)

    def _replay(self, graph: torch.cuda.CUDAGraph, output: Output) -> Output:
        graph.replay()
        return output


class Card:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._decoding_stream = stream_for("decoding", device)

    @property
    def _stream(self) -> torch.cuda.Stream:
        """The one on which this thread runs the network."""
        return torch.cuda.current_stream(self.device)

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

    def graph_pool(self) -> GraphPool:
        return GraphPool(self.device)

    def beside_network(self, work: Callable[[], torch.Tensor]) -> torch.Tensor:
        """Runs it on the decoding stream, while the network's stream goes on with its queue.

        The result must be kept until the network has read it, or its memory may be used again.
        """
        with _DECODING, torch.cuda.stream(self._decoding_stream):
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
