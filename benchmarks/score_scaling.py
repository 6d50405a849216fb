"""Time and peak memory of the `score` command on a file, and on ten times its rows.

python -m benchmarks.score_scaling [--rows 10000] [FORMAT...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from cautious_monitor import fit
from cautious_monitor.formats.writers import open_writer

DIMENSION = 64
CLASSES = 10
BLOCK_ROWS = 2500
MAX_TIME_RATIO = 11
MAX_MEMORY_RATIO = 1.25


def block(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    embeddings = rng.normal(size=(BLOCK_ROWS, DIMENSION)).astype(np.float32)
    return embeddings, rng.dirichlet(np.ones(CLASSES), BLOCK_ROWS)


def write_input(path: Path, rows: int, rng: np.random.Generator) -> None:
    """CSV gets numbered columns, the slowest layout to read."""
    with open_writer(path) as writer:
        for start in range(0, rows, BLOCK_ROWS):
            columns = {"id": np.arange(start, start + BLOCK_ROWS).astype(str)}
            for name, matrix in zip(["embedding", "probabilities"], block(rng), strict=True):
                if path.suffix == ".csv":
                    columns |= {f"{name}_{n}": column for n, column in enumerate(matrix.T)}
                else:
                    columns[name] = pa.FixedSizeListArray.from_arrays(matrix.ravel(), len(matrix.T))
            writer.write(pa.table(columns)[: rows - start])


def score(bundle: Path, path: Path) -> tuple[float, float]:
    """Seconds and peak MiB. Sampled, since a child's `ru_maxrss` starts at its parent's."""
    out = path.with_stem("results")
    command = [sys.executable, "-m", "cautious_monitor", "score", bundle, path, "--out", out]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if process.returncode:
            sys.exit(process.stderr.read().decode())
    return time.perf_counter() - start, peak / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["parquet", "arrow", "npz", "csv", "jsonl"])
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    sizes, missed = (arguments.rows, 10 * arguments.rows), []
    seconds, memory = (" | ".join(f"{n:,} rows, {unit}" for n in sizes) for unit in ("s", "MiB"))
    print(f"| Format | 1 row, s | {seconds} | Ratio | {memory} |\n| --- |{' ---: |' * 6}")
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle")
        fit(*block(rng), rng.integers(CLASSES, size=BLOCK_ROWS)).save(bundle)
        for suffix in arguments.formats:
            path, runs = Path(folder, f"input.{suffix}"), []
            for rows in 1, *sizes:
                write_input(path, rows, rng)
                runs.append(score(bundle, path))
            (start_up, _), (short, small), (long, large) = runs
            times = f"{start_up:.1f} | {short:.1f} | {long:.1f} | {long / short:.1f}"
            print(f"| {suffix} | {times} | {small:.0f} | {large:.0f} |", flush=True)
            if long / short > MAX_TIME_RATIO or large / small > MAX_MEMORY_RATIO:
                missed.append(suffix)
    if missed:
        sys.exit(f"time or memory grew too fast for {', '.join(missed)}")


if __name__ == "__main__":
    main()
