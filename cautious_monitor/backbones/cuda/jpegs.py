"""Decodes and resizes JPEGs on the card, to the pixels that `Resizing` gives on a CPU."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

from cautious_monitor.arrays import Ints
from cautious_monitor.backbones.cuda.card import Card
from cautious_monitor.backbones.image_preparers import MAX_CARD_PIXELS, MixedImages
from cautious_monitor.backbones.resizing import Axis, Resizing
from cautious_monitor.backbones.runtime import is_out_of_memory

_PIXELS_AT_ONCE = 2 * MAX_CARD_PIXELS
"""They take about 20 bytes each until they are resized."""


class CardDecoder:
    def __init__(self, card: Card, resizing: Resizing) -> None:
        self._card = card
        self._resizing = resizing
        self.rejections = 0
        """How many files the card has failed on, and left to the CPU."""

    def pixels(self, images: MixedImages) -> torch.Tensor:
        """(n, height, width, 3) on the card. Raises InputError if the CPU refuses a file too."""
        return self._card.beside_network(partial(self._pixels, images))

    def _pixels(self, images: MixedImages) -> torch.Tensor:
        parts, order = [], []
        for rows in _within_limit(np.flatnonzero(images.is_jpeg), images.areas):
            by_size: dict[torch.Size, dict[int, torch.Tensor]] = defaultdict(dict)
            for row, decoded in self._decode(images, rows.tolist()).items():
                by_size[decoded.shape][row] = decoded
            for group in by_size.values():
                parts.append(resized(torch.stack(list(group.values())), self._resizing))
                order += list(group)
        if rest := sorted(set(range(len(images))).difference(order)):
            on_cpu = cpu_pixels(images.take(np.array(rest)), self._resizing)
            parts.append(torch.from_numpy(on_cpu).to(self._card.device))
        # In one step, since sending indices waits for the card, and photographs have many sizes.
        return torch.cat(parts)[np.argsort(order + rest).tolist()].contiguous()

    def _decode(self, images: MixedImages, rows: list[int]) -> dict[int, torch.Tensor]:
        """Leaves out the files that the card rejects, which it finds by halving."""
        files = [bytearray(images.data[row].as_buffer()) for row in rows]
        try:
            decoded = self._card.decode(
                [torch.frombuffer(file, dtype=torch.uint8) for file in files]
            )
            return dict(zip(rows, decoded, strict=True))
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
        if len(rows) == 1:
            self.rejections += 1
            return {}
        half = len(rows) // 2
        return self._decode(images, rows[:half]) | self._decode(images, rows[half:])


def _within_limit(rows: Ints, areas: Ints) -> Iterator[Ints]:
    """By area, so that images of one size are resized together."""
    rows = rows[np.argsort(areas[rows], kind="stable")]
    while len(rows):
        fitting = np.cumsum(areas[rows]).searchsorted(_PIXELS_AT_ONCE, "right")
        group, rows = np.split(rows, [max(1, int(fitting))])
        yield group


def resized(decoded: torch.Tensor, resizing: Resizing) -> torch.Tensor:
    """(n, height, width, 3) uint8, from images (n, 3, ...) at their full size."""
    full = decoded.shape[2], decoded.shape[3]
    planes = decoded.float()  # CUDA has no 8-bit resize
    if (reduction := resizing.reduction(full)) > 1:
        # nvJPEG has no reduced decoding. libjpeg's amounts to the mean of each square.
        planes = avg_pool2d(planes, reduction, ceil_mode=True)
    rows, columns = resizing.axes(full, reduction)
    # One direction at a time, since the CPU's resize clips the overshoot at edges in between.
    planes = resizing.interpolate(planes, _unchanged(planes.shape[2]), columns)
    planes = planes[..., columns.kept].clamp(0, 255)
    planes = resizing.interpolate(planes, rows, _unchanged(planes.shape[3]))
    planes = planes[:, :, rows.kept].clamp(0, 255)
    return planes.round_().byte().permute(0, 2, 3, 1)


def _unchanged(length: int) -> Axis:
    return Axis(1, length, slice(None))


def cpu_pixels(images: MixedImages, resizing: Resizing) -> np.ndarray:
    """(n, height, width, 3), without the card."""
    pixels = np.empty((len(images), *resizing.crop, 3), np.uint8)
    for row, (data, is_jpeg) in enumerate(zip(images.data, images.is_jpeg, strict=True)):
        if is_jpeg:
            pixels[row] = resizing(data.as_py())
        else:
            pixels[row] = np.frombuffer(data.as_buffer(), np.uint8).reshape(pixels.shape[1:])
    return pixels
