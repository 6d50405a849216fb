"""The default f: a curve in the log-odds of the raw confidence, which each class may bend."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.mixed_logistic import Priors, fit_coefficients

# Most mistakes lie among the lower confidences, and so do the knots.
_KNOT_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75)
# The terms: an intercept, a slope, a change of slope at each knot, and the other classes' entropy.
_GROUPS = np.array([0, 1, *[2] * len(_KNOT_QUANTILES), 3])
_PRIORS = Priors(
    _GROUPS,
    shared=np.array([1, 1, 0.3, 0.2])[_GROUPS],
    departure=np.array([0.3, 0.1, 0.1, 0.05])[_GROUPS],
)
_MIN_LOG_ODDS_SPREAD = 1e-4
_MIN_ENTROPY_SPREAD = 0.05
# Log-odds past this are compressed, so that a confidence of exactly 1 is no outlier.
_LINEAR_LOG_ODDS = 7
_TINY = 1e-12
# Keeps rounding errors out of the others' entropy when next to no probability is left for them.
_MIN_REST = 1e-5
# f stays this many mistakes in the reference away from 0 and 1.
_UNSEEN_MISTAKES = 0.25


@dataclass(frozen=True)
class Spline:
    """logit f = logit(raw confidence) + a linear spline of it + a term in the others' entropy.

    With no evidence f is the raw confidence. Outside the reference's range the correction stays as
    it is at the edge.
    """

    lows: Floats
    """(terms,) Each term is its input, held between `lows` and `highs`, minus `origins`."""
    highs: Floats
    origins: Floats
    classes: Ints
    """The decided classes that have coefficients of their own, ascending."""
    coefficients: Floats
    """(classes + 1, terms) The last row is for any other class."""
    margin: float
    """The least that f and 1 − f can be."""

    @classmethod
    def fit(
        cls, inferences: Inferences, correct: Bools, reference_rows: int, *, by_class: bool
    ) -> Self:
        raw, scored = inferences.raw_confidences, inferences.class_counts > 0
        x = _log_odds(raw)
        rest = _entropy_of_others(raw, inferences.entropies)
        lows, highs, origins, scales = _term_ranges(x, rest[scored])
        terms = _terms(x, np.where(scored, rest, origins[-1]), lows, highs, origins)
        classes, members = np.unique(inferences.predictions * by_class, return_inverse=True)
        shared, departures = fit_coefficients(terms / scales, x, members, correct, _PRIORS)
        coefficients = np.vstack([shared + departures, shared]) / scales
        if not by_class:
            classes, coefficients = classes[:0], coefficients[:1]
        margin = _UNSEEN_MISTAKES / (reference_rows + 1)
        return cls(lows, highs, origins, classes, coefficients, margin)

    def confidence(self, inferences: Inferences) -> Floats:
        """A class that is not the top one gets its share of the chance that the top is wrong."""
        overruled = inferences.overruled
        if not overruled.any():
            return self._of_top(inferences, inferences.predictions)
        decided, binary = inferences.predictions, inferences.class_counts == 2
        f = self._of_top(
            inferences, np.where(overruled, np.where(binary, 1 - decided, -1), decided)
        )
        shares = (inferences.raw_confidences + _TINY) / (1 - inferences.top_confidences + _TINY)
        return np.where(overruled, (1 - f) * np.minimum(shares, 1), f)

    def _of_top(self, inferences: Inferences, classes: Ints) -> Floats:
        top = inferences.top_confidences
        x, rest = _log_odds(top), _entropy_of_others(top, inferences.entropies)
        rest = np.where(inferences.class_counts > 0, rest, self.origins[-1])
        coefficients = self.coefficients[rows_of(classes, self.classes)]
        x += np.vecdot(_terms(x, rest, self.lows, self.highs, self.origins), coefficients)
        f: Floats = 0.5 + (0.5 - self.margin) * np.tanh(x / 2)
        return f


def rows_of(classes: Ints, known: Ints) -> Ints:
    """Each class's place among the ascending `known`, or −1."""
    places = known.searchsorted(classes)
    return np.where(known.searchsorted(classes, "right") > places, places, -1)


def _term_ranges(x: Floats, rest: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Each term's lowest and highest input, origin, and scale."""
    low, high, spread = x.min(), x.max(), max(x.std(), _MIN_LOG_ODDS_SPREAD)
    # The intercept is measured where mistakes are expected, and the hinges open away from there.
    centre = np.average(x, weights=1 / np.cosh(x / 2) ** 2)
    hinges = [
        (knot, high, knot, spread) if knot > centre else (low, knot, knot, spread)
        for knot in np.quantile(x, _KNOT_QUANTILES)
    ]
    rest = rest if len(rest) else np.zeros(1)
    entropy = rest.min(), rest.max(), rest.mean(), max(rest.std(), _MIN_ENTROPY_SPREAD)
    ranges = np.array([(1, 1, 0, 1), (low, high, centre, spread), *hinges, entropy])
    lows, highs, origins, scales = np.ascontiguousarray(ranges.T)
    return lows, highs, origins, scales


def _terms(x: Floats, rest: Floats, lows: Floats, highs: Floats, origins: Floats) -> Floats:
    inputs = x[:, None].repeat(len(lows), axis=1)
    inputs[:, -1] = rest
    terms: Floats = np.minimum(np.maximum(inputs, lows), highs) - origins
    return terms


def _log_odds(confidences: Floats) -> Floats:
    confidences = confidences.astype(np.float64, copy=False)
    x = np.log((confidences + _TINY) / (1 - confidences + _TINY))
    linear = np.minimum(np.maximum(x, -_LINEAR_LOG_ODDS), _LINEAR_LOG_ODDS)
    compressed: Floats = linear + np.arcsinh(x - linear)
    return compressed


def _entropy_of_others(top: Floats, entropies: Floats) -> Floats:
    """Of the classes other than the top one: 0 where a single rival has all that is left."""
    rest = 1 - top
    within = entropies + top * np.log(top + _TINY) + rest * np.log(rest + _TINY)
    entropy: Floats = within / (rest + _MIN_REST)
    return entropy
