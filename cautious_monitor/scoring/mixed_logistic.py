"""Logistic regression in which each class departs from shared coefficients as far as its rows show.

Every coefficient has a zero-mean prior. The priors' variances are estimated from the data, by
MacKay's updates between Newton steps.
"""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints

_MAX_STEPS = 40
_LOG_ODDS_TOLERANCE = 0.02
_MAX_HALVINGS = 20
# Departures follow Student's t, so that one odd class among hundreds is not shrunk like the rest.
_DEGREES_OF_FREEDOM = 4
# A first guess at a standard deviation counts as this many well-measured coefficients.
_GUESS_WEIGHT = 1.5


@dataclass(frozen=True)
class Priors:
    """One entry for each of m terms."""

    groups: Ints
    """Terms of one group have the same variance."""
    shared: Floats
    """A first guess at the standard deviation of the shared coefficient."""
    departure: Floats
    """The same for a class's departure from it."""


def fit_coefficients(
    terms: Floats, offsets: Floats, classes: Ints, outcomes: Bools, priors: Priors
) -> tuple[Floats, Floats]:
    """(m,) shared coefficients and (K, m) departures, for (n, m) terms and classes 0 to K − 1.

    The log-odds of an outcome are offset + terms · (shared + departures[class]).
    """
    from scipy.sparse import csr_array
    from scipy.special import expit, log_expit

    members = csr_array((np.ones(len(classes)), (classes, np.arange(len(classes)))))
    class_count, width = members.shape[0], terms.shape[1]
    signs, identity = np.where(outcomes, 1.0, -1.0), np.eye(width)
    same_group = priors.groups[:, None] == priors.groups
    shared, departures = np.zeros(width), np.zeros((class_count, width))
    # The priors start wide: from a narrow start a real effect can stay shrunk for good.
    shared_precision: Floats = np.ones(width)
    precisions = np.ones((class_count, width))
    class_weights = np.ones((class_count, 1))

    def log_odds(shared: Floats, departures: Floats) -> Floats:
        values: Floats = offsets + np.vecdot(terms, (shared + departures)[classes])
        return values

    def loss(shared: Floats, departures: Floats) -> float:
        penalty = shared_precision @ shared**2 + (precisions * departures**2).sum()
        return float(penalty / 2 - log_expit(signs * log_odds(shared, departures)).sum())

    for _ in range(_MAX_STEPS):
        start = log_odds(shared, departures)
        fitted = expit(start)
        gradients = members @ (terms * (outcomes - fitted)[:, None])
        weighted = terms * (fitted * (1 - fitted))[:, None]
        grams = np.stack([members @ (weighted * term[:, None]) for term in terms.T], axis=1)

        # Classes meet only in the shared coefficients, so each one's block is eliminated alone.
        inverses = np.linalg.inv(grams + precisions[:, None] * identity)
        couplings = inverses @ grams
        own_steps = (inverses @ (gradients - precisions * departures)[..., None])[..., 0]
        covariance = np.linalg.inv(
            (precisions[..., None] * couplings).sum(axis=0) + shared_precision * identity
        )
        left = (gradients - (grams @ own_steps[..., None])[..., 0]).sum(axis=0)
        shared_step = covariance @ (left - shared_precision * shared)
        steps = own_steps - couplings @ shared_step

        before = loss(shared, departures)
        for _ in range(_MAX_HALVINGS):
            if loss(shared + shared_step, departures + steps) <= before:
                break
            shared_step, steps = shared_step / 2, steps / 2
        shared, departures = shared + shared_step, departures + steps
        if np.abs(log_odds(shared, departures) - start).max() < _LOG_ODDS_TOLERANCE:
            break

        variances = inverses.diagonal(axis1=1, axis2=2) + np.vecdot(
            couplings @ covariance, couplings
        )
        measured = 1 - shared_precision * covariance.diagonal()
        shared_precision = _precision(shared**2, measured, priors.shared, same_group)
        measured = 1 - precisions * variances
        squares = class_weights * departures**2
        precision = _precision(squares.sum(0), measured.sum(0), priors.departure, same_group)
        class_weights = (_DEGREES_OF_FREEDOM + measured.sum(axis=1, keepdims=True)) / (
            _DEGREES_OF_FREEDOM + (precision * departures**2).sum(axis=1, keepdims=True)
        )
        precisions = class_weights * precision
    return shared, departures


def _precision(squares: Floats, measured: Floats, guesses: Floats, same_group: Bools) -> Floats:
    """`measured` is how many coefficients' worth of each term the rows determine."""
    precision: Floats = (same_group @ measured + _GUESS_WEIGHT) / (
        same_group @ squares + _GUESS_WEIGHT * guesses**2
    )
    return precision
