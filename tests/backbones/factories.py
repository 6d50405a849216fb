"""Models as a user would write them for `python:module:factory`."""

import os
from pathlib import Path

import numpy as np
import torch

SPEC = "python:tests.backbones.factories:"


class Letters:
    """Counts letters, and calls a text vowel-heavy or not."""

    raw_input = "text"
    class_names = ("consonants", "vowels")
    weight = 1.0
    head_weight = 1.0
    room = 1000
    calls: list[int] = []  # noqa: RUF012

    def __call__(self, texts):
        self.calls.append(len(texts))
        if len(texts) > self.room or "huge" in texts:
            raise torch.OutOfMemoryError("CUDA out of memory")
        if "poison" in texts:
            raise ValueError("cannot abide this text")
        counts = np.array([[text.count(letter) for letter in "aeioust"] for text in texts], float)
        counts[[text == "nan" for text in texts]] = np.nan
        logits = np.stack([counts[:, 5:].sum(axis=1), counts[:, :5].sum(axis=1)], axis=1)
        return counts * self.weight, logits * self.head_weight


def letters():
    return Letters()


class Unreliable(Letters):
    """Fails on every input as the file at OUTAGE_FILE says, and for good after the text `fatal`."""

    broken = False

    def __call__(self, texts):
        file = Path(os.environ["OUTAGE_FILE"])
        outage = file.read_text() if file.exists() else None
        self.broken |= "fatal" in texts
        if outage == "once":
            file.unlink()
        if outage == "memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        if outage in ("raise", "once") or self.broken:
            raise RuntimeError("CUDA error: device-side assert triggered")
        return super().__call__(["nan"] * len(texts) if outage == "nan" else texts)


class KnownWords(Letters):
    """Has no answer to a text with a space in it, such as the one that a backbone is tried on."""

    def __call__(self, texts):
        return super().__call__(["nan" if " " in text else text for text in texts])


class Thumbnails:
    raw_input = "image"

    def __init__(self, device):
        self.device = device

    def __call__(self, images):
        pixels = np.stack([np.asarray(image.resize((2, 2))).ravel() for image in images])
        return torch.tensor(pixels / 255, device=self.device)


def shortest_answer():
    def answer(questions):
        embeddings = [[len(each["question"]), len(each["choices"])] for each in questions]
        return embeddings, [[-len(choice) for choice in each["choices"]] for each in questions]

    answer.raw_input = "question"
    return answer


def unlabelled():
    return lambda texts: np.ones((len(texts), 2))


def flat():
    def model(texts):
        return np.ones(len(texts))

    model.raw_input = "text"
    return model


def letter_counts(text):
    if text == "unreadable":
        raise ValueError("cannot read this text")
    return np.array([text.count(letter) for letter in ("aei" if text != "wide" else "aeio")])


class Stacked:
    """Prepares its own inputs, and fails on a batch that holds a text with neither a nor e."""

    raw_input = "text"
    prepare = staticmethod(letter_counts)

    def __call__(self, counts):
        counts *= 2
        if (counts[:, 0] + counts[:, 1] == 0).any():
            raise ValueError("has neither a nor e")
        return counts


class OwnHelper(Letters):
    """Has a `prepare` for its own use."""

    prepare = staticmethod(str.lower)

    def __call__(self, texts):
        return super().__call__([self.prepare(text) for text in texts])


class OwnMethod(Letters):
    def prepare(self, text):
        return np.zeros(7)
