"""The README and the manual, as code blocks, headings and links."""

import re
import shlex
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
# Its commands are not run here, as they take minutes and need data. `make benchmarks` runs them.
BENCHMARKS = "docs/benchmarks"

_FENCED = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\w+=")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    file: str | None
    """Where the reader is told to save it, from a fence such as ```python file=model.py."""
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def monitor_commands(self):
        """The arguments of each `cautious-monitor` command in a shell block."""
        for line in self.text.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            while words and _ASSIGNMENT.match(words[0]):
                del words[0]
            if words[:1] == ["cautious-monitor"]:
                yield list(takewhile(lambda word: word not in ("|", ">", "&", "&&"), words[1:]))


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(*pages, language=None):
    found = []
    for page in pages or PAGES:
        text = read(page)
        for match in _FENCED.finditer(text):
            kind, _, file = match[1].partition(" file=")
            line = text.count("\n", 0, match.start()) + 1
            found.append(Block(page, line, kind, file or None, match[2]))
    return [block for block in found if language in (None, block.language)]


def prose(page):
    return _FENCED.sub("", read(page))


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", prose(page))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def table_rows(page):
    """Each row's cells, as lists of the code spans in them."""
    rows = (line.split("|")[1:-1] for line in prose(page).splitlines() if line.startswith("|"))
    return [[re.findall(r"`([^`]+)`", cell) for cell in row] for row in rows]


def terms(page):
    """What the page's tables define: the code spans in their first columns."""
    return {span for first, *_ in table_rows(page) for span in first}
