"""Models as a user would write them for `python:module:factory`."""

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
