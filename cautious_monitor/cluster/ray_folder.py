"""The private Ray's temporary folder, which Ray itself would let grow and never remove."""

import fcntl
import os
import re
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

_PREFIX = "cm-"
_MARK = "cautious-monitor"
# Ray puts Unix sockets under its folder, and their paths may hold only 107 bytes.
_MAX_PARENT_PATH = 24
_SWEEP_SECONDS = 5
_DEAD_WORKERS_KEPT = 5
_SESSION = re.compile(r"session_(latest|\d{4}-[\d_-]+)")
_WORKER_LOG = re.compile(r".*(?:worker|WORKER|TASK).*[-_](?P<pid>\d{1,7})\.(?:log|out|err).*")


@contextmanager
def ray_folder() -> Iterator[Path]:
    """A new folder, kept small until the block ends. Those of killed servers are removed."""
    parent = tempfile.gettempdir()
    parent = "/tmp" if len(parent) > _MAX_PARENT_PATH else parent
    remove_abandoned(Path(parent))
    with ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        with suppress(OSError):  # where locks do not work, nobody can prove it abandoned
            cleanup.enter_context(_locked(folder))
            (folder / _MARK).touch()
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        ended = threading.Event()
        cleanup.callback(ended.set)
        threading.Thread(target=_sweep, args=(folder, ended), daemon=True).start()
        yield folder


def remove_abandoned(parent: Path) -> None:
    """A folder is filled only once it is locked, so content with no lock means its owner died."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and _is_ours(folder):
                with _locked(folder):
                    shutil.rmtree(folder, ignore_errors=True)


def _is_ours(folder: Path) -> bool:
    """A killed server's workers linger, and one may bring its folder back without the mark."""
    names = [entry.name for entry in folder.iterdir()]
    return _MARK in names or (bool(names) and all(map(_SESSION.fullmatch, names)))


def remove_dead_workers_logs(folder: Path) -> None:
    """Every refit and every replaced actor leaves some. The latest stay, to explain a crash."""
    dead: defaultdict[int, list[Path]] = defaultdict(list)
    for log in (folder / "session_latest" / "logs").rglob("*"):
        if (match := _WORKER_LOG.fullmatch(log.name)) and not psutil.pid_exists(int(match["pid"])):
            dead[int(match["pid"])].append(log)
    oldest_first = sorted(dead.values(), key=lambda logs: max(log.stat().st_mtime for log in logs))
    for logs in oldest_first[:-_DEAD_WORKERS_KEPT]:
        for log in logs:
            log.unlink()


def _sweep(folder: Path, ended: threading.Event) -> None:
    while not ended.wait(_SWEEP_SECONDS):
        remove_abandoned(folder.parent)
        with suppress(OSError):
            remove_dead_workers_logs(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises OSError if another process holds it, or if it is a link."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
