import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import softmax

from cautious_monitor.backbones import BackboneOptions
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.embed import embed_file
from cautious_monitor.formats.files import read_rows
from cautious_monitor.records import Expected, validate_records
from testing.command import run
from tests.backbones import factories, tiny_models
from tests.backbones.inputs import encoded, picture

ROOT = Path(__file__).parents[2]
LETTERS = factories.SPEC + "letters"
DEFAULTS = BackboneOptions()


def parquet(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


def json_lines(path, *lines):
    path.write_text("\n".join(json.dumps(v) if isinstance(v, dict) else v for v in lines))
    return path


def test_a_folder_keeps_its_ids_and_labels_and_a_bad_image_costs_only_itself(tmp_path):
    for name, data in {
        "cat/1": encoded(picture(0)),
        "cat/2": b"?",
        "dog/1": encoded(picture(1)),
    }.items():
        (path := tmp_path / "images" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    spec, out = factories.SPEC + "Thumbnails", tmp_path / "out.parquet"
    finished = run("embed", tmp_path / "images", "--backbone", spec, "--out", out, cwd=ROOT)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.startswith("Embedded 2 of 3 records")
    assert "record 2: image: is not an image" in finished.stderr
    written = pq.read_table(out).to_pydict()
    assert list(written) == ["id", "label", "embedding", "error"]
    assert written["id"] == ["cat/1.png", "cat/2.png", "dog/1.png"]
    assert written["label"] == ["cat", "cat", "dog"]
    assert [error is None for error in written["error"]] == [True, False, True]
    expected = np.asarray(picture(1).resize((2, 2))).ravel() / 255
    np.testing.assert_allclose(written["embedding"][2], expected, rtol=1e-6)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "out.parquet"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "--backbone", LETTERS, "--out", "o.csv"], "no such file"),
        (["in.jsonl", "--backbone", "resnet", "--out", "o.csv"], "is none of timm:NAME"),
        (["in.jsonl", "--backbone", LETTERS, "--out", "o.txt"], "must end in one of"),
        (["in.jsonl", "--backbone", LETTERS, "--out", "in.jsonl"], "one of the inputs"),
        (["in.jsonl", "--backbone", LETTERS, "--out", "o.csv", "--classes", "gappy"], "is blank"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(arguments, message, tmp_path):
    json_lines(tmp_path / "in.jsonl", {"text": "tea"})
    (tmp_path / "gappy").write_text("a\n\nb\n")
    finished = run("embed", *arguments, cwd=tmp_path)
    assert (finished.returncode, finished.stderr.count("\n")) == (2, 1)
    assert message in finished.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gappy", "in.jsonl"]


@pytest.mark.parametrize(
    ("row", "message"),
    [({"question": "?"}, "has no text column"), ({"text": "poison"}, "no record is usable")],
)
def test_an_input_with_nothing_to_embed_leaves_no_output(row, message, tmp_path):
    source = json_lines(tmp_path / "in.jsonl", row)
    with pytest.raises(InputError, match=message):
        embed_file(source, LETTERS, tmp_path / "out.csv", DEFAULTS)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".csv", ".jsonl", ".npz"])
def test_every_format_reads_back_as_the_same_records(suffix, tmp_path):
    source = json_lines(
        tmp_path / "in.jsonl",
        {"id": 1, "text": "tea", "label": 1, "segment": "eu", "timestamp": "2026-01-01T00:00Z"},
        "{cut off",
        {"id": "b", "text": "nan", "label": 0},
        {"id": "c", "text": "stats", "label": "consonants", "ood": True, "timestamp": 5},
    )
    summary = embed_file(source, LETTERS, out := tmp_path / f"out{suffix}", DEFAULTS)
    assert (summary.account.rows, summary.account.refused) == (4, 2)
    expected = Expected(7, 2, factories.Letters.class_names)
    records, _ = validate_records(next(read_rows(out)), expected, with_truth=True)
    assert (records.positions.tolist(), records.ids.to_pylist()) == ([0, 3], ["1", "c"])
    assert records.embeddings.tolist() == [[1, 1, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 2, 2]]
    np.testing.assert_allclose(records.probabilities, softmax([[1, 2], [4, 1]], axis=1))
    assert (records.truth.labels.tolist(), records.truth.ood.tolist()) == ([1, 0], [False, True])
    assert (records.segments.to_pylist(), records.timestamps[0]) == (["eu", None], 1_767_225_600)


