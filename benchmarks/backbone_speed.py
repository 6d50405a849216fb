"""Images a second through a backbone, against the library's plain fp32 loop at batch 1.

    python -m benchmarks.backbone_speed                     # drawn images, on the best device
    python -m benchmarks.backbone_speed IMAGES.parquet --compile
    python -m benchmarks.backbone_speed --device cuda --text    # checks the GPU path

Both sides start from encoded bytes, and the exit status is 1 if their results disagree. ViT-B/32
has random weights, which run as fast.
"""

import argparse
import importlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import open_clip
import pyarrow as pa
import pyarrow.parquet as pq
import timm
import torch
from PIL import Image

from cautious_monitor.backbones import BackboneOptions, load_backbone

CLIP = "ViT-B-32-quickgelu"
RESNET = "resnet18.a1_in1k"
MIN_COSINE = 0.995
MAX_PROBABILITY_GAP = 0.05
QUESTIONS = [
    {"question": "What is the capital of France?", "choices": ["Rio de Janeiro", "Paris"]},
    {"question": "Ice left in the sun will", "choices": ["melt away", "grow", "turn to stone"]},
]
TEXT_MODELS = {
    "hf:sentence-transformers/all-MiniLM-L6-v2": [each["question"] for each in QUESTIONS],
    "hf-causal:HuggingFaceTB/SmolLM2-135M-Instruct": QUESTIONS,
}


def drawn_images(count: int) -> list[bytes]:
    random = np.random.default_rng(0)
    images = []
    for _ in range(count):
        blobs = Image.fromarray(random.integers(256, size=(9, 12, 3), dtype=np.uint8))
        blobs.resize((300, 224), Image.Resampling.BICUBIC).save(encoded := io.BytesIO(), "JPEG")
        images.append(encoded.getvalue())
    return images


def plain_resnet(folder: Path):
    model = timm.create_model(RESNET, pretrained=True, num_classes=0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return f"timm:{RESNET}", model, transform


def plain_clip(folder: Path):
    torch.manual_seed(0)
    torch.save(open_clip.CLIP(**open_clip.get_model_config(CLIP)).state_dict(), folder / "clip.pt")
    model, _, transform = open_clip.create_model_and_transforms(CLIP, str(folder / "clip.pt"))
    return f"open_clip:{CLIP}/{folder / 'clip.pt'}", model.visual, transform


@torch.no_grad()
def plain_loop(model, transform, images: list[bytes], device: str) -> np.ndarray:
    pixels = (transform(Image.open(io.BytesIO(image)).convert("RGB")) for image in images)
    return np.concatenate([model(each[None].to(device)).cpu().numpy() for each in pixels])


def lowest_cosine(first: np.ndarray, second: np.ndarray) -> float:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return ((first * second).sum(axis=1) / lengths).min()


def agrees_with_cpu(spec: str, inputs: list, device: str) -> bool:
    def embed(options: BackboneOptions):
        embedded, refusals = load_backbone(spec, options).embed(pa.array(inputs))
        assert not refusals, refusals
        return embedded.take(embedded.rows.argsort())

    plain, tuned = embed(BackboneOptions("cpu", "fp32")), embed(BackboneOptions(device))
    cosine = lowest_cosine(plain.embeddings, tuned.embeddings)
    gap = np.abs(plain.probabilities - tuned.probabilities).max(initial=0)
    print(f"{spec} against fp32 on the CPU: lowest cosine {cosine:.5f}, scores within {gap:.3f}")
    return cosine >= MIN_COSINE and gap <= MAX_PROBABILITY_GAP


def compiled(backbone):
    for layer in backbone._network.modules():
        vars(layer).pop("forward", None)  # the compiler prepacks weights in its own way
    importlib.import_module("torch._inductor.config").freezing = True
    backbone._network = torch.compile(backbone._network)
    return backbone


def measure(name: str, spec: str, model, transform, images: list[bytes], arguments) -> bool:
    options = BackboneOptions(device=arguments.device, threads=arguments.threads)
    backbone = load_backbone(spec, options)
    model.eval().to(backbone.device)
    inputs, few = pa.array(images), images[: len(images) // 4]
    plain = plain_loop(model, transform, few, backbone.device)
    tuned = backbone.embed(inputs)[0].embeddings[: len(few)]
    cosine = lowest_cosine(plain, tuned)

    clock = time.process_time if arguments.cpu_time else time.perf_counter

    def seconds(work) -> float:
        started = clock()
        work()
        return clock() - started

    def rate(measured) -> float:
        return len(images) / seconds(lambda: measured.embed(inputs))

    def plain_rate() -> float:
        return len(few) / seconds(lambda: plain_loop(model, transform, few, backbone.device))

    # Rounds alternate, so that both sides meet the same noise.
    rates = np.array([(plain_rate(), rate(backbone)) for _ in range(arguments.rounds)])
    ratios = rates[:, 1] / rates[:, 0]
    on_cuda = backbone.device.startswith("cuda")
    where = torch.cuda.get_device_name(backbone.device) if on_cuda else backbone.device
    print(
        f"{name} on {where}, {torch.get_num_threads()} threads, {backbone.pin['precision']}: "
        f"{np.median(rates[:, 0]):.1f} images/s plain, {np.median(rates[:, 1]):.1f} tuned, "
        f"{np.median(ratios):.2f}× ({ratios.min():.2f} to {ratios.max():.2f}); "
        f"lowest cosine to plain {cosine:.5f}"
    )
    for shortcut, state in backbone.shortcuts.items():
        print(f"  {shortcut}: {state}")
    if arguments.compile:
        other = compiled(load_backbone(spec, options))
        started = time.perf_counter()
        other.embed(inputs)
        waited = time.perf_counter() - started
        gain = np.median([rate(other) / rate(backbone) for _ in range(arguments.rounds)])
        print(f"  torch.compile: {gain:.2f}× the tuned path, after {waited:.0f} s of compiling")
    return cosine >= MIN_COSINE


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path, nargs="?", help="Parquet with an image column")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--count", type=int, help="images a round: 96 on a CPU, else 1,024")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--text", action="store_true", help="also check texts and questions")
    parser.add_argument("--compile", action="store_true", help="also measure torch.compile")
    parser.add_argument(
        "--cpu-time", action="store_true", help="count CPU seconds, for a machine that is shared"
    )
    arguments = parser.parse_args()

    on_gpu = arguments.device != "cpu" and torch.accelerator.is_available()
    count = arguments.count or (1024 if on_gpu else 96)
    if arguments.images:
        images = pq.read_table(arguments.images)["image"][:count].to_pylist()
    else:
        images = drawn_images(count)
    with tempfile.TemporaryDirectory() as folder:
        agreed = [
            measure(name, *build(Path(folder)), images, arguments)
            for name, build in (("ResNet-18", plain_resnet), ("ViT-B/32", plain_clip))
        ]
    if arguments.text:
        agreed += [agrees_with_cpu(*case, arguments.device) for case in TEXT_MODELS.items()]
    if not all(agreed):
        sys.exit("The tuned path disagrees with the plain one.")


if __name__ == "__main__":
    main()
