"""Text to tokens of a bounded length, from any number of threads."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Bools, Ints

Side = Literal["left", "right"]

# Far above any vocabulary's average, so that megabytes of text are never tokenised to be dropped.
_MAX_CHARACTERS_PER_TOKEN = 100
_TEST_TEXTS = ["", " A short one.\n", "Ünï 猫 🙂 </s> [SEP] <|endoftext|> 3.14 " * 4]


class Tokeniser(ABC):
    is_portable: bool
    """Whether it pickles, and then needs neither transformers nor the model's files."""

    def __call__(
        self, texts: Sequence[str], limit: int, side: Side = "right", *, special: bool = True
    ) -> tuple[pa.Array, Bools]:
        """Each text's tokens, cut on that side, and whether it was cut."""
        reach = limit * _MAX_CHARACTERS_PER_TOKEN
        kept = slice(-reach, None) if side == "left" else slice(reach)
        tokens, cut = self._encode([text[kept] for text in texts], limit, side, special)
        clipped = np.array([len(text) > reach for text in texts], bool)
        return pa.array(tokens, pa.list_(pa.int32())), clipped | np.array(cut, bool)

    @abstractmethod
    def _encode(
        self, texts: list[str], limit: int, side: Side, special: bool
    ) -> tuple[list[list[int]], list[bool]]: ...


class _Transformers(Tokeniser):
    """Works for every tokenizer."""

    is_portable = False

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._settings = settings | {"truncation": True}
        self._lock = threading.Lock()  # it keeps each call's settings in itself

    def _encode(
        self, texts: list[str], limit: int, side: Side, special: bool
    ) -> tuple[list[list[int]], list[bool]]:
        def encode(some: list[str], length: int) -> list[list[int]]:
            settings = self._settings | {"max_length": length, "add_special_tokens": special}
            return list(self._tokenizer(some, **settings)["input_ids"]) if some else []

        with self._lock:
            self._tokenizer.truncation_side = side
            # The tokenizer must do the cutting, as only it knows which special tokens have to stay.
            tokens = encode(texts, limit + 1)
            cut = [len(ids) > limit for ids in tokens]
            rows = np.flatnonzero(cut).tolist()
            for row, ids in zip(rows, encode([texts[row] for row in rows], limit), strict=True):
                tokens[row] = ids
        return tokens, cut


class _Rust(Tokeniser):
    """Calls the `tokenizers` library directly, and changes nothing in it between calls."""

    is_portable = True

    def __init__(self, backend: Any, split_special_tokens: bool) -> None:
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = split_special_tokens
        self._backend = backend

    def __reduce__(self) -> tuple[Any, ...]:
        # The backend's own pickle leaves this setting out.
        return _Rust, (self._backend, self._backend.encode_special_tokens)

    def _encode(
        self, texts: list[str], limit: int, side: Side, special: bool
    ) -> tuple[list[list[int]], list[bool]]:
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=special)
        tokens = [encoding.ids for encoding in encodings]
        cut = [len(ids) > limit for ids in tokens]
        for row in np.flatnonzero(cut).tolist():
            excess = len(tokens[row]) - limit
            of_text = np.flatnonzero(np.logical_not(encodings[row].special_tokens_mask))
            dropped = of_text[:excess] if side == "left" else of_text[-excess:]
            tokens[row] = np.delete(tokens[row], dropped).tolist()
        return tokens, cut


def tokeniser_of(tokenizer: Any, **settings: Any) -> Tokeniser:
    """The Rust backend of a transformers tokenizer, if alone it gives the same tokens."""
    general = _Transformers(tokenizer, settings)
    expected = _test_tokens(general)  # this also applies the settings to the backend
    if (backend := getattr(tokenizer, "backend_tokenizer", None)) is None:
        return general
    try:
        direct = _Rust(copy.deepcopy(backend), backend.encode_special_tokens)
    except Exception:  # one with parts written in Python cannot be copied, and raises just this
        return general
    return direct if _test_tokens(direct) == expected else general


def _test_tokens(tokeniser: Tokeniser) -> list[Any]:
    cases: list[tuple[int, Side]] = [(8, "left"), (8, "right"), (512, "right")]
    return [tokeniser(_TEST_TEXTS, limit, side)[0].to_pylist() for limit, side in cases]


def token_counts(lists: pa.Array) -> Ints:
    return np.asarray(np.diff(lists.offsets.to_numpy()), np.int64)
