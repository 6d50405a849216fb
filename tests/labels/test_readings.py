"""Labels that could be read two ways."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from cautious_monitor import InputError, fit, load
from cautious_monitor.errors import WrongStateError
from cautious_monitor.records import validate_labels
from cautious_monitor.records.classes import ClassReading
from cautious_monitor.serving.succession import check_takes_same_records
from tests.cli.file_commands import refusal, saved, succeeded
from tests.labels.ways import GAP, OOD, SCHEMES, Scheme, hugging_face, sample, table_of

STARS = ("1", "2", "3", "4")
ANIMALS = ("cat", "ant", "bee")


def meanings(values, names, count=None, reading=None):
    """Each label's class, or the reason that it is refused."""
    if not isinstance(values, pa.Table):
        values = [{"id": "x", "label": value, "correct": False} for value in values]
    labels, refusals = validate_labels(values, names, count or len(names), reading)
    found = dict(zip(labels.positions.tolist(), labels.truth.labels.tolist(), strict=True))
    found |= {each.position: each.message for each in refusals}
    return [found[place] for place in range(len(values))]


def figures(data, labels=None, **options):
    labels = data.labels if labels is None else labels
    return fit(data.embeddings, data.probabilities, labels, **options).summary["reference"]


def classes_file(folder, names):
    (folder / "classes.txt").write_text("\n".join(names))
    return "--classes", folder / "classes.txt"


def test_a_bundle_of_release_1_0_goes_by_the_type():
    assert meanings([1, "1", 0, 4, "4", -1], STARS) == [1, 0, 0, OOD, 3, OOD]
    assert meanings([-1, "-1"], ("-1", "1")) == [OOD, 0]


def test_a_number_that_fits_only_the_other_reading_is_refused_and_names_the_setting():
    by_name = meanings([1, "4.0", 9, 0], STARS, reading=ClassReading("names"))
    by_index = meanings([1, "1", 9, "4"], STARS, reading=ClassReading("indices"))
    assert (by_name[:3], by_index[:3]) == ([0, 3, OOD], [1, 1, OOD])
    assert "as names (--labels-are)" in by_name[3]
    assert "as indices (--labels-are)" in by_index[3]


def test_a_gap_is_no_label_unless_a_class_has_that_name():
    values = ["NA", "NULL", float("nan"), "None", "none", -1]
    assert meanings(values, ("EU", "AS")) == [GAP, GAP, GAP, GAP, OOD, OOD]
    assert meanings(values, ("EU", "NA", "None")) == [1, GAP, GAP, 2, 2, OOD]


def test_a_boolean_is_refused_among_more_than_two_classes_unless_it_names_one():
    assert "one of two classes" in meanings([True], ANIMALS)[0]
    assert meanings([True, "FALSE"], ("unknown", "false", "true")) == [2, 1]


@pytest.mark.parametrize("values", [(1, 2, 3, 4), (-1, 1), (False, True), (1.0, 2.0), ANIMALS])
def test_scikit_learns_classes_and_predictions_are_taken_as_they_are(values):
    data = sample(Scheme(values), gaps=0)
    model = LogisticRegression().fit(data.embeddings, data.labels)
    scores, decided = model.predict_proba(data.embeddings), model.predict(data.embeddings)
    bundle = fit(data.embeddings, scores, data.labels, classes=model.classes_)
    assert bundle.summary["reference"]["accuracy"] == model.score(data.embeddings, data.labels)
    results = bundle.score(data.embeddings, scores, predictions=decided)
    assert (model.classes_[results.prediction] == decided).all()


def test_labels_may_be_names_beside_predictions_that_are_indices():
    data = sample(SCHEMES["1 to 4"])
    found = figures(data, classes=STARS, predictions=data.probabilities.argmax(axis=1))
    assert found["accuracy"] == data.accuracy


def test_where_both_readings_fit_it_stops_and_the_bundle_remembers_the_answer(tmp_path):
    data, names = sample(Scheme((2, 1, 0))), ("2", "1", "0")
    path = saved(table_of(data, label=data.labels), tmp_path / "r.parquet")
    command = "fit", path, "--out", tmp_path / "b", *classes_file(tmp_path, names)
    assert "--labels-are names or --labels-are indices" in refusal(*command)
    succeeded(*command, "--labels-are", "names")
    assert load(tmp_path / "b").summary["labels_are"] == "names"
    found = succeeded("evaluate", tmp_path / "b", path, "--json").json
    assert found["accuracy"] == pytest.approx(data.accuracy)
    # What release 1.0 read rightly needs no setting, if the scores bear it out.
    indices = [None if index < 0 else index for index in data.truth]
    texts = [None if label is None else str(label) for label in data.labels]
    for labels in indices, texts:
        assert figures(data, labels, classes=names)["accuracy"] == data.accuracy
    with pytest.raises(InputError, match="labels_are="):
        fit(data.embeddings, labels=data.labels, classes=names)


def test_an_upload_may_not_change_what_a_number_means_unasked():
    data = sample(Scheme((1, 2, 3, 4)), gaps=0)
    by_name, by_index = (
        fit(data.embeddings, data.probabilities, labels, classes=STARS)
        for labels in (data.labels, data.truth)
    )
    with pytest.raises(WrongStateError, match="name or its index"):
        check_takes_same_records(by_index, by_name)


