"""What a test may need beyond the package. A user's run skips without it, and CI fails."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

from testing.slow import require_mark

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def shared_data(relative):
    require_mark("../shared")
    path = SHARED_DATA / relative
    if not path.exists():
        lacking(f"needs the data at ../shared/data/{relative}")
    return path


def require_program(name):
    return shutil.which(name) or lacking(f"needs {name} on the PATH")


def require_module(name):
    if name in ("torch", "timm", "transformers", "open_clip"):
        require_mark("torch")
    if importlib.util.find_spec(name) is None:
        lacking(f"needs the Python package {name}")


def require_model(name):
    require_mark("a model")
    require_module("huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "model.safetensors")
    except Exception as error:
        lacking(f"needs the weights of {name}: {error}")
