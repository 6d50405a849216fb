"""A stand-in for a GPU: a backbone whose preparing is real, and whose network only sleeps.

STAND_IN_SECONDS is its time for a batch, however small.
"""

import io
import os
import time

import numpy as np
import pyarrow as pa
from PIL import Image

SPEC = "python:testing.stand_in:Device"
SIDE = 224


def prepare(image):
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


class Device:
    raw_input = "image"
    prepare = staticmethod(prepare)

    def __call__(self, pixels):
        time.sleep(float(os.environ.get("STAND_IN_SECONDS", 0)))
        embeddings = np.asarray(pixels)[:, 8::18, 8::18].reshape(len(pixels), -1) / np.float32(255)
        return embeddings, embeddings[:, :3]


def prepare_quickly(image):
    """With torch's 8-bit resize, as the built-in backbones do. Importing it takes seconds."""
    import torch

    planes = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(planes, (SIDE, SIDE), mode="bilinear", antialias=True)
    return resized[0].permute(1, 2, 0).numpy()


class QuickDevice(Device):
    prepare = staticmethod(prepare_quickly)


def jpeg(levels):
    Image.fromarray(levels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def photographs(count, seed, width=500, height=375):
    """JPEGs of different parts of scikit-learn's two photographs."""
    from sklearn.datasets import load_sample_images  # slow, and a preparer imports this module

    rng, samples, files = np.random.default_rng(seed), load_sample_images().images, []
    for number in range(count):
        whole = samples[number % 2]
        top, left = rng.integers(0, np.subtract(whole.shape[:2], (height, width)))
        files.append(jpeg(whole[top : top + height, left : left + width]))
    return pa.array(files)
