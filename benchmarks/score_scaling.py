"""Time and peak memory of the `score` command on a file, and on ten times its rows.

python -m benchmarks.score_scaling [--rows 10000] [FORMAT...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.scaling import compare_sizes
from cautious_monitor import fit
from cautious_monitor.formats.writers import open_writer

DIMENSION = 64
CLASSES = 10
BLOCK_ROWS = 2500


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["parquet", "arrow", "npz", "csv", "jsonl"])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)

    def prepare(suffix, rows, folder):
        write_input(path := Path(folder, f"{rows}.{suffix}"), rows, rng)
        return "score", bundle, path, "--out", path.with_stem("results")

    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle")
        fit(*block(rng), rng.integers(CLASSES, size=BLOCK_ROWS)).save(bundle)
        compare_sizes("Format", arguments.formats, prepare, arguments.rows, arguments.rounds)


if __name__ == "__main__":
    main()
