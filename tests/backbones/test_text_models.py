"""Text encoders and classifiers against transformers, one unpadded text at a time."""

import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from cautious_monitor.backbones.tokens import group_by_length
from cautious_monitor.errors import InputError
from testing.prerequisites import require_model
from tests.backbones import tiny_models
from tests.backbones.inputs import cosines, embed, load

TEXTS = ["the cat", "a dog ran far on the red mat .", "", "is it blue ?"]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@torch.no_grad()
def one_by_one(model, tokenizer, read, texts=TEXTS):
    outputs = (model(torch.tensor([tokenizer(text)["input_ids"]])) for text in texts)
    return torch.stack([read(output) for output in outputs])


def write_modules(folder, **configs):
    modules = [{"type": "sentence_transformers.models.Transformer", "path": ""}]
    for kind, config in configs.items():
        modules.append({"type": f"sentence_transformers.models.{kind}", "path": kind})
        (folder / kind).mkdir()
        (folder / kind / "config.json").write_text(json.dumps(config))
    (folder / "modules.json").write_text(json.dumps(modules))


def by_position(states):
    weights = torch.arange(1.0, len(states) + 1)
    return weights @ states / weights.sum()


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        (None, lambda states: states.mean(dim=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode": "max"}, lambda states: states.amax(dim=0)),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, by_position),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_cls_token": True},
            lambda states: torch.cat([states[0], states.sum(dim=0) / len(states) ** 0.5]),
        ),
    ],
)
def test_an_encoder_is_pooled_as_its_files_say(config, pool, tmp_path):
    model, tokenizer = tiny_models.save_bert(tmp_path)
    if config:
        write_modules(tmp_path, Pooling=config)
    expected = one_by_one(model, tokenizer, lambda output: pool(output.last_hidden_state[0]))
    assert_close(embed(load(f"hf:{tmp_path}"), TEXTS).embeddings, expected)


def test_dense_and_normalize_modules_are_applied(tmp_path):
    model, tokenizer = tiny_models.save_bert(tmp_path)
    dense = {"in_features": 32, "out_features": 5, "bias": False}
    dense["activation_function"] = "torch.nn.modules.activation.Tanh"
    write_modules(tmp_path, Pooling={"pooling_mode": "cls"}, Dense=dense, Normalize={})
    weight = torch.randn(5, 32) / 8
    save_file({"linear.weight": weight}, tmp_path / "Dense" / "model.safetensors")
    raw = one_by_one(model, tokenizer, lambda out: (weight @ out.last_hidden_state[0, 0]).tanh())
    assert_close(embed(load(f"hf:{tmp_path}"), TEXTS).embeddings, raw / raw.norm(dim=1)[:, None])


def test_a_classifier_gives_both_outputs(tmp_path):
    model, tokenizer = tiny_models.save_bert(
        tmp_path, transformers.BertForSequenceClassification, num_labels=3
    )
    embedded = embed(load(f"hf:{tmp_path}"), TEXTS)
    probabilities = one_by_one(model, tokenizer, lambda output: output.logits[0].softmax(dim=0))
    assert_close(embedded.probabilities, probabilities)
    pooled = one_by_one(model.bert, tokenizer, lambda output: output.pooler_output[0])
    assert_close(embedded.embeddings, pooled)
    assert_close(embed(load(f"hf:{tmp_path}", own_head=False), TEXTS).embeddings, pooled)


def test_a_decoder_classifies_by_its_last_real_token(tmp_path):
    config = transformers.LlamaConfig(**tiny_models.TEXT, num_labels=3)
    model, tokenizer = tiny_models.save_transformer(
        tmp_path,
        transformers.LlamaForSequenceClassification,
        config,
        tiny_models.word_tokenizer("<s> $A"),
    )
    embedded = embed(load(f"hf:{tmp_path}"), TEXTS)
    probabilities = one_by_one(model, tokenizer, lambda output: output.logits[0].softmax(dim=0))
    assert_close(embedded.probabilities, probabilities)
    last = one_by_one(model.model, tokenizer, lambda output: output.last_hidden_state[0, -1])
    assert_close(embedded.embeddings, last)


def test_long_text_keeps_its_start_and_is_counted(tmp_path):
    tiny_models.save_bert(tmp_path)
    texts = ["the cat sat", "the cat sat on", "the cat sat" + " dog" * 1_000_000]
    embedded = embed(load(f"hf:{tmp_path}", max_tokens=5), texts)
    assert embedded.truncated.tolist() == [False, True, True]
    assert_close(embedded.embeddings[1:], embedded.embeddings[[0, 0]])


def test_text_never_outruns_robertas_shifted_positions(tmp_path):
    config = transformers.RobertaConfig(**tiny_models.TEXT, pad_token_id=0)
    tokenizer = tiny_models.word_tokenizer("<s> $A </s>")
    tiny_models.save_transformer(tmp_path, transformers.RobertaModel, config, tokenizer)
    assert embed(load(f"hf:{tmp_path}", max_tokens=999), ["cat " * 99]).truncated.all()


def test_a_template_wraps_the_text(tmp_path):
    tiny_models.save_bert(tmp_path)
    wrapped = embed(load(f"hf:{tmp_path}", templates=("Answer : {}",)), ["{} cat"])
    assert_close(wrapped.embeddings, embed(load(f"hf:{tmp_path}"), ["Answer : {} cat"]).embeddings)


def test_minilm_matches_its_recipe_in_fp32_and_nearly_in_bf16():
    require_model(name := "sentence-transformers/all-MiniLM-L6-v2")
    means = one_by_one(
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
        lambda output: output.last_hidden_state[0].mean(dim=0),
    )
    backbone = load(f"hf:{name}")
    assert backbone.pin["max_tokens"] == 256
    assert_close(embed(backbone, TEXTS).embeddings, means / means.norm(dim=1)[:, None])
    halved = embed(load(f"hf:{name}", precision="bf16"), TEXTS)
    assert cosines(halved.embeddings, means).min() > 0.999


def test_a_models_own_code_is_never_run(tmp_path):
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "homemade.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "homemade.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="needs code of its own"):
        load(f"hf:{tmp_path}")
    assert not (tmp_path / "ran").exists()


def test_missing_parts_are_named(tmp_path):
    tiny_models.save_bert(tmp_path)
    with pytest.raises(InputError, match=r"lacks \d+ weights"):
        load(f"hf-causal:{tmp_path}")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"model\.safetensors"):
        load(f"hf:{tmp_path}")
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="no tokenizer"):
        load(f"hf:{tmp_path}")


@given(st.lists(st.integers(1, 300)), st.integers(1, 600), st.none() | st.integers(1, 9))
def test_groups_hold_every_row_once_within_their_limits(lengths, max_tokens, max_rows):
    groups = list(group_by_length(np.array(lengths, int), max_tokens, max_rows))
    assert sorted(row for group in groups for row in group) == list(range(len(lengths)))
    for group in groups:
        assert len(group) == 1 or len(group) * max(lengths[row] for row in group) <= max_tokens
        assert len(group) <= (max_rows or len(lengths))
