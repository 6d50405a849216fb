"""The CUDA shortcuts, with a stand-in for the card. No test here shows that CUDA itself works."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers

from cautious_monitor.backbones import accelerated
from cautious_monitor.backbones.cuda import jpegs
from cautious_monitor.backbones.cuda.jpeg_checks import card_share
from cautious_monitor.backbones.cuda.switch import VARIABLE
from cautious_monitor.backbones.decoding import decode_image
from cautious_monitor.backbones.examples import example_photographs, example_texts
from cautious_monitor.backbones.image_preparers import MixedPreparer
from cautious_monitor.backbones.resizing import Resizing
from cautious_monitor.errors import DeploymentError, InputError
from tests.backbones import factories, tiny_models
from tests.backbones.fake_card import FakeCard
from tests.backbones.inputs import embed, encoded, load, picture
from tests.backbones.test_causal_models import QUESTIONS
from tests.backbones.test_decoding import with_orientation

JPEGS = example_photographs(
    [(40, 50), (90, 71), (40, 50), (200, 170), (33, 33), (90, 71), (50, 40)]
)
ALL_ON = {"async_batches": "on", "graphs": "on", "jpeg_decoding": "on"}


def load_with(card, spec, **options):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(accelerated, "card_of", lambda device: card)
        return load(spec, **options)


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    tiny_models.save_timm(folder := tmp_path_factory.mktemp("timm"), "test_vit")
    return f"timm:{folder}"


@pytest.fixture(scope="module")
def plain(spec):
    return load(spec, image_size=32)


def on_card(spec, card, **options):
    # With hardly a core, nearly every JPEG goes to the card.
    return load_with(
        card, spec, **{"image_size": 32, "batch_size": 4, "preparing_cores": 1e-6} | options
    )


def assert_near(actual, expected, tolerance):
    moved = np.linalg.norm(actual.embeddings - expected.embeddings, axis=1)
    assert (moved < tolerance * np.linalg.norm(expected.embeddings, axis=1)).all()
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=tolerance)


def test_all_shortcuts_together_give_the_plain_results(spec, plain):
    backbone = on_card(spec, card := FakeCard())
    assert (backbone.shortcuts, plain.shortcuts) == (ALL_ON, {})
    images = [
        *JPEGS[:3],
        encoded(picture(0)),
        with_orientation(picture(1), 6, "JPEG"),
        *JPEGS[3:],
        JPEGS[0],
        JPEGS[1],
    ]
    card.used.clear()
    before = backbone.busy_seconds
    assert_near(embed(backbone, images), embed(plain, images), 0.03)
    steps = [step for step in card.used if step != "pinned"]
    assert steps == ["decode", "replay"] * 3 + ["wait"] * 3
    assert backbone.busy_seconds - before == pytest.approx(3 * 0.25)

    # A scorer whose card does not decode may be sent what this one's preparer made.
    prepared = pickle.loads(pickle.dumps(backbone.preparer)).prepare(pa.array(images))
    assert prepared.ready.values.is_jpeg.tolist() == [row not in (3, 4) for row in range(11)]
    assert_near(plain.embed(None, prepared)[0], embed(plain, images), 1e-4)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_or_rejected_jpeg_costs_only_itself(spec, plain, monkeypatch):
    backbone = on_card(spec, card := FakeCard())
    whole, tables = JPEGS[3], JPEGS[3].index(b"\xff\xc4") + 5
    undecodable = whole[:tables] + b"\xff" * 16 + whole[tables + 16 :]
    size = whole.index(b"\xff\xc0") + 5
    huge = whole[:size] + b"\x30\x00" * 2 + whole[size + 4 :]
    card.rejected = {JPEGS[1], undecodable}
    card.decoded_pixels.clear()
    monkeypatch.setattr(jpegs, "_PIXELS_AT_ONCE", 35_000)
    bad = [whole[:-300], undecodable, huge]
    embedded, refusals = backbone.embed(pa.array([*JPEGS[:2], *bad, *JPEGS[2:]]))
    assert [(each.position, each.reason) for each in refusals] == [(r, "image") for r in (2, 3, 4)]
    assert refusals[0].detail.startswith("is damaged or cut off")
    assert_near(embedded.take(embedded.rows.argsort()), embed(plain, JPEGS), 0.03)
    assert 0 < max(card.decoded_pixels) <= 35_000


def test_running_out_of_memory_drops_the_graphs_and_shrinks_the_batch(spec, plain):
    backbone, sizes = on_card(spec, card := FakeCard()), []
    decode = card.decode

    def in_little_memory(files):
        sizes.append(len(files))
        if len(files) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return decode(files)

    card.decode = in_little_memory
    assert_near(embed(backbone, JPEGS), embed(plain, JPEGS), 0.03)
    assert backbone.shortcuts["graphs"].startswith("off")
    sizes.clear()
    embed(backbone, JPEGS)
    assert sizes == [2, 2, 2, 1]


class StaleGraphs(FakeCard):
    def capture(self, forward):
        output = forward()
        return lambda: output


class NoGraphs(FakeCard):
    def capture(self, forward):
        raise RuntimeError("operation not permitted when stream is capturing")


class EarlyEvents(FakeCard):
    def mark(self):
        self.copies.clear()
        return super().mark()


class SwappedColours(FakeCard):
    def decode(self, files):
        return [image.flip(0) for image in super().decode(files)]


class NoDecoder(FakeCard):
    def decode(self, files):
        raise RuntimeError("torchvision not compiled with nvJPEG support")


def slow(step):
    card = FakeCard()
    card.costs[step] = 10**12
    return card


@pytest.mark.parametrize(
    ("card", "options", "name", "reason"),
    [
        (EarlyEvents(), {}, "async_batches", "known to be good failed"),
        (slow("pinned"), {}, "async_batches", "slower"),
        (StaleGraphs(), {}, "graphs", "embeddings differ"),
        (NoGraphs(), {}, "graphs", "raised RuntimeError: operation not permitted"),
        (slow("replay"), {}, "graphs", "slower"),
        (SwappedColours(), {}, "jpeg_decoding", "pixels differ"),
        (NoDecoder(), {}, "jpeg_decoding", "rejected 9 of 9"),
        (slow("decode"), {}, "jpeg_decoding", "gain little"),
        (FakeCard(), {"preparing_cores": 16}, "jpeg_decoding", "gain little over 16 cores"),
        (FakeCard(), {"quick_resizing": False}, "jpeg_decoding", "the pin keeps"),
    ],
)
def test_a_shortcut_that_raises_differs_or_is_slower_stays_off(
    spec, plain, card, options, name, reason, caplog
):
    backbone = on_card(spec, card, **options)
    assert [each for each, state in backbone.shortcuts.items() if state != "on"] == [name]
    assert reason in backbone.shortcuts[name]
    assert f"{name} is off" in caplog.text
    assert_near(embed(backbone, JPEGS[:3]), embed(plain, JPEGS[:3]), 0.03)


def test_a_shortcut_that_ruins_the_card_is_named_and_can_be_switched_off(spec, monkeypatch):
    class Ruined(FakeCard):
        def capture(self, forward):
            self.mark = self.fail
            self.fail()

        def fail(self):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

    with pytest.raises(DeploymentError, match=f"set {VARIABLE}=graphs.*illegal memory access"):
        on_card(spec, Ruined())
    monkeypatch.setenv(VARIABLE, "graphs, scoring")
    assert on_card(spec, Ruined()).shortcuts == ALL_ON | {"graphs": f"off: {VARIABLE} says so"}
    monkeypatch.setenv(VARIABLE, "all")
    assert "on" not in on_card(spec, Ruined()).shortcuts.values()
    monkeypatch.setenv(VARIABLE, "graph")
    with pytest.raises(InputError, match="has 'graph', expected all, or any of"):
        on_card(spec, Ruined())


def test_a_network_that_the_cards_pixels_move_too_far_keeps_the_cpus(spec, monkeypatch):
    forward = accelerated.AcceleratedBackbone._run
    monkeypatch.setattr(
        accelerated.AcceleratedBackbone, "_run", lambda self, x: forward(self, x % 2 * 255)
    )
    assert "embeddings differ" in on_card(spec, FakeCard()).shortcuts["jpeg_decoding"]


def test_a_graph_too_large_for_the_memory_is_left_out(spec):
    class Small(FakeCard):
        def capture(self, forward):
            if len(forward.args[0]) > 2:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super().capture(forward)

    backbone = on_card(spec, card := Small())
    for count, is_replayed in ((2, True), (3, False)):
        card.used.clear()
        embed(backbone, JPEGS[:count])
        assert ("replay" in card.used) == is_replayed


@pytest.mark.parametrize(
    "model_class", [transformers.BertModel, transformers.BertForSequenceClassification]
)
def test_texts_are_padded_to_a_graphs_shape_unharmed(model_class, tmp_path):
    tiny_models.save_bert(tmp_path, model_class)
    backbone, plain = (
        load_with(card := FakeCard(), f"hf:{tmp_path}", max_tokens=24),
        load(f"hf:{tmp_path}", max_tokens=24),
    )
    assert backbone.shortcuts == {"async_batches": "on", "graphs": "on"}
    for texts in (example_texts(70, 40), example_texts(5, 9), ["cat"]):
        card.used.clear()
        assert_near(embed(backbone, texts), embed(plain, texts), 1e-4)
        assert "replay" in card.used


def test_questions_and_users_models_are_only_launched_without_waiting(tmp_path):
    tiny_models.save_gemma(tmp_path)
    for spec, inputs in (
        (f"hf-causal:{tmp_path}", QUESTIONS),
        (factories.SPEC + "letters", ["tea", "toast"]),
    ):
        backbone = load_with(FakeCard(), spec)
        assert [state[:3] for state in backbone.shortcuts.values()] == ["on", "off"]
        assert_near(embed(backbone, inputs), embed(load(spec), inputs), 1e-6)


@pytest.mark.parametrize("size", [(50, 61), (150, 333), (331, 403), (807, 645), (1281, 1301)])
def test_the_cards_resize_follows_the_pinned_one(size):
    resizing, [data] = Resizing(80, (72, 72), "bicubic", True), example_photographs([size])
    decoded = torch.from_numpy(np.array(decode_image(data))).permute(2, 0, 1)
    gaps = np.abs(jpegs.resized(decoded[None], resizing)[0].numpy() - resizing(data).astype(int))
    assert gaps.mean() < 0.6


def test_the_card_takes_the_share_of_jpegs_that_the_cpus_would_be_late_with():
    assert card_share(cpus_seconds=1, network_seconds=2, card_seconds=3) == 0
    share = card_share(cpus_seconds=8, network_seconds=2, card_seconds=3)
    assert 8 * (1 - share) == pytest.approx(3 * share + 2 * (1 - share))

    files = pa.array([encoded(picture(seed, (16, 16)), "JPEG") for seed in range(200)])
    preparer = MixedPreparer(Resizing(8, (8, 8), "bilinear", True), 0.3)
    chosen = preparer.prepare(files).ready.values.is_jpeg
    assert 40 < chosen.sum() < 80
    assert (preparer.prepare(files[::-1]).ready.values.is_jpeg == chosen[::-1]).all()
