"""The class scores that a reference holds, as they are written."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.seen_classes import SeenClasses, class_numbers
from cautious_monitor.records.classes import as_number
from cautious_monitor.records.columns import NO_LABEL_LISTS, Columns, Vectors
from cautious_monitor.records.scores.keys import Keyed
from cautious_monitor.records.scores.matrix import MAX_CHOICES
from cautious_monitor.records.scores.probabilities import MULTI_LABEL, OVERSHOOT, SUM_TOLERANCE

# If a smaller share of rows is odd in some way, they are bad rows, and say nothing of the model.
ODD_SHARE = 0.05
_FEW_ROWS = 20
_RANKED = (
    "every record's scores come best first, as the top k do, and so the first class is always "
    "predicted; give the top k their classes, as keys or as columns index_0, prob_0, index_1, ..."
)
_AS_CONFIDENCE = (
    "if it is the probability of the predicted class, it is the confidence: --map "
    "confidence=COLUMN, or confidences= in Python"
)


@dataclass
class SeenScores:
    """Each row counts once, for the field that it would be read from."""

    lengths: Counter[int] = field(default_factory=Counter)
    """Of the rows that are lists. One `probability` counts as a list of one."""
    key_counts: Counter[int] = field(default_factory=Counter)
    """How many keys the other rows have."""
    keys: Counter[str] = field(default_factory=Counter)
    """In the order that they came."""
    has_one_order: bool = True
    """Whether every keyed row has the same keys in the same order, as a table's columns are."""
    has_places: bool = False
    """Whether the keys are the names of a frame's columns, which may say nothing."""
    fields: Counter[str] = field(default_factory=Counter)
    short: int = 0
    """Lists of probabilities that have zeros, and sum to well under 1."""
    like_logprobs: int = 0
    """Rows of logits that are the logarithms of probabilities which sum to under 1."""
    _sigmoids: Counter[str] = field(default_factory=Counter)
    """By field, the rows of numbers in 0 to 1 that no softmax gives."""
    _falling: int = 0
    """Lists of three or more that are in falling order."""
    _logit_range: tuple[float, float] = (np.inf, -np.inf)
    _ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of a lone probability, by the prediction beside it."""

    def add(self, columns: Columns) -> None:
        wanted = np.ones(columns.count, bool)
        for name in filter(columns.__contains__, ("logprobs", "probabilities", "logits")):
            vectors = columns.vectors(name)
            sent = listed = wanted & (vectors.lengths > 0)
            if vectors.entries is not None:
                keyed = Keyed.of(vectors)
                listed = sent & ~keyed.is_keyed
                self._add_keys(keyed, sent & keyed.is_keyed)
            self.lengths.update(vectors.lengths[listed].tolist())
            self.fields[name] += int(sent.sum())
            self._falling += int((listed & (vectors.lengths > 2) & _falls(vectors)).sum())
            if name != "logprobs" and sent.any():
                self._add_sums(name, vectors, sent, listed)
            if name == "probabilities" and (single := listed & (vectors.lengths == 1)).any():
                ends = vectors.values[(vectors.lengths.cumsum() - 1).clip(0)]
                self._add_lone(columns, ends, single)
            wanted = wanted & ~sent
        if "probability" in columns:
            values, present = columns.numbers("probability")
            self.lengths += Counter({1: int((present & wanted).sum())})
            self.fields["probability"] += int((present & wanted).sum())
            self._add_lone(columns, values, present & wanted)

    @property
    def are_keyed(self) -> bool:
        return bool(self.keys) and self.key_counts.total() > self.lengths.total()

    @property
    def are_tokens(self) -> bool:
        return 2 * self.fields["logprobs"] > self.fields.total()

    @property
    def notes(self) -> tuple[str, ...]:
        if self._are_ranked:
            return (f"Check the scores: {_RANKED}.",)
        if self._logit_range[1] > 0 or self.like_logprobs <= ODD_SHARE * self.fields.total():
            return ()
        return (
            "The logits look like an LLM's log-probabilities. If they are, send them as logprobs, "
            "so that a record on which it gave no label is flagged.",
        )

    def are_partial(self, class_count: int) -> Literal[True] | None:
        """Whether the rows often have scores only for the likeliest classes."""
        few = sum(rows for keys, rows in self.key_counts.items() if keys < class_count - 1)
        is_usual = self.short + few > ODD_SHARE * self.fields.total()
        return True if is_usual and not self.are_tokens else None

    def counts(self, classes: SeenClasses, has_confidence: bool) -> Counter[int]:
        """Rows by their number of classes."""
        lengths = self.lengths.copy()
        lone = self.fields["probability"]
        if has_confidence and (_class_count(classes) > 2 or self._is_lone_a_confidence):
            lengths -= Counter({1: lone})
        is_of_one_class = len(classes.counts["label"]) == 1 and not (lone or self._ranges)
        if not is_of_one_class and max(lengths, key=lengths.__getitem__, default=0) <= 2:
            lengths += Counter({2: lengths.pop(1, 0)})
        usual = max(lengths, key=lengths.__getitem__, default=len(self.keys))
        return lengths + Counter({usual: self.key_counts.total()})

    def check_single_label(self, classes: SeenClasses) -> None:
        rows = self.fields.total()
        lowest, highest = self._logit_range
        # Cosine similarities also lie in 0 to 1, but in a narrow part of it.
        if 0 <= lowest < 0.2 and 0.8 < highest <= 1 and self._sigmoids["logits"] > ODD_SHARE * rows:
            raise InputError(
                "the reference's logits all lie in 0 to 1, as a sigmoid for each class would give "
                f"them; {MULTI_LABEL}"
            )
        if (odd := self._sigmoids["probabilities"]) > max(1, ODD_SHARE * rows):
            raise InputError(
                f"the probabilities of {odd:,} of {rows:,} records do not sum to 1; {MULTI_LABEL}. "
                "The top k of one softmax need their classes as keys"
            )
        labels = classes.counts["label"]
        lists = {text: n for text, n in labels.items() if text[0] + text[-1] in ("[]", "()", "{}")}
        several = [text for text in lists if "," in text or "' '" in text or " 0" in text]
        if several and 2 * sum(lists.values()) > labels.total():
            raise InputError(
                f"the reference's labels are lists, such as {several[0][:60]}; {NO_LABEL_LISTS}"
            )

    def check_binary(self, classes: SeenClasses, names_given: bool) -> None:
        """For a reference that was found to have scores of two classes."""
        if 2 * self.lengths[1] <= self.fields.total():
            return
        if (count := _class_count(classes)) > 2 and not names_given:
            raise InputError(
                f"the reference has one score a record, which is for two classes, but it names "
                f"{count:,}; give a score for each class, or {_AS_CONFIDENCE}"
            )
        if self._is_lone_a_confidence:
            raise InputError(
                "the reference's one probability is 0.5 or more whichever class is predicted, "
                f"and so is not the second class's; {_AS_CONFIDENCE}"
            )

    def check_not_ranked(self, classes: SeenClasses) -> None:
        """Scores that always fall may be right only if one class holds most of the labels."""
        labels = classes.counts["label"]
        if self._are_ranked and 2 * max(labels.values(), default=0) < labels.total():
            raise InputError(f"{_RANKED}; if each record has its own, pass --multiple-choice")

    @property
    def _are_ranked(self) -> bool:
        return self._falling > max(_FEW_ROWS, (1 - ODD_SHARE / 10) * self.fields.total())

    @property
    def _is_lone_a_confidence(self) -> bool:
        if len(self._ranges) != 2:
            return False
        lows, highs = zip(*self._ranges.values(), strict=True)
        return bool(min(lows) >= 0.5 and max(lows) < min(highs))

    def _add_keys(self, keyed: Keyed, sent: Bools) -> None:
        taken = sent[keyed.rows]
        self.key_counts.update(keyed.count(keyed.given)[sent].tolist())
        self.has_places |= bool((keyed.places[taken] >= 0).any())
        codes, unnamed = keyed.codes[taken], len(keyed.keys) - 1
        counts = np.bincount(codes[keyed.given[taken]], minlength=len(keyed.keys))
        found = Counter({key: int(n) for key, n in zip(keyed.keys[:-1], counts, strict=False) if n})
        found.update(map(str, keyed.places[taken][codes == unnamed].tolist()))
        before = list(self.keys)
        # An LLM's stray tokens have no end, and its labels are among the first.
        self.keys.update(found if len(before) <= MAX_CHOICES else found & self.keys)
        if self.has_one_order and len(codes):
            first = codes[: len(codes) // int(sent.sum())]
            is_even = np.array_equal(codes, np.tile(first, int(sent.sum())))
            self.has_one_order = is_even and before in ([], list(found))

    def _add_sums(self, name: str, vectors: Vectors, sent: Bools, listed: Bools) -> None:
        starts = (vectors.lengths.cumsum() - vectors.lengths)[filled := vectors.lengths > 0]
        values = np.nan_to_num(vectors.values, posinf=2, neginf=-1).clip(-1, 2)
        lows, highs = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        totals = np.add.reduceat(values, starts, dtype=np.float64)
        positive = np.add.reduceat(values > 0, starts, dtype=np.int64)
        sent, listed = (sent & (vectors.lengths > 1))[filled], listed[filled]
        in_range = sent & (lows >= -OVERSHOOT) & (highs <= 1 + OVERSHOOT)
        slack = np.maximum(SUM_TOLERANCE, 0.005 * positive)  # rounding to two decimals
        has_zeros = vectors.lengths[filled] - positive > 1
        under = listed & ~has_zeros & (totals < 1 - slack)
        self._sigmoids[name] += int((in_range & (under | (totals > 1 + slack))).sum())
        if name == "probabilities":
            self.short += int((in_range & listed & has_zeros & (totals < 1 - SUM_TOLERANCE)).sum())
        elif sent.any():
            logs = np.minimum(vectors.values, 0)
            masses = np.add.reduceat(np.exp(logs), starts, dtype=np.float64)
            self.like_logprobs += int((sent & (masses < 0.99)).sum())
            self._logit_range = _widened(self._logit_range, np.r_[lows[sent], highs[sent]])

    def _add_lone(self, columns: Columns, values: Floats, rows: Bools) -> None:
        predictions = columns.names("prediction").fill_null("").to_numpy(zero_copy_only=False)
        for name in set(predictions[rows].tolist()) - {""}:
            own = values[rows & (predictions == name)]
            self._ranges[name] = _widened(self._ranges.get(name, (np.inf, -np.inf)), own)


def _falls(vectors: Vectors) -> Bools:
    """Whether a row's values fall somewhere, and rise nowhere."""
    count, values = len(vectors.lengths), vectors.values
    rows = np.repeat(np.arange(count), vectors.lengths)
    rises, falls = (
        np.bincount(rows[1:][steps & (rows[1:] == rows[:-1])], minlength=count) > 0
        for steps in (values[1:] > values[:-1], values[1:] < values[:-1])
    )
    return falls & ~rises


def _widened(known: tuple[float, float], values: Floats) -> tuple[float, float]:
    low, high = np.fmin.reduce(values, initial=known[0]), np.fmax.reduce(values, initial=known[1])
    return float(low), float(high)


def _class_count(classes: SeenClasses) -> int:
    """Of the predictions, or of the labels but for a few that may name OoD records."""
    labels = classes.counts["label"]
    numbers = set(class_numbers(classes.numbers("label")))
    named = Counter({k: n for k, n in labels.items() if as_number(k) in (None, *numbers)})
    beyond_two = sum(sorted(named.values())[:-2])
    of_labels = len(named) if beyond_two > 2 * ODD_SHARE * named.total() else min(len(named), 2)
    return max(len(classes.counts["prediction"]), of_labels)
