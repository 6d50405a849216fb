"""Decodes bytes to an upright 8-bit RGB image, or raises an InputError that says why not."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from cautious_monitor.errors import InputError

MAX_PIXELS = 64_000_000
"""Room for a 60-megapixel photograph, which takes 256 MB to decode."""
MAX_ASPECT_RATIO = 64
"""Models scale the short side up, so a thin strip of a few bytes could take gigabytes."""

# Pillow knows dozens more, among them EPS, which it hands to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
# The EXIF orientations for which turning an image upright does each of these.
_SIDEWAYS, _ROWS_REVERSED, _COLUMNS_REVERSED = (5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7)

# Our own limit is lower, and refuses such an image with a message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Reduced(NamedTuple):
    image: Image.Image
    full: tuple[int, int]
    """The upright (height, width) before it was reduced."""
    factor: int
    origin: tuple[float, float]
    """Where the full image starts in it, as (top, left). Its edge pixels may be part padding."""


def decode_image(data: bytes) -> Image.Image:
    return decode_reduced(data, lambda full: 1).image


def decode_reduced(data: bytes, reduction: Callable[[tuple[int, int]], int]) -> Reduced:
    """A JPEG's sides are divided by the `reduction` for its size: 1, 2, 4 or 8."""
    try:
        image = _open(data)
        width, height = image.size
        factor = reduction((height, width))
        if factor > 1 and not image.draft(None, (width // factor, height // factor)):
            factor = 1
        image.load()
        orientation = 1
        with suppress(Exception):  # damaged metadata is no reason to refuse an image
            orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
            ImageOps.exif_transpose(image, in_place=True)
        if factor == 1:
            return Reduced(_as_rgb(image), (image.height, image.width), 1, (0, 0))
        if orientation in _SIDEWAYS:
            height, width = width, height
        top = image.height - height / factor if orientation in _ROWS_REVERSED else 0
        left = image.width - width / factor if orientation in _COLUMNS_REVERSED else 0
        return Reduced(_as_rgb(image), (height, width), factor, (top, left))
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"has more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"is not an image in one of {', '.join(_FORMATS)}") from error
    except Exception as error:  # on damaged data, Pillow's decoders raise a dozen types
        raise InputError(f"is damaged or cut off ({error})") from error


def pixel_count(data: bytes) -> int:
    """From 1 to MAX_PIXELS. An image that will be refused counts as 1."""
    with suppress(Exception):
        width, height = _open(data).size
        return max(1, width * height)
    return 1


def _open(data: bytes) -> Image.Image:
    """Reads only the header."""
    Image.init()
    image = Image.open(io.BytesIO(data), formats=[form for form in _FORMATS if form in Image.OPEN])
    check_size(*image.size)
    return image


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"is {width} × {height}, over the limit of {MAX_PIXELS:,} pixels")
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise InputError(f"is {width} × {height}, thinner than the limit of {MAX_ASPECT_RATIO}:1")


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255, which leaves it white.
        levels = np.asarray(image).clip(0, 65_535).astype(np.uint32)
        image = Image.fromarray(((levels + 128) // 257).astype(np.uint8))
    elif image.mode == "F" and np.asarray(image).max() <= 1:
        image = image.point(lambda level: level * 255 + 0.5)
    if image.has_transparency_data:
        # What is stored under a transparent pixel is arbitrary; a viewer shows white.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
