"""Raw images over HTTP against the bare batched backbone, and the scorer's memory meanwhile.

    python -m benchmarks.backbone_serving IMAGES.parquet

One scorer with one thread serves ResNet-18, and the bare backbone has one thread too. Requests are
Arrow batches on two connections. The file needs `image` and `label`.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from cautious_monitor import load
from cautious_monitor.backbones import BackboneOptions, load_pinned
from testing.command import succeed
from testing.server import Server

SPEC = "timm:resnet18.a1_in1k"
REQUEST_IMAGES = 64
ROUND_IMAGES = 512


def send(server: Server, images: pa.Table, sizes: list[int]) -> None:
    def post(start: int, size: int) -> None:
        rows = images.take(np.arange(start, start + size) % len(images))
        assert not any(result["error"] for result in server.results("model", "predictions", rows))

    with ThreadPoolExecutor(2) as connections:
        list(connections.map(post, np.cumsum([0, *sizes]).tolist(), sizes))


def rates(work, processes: list[psutil.Process]) -> np.ndarray:
    """Images a second, and images for each second of these processes' CPU time."""

    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), sum(sum(p.cpu_times()[:2]) for p in processes)])

    started = clocks()
    work()
    return ROUND_IMAGES / (clocks() - started)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--total", type=int, default=10_000, help="images for the memory figure")
    arguments = parser.parse_args()
    table = pq.read_table(arguments.images)[:ROUND_IMAGES]
    images = table.select(["image"]).take(np.arange(ROUND_IMAGES) % len(table))

    with tempfile.TemporaryDirectory() as folder:
        reference, bundle = Path(folder, "reference.parquet"), Path(folder, "model")
        pq.write_table(table, reference)
        succeed("fit", reference, "--out", bundle, "--backbone", SPEC)
        backbone = load_pinned(load(bundle).backbone, BackboneOptions(threads=1))
        backbone.warm_up()
        inputs = images["image"].combine_chunks()
        with Server(folder, bundle, config="[scorers]\nmax = 1\ncpus = 1") as server:
            processes = [psutil.Process(server.process.pid), *server.descendants()]
            (scorer,) = (p for p in processes if "ScorerActor" in " ".join(p.cmdline()))
            sizes = [REQUEST_IMAGES] * (ROUND_IMAGES // REQUEST_IMAGES)
            sent, memory, bare, served = 0, {}, [], []
            for _ in range(arguments.rounds):
                bare.append(rates(lambda: backbone.embed(inputs), [psutil.Process()]))
                served.append(rates(lambda: send(server, images, sizes), processes))
                memory[sent := sent + ROUND_IMAGES] = scorer.memory_info().rss
            # Each new batch size makes oneDNN build and keep other kernels.
            random = np.random.default_rng(0)
            while sent < arguments.total:
                send(server, images, sizes := random.integers(1, 65, 16).tolist())
                memory[sent := sent + sum(sizes)] = scorer.memory_info().rss

    ratios = np.array(served) / np.array(bare)
    for column, unit in enumerate(("a second", "a CPU second")):
        print(
            f"Images {unit}: {np.median(bare, axis=0)[column]:.1f} bare, "
            f"{np.median(served, axis=0)[column]:.1f} served; "
            f"ratio {np.median(ratios[:, column]):.2f} "
            f"({ratios[:, column].min():.2f} to {ratios[:, column].max():.2f})"
        )
    print("Scorer's resident MiB, by images served:")
    print(", ".join(f"{count:,}: {size >> 20}" for count, size in memory.items()))


if __name__ == "__main__":
    main()
