import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor.review.export import Selection, export_records
from cautious_monitor.review.queue import review_queue, unusual_records
from testing.aggregation import NOW, bundle
from testing.command import run
from testing.refits import Journalled, matrix, scores_of, shifted_table
from testing.synthetic import task_table


@pytest.fixture
def monitor(tmp_path):
    return Journalled(tmp_path, bundle())


def review(monitor):
    return review_queue(monitor.folder, bundle().version, ("a", "b", "c"))


def test_an_empty_journal_has_nothing_to_review(monitor):
    assert review(monitor) == {"groups": [], "sample": []}
    assert unusual_records(monitor.folder, bundle().version, ()) == {"records": []}


def test_groups_keep_junk_apart_from_shifted_records_and_leave_once_marked(monitor):
    monitor.send(pa.concat_tables([shifted_table(400, 1), task_table(400, 2, ood=True)]))
    groups = review(monitor)["groups"]
    sources = [{id.partition("-")[0] for id in group["ids"]} for group in groups]
    assert {frozenset(source) for source in sources} == {frozenset("1"), frozenset("2")}
    assert all(e["selected"] and e["id"] in g["ids"] for g in groups for e in g["examples"])

    junk = [id for group in groups for id in group["ids"] if id.startswith("2")]
    assert len(junk) == 400
    monitor.label([{"id": id, "ood": True, "selected": True} for id in junk])
    assert not any(id.startswith("2") for g in review(monitor)["groups"] for id in g["ids"])
    assert monitor.state.snapshot(NOW).windows["5m"].labels == 0


def test_the_sample_is_of_all_traffic_whatever_was_selected(monitor):
    monitor.send(task_table(700, 1))
    monitor.send(junk := task_table(300, 2, ood=True))
    monitor.label(junk.append_column("selected", [[True] * 300]))
    sample = [record for _ in range(25) for record in review(monitor)["sample"]]
    assert not any(record["selected"] for record in sample)
    assert np.mean([r["id"].startswith("2") for r in sample]) == pytest.approx(0.3, abs=0.1)


def test_the_most_unusual_come_first(monitor):
    monitor.send(table := pa.concat_tables([task_table(200, 1), task_table(20, 2, ood=True)]))
    scores = scores_of(bundle(), table)
    records = unusual_records(monitor.folder, bundle().version, ())["records"]
    assert [r["id"] for r in records] == scores.id[np.argsort(-scores.ood_score)[:12]].tolist()


def test_fit_does_not_mistake_exported_f_for_the_models_confidence(monitor, tmp_path):
    table = task_table(100, 1).drop("probabilities")
    table = table.append_column("prediction", table["label"]).append_column(
        "confidence", [[0.9] * 100]
    )
    monitor.send(table, labelled=True)
    export_records(monitor.folder, Selection(), None, tmp_path / "out.parquet")
    refused = run("fit", tmp_path / "out.parquet", "--out", tmp_path / "bundle")
    assert (refused.returncode, "already calibrated" in refused.stderr) == (2, True)


def test_an_export_holds_what_was_sent_and_is_filtered(tmp_path):
    monitor = Journalled(
        tmp_path, bundle(), journal={"max_payload_bytes": 15_000, "max_sample_bytes": 0}
    )
    old, new = task_table(100, 1), task_table(100, 2, ood=True)
    monitor.send(old, labelled=True, now=NOW - 60)
    monitor.send(new.append_column("segment", [["north", "south"] * 50]))

    def exported(**selection):
        export_records(monitor.folder, Selection(**selection), None, tmp_path / "out.parquet")
        return pq.read_table(tmp_path / "out.parquet")

    table = exported()
    assert table["id"].to_pylist() == old["id"].to_pylist() + new["id"].to_pylist()
    assert table["label"].to_pylist() == old["label"].to_pylist() + [None] * 100
    assert table[:100]["p_value"].to_pylist() == scores_of(bundle(), old).p_value.tolist()
    assert table["embedding"].null_count == 100  # the older batch is past the budget
    assert [table[name].null_count for name in ("action", "audit", "audit_chance")] == [200] * 3
    assert (matrix(table[100:], "embedding") == matrix(new, "embedding")).all()
    assert matrix(table[100:], "probabilities") == pytest.approx(matrix(new, "probabilities"))
    assert [len(exported(since=NOW)), len(exported(until=NOW))] == [100, 100]
    assert [len(exported(segment="north")), len(exported(segment="west"))] == [50, 0]
    suspicious = np.array(table["ood_probability"]) >= 0.5
    assert exported(min_ood_probability=0.5)["id"] == table["id"].filter(suspicious)
