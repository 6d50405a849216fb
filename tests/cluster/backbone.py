"""A bundle with a backbone, which needs no fit and no download."""

from pathlib import Path

WITH_BACKBONE = Path(__file__).parents[1] / "formats/released/1.0/bundles/backbone"
LETTERS = "python:tests.formats.letters:Letters"
