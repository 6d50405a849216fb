import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile

from cautious_monitor.backbones.decoding import decode_image
from cautious_monitor.errors import InputError
from tests.backbones.inputs import encoded, picture

COLOUR = picture(0)
GREY = COLOUR.convert("L")


def with_orientation(image, orientation, form):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image, form, exif=exif, quality=100, subsampling=0)


def sixteen_bit(form, order="<"):
    return encoded(Image.fromarray((np.asarray(GREY, np.uint16) * 257).astype(f"{order}u2")), form)


TWINS = {
    "grey": (encoded(GREY), GREY, 0),
    "grey with alpha": (encoded(GREY.convert("LA")), GREY, 0),
    "palette": (encoded(GREY.convert("P"), "GIF"), GREY, 0),
    "RGBA": (encoded(COLOUR.convert("RGBA")), COLOUR, 0),
    "CMYK TIFF": (encoded(COLOUR.convert("CMYK"), "TIFF"), COLOUR, 0),
    "CMYK JPEG": (encoded(COLOUR.convert("CMYK"), "JPEG", quality=100), COLOUR, 3),
    "16-bit PNG": (sixteen_bit("PNG"), GREY, 0),
    "16-bit PGM": (sixteen_bit("PPM"), GREY, 0),
    "16-bit big-endian TIFF": (sixteen_bit("TIFF", ">"), GREY, 0),
    "float TIFF": (encoded(Image.fromarray(np.asarray(GREY, "f4") / 255), "TIFF"), GREY, 0),
    "turned PNG": (with_orientation(COLOUR.rotate(90, expand=True), 6, "PNG"), COLOUR, 0),
    "turned JPEG": (with_orientation(COLOUR.rotate(-90, expand=True), 8, "JPEG"), COLOUR, 4),
    "turned TIFF": (with_orientation(COLOUR.rotate(90, expand=True), 6, "TIFF"), COLOUR, 0),
    "WebP": (encoded(COLOUR, "WEBP", lossless=True), COLOUR, 0),
}


@pytest.mark.parametrize("name", TWINS)
def test_an_image_decodes_like_its_plain_twin(name):
    data, twin, tolerance = TWINS[name]
    decoded = np.asarray(decode_image(data), int)
    np.testing.assert_allclose(decoded, np.asarray(twin.convert("RGB")), atol=tolerance)


def test_what_lies_under_transparency_does_not_matter():
    for hidden in ((0, 0, 0, 0), (200, 10, 10, 0)):
        assert np.asarray(decode_image(encoded(Image.new("RGBA", (4, 4), hidden)))).min() == 255


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP"])
def test_a_cut_off_image_is_refused(form):
    data = encoded(picture(0, (200, 200)), form)
    with pytest.raises(InputError, match="cut off"):
        decode_image(data[: len(data) * 2 // 3])


def claiming_size(width, height):
    data = encoded(COLOUR)
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(8001, 8000), (11_000, 11_000), (90_000, 90_000), (1, 50_000)])
def test_an_oversized_image_is_refused_from_its_header(size, monkeypatch):
    data, inflated = claiming_size(*size), []
    monkeypatch.setattr(ImageFile.ImageFile, "load", inflated.append)
    with pytest.raises(InputError, match="limit"):
        decode_image(data)
    assert inflated == []


@pytest.mark.parametrize(
    "data", [b"", b"a cat", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9"]
)
def test_other_bytes_are_not_an_image(data):
    with pytest.raises(InputError, match="is not an image"):
        decode_image(data)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(sorted(TWINS)), st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_damage_gives_an_rgb_image_or_a_refusal(name, place, junk):
    data = bytearray(TWINS[name][0])
    data[place : place + len(junk)] = junk
    try:
        image = decode_image(bytes(data))
    except InputError as error:
        assert str(error).startswith(("is ", "has "))
    else:
        assert image.mode == "RGB"