def test_minus_one_is_ood_unless_it_is_said_to_mean_unlabelled(tmp_path):
    data = sample(SCHEMES["indices"], gaps=0)
    count = sum(data.truth == OOD)
    assert figures(data)["ood_rows"] == figures(data, unlabelled=-1)["unlabelled_rows"] == count
    path = saved(table_of(data, label=data.labels), tmp_path / "r.parquet")
    succeeded("fit", path, "--out", tmp_path / "b", "--unlabelled", "-1", "--unlabelled", "?")
    reading = load(tmp_path / "b").expected.reading
    assert meanings([-1, "-1.0", "?", -2], (), 4, reading) == [GAP, GAP, GAP, OOD]
    with pytest.raises(InputError, match="'-1' is the name of a class"):
        figures(sample(SCHEMES["signs"]), classes=[-1, 1], unlabelled=[-1])


@pytest.mark.parametrize(
    "values", [("<=50K", ">50K"), ("yes", "no"), ("no", "yes"), (-1, 1), (1, 2)]
)
def test_text_labels_beside_one_probability_get_the_order_that_the_scores_show(values, tmp_path):
    data, values = sample(Scheme(values)), tuple(map(str, values))
    table = table_of(data, label=data.labels, probability=data.probabilities[:, 1])
    path = saved(table.drop_columns("probabilities"), tmp_path / "r.parquet")
    finished = succeeded("fit", path, "--out", tmp_path / "b")
    assert f"{values[0]!r}, {values[1]!r}, in that order" in " ".join(finished.err.split())
    bundle = load(tmp_path / "b")
    assert (bundle.class_names, bundle.summary["reference"]["accuracy"]) == (values, data.accuracy)


def test_text_labels_beside_predictions_that_are_indices():
    data = sample(Scheme(ANIMALS), gaps=0)
    assert figures(data, predictions=data.probabilities.argmax(axis=1))["accuracy"] == data.accuracy


@pytest.mark.parametrize("values", [("yes", "no"), (1, 2), (-1, 1), ANIMALS])
def test_scores_that_show_no_order_are_not_guessed_from(values):
    data = sample(Scheme(values))
    for seed in range(20):
        shuffled = [data.labels[i] for i in np.random.default_rng(seed).permutation(300)]
        with pytest.raises(InputError, match="--classes"):
            figures(data, shuffled)


def test_more_names_than_scores_are_counted_in_the_error():
    with pytest.raises(InputError, match="4 such names for 3 scores"):
        figures(sample(SCHEMES["words"]))


def test_a_head_says_what_it_made_of_words_that_may_be_gaps_or_classes():
    data = sample(Scheme(("None", "Mild", "NA")), gaps=0)
    bundle = fit(data.embeddings, labels=data.labels)
    assert bundle.class_names == ("Mild", "None")
    warnings = " ".join(bundle.summary["reference"]["warnings"])
    assert "--unlabelled None" in warnings
    assert "'NA' was taken for a gap" in warnings
    listed = fit(data.embeddings, labels=data.labels, classes=["None", "Mild", "NA"])
    assert listed.summary["reference"]["rows"] == 300


@pytest.mark.parametrize("listed", [True, False])
def test_a_class_label_column_in_another_order_goes_by_its_names(tmp_path, listed):
    data = sample(Scheme((2, 0, 1)))
    table = hugging_face(table_of(data, animal=data.labels), animal=["ant", "bee", "cat"])
    path, classes = saved(table, tmp_path / "r.parquet"), classes_file(tmp_path, ANIMALS) * listed
    succeeded("fit", path, "--out", tmp_path / "b", "--map", "label=animal", *classes)
    bundle = load(tmp_path / "b")
    assert (bundle.class_names, bundle.summary["reference"]["accuracy"]) == (ANIMALS, data.accuracy)
    found = succeeded("check", tmp_path / "b", path, "--json").json["figures"]
    assert found["accuracy"] == pytest.approx(data.accuracy)


@pytest.mark.parametrize(
    ("listed", "names", "wanted"),
    [
        (["neg", "pos"], (), [0, 1, OOD]),
        (["neg", "pos"], ("negative", "positive"), [0, 1, OOD]),
        (["Positive", "Negative"], ("negative", "positive"), [1, 0, OOD]),
        (["neg", "neutral", "pos"], ("neg", "pos"), [0, OOD, 1]),
    ],
)
def test_a_class_label_columns_names_count_as_far_as_the_model_knows_them(listed, names, wanted):
    table = hugging_face(pa.table({"id": list("abc"), "label": [0, 1, 2]}), label=listed)
    assert meanings(table, names, 2) == wanted


def test_repeated_names_need_labels_that_are_indices(tmp_path):
    names = [f"class {index}" for index in range(1000)]
    names[134] = names[517] = "crane"
    data = sample(Scheme(tuple(range(1000))), 100)
    path = saved(table_of(data, label=data.labels), tmp_path / "r.parquet")
    succeeded("fit", path, "--out", tmp_path / "b", *classes_file(tmp_path, names))
    *found, refused = meanings([134, 517, "class 7", "Crane"], load(tmp_path / "b").class_names)
    assert found == [134, 517, 7]
    assert refused == "label: 'Crane' is the name of several classes; send the index"
