"""A reference gives the same bundle whichever form its scores are in."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit, logit, softmax

from cautious_monitor import InputError, Monitor, fit, load
from testing.synthetic import task
from tests.cli.file_commands import call, refusal, succeeded

NAMES = ["cat", "ant", "bee"]
EMBEDDINGS, SCORES, LABELS = task(300, seed=0)
WORDS = np.array(NAMES)[LABELS]
SECOND = SCORES[:, 1]
IS_SECOND = (LABELS == 1).astype(int)


def dicts(scores, names=NAMES):
    return [dict(zip(names, row, strict=True)) for row in scores.tolist()]


def ranked(scores, names=NAMES, k=None):
    return [
        [{"label": names[at], "score": float(row[at])} for at in np.argsort(-row)[:k]]
        for row in scores
    ]


def many_classes(count, seed):
    generator = np.random.default_rng(seed)
    scores = softmax(2 * generator.normal(size=(count, 40)), axis=1)
    labels = (scores.cumsum(axis=1) < generator.random((count, 1))).sum(axis=1)
    return generator.normal(size=(count, 8)), scores, labels


def fitted_from(path, *flags):
    succeeded("fit", path, "--out", path.with_name("bundle"), *flags)
    return load(path.with_name("bundle"))


@pytest.fixture(scope="module")
def binary():
    return fit(EMBEDDINGS, np.column_stack([1 - SECOND, SECOND]), IS_SECOND)


@pytest.mark.parametrize(
    "output",
    [
        {"probabilities": SECOND},
        {"probabilities": SECOND.tolist()},
        {"probabilities": SECOND[:, None]},
        {"probabilities": pd.Series(SECOND)},
        {"probabilities": pl.DataFrame({"proba": SECOND})},
        {"probability": SECOND},
        {"logits": logit(SECOND)},
    ],
)
def test_one_number_a_record_is_the_second_classs(binary, output):
    bundle = fit(EMBEDDINGS, labels=IS_SECOND, **output)
    wanted = binary.score(EMBEDDINGS, np.column_stack([1 - SECOND, SECOND])).confidence
    assert bundle.score(EMBEDDINGS, **output).confidence == pytest.approx(wanted, abs=1e-6)
    with Monitor(binary) as monitor:
        results = monitor.score(embedding=EMBEDDINGS, **output)
    assert [result.confidence for result in results] == pytest.approx(wanted)


@pytest.mark.parametrize("form", [list, np.array])
def test_a_flat_vector_is_one_records_only_beside_one_embedding(binary, form):
    scores = form([0.2, 0.8])
    assert binary.score(EMBEDDINGS[0], scores).prediction.tolist() == [1]
    assert binary.score(EMBEDDINGS[:1], scores).prediction.tolist() == [1]
    assert binary.score(EMBEDDINGS[:2], scores).prediction.tolist() == [0, 1]
    with Monitor(binary) as monitor:
        assert monitor.score(embedding=EMBEDDINGS[0], probabilities=scores).prediction == 1
        assert monitor.score(embedding=EMBEDDINGS[0], logits=form([-1.0])[0]).prediction == 0
        batch = monitor.score(probabilities=scores, embedding=EMBEDDINGS[:2])
    assert [result.prediction for result in batch] == [0, 1]


KEYED = {
    "dicts": dicts(SCORES),
    "a pipeline's": ranked(SCORES),
    "pandas": pd.DataFrame(SCORES, columns=NAMES),
    "Polars": pl.DataFrame(SCORES, schema=NAMES),
    "prefixed": pd.DataFrame(SCORES, columns=NAMES).add_prefix("prob_"),
    "a series of dicts": pd.Series(dicts(SCORES)),
    "a Polars struct": pl.Series(dicts(SCORES)),
    "an Arrow table": pa.Table.from_pylist(dicts(SCORES)),
}


@pytest.mark.parametrize("form", KEYED)
def test_class_names_are_learnt_from_the_keys(form):
    bundle = fit(EMBEDDINGS, KEYED[form], WORDS)
    assert list(bundle.class_names) == (sorted(NAMES) if form == "a pipeline's" else NAMES)
    assert bundle.summary["reference"]["accuracy"] == (SCORES.argmax(axis=1) == LABELS).mean()
    wanted = [NAMES[at] for at in SCORES.argmax(axis=1)]
    with Monitor(bundle) as monitor:
        for scores in KEYED[form], pd.DataFrame(SCORES, columns=NAMES)[NAMES[::-1]]:
            results = monitor.score(embedding=EMBEDDINGS, probabilities=scores)
            assert [result.predicted_class for result in results] == wanted


def test_a_frame_whose_columns_name_no_class_is_read_in_order():
    frame = pd.DataFrame(SCORES, columns=["x", "y", "z"])
    for bundle in fit(EMBEDDINGS, frame, WORDS, classes=NAMES), fit(EMBEDDINGS, SCORES, LABELS):
        assert (bundle.score(EMBEDDINGS, frame).prediction == SCORES.argmax(axis=1)).all()


def test_keys_that_are_numbers_from_1_are_names():
    bundle = fit(EMBEDDINGS, pd.DataFrame(SCORES, columns=[1, 2, 3]), LABELS + 1)
    assert bundle.class_names == ("1", "2", "3")
    assert bundle.summary["reference"]["accuracy"] == (SCORES.argmax(axis=1) == LABELS).mean()


def test_indices_beside_named_scores_need_an_order_that_fits():
    assert fit(EMBEDDINGS, dicts(SCORES), LABELS).class_names == tuple(NAMES)
    with pytest.raises(InputError, match=r"order 'ant', 'bee', 'cat' does not fit.*--classes"):
        fit(EMBEDDINGS, ranked(SCORES), LABELS)
    assert fit(EMBEDDINGS, ranked(SCORES), LABELS, classes=NAMES).figures["accuracy"] > 0.7


def test_one_key_is_the_positive_class():
    bundle = fit(EMBEDDINGS, dicts(SECOND[:, None], ["bad"]), np.array(["ok", "bad"])[IS_SECOND])
    assert bundle.class_names == ("ok", "bad")
    assert bundle.figures["accuracy"] == ((SECOND > 0.5) == IS_SECOND).mean()


def test_a_pipelines_top_label_for_each_text():
    best = [row[0] for row in ranked(SCORES)]
    bundle = fit(EMBEDDINGS, best, WORDS)
    assert bundle.reference.inferences.raw_confidences == pytest.approx(SCORES.max(axis=1))
    with Monitor(bundle) as monitor:
        batch = monitor.score(embedding=EMBEDDINGS[:2], probabilities=best[:2])
        one = monitor.score(embedding=EMBEDDINGS[0], probabilities=ranked(SCORES, k=2)[0])
    assert [r.predicted_class for r in (*batch, one)] == [best[at]["label"] for at in (0, 1, 0)]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl", ".npz"])
def test_a_file_of_the_top_k(tmp_path, suffix):
    embeddings, scores, labels = many_classes(400, seed=0)
    frame = pd.DataFrame({"embedding": embeddings.tolist(), "label": labels})
    for rank, classes in enumerate(np.argsort(-scores)[:, :3].T):
        frame[f"index_{rank}"], frame[f"prob_{rank}"] = classes, scores[range(400), classes]
    path = tmp_path / f"top{suffix}"
    if suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif suffix == ".npz":
        np.savez(path, **{name: frame[name].tolist() for name in frame})
    else:
        (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)
    kept = fitted_from(path).reference.inferences
    assert (kept.predictions == scores.argmax(axis=1)).all()
    assert kept.raw_confidences == pytest.approx(scores.max(axis=1))


@pytest.mark.parametrize("reference_k", [None, 3])
def test_the_top_k_are_not_flagged_for_being_so(reference_k):
    names = [f"c{at}x" for at in range(40)]
    embeddings, scores, labels = many_classes(1500, seed=0)
    bundle = fit(embeddings, ranked(scores, names, reference_k), np.array(names)[labels])
    embeddings, scores, labels = many_classes(1500, seed=1)
    answers = bundle.score(embeddings, ranked(scores, names, 3))
    assert 0.03 < (answers.ood_probability > 0).mean() < 0.07
    assert answers.confidence.mean() == pytest.approx(scores.max(axis=1).mean(), abs=0.03)


@pytest.mark.parametrize(
    ("column", "write", "separator"),
    [
        ("probability", str, ","),
        ("probabilities", str, ","),
        ("probs", lambda p: str(p).replace(".", ","), ";"),
        ("prob_1", str, ","),
        ("logit", lambda p: str(logit(p)).replace(".", ","), ";"),
        ("probabilities", lambda p: json.dumps({"1": p, "0": 1 - p}), ","),
        ("probabilities", lambda p: str({0: np.float64(1 - p), 1: p}), ","),
        ("logprobs", lambda p: str({"1": np.log(p), "0": np.log1p(-p), "I": -np.inf}), ","),
    ],
)
def test_a_csv_files_single_column(tmp_path, column, write, separator):
    columns = {"embedding": EMBEDDINGS.tolist(), column: map(write, SECOND.tolist())}
    pd.DataFrame(columns | {"label": IS_SECOND}).to_csv(tmp_path / "a.csv", sep=separator)
    kept = fitted_from(tmp_path / "a.csv").reference.inferences
    assert (kept.predictions == (SECOND > 0.5)).all()
    assert kept.raw_confidences == pytest.approx(np.maximum(SECOND, 1 - SECOND))


def test_one_number_that_is_no_second_classs_stops_the_fit():
    with pytest.raises(InputError, match=r"is for two classes, but it names 3.*confidence="):
        fit(EMBEDDINGS, SCORES.max(axis=1), LABELS)
    with pytest.raises(InputError, match=r"whichever class is predicted.*confidence="):
        fit(EMBEDDINGS, np.maximum(SECOND, 1 - SECOND), IS_SECOND, predictions=SECOND > 0.5)


SIGMOIDS = expit(2 * np.random.default_rng(0).normal(size=(300, 3)))
MULTI_HOT = (SIGMOIDS > 0.5).astype(int)
MULTI_LABEL = {
    "as probabilities": {"probabilities": SIGMOIDS, "label": LABELS},
    "by class": {"probabilities": dicts(SIGMOIDS), "label": WORDS},
    "as logits": {"logits": SIGMOIDS, "label": LABELS},
    "multi-hot labels": {"logits": logit(SIGMOIDS), "label": MULTI_HOT},
    "lists of names": {
        "logits": logit(SIGMOIDS),
        "label": [[NAMES[at] for at in row.nonzero()[0]] for row in MULTI_HOT],
    },
}


@pytest.mark.parametrize("case", MULTI_LABEL)
def test_multi_label_is_refused_as_such(tmp_path, case):
    given = {"embedding": EMBEDDINGS} | MULTI_LABEL[case]
    with pytest.raises(InputError, match=r"multi-label .*not supported") as raised:
        fit(EMBEDDINGS, given.get("probabilities"), given["label"], logits=given.get("logits"))
    assert "as logits" not in str(raised.value)
    table = pa.table({name: list(values) for name, values in given.items()})
    pq.write_table(table, tmp_path / "a.parquet")
    pd.DataFrame(table.to_pylist()).to_csv(tmp_path / "a.csv", index=False)
    for name in "a.parquet", "a.csv":
        finished = call("fit", tmp_path / name, "--out", tmp_path / "bundle")
        assert (finished.code, "multi-label" in finished.err) == (2, True)


def test_cosine_similarities_are_still_logits():
    assert fit(EMBEDDINGS, logits=0.2 + SCORES / 5, labels=LABELS).figures["accuracy"] > 0.7


def test_the_top_k_without_their_classes_stop_the_fit():
    best_first = -np.sort(-SCORES)
    with pytest.raises(InputError, match="best first"):
        fit(EMBEDDINGS, best_first, LABELS)
    warnings = fit(EMBEDDINGS, best_first, drift_only=True).figures["warnings"]
    assert any("best first" in warning for warning in warnings)


def test_named_labels_find_their_order_in_the_top_k():
    bundle = fit(EMBEDDINGS, ranked(SCORES, ["0", "1", "2"], k=1), WORDS)
    assert list(bundle.class_names) == NAMES


def test_an_order_that_the_keys_did_not_give_is_reported():
    warnings = fit(EMBEDDINGS, ranked(SCORES), WORDS).figures["warnings"]
    assert any("in the order 'ant', 'bee', 'cat'" in warning for warning in warnings)


@pytest.mark.parametrize(
    "beside",
    [
        {"label_0": 1 - IS_SECOND, "label_1": IS_SECOND},
        {"class_0": IS_SECOND == 0, "class_1": IS_SECOND == 1},
        {"pred_0": 1 - SECOND, "pred_1": SECOND},
    ],
)
def test_numbered_columns_beside_each_classs_score_are_no_top_k(tmp_path, binary, beside):
    columns = {"embedding": EMBEDDINGS.tolist(), "prob_0": 1 - SECOND, "prob_1": SECOND}
    pd.DataFrame(columns | beside | {"label": IS_SECOND}).to_csv(tmp_path / "a.csv")
    assert fitted_from(tmp_path / "a.csv").figures["accuracy"] == binary.figures["accuracy"]


def test_a_probability_that_repeats_the_confidence_changes_nothing(binary):
    output = {"prediction": (SECOND > 0.5) * 1, "confidence": np.maximum(SECOND, 1 - SECOND)}
    with Monitor(binary) as monitor:
        results = monitor.score(embedding=EMBEDDINGS, probability=output["confidence"], **output)
    wanted = binary.score(EMBEDDINGS, SECOND).confidence
    assert [result.confidence for result in results] == pytest.approx(wanted, abs=1e-5)


def test_a_stray_probability_column_beside_the_scores_refuses_nothing(tmp_path):
    columns = {"embedding": EMBEDDINGS.tolist(), "probabilities": SCORES.tolist(), "label": LABELS}
    pd.DataFrame(columns | {"probability": "high"}).to_parquet(tmp_path / "a.parquet")
    assert fitted_from(tmp_path / "a.parquet").figures["rows"] == len(LABELS)


def test_scores_that_a_pattern_took_for_a_feature_stop_the_fit(tmp_path):
    frame = pd.DataFrame({"x": EMBEDDINGS[:, 0], "y_pred_proba": SECOND, "y": IS_SECOND})
    with pytest.raises(InputError, match="probability=y_pred_proba"):
        fit(features=frame, map={"label": "y"})
    frame.to_csv(path := tmp_path / "a.csv")
    flags = "--map", "label=y", "--features"
    assert "y_pred_proba" in refusal("fit", path, "--out", tmp_path / "b", *flags, "*")
    assert fitted_from(path, *flags, "x,y_pred_proba").expected.scores_from == "head"
