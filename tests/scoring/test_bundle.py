import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor import Bundle, InputError, fit, load
from cautious_monitor.records import validate_records
from testing.synthetic import task


@pytest.fixture(scope="module")
def bundle():
    return fit(*task(200, seed=0))


@pytest.fixture
def folder(bundle, tmp_path):
    bundle.save(tmp_path / "digits")
    return tmp_path / "digits"


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_the_name_is_the_folders_unless_one_was_given(folder):
    assert load(folder).name == "digits"
    name = '猫 "a/b" {x}\n'
    fit(*task(200, seed=0), name=name).save(folder)
    assert load(folder).name == name


def test_the_version_follows_the_content_alone(bundle, folder):
    again = fit(*task(200, seed=0), name="other")
    assert bundle.version == load(folder).version == again.version
    assert Bundle.from_files(bundle.to_files()).version == bundle.version
    assert fit(*task(200, seed=0), alpha=0.1).version != bundle.version


def test_the_summary_is_json_and_survives_saving(bundle, folder):
    summary = json.loads(json.dumps(bundle.summary, allow_nan=False))
    assert load(folder).summary == summary | {"name": "digits"}
    assert summary["reference"]["rows"] == 200


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "manifest.json").unlink(), "manifest.json: not found"),
        (lambda f: (f / "arrays.npz").unlink(), "arrays.npz: is missing"),
        (lambda f: (f / "arrays.npz").write_bytes(b"PK"), "arrays.npz: is damaged"),
        (lambda f: (f / "manifest.json").write_text('{"form'), "manifest.json: is damaged"),
        (lambda f: (f / "manifest.json").write_text("[]"), "manifest.json: is not the manifest"),
        (lambda f: edit_manifest(f, lambda m: m.pop("checksums")), "manifest.json: is damaged"),
        (
            lambda f: edit_manifest(f, lambda m: m["content"]["settings"].update(alpha=0.5)),
            "manifest.json: is damaged, or was edited",
        ),
        (
            lambda f: edit_manifest(f, lambda m: m.update(format_version=99)),
            "manifest.json: has bundle format 99",
        ),
        (
            lambda f: edit_manifest(f, lambda m: m.update(format_version=0)),
            "manifest.json: is damaged: its format_version",
        ),
    ],
)
def test_a_damaged_or_newer_bundle_names_its_file(folder, damage, message):
    damage(folder)
    with pytest.raises(InputError, match=f"digits/{message}"):
        load(folder)


@given(st.data())
def test_no_changed_byte_changes_a_score_unnoticed(bundle, data):
    files = bundle.to_files()
    name = data.draw(st.sampled_from(sorted(files)))
    spoiled = bytearray(files[name])
    spoiled[data.draw(st.integers(0, len(spoiled) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        loaded = Bundle.from_files(files | {name: bytes(spoiled)})
    except InputError:
        return
    assert loaded.version == bundle.version


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_saving_never_replaces_a_folder_that_is_not_a_bundle(bundle, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"holds {name}"):
        bundle.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_a_failed_save_leaves_the_old_bundle(bundle, folder, monkeypatch):
    rename = Path.rename

    def fail_to_put_in_place(source, target):
        if target == folder and source.suffix != ".previous":
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_to_put_in_place)
    with pytest.raises(InputError, match="No space left"):
        fit(*task(200, seed=1)).save(folder)
    assert load(folder).version == bundle.version
    assert list(folder.parent.iterdir()) == [folder]


def test_loading_and_scoring_import_only_numpy_and_arrow(folder):
    program = (
        "import sys, cautious_monitor as m;"
        "m.load(sys.argv[1]).score([[1.0] * 16], [[1, 0, 0]]);"
        "print(*{'scipy', 'sklearn', 'ray', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, folder]).strip() == b""


@pytest.mark.parametrize(
    ("embeddings", "probabilities", "message"),
    [
        (np.ones((1, 1)), [[1, 0, 0]], "row 0: embedding: has 1 values, expected 16"),
        ([[1] * 16, [np.nan] * 16], np.eye(3)[:2], "row 1: embedding: holds NaN"),
        (np.ones((2, 16)), [[1, 0, 0]], "embedding has 2, probabilities has 1"),
        (np.ones((1, 16)), [[4, -1, 0]], "probabilities: -1 is negative"),
        (np.ones((1, 16)), None, "probabilities: missing"),
        (np.ones((1, 4, 4)), [[1, 0, 0]], r"embedding: .* shape \(1, 4, 4\)"),
        ("text", [[1, 0, 0]], "embedding: expected one row of numbers"),
    ],
)
def test_bad_arrays_are_refused_and_never_broadcast(bundle, embeddings, probabilities, message):
    with pytest.raises(InputError, match=message):
        bundle.score(embeddings, probabilities)


@given(
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.sampled_from(["embeddings", "probabilities"]),
    st.floats() | st.floats(-0.1, 0.1),
)
def test_arrays_get_the_same_answer_or_refusal_as_lists(bundle, dtype, spoiled, error):
    arrays = dict(zip(["embeddings", "probabilities"], task(3, seed=1), strict=False))
    with np.errstate(over="ignore"):
        arrays = {name: values.astype(dtype) for name, values in arrays.items()}
        arrays[spoiled][1, 0] += error

    def outcome(form):
        try:
            scores = bundle.score(**{name: form(values) for name, values in arrays.items()})
        except InputError as refusal:
            return str(refusal)
        assert scores.id.tolist() == [0, 1, 2]
        return [getattr(scores, field.name).tolist() for field in fields(scores)]

    assert outcome(np.asarray) == outcome(np.ndarray.tolist)


def test_a_single_record_needs_no_batch_axis(bundle):
    embeddings, probabilities, _ = task(1, seed=1)
    alone = bundle.score(embeddings[0], probabilities[0])
    assert alone.p_value == bundle.score(embeddings, probabilities).p_value


def test_the_head_answers_only_records_without_an_output():
    embeddings = task(300, seed=0)[0]
    headed = fit(embeddings, None, (embeddings[:, 0] > np.median(embeddings[:, 0])).astype(int))
    row = embeddings[embeddings[:, 0].argmax()].tolist()
    rows = [{"embedding": row}, {"embedding": row, "probabilities": [0.9, 0.1]}]
    records, _ = validate_records(rows, headed.expected)
    assert headed.score_records(records).prediction.tolist() == [1, 0]
    assert len(headed.score_records(records.take(np.zeros(2, bool)))) == 0
