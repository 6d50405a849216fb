"""Filling in records, and surviving a model that fails, with the user's own models."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from scipy.special import softmax

from cautious_monitor.backbones import embed_records
from cautious_monitor.backbones.runtime import is_out_of_memory
from cautious_monitor.records import Expected, validate_records
from tests.backbones import factories
from tests.backbones.inputs import embed, load

TEXT = Expected(7, 2, raw_input="text", scores_from="backbone")


@pytest.fixture
def letters(monkeypatch):
    monkeypatch.setattr(factories.Letters, "calls", [])
    return load(factories.SPEC + "letters")


def test_records_get_only_what_they_lack(letters):
    rows = [
        {"text": 5},
        {"text": "tea"},
        {"embedding": [9] * 7, "probabilities": [0.3, 0.7], "text": "poison"},
        {"text": "poison"},
        {"text": "aaa", "probabilities": [0.9, 0.1]},
        {"text": "aa", "prediction": 0, "confidence": 0.6},
        {"text": "nan"},
    ]
    given, _ = validate_records(rows, TEXT)
    records, refusals, truncated = embed_records(given, letters)
    assert [(each.position, each.reason) for each in refusals] == [(3, "text"), (6, "text")]
    assert "cannot abide" in refusals[0].detail
    assert "NaN" in refusals[1].detail
    assert (records.positions.tolist(), truncated) == ([1, 2, 4, 5], 0)
    assert records.embeddings[:, 0].tolist() == [1, 9, 3, 2]
    assert records.predictions.tolist() == [1, 1, 0, 0]
    assert records.class_counts.tolist() == [2, 2, 2, 0]
    np.testing.assert_allclose(records.raw_confidences, [softmax([1, 2])[1], 0.7, 0.9, 0.6])
    np.testing.assert_allclose(records.probabilities[:2], [softmax([1, 2]), [0.3, 0.7]])
    assert given.predictions[0] == -1
    assert not given.embeddings[0].any()


@pytest.mark.parametrize("rows", [[], [{"text": "poison"}]])
def test_no_usable_record_still_gives_the_right_shapes(letters, rows):
    given, _ = validate_records(rows, Expected(raw_input="text", scores_from="backbone"))
    records, refusals, _ = embed_records(given, letters)
    assert (records.embeddings.shape, len(refusals)) == ((0, 7), len(rows))


def test_running_out_of_memory_halves_batches_for_good(letters, monkeypatch):
    texts = ["a" * count for count in range(64)]
    monkeypatch.setattr(factories.Letters, "room", 10)
    assert embed(letters, texts).embeddings[:, 0].tolist() == list(range(64))
    factories.Letters.calls.clear()
    embed(letters, texts)
    assert factories.Letters.calls == [8] * 8


def test_a_record_too_large_alone_is_refused_and_leaves_batches_as_they_were(letters):
    embedded, refusals = letters.embed(pa.array(["a"] * 20 + ["huge"] + ["a"] * 11))
    assert (len(embedded), [(r.position, r.reason) for r in refusals]) == (31, [(20, "scorer")])
    factories.Letters.calls.clear()
    embed(letters, ["a"] * 32)
    assert factories.Letters.calls == [32]


def test_the_cpu_allocators_refusal_counts_as_out_of_memory():
    import torch

    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**58)
    assert is_out_of_memory(caught.value)
    assert not is_out_of_memory(RuntimeError("shapes cannot be multiplied"))


def test_a_users_image_model_gets_rgb_images_and_the_device():
    backbone = load(factories.SPEC + "Thumbnails")
    backbone.warm_up()
    embedded = embed(backbone, [Image.new("L", (9, 9), 51)])
    np.testing.assert_allclose(embedded.embeddings, np.full((1, 12), 0.2))
    assert not backbone.gives_scores


def test_a_users_model_gets_large_images_a_few_at_a_time(monkeypatch):
    backbone, counts, embed_images = (
        load(factories.SPEC + "Thumbnails"),
        [],
        factories.Thumbnails.__call__,
    )

    def counting(self, images):
        counts.append(len(images))
        return embed_images(self, images)

    monkeypatch.setattr(factories.Thumbnails, "__call__", counting)
    monkeypatch.setattr("cautious_monitor.backbones.user_models.MAX_PIXELS", 250)
    embed(backbone, [Image.new("L", (10, 10))] * 5)
    assert counts == [2, 2, 1]


def test_questions_keep_their_own_number_of_choices():
    backbone = load(factories.SPEC + "shortest_answer", batch_size=2)
    choices = [["aa", "b"], ["aaa", "bb", "c"], ["a", "bb", "ccc", "dddd"]]
    rows = [{"question": "?", "choices": each} for each in choices]
    given, _ = validate_records(rows, Expected(raw_input="question", scores_from="backbone"))
    records, _, _ = embed_records(given, backbone)
    assert backbone.class_count is None
    assert (records.class_counts.tolist(), records.predictions.tolist()) == ([2, 3, 4], [1, 2, 0])
    np.testing.assert_allclose(records.probabilities[0], [*softmax([-2, -1]), 0, 0])
