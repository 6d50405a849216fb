"""The paper's study from raw inputs: `embed` on every set of a folder, then `compare`.

    python -m benchmarks.paper_study questions DATA/qa WORK
    python -m benchmarks.paper_study images DATA/images WORK

Embeddings are kept in WORK, and an interrupted run resumes. Other arguments go to `compare`.
"""

import argparse
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "cautious_monitor"]
STUDIES = {
    "questions": "--backbone hf-causal:HuggingFaceTB/SmolLM2-135M-Instruct --max-tokens 96 "
    "--limit 800",
    "images": "--backbone timm:resnet18.a1_in1k --image-size 96 --no-own-head --limit 2000",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path, help="a folder of Parquet files, one per set")
    parser.add_argument("work", type=Path)
    arguments, for_compare = parser.parse_known_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    embedded = []
    for source in sorted(arguments.data.glob("*.parquet")):
        embedded.append(out := arguments.work / source.name)
        if not out.exists():
            settings = STUDIES[arguments.study].split()
            subprocess.run([*COMMAND, "embed", source, "--out", out, *settings], check=True)
    sys.exit(subprocess.run([*COMMAND, "compare", *embedded, *for_compare]).returncode)


if __name__ == "__main__":
    main()
