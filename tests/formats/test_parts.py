"""Tables as data frames and data platforms write them."""

import gzip
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files import about_skipped, count_rows
from tests.formats.test_column_map import as_given
from tests.formats.test_files import as_dicts


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def ids(path):
    return [row["id"] for row in as_dicts(path, 2)]


def test_subfolders_and_mixed_extensions_are_all_read_in_order(tmp_path):
    names = ["000000_0", "a.parquet", "b.PQ", "c.parq", "d/2/x.parquet.gzip", "d/10/x.parquet"]
    for number, name in enumerate(names):
        write(tmp_path, name, {"id": [number]})
    for marker in "_SUCCESS", ".a.parquet.crc", "_common_metadata":
        write(tmp_path, marker, "PAR1")
    assert (ids(tmp_path), count_rows(tmp_path)) == ([0, 1, 2, 3, 4, 5], 6)
    assert about_skipped(tmp_path) == []


def test_what_is_left_out_is_named(tmp_path):
    for name in "a.parquet", "_temporary/b.parquet":
        write(tmp_path, name, {"id": [1]})
    for name in "c.avro", "schema.json":
        write(tmp_path, name, "{}")
    (tmp_path / "gone.parquet").symlink_to("nowhere")
    assert ids(tmp_path) == [1]
    assert about_skipped(tmp_path) == [
        f"{tmp_path}: did not read _temporary/b.parquet, c.avro, gone.parquet, schema.json"
    ]


def test_a_damaged_part_is_named(tmp_path):
    write(tmp_path, "a.parquet", {"id": [1]})
    write(tmp_path, "b/c.parquet", "PAR1")
    with pytest.raises(InputError, match=r"c\.parquet: damaged"):
        ids(tmp_path)


def test_a_column_that_only_later_parts_have_is_read(tmp_path):
    write(tmp_path, "a.parquet", {"id": [1]})
    write(tmp_path, "b.parquet", {"id": [2], "y": [0]})
    assert as_given(tmp_path, {"label": "y"}) == [{"id": 1}, {"id": 2, "label": 0}]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_hive_partitions_are_columns(tmp_path, library):
    columns = {"id": [1, 2, 3], "the zip": ["007", "a/b c", None], "y": ["cat", "dog", "cat"]}
    if library == "pandas":
        pd.DataFrame(columns).to_parquet(tmp_path, partition_cols=["y", "the zip"])
    else:
        pl.DataFrame(columns).write_parquet(tmp_path, partition_by=["y", "the zip"])
    rows = sorted(as_given(tmp_path, {"label": "y"}, ["the zip"]), key=lambda row: row["id"])
    assert [row["label"] for row in rows] == columns["y"]
    assert [row["features"]["the zip"] for row in rows] == columns["the zip"]


def test_a_folder_named_like_an_address_is_a_folder(tmp_path, monkeypatch):
    write(tmp_path, "file:/bucket/segment=a/x.parquet", {"id": [1]})
    monkeypatch.chdir(tmp_path)
    assert as_dicts(Path("file://bucket")) == [{"id": 1, "segment": "a"}]


@pytest.mark.parametrize(
    ("suffix", "form"), [(".json", '{{"id": "{}"}}\n'), (".csv", "id,text\n{},x\n")]
)
def test_sparks_text_folders(tmp_path, suffix, form):
    write(tmp_path, f"segment=a/part-00000{suffix}", form.format("x"))
    write(tmp_path, f"segment=a/part-00001{suffix}", "")
    write(tmp_path, f"segment=b/part-00000{suffix}.gz", gzip.compress(form.format("y").encode()))
    write(tmp_path, "_SUCCESS", "")
    assert [(row["id"], row["segment"]) for row in as_dicts(tmp_path)] == [("x", "a"), ("y", "b")]
    assert about_skipped(tmp_path) == []


def test_hugging_faces_save_to_disk(tmp_path):
    split, table = tmp_path / "test", pa.table({"id": [1, 2, 3]})
    write(tmp_path, "dataset_dict.json", '{"splits": ["test"]}')
    write(split, "dataset_info.json", "{}")
    write(split, "state.json", json.dumps({"_data_files": [{"filename": "data-0.arrow"}]}))
    for name in "data-0.arrow", "cache-5e1f.arrow":
        with pa.ipc.new_stream(split / name, table.schema) as stream:
            stream.write_table(table)
    assert (ids(split), about_skipped(split)) == ([1, 2, 3], [])
    with pytest.raises(InputError, match=r"splits \(test\); name the subfolder of one"):
        ids(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [("_delta_log/0.json", "Delta Lake, whose files include deleted rows"), ("a.npy", "savez")],
)
def test_folders_that_must_be_converted(tmp_path, name, message):
    write(tmp_path, name, "{}")
    with pytest.raises(InputError, match=message):
        ids(tmp_path)


@pytest.mark.parametrize("given", [range(100, 105), range(10, 0, -2), [3, 1, 4, 15, 9]])
def test_a_pandas_index_of_ids(tmp_path, given):
    frame = pd.DataFrame({"id": list(given), "label": 0}).set_index("id")
    frame.to_parquet(tmp_path / "a.parquet")
    pyarrow.feather.write_feather(frame, tmp_path / "a.feather")
    assert ids(tmp_path / "a.parquet") == ids(tmp_path / "a.feather") == list(given)


def test_an_index_that_no_longer_fits_the_rows_is_ignored(tmp_path):
    frame = pd.DataFrame({"label": [0, 1, 1]}, pd.RangeIndex(3, name="id"))
    pq.write_table(pa.Table.from_pandas(frame)[1:], tmp_path / "a.parquet")
    assert as_dicts(tmp_path / "a.parquet") == [{"label": 1}, {"label": 1}]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
def test_times_in_smaller_units(tmp_path, suffix, ticks):
    frame, path = pd.DataFrame({"timestamp": [1_700_000_000 * ticks]}), tmp_path / f"a{suffix}"
    if suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix[1:]}")(path, index=False)
    assert as_dicts(path) == [{"timestamp": 1_700_000_000}]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_pandas_other_json_layouts_get_the_call_that_converts(tmp_path, orient):
    pd.DataFrame({"id": [1, 2], "label": [0, 1]}).to_json(tmp_path / "a.json", orient=orient)
    with pytest.raises(InputError, match='orient="records"'):
        ids(tmp_path / "a.json")
