"""`check-gpu` on the CPU, with tiny architectures and one server, on the local back end."""

import json
import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from cautious_monitor.backbones.cuda.switch import VARIABLE
from cautious_monitor.cli.app import app
from cautious_monitor.cli.gpu_check import agreement, machine, run, served_rate, server, stages
from cautious_monitor.cli.gpu_check.load import Load
from cautious_monitor.cli.gpu_check.on_device import Plan
from cautious_monitor.cli.gpu_check.processes import in_processes
from cautious_monitor.cli.gpu_check.report import Report
from cautious_monitor.errors import DeploymentError, MonitorError
from testing.server import BACKENDS


def in_threads(job, limit_seconds, count=1):
    """Each process would import torch again."""
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda _: job(), range(count)))


@pytest.fixture
def check_gpu(monkeypatch, tmp_path):
    """Runs the command here. Afterwards, nothing of it may be left."""

    def invoke(*arguments):
        result = CliRunner().invoke(app, ["check-gpu", *arguments])
        assert not list(tmp_path.glob("cautious-monitor-*"))
        return result

    for module in (machine, run, stages):
        monkeypatch.setattr(module, "in_processes", in_threads)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    return invoke


@pytest.fixture
def addresses(monkeypatch):
    """Records the hosts that this process asks for, and lets it reach only loopback."""
    asked = set()

    def guarded(real, host_of):
        def call(*arguments, **options):
            asked.add(host := host_of(*arguments))
            if host not in ("127.0.0.1", "a file"):
                raise OSError("refused by the test")
            return real(*arguments, **options)

        return call

    def connected_host(_, address):
        return address[0] if isinstance(address, tuple) else "a file"

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda host, *_: host))
    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, connected_host))
    return asked


@pytest.mark.slow
def test_it_checks_and_measures_offline_and_outlives_a_failure(check_gpu, monkeypatch, addresses):
    import torch

    from cautious_monitor.backbones import random_models

    tiny_vit = {"image_size": 32, "patch_size": 8, "layers": 1, "width": 64}
    tiny_bert = {"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1}
    monkeypatch.setattr(random_models, "VIT_B_32", tiny_vit)
    monkeypatch.setattr(random_models, "MINILM_L6", tiny_bert)
    monkeypatch.setattr(run, "_INPUTS", {"cpu": 256})
    monkeypatch.setattr(run, "cpu_count", torch.get_num_threads)
    monkeypatch.setenv("CAUTIOUS_MONITOR_TOKEN", "a user's setting, which must not apply")

    @contextmanager
    def serving_only_images(bundle, *rest):
        is_image = bundle.expected.raw_input == "image"
        failing = ["sh", "-c", "echo 'error: no room'"]
        monkeypatch.setattr(server, "COMMAND", BACKENDS["local"] if is_image else failing)
        with server.serving(bundle, *rest) as running:
            served_by.append(psutil.Process(running.status()["scorers"][0]["place"]["pid"]))
            yield running

    served_by = []
    monkeypatch.setattr(run, "serving", serving_only_images)
    result = check_gpu("--device", "cpu", "--seconds", "0.2", "--json")

    rows = {(row["section"], row["name"]): row for row in json.loads(result.stdout)["rows"]}
    assert [key for key, row in rows.items() if row["passed"] is False] == [("Texts", "serving")]
    assert str(result.exception) == "Texts: serving: serve did not start: error: no room"
    for section in ("Images", "Texts"):
        assert rows[section, "embeddings match the CPU's"]["passed"]
        assert rows[section, "a CPU's bundle flags alpha"]["passed"]
    for name in ("all are journalled", "served answers match the plain path's"):
        assert rows["Images", name]["passed"]
    assert "rows [3, 32] of 64" in rows["Images", "bad images cost only themselves"]["detail"]
    bare = [
        rows["Images", name]["value"] for name in ("preparing", "network", "f and g", "journal")
    ]
    ratio = rows["Images", "served"]["value"] / min(bare)
    assert 0 < ratio == pytest.approx(rows["Images", "served / slowest stage"]["value"])
    assert rows["", "GPU"]["result"] == "not used"
    assert addresses <= {"127.0.0.1", "a file"}
    assert [process.is_running() for process in served_by] == [False]


@pytest.mark.slow
def test_without_a_gpu_it_says_so_and_fails(check_gpu):
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    result = check_gpu()
    assert isinstance(result.exception, MonitorError)
    last = result.stdout.splitlines()[-1]
    assert last.startswith("| GPU | FAILED | none is usable (")
    assert "--device cpu" in last


@pytest.mark.slow
def test_a_stop_signal_leaves_a_table_and_no_files(check_gpu, monkeypatch):
    def interrupted(folder, count):
        folder.mkdir()
        psutil.Process().terminate()
        time.sleep(30)

    monkeypatch.setitem(run.WORKLOADS, "Images", interrupted)
    result = check_gpu("--device", "cpu")
    assert result.stdout.endswith("| Images: the run | FAILED | it was interrupted |\n")


@pytest.mark.slow
def test_a_process_that_crashes_or_hangs_is_an_error():
    with pytest.raises(DeploymentError, match="crashed"):
        in_processes(partial(os._exit, 1), 60)
    with pytest.raises(DeploymentError, match="had not ended"):
        in_processes(partial(time.sleep, 600), 0.1)


def test_a_card_that_fails_is_tried_again_without_shortcuts(monkeypatch):
    def check_device(*_):
        if os.environ.get(VARIABLE) != "all":
            raise DeploymentError("its process crashed")
        return Report(), "fitted"

    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(run, "in_processes", in_threads)
    monkeypatch.setattr(run, "check_device", check_device)
    with run._switch_restored():
        assert run._fit_on_device(report := Report(), Plan("cuda", 1, 1), None, None) == "fitted"
        assert server._environment("cuda")[VARIABLE] == "all"
    assert [row.result for row in report.rows] == ["FAILED", "without shortcuts"]
    assert not os.environ[VARIABLE]


def test_checks_pass_rounding_and_fail_a_mix_up():
    random, report = np.random.default_rng(0), Report()
    plain, p_values = 100 + random.normal(size=(64, 32)), np.r_[0.2, 0.6, random.random(998)]
    for other in (plain + 0.05, plain[[1, 0, *range(2, 64)]], plain * np.nan):
        agreement.check_embeddings(report, "", plain, other)
    for other in (p_values + 0.01, p_values[[1, 0, *range(2, 1000)]], p_values * np.nan):
        agreement.check_answers(report, "", p_value=(p_values, other))
    for other in (p_values, p_values / 3, p_values + 0.05):
        agreement.check_flagged(report, "", other, 0.05, 1000)
    assert [row.passed for row in report.rows] == [True, False, False] * 3


def test_the_rate_does_not_depend_on_where_bursts_of_answers_fall():
    load = Load(0, [], 0)
    load.answered = [(sent, sent + 4, 100) for sent in (0, 4, 8) for _ in range(2)]
    assert load.rate(1, 3) == load.rate(3, 9) == 50


@pytest.mark.parametrize(
    ("device", "preparers", "scorers", "limit"),
    [
        (0.95, 0.5, 1, "device"),
        (0.4, 0.9, 1, "preparers"),
        (0.4, 0.5, 1, "scorers"),
        (0.4, 0.5, 0.5, "no part is busy"),
    ],
)
def test_the_limit_is_the_busy_part(device, preparers, scorers, limit):
    shares = {"device": device, "preparers": preparers, "scorers": scorers}
    assert served_rate.limit_of(shares) == limit
