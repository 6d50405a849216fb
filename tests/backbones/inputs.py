"""Inputs to embed, and short ways to do it."""

import io

import numpy as np
import pyarrow as pa
from PIL import Image

from cautious_monitor.backbones import BackboneOptions, load_backbone


def picture(seed, size=(48, 40)):
    """Smooth, so that it survives JPEG."""
    blobs = np.random.default_rng(seed).integers(256, size=(3, 4, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def encoded(image, form="PNG", **settings):
    image.save(buffer := io.BytesIO(), form, **settings)
    return buffer.getvalue()


def load(spec, **options):
    defaults = {"device": "cpu", "precision": "fp32", "threads": 1}
    return load_backbone(spec, BackboneOptions(**defaults | options))


def embed(backbone, values):
    """In input order, with none refused."""
    values = [encoded(value) if isinstance(value, Image.Image) else value for value in values]
    embedded, refusals = backbone.embed(pa.array(values))
    assert refusals == []
    return embedded.take(embedded.rows.argsort())


def cosines(first, second):
    first, second = np.asarray(first), np.asarray(second)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / lengths
