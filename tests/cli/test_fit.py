import json
import os
import pty
import re
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor import fit, load
from cautious_monitor.formats.writers import open_writer
from testing.command import COMMAND
from testing.synthetic import task, task_table
from tests.cli.file_commands import call, refusal, saved, succeeded

NAMES = ["cat", "[bold]ant", "bee\x1b[2J"]


@pytest.fixture
def reference(tmp_path):
    return saved(task_table(600, seed=0), tmp_path / "reference.parquet")


def with_named_labels(table):
    return table.drop_columns("label").append_column("label", pa.array(NAMES).take(table["label"]))


def test_the_command_gives_the_same_bundle_as_python_and_says_what_it_got(reference, tmp_path):
    options = {
        "alpha": 0.1,
        "discriminator": "knn",
        "calibrator": "isotonic",
        "ignorance": "chance",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    finished = succeeded("fit", reference, "--out", tmp_path / "new" / "pets", *flags)
    bundle = load(tmp_path / "new" / "pets")
    assert (bundle.name, bundle.version) == ("pets", fit(*task(600, seed=0), **options).version)
    assert f"{bundle.figures['accuracy']:.1%}" in finished.out
    assert all(name in finished.out for name in ("ECE before", "ECE after", "Flagged"))
    assert finished.err == ""


def test_progress_shows_on_a_terminal(reference, tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "fit", reference, "--out", tmp_path / "bundle"]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"Surveying reference.parquet" in shown


def test_ood_rows_are_reported_as_auroc(tmp_path):
    table = pa.concat_tables([task_table(600, 0), task_table(50, 1, ood=True)])
    path = saved(table.append_column("ood", [np.arange(650) >= 600]), tmp_path / "mixed.parquet")
    assert "AUROC 1.000" in " ".join(succeeded("fit", path, "--out", tmp_path / "b").out.split())


def test_bad_records_cost_only_themselves_even_when_first(tmp_path):
    good = task_table(600, seed=0).to_pylist()
    bad = [good[0] | {"embedding": [1.0]}, good[1] | {"probabilities": [0.5, 0.5]}]
    path = tmp_path / "reference.jsonl"
    path.write_text("\n".join([*map(json.dumps, bad), "{", *map(json.dumps, good)]))
    finished = succeeded("fit", path, "--out", tmp_path / "b")
    assert "refused 3 of 603" in finished.err
    assert "record 1: embedding: has 1 values, expected 16" in finished.err
    assert load(tmp_path / "b").version == fit(*task(600, seed=0)).version


def test_named_labels_take_their_order_from_the_scores_or_the_list(tmp_path):
    table, out = with_named_labels(task_table(600, seed=0)), tmp_path / "b"
    path = saved(table, tmp_path / "named.parquet")
    assert "--classes" in succeeded("fit", path, "--out", out).err
    assert load(out).class_names == tuple(NAMES)

    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    succeeded("fit", path, "--out", out, "--classes", tmp_path / "classes.txt")
    assert load(out).class_names == tuple(NAMES)
    assert load(out).figures == fit(*task(600, seed=0)).figures

    succeeded("fit", saved(table.drop_columns("probabilities"), path), "--out", out)
    assert load(out).class_names == tuple(sorted(NAMES))
    assert load(out).expected.scores_from == "head"


@pytest.mark.parametrize("name", ["y_pred_proba", "scores"])
def test_scores_under_another_name_stop_it_until_the_user_says_what_they_are(tmp_path, name):
    table = task_table(600, seed=0).rename_columns({"probabilities": name})
    command = "fit", saved(table, tmp_path / "in.parquet"), "--out", tmp_path / "b"
    assert f"--map probabilities={name};" in refusal(*command)
    for column, source in (name, "record"), ("", "head"):
        assert name not in succeeded(*command, "--map", f"probabilities={column}").err
        assert load(tmp_path / "b").expected.scores_from == source


@pytest.mark.parametrize(("bad", "code"), [(300, 0), (301, 2)])
def test_a_reference_must_be_mostly_usable(tmp_path, bad, code):
    times = pa.array([-1.0] * bad + [None] * (600 - bad))
    path = saved(task_table(600, seed=0).append_column("timestamp", times), tmp_path / "in.parquet")
    finished = call("fit", path, "--out", tmp_path / "b")
    assert (finished.code, (tmp_path / "b").exists()) == (code, not code)
    assert f"refused {bad} of 600 records" in finished.err
    assert "record 1: timestamp" in finished.err


def test_a_folder_of_parquet_parts_is_one_reference(tmp_path):
    table, folder = task_table(600, seed=0), tmp_path / "reference.parquet"
    folder.mkdir()
    saved(table[400:], folder / "part-1.snappy.parquet")
    saved(table[:400], folder / "part-0.snappy.parquet")
    (folder / "_SUCCESS").touch()
    (folder / "._part-0.snappy.parquet").touch()
    succeeded("fit", folder, "--out", tmp_path / "b")
    assert load(tmp_path / "b").version == fit(*task(600, seed=0)).version


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_true_and_false_are_the_classes_of_a_binary_model(tmp_path, suffix):
    embeddings, scores, labels = task(100, seed=0)
    scores, labels = np.c_[scores[:, 0], 1 - scores[:, 0]].clip(0), labels > 0
    columns = {"embedding": list(embeddings), "probabilities": list(scores), "label": labels}
    with open_writer(path := tmp_path / f"binary{suffix}") as writer:
        writer.write(pa.table(columns))
    succeeded("fit", path, "--out", tmp_path / "b")
    assert load(tmp_path / "b").figures["accuracy"] == (scores.argmax(axis=1) == labels).mean()


def test_names_reach_the_terminal_as_text(tmp_path):
    table = task_table(600, seed=0)
    path = saved(table.filter(np.array(table["label"]) == 0), tmp_path / "cats.parquet")
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    flags = ["--classes", tmp_path / "classes.txt", "--name", "[red]x[/blue]"]
    finished = succeeded("fit", path, "--out", tmp_path / "b", *flags)
    assert "[red]x[/blue]" in finished.out
    assert r"([bold]ant, bee\x1b[2J)" in finished.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop_columns("label"), "no label or correct .* 'probabilities'"),
        (lambda table: table.drop_columns("embedding"), "no embedding column"),
        (lambda table: table.set_column(2, "logits", [[[0.3]] * 100]), "is for two classes"),
        (lambda table: table.set_column(1, "embedding", [["[1 ... 2]"] * 100]), "got '.1 ... 2.'"),
        (lambda table: pa.table({"label": [{"0": 1}]}), "record 1: label: expected a string"),
        (lambda table: table.slice(0, 0), "no records"),
        (lambda table: table.slice(0, 4), "at least 10"),
        (lambda table: table.take([0] * 50), "1 distinct embedding"),
    ],
)
def test_a_reference_that_cannot_be_fitted_is_refused(tmp_path, change, message):
    path = saved(change(task_table(100, seed=0)), tmp_path / "reference.parquet")
    assert re.search(message, refusal("fit", path, "--out", tmp_path / "b"))
    assert not (tmp_path / "b").exists()


def test_mistaken_arguments_are_refused(reference, tmp_path):
    out = ["--out", tmp_path / "b"]
    assert "nowhere.parquet" in refusal("fit", "nowhere.parquet", *out)
    assert "alpha" in refusal("fit", reference, *out, "--alpha", 5)
    assert "ignorance" in refusal("fit", reference, *out, "--ignorance", "some")
    assert "holds reference.parquet" in refusal("fit", reference, "--out", tmp_path)
    assert "only with a --backbone" in refusal("fit", reference, *out, "--image-size", 64)
    assert call("fit", reference, *out, "--discriminator", "svm").code == 2
