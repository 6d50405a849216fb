import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from cautious_monitor import InputError, ece, fit
from testing.synthetic import task

rng = np.random.default_rng
NAMES = np.array(["cat", "ant", "bee"])


def warnings_of(*arrays, **named):
    return " ".join(fit(*arrays, **named).summary["reference"]["warnings"])


def questions(count, seed):
    """Two to five choices each, answered at random."""
    generator = rng(seed)
    choices = generator.integers(2, 6, size=count)
    probabilities = [softmax(generator.normal(size=k)) for k in choices]
    return task(count, seed)[0], probabilities, generator.integers(choices)


def test_a_good_reference_has_its_figures_and_no_warning():
    embeddings, probabilities, labels = task(2000, seed=0)
    sharpened = softmax(4 * np.log(probabilities), axis=1)
    figures = fit(embeddings, sharpened, labels).summary["reference"]
    correct = probabilities.argmax(axis=1) == labels
    assert figures["accuracy"] == correct.mean()
    assert figures["ece_before"] == pytest.approx(ece(sharpened.max(axis=1), correct))
    assert figures["ece_after"] < 0.04 < 0.1 < figures["ece_before"]
    assert (figures["warnings"], figures["auroc"]) == ([], None)


def test_ood_rows_stay_out_of_the_fit_and_measure_auroc():
    inside, fresh = task(1000, seed=0), task(3000, seed=1)[:2]
    outside = task(1000, seed=2)
    outside = (outside[0] + 1, *outside[1:])
    mixed = (np.concatenate(pair) for pair in zip(inside, outside, strict=True))
    bundle, alone = fit(*mixed, ood=np.arange(2000) >= 1000), fit(*inside)
    assert (bundle.score(*fresh).p_value == alone.score(*fresh).p_value).all()
    scores = [*alone.score(*fresh).ood_score, *alone.score(*outside[:2]).ood_score]
    auroc = roc_auc_score(np.arange(4000) >= 3000, scores)
    assert bundle.summary["reference"]["auroc"] == pytest.approx(auroc, abs=0.03)


def test_every_form_of_output_and_truth_gives_the_same_f():
    embeddings, probabilities, labels = task(600, seed=0)
    top = {"predictions": probabilities.argmax(axis=1), "confidences": probabilities.max(axis=1)}
    named = top | {"predictions": NAMES[top["predictions"]]}
    correct = top["predictions"] == labels
    expected = fit(embeddings, probabilities, labels).score(embeddings, probabilities).confidence
    for output, truth in [
        ({"logits": np.log(probabilities) + 3}, {"labels": labels.astype(float)}),
        ({"probabilities": probabilities}, {"correct": correct}),
        ({"probabilities": probabilities}, {"labels": NAMES[labels], "classes": NAMES}),
        (top, {"labels": labels}),
        (top, {"correct": correct}),
        (named, {"labels": NAMES[labels]}),
    ]:
        scores = fit(embeddings, **output, **truth).score(embeddings, **output)
        assert scores.confidence == pytest.approx(expected)
    binned, without_scores = (
        fit(embeddings, **top, correct=correct, calibrator=name).score(embeddings, **top).confidence
        for name in ("histogram", "temperature")
    )
    assert without_scores == pytest.approx(binned)


def test_true_and_false_are_the_classes_of_a_binary_model():
    embeddings = task(200, seed=0)[0]
    labels = embeddings[:, 0] > np.median(embeddings[:, 0])
    assert fit(embeddings, labels=labels).version == fit(embeddings, labels=1 * labels).version


def test_a_head_is_calibrated_on_rows_that_it_has_not_seen():
    # In 200 dimensions the head learns 300 random labels by heart.
    embeddings, labels = rng(0).normal(size=(300, 200)), rng(1).integers(3, size=300)
    bundle = fit(embeddings, labels=labels)
    assert (bundle.score(embeddings).prediction == labels).mean() > 0.8
    assert bundle.score(rng(2).normal(size=(500, 200))).confidence.mean() < 0.45


