"""Raw inputs on two nodes, with a stand-in for the device."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cautious_monitor
from testing.prerequisites import require_module
from testing.server import Server, eventually
from testing.stand_in import jpeg, photographs
from testing.two_nodes import two_nodes
from tests.cli.file_commands import call
from tests.cluster.fragile_device import SPEC

pytestmark = pytest.mark.slow

CONFIG = """
    scorers = { max = 1, gpus = 0, max_preparers = 2, raw_batch_records = 16 }
    journal.keep_inputs = true
"""


@pytest.fixture(scope="module")
def images():
    return photographs(100, seed=0)


@pytest.fixture(scope="module")
def server(tmp_path_factory, images):
    """It has been kept busy until both preparers have worked."""
    require_module("torch")
    folder = tmp_path_factory.mktemp("preparers")
    pq.write_table(pa.table({"image": images, "label": np.arange(100) % 3}), folder / "ref.parquet")
    assert call("fit", folder / "ref.parquet", "--out", folder / "m", "--backbone", SPEC).code == 0
    with two_nodes() as (address, env, _):
        arguments = folder / "m", "--allow-code", SPEC, "--ray-address", address
        with Server(folder, *arguments, config=CONFIG, env=env) as server:
            assert server.status("m")["preparers"] == []

            def until_both_have_worked(_):
                def both_have_worked():
                    server.results("m", "predictions", pa.table({"image": images}))
                    return sum(each["records"] > 0 for each in server.status("m")["preparers"]) == 2

                eventually(both_have_worked, seconds=120, pause=0)

            with ThreadPoolExecutor(3) as threads:
                list(threads.map(until_both_have_worked, range(3)))
            yield server


@pytest.fixture(scope="module")
def plain(server, images):
    """Each image's OoD score in this process."""
    settings = {"allow_code": [SPEC]}
    with cautious_monitor.Monitor(server.folder / "m", settings=settings) as monitor:
        return [result.ood_score for result in monitor.score(image=images.to_pylist())]


def prepared_records(server):
    return sum(preparer["records"] for preparer in server.status("m")["preparers"])


def test_preparers_start_on_every_node_and_show_in_the_metrics(server):
    status = server.status("m")
    workers = status["preparers"] + status["scorers"]
    assert len({worker["place"]["node"] for worker in workers}) == 2
    assert server.metric("preparers", "m", state="ready") == 2
    eventually(lambda: server.metric("busy_seconds_total", "m", part="preparers") > 0)
    seconds = {
        stage: server.metric("stage_seconds_sum", "m", stage=stage)
        for stage in ("prepare", "network")
    }
    assert 0 < seconds["network"] < seconds["prepare"]
    assert 0 < server.metric("busy_seconds_total", "m", part="device") <= seconds["network"] + 1e-6


def test_requests_of_any_size_and_form_get_their_own_answers(server, images, plain):
    def send(rows):
        files, ids = images.take(rows).to_pylist(), [f"{rows[0]}-{row}" for row in rows]
        files[-1] = files[-1][:3000]
        if len(rows) % 2:
            texts = [base64.b64encode(file).decode() for file in files]
            sent = [{"id": id, "image": text} for id, text in zip(ids, texts, strict=True)]
        else:
            sent = pa.table({"id": ids, "image": files})
        *good, cut_off = server.results("m", "predictions", sent)
        assert [result["id"] for result in (*good, cut_off)] == ids
        assert [r["ood_score"] for r in good] == pytest.approx([plain[r] for r in rows[:-1]], 1e-3)
        assert "cut off" in cut_off["error"]

    before = prepared_records(server)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(send, np.split(np.arange(100), [2, 4, 7, 10, 14, 50, 95])))
    assert prepared_records(server) == before + 100
    exported = pq.read_table(pa.BufferReader(server.http.get("/v1/models/m/export").content))
    kept = dict(zip(exported["id"].to_pylist(), exported["image"].to_pylist(), strict=True))
    assert (kept["14-30"], kept["50-51"]) == (images[30].as_py(), images[51].as_py())


def test_a_body_that_cannot_be_read_spares_those_beside_it(server, images):
    good = json.dumps([{"image": base64.b64encode(images[0].as_py()).decode()}])
    with ThreadPoolExecutor(12) as threads:
        bodies = [good, "{junk", good, "[]"] * 6
        post = server.http.post
        replies = threads.map(lambda body: post("/v1/models/m/predictions", content=body), bodies)
        assert [reply.status_code for reply in replies] == [200, 400, 200, 422] * 6


def test_a_broken_preparer_is_replaced_and_blames_no_record(server, images):
    files = [jpeg(np.zeros((3, 3, 3), np.uint8)), *images[:5].to_pylist()]
    results = server.results("m", "predictions", pa.table({"image": files}))
    assert [result["error"] for result in results] == [None] * 6
    eventually(lambda: server.metric("restarts_total", "m", actor="preparer") == 1)


def test_a_dead_preparer_costs_no_request(server, images):
    before = server.metric("restarts_total", "m", actor="preparer")
    places = (preparer["place"] for preparer in server.status("m")["preparers"])
    psutil.Process(next(filter(None, places))["pid"]).kill()
    results = server.results("m", "predictions", pa.table({"image": images}))
    assert [result["error"] for result in results] == [None] * 100
    eventually(lambda: server.metric("restarts_total", "m", actor="preparer") == before + 1)
    assert server.metric("restarts_total", "m", actor="scorer") == 0
