"""Made-up models, each with labelled inputs that are all different."""

import io
import itertools
import string
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from sklearn.datasets import load_sample_images

from cautious_monitor.arrays import Ints
from cautious_monitor.records import RawInput

_CLASSES = 4
_SIZES = ((500, 375), (500, 375), (500, 333), (375, 500))
_JPEG_QUALITY = 95
_GRAIN_LEVELS = 10
_WORDS = 10_000
_LEAST_WORDS, _MOST_WORDS = 6, 24


@dataclass(frozen=True)
class Workload:
    spec: str
    field: RawInput
    inputs: pa.Array
    labels: Ints
    description: str


def images(folder: Path, count: int) -> Workload:
    from cautious_monitor.backbones.random_models import save_clip

    originals = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    labels = np.random.default_rng(0).integers(_CLASSES, size=count)
    with ThreadPoolExecutor() as threads:
        files = pa.array(threads.map(partial(_photograph, originals), range(count), labels))
    about = f"ViT-B/32 on 500 px JPEGs of {files.nbytes / count / 1000:.0f} kB"
    return Workload(save_clip(folder), "image", files, labels, about)


def _photograph(originals: list[Image.Image], seed: int, label: int) -> bytes:
    """A tinted crop. Its class says which original it is from, and whether it is upside down."""
    random, original = np.random.default_rng([1, seed]), originals[label % 2]
    size = _SIZES[seed % len(_SIZES)]
    extent = np.multiply(size, np.divide(original.size, size).min() * random.uniform(0.6, 1))
    corner = random.uniform(0, original.size - extent)
    crop = original.resize(size, Image.Resampling.BILINEAR, (*corner, *corner + extent))
    tints = random.uniform(0.6, 1 - _GRAIN_LEVELS / 255, (3, 1))
    pixels = np.asarray(crop.point((tints * np.arange(256)).astype(int).ravel().tolist()))
    # Enlarging smooths the crop, and grain gives the decoder a real photograph's work again.
    pixels = pixels + random.integers(_GRAIN_LEVELS, size=pixels.shape, dtype=np.uint8)
    image = Image.fromarray(pixels).rotate(180 * (label // 2))
    image.save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()


def texts(folder: Path, count: int) -> Workload:
    """Each class has common words of its own. One word in five takes two tokens."""
    from cautious_monitor.backbones.random_models import save_text_encoder

    random = np.random.default_rng(0)
    syllables = list(map("".join, itertools.product("bdfgklmnprstvz", "aeiou")))
    stems = {"".join(random.choice(syllables, random.integers(2, 4))) for _ in range(_WORDS)}
    known = random.permutation(sorted(stems)).tolist()
    words = np.array([stem + "x" * (place % 5 == 0) for place, stem in enumerate(known)])
    labels = random.integers(_CLASSES, size=count)

    def sentence(label: int) -> str:
        ranks = len(words) ** random.random(random.integers(_LEAST_WORDS, _MOST_WORDS + 1))
        return " ".join(words[(ranks.astype(int) + 5 * label) % len(words)]).capitalize() + "."

    pieces = [".", *known, *(f"##{letter}" for letter in string.ascii_lowercase)]
    about = f"MiniLM-L6 on texts of {_LEAST_WORDS} to {_MOST_WORDS} words"
    sentences = pa.array(map(sentence, labels))
    return Workload(save_text_encoder(folder, pieces), "text", sentences, labels, about)


WORKLOADS: dict[str, Callable[[Path, int], Workload]] = {"Images": images, "Texts": texts}
