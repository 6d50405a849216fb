"""The checks of Ray's processes, against sockets that behave as they do."""

import asyncio
import socket

import pytest

from cautious_monitor.cluster.health import Probe, RayHealth
from cautious_monitor.errors import DeploymentError, RetryLaterError
from cautious_monitor.serving.clocks import running_timeout


def test_a_probe_tells_a_stopped_process_from_a_slow_one_and_a_dead_one():
    # The kernel accepts connections for a process that is stopped.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probe = Probe("the raylet", *listener.getsockname())
        for _ in range(2):
            with pytest.raises(RetryLaterError, match="the raylet does not answer"):
                probe.check()
        with listener.accept()[0] as first_question:
            first_question.sendall(b"late")
            probe.check()
    with pytest.raises(DeploymentError, match="the raylet has died"):
        probe.check()


def test_a_deleted_socket_is_a_loss(tmp_path):
    (file := tmp_path / "raylet").touch()
    (health := RayHealth([], [file])).check()
    file.unlink()
    with pytest.raises(DeploymentError, match="raylet has been deleted"):
        health.check()


def test_a_pause_of_this_process_does_not_use_up_a_deadline():
    class PausableLoop(asyncio.SelectorEventLoop):
        paused_seconds = 0

        def time(self):
            return super().time() + self.paused_seconds

    async def story():
        async with running_timeout(30):
            asyncio.get_running_loop().paused_seconds = 3600
            await asyncio.sleep(0.01)
        with pytest.raises(TimeoutError):
            async with running_timeout(0.01):
                await asyncio.sleep(60)

    with asyncio.Runner(loop_factory=PausableLoop) as runner:
        runner.run(story())
