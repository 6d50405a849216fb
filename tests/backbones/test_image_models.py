"""Each kind of image backbone against its library's own preprocessing and forward pass."""

import json
from functools import partial

import numpy as np
import open_clip
import pyarrow as pa
import pytest
import timm
import torch
import transformers

from cautious_monitor.backbones import BackboneOptions, load_pinned
from cautious_monitor.errors import InputError
from testing.prerequisites import require_model
from tests.backbones import tiny_models
from tests.backbones.inputs import cosines, embed, encoded, picture
from tests.backbones.inputs import load as load_any

# As in bundles whose pin names no resizing, which keep the library's pixels exactly.
load = partial(load_any, quick_resizing=False)

PICTURES = [picture(seed, size) for seed, size in enumerate([(48, 40), (33, 90), (300, 200)])]


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-4, rtol=1e-3)


def timm_pixels(model, **changes):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | changes)
    return torch.stack([transform(image) for image in PICTURES])


def test_resnet_matches_timm_in_fp32_and_nearly_in_bf16():
    require_model("timm/resnet18.a1_in1k")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    pixels = timm_pixels(model, input_size=(3, 64, 64))
    probabilities = model(pixels).softmax(dim=1)
    model.reset_classifier(0)

    backbone = load("timm:resnet18", image_size=64)
    assert backbone.pin["spec"] == "timm:resnet18.a1_in1k"
    assert (backbone.dimension, backbone.class_count, len(backbone.pin["revision"])) == (
        512,
        1000,
        40,
    )
    embedded = embed(backbone, PICTURES)
    assert_close(embedded.embeddings, model(pixels))
    assert_close(embedded.probabilities, probabilities)
    halved = embed(load("timm:resnet18", image_size=64, precision="bf16"), PICTURES)
    assert cosines(halved.embeddings, embedded.embeddings).min() > 0.995


@pytest.mark.parametrize("architecture", ["test_vit", "test_convnext", "test_efficientnet"])
def test_a_local_timm_model_matches_timm(architecture, tmp_path):
    model = tiny_models.save_timm(tmp_path, architecture)
    embedded = embed(load(f"timm:{tmp_path}"), PICTURES)
    pixels = timm_pixels(model)
    assert_close(embedded.probabilities, model(pixels).softmax(dim=1))
    features = model.forward_head(model.forward_features(pixels), pre_logits=True)
    assert_close(embedded.embeddings, features)


def test_a_transformer_of_fixed_size_can_be_resized(tmp_path):
    tiny_models.save_timm(tmp_path, "test_vit")
    model = timm.create_model(f"local-dir:{tmp_path}", pretrained=True, img_size=64).eval()
    expected = model(timm_pixels(model, input_size=(3, 64, 64))).softmax(dim=1)
    assert_close(embed(load(f"timm:{tmp_path}", image_size=64), PICTURES).probabilities, expected)


def test_a_model_with_one_channel_gets_grey_images(tmp_path):
    grey = {"input_size": (1, 32, 32), "mean": (0.4,), "std": (0.2,)}
    model = tiny_models.save_timm(tmp_path, in_chans=1, pretrained_cfg_overlay=grey)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(torch.stack([transform(image.convert("L")) for image in PICTURES]))
    assert_close(embed(load(f"timm:{tmp_path}"), PICTURES).probabilities, expected.softmax(dim=1))


def test_bad_images_cost_only_themselves_in_any_batch(tmp_path):
    tiny_models.save_timm(tmp_path)
    backbone = load(f"timm:{tmp_path}", batch_size=2, image_size=32)
    good = [encoded(image) for image in PICTURES]
    embedded, refusals = backbone.embed(pa.array([b"x", good[0], b"", good[1][:60], *good[1:]]))
    assert [(each.position, each.reason) for each in refusals] == [(r, "image") for r in (0, 2, 3)]
    assert embedded.rows.tolist() == [1, 4, 5]
    assert_close(embedded.embeddings, [embed(backbone, [image]).embeddings[0] for image in good])


def clip_expectations(model, names, templates):
    transform = open_clip.image_transform(32, is_train=False)
    features = model.encode_image(torch.stack([transform(image) for image in PICTURES]))
    tokenizer = open_clip.SimpleTokenizer(context_length=16)
    classifier = open_clip.build_zero_shot_classifier(model, tokenizer, names, templates)
    logits = model.logit_scale.exp() * torch.nn.functional.normalize(features) @ classifier
    return features, logits.softmax(dim=1)


