"""Encoded images to pixels, or past the CPU if they are JPEGs that a card is to decode."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Bools, Ints
from cautious_monitor.backbones.plain_jpegs import plain_jpeg
from cautious_monitor.backbones.prepared import PreparedInputs, Sliceable, prepare_each

MAX_CARD_PIXELS = 16_000_000
"""A card has no reduced decoding, so it would hold a larger image whole, and in floats."""
# Squashing a thinner one can take more shared memory than CUDA's resize is allowed.
_MAX_CARD_ASPECT_RATIO = 4


@dataclass(frozen=True)
class ImagePreparer:
    """Gives one array, (n, height, width, channel)."""

    pixels: Callable[[bytes], np.ndarray]

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        return prepare_each(inputs, self.pixels, "image", np.array)


@dataclass(frozen=True)
class MixedImages(Sliceable):
    data: pa.Array
    """(n,) A JPEG file, or the bytes of the finished pixels."""
    areas: Ints
    """(n,) How many pixels the JPEG has, or 0 for finished ones."""

    @property
    def is_jpeg(self) -> Bools:
        return self.areas > 0


@dataclass(frozen=True)
class MixedPreparer:
    """Gives `MixedImages`, in which a share of the plain JPEGs is left for the card."""

    pixels: Callable[[bytes], np.ndarray]
    share: float

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        return prepare_each(inputs, self._convert, "image", _joined)

    def _convert(self, data: bytes) -> tuple[bytes, int]:
        # Chosen by content, so that a repeated image meets the same decoder.
        if zlib.crc32(data) < self.share * 2**32 and (jpeg := plain_jpeg(data)):
            area = math.prod(jpeg.size)
            is_thin = max(jpeg.size) > _MAX_CARD_ASPECT_RATIO * min(jpeg.size)
            if area <= MAX_CARD_PIXELS and not is_thin and jpeg.is_whole():
                return data, area
        return self.pixels(data).tobytes(), 0


def _joined(converted: list[tuple[bytes, int]]) -> MixedImages:
    data = pa.array([data for data, _ in converted], pa.large_binary())
    return MixedImages(data, np.array([area for _, area in converted], int))
