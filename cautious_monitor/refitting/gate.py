"""Whether a candidate may serve, judged on records that it has not seen."""

import math
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.calibration_error import cell_index
from cautious_monitor.scoring.scores import Scores

_Z = 2.33  # one-sided, 99%
_RESAMPLES = 400
# A smaller share of the noise would take more labels to prove than a refit asks for.
_PROMISING = 0.2
_FLAGGED_TOLERANCE = 0.02
_CAUGHT_TOLERANCE = 0.1
# Labels that are no better than chance must fail all but always, however often they are tried.
_CHANCE_Z = 4
_MIN_AGREEMENT_KEPT = 0.5


@dataclass(frozen=True)
class Check:
    passed: bool
    finding: str
    figures: dict[str, float]
    promising: bool = False
    """It failed only for want of records."""


@dataclass(frozen=True)
class Answers:
    scores: Scores
    dataset: Dataset

    @classmethod
    def of(cls, bundle: Bundle, dataset: Dataset) -> "Answers":
        dataset = dataset.scored_by(bundle.head)
        ids = np.empty(len(dataset), object)
        return cls(bundle.score_inferences(dataset.inferences, ids), dataset)

    def flagged(self, alpha: float) -> Bools:
        """By the empirical p-value, which keeps its promise for `x2` too."""
        return self.scores.empirical_p_value < alpha

    def ecaues(self, weights: Floats) -> Floats:
        """One for each row of (resamples, n) weights."""
        scores, truth = self.scores, self.dataset.truth
        targets = np.where(truth.ood, scores.ignorance, self.dataset.correct)
        _, cells = np.unique(
            cell_index(scores.confidence, scores.ood_probability), return_inverse=True
        )
        gaps = np.eye(cells.max() + 1)[cells] * (targets - scores.cautious_confidence)[:, None]
        errors: Floats = np.abs(weights @ gaps).sum(axis=1) / len(scores)
        return errors


def ecaue_falls(serving: Answers, candidate: Answers) -> Check:
    """By more than the noise of a paired bootstrap."""
    count = len(serving.scores)
    resamples = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    weights = np.vstack([np.ones(count), resamples])
    before, after = serving.ecaues(weights), candidate.ecaues(weights)
    gain, noise = before[0] - after[0], _Z * float(np.std(before[1:] - after[1:]))
    finding = f"ECauE goes from {before[0]:.3f} to {after[0]:.3f} on {count:,} held-out records"
    if gain <= noise:
        finding += f", which is not better by more than the noise of {noise:.3f}"
    figures = {"ecaue_before": before[0], "ecaue_after": after[0], "ecaue_noise": noise}
    return Check(gain > noise, finding, figures, promising=gain > _PROMISING * noise)


def fewer_are_flagged(serving: Answers, candidate: Answers, alpha: float) -> Check:
    """Stands in for ECauE when only g changes and nobody has said what was right."""
    before, after = serving.flagged(alpha), candidate.flagged(alpha)
    gain, noise = int(before.sum() - after.sum()), _Z * math.sqrt((before != after).sum())
    finding = f"the flagged share goes from {before.mean():.1%} to {after.mean():.1%}"
    if gain <= noise:
        finding += ", which is not better by more than noise"
    return Check(gain > noise, finding, {}, promising=gain > _PROMISING * noise)


def flagged_near_alpha(serving: Answers, candidate: Answers, alpha: float, share: float) -> Check:
    """Held-out records like a `share` of the traffic may have all of its flags, but no more."""
    flagged, count = float(candidate.flagged(alpha).mean()), len(candidate.scores)
    most = min(alpha / share, 1)
    noise = _Z * math.sqrt(most * (1 - most) / count)
    passed = alpha - noise - _FLAGGED_TOLERANCE <= flagged <= most + noise + _FLAGGED_TOLERANCE
    finding = f"{flagged:.1%} of held-out records are flagged, and alpha is {alpha:.1%}"
    figures = {"flagged_before": float(serving.flagged(alpha).mean()), "flagged_after": flagged}
    return Check(passed, finding, figures, promising=True)


def ood_still_caught(serving: Answers, candidate: Answers, alpha: float) -> Check:
    if len(serving.scores) == 0:
        return Check(True, "no record is known to be OoD, so that was not checked", {})
    before, after = (float(answers.flagged(alpha).mean()) for answers in (serving, candidate))
    finding = f"{after:.0%} of known OoD records are caught, against {before:.0%} before"
    figures = {"ood_caught_before": before, "ood_caught_after": after}
    return Check(after >= before - _CAUGHT_TOLERANCE, finding, figures)


def labels_make_sense(recent: Dataset, reference: Dataset, look_new: bool) -> Check:
    """Wrong labels would fool the other checks too, since the held-out records share them."""
    recent = recent.take(recent.truth.labels >= 0)
    reference = reference.take(reference.truth.labels >= 0)
    if len(recent) == 0 or len(reference) == 0:
        return Check(True, "the labels name no classes, so they were not checked", {})
    if len(np.unique(recent.truth.labels)) == 1 < len(np.unique(reference.truth.labels)):
        return Check(False, "every label names the same class", {})
    kappa, noise = _agreement(recent.truth.labels, recent.inferences.predictions)
    usual, usual_noise = _agreement(reference.truth.labels, reference.inferences.predictions)
    # On inputs that look as they always did, a model does not lose half of its skill.
    least = _CHANCE_Z * noise if look_new else max(_CHANCE_Z * noise, _MIN_AGREEMENT_KEPT * usual)
    skilled = usual > _CHANCE_Z * usual_noise
    finding = (
        f"the labels agree with the predictions at kappa {kappa:.2f}, against {usual:.2f} usually"
    )
    if skilled and kappa < least:
        return Check(
            False, f"{finding}; they may be wrong or joined to the wrong ids", {"kappa": kappa}
        )
    return Check(True, finding, {"kappa": kappa})


def _agreement(labels: Ints, predictions: Ints) -> tuple[float, float]:
    """Cohen's kappa, and its standard error if the two are unrelated."""
    classes = int(max(labels.max(), predictions.max())) + 1
    shares = (
        np.bincount(column, minlength=classes) / len(labels) for column in (labels, predictions)
    )
    chance = min(float(np.dot(*shares)), 1 - 1e-9)
    kappa = (float(np.mean(labels == predictions)) - chance) / (1 - chance)
    return kappa, math.sqrt(chance / ((1 - chance) * len(labels)))
