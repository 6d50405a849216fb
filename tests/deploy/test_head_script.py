"""The head pod's script under bash, with stand-ins for Ray and for serve."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest
import typer

from cautious_monitor.cli.app import app
from testing.prerequisites import require_program
from testing.server import eventually
from tests.deploy.test_manifests import HEAD

(CONTAINER,) = HEAD["spec"]["containers"]
# Each writes its process id last, once it is ready for signals.
STAND_INS = {
    "ray": "test -s ray.pid",
    "start-ray": "ulimit -n >ray.limit; env >ray.env; echo $$ >ray.pid; exec sleep 300",
    "cautious-monitor": """
        printf '%s\\n' "$@" >serve.arguments
        trap 'sleep 0.2; kill -0 $(cat ray.pid) && touch finished-beside-ray; exit 0' TERM
        echo $$ >serve.pid
        sleep 300 & wait
    """,
}


@pytest.fixture
def start(tmp_path):
    require_program("bash")
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    shells = []

    def start(ray_command="start-ray"):
        env = {
            "PATH": f"{tmp_path}:{os.defpath}",
            "KUBERAY_GEN_RAY_START_CMD": ray_command,
            "RAY_START_ULIMIT_OPEN_FILES": "777",
        } | {each["name"]: each.get("value", "secret") for each in CONTAINER["env"]}
        command = [*CONTAINER["command"], *CONTAINER["args"]]
        shells.append(subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True))
        return shells[-1]

    yield start
    for shell in shells:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def process_id(folder, name):
    file = folder / f"{name}.pid"
    return int(eventually(lambda: file.exists() and file.read_text()))


def test_a_stop_lets_serve_finish_while_ray_is_still_up(start, tmp_path):
    shell = start()
    process_id(tmp_path, "serve")
    shell.terminate()
    assert shell.wait(60) == 0
    assert (tmp_path / "finished-beside-ray").exists()


@pytest.mark.parametrize("dying", ["ray", "serve"])
def test_the_container_fails_when_either_dies(start, tmp_path, dying):
    shell = start()
    process_id(tmp_path, "serve")
    os.kill(process_id(tmp_path, dying), signal.SIGKILL)
    assert shell.wait(60) == 1


def test_serve_never_starts_if_ray_cannot(start, tmp_path):
    assert start("false").wait(60) == 1
    assert not (tmp_path / "serve.pid").exists()


def test_ray_and_serve_get_what_they_need(start, tmp_path):
    start()
    process_id(tmp_path, "serve")
    assert (tmp_path / "ray.limit").read_text() == "777\n"
    assert "HF_TOKEN=secret" in (ray_env := (tmp_path / "ray.env").read_text())
    assert "CAUTIOUS_MONITOR" not in ray_env

    name, *arguments = (tmp_path / "serve.arguments").read_text().splitlines()
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    mounts = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
    assert str(given["state"]) == mounts["journal"]
    assert str(given["config"]) == f"{mounts['config']}/monitor.toml"
