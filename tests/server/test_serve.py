"""What `serve` refuses before it starts a back end."""

import pytest

from testing.command import run
from testing.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path_factory, toy_bundle):
    with Server(tmp_path_factory.mktemp("first"), toy_bundle, backend="local") as server:
        yield server


def test_a_second_serve_on_the_same_state_is_refused(server, toy_bundle):
    second = run("serve", toy_bundle, "--port", 0, "--state", server.state)
    assert second.returncode == 2
    assert "in use by another serve" in second.stderr
    assert server.http.get("/readyz").status_code == 200


def test_a_port_in_use_is_one_line(server, toy_bundle, tmp_path):
    second = run("serve", toy_bundle, "--port", server.port, "--state", tmp_path)
    assert second.returncode == 2
    assert second.stderr.splitlines() == [
        f"error: cannot listen on 127.0.0.1 port {server.port}: address already in use"
    ]


def test_mistakes_are_one_line_before_ray_starts(tmp_path, toy_bundle):
    for arguments, message in [
        ([tmp_path / "nowhere"], "not found"),
        ([toy_bundle, toy_bundle], "2 bundles are named 'toy'"),
        ([toy_bundle, "--ray-address", "ray://127.0.0.1:1"], "neither HOST:PORT nor auto"),
    ]:
        finished = run("serve", *arguments, "--port", 0, "--state", tmp_path / "state")
        assert finished.returncode == 2
        (line,) = finished.stderr.splitlines()
        assert message in line
