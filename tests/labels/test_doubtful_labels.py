"""Labels that a likely mistake would turn into a wrong accuracy."""

import json

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor import fit
from cautious_monitor.formats.files import read_rows
from cautious_monitor.records import Expected, validate_records
from cautious_monitor.records.truth import validate_labels
from testing.synthetic import task
from tests.cli.file_commands import saved

EMBEDDINGS, SCORES, LABELS = task(300, seed=0)
ACCURACY = np.mean(SCORES.argmax(axis=1) == LABELS)


def read(values, expected, **more):
    rows = [{"id": "a", "label": value, **more} for value in values]
    return validate_labels(rows, expected.class_names, expected.class_count, expected.reading)


def test_minus_one_is_a_class_if_the_scores_show_it():
    bundle = fit(EMBEDDINGS, SCORES, LABELS - 1)
    assert (bundle.figures["accuracy"], bundle.figures["ood_rows"]) == (ACCURACY, 0)
    as_ood = fit(EMBEDDINGS, SCORES, np.where(LABELS == 2, -1, LABELS))
    assert as_ood.figures["ood_rows"] == np.sum(LABELS == 2)


def test_numbers_as_classes_do_not_overrule_the_scores():
    for labels in LABELS, 2 - LABELS:
        assert fit(EMBEDDINGS, SCORES, labels, classes=[2, 1, 0]).figures["accuracy"] == ACCURACY


@pytest.mark.parametrize(
    ("names", "wanted"),
    [((), [1, 0, 1, 0]), (("True", "False"), [0, 1, 0, 1]), (("cat", "dog"), [-2] * 4)],
)
def test_yes_and_no_are_booleans_unless_the_classes_have_other_names(names, wanted):
    labels, _ = read(["Yes", "no", "t", "N"], Expected(2, 2, names))
    assert labels.truth.labels.tolist() == wanted


def test_a_drift_only_bundle_without_names_takes_no_name_for_ood():
    expected = fit(EMBEDDINGS, SCORES, drift_only=True).expected
    labels, [refusal] = read([1, "cat", -1], expected)
    assert labels.truth.ood.tolist() == [False, True]
    assert "--classes" in refusal.message
    assert read(["fox"], expected, ood=True)[0].new_classes.to_pylist() == ["fox"]


def test_a_bad_value_does_not_cost_its_batch_the_listed_names(tmp_path):
    feature = {"labels": {"_type": "ClassLabel", "names": ["dog", "cat"]}}
    columns = {
        "embedding": [[1.0, 2.0]] * 3,
        "probabilities": ["[0.9, 0.1]", "none at all", '{"dog": 0.8}'],
        "labels": [1, 1, 0],
        "id": [7, 8, 9],
    }
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": feature}})})
    [rows] = read_rows(saved(table, tmp_path / "a.parquet"))
    assert rows["id"].to_pylist() == [7, 8, 9]
    records, [refusal] = validate_records(rows, Expected(2, 2, ("cat", "dog")), with_truth=True)
    assert (refusal.position, refusal.reason) == (1, "probabilities")
    assert records.truth.labels.tolist() == records.predictions.tolist() == [0, 1]
