"""Answers scored from a shared cache, against one whole forward pass for each answer."""

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from testing.prerequisites import require_model
from tests.backbones import tiny_models
from tests.backbones.inputs import cosines, embed, load

QUESTIONS = [
    {"question": "is the cat on the red mat ? the dog ran far .", "choices": ["yes", "no"]},
    {"question": "is it ?", "choices": ["not quite yet", "no", "it is a blue dog", "a cat"]},
    {"question": "the dog sat", "choices": ["on the mat", "on a cat", "yes"]},
]


@torch.no_grad()
def assert_like_whole_passes(embedded, model, tokenizer, questions, tolerance=1e-4):
    for row, each in enumerate(questions):
        prompt = f"{each['question']}\nAnswer:"
        start, totals = len(tokenizer(prompt)["input_ids"]), []
        for choice in each["choices"]:
            tokens = torch.tensor(tokenizer(f"{prompt} {choice}")["input_ids"])
            output = model(tokens[None], output_hidden_states=True)
            following = output.logits[0, :-1].log_softmax(dim=1)[range(len(tokens) - 1), tokens[1:]]
            totals.append(following[start - 1 :].sum())
        expected = np.zeros(embedded.probabilities.shape[1])
        expected[: len(totals)] = torch.stack(totals).softmax(dim=0)
        np.testing.assert_allclose(embedded.probabilities[row], expected, atol=tolerance)
        assert embedded.class_counts[row] == len(totals)
        mean = output.hidden_states[-1][:, :start].mean(dim=1)
        assert np.linalg.norm(embedded.embeddings[row] - mean.numpy()) < tolerance * mean.norm()


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gemma")
    return f"hf-causal:{folder}", *tiny_models.save_gemma(folder)


@pytest.fixture(scope="module")
def backbone(gemma):
    return load(gemma[0])


def phrases(most):
    return st.lists(st.sampled_from(tiny_models.WORDS), min_size=1, max_size=most).map(" ".join)


_QUESTION = {"question": phrases(30), "choices": st.lists(phrases(3), min_size=2, max_size=5)}


@settings(max_examples=20)
@given(st.lists(st.fixed_dictionaries(_QUESTION), min_size=1, max_size=5))
def test_gemma_in_any_batch(gemma, backbone, questions):
    assert_like_whole_passes(embed(backbone, questions), *gemma[1:], questions)


@pytest.mark.parametrize(
    "config",
    [
        transformers.GPT2Config(**tiny_models.TEXT),
        # Its logits are capped, and its attention window is shorter than these prompts.
        transformers.Gemma2Config(
            **tiny_models.TEXT,
            num_key_value_heads=2,
            head_dim=8,
            sliding_window=4,
            final_logit_softcapping=2.0,
        ),
    ],
    ids=["learned positions", "sliding window"],
)
def test_other_architectures(config, tmp_path):
    model, tokenizer = tiny_models.save_transformer(
        tmp_path,
        transformers.AutoModelForCausalLM.from_config,
        config,
        tiny_models.word_tokenizer("<s> $A"),
    )
    for precision, tolerance in (("fp32", 1e-4), ("bf16", 0.05)):
        embedded = embed(load(f"hf-causal:{tmp_path}", precision=precision), QUESTIONS)
        assert_like_whole_passes(embedded, model, tokenizer, QUESTIONS, tolerance)


def test_smollm2():
    require_model(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    questions = [
        {"question": "What is the capital of France?", "choices": ["Rio de Janeiro", "Paris"]},
        {"question": "A cat is…", "choices": ["an animal", "a vegetable", "a fruit"]},
    ]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    embedded = embed(load(f"hf-causal:{name}", precision="auto"), questions)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    assert_like_whole_passes(embedded, model, tokenizer, questions, tolerance=0.03)
    assert embedded.probabilities.argmax(axis=1).tolist() == [1, 0]


def test_the_question_runs_once_however_many_choices(gemma):
    backbone, seen = load(gemma[0]), []
    layer = backbone._model.get_input_embeddings()
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numel()))
    embedded = embed(backbone, [{"question": "cat " * 30, "choices": ["a dog"] * 400}])
    assert sum(seen) == 33 + 400
    np.testing.assert_allclose(embedded.probabilities, 1 / 400, rtol=1e-4)


def test_a_long_question_keeps_its_end_and_its_start_token(gemma):
    short = {"question": "is it ?", "choices": ["yes", "a dog"]}
    long = short | {"question": "cat " * 100_000 + "is it ?"}
    embedded = embed(load(gemma[0], max_tokens=6), [short, long])
    assert embedded.truncated.tolist() == [False, True]
    assert_like_whole_passes(embedded, *gemma[1:], [short, short])


def test_a_long_choice_is_truncated_and_counted(backbone):
    question = {"question": "cat " * 45, "choices": ["yes", "dog " * 200]}
    assert embed(backbone, [question]).truncated.all()


def test_unusable_choices_cost_only_their_question(backbone):
    empty, many = ({"question": "cat", "choices": each} for each in (["yes", ""], ["no"] * 1025))
    embedded, refusals = backbone.embed(pa.array([empty, many, QUESTIONS[1]]))
    assert [(each.position, each.reason) for each in refusals] == [(0, "choices"), (1, "choices")]
    alone = embed(backbone, QUESTIONS[1:2])
    np.testing.assert_allclose(embedded.probabilities, alone.probabilities)


def test_without_its_head_it_gives_the_same_embeddings(gemma, backbone):
    headless = embed(load(gemma[0], own_head=False), QUESTIONS)
    assert headless.probabilities.shape == (3, 0)
    assert cosines(headless.embeddings, embed(backbone, QUESTIONS).embeddings).min() > 0.99999
