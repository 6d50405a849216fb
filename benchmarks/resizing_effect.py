"""What other pixels do to ResNet-18's embeddings, its accuracy and the share that is flagged.

    python -m benchmarks.resizing_effect IMAGENET_SAMPLE.parquet

First the quick way of resizing is compared with the library's, at a size to which these images of
224 pixels are reduced as they are decoded. Then a bundle fitted on a CPU's pixels scores those of
simulated cards, beside what the check at start-up sees of each. No GPU is used.
"""

import argparse
import io
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from PIL import Image

import cautious_monitor
from cautious_monitor.backbones import BackboneOptions, load_backbone
from cautious_monitor.backbones.cuda import jpeg_checks, jpegs
from cautious_monitor.backbones.cuda.checks import EMBEDDING_TOLERANCE, relative_gaps
from cautious_monitor.backbones.examples import example_photographs

ALPHA = 0.05
SPLITS = 10
REDUCED_SIZE, UNREDUCED_SIZE = 53, 128


def on_card(data: bytes, resizing, coarse=False, noise=0.0, blur=0.0) -> np.ndarray:
    """`coarse` is libjpeg's rough IDCT, with colours that are not interpolated."""
    image = Image.open(io.BytesIO(data))
    image.decoderconfig = (1, int(coarse))
    planes = torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)[None].float()
    planes = planes.lerp(torch.nn.functional.avg_pool2d(planes, 3, 1, 1, False, False), blur)
    pixels = jpegs.resized(planes, resizing)[0]
    return (pixels + noise * torch.randn(pixels.shape)).round().clamp(0, 255).byte().numpy()


CARDS = {
    "the same decoder": on_card,
    "a coarse decoder": partial(on_card, coarse=True),
    "slight noise": partial(on_card, noise=1.5),
    "noise": partial(on_card, noise=4),
    "slight blur": partial(on_card, blur=0.3),
    "blur": partial(on_card, blur=1.0),
}


def load(size: int, quick: bool = True):
    options = BackboneOptions("cpu", "fp32", image_size=size, quick_resizing=quick)
    return load_backbone("timm:resnet18.a1_in1k", options)


@torch.inference_mode()
def run(backbone, pixels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    outputs = map(backbone._forward, torch.from_numpy(np.array(pixels)).split(16))
    embeddings, logits = map(torch.cat, zip(*outputs, strict=True))
    return embeddings.numpy(), logits.double().softmax(1).numpy()


def report(reference, others: dict, labels: np.ndarray) -> None:
    """Each half of the images is scored by a bundle fitted on the other half of `reference`."""
    flagged = {name: [] for name in others}
    for seed in range(SPLITS):
        fitted, scored = np.array_split(np.random.default_rng(seed).permutation(len(labels)), 2)
        columns = (column[fitted] for column in (*reference, labels))
        bundle = cautious_monitor.fit(*columns, alpha=ALPHA)
        for name, (embeddings, probabilities) in others.items():
            scores = bundle.score(embeddings[scored], probabilities[scored])
            flagged[name].append(np.mean(scores.p_value < ALPHA))
    for name, (embeddings, probabilities) in others.items():
        print(
            f"  {name}: moved {np.median(relative_gaps(reference[0], embeddings)):.1%}, "
            f"accuracy {np.mean(probabilities.argmax(1) == labels):.1%}, "
            f"flagged {np.mean(flagged[name]):.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path, help="Parquet with JPEGs and their ImageNet labels")
    table = pq.read_table(parser.parse_args().images)
    files, labels = table["image"].to_pylist(), table["label"].to_numpy()
    torch.manual_seed(0)

    ways = {}
    for name, quick in (("the library's resizing", False), ("the quick resizing", True)):
        backbone = load(REDUCED_SIZE, quick)
        ways[name] = run(backbone, list(map(backbone._pixels, files)))
    for name, reference in ways.items():
        print(f"Fitted on {name}, at {REDUCED_SIZE} px:")
        report(reference, ways, labels)

    backbone = load(UNREDUCED_SIZE)
    resizing, examples = backbone._pixels, example_photographs(jpeg_checks.CHECKED_SIZES)
    plain = list(map(resizing, examples))
    cards = {"the CPU": (reference := run(backbone, list(map(resizing, files))))}
    for name, card in CARDS.items():
        pixels = [card(data, resizing) for data in examples]
        levels = np.abs(np.subtract(pixels, plain, dtype=int)).mean(axis=(1, 2, 3)).max()
        moved = np.median(relative_gaps(run(backbone, plain)[0], run(backbone, pixels)[0]))
        passes = levels <= jpeg_checks.LEVEL_TOLERANCE and moved <= EMBEDDING_TOLERANCE
        seen = (
            f"{'passes' if passes else 'fails'} the check, at {levels:.1f} levels and {moved:.1%}"
        )
        cards[f"{name} ({seen})"] = run(backbone, [card(data, resizing) for data in files])
    print(f"Fitted on the CPU's pixels, at {UNREDUCED_SIZE} px:")
    report(reference, cards, labels)


if __name__ == "__main__":
    main()
