"""What the tuned path's precision does to detection: `fit` and `evaluate` in it, and in fp32.

    python -m benchmarks.backbone_precision DATA [images] [text] [questions]

DATA holds images/, text/ and qa/. The last row of each case is a bundle that was fitted in fp32
and is then run in the tuned precision.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from testing.command import succeed


@dataclass(frozen=True)
class Case:
    in_distribution: str
    out_of_distribution: str
    rows: int
    """In each of the reference, the holdout and the OoD set."""
    backbone: str


CASES = {
    "images": Case(
        "images/cifar10", "images/cifar100", 1500, "timm:resnet18.a1_in1k --image-size 96"
    ),
    "text": Case(
        "text/banking77", "text/clinc150", 2000, "hf:sentence-transformers/all-MiniLM-L6-v2"
    ),
    "questions": Case(
        "qa/openbookqa", "qa/truthfulqa_mc1", 400, "hf-causal:HuggingFaceTB/SmolLM2-135M-Instruct"
    ),
}


def write_splits(case: Case, data: Path, work: Path) -> None:
    random = np.random.default_rng(0)

    def sample(name: str, count: int) -> pa.Table:
        table = pq.read_table(data / f"{name}.parquet")
        return table.take(random.permutation(len(table))[:count])

    known = sample(case.in_distribution, 2 * case.rows)
    unknown = sample(case.out_of_distribution, case.rows).drop_columns("label")
    unknown = unknown.append_column("ood", pa.repeat(True, len(unknown)))
    test = pa.concat_tables([known[case.rows :], unknown], promote_options="default")
    pq.write_table(known[: case.rows], work / "reference.parquet")
    pq.write_table(test, work / "test.parquet")


def measure(name: str, data: Path, work: Path) -> None:
    case = CASES[name]
    write_splits(case, data, work)
    for precision in ("fp32", "auto"):
        settings = ["--backbone", *case.backbone.split(), "--precision", precision]
        for split in ("reference", "test"):
            out = work / f"{split}-{precision}.parquet"
            succeed("embed", work / f"{split}.parquet", "--out", out, *settings)
        succeed("fit", work / f"reference-{precision}.parquet", "--out", work / precision)
    for fitted, run in (("fp32", "fp32"), ("auto", "auto"), ("fp32", "auto")):
        output = succeed("evaluate", work / fitted, work / f"test-{run}.parquet", "--json").stdout
        figures = json.loads(output)
        print(
            f"{name:<10} fitted in {fitted}, run in {run}: "
            f"{figures['id_flagged_fraction']:.2%} flagged, AUROC {figures['auroc']:.4f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as work:
            measure(name, arguments.data, Path(work))


if __name__ == "__main__":
    main()
