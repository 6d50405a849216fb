"""Keeps `make test-quick` quick: a slow rig refuses a test that is not marked `slow`."""

unmarked_test = None
"""The running test, unless it is marked. Benchmarks leave this alone."""


def require_mark(need):
    assert unmarked_test is None, f"{unmarked_test} needs {need}: mark it with pytest.mark.slow"
