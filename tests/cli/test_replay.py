import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from testing.stub_monitor import HANG_UP, refusing_url, running_stub
from tests.cli.file_commands import call

RECORD = {"embedding": [1.0, 2.0], "probabilities": [0.25, 0.75]}


@pytest.fixture
def stub():
    with running_stub() as stub:
        yield stub


def save(folder, rows):
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    return folder / "a.parquet"


def replay(url, *arguments):
    return call("replay", "--url", url, "--model", "m", *arguments)


def test_labels_follow_their_records_at_the_set_pace(stub, tmp_path):
    rows = [RECORD | {"label": n % 2, "timestamp": 5.0, "private": "x"} for n in range(100)]
    finished = replay(stub.url, save(tmp_path, rows), "--rate", 100, "--labels-after", 0.4)
    assert finished.out == "Records: 100 sent, 0 refused\nLabels: 100 sent, 0 refused\n"
    assert (finished.code, finished.err) == (0, "")
    ids = [row["id"] for row in stub.taken()]
    assert len(set(ids)) == 100
    assert set(stub.taken()[0]) == {"id", "embedding", "probabilities"}
    assert stub.taken("labels") == [{"id": id, "label": n % 2} for n, id in enumerate(ids)]
    records, labels = (
        [request.at for request in stub.requests if request.path.endswith(route)]
        for route in ("predictions", "labels")
    )
    assert records[-1] - records[0] >= 0.5
    assert all(label - record >= 0.4 for record, label in zip(records, labels, strict=True))
    assert labels[0] < records[-1]


def test_refusals_are_summed_up_and_get_no_label(stub, tmp_path):
    lines = [
        json.dumps(RECORD | {"id": 2**70, "label": "cat"}),
        json.dumps(RECORD | {"id": "b", "embedding": [1], "label": 0}),
        json.dumps(RECORD | {"id": "c", "embedding": [1, 2, 3]}),
        "{cut off",
        json.dumps(RECORD | {"id": "d", "segment": "\ud800"}),
        json.dumps(RECORD | {"id": [1]}),
        json.dumps(RECORD | {"id": "unlabelled"}),
        json.dumps(RECORD | {"id": "e", "label": 1}),
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    stub.script += [HANG_UP, (429, {"Retry-After": "0"})]
    finished = replay(stub.url, tmp_path / "a.jsonl", "--labels-after", 0)
    assert finished.code == 0, finished.err
    assert finished.out.startswith("Records: 3 sent, 5 refused\n")
    assert "2 like: embedding: has 1 values, expected 2" in finished.out
    assert "2 like: record: line 4 is not JSON" in finished.out
    assert "1 like: id: expected a string or an integer" in finished.out
    assert stub.taken("labels") == [{"id": str(2**70), "label": "cat"}, {"id": "e", "label": 1}]


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_a_selected_label_stays_selected(stub, tmp_path, name):
    labels = [{"id": "a", "label": 1, "selected": True}, {"id": "b", "label": 0, "selected": False}]
    rows = [RECORD | label for label in [*labels, {"id": "unlabelled", "selected": True}]]
    save(tmp_path, rows)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    replay(stub.url, tmp_path / name, "--labels-after", 0)
    assert stub.taken("labels") == labels


def test_fresh_ids_and_kept_timestamps(stub, tmp_path):
    path = save(tmp_path, [RECORD | {"id": 1, "timestamp": 5.0, "label": 0}])
    finished = replay(stub.url, path, path, "--fresh-ids", "--keep-timestamps")
    assert len({row["id"] for row in stub.taken()}) == 2
    assert [row["timestamp"] for row in stub.taken()] == [5, 5]
    assert stub.taken("labels") == []
    assert "Labels: 2 not sent; add --labels-after" in finished.out


def test_string_views_as_polars_writes_them(stub, tmp_path):
    text = pa.array(["cat", None], pa.string_view())
    table = pa.table({name: [v, v] for name, v in RECORD.items()} | {"id": text, "label": text})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    finished = replay(stub.url, tmp_path / "a.arrow", "--labels-after", 0)
    assert stub.taken("labels") == [{"id": "cat", "label": "cat"}], finished.err


def test_an_unreachable_monitor_is_one_line(tmp_path):
    with refusing_url() as url:
        finished = replay(url, save(tmp_path, [RECORD]))
    assert finished.code == 1
    assert finished.err.startswith(f"error: cannot reach the monitor at {url}")
    assert finished.err.count("\n") == 1


@pytest.mark.parametrize(
    ("argument", "message"), [("missing.csv", "no such file"), ("--rate=0", "--rate is 0")]
)
def test_bad_usage_sends_nothing(stub, tmp_path, argument, message):
    finished = replay(stub.url, save(tmp_path, [RECORD]), argument)
    assert (finished.code, stub.requests) == (2, [])
    assert message in finished.err


def test_no_usable_record_is_a_failure(stub, tmp_path):
    finished = replay(stub.url, save(tmp_path, [{"embedding": [1.0, 2.0]}]))
    assert finished.code == 2
    assert "1 like: probabilities: missing" in finished.out
