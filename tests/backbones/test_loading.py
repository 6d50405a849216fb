import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cautious_monitor.backbones import BackboneOptions, load_pinned
from cautious_monitor.backbones.runtime import choose_runtime
from cautious_monitor.errors import InputError
from tests.backbones import factories, tiny_models
from tests.backbones.inputs import embed, load, picture

LETTERS = factories.SPEC + "letters"


def package_names(requirements):
    return {re.match(r"[\w-]+", each)[0].replace("_", "-") for each in requirements}


def test_torch_is_needed_only_to_load_and_its_absence_names_the_remedy():
    script = """
import sys
from cautious_monitor.backbones import BackboneOptions, load_backbone
assert "torch" not in sys.modules
sys.modules.update(torch=None, timm=None)
load_backbone("timm:resnet18", BackboneOptions())
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    pip, install, *wanted = shlex.split(finished.stderr.rpartition("run: ")[2])
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert (pip, install) == ("pip", "install")
    assert package_names(wanted) == package_names(project["optional-dependencies"]["backbones"])


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("resnet18", {}, "is none of timm:NAME"),
        ("timm:", {}, "is none of timm:NAME"),
        ("timm:resnet18.a1_in1", {}, "did you mean resnet18.a1_in1k"),
        ("open_clip:ViT-B-33/openai", {}, "did you mean ViT-B-32"),
        ("open_clip:ViT-B-32/opnai", {}, r"tag after the slash \(openai, "),
        ("open_clip:ViT-B-32/./absent.pt", {}, "there is no model at .*absent.pt"),
        ("hf:/absent/model", {}, "there is no model at /absent/model"),
        ("hf:not a name", {}, "check the name"),
        ("python:absent_module:make", {}, "needs the module absent_module"),
        ("python:json", {}, "python:module:factory"),
        (factories.SPEC + "absent", {}, "has no function absent"),
        (factories.SPEC + "unlabelled", {}, "raw_input"),
        (factories.SPEC + "flat", {}, r"shape \(1,\), expected \(1, any\)"),
        (LETTERS, {"device": "cuda:99"}, "device 'cuda:99' is not available"),
        (LETTERS, {"precision": "int8"}, "none of auto, fp32, bf16, fp16"),
        (LETTERS, {"image_size": 64}, "--image-size does not apply"),
        (LETTERS, {"templates": ("a photo",)}, "has no {} to fill in"),
    ],
)
def test_a_mistake_gets_one_line_with_the_remedy(spec, options, message):
    with pytest.raises(InputError, match=message) as caught:
        load(spec, **options)
    assert "\n" not in str(caught.value)


def test_a_pin_restores_everything_that_shapes_the_output(tmp_path, monkeypatch):
    tiny_models.save_timm(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    backbone = load("timm:./model", image_size=40, precision="bf16", own_head=False)
    monkeypatch.chdir("/")
    again = load_pinned(json.loads(json.dumps(backbone.pin)), BackboneOptions(device="cpu"))
    assert not again.gives_scores
    first, second = (embed(each, [picture(0)]).embeddings for each in (backbone, again))
    np.testing.assert_array_equal(first, second)


def test_other_weights_are_refused_and_another_precision_is_reported(tmp_path, caplog):
    tiny_models.save_timm(tmp_path)
    pin = load(f"timm:{tmp_path}").pin
    assert load_pinned(pin, BackboneOptions(precision="bf16")).pin["precision"] == "bf16"
    assert "fitted in fp32 and now runs in bf16" in caplog.text
    (tmp_path / "optimizer.pt").write_text("is no part of the model")
    load_pinned(pin, BackboneOptions())
    tiny_models.save_timm(tmp_path, seed=1)
    with pytest.raises(InputError, match=r"not the backbone .* weights_sha256 was"):
        load_pinned(pin, BackboneOptions())


def test_a_pin_runs_only_the_code_that_was_allowed(tmp_path, monkeypatch):
    (tmp_path / "surprise.py").write_text("open('ran', 'w').close()")
    monkeypatch.chdir(tmp_path)
    pin, options = load(LETTERS).pin, BackboneOptions(allow_code=(LETTERS,))
    assert load_pinned(pin, options).class_names == ("consonants", "vowels")
    with pytest.raises(InputError, match="pass --allow-code python:surprise:make"):
        load_pinned(pin | {"spec": "python:surprise:make"}, options)
    assert not (tmp_path / "ran").exists()


def test_a_users_model_is_known_by_its_output(monkeypatch):
    pin, options = load(LETTERS).pin, BackboneOptions(allow_code=(LETTERS,))
    monkeypatch.setattr(factories.Letters, "weight", 1.004)
    load_pinned(pin, options)
    monkeypatch.setattr(factories.Letters, "weight", 1.2)
    with pytest.raises(InputError, match="embeds a test input differently"):
        load_pinned(pin, options)


def test_a_users_head_that_was_retrained_alone_is_noticed(monkeypatch):
    pin, options = load(LETTERS).pin, BackboneOptions(allow_code=(LETTERS,))
    monkeypatch.setattr(factories.Letters, "head_weight", 1.004)
    load_pinned(pin, options)
    monkeypatch.setattr(factories.Letters, "head_weight", -1)
    with pytest.raises(InputError, match="scores a test input differently"):
        load_pinned(pin, options)


@pytest.mark.parametrize(
    ("model_names", "options", "gives_scores"),
    [
        (None, {}, True),
        (None, {"own_head": False}, False),
        (None, {"class_names": ("a", "b", "c")}, True),
        (None, {"class_names": ("a", "b")}, False),
        (["A", "B", "C"], {"class_names": ("a", "b", "c")}, True),
        (["A", "B", "C"], {"class_names": ("b", "a", "c")}, False),
        (["A", "B", "C"], {"class_names": ("x", "y", "z"), "own_head": True}, True),
    ],
)
def test_a_head_is_used_if_its_classes_are_the_users(model_names, options, gives_scores, tmp_path):
    tiny_models.save_timm(tmp_path, names=model_names)
    backbone = load(f"timm:{tmp_path}", **options)
    assert (backbone.gives_scores, backbone.class_count) == (gives_scores, gives_scores * 3 or None)


@pytest.mark.parametrize(
    ("cuda_major", "has_mps", "has_bf16", "expected"),
    [
        (9, True, True, ("cuda:0", "bf16")),
        (7, False, True, ("cuda:0", "fp16")),
        (6, False, True, ("cuda:0", "fp32")),
        (None, True, True, ("mps", "fp16")),
        (None, False, True, ("cpu", "bf16")),
        (None, False, False, ("cpu", "fp32")),
    ],
)
def test_auto_picks_by_what_torch_reports(cuda_major, has_mps, has_bf16, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2 if cuda_major else 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (cuda_major, 0))
    card = SimpleNamespace(total_memory=80 << 30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    runtime = choose_runtime(BackboneOptions())
    assert (str(runtime.device), runtime.precision) == expected