def test_clip_scores_zero_shot_as_open_clip_does(tmp_path):
    model = tiny_models.save_clip(tmp_path)
    templates = ("a photo of a {}.", "a {}, drawn")
    features, probabilities = clip_expectations(model, ["cat", "sea lion", "car"], templates)
    settings = {"class_names": ("cat", "sea_lion", "car"), "templates": templates}
    backbone = load(f"open_clip:{tmp_path}", **settings)
    for each in (backbone, load_pinned(backbone.pin, BackboneOptions(device="cpu"))):
        embedded = embed(each, PICTURES)
        assert_close(embedded.embeddings, features)
        assert_close(embedded.probabilities, probabilities)
    halved = embed(load(f"open_clip:{tmp_path}", precision="bf16", **settings), PICTURES)
    assert cosines(halved.embeddings, features).min() > 0.999
    np.testing.assert_allclose(halved.probabilities, probabilities, atol=0.03)


@pytest.fixture
def clip_architecture(tmp_path, monkeypatch):
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", tiny_models.CLIP_CONFIG)
    return tiny_models.save_clip(tmp_path)


def test_clip_from_a_checkpoint_needs_classes_only_for_scores(clip_architecture, tmp_path):
    spec = f"open_clip:Tiny/{tmp_path / 'open_clip_pytorch_model.bin'}"
    backbone = load(spec)
    assert not backbone.gives_scores
    features, _ = clip_expectations(clip_architecture, ["cat"], ["{}"])
    assert_close(embed(backbone, PICTURES).embeddings, features)
    with pytest.raises(InputError, match="--classes"):
        load(spec, own_head=True)


def test_a_clip_tag_brings_its_activation_preprocessing_and_revision(tmp_path, monkeypatch):
    snapshot = tmp_path / ("0a" * 20)
    model = tiny_models.save_clip(snapshot)
    plain_gelu = tiny_models.CLIP_CONFIG | {"quick_gelu": False}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", plain_gelu)
    tag = {"hf_hub": "some/clip/", "quick_gelu": True, "mean": (0.5,) * 3, "resize_mode": "squash"}
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", {"web": tag})
    asked = []

    def download(repository, filename, revision):
        asked.append((repository, revision))
        return snapshot / "open_clip_pytorch_model.bin"

    monkeypatch.setattr("cautious_monitor.backbones.weights.hf_hub_download", download)
    backbone = load_pinned(load("open_clip:Tiny/web").pin, BackboneOptions(device="cpu"))
    assert asked == [("some/clip", None), ("some/clip", snapshot.name)]
    transform = open_clip.image_transform(32, False, mean=(0.5,) * 3, resize_mode="squash")
    expected = model.encode_image(torch.stack([transform(image) for image in PICTURES]))
    assert_close(embed(backbone, PICTURES).embeddings, expected)


def test_an_hf_classifier_gives_both_outputs_and_its_names(tmp_path):
    model, processor = tiny_models.save_vit(
        tmp_path, transformers.ViTForImageClassification, id2label={0: "cat", 1: "dog", 2: "eel"}
    )
    inputs = processor(PICTURES, return_tensors="pt")
    backbone = load(f"hf:{tmp_path}")
    embedded = embed(backbone, PICTURES)
    assert backbone.class_names == ("cat", "dog", "eel")
    assert_close(embedded.probabilities, model(**inputs).logits.softmax(dim=1))
    assert_close(embedded.embeddings, model.vit(**inputs).last_hidden_state[:, 0])

    larger = processor(PICTURES, size={"height": 48, "width": 48}, return_tensors="pt")
    expected = model(**larger, interpolate_pos_encoding=True).logits.softmax(dim=1)
    assert_close(embed(load(f"hf:{tmp_path}", image_size=48), PICTURES).probabilities, expected)


def test_a_pooler_that_the_checkpoint_lacks_is_not_made_up(tmp_path):
    model, processor = tiny_models.save_vit(
        tmp_path, lambda config: transformers.ViTModel(config, add_pooling_layer=False)
    )
    expected = model(**processor(PICTURES, return_tensors="pt")).last_hidden_state[:, 0]
    assert_close(embed(load(f"hf:{tmp_path}"), PICTURES).embeddings, expected)


def test_changed_preprocessing_is_reported(tmp_path):
    tiny_models.save_vit(tmp_path, transformers.ViTModel)
    pin = load(f"hf:{tmp_path}").pin
    file = tmp_path / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"resample": 0}))
    with pytest.raises(InputError, match=r"preprocessing\.resample was 2 and is 0"):
        load_pinned(pin, BackboneOptions())


def test_dinov2_matches_transformers():
    require_model(name := "facebook/dinov2-small")
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(PICTURES[2], return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name)(**inputs).pooler_output
    assert_close(embed(load(f"hf:{name}"), PICTURES[2:]).embeddings, expected)
