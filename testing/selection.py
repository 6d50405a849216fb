"""A pytest plugin that picks the quick tests, and runs tests in another order."""

import random
import sys
from itertools import chain, groupby

import pytest

from testing import slow

# These import torch, which alone takes seconds, so --quick does not even collect them.
_NEED_TORCH = "tests/backbones", "tests/cli/test_embed.py"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked slow")
    parser.addoption(
        "--shuffle", type=int, metavar="SEED", help="shuffle the files and their tests"
    )
    parser.addoption("--reverse", action="store_true", help="run the last test first")


def pytest_ignore_collect(collection_path, config):
    return (config.option.quick and _needs_torch(collection_path, config)) or None


def pytest_itemcollected(item):
    if _needs_torch(item.path, item.config):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        if "torch" in sys.modules:
            raise pytest.UsageError(f"a test file imports torch: add it to the list in {__file__}")
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
        items[:] = [item for item in items if not _is_slow(item)]
    # Quick files last, or the run would end with one worker in a long test and the others idle.
    slow_files = {item.path for item in items if _is_slow(item)}
    items.sort(key=lambda item: item.path not in slow_files)
    if config.option.shuffle is not None:
        items[:] = _shuffled(items, random.Random(config.option.shuffle))
    if config.option.reverse:
        items.reverse()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    slow.unmarked_test = None if _is_slow(item) else item.nodeid


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    had_torch = "torch" in sys.modules
    result = yield
    if "torch" in sys.modules and not had_torch:
        slow.require_mark("torch")
    return result


def _is_slow(item):
    return item.get_closest_marker("slow") is not None


def _needs_torch(path, config):
    return any(path.is_relative_to(config.rootpath / each) for each in _NEED_TORCH)


def _shuffled(items, rng):
    """A file's tests stay together, so that its fixtures are made once."""
    files = [list(tests) for _, tests in groupby(items, lambda item: item.path)]
    for each in files, *files:
        rng.shuffle(each)
    return chain.from_iterable(files)
