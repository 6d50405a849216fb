"""Prints pip constraints that pin each dependency to the oldest version that we claim."""

import re
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def pins():
    groups = PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()
    for requirement in (requirement for group in groups for requirement in group):
        if not requirement.startswith(PROJECT["name"]):
            name, oldest = re.match(r"([\w.-]+)>=([\d.]+)", requirement).groups()
            yield f"{name}=={oldest}"


if __name__ == "__main__":
    print(*pins(), sep="\n")
