"""The quick way from an encoded image to a network's pixels. A pin names it, so it cannot change.

A large JPEG is decoded at a half, a quarter or an eighth of its size. The result is resized in
8 bits with antialiasing, which agrees with Pillow's resize to within rounding, and then cropped.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from cautious_monitor.backbones.decoding import decode_reduced
from cautious_monitor.backbones.plain_jpegs import as_image, plain_jpeg

PIN_NAME = "reduced-uint8"
# Reduced decoding averages squares of pixels, which aliases unless the resize halves it again.
_LEAST_SHRINK = 2
# Below this many pixels, calling torch costs more than Pillow's slower resize.
_FEW_PIXELS = 64 * 64


class Axis(NamedTuple):
    """What becomes of an image's rows, or of its columns."""

    scale: float
    """From the decoded size, whose last pixel may lie partly outside the full image."""
    length: int
    """How much of the resized axis is computed."""
    kept: slice


@dataclass(frozen=True)
class Resizing:
    """A resize and a centre crop. Every pair is (height, width)."""

    size: int | tuple[int, int]
    """One number is the shorter side."""
    crop: tuple[int, int]
    mode: str
    """bilinear or bicubic."""
    rounds_margins: bool
    """torchvision rounds an odd margin's half, where transformers takes its floor."""

    def __call__(self, data: bytes) -> np.ndarray:
        """(height, width, 3) uint8."""
        jpeg = plain_jpeg(data)
        if jpeg and self.reduction(jpeg.size) == 1 and not self._is_for_pillow(jpeg.size):
            levels = jpeg.decode()
            if levels is not None:
                return self._resized_by_torch(levels, jpeg.size, 1)
        image, full, reduction, (top, left) = decode_reduced(data, self.reduction)
        # Only Pillow can start part of the way into a pixel.
        if top == left == 0 and (reduction > 1 or not self._is_for_pillow(full)):
            return self._resized_by_torch(np.array(image), full, reduction)
        box = left, top, left + full[1] / reduction, top + full[0] / reduction
        image = image.resize(self._resized(full)[::-1], Image.Resampling[self.mode.upper()], box)
        rows, columns = self.axes(full, 1)
        return np.asarray(image)[rows.kept, columns.kept]

    def reduction(self, full: tuple[int, int]) -> int:
        """What a JPEG's sides are divided by as it is decoded, whichever way up it is."""
        longest = self.size if isinstance(self.size, int) else max(self.size)
        room = min(full) / (_LEAST_SHRINK * longest)
        return 8 if room >= 8 else 4 if room >= 4 else 2 if room >= 2 else 1

    def axes(self, full: tuple[int, int], reduction: int) -> tuple[Axis, Axis]:
        def axis(old: int, new: int, kept: int) -> Axis:
            start = round((new - kept) / 2) if self.rounds_margins else (new - kept) // 2
            # What lies past the crop is left out, but torch skips an axis that keeps its length.
            length = start + kept if new < old else new
            return Axis(new * reduction / old, length, slice(start, start + kept))

        rows, columns = map(axis, full, self._resized(full), self.crop)
        return rows, columns

    def interpolate(self, planes: torch.Tensor, rows: Axis, columns: Axis) -> torch.Tensor:
        """As `torch.nn.functional.interpolate`, which cannot be given both sizes and scales."""
        resize = getattr(torch.ops.aten, f"_upsample_{self.mode}2d_aa").default
        resized: torch.Tensor = resize(
            planes, (rows.length, columns.length), False, rows.scale, columns.scale
        )
        return resized

    def _resized(self, full: tuple[int, int]) -> tuple[int, int]:
        if not isinstance(self.size, int):
            return self.size
        shorter = min(full)
        return int(self.size * full[0] / shorter), int(self.size * full[1] / shorter)

    def _is_for_pillow(self, full: tuple[int, int]) -> bool:
        resized = self._resized(full)
        return resized == full or max(math.prod(full), math.prod(resized)) <= _FEW_PIXELS

    def _resized_by_torch(
        self, levels: np.ndarray, full: tuple[int, int], reduction: int
    ) -> np.ndarray:
        rows, columns = self.axes(full, reduction)
        planes = torch.from_numpy(levels.reshape(1, *levels.shape).transpose(0, 3, 1, 2))
        levels = self.interpolate(planes, rows, columns).numpy()[0].transpose(1, 2, 0)[rows.kept]
        if levels.shape[2] == 4:  # Pillow drops the padding six times as fast as NumPy
            packed = as_image(np.ascontiguousarray(levels)).tobytes("raw", "RGB")
            levels = np.frombuffer(packed, np.uint8).reshape(*levels.shape[:2], 3)
        return levels[:, columns.kept]
