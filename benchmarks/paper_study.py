"""The paper's study from raw inputs: `embed` on every set of a folder, then `compare`.

    python -m benchmarks.paper_study questions DATA/qa WORK
    python -m benchmarks.paper_study images DATA/images WORK

Embeddings are kept in WORK, and an interrupted run resumes. Other arguments go to `compare`.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.embedding import IMAGES, embedded
from testing.command import COMMAND

STUDIES = {
    "questions": "--backbone hf-causal:HuggingFaceTB/SmolLM2-135M-Instruct --max-tokens 96 "
    "--limit 800",
    "images": f"{IMAGES} --limit 2000",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path, help="a folder of Parquet files, one per set")
    parser.add_argument("work", type=Path)
    arguments, for_compare = parser.parse_known_args()

    sources = sorted(arguments.data.glob("*.parquet"))
    files = [embedded(source, STUDIES[arguments.study], arguments.work) for source in sources]
    sys.exit(subprocess.call([*COMMAND, "compare", *files, *for_compare]))


if __name__ == "__main__":
    main()
