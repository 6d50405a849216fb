"""From encoded images to the pixels that a network takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image
from torchvision import transforms

from cautious_monitor.backbones.decoding import decode_image
from cautious_monitor.backbones.prepared import PreparedInputs, prepare_each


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
        # Images are RGB already, and unpickling this step would import open_clip.
        steps = [step for step in steps if type(step).__name__ != "MaybeConvertMode"]
        return cls(transforms.Compose(steps), normalise.mean, normalise.std)

    @classmethod
    def whole(cls, prepare: Callable[[Image.Image], np.ndarray]) -> "Preprocessing":
        """From a function that also normalises, which leaves nothing to do per batch."""
        return cls(prepare, [0], [1 / 255])


@dataclass(frozen=True)
class ProcessorCall:
    """A transformers image processor, with the sizes that replace its own."""

    processor: Any
    sizes: dict[str, dict[str, int]]

    def __call__(self, image: Image.Image) -> np.ndarray:
        pixels = self.processor(image, return_tensors="pt", **self.sizes)["pixel_values"]
        return np.asarray(pixels[0].permute(1, 2, 0))


@dataclass(frozen=True)
class ImagePreparer:
    resize: Callable[[Image.Image], Any]

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        return prepare_each(inputs, self._pixels, "image", np.array)

    def _pixels(self, data: bytes) -> np.ndarray:
        return np.atleast_3d(self.resize(decode_image(data)))
