import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files import read_rows
from cautious_monitor.formats.writers import open_writer
from cautious_monitor.records import Expected, validate_records
from tests.formats.test_files import as_dicts

SUFFIXES = ["parquet", "arrow", "csv", "jsonl", "npz"]
SCORED = pa.table({"id": [7], "confidence": [0.5], "error": pa.nulls(1, pa.string())})
REFUSED = pa.table({"id": ["007"], "confidence": pa.nulls(1, pa.float64()), "error": ["bad"]})


def write(path, *tables):
    with open_writer(path) as writer:
        for table in tables:
            writer.write(table)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_records_come_back_as_they_were(tmp_path, suffix):
    embeddings = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    table = pa.table(
        {
            "id": ["007", "NA", 'a,"b"\n'],
            "embedding": list(embeddings),
            "probabilities": [[0.5, 0.5], [1.0, 0.0], [0.25, 0.25, 0.5]],
            "image": [b"\0\xff\0", None, b"x"],
            "label": [1, 0, None],
            "ood": [False, None, True],
            "timestamp": pa.array([1_706_788_800, None, 0], pa.timestamp("s", "UTC")),
        }
    )
    path = write(tmp_path / f"a.{suffix}", table[:2], table[:0], table[2:])
    expected = Expected(raw_input="image")
    parts = [validate_records(rows, expected, with_truth=True)[0] for rows in read_rows(path)]
    records = parts[0].concatenate(parts)
    assert records.ids.to_pylist() == table["id"].to_pylist()
    np.testing.assert_array_equal(records.embeddings, embeddings)
    assert records.probabilities.tolist() == [[0.5, 0.5, 0], [1, 0, 0], [0.25, 0.25, 0.5]]
    assert records.inputs.to_pylist() == [b"\0\xff\0", None, b"x"]
    assert records.truth.labels.tolist() == [1, 0, -1]
    assert records.truth.said_ood.tolist() == [0, -1, 1]
    np.testing.assert_array_equal(records.timestamps, [1_706_788_800, np.nan, 0])
    assert list(tmp_path.iterdir()) == [path]


def test_ids_stay_integers_unless_some_are_strings(tmp_path):
    path = tmp_path / "a.parquet"
    assert pq.read_table(write(path, SCORED, SCORED))["id"].to_pylist() == [7, 7]
    assert pq.read_table(write(path, SCORED, REFUSED))["id"].to_pylist() == ["7", "007"]
    hashed = pa.table({"id": pa.array([2**63], pa.uint64())})
    assert pq.read_table(write(path, SCORED, hashed))["id"].to_pylist() == ["7", str(2**63)]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_lists_may_differ_in_width_from_table_to_table(tmp_path, suffix):
    lists = [[1.0], [0.5, 0.5]]
    tables = [pa.table({"logits": pa.array([v], pa.list_(pa.float32(), len(v)))}) for v in lists]
    path = write(tmp_path / f"a.{suffix}", *tables)
    assert [row["logits"] for row in as_dicts(path)] == lists


def test_a_column_may_be_missing_from_some_tables(tmp_path):
    path = write(tmp_path / "a.parquet", pa.table({"id": [1]}), SCORED)
    assert pq.read_table(path)["confidence"].to_pylist() == [None, 0.5]


def test_json_lines_leave_out_nulls(tmp_path):
    lines = write(tmp_path / "a.jsonl", SCORED, REFUSED).read_text().splitlines()
    assert list(map(json.loads, lines)) == [
        {"id": "7", "confidence": 0.5},
        {"id": "007", "error": "bad"},
    ]


def test_npz_loads_without_pickle(tmp_path):
    with np.load(write(tmp_path / "a.npz", SCORED, REFUSED)) as arrays:
        assert arrays["id"].tolist() == ["7", "007"]
        assert arrays["error"].tolist() == ["", "bad"]
        np.testing.assert_array_equal(arrays["confidence"], [0.5, np.nan])


def test_csv_text_cannot_become_a_formula(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\r=1", "＝1"]
    safe = ["-5", "a=b", "007"]
    labels = pa.array(risky + safe).dictionary_encode()
    table = pa.table({"=id": risky + safe, "label": labels, "score": [-1.5] * len(labels)})
    with write(tmp_path / "a.csv", table).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "label", "score"]
    assert rows == [[text, text, "-1.5"] for text in [f"'{text}" for text in risky] + safe]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}")
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), open_writer(path) as writer:
        writer.write(SCORED)
        raise KeyboardInterrupt
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "must end in"), ("no/a.csv", "there is no folder"), ("b.csv", "it is a folder")],
)
def test_a_bad_destination_fails_before_any_work(tmp_path, name, message):
    (tmp_path / "b.csv").mkdir()
    with pytest.raises(InputError, match=message), open_writer(tmp_path / name):
        pytest.fail("the work was started")
