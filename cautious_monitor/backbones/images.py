"""Runs any image network, decoding the next batch while it computes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torchvision import transforms

from cautious_monitor.backbones.batched import BatchedBackbone, Output, Prepared
from cautious_monitor.backbones.decoding import decode_image, example_image
from cautious_monitor.backbones.runtime import Runtime
from cautious_monitor.backbones.tuning import prepack_linear_layers
from cautious_monitor.errors import InputError
from cautious_monitor.records.refusals import Faults

_CPU_BATCH_SIZE = 16
_GPU_BATCH_SIZE = 128


@dataclass(frozen=True)
class Preprocessing:
    """Split in two, so that images travel as bytes and are normalised a batch at a time."""

    resize: Callable[[Image.Image], Any]
    """To the network's size: an image, or an array (height, width, channel) from 0 to 255."""
    mean: Sequence[float]
    std: Sequence[float]

    @classmethod
    def of(cls, pipeline: Any) -> "Preprocessing":
        """From a torchvision pipeline that ends by making a tensor and normalising it."""
        *steps, _, normalise = pipeline.transforms
        return cls(transforms.Compose(steps), normalise.mean, normalise.std)

    @classmethod
    def whole(cls, prepare: Callable[[Image.Image], np.ndarray]) -> "Preprocessing":
        """From a function that also normalises, which leaves nothing to do per batch."""
        return cls(prepare, [0], [1 / 255])


class Decoder:
    """Decodes and converts images on other threads, one batch ahead of the caller."""

    def __init__(self, convert: Callable[[Image.Image], Any], threads: int) -> None:
        self._convert = convert
        self._pool = ThreadPoolExecutor(threads, "decode")

    def batches(self, inputs: pa.Array, faults: Faults, size: int) -> Iterator[list[Prepared[Any]]]:
        def decode_from(start: int) -> dict[int, Future[Any]]:
            rows = range(start, min(start + size, len(inputs)))
            return {row: self._pool.submit(self._decode, inputs[row]) for row in rows}

        upcoming = decode_from(0)
        while upcoming:
            current, upcoming = upcoming, decode_from(max(upcoming) + 1)
            batch = []
            for row, decoded in current.items():
                try:
                    batch.append(Prepared(row, decoded.result()))
                except InputError as error:
                    faults.add(row, "image", str(error))
            if batch:
                yield batch

    def _decode(self, encoded: pa.Scalar) -> Any:
        return self._convert(decode_image(encoded.as_py()))


class ImageBackbone(BatchedBackbone[np.ndarray]):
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
        self._decoder = Decoder(
            lambda image: np.atleast_3d(preprocessing.resize(image)), runtime.threads
        )
        super().__init__(runtime, pin, class_names)

    def _examples(self, count: int) -> pa.Array:
        return pa.array([example_image()] * count)

    def _batches(self, inputs: pa.Array, faults: Faults) -> Iterator[list[Prepared[np.ndarray]]]:
        usual = _CPU_BATCH_SIZE if self._runtime.on_cpu else _GPU_BATCH_SIZE
        size = max(1, (self._runtime.batch_size or usual) // self._batch_divisor)
        return self._decoder.batches(inputs, faults, size)

    def _forward(self, values: list[np.ndarray]) -> Output:
        # Images are stored (height, width, channel), so this view is channels-last for free.
        levels = self._runtime.send(torch.from_numpy(np.stack(values))).permute(0, 3, 1, 2)
        pixels = levels.float().mul_(self._scale).add_(self._shift)
        output: Output = self._network(pixels.to(self._runtime.dtype))
        return output
