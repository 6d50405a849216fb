"""The commonest kind of JPEG, which needs none of the care that `decoding` takes.

It is upright, within the limits, baseline, and grey or YCbCr. Pillow's handling of any image costs
a tenth as much as decoding and resizing a photograph of 500 pixels, and a card takes only these.
"""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from cautious_monitor.backbones.decoding import check_size

_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _START_OF_SCAN, _EXIF_OR_XMP, _ADOBE = 0xFFC0, 0xFFDA, 0xFFE1, 0xFFEE
# Tables, the restart interval, comments and applications' data. libjpeg reads each to exactly its
# stated length, and so finds the same frame as we do.
_OTHER_MARKERS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}
_MOST_SEGMENTS = 64
# Their number, then each one's id, sampling and table: grey, or 4:4:4, 4:2:2 or 4:2:0.
_USUAL_COMPONENTS = re.compile(rb"\x01\x01\x11.|\x03\x01[\x11\x21\x22].\x02\x11.\x03\x11.", re.S)
# In a scan, 0xFF is followed by a zero or by a restart marker. Anything else ends the scan.
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7]")


@dataclass(frozen=True)
class PlainJpeg:
    data: bytes
    size: tuple[int, int]
    """(height, width)"""
    scan_start: int

    def is_whole(self) -> bool:
        """Whether its first scan runs to the end of the image. nvJPEG may not notice if not."""
        end = _END_OF_SCAN.search(self.data, self.scan_start)
        return end is not None and end[0] == _END_OF_IMAGE

    def decode(self) -> np.ndarray | None:
        """(height, width, 4), in which the last channel is padding. None if it is damaged."""
        levels = np.empty((*self.size, 4), np.uint8)
        image = as_image(levels)
        with suppress(ValueError):
            image.frombytes(self.data, "jpeg", "RGB", "")
            if image.readonly:  # it is still a view of the array, and not a copy
                return levels
        return None


def as_image(levels: np.ndarray) -> Image.Image:
    """A view of a contiguous (height, width, 4) array."""
    return Image.frombuffer("RGBX", (levels.shape[1], levels.shape[0]), levels, "raw", "RGBX", 0, 1)


def plain_jpeg(data: bytes) -> PlainJpeg | None:
    """Reads only the header. None for anything else, of which `decoding` will say what is wrong."""
    with suppress(Exception):  # on damaged EXIF data, Pillow raises a dozen types
        return _read_header(data) if data.startswith(_START_OF_IMAGE) else None
    return None


def _read_header(data: bytes) -> PlainJpeg | None:
    end, size = len(_START_OF_IMAGE), None
    for _ in range(_MOST_SEGMENTS):
        marker, length = struct.unpack_from(">HH", data, end)
        body, end = data[end + 4 : end + 2 + length], end + 2 + length
        if length < 2:
            break
        if marker == _START_OF_SCAN:
            return PlainJpeg(data, size, end) if size else None
        if marker == _BASELINE_FRAME and size is None:
            bits, height, width = struct.unpack_from(">BHH", body)
            if bits != 8 or not height * width or not _USUAL_COMPONENTS.fullmatch(body, 5):
                break
            check_size(width, height)
            size = height, width
        elif marker not in _OTHER_MARKERS or _changes_pixels(marker, body):
            break
    return None


def _changes_pixels(marker: int, body: bytes) -> bool:
    if marker == _ADOBE:
        return body[11] != 1  # the colours are not YCbCr
    if marker == _EXIF_OR_XMP and body.startswith(b"Exif\0\0"):
        (exif := Image.Exif()).load(body)
        return bool(exif.get(ExifTags.Base.Orientation, 1) != 1)
    return marker == _EXIF_OR_XMP and b"tiff:Orientation" in body
