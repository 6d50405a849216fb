"""What the comparisons share: their arguments and their tables."""

import argparse
from pathlib import Path

from benchmarks.tasks import print_table, read_tasks


def parse_arguments(description, **counts):
    """The options, and the tasks. Each of `counts` becomes a flag, with that default."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", type=Path, help="a task, or a folder of them; see tasks.py")
    for name, default in counts.items():
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    return options, read_tasks(options.tasks)


class Comparison:
    """A table of our figure beside the peer's, and whether their ratio reaches its target."""

    def __init__(self, title, peer, number_format, higher_is_better=False):
        self._header = [title, "Ours", peer.title, "Ratio", "Target", "Met"]
        self._format = number_format
        self._higher_is_better = higher_is_better
        self._rows = []

    def add(self, name, ours, theirs, target=None):
        ratio = ours / theirs if self._higher_is_better else theirs / ours
        shown = f"{ratio:.3f}" if abs(ratio - 1) < 0.2 else f"{ratio:,.2f}"
        verdict = (
            ["", ""] if target is None else [f"≥ {target}", "yes" if ratio >= target else "NO"]
        )
        figures = [format(figure, self._format) for figure in (ours, theirs)]
        self._rows.append([name, *figures, shown, *verdict])

    def print(self):
        print_table(self._header, self._rows)
