import os
import platform
import subprocess
import sys

import pytest

COUNT_HEAPS = """
import ctypes, threading
barrier = threading.Barrier(6)
threads = [threading.Thread(target=lambda: (bytes(5000), barrier.wait())) for _ in range(6)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
ctypes.CDLL(None).malloc_stats()
"""
SHARE = "from cautious_monitor.cluster.heaps import share_heaps; share_heaps()"
IN_A_CHILD = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {COUNT_HEAPS!r}])"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("program", [COUNT_HEAPS, IN_A_CHILD], ids=["itself", "a child"])
@pytest.mark.parametrize(("chosen", "heaps"), [({}, 2), ({"MALLOC_ARENA_MAX": "4"}, 4)])
def test_threads_share_two_heaps_unless_the_user_has_chosen(program, chosen, heaps):
    env = {name: value for name, value in os.environ.items() if name != "MALLOC_ARENA_MAX"}
    command = [sys.executable, "-c", f"{SHARE}\n{program}"]
    done = subprocess.run(command, env=env | chosen, capture_output=True, text=True, check=True)
    assert done.stderr.count("Arena ") == heaps