@pytest.mark.parametrize("classes", [["b"], ["b", "d"], ["a", "b", "d"]])
def test_a_head_predicts_only_the_classes_that_it_saw(classes):
    which = np.arange(120) % len(classes)
    embeddings = 8 * np.eye(16)[which] + rng(0).normal(size=(120, 16))
    labels = np.array(classes)[which]
    bundle = fit(embeddings, labels=labels, classes=list("abcd"))
    assert (np.array(bundle.class_names)[bundle.score(embeddings).prediction] == labels).all()


def test_multiple_choice_has_no_classes_and_its_own_chance_levels():
    bundle = fit(*questions(600, seed=0), ignorance="chance")
    assert (bundle.expected.class_count, len(bundle.profile.class_mix)) == (None, 0)
    far, choices = task(3, seed=1, ood=True)[0], [2, 4, 9]
    scores = bundle.score(far, [np.full(k, 1 / k) for k in choices])
    assert scores.cautious_confidence == pytest.approx(1 / np.array(choices), abs=1e-3)
    near = task(1, seed=1)[0]
    assert bundle.score(near, [[1, 0]]).p_value == bundle.score(near, [[0.2] * 5]).p_value


def test_each_weakness_of_a_reference_is_warned_about():
    embeddings, probabilities, labels = arrays = task(600, seed=0)
    kept = labels != 1
    assert "Too few rows: with 50" in warnings_of(*task(50, seed=0))
    assert "Too few rows for alpha 0.001" in warnings_of(*arrays, alpha=0.001)
    assert "1 of 3 have no record (ant)" in warnings_of(*(a[kept] for a in arrays), classes=NAMES)
    assert "never wrong" in warnings_of(embeddings, probabilities, probabilities.argmax(axis=1))
    assert "no better than chance" in warnings_of(embeddings, probabilities, (labels + 1) % 3)
    assert "count from 0" in warnings_of(*arrays[:2], labels + 1, labels_are="indices")
    assert "100 records have no label" in warnings_of(*arrays[:2], [None] * 100 + [*labels[100:]])
    assert "600 records repeat" in warnings_of(*(np.repeat(a, 2, axis=0) for a in arrays))
    assert "--ignorance chance" in warnings_of(*questions(600, seed=0))
    top = {"predictions": labels, "confidences": probabilities.max(axis=1), "labels": labels}
    assert "f is histogram-binned" in warnings_of(embeddings, **top, calibrator="temperature")
    wide = rng(0).normal(size=(600, 200))
    assert "x2 is over-flagging" in warnings_of(wide, probabilities, labels, discriminator="x2")
    assert "over-flagging" not in warnings_of(
        wide[:, :4], probabilities, labels, discriminator="x2"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": None}, "no label or correct"),
        ({"labels": [0] * 9 + [None] * 31}, "has 9 labelled in-distribution records among 40"),
        ({"ood": [True] * 40}, "has 0 labelled .* .40 are marked OoD"),
        ({"labels_are": "words"}, "expected names or indices"),
        ({"labels": [0] * 39}, "label has 39"),
        ({"embeddings": np.ones((40, 16))}, "only 1 distinct embedding;"),
        ({"embeddings": np.full((40, 16), np.inf)}, r"row 0: embedding: .* \(and 39 more rows\)"),
        ({"embeddings": [], "probabilities": [], "labels": []}, "no records"),
        ({"labels": ["cat"] * 40}, "--classes"),
        ({"classes": ["a", "b"]}, "3 class scores, but 2 class names"),
        ({"classes": ["a", "b", "a"], "labels": ["a"] * 40}, "name of several classes"),
        ({"probabilities": None, "labels": None, "correct": [1] * 40}, "no label to train"),
        ({"probabilities": None, "labels": [10**8] * 40}, "too many for a linear head"),
        ({"alpha": 0}, "alpha: is 0"),
        ({"alpha": float("nan")}, "alpha: is nan"),
        ({"ignorance": "half"}, "ignorance: is 'half'"),
        ({"discriminator": "svm"}, "expected fused or"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_reason(change, message):
    arguments = dict(zip(["embeddings", "probabilities", "labels"], task(40, 0), strict=True))
    with pytest.raises(InputError, match=message):
        fit(**arguments | change)
