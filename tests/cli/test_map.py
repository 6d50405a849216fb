"""`--map`, from `fit` to every command that reads a later file."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor import load
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.refitting.candidate import fit_candidate
from testing.stub_monitor import running_stub
from testing.synthetic import task_table
from tests.cli.file_commands import call, refusal, saved, succeeded

MAP = ["--map", "label=truth", "--map", "embedding=vector", "--map", "probabilities=p*"]


def in_own_names(table):
    scores = zip(*table["probabilities"].to_pylist(), strict=True)
    columns = {f"p{number}": column for number, column in enumerate(scores)}
    return pa.table({"vector": table["embedding"], "truth": table["label"]} | columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    for name, seed in ("reference", 0), ("later", 1):
        table = task_table(600, seed=seed).select(["embedding", "probabilities", "label"])
        saved(table, folder / f"our_{name}.parquet")
        saved(in_own_names(table), folder / f"{name}.parquet")
    succeeded("fit", folder / "reference.parquet", "--out", folder / "mapped", *MAP)
    succeeded("fit", folder / "our_reference.parquet", "--out", folder / "plain")
    return folder


def figures(command, bundle, *arguments):
    reply = succeeded(command, bundle, *arguments, "--json").json
    return {key: value for key, value in reply.items() if key not in ("model", "bundle_version")}


@pytest.mark.parametrize("command", ["evaluate", "check"])
def test_later_files_need_no_flag_in_either_layout(folder, command):
    plain = figures(command, folder / "plain", folder / "our_later.parquet")
    assert figures(command, folder / "mapped", folder / "later.parquet") == plain
    assert figures(command, folder / "mapped", folder / "our_later.parquet") == plain
    assert figures(command, folder / "plain", folder / "later.parquet", *MAP) == plain


def test_a_flag_overrides_one_field_and_leaves_the_others(folder, tmp_path):
    later = pq.read_table(folder / "later.parquet").rename_columns({"truth": "outcome"})
    path = saved(later, tmp_path / "a.parquet")
    assert figures("evaluate", folder / "mapped", path)["labels"] == 0
    assert figures("evaluate", folder / "mapped", path, "--map", "label=outcome")["labels"] == 600
    succeeded("score", folder / "mapped", path, "--out", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["confidence"].null_count == 0


def test_a_renamed_column_is_named(folder, tmp_path):
    later = pq.read_table(folder / "later.parquet")
    path = saved(later.rename_columns({"vector": "v"}), tmp_path / "a.parquet")
    message = refusal("evaluate", folder / "mapped", path)
    assert "no column 'vector', which the bundle reads as embedding" in message
    saved(later.append_column("key", pa.array(range(600))), path)
    succeeded("fit", path, "--out", tmp_path / "b", *MAP, "--map", "id=key")
    finished = succeeded("evaluate", tmp_path / "b", folder / "later.parquet")
    assert "no column 'key', which the bundle reads as id" in finished.err


def test_the_summary_has_names_in_place_of_patterns(folder):
    columns = load(folder / "mapped").summary["columns"]
    count = load(folder / "mapped").expected.class_count
    assert columns["map"]["probabilities"] == [f"p{number}" for number in range(count)]
    assert load(folder / "plain").summary["columns"] is None


def test_compare_takes_it(folder):
    files = folder / "reference.parquet", folder / "later.parquet"
    assert "Pairs: 2" in succeeded("compare", *files, "--runs", 1, *MAP).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--map", "truth"], "expected FIELD=COLUMN"),
        (["--map", "label=truth", "--map", "label=p0"], "names label twice"),
        (["--map", "label=trut"], "did you mean 'truth'"),
        (["--features", ","], "features: is empty"),
        ([], "say which is which with --map"),
    ],
)
def test_bad_flags(folder, tmp_path, flags, message):
    assert message in refusal("fit", folder / "reference.parquet", "--out", tmp_path / "b", *flags)


@pytest.mark.parametrize("may_read_status", [True, False])
def test_replay_asks_the_monitor_for_the_map(tmp_path, may_read_status):
    row = {"embedding": [1.0, 2.0], "probabilities": [0.25, 0.75], "y": "dog", "key": "a"}
    path = saved(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    columns = {"map": {"label": ["y"], "id": ["key"]}, "features": []}
    with running_stub() as stub:
        stub.status = {"bundle": {"columns": columns}} if may_read_status else None
        finished = call("replay", path, "--url", stub.url, "--model", "m", "--labels-after", 0)
    assert finished.code == 0
    assert stub.taken("labels") == [{"id": "a", "label": "dog"}] * may_read_status
    assert ("--map and --features did not apply" in finished.err) != may_read_status


@pytest.mark.slow
def test_embed_writes_our_own_names(tmp_path):
    from tests.backbones import factories  # which imports torch

    path = saved(pa.table({"review": ["abc"], "stars": [1]}), tmp_path / "a.parquet")
    flags = "--map", "text=review", "--map", "label=stars", "--out", tmp_path / "out.parquet"
    succeeded("embed", path, "--backbone", factories.SPEC + "letters", *flags)
    (row,) = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert (row["text"], row["label"], row["error"]) == ("abc", 1, None)


@pytest.mark.parametrize("g_alone", [False, True])
def test_a_refit_keeps_it(folder, g_alone):
    serving = load(folder / "mapped")
    rows = Dataset.of_kept(serving.reference)
    candidate = fit_candidate(serving, rows, rows.take(rows.truth.ood), 0.5, 2000, g_alone=g_alone)
    assert candidate.columns == serving.columns


@pytest.mark.parametrize("stray", [{"size": 1}, [0.5] * 1100, "some text"])
def test_a_features_column_beside_embeddings_is_ignored_as_in_release_1(tmp_path, stray):
    plain = task_table(60, seed=0)
    table = plain.append_column("features", [[stray] * 60])
    (lines := tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    paths = saved(plain, tmp_path / "a.parquet"), saved(table, tmp_path / "b.parquet"), lines
    for path in paths:
        succeeded("fit", path, "--out", path.with_suffix(""))
    assert len({load(path.with_suffix("")).version for path in paths}) == 1
