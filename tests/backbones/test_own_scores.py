"""A backbone supplies the embedding, and the user's classifier the scores."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy.special import softmax

from cautious_monitor import Client, Monitor, fit, load
from cautious_monitor.errors import InputError, WrongStateError
from cautious_monitor.serving.succession import check_takes_same_records
from testing import served_refits
from testing.chaos import MODEL
from testing.server import Server
from tests.backbones import factories
from tests.backbones.inputs import encoded
from tests.backbones.test_commands import command

ROWS = 150
# With a head for as many classes as the user's model has, and with none.
HEADED, HEADLESS = factories.SPEC + "letters", "python:tests.formats.letters:Letters"
LETTERS = {HEADED: (0, "aeioust"), HEADLESS: (1, "abcdefgh")}
ALLOWED = ("--allow-code", HEADED, "--allow-code", HEADLESS)
SETTINGS = {"allow_code": [HEADED, HEADLESS]}


def records(seed, own_dimension=None, letters="aeioustbcd", count=ROWS):
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    logits = 2 * np.eye(2)[labels] + random.normal(size=(count, 2))
    columns = {
        "id": [f"{seed}-{row}" for row in range(count)],
        "text": ["".join(random.choice(list(letters), 60)) for _ in range(count)],
        "probabilities": softmax(logits, axis=1).tolist(),
        "label": labels.tolist(),
    }
    if own_dimension:
        columns["embedding"] = random.normal(size=(count, own_dimension)).tolist()
    return columns


def counts(spec, texts):
    """What the backbone gives, worked out apart from it."""
    least, letters = LETTERS[spec]
    return np.array([[least + text.count(letter) for letter in letters] for text in texts], float)


def written(path, columns):
    pq.write_table(pa.table(columns), path)
    return path


def fitted(folder, spec, columns, *flags):
    source = written(folder / "reference.parquet", columns)
    command("fit", source, "--backbone", spec, "--out", folder / MODEL, *flags)
    return load(folder / MODEL)


def without(columns, *names):
    return {name: values for name, values in columns.items() if name not in names}


def expected_scores(spec, reference, live):
    bundle = fit(counts(spec, reference["text"]), reference["probabilities"], reference["label"])
    return bundle.score(counts(spec, live["text"]), live["probabilities"])


@pytest.mark.parametrize("spec", [HEADED, HEADLESS])
@pytest.mark.parametrize("own", ["none", "longer", "as long"])
def test_files_and_a_monitor_pair_the_backbones_embedding_with_the_records_scores(
    spec, own, tmp_path
):
    dimension = {"none": None, "longer": 12, "as long": len(LETTERS[spec][1])}[own]
    reference, live = records(0, dimension), records(1, dimension or 12)
    bundle, expected = fitted(tmp_path, spec, reference), expected_scores(spec, reference, live)
    assert bundle.expected.scores_from == "record"

    source = written(tmp_path / "live.parquet", live)
    command("score", tmp_path / MODEL, source, "--out", tmp_path / "out.parquet", *ALLOWED)
    scored = pq.read_table(tmp_path / "out.parquet").to_pydict()
    with Monitor(bundle, settings=SETTINGS) as monitor:
        results = monitor.score(**without(live, "label"))
        [unscored] = monitor.score(text=["sea"])
    assert "probabilities" in unscored.error
    for name in "ood_score", "confidence":
        assert scored[name] == pytest.approx(getattr(expected, name), abs=1e-3)
        assert [getattr(r, name) for r in results] == pytest.approx(scored[name], abs=1e-3)
    checked = json.loads(command("check", tmp_path / MODEL, source, "--json", *ALLOWED))
    assert (checked["refused"], checked["figures"]["records"]) == (0, ROWS)


@pytest.mark.parametrize("form", ["logits", "prediction"])
def test_logits_or_a_prediction_do_as_well(form, tmp_path):
    reference = records(0, own_dimension=7)
    probabilities = np.array(reference.pop("probabilities"))
    decided = probabilities.argmax(axis=1)
    if form == "logits":
        reference["logits"] = np.log(probabilities).tolist()
    else:
        reference |= {"prediction": decided, "confidence": probabilities.max(axis=1)}
    bundle = fitted(tmp_path, HEADED, reference)
    assert bundle.figures["accuracy"] == np.mean(decided == reference["label"])
    assert (bundle.reference.inferences.embeddings == counts(HEADED, reference["text"])).all()


def test_a_hosted_llm_needs_only_its_text_and_logprobs(tmp_path):
    reference = records(0)
    logs = np.log(0.9 * np.array(reference.pop("probabilities"))).tolist()
    reference["logprobs"] = [
        [{"token": " No", "logprob": no}, {"token": "yes", "logprob": yes}] for no, yes in logs
    ]
    reference["label"] = [("no", "yes")[label] for label in reference["label"]]
    with Monitor(fitted(tmp_path, HEADED, reference), settings=SETTINGS) as monitor:
        usual, refusing = monitor.score(
            text=reference["text"][:2],
            logprobs=[{"Yes": -0.2, "No": -2.5}, {"Sorry": -0.01, "Yes": -15, "No": -19}],
        )
    assert (usual.predicted_class, usual.ood_probability) == ("yes", 0)
    assert refusing.ood_probability > 0.99


def test_images_are_embedded_in_place_of_the_models_own_embedding(tmp_path):
    colours = np.random.default_rng(0).integers(256, size=(ROWS, 3))
    images = [encoded(Image.new("RGB", (4, 4), tuple(colour))) for colour in colours.tolist()]
    reference = without(records(0, own_dimension=12), "text") | {"image": images}
    bundle = fitted(tmp_path, factories.SPEC + "Thumbnails", reference)
    assert bundle.reference.inferences.embeddings == pytest.approx(np.tile(colours / 255, 4))


def test_the_backbones_own_embeddings_are_not_made_again(tmp_path):
    reference = records(0)
    rounded = counts(HEADED, reference["text"]) * 1.01
    bundle = fitted(tmp_path, HEADED, reference | {"embedding": rounded.tolist()})
    assert bundle.expected.embeds_all is None
    assert bundle.reference.inferences.embeddings == pytest.approx(rounded)


def test_the_backbones_class_names_are_not_lent_to_another_models_scores(tmp_path):
    reference = records(0, own_dimension=7)
    reference["label"] = [("vowels", "consonants")[label] for label in reference["label"]]
    assert fitted(tmp_path, HEADED, reference).class_names == ("vowels", "consonants")
    reference["label"].sort()  # now the scores show no order either
    with pytest.raises(InputError, match="in the scores' order with --classes"):
        fitted(tmp_path, HEADED, reference)


def test_an_embedding_that_could_pass_for_the_backbones_never_stands_in_for_the_text(tmp_path):
    plain = fitted(tmp_path, HEADED, records(0))
    bundle = fitted(tmp_path, HEADED, records(0), "--embed-all")
    live = without(records(1, own_dimension=7), "label")
    with Monitor(bundle, settings=SETTINGS) as monitor:
        assert monitor.score(**without(live, "text", "id"))[0].error.startswith("text: missing")
        scores = [result.ood_score for result in monitor.score(**live)]
    assert scores == pytest.approx(expected_scores(HEADED, records(0), live).ood_score, abs=1e-3)
    with pytest.raises(WrongStateError, match="--embed-all"):
        check_takes_same_records(bundle, plain)
    with pytest.raises(WrongStateError, match="needs every record's text"):
        check_takes_same_records(plain, bundle)


def test_without_raw_inputs_another_models_embeddings_are_refused(tmp_path):
    with pytest.raises(InputError, match="gives 7; add each record's text"):
        fitted(tmp_path, HEADED, without(records(0, own_dimension=12), "text"))


@pytest.mark.slow
def test_a_server_answers_a_client_alike_and_keeps_doing_so_after_a_refit(tmp_path):
    reference, live = records(0, own_dimension=8, count=400), records(1, own_dimension=8)
    first = fitted(tmp_path, HEADLESS, reference)
    drifted = records(2, own_dimension=8, letters="aeffgghh", count=900)
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with (
        Server(tmp_path, tmp_path / MODEL, *ALLOWED, env=root) as server,
        Client(server.url, MODEL) as client,
    ):
        scores = [result.ood_score for result in client.score(**without(live, "label"))]
        expected = expected_scores(HEADLESS, reference, live).ood_score
        assert scores == pytest.approx(expected, abs=1e-3)
        client.log(**without(drifted, "label"))
        client.label(id=drifted["id"], label=drifted["label"])
        assert client.flush()
        served_refits.command(server, "refit")
        served_refits.refit_in(server, "promoted")
        later = records(3, own_dimension=8, letters="aeffgghh")
        results = client.score(**without(later, "label"))
    assert results[0].bundle_version != first.version
    assert np.mean([result.ood_probability > 0 for result in results]) < 0.15
