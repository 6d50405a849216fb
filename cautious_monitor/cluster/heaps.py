"""Keeps glibc from holding, for each thread, as much memory as that ever used at once."""

import ctypes
import os

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from malloc.h
_OWN_MAPPING_BYTES = 512 << 10
_ARENAS = 2


def share_heaps() -> None:
    """For this process and those that it starts. Or each refit leaves a hole in another heap."""
    if "MALLOC_ARENA_MAX" not in os.environ:
        os.environ["MALLOC_ARENA_MAX"] = str(_ARENAS)
        _set(_M_ARENA_MAX, _ARENAS)


def give_back_large_blocks() -> None:
    _set(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)


def _set(option: int, value: int) -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(option, value)
