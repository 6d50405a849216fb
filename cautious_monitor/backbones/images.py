"""Runs any image network."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from cautious_monitor.backbones.batched import BatchedBackbone
from cautious_monitor.backbones.decoding import example_image
from cautious_monitor.backbones.device_queue import Output
from cautious_monitor.backbones.prepared import Batch
from cautious_monitor.backbones.preprocessing import ImagePreparer, Preprocessing
from cautious_monitor.backbones.runtime import Runtime
from cautious_monitor.backbones.tuning import prepack_linear_layers

_CPU_BATCH_SIZE = 16
_LEAST_CALL_INPUTS = 64
_CALL_BYTES = 64 << 20
"""Of pixels. Larger images fill a device in smaller numbers."""


class ImageBackbone(BatchedBackbone):
    raw_input = "image"

    def __init__(
        self,
        network: torch.nn.Module,
        preprocessing: Preprocessing,
        runtime: Runtime,
        pin: dict[str, Any],
        class_names: Sequence[str] = (),
    ) -> None:
        """`network` takes normalised pixels (n, 3, height, width) to an `Output`."""
        self._network = network.eval().to(runtime.device, runtime.dtype)
        self._network.to(memory_format=torch.channels_last)
        prepack_linear_layers(self._network, runtime)
        mean, std = (
            torch.as_tensor(values, dtype=torch.float32, device=runtime.device).view(-1, 1, 1)
            for values in (preprocessing.mean, preprocessing.std)
        )
        self._scale, self._shift = 1 / (255 * std), -mean / std
        self._preparer = ImagePreparer(preprocessing.resize)
        self._image_values = self._example().values.size
        super().__init__(runtime, pin, class_names)

    def _examples(self, count: int) -> pa.Array:
        return pa.array([example_image()] * count)

    @property
    def call_inputs(self) -> int:
        return max(_LEAST_CALL_INPUTS, self._batch_size)

    @property
    def _batch_size(self) -> int:
        usual = _CPU_BATCH_SIZE * self._runtime.batch_scale
        while usual > _CPU_BATCH_SIZE and usual * self._image_values > _CALL_BYTES:
            usual //= 2
        return max(1, (self._runtime.batch_size or usual) // self._batch_divisor)

    def _chunk_size(self, inputs: pa.Array) -> int:
        return self._batch_size

    def _batches(self, ready: Batch) -> Iterator[Batch]:
        return ready.in_slices(self._batch_size)

    def _stage(self, values: np.ndarray) -> torch.Tensor:
        return self._queue.stage(values)

    def _forward(self, staged: torch.Tensor) -> Output:
        # Images are stored (height, width, channel), so this view is channels-last for free.
        levels = self._runtime.send(staged).permute(0, 3, 1, 2)
        pixels = levels.float().mul_(self._scale).add_(self._shift)
        output: Output = self._network(pixels.to(self._runtime.dtype))
        return output
