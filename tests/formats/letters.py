"""The backbone that a stored bundle names. Its pin holds its output, so it must never change."""

import numpy as np


class Letters:
    raw_input = "text"

    def __call__(self, texts):
        return np.array([[1.0 + text.count(letter) for letter in "abcdefgh"] for text in texts])
