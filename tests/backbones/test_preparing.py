"""Preparing as a stage of its own: in another process, and beside other calls."""

import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor.backbones import PreparedInputs, embed_records, inputs_to_embed
from cautious_monitor.backbones.tokenisers import tokeniser_of
from cautious_monitor.records import Expected, validate_records
from tests.backbones import factories, tiny_models
from tests.backbones.inputs import embed, encoded, load, picture

IMAGES = [encoded(picture(0)), b"junk", encoded(picture(1, (300, 200)), "JPEG")]
QUESTIONS = [
    {"question": "is it ?", "choices": choices}
    for choices in (["yes", "a dog"], ["no", ""], ["a", "the cat sat", "no"])
]
KINDS = {
    "timm": (tiny_models.save_timm, IMAGES),
    "open_clip": (tiny_models.save_clip, IMAGES),
    "hf": (tiny_models.save_bert, ["the cat", "</s> dog", "cat " * 99]),
    "hf-causal": (tiny_models.save_gemma, QUESTIONS),
}
ELSEWHERE = """
import pickle, sys
prepared = [preparer.prepare(inputs) for preparer, inputs in pickle.load(sys.stdin.buffer)]
assert not {"timm", "open_clip", "transformers"} & set(sys.modules)
pickle.dump(prepared, sys.stdout.buffer)
"""


def read_only(prepared):
    """As it comes out of Ray's object store."""
    buffers = []
    head = pickle.dumps(prepared, 5, buffer_callback=buffers.append)
    return pickle.loads(head, buffers=[bytes(buffer) for buffer in buffers])


def assert_same(actual, expected):
    assert actual[1] == expected[1]
    for name, column in vars(expected[0]).items():
        np.testing.assert_array_equal(getattr(actual[0], name), column)


def test_a_process_without_the_model_or_its_library_prepares_the_same(tmp_path):
    cases = []
    for kind, (save, values) in KINDS.items():
        save(folder := tmp_path / kind)
        cases.append((load(f"{kind}:{folder}"), pa.array(values)))
        folder.rename(tmp_path / f"{kind} moved")
    sent = pickle.dumps([(backbone.preparer, inputs) for backbone, inputs in cases])
    finished = subprocess.run([sys.executable, "-c", ELSEWHERE], input=sent, capture_output=True)
    assert finished.returncode == 0, finished.stderr.decode()
    for (backbone, inputs), prepared in zip(cases, pickle.loads(finished.stdout), strict=True):
        expected = backbone.embed(inputs)
        assert len(expected[0]) >= 2
        assert_same(backbone.embed(None, read_only(prepared)), expected)
        pieces = [
            backbone.preparer.prepare(inputs[a:b]) for a, b in ((0, 1), (1, 1), (1, 2), (2, 3))
        ]
        assert_same(backbone.embed(None, PreparedInputs.concatenate(pieces)), expected)
        assert len(backbone.embed(inputs[:0])[0]) == len(backbone.embed(None, pieces[1])[0]) == 0


def test_records_need_no_inputs_once_prepared_and_bad_ones_cost_only_themselves():
    backbone = load(factories.SPEC + "Stacked")
    rows = [{"text": text} for text in ("tea", "unreadable", "wide", "ii", "aaa")]
    rows = [row | {"prediction": 0, "confidence": 1} for row in [{"embedding": [9] * 3}, *rows]]
    given, _ = validate_records(rows, Expected(3, raw_input="text"))
    prepared = pickle.loads(pickle.dumps(backbone.preparer)).prepare(inputs_to_embed(given))
    bare = replace(given, inputs=None)
    records, refusals, _ = embed_records(bare, backbone, prepared=read_only(prepared))
    assert records.embeddings.tolist() == [[9, 9, 9], [2, 2, 0], [6, 0, 0]]
    assert [each.position for each in refusals] == [2, 3, 4]
    for refusal, cause in zip(refusals, ("cannot read", "shape (4,)", "neither"), strict=True):
        assert cause in refusal.detail
    assert backbone.prepare_seconds == 0 < backbone.busy_seconds


@pytest.mark.parametrize("name", ["letters", "OwnHelper", "OwnMethod"])
def test_a_model_that_takes_lists_still_gets_them(name):
    backbone = load(factories.SPEC + name)
    assert backbone.preparer is None
    assert embed(backbone, ["tea"]).embeddings.tolist() == [[1, 1, 0, 0, 0, 0, 1]]


def test_threads_prepare_at_once_and_take_turns_in_the_model(monkeypatch):
    backbone, together, inside = load(factories.SPEC + "Stacked"), threading.Barrier(3), []

    def prepare(text):
        together.wait(30)
        return factories.letter_counts(text)

    def model(self, counts):
        inside.append(counts)
        threading.Event().wait(0.01)
        assert len(inside) == 1
        return inside.pop()

    backbone._preparer = replace(backbone.preparer, function=prepare)
    monkeypatch.setattr(factories.Stacked, "__call__", model)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda count: embed(backbone, ["a" * count]), (1, 2, 3))
    assert [each.embeddings[0, 0] for each in results] == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_still_prepare():
    (backbone := load(factories.SPEC + "letters")).warm_up()
    child = multiprocessing.get_context("fork").Process(target=embed, args=(backbone, ["a", "e"]))
    child.start()
    child.join(30)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0


@pytest.mark.parametrize("side", ["left", "right"])
def test_tokens_are_cut_as_transformers_cuts_them(side):
    tokenizer = tiny_models.word_tokenizer("<s> $A </s>")
    texts = ["", "the cat sat", "the cat sat on", "a </s> unknown dog ran far <s>"]
    tokeniser = pickle.loads(pickle.dumps(tokeniser_of(tokenizer)))
    tokenizer.truncation_side = side
    tokens, cut = tokeniser(texts, 5, side)
    assert tokens.to_pylist() == tokenizer(texts, truncation=True, max_length=5)["input_ids"]
    assert cut.tolist() == [False, False, True, True]


def test_a_tokenizer_with_steps_of_its_own_is_not_bypassed():
    tokenizer = tiny_models.word_tokenizer("<s> $A")

    class Suffixing(type(tokenizer)):
        def __call__(self, texts, **settings):
            return super().__call__([text + " ?" for text in texts], **settings)

    tokenizer.__class__ = Suffixing
    tokeniser = tokeniser_of(tokenizer)
    assert not tokeniser.is_portable
    assert tokeniser(["the"], 9)[0].to_pylist() == [tokenizer(["the"])["input_ids"][0]]
