"""How the model answered the labels that a refit learns from, for the `performance` test."""

import math
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.refitting.gate import Answers
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.confusion import Confusion
from cautious_monitor.scoring.decisions import STRATA, Stratum
from cautious_monitor.scoring.p_values import ood_probability
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.storage.reader import Reader
from cautious_monitor.windows.strata import fair_weights

_TRAFFIC_RECORDS = 1000
_Z = 3
_CONFIDENCE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Split:
    """How an error budget divides the latest traffic."""

    threshold: float
    share_above: float


def budget_split(reader: Reader, serving: Bundle) -> Split | None:
    """From the records, since the budget need not be the bundle's own."""
    scores = reader.latest(_TRAFFIC_RECORDS, _TRAFFIC_RECORDS, serving.version).scores
    if not (certified := scores.decisions.certified).any():
        return None
    chances = _chances_right(scores, serving)
    threshold = float(chances[certified].min())
    return Split(threshold, float((chances >= threshold).mean()))


def outcomes(before: Answers, after: Answers, serving: Bundle, split: Split | None) -> Confusion:
    """`after` is by fits that never saw the record, so a new head gets credit for what it mends."""
    truth, predictions = after.dataset.truth, after.dataset.inferences.predictions
    weights = None
    if split and truth.judged.any():
        above = _chances_right(before.scores, serving) >= split.threshold
        weights = _weights(before, above, split.share_above)
    return Confusion.of(truth, predictions, serving.expected.class_count, weights)


def _weights(before: Answers, above: Bools, share_above: float) -> Floats:
    """Under a budget people label what is sent for review, which is where the errors are."""
    judged, traffic = before.dataset.truth.judged, np.zeros(STRATA)
    traffic[[Stratum.ACCEPTED, Stratum.DOUBTFUL]] = share_above, 1 - share_above
    strata = np.where(above, Stratum.ACCEPTED, Stratum.DOUBTFUL)
    weights = fair_weights(np.bincount(strata, judged, STRATA).astype(float), traffic)[strata]
    if weights.any():
        return weights
    # Reviewed records alone do worse than the baseline anyway. They count if f did not foresee it.
    f, correct = before.scores.confidence[judged], before.dataset.correct[judged]
    noise = _Z * math.sqrt(np.mean(f * (1 - f)) / len(f))
    return np.full(len(judged), float(f.mean() - correct.mean() > noise + _CONFIDENCE_TOLERANCE))


def _chances_right(scores: Scores, serving: Bundle) -> Floats:
    """By the bundle's own g, whichever was served."""
    return scores.confidence * (1 - ood_probability(scores.p_value, serving.settings.alpha))
