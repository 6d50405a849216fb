"""Whether a candidate may serve, judged on records that it has not seen."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Columnar, Floats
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
CHANCE_Z = 4
_MIN_AGREEMENT_KEPT = 0.5


@dataclass(frozen=True)
class Check:
    passed: bool
    finding: str
    figures: dict[str, float]
    promising: bool = False
    """It failed only for want of records."""
    is_quoted: bool = True
    """Whether its finding is worth giving when all checks pass."""


@dataclass(frozen=True)
class Answers(Columnar):
    scores: Scores
    dataset: Dataset

    @classmethod
    def of(cls, bundle: Bundle, dataset: Dataset) -> "Answers":
        dataset = dataset.scored_by(bundle.head, bundle.settings)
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


def ecaue_no_worse(serving: Answers, candidate: Answers) -> Check:
    """The candidate itself, on its own held-out records, beside what its twins have shown."""
    everyone = np.ones((1, len(serving)))
    (before,), (after,) = serving.ecaues(everyone), candidate.ecaues(everyone)
    finding = f"ECauE goes from {before:.3f} to {after:.3f} on the candidate's own held-out records"
    return Check(after < before, finding, {}, promising=True, is_quoted=False)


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
    # `x2` serves a g that ignores the empirical p-value, and must at least not get worse.
    before, after = (float((a.scores.ood_probability > 0).mean()) for a in (serving, candidate))
    if passed and after > max(before, flagged) + _FLAGGED_TOLERANCE:
        return Check(False, f"{after:.1%} of held-out records get g > 0, against {before:.1%}", {})
    figures = {"flagged_before": float(serving.flagged(alpha).mean()), "flagged_after": flagged}
    return Check(passed, finding, figures, promising=True)


def ood_still_caught(kinds: Iterable[tuple[Answers, Answers]], alpha: float) -> Check:
    """Each kind by itself, or many old OoD records would hide the loss of a few recent ones."""
    shares = [
        (float(serving.flagged(alpha).mean()), float(candidate.flagged(alpha).mean()))
        for serving, candidate in kinds
        if len(serving.scores)
    ]
    if not shares:
        return Check(True, "no record is known to be OoD, so that was not checked", {})
    before, after = max(shares, key=lambda pair: pair[0] - pair[1])
    finding = f"{after:.0%} of known OoD records are caught, against {before:.0%} before"
    figures = {"ood_caught_before": before, "ood_caught_after": after}
    return Check(after >= before - _CAUGHT_TOLERANCE, finding, figures)


def certifies_budget(candidate: Bundle, max_error: float) -> Check:
    """Or its promotion would send every record for review."""
    curve, budget = candidate.risk_curve, f"the error budget of {max_error * 100:g}%"
    automated = curve.certify(max_error).automated if curve else 0.0
    finding = f"{automated:.0%} can be automated within {budget}"
    if not automated:
        finding = f"the new reference cannot certify {budget}"
    return Check(automated > 0, finding, {"automated": automated}, promising=True)


def labels_make_sense(
    recent: Dataset, reference: Dataset, class_count: int, look_new: bool
) -> Check:
    """Wrong labels would fool the other checks too, since the held-out records share them."""
    reference = reference.take(reference.truth.judged & ~reference.truth.ood)
    labels = recent.truth.labels
    if (
        len(np.unique(labels)) == 1 < len(np.unique(reference.inferences.predictions))
        and labels[0] >= 0
    ):
        return Check(False, "every label names the same class", {})
    kappa, noise = agreement(recent, class_count)
    usual, usual_noise = agreement(reference, class_count)
    if usual <= CHANCE_Z * usual_noise:  # the model itself only guesses
        least = usual - CHANCE_Z * (noise + usual_noise)
    elif look_new:
        least = CHANCE_Z * noise
    else:  # on inputs that look as they always did, a model does not lose half of its skill
        least = max(CHANCE_Z * noise, _MIN_AGREEMENT_KEPT * usual)
    finding = (
        f"the labels agree with the predictions at kappa {kappa:.2f}, against {usual:.2f} usually"
    )
    if kappa < least:
        finding += "; they may be wrong, joined to the wrong ids, or about OoD records"
    return Check(kappa >= least, finding, {"kappa": kappa}, is_quoted=False)


def agreement(judged: Dataset, class_count: int) -> tuple[float, float]:
    """Cohen's kappa, and its standard error if the predictions are guesses."""
    labels, inferences = judged.truth.labels, judged.inferences
    if (labels >= 0).all():
        classes, codes = np.unique([labels, inferences.predictions], return_inverse=True)
        shares = (
            np.bincount(row, minlength=len(classes)) / len(row) for row in codes.reshape(2, -1)
        )
        chance = float(np.dot(*shares))
    else:  # `correct` does not say how common each class is
        chance = float(
            np.mean(1 / np.where(inferences.class_counts, inferences.class_counts, class_count))
        )
    chance = min(chance, 1 - 1e-9)
    kappa = (float(judged.correct.mean()) - chance) / (1 - chance)
    return kappa, math.sqrt(chance / ((1 - chance) * len(judged)))
