"""Reads how a model's library preprocesses images, and whether `Resizing` can stand in for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image
from torchvision import transforms

from cautious_monitor.backbones.decoding import decode_image
from cautious_monitor.backbones.examples import example_photographs
from cautious_monitor.backbones.resizing import PIN_NAME, Resizing

_MODES = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}
# Their margins are odd and even, and both shrinking and enlarging are tried.
_TEST_SIZES = ((41, 67), (310, 397), (523, 130), (90, 90))
_ROUNDING_LEVELS = 2.5


@dataclass(frozen=True)
class Preprocessing:
    """Split in two, so that images travel as bytes and are normalised a batch at a time."""

    pixels: Callable[[bytes], np.ndarray]
    """From an encoded image to (height, width, channel) from 0 to 255. It pickles."""
    mean: Sequence[float]
    std: Sequence[float]

    @property
    def pin(self) -> dict[str, str]:
        return {"resizing": PIN_NAME} if isinstance(self.pixels, Resizing) else {}

    @classmethod
    def of_pipeline(cls, pipeline: Any, quick: bool) -> Self:
        """From a torchvision pipeline that ends by making a tensor and normalising it."""
        *steps, _, normalise = pipeline.transforms
        # Images are RGB already, and unpickling this step would import open_clip.
        steps = [step for step in steps if type(step).__name__ != "MaybeConvertMode"]
        resizing = _resizing_of_steps(steps) if quick else None
        return cls(resizing or _Steps(transforms.Compose(steps)), normalise.mean, normalise.std)

    @classmethod
    def of_processor(cls, processor: Any, sizes: dict[str, dict[str, int]], quick: bool) -> Self:
        """From a transformers image processor, with the sizes that replace its own."""
        # It normalises too, which leaves nothing to do for each batch.
        plain = cls(_Processor(processor, sizes), [0], [1 / 255])
        settings = processor.to_dict() | sizes
        if not quick or (resizing := _resizing_of_settings(settings)) is None:
            return plain
        mean, std = 0, 1
        if settings.get("do_normalize"):
            mean, std = settings["image_mean"], settings["image_std"]
        unit = 255 * (settings["rescale_factor"] if settings.get("do_rescale") else 1)
        guess = cls(resizing, *((np.ravel(each) / unit).tolist() for each in (mean, std)))
        # Any model's processor may have steps that its settings do not show.
        return guess if guess._gives(plain.pixels) else plain

    def _gives(self, normalised: Callable[[bytes], np.ndarray]) -> bool:
        for data in example_photographs(_TEST_SIZES, "BMP"):
            levels, expected = self.pixels(data), normalised(data)
            if levels.shape != expected.shape:
                return False
            if np.abs(255 * (expected * self.std + self.mean) - levels).max() > _ROUNDING_LEVELS:
                return False
        return True


@dataclass(frozen=True)
class _Steps:
    steps: transforms.Compose

    def __call__(self, data: bytes) -> np.ndarray:
        return np.atleast_3d(self.steps(decode_image(data)))


@dataclass(frozen=True)
class _Processor:
    processor: Any
    sizes: dict[str, dict[str, int]]

    def __call__(self, data: bytes) -> np.ndarray:
        processed = self.processor(decode_image(data), return_tensors="pt", **self.sizes)
        return np.asarray(processed["pixel_values"][0].permute(1, 2, 0))


def _resizing_of_steps(steps: list[Any]) -> Resizing | None:
    kinds = [type(step) for step in steps]
    if kinds not in ([transforms.Resize], [transforms.Resize, transforms.CenterCrop]):
        return None
    resize, last = steps[0], steps[-1]
    size = resize.size if isinstance(resize.size, int) else tuple(resize.size)
    crop = size if last is resize else tuple(last.size)
    return _checked(size, crop, resize.interpolation.value, rounds_margins=True)


def _resizing_of_settings(settings: dict[str, Any]) -> Resizing | None:
    def edges(name: str) -> Any:
        given = {edge: px for edge, px in dict(settings.get(name) or {}).items() if px}
        if given.keys() == {"height", "width"}:
            return given["height"], given["width"]
        return given["shortest_edge"] if given.keys() == {"shortest_edge"} else None

    size = edges("size") if settings.get("do_resize") else None
    crop = edges("crop_size") if settings.get("do_center_crop") else size
    if isinstance(crop, int) and (share := settings.get("crop_pct")):  # ConvNeXt's and ResNet's
        size, crop = int(crop / share) if crop < 384 else (crop, crop), (crop, crop)
    return _checked(size, crop, _MODES.get(settings.get("resample", -1)), rounds_margins=False)


def _checked(size: Any, crop: Any, mode: Any, rounds_margins: bool) -> Resizing | None:
    """None unless the result has a fixed size and needs no padding."""
    if size is None or not isinstance(crop, tuple) or mode not in _MODES.values():
        return None
    return Resizing(size, crop, mode, rounds_margins) if np.all(np.less_equal(crop, size)) else None
