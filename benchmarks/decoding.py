"""CPU time to decode and resize an image: the quick way, against the model library's own.

    python -m benchmarks.decoding

The library's way is release 1.0's, which its bundles keep. The photographs are scikit-learn's two
samples of 640 × 427, shrunk for the small sizes and continued by mirroring for the large ones, so
that every size has a photograph's detail. JPEGs have quality 90.
"""

import argparse
import io
import time

import numpy as np
import open_clip
import pyarrow as pa
import timm
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

from cautious_monitor.backbones.image_preparers import ImagePreparer
from cautious_monitor.backbones.preprocessing import Preprocessing

# Each one's width, height and format, and the copies of each photograph in a round.
CASES = [
    (500, 375, "JPEG", 16),
    (1600, 1200, "JPEG", 3),
    (4000, 3000, "JPEG", 1),
    (500, 375, "PNG", 4),
    (32, 32, "PNG", 32),
]


def photographs(width: int, height: int, form: str) -> list[bytes]:
    files = []
    for levels in load_sample_images().images:
        missing = [(0, max(0, height - levels.shape[0])), (0, max(0, width - levels.shape[1]))]
        image = Image.fromarray(np.pad(levels, [*missing, (0, 0)], "symmetric"))
        ImageOps.fit(image, (width, height)).save(file := io.BytesIO(), form, quality=90)
        files.append(file.getvalue())
    return files


def cpu_seconds(preparer: ImagePreparer, inputs: pa.Array) -> float:
    started = time.process_time()
    prepared = preparer.prepare(inputs)
    assert not prepared.refusals
    return (time.process_time() - started) / len(inputs)


def measure(name: str, pipeline, cases: list, rounds: int) -> None:
    ways = [ImagePreparer(Preprocessing.of_pipeline(pipeline, q).pixels) for q in (False, True)]
    for width, height, form, copies in cases:
        inputs = pa.array(photographs(width, height, form) * copies)
        # Rounds alternate, so that both sides meet the same noise.
        seconds = np.array([[cpu_seconds(way, inputs) for way in ways] for _ in range(rounds)])
        plain, quick = 1000 * np.median(seconds, axis=0)
        low, ratio, high = np.quantile(seconds[:, 0] / seconds[:, 1], [0.25, 0.5, 0.75])
        print(
            f"{name}, {width} × {height} {form}: {plain:.2f} ms, and {quick:.2f} the quick way; "
            f"{ratio:.2f}× (quartiles {low:.2f} and {high:.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    resnet = timm.data.resolve_data_config(timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict())
    measure("ViT-B/32", open_clip.image_transform(224, is_train=False), CASES, rounds)
    measure("ResNet-18", timm.data.create_transform(**resnet), CASES[:2], rounds)
    small = timm.data.create_transform(**resnet | {"input_size": (3, 32, 32)})
    measure("ResNet-18 at 32 px", small, CASES[-1:], rounds)


if __name__ == "__main__":
    main()
