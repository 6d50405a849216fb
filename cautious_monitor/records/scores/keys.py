"""Which class each key of a record's scores stands for."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.records.classes import class_names_of
from cautious_monitor.records.columns import Vectors, is_present
from cautious_monitor.records.names import case_folded

NO_MATCH = -1
# As in Hugging Face's LABEL_0, Polars' column_0, or a frame's prob_cat.
_PREFIX = r"(?:label|class|column|probability|proba|prob|p|score|logit|logprob)"
_PREFIXED = re.compile(rf"{_PREFIX}[_ .](.+)", re.IGNORECASE)
_INDEX = re.compile(rf"(?:{_PREFIX}[_ .]?)?([0-9]{{1,9}})", re.IGNORECASE)
# Tokenizers write a leading space as Ġ or ▁, and a model may quote its answer or make it bold.
_AROUND_TOKENS = " \t\r\nĠ▁\"'`*.,:!()"
# A label of several tokens is known by its first, but "I" and "No" start too many sentences.
_SHORTEST_START = 3


def index_in(key: str) -> int:
    return int(found[1]) if (found := _INDEX.fullmatch(key.strip())) else NO_MATCH


class KeyMatcher:
    """`tokens` says that the keys are an LLM's."""

    def __init__(self, names: tuple[str, ...], tokens: bool) -> None:
        self._names = class_names_of(names)
        self._tokens = tokens
        self._sorted = sorted((case_folded(name), index) for index, name in enumerate(names))

    def find(self, key: str) -> int:
        found = self._names.find(key)
        if found is None and (prefixed := _PREFIXED.fullmatch(key)):
            found = self._names.find(prefixed[1])
        if found is None and self._tokens:
            found = self._names.find(bare := key.strip(_AROUND_TOKENS))
            if found is None and len(bare) >= _SHORTEST_START:
                found = self._only_one_starting(case_folded(bare))
        return NO_MATCH if found is None or found < 0 else found

    def _only_one_starting(self, start: str) -> int | None:
        at = bisect_left(self._sorted, (start, 0))
        found = [index for name, index in self._sorted[at : at + 2] if name.startswith(start)]
        return found[0] if len(found) == 1 else None


matcher_of = lru_cache(maxsize=32)(KeyMatcher)


@dataclass(frozen=True)
class Keyed:
    """The m entries of the rows whose scores have keys."""

    is_keyed: Bools
    """(n,) By row."""
    rows: Ints
    codes: Ints
    """(m,) Each entry's place among the `keys`. The last key is empty, and stands for none."""
    keys: list[str]
    places: Ints
    """(m,) The class's index where the sender gave one, and else NO_MATCH."""
    scores: Floats
    given: Bools
    """(m,) False where the score is null."""

    @classmethod
    def of(cls, vectors: Vectors) -> "Keyed":
        assert vectors.entries is not None
        labels, places, scores = vectors.entries.flatten()
        encoded, count = labels.dictionary_encode(), len(vectors.lengths)
        rows = np.repeat(np.arange(count), vectors.lengths)
        with_key = np.bincount(rows[is_present(labels) | is_present(places)], minlength=count)
        is_keyed = with_key > 0
        kept = is_keyed[rows]
        return cls(
            is_keyed,
            rows[kept],
            encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()[kept],
            [*encoded.dictionary.to_pylist(), ""],
            places.fill_null(NO_MATCH).to_numpy()[kept],
            vectors.values[kept],
            is_present(scores)[kept],
        )

    def count(self, entries: Bools) -> Ints:
        """(n,) How many of each row's entries are marked."""
        return np.bincount(self.rows[entries], minlength=len(self.is_keyed))

    def classes(
        self, names: tuple[str, ...], count: int | None, most: int, *, tokens: bool
    ) -> Ints:
        """(m,) Indices below `most`. A row is read by names or by indices, and never by both."""
        matcher = matcher_of(names, tokens)
        named = np.array([matcher.find(key) if key else NO_MATCH for key in self.keys])[self.codes]
        written = np.array([index_in(key) for key in self.keys])[self.codes]
        written = np.where(self.codes == len(self.keys) - 1, self.places, written)
        indices = np.where((written >= 0) & (written < most), written, NO_MATCH)
        by_name, placed = self.count(named >= 0), self.count(self.places >= 0)
        # Keys 0 to 3 are indices even if the classes are named 1 to 4. A token such as "1" among
        # words is an index only if the classes have no names.
        are_indices = (self.count(written < 0) == 0) & (self.count(indices >= 0) > by_name)
        classes = np.where((are_indices | (not names))[self.rows], indices, named)
        # A frame whose columns name no class has them in the classes' order.
        is_frame = (self.count(self.codes == len(self.keys) - 1) == 0) & (by_name == 0)
        is_frame &= (placed > 0) & (placed == (count or placed)) & (placed <= most)
        is_frame &= self.count((classes >= 0) & (classes < placed[self.rows])) < placed
        by_place = is_frame[self.rows] & (self.places < placed[self.rows])
        return np.where(by_place, self.places, classes)

    def shown(self, row: int, entries: Bools) -> str:
        """The key of the first marked entry of a row."""
        start, end = self.rows.searchsorted([row, row + 1])
        at = start + int(entries[start:end].argmax())
        return repr(self.keys[self.codes[at]][:60] or int(self.places[at]))
