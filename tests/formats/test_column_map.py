import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files import read_rows, resolve_map
from cautious_monitor.records.class_labels import class_labels
from cautious_monitor.records.column_map import ColumnMap

LOG = {
    "key": ["a", "b"],
    "text": ["red", "blue"],
    "prob_1": ["3", "4"],
    "Hours a week": ["40", "12.5"],
    "p_cat": [0.25, 0.5],
    "p_dog": [0.75, 0.5],
    "label": ["not", "this"],
    "y": ["dog", "cat"],
}
MAP = {"id": "key", "probabilities": ["p_cat", "p_dog"], "label": "y"}
FEATURES = ["text", "prob_1", "Hours a week"]
READ = [
    {
        "id": id,
        "label": label,
        "probabilities": scores,
        "features": dict(zip(FEATURES, values, strict=True)),
    }
    for id, label, scores, values in [
        ("a", "dog", [0.25, 0.75], ["red", "3", "40"]),
        ("b", "cat", [0.5, 0.5], ["blue", "4", "12.5"]),
    ]
]


def saved(folder, columns, suffix=".parquet"):
    path, table = folder / f"log{suffix}", pa.table(columns)
    if suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    elif suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    elif suffix == ".npz":
        np.savez(path, unread=np.zeros(7), **columns)
    else:
        pq.write_table(table, path)
    return path


def written(folder, text, encoding="utf-8"):
    (folder / "log.csv").write_text(text, encoding)
    return folder / "log.csv"


def read(path, columns):
    batches = read_rows(path, columns=columns)
    return [r for rows in batches for r in (rows.to_pylist() if hasattr(rows, "schema") else rows)]


def as_given(path, map, features=()):
    return read(path, resolve_map(ColumnMap.of(map, features), [path]))


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl", ".npz"])
def test_mapped_columns_are_fields_and_features_are_none(tmp_path, suffix):
    assert as_given(saved(tmp_path, LOG, suffix), MAP, FEATURES) == READ


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_a_later_file_may_spell_its_header_otherwise_and_lack_columns(tmp_path, suffix):
    later = {f" {name.upper()}": LOG[name] for name in LOG if name not in ("y", "label", "prob_1")}
    assert read(saved(tmp_path, later, suffix), ColumnMap.of(MAP, FEATURES))[0] == {
        "id": "a",
        "probabilities": [0.25, 0.75],
        "features": {"text": "red", "Hours a week": "40"},
    }


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_a_later_file_may_use_our_own_names(tmp_path, suffix):
    own = [row | {"text": "a note"} for row in READ]
    assert (
        read(saved(tmp_path, pa.Table.from_pylist(own), suffix), ColumnMap.of(MAP, FEATURES)) == own
    )


def test_an_exports_confidence_is_not_the_users_column_of_that_name(tmp_path):
    export = {"confidence": [0.6], "cautious_confidence": [0.6], "bundle_version": ["v"]}
    path = saved(tmp_path, export | {"probabilities": [[0.9, 0.1]]})
    (row,) = read(path, ColumnMap.of({"probability": "confidence"}))
    assert "probability" not in row
    assert row["probabilities"] == [0.9, 0.1]


def test_an_object_without_the_mapped_label_has_none(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"label": "other"}\n{"label": "other", "y": 1}')
    assert as_given(tmp_path / "a.jsonl", {"label": "y"}) == [{}, {"label": 1}]


def test_a_field_mapped_to_nothing_is_not_read(tmp_path):
    path = saved(tmp_path, {"id": [1], "segment": ["x"]})
    assert as_given(path, {"segment": []}) == [{"id": 1}]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (["*"], ("Hours a week", "a[0]", "x", "X")),
        (["*", "text"], ("Hours a week", "a[0]", "x", "X", "text")),
        (["hours*", "a[0]", "X"], ("Hours a week", "a[0]", "X")),
        (["x*"], ("x", "X")),
        (["HOURS_A-WEEK "], ("Hours a week",)),
    ],
)
def test_features_resolve_to_exact_names(tmp_path, given, names):
    more = {name: [1, 2] for name in ("a[0]", "x", "X", "", "Unnamed: 0", "__index_level_0__")}
    assert resolve_map(ColumnMap.of(MAP, given), [saved(tmp_path, LOG | more)]).features == names


