"""Made-up inputs, for trying a network and for checking a shortcut."""

import io
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

SENTENCE = "A short sentence to begin with."
QUESTION = {"question": "Ready?", "choices": ["yes", "not quite yet"]}

_WORDS = "the a cat dog sat ran on far mat yes no not quite yet is it red blue"


def example_image() -> bytes:
    """Pins of `python:` backbones record its embedding, so it cannot change."""
    ramp = Image.linear_gradient("L")
    return _encoded(Image.merge("RGB", [ramp, ramp.rotate(90), Image.radial_gradient("L")]), "BMP")


def example_photographs(sizes: Iterable[tuple[int, int]], form: str = "JPEG") -> list[bytes]:
    """One of each (height, width), with detail at every scale, as a photograph has."""
    return [_photograph(seed, *size, form) for seed, size in enumerate(sizes)]


@lru_cache(16)
def _photograph(seed: int, height: int, width: int, form: str) -> bytes:
    random = np.random.default_rng(seed)
    patches = Image.fromarray(random.integers(60, 200, (3, 4, 3), np.uint8))
    image = patches.resize((width, height), Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(image, "RGBA")
    for reach in np.geomspace(min(height, width) / 3, 2, 300):
        corners = random.uniform(0, (width, height)) + random.normal(0, reach, (3, 2))
        colour = random.integers(20, 215) + random.integers(-20, 20, 3)
        draw.polygon(corners.ravel().tolist(), (*colour.tolist(), 180))
    grain = random.integers(0, 16, (height, width, 1), np.uint8)
    image = Image.fromarray(np.asarray(image) + grain)
    return _encoded(image, form, quality=90, subsampling=(2, 2, 1, 0)[seed % 4])


def example_texts(count: int, longest_words: int) -> list[str]:
    """The first is the longest."""
    random = np.random.default_rng(0)
    lengths = [longest_words, *random.integers(1, longest_words + 1, count - 1)]
    return [" ".join(random.choice(_WORDS.split(), length)) for length in lengths]


def _encoded(image: Image.Image, form: str, **settings: Any) -> bytes:
    image.save(file := io.BytesIO(), form, **settings)
    return file.getvalue()
