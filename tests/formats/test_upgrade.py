"""Release 1.0's own code writes a bundle and a state folder, and then talks to today's server."""

import json
import signal

import pyarrow.parquet as pq
import pytest

from cautious_monitor import Client, DeploymentError
from testing.released import RELEASE_1_0, ReleasedServer, run_python, source_of
from testing.server import Server, eventually
from testing.synthetic import task_table
from tests.formats.test_released import differences

CONFIG = 'windows.lengths = ["1h", "24h"]\nscorers.max = 1'
CLIENT = """
import json, sys
import pyarrow.parquet as pq
import cautious_monitor

assert "Monitor" not in cautious_monitor.__all__
rows = pq.read_table(sys.argv[2]).to_pydict()
labels = rows.pop("label")
with cautious_monitor.Client(sys.argv[1], "m", timeout_seconds=60) as client:
    results = client.score(**rows)
    client.label(rows["id"], labels)
    client.log(embedding=rows["embedding"][0], probabilities=rows["probabilities"][0])
    assert client.flush()
    assert (client.counts.sent, client.counts.refused) == (len(labels) + 1, 0)
print(json.dumps([vars(result) for result in results]))
"""


@pytest.mark.slow
def test_an_upgrade_after_a_kill_keeps_every_answer_alarm_and_client(tmp_path):
    old, bundle = source_of(RELEASE_1_0, tmp_path / "old"), tmp_path / "m"
    pq.write_table(task_table(600, seed=0), reference := tmp_path / "reference.parquet")
    pq.write_table(task_table(300, seed=1), clean := tmp_path / "clean.parquet")
    run_python(old, "-m", "cautious_monitor", "fit", reference, "--out", bundle)
    junk = task_table(300, seed=2, ood=True).append_column("segment", [["kiosk"] * 300])

    with ReleasedServer(old, tmp_path, bundle, config=CONFIG) as server:
        answers = json.loads(run_python(old, "-c", CLIENT, server.url, clean))
        with pytest.raises(DeploymentError, match="too old for local=True"):
            Client(server.url, "m", timeout_seconds=60, local=True)
        raised = server.results("m", "predictions", junk)
        server.results(
            "m", "labels", [{"id": id, "correct": False} for id in junk["id"].to_pylist()]
        )
        eventually(lambda: server.status("m")["drift"]["calibration"]["state"] == "firing")
        before = server.status("m")
        server.stop(signal.SIGKILL)
    assert {test["state"] for test in before["drift"].values()} == {"firing"}
    before["scorers"][0].pop("records")  # since the start
    # Release 1.0 gave this firing test a statistic below its threshold.
    assert before["drift"]["ood"].pop("statistic") < before["drift"]["ood"]["threshold"]
    before["segments"]["kiosk"]["drift"].pop("statistic")

    with Server(tmp_path, bundle, config=CONFIG) as server:
        assert list(differences(before, server.status("m"))) == []
        assert server.results("m", "predictions", junk) == raised
        assert json.loads(run_python(old, "-c", CLIENT, server.url, clean)) == answers
        counters = server.status("m")["counters"]
        assert (counters["records"], counters["replaced_labels"]) == (602, 300)
        printed = run_python(old, "-m", "cautious_monitor", "status", "--url", server.url)
        assert printed.startswith("m: Inputs are unlike the reference")