@pytest.mark.parametrize(
    ("map", "features", "message"),
    [
        ({"lable": "y"}, [], "'lable' is no record field; did you mean 'label'"),
        ({"label": ["y", "key"]}, [], "label takes one column, and got 2"),
        ({"label": "p_dgo"}, [], "--map label: no column is named 'p_dgo'; did you mean 'p_dog'"),
        ({}, ["z*"], r"--features: no column is named 'z\*'; there are 'key', 'text'"),
        ({"label": "y", "prediction": "Y"}, [], "'y' is used twice: as label, and as prediction"),
        ({"label": "y"}, ["y"], "'y' is used twice: as label, and as a feature"),
    ],
)
def test_bad_settings(tmp_path, map, features, message):
    with pytest.raises(InputError, match=message):
        as_given(saved(tmp_path, LOG), map, features)


def test_a_feature_never_stands_in_for_another(tmp_path):
    path = saved(tmp_path, {"id": [1], "X": [2]})
    assert read(path, ColumnMap.of({}, ["x", "X"])) == [{"id": 1, "features": {"X": 2}}]


def test_the_top_k_are_no_features(tmp_path):
    top = {"index_0": [2], "prob_0": [0.75], "index_1": [0], "prob_1": [0.25]}
    (row,) = as_given(saved(tmp_path, top | {"age": [40]}), {}, ["*"])
    assert row["features"] == {"age": 40}
    assert [entry["index"] for entry in row["probabilities"]] == [2, 0]


def test_a_mapped_column_keeps_its_class_names(tmp_path):
    listed = {"y": {"_type": "ClassLabel", "names": ["dog", "cat"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": listed}})}
    pq.write_table(pa.table({"y": [0], "x": [1]}, metadata=metadata), tmp_path / "a.parquet")
    (rows,) = read_rows(tmp_path / "a.parquet", columns=ColumnMap.of({"label": "y"}, ["x"]))
    assert class_labels(rows.schema) == {"label": ("dog", "cat")}


def test_a_segment_may_be_a_feature_too(tmp_path):
    path = saved(tmp_path, {"region": ["north"]})
    rows = as_given(path, {"segment": "region"}, ["region"])
    assert rows == [{"segment": "north", "features": {"region": "north"}}]


def test_a_list_with_one_of_its_columns_gone_stops_the_file(tmp_path):
    path = saved(tmp_path, {"key": ["a"], "p_cat": [1.0]})
    with pytest.raises(
        InputError, match="no column 'p_dog', which is one of those of probabilities"
    ):
        read(path, ColumnMap.of(MAP))


@pytest.mark.parametrize("delimiter", ";\t|")
def test_the_header_is_found_without_a_column_named_like_a_field(tmp_path, delimiter):
    path = written(tmp_path, "Report, May\n\nsize;y\n1,5;a\n2,5;b\n".replace(";", delimiter))
    assert as_given(path, {"label": "y"}, ["*"])[1] == {"label": "b", "features": {"size": "2.5"}}
    with pytest.raises(InputError, match="did you mean 'size'"):
        as_given(path, {"label": "sise"})


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize(
    ("score", "texts", "plain"),
    [
        ("0,5", ["1,5", "1.234", "-2", "NA"], ["1.5", "1234", "-2", "NA"]),
        ("0,5", ["1.234", "12"], ["1234", "12"]),
        ("0,5", ["1.234", "4.85"], ["1.234", "4.85"]),
        ("0.5", ["1.234", "12"], ["1.234", "12"]),
        ("0.5", ["1,234", "12"], ["1234", "12"]),
        ("0.5", ["1,234", "2,5"], ["1.234", "2.5"]),
        ("1", ["1,234", "1,234,567"], ["1234", "1234567"]),
        (
            "1",
            ["1\u202f234,5", "\u22123", "12,5 %", "1,5E-03"],
            ["1234.5", "-3", "0.125", "0.0015"],
        ),
        ("1", ["1,234", "red", "St. Louis"], ["1,234", "red", "St. Louis"]),
        ("0,5", ["01.02.2024", "1,2,3"], ["01.02.2024", "1,2,3"]),
    ],
)
def test_numbers_in_features_are_handed_on_plainly(tmp_path, suffix, score, texts, plain):
    path = saved(tmp_path, {"x": texts, "p": [score] * len(texts)}, suffix)
    assert [row["features"]["x"] for row in as_given(path, {"confidence": "p"}, ["x"])] == plain


def test_a_comma_that_nothing_explains_stops_the_file(tmp_path):
    with pytest.raises(InputError, match="the comma in '1,234' could mark decimals or thousands"):
        as_given(written(tmp_path, "x;town;y\n1,234;St. Louis;1\n"), {"label": "y"}, ["*"])


@pytest.mark.parametrize("text", ["town,y\nKöln,1\n", "Größe,y\n1,1\n"])
def test_a_feature_in_an_unknown_encoding_stops_the_file(tmp_path, text):
    with pytest.raises(InputError, match="save the file as CSV UTF-8"):
        as_given(written(tmp_path, text, "cp1252"), {"label": "y"}, ["*"])
