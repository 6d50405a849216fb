"""One set of labels means the same in every file, array and column type."""

import numpy as np
import pytest

from cautious_monitor import Monitor, fit, load
from cautious_monitor.backbones import BackboneOptions
from cautious_monitor.fitting.reading import Account, read_batches
from cautious_monitor.fitting.reference import Source, read_reference
from tests.labels import ways

every_scheme = pytest.mark.parametrize(
    ("seed", "scheme"), list(enumerate(ways.SCHEMES.values())), ids=ways.SCHEMES
)


def fitted(scheme, data):
    return fit(data.embeddings, data.probabilities, data.labels, classes=scheme.classes)


@every_scheme
def test_any_file_is_a_reference_and_is_read_alike_by_a_saved_bundle(seed, scheme, tmp_path):
    data, rng = ways.sample(scheme, seed=seed), np.random.default_rng(seed)
    fitted(scheme, data).save(tmp_path / "bundle")
    expected = load(tmp_path / "bundle").expected
    source = Source(options=BackboneOptions(class_names=scheme.classes or ()))
    for path in ways.files(data, tmp_path, rng):
        dataset = read_reference(path, source, Account(), keep_probabilities=False).dataset
        (batch,) = read_batches([path], expected, None, Account(), with_truth=True)
        for truth, decided in (
            (dataset.truth, dataset.inferences),
            (batch.records.truth, batch.records),
        ):
            assert truth.labels.tolist() == data.truth.tolist(), path.name
            assert (decided.predictions == data.probabilities.argmax(axis=1)).all(), path.name


@every_scheme
def test_any_array_or_series_is_fitted_and_monitored_alike(seed, scheme):
    data, rng = ways.sample(scheme, 200, seed), np.random.default_rng(seed)
    bundle, predictions = fitted(scheme, data), ways.python_values(data.predictions, rng)
    right = data.probabilities.argmax(axis=1) == data.truth
    for kind, labels in ways.python_values(data.labels, rng).items():
        figures = fit(
            data.embeddings,
            data.probabilities,
            labels,
            predictions=predictions[kind],
            classes=scheme.classes,
            discriminator="knn",
            calibrator="histogram",
        ).summary["reference"]
        found = figures["accuracy"], figures["unlabelled_rows"], figures["ood_rows"]
        wanted = data.accuracy, sum(data.truth == ways.GAP), sum(data.truth == ways.OOD)
        assert found == wanted, kind

        with Monitor(bundle) as monitor:
            results = monitor.score(
                embedding=data.embeddings, confidence=[0.7] * 200, prediction=predictions[kind]
            )
            monitor.label([result.id for result in results], labels)
            window = monitor.status()["windows"]["5m"]
        given = data.truth != ways.GAP
        assert window["labels"] == given.sum(), kind
        assert window["accuracy"] == pytest.approx(right[given].mean()), kind
