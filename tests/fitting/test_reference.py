"""Where a reference's class scores come from, and raw inputs through the four commands."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from cautious_monitor import InputError, load
from cautious_monitor.backbones import BackboneOptions
from cautious_monitor.backbones.backbone import Embedded
from cautious_monitor.fitting.reading import Account
from cautious_monitor.fitting.reference import Source, read_reference
from cautious_monitor.fitting.seen_classes import LabelOptions
from testing.prerequisites import require_model, require_module
from tests.cli.file_commands import refusal, saved, succeeded

HEAD_NAMES = ("Zebra", "Ant", "Mole", "Bee")
RESNET = ["--backbone", "timm:resnet18.a1_in1k", "--image-size", 32, "--precision", "fp32"]


class Animals:
    """A backbone that reads an animal's name, with a head for four of them."""

    raw_input, dimension = "text", 4

    def __init__(self, spec, options):
        self.pin = {"spec": spec}
        self.gives_scores = options.wants_head(4, HEAD_NAMES)
        self.class_count, self.class_names = (4, HEAD_NAMES) if self.gives_scores else (None, ())

    def embed(self, inputs):
        one_hot = np.eye(4)[[HEAD_NAMES.index(text) for text in inputs.to_pylist()]]
        rows = np.arange(len(inputs))
        return Embedded(rows, one_hot.astype(np.float32), one_hot, 0 * rows + 4, rows < 0), []


def read(tmp_path, columns, **options):
    path = saved(pa.table({"text": HEAD_NAMES} | columns), tmp_path / "animals.parquet")
    source = Source("hf:animals", BackboneOptions(**options))
    return read_reference(path, source, Account(), keep_probabilities=False, load=Animals)


def test_a_drift_only_reference_of_raw_inputs_takes_the_backbones_scores(tmp_path):
    path = saved(pa.table({"text": HEAD_NAMES}), tmp_path / "animals.parquet")
    source = Source("hf:animals", labels=LabelOptions(drift_only=True))
    layout = read_reference(path, source, Account(), keep_probabilities=False, load=Animals).layout
    assert (layout.drift_only, layout.expected.scores_from) == (True, "backbone")


EMBEDDED = {"embedding": list(np.eye(4))}
INDICES = {"label": [0, 1, 2, 3]}


@pytest.mark.parametrize(
    ("columns", "options", "scores_from"),
    [
        (INDICES, {}, "backbone"),
        (INDICES, {"own_head": False}, "head"),
        (INDICES, {"class_names": ("w", "x", "y", "z")}, "head"),
        ({"label": [0, 1, 0, 1]}, {}, "head"),
        ({"label": [0, 1, 0, 1]}, {"own_head": True}, "backbone"),
        ({"label": [0, 1, 2, 9]}, {}, "head"),
        ({"label": ["cat", "dog", "eel", "fox"]}, {}, "head"),
        ({"correct": [True] * 4}, {}, "backbone"),
        (INDICES | {"probabilities": list(np.eye(4))}, {}, "record"),
        (INDICES | EMBEDDED, {}, "head"),
        (INDICES | EMBEDDED | {"probabilities": list(np.eye(4))}, {}, "backbone"),
        (INDICES | EMBEDDED | {"probabilities": list(np.eye(5)[:4])}, {}, "record"),
    ],
)
def test_a_backbones_head_is_used_only_for_its_own_classes(tmp_path, columns, options, scores_from):
    reference = read(tmp_path, columns, **options)
    assert reference.layout.expected.scores_from == scores_from
    assert reference.backbone.gives_scores == (scores_from == "backbone")
    assert (reference.dataset.inferences.embeddings == np.eye(4)).all()


@pytest.mark.parametrize("embedded", [{}, EMBEDDED | {"probabilities": list(np.eye(4))}])
def test_named_labels_follow_the_order_of_the_head(tmp_path, embedded):
    reference = read(tmp_path, {"label": [name.lower() for name in HEAD_NAMES]} | embedded)
    assert reference.layout.expected.scores_from == "backbone"
    assert reference.layout.expected.class_names == ("zebra", "ant", "mole", "bee")
    assert reference.dataset.correct.all()


def test_a_file_that_disagrees_with_the_backbone_is_refused(tmp_path):
    with pytest.raises(InputError, match="embeddings of 5 values, but hf:animals gives 4"):
        read(tmp_path, INDICES | {"embedding": list(np.eye(5)[:4]), "text": [None] * 4})
    with pytest.raises(InputError, match="has 2 classes, but hf:animals scores 4"):
        read(tmp_path, {"label": ["a", "b"] * 2}, own_head=True)


def stripes(folder, seed, widths):
    """Noisy stripes, in a folder for each direction."""
    rng = np.random.default_rng(seed)
    for name in ("upright", "flat"):
        (folder / name).mkdir(parents=True)
        for index in range(30):
            wave = (np.arange(32) + rng.integers(8)) // rng.choice(widths) % 2
            pixels = (160 * wave + rng.integers(90, size=(32, 32))).astype(np.uint8)
            Image.fromarray(pixels.T if name == "flat" else pixels).save(
                folder / name / f"{index}.png"
            )
    return folder


@pytest.mark.slow
def test_a_folder_of_images_is_enough_for_every_command(tmp_path):
    require_module("timm")
    require_model("timm/resnet18.a1_in1k")
    reference, fresh = (stripes(tmp_path / f"stripes{seed}", seed, [3, 4]) for seed in (0, 1))
    (fresh / "flat" / "broken.png").write_bytes(b"not an image")
    direct, pinned, bare = (tmp_path / name for name in ("direct", "pinned", "bare"))
    succeeded("fit", reference, "--out", direct, *RESNET)
    assert load(direct).class_names == ("flat", "upright")
    figures = json.loads(succeeded("evaluate", direct, fresh, "--json").out)
    assert (figures["records"], figures["refused"]) == (60, 1)
    assert figures["accuracy"] > 0.9

    embedded, out = tmp_path / "embedded.parquet", tmp_path / "out.parquet"
    succeeded("embed", reference, "--out", embedded, *RESNET)
    succeeded("fit", embedded, "--out", pinned, *RESNET)
    succeeded("fit", embedded, "--out", bare)
    assert "no backbone" in refusal("score", bare, reference, "--out", out)
    assert "not timm:other" in refusal(
        "score", direct, fresh, "--out", out, "--backbone=timm:other"
    )
    results = []
    for bundle, *options in ([direct], [pinned], [bare, *RESNET]):
        succeeded("score", bundle, fresh, "--out", out, *options)
        results.append(pq.read_table(out)["ood_score"].drop_null().to_numpy())
    assert results[1:] == [pytest.approx(results[0], abs=1e-2)] * 2

    other = stripes(tmp_path / "wide", 2, [16])
    compared = succeeded("compare", reference, other, "--runs", 1, "--json", *RESNET)
    assert json.loads(compared.out)["summary"]["fused"]["auroc"]["mean"] > 0.9