def test_questions_stay_ragged_and_in_order(tmp_path):
    choices = [["aa", "b"], ["lonely"], ["aaa", "bb", "c"]]
    source = parquet(tmp_path / "in.parquet", question=["?"] * 3, choices=choices)
    embed_file(source, factories.SPEC + "shortest_answer", tmp_path / "out.parquet", DEFAULTS)
    written = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert written["choices"] == choices
    assert [row and len(row) for row in written["probabilities"]] == [2, None, 3]


def test_the_users_own_scores_are_kept_unless_the_head_is_asked_for(tmp_path):
    source = parquet(tmp_path / "in.parquet", text=["tea"], logits=[[3.0, 1.0, 0.0]])
    embed_file(source, LETTERS, out := tmp_path / "out.parquet", DEFAULTS)
    assert pq.read_schema(out).names == ["text", "logits", "embedding", "error"]
    embed_file(source, LETTERS, out, BackboneOptions(own_head=True))
    assert pq.read_schema(out).names == ["text", "embedding", "probabilities", "error"]


@pytest.mark.parametrize(
    ("labels", "own_head", "with_scores"),
    [(["x", "y"], None, False), (["x", "y"], True, True), ([0, 1], None, True)],
)
def test_scores_for_other_classes_are_left_out(labels, own_head, with_scores, tmp_path):
    source = parquet(tmp_path / "in.parquet", text=["st", "ae"] * 8, label=labels * 8)
    embed_file(source, LETTERS, out := tmp_path / "out.parquet", BackboneOptions(own_head=own_head))
    assert ("probabilities" in pq.read_schema(out).names) == with_scores


def test_truncation_is_counted_and_the_limit_is_kept(tmp_path):
    tiny_models.save_bert(tmp_path / "model")
    source = parquet(tmp_path / "in.parquet", text=["cat", "dog " * 9, "cat"] * 200)
    options, out = BackboneOptions(max_tokens=8), tmp_path / "out.parquet"
    summary = embed_file(source, f"hf:{tmp_path / 'model'}", out, options, limit=300)
    assert (len(pq.read_table(out)), summary.account.truncated) == (300, 100)


@pytest.fixture
def interrupted(tmp_path):
    """A source of 700 texts, of which a run that was stopped has embedded 512."""

    def stop_late(step, done, total):
        if done == 512:
            raise KeyboardInterrupt

    texts = ["poison", *("a" * count for count in range(1, 700))]
    source = parquet(tmp_path / "in.parquet", text=texts)
    with pytest.raises(KeyboardInterrupt):
        embed_file(source, LETTERS, tmp_path / "out.parquet", DEFAULTS, progress=stop_late)
    assert not (tmp_path / "out.parquet").exists()
    return source


def first_values(path):
    return [row and row[0] for row in pq.read_table(path)["embedding"].to_pylist()]


def test_an_interrupted_run_resumes(interrupted, tmp_path, monkeypatch):
    monkeypatch.setattr(factories.Letters, "calls", [])
    summary = embed_file(interrupted, LETTERS, out := tmp_path / "out.parquet", DEFAULTS)
    assert (summary.resumed, summary.account.refused) == (512, 1)
    assert sum(factories.Letters.calls) < 200
    assert first_values(out) == [None, *range(1, 700)]
    assert sorted(tmp_path.iterdir()) == [interrupted, out]


def test_a_cut_off_checkpoint_is_computed_again(interrupted, tmp_path):
    checkpoint = next((tmp_path / "out.parquet.partial").iterdir())
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert (
        embed_file(interrupted, LETTERS, out := tmp_path / "out.parquet", DEFAULTS).resumed == 256
    )
    assert first_values(out) == [None, *range(1, 700)]


def test_changed_inputs_are_not_resumed(interrupted, tmp_path):
    parquet(interrupted, text=["a" * count for count in range(700)])
    assert (
        embed_file(interrupted, LETTERS, out := tmp_path / "out.parquet", DEFAULTS).resumed == 256
    )
    assert first_values(out) == list(range(700))


def test_a_changed_model_is_not_resumed(interrupted, tmp_path, monkeypatch):
    monkeypatch.setattr(factories.Letters, "weight", 2.0)
    assert embed_file(interrupted, LETTERS, out := tmp_path / "out.parquet", DEFAULTS).resumed == 0
    assert first_values(out) == [None, *range(2, 1400, 2)]
