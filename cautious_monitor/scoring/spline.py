"""The default f: a curve in the log-odds of the raw confidence, which each class may bend."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints, places_in
from cautious_monitor.records.names import NO_CLASS
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.mixed_logistic import Priors, fit_coefficients

# Most mistakes lie among the lower confidences, and so do the knots.
_KNOT_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75)
# The terms: an intercept, a slope, and a change of slope at each knot.
_GROUPS = np.array([0, 1, *[2] * len(_KNOT_QUANTILES)])
_PRIORS = Priors(
    _GROUPS,
    shared=np.array([0.25, 0.2, 0.1])[_GROUPS],
    departure=np.array([0.15, 0.1, 0.1])[_GROUPS],
)
_MIN_LOG_ODDS_SPREAD = 1e-4
# Log-odds past this are compressed, so that a confidence of exactly 1 is no outlier.
_LINEAR_LOG_ODDS = 7
_TINY = 1e-12
# f stays this many mistakes in the reference away from 0 and 1.
_UNSEEN_MISTAKES = 0.25


@dataclass(frozen=True)
class Spline:
    """logit f = logit(raw confidence) + a linear spline of it.

    With no evidence f is the raw confidence. Outside the reference's range the correction stays as
    it is at the edge.
    """

    lows: Floats
    """(terms,) Each term is the log-odds, held between `lows` and `highs`, minus `origins`."""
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
        x, decided = _log_odds(inferences.raw_confidences), inferences.predictions * by_class
        binary = bool(by_class and decided.max() < 2 and inferences.class_counts.max() <= 2)
        classes = np.arange(2) if binary else np.unique(decided)
        lows, highs, origins, scales = _term_ranges(x, binary)
        # Of two classes, a bias towards one is a bias against the other. So what the common class
        # shows of it holds for the rare one, with the opposite sign.
        signs = np.ones((len(classes) + 1, len(scales)))
        if binary:
            signs[:, 0] = -1, 1, 0
        members = classes.searchsorted(decided)
        terms = _terms(x, lows, highs, origins) / scales * signs[members]
        shared, departures = fit_coefficients(terms, x, members, correct, _PRIORS)
        departures = np.pad(departures, ((0, len(signs) - len(departures)), (0, 0)))
        coefficients = (shared + departures) * signs / scales
        if not by_class:
            classes, coefficients = classes[:0], coefficients[:1]
        margin = _UNSEEN_MISTAKES / (reference_rows + 1)
        return cls(lows, highs, origins, classes, coefficients, margin)

    def confidence(self, inferences: Inferences) -> Floats:
        """A class that is not the top one gets its share of the chance that the top is wrong."""
        raw, decided = inferences.raw_confidences, inferences.predictions
        if not (overruled := inferences.overruled).any():
            return self._of_top(raw, decided)
        top = np.where(overruled, inferences.top_confidences, raw)
        # Only with two classes is it known which one was overruled.
        top_classes = np.where(inferences.class_counts == 2, 1 - decided, NO_CLASS)
        f = self._of_top(top, np.where(overruled, top_classes, decided))
        shares = np.minimum((raw + _TINY) / (1 - top + _TINY), 1)
        return np.where(overruled, (1 - f) * shares, f)

    def _of_top(self, confidences: Floats, classes: Ints) -> Floats:
        x = _log_odds(confidences)
        coefficients = self.coefficients[places_in(self.classes, classes)]
        x += np.vecdot(_terms(x, self.lows, self.highs, self.origins), coefficients)
        f: Floats = 0.5 + (0.5 - self.margin) * np.tanh(x / 2)
        return f


def _term_ranges(x: Floats, binary: bool) -> tuple[Floats, Floats, Floats, Floats]:
    """Each term's lowest and highest input, origin, and scale."""
    # The intercept is measured where two classes meet, or else where mistakes are expected. The
    # hinges open away from there.
    centre = 0 if binary else np.average(x, weights=1 / np.cosh(x / 2) ** 2)
    low, high = x.min(), x.max()
    spread = max(x.std(), _MIN_LOG_ODDS_SPREAD, binary * abs(x.mean()) / 2)
    hinges = [
        (knot, high, knot, spread) if knot > centre else (low, knot, knot, spread)
        for knot in np.quantile(x, _KNOT_QUANTILES)
    ]
    ranges = np.array([(1, 1, 0, 1), (low, high, centre, spread), *hinges])
    lows, highs, origins, scales = np.ascontiguousarray(ranges.T)
    return lows, highs, origins, scales


def _terms(x: Floats, lows: Floats, highs: Floats, origins: Floats) -> Floats:
    return np.minimum(np.maximum(x[:, None], lows), highs) - origins


def _log_odds(confidences: Floats) -> Floats:
    confidences = confidences.astype(np.float64, copy=False)
    x = np.log((confidences + _TINY) / (1 - confidences + _TINY))
    linear = np.minimum(np.maximum(x, -_LINEAR_LOG_ODDS), _LINEAR_LOG_ODDS)
    compressed: Floats = linear + np.arcsinh(x - linear)
    return compressed
