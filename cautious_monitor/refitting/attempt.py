"""One refit, from the journal to a shelved candidate or the reason that there is none."""

from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from cautious_monitor.config import RefitSettings
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.journal.folder import ModelFolder
from cautious_monitor.journal.reader import Reader
from cautious_monitor.refitting import gate
from cautious_monitor.refitting.candidate import fit_candidate, recent_share
from cautious_monitor.refitting.gate import Answers, Check
from cautious_monitor.refitting.material import Material, drift_onset, gather
from cautious_monitor.scoring.bundle import Bundle

_HELD_OUT_EVERY = 3
# An undecided gate asks for half as many labels again, up to this multiple of the minimum.
_MORE_LABELS = 1.5
_MOST_LABELS = 6


@dataclass(frozen=True)
class Attempt:
    reason: str
    vouched: int
    version: str | None = None
    """The candidate on the shelf, if it passed the gate."""
    labels_wanted: int = 0
    """With this many vouched-for records in all, the gate may be able to decide."""
    data: dict[str, int] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)


def count_vouched(
    folder: ModelFolder, version: str, settings: RefitSettings, accept_unlabelled: bool
) -> int:
    return len(_gather(folder, folder.bundle(version), settings, accept_unlabelled).vouched)


def attempt_refit(
    folder: ModelFolder, version: str, settings: RefitSettings, accept_unlabelled: bool
) -> Attempt:
    serving = folder.bundle(version)
    material = _gather(folder, serving, settings, accept_unlabelled)
    candidate, attempt = judge(serving, material, settings, accept_unlabelled)
    if candidate is None:
        return attempt
    folder.shelve(candidate)
    return replace(attempt, version=candidate.version)


def judge(
    serving: Bundle, material: Material, settings: RefitSettings, accept_unlabelled: bool = False
) -> tuple[Bundle | None, Attempt]:
    """The candidate if it passed the gate, and the findings either way."""
    vouched, alpha = material.vouched, serving.settings.alpha
    if len(vouched) < settings.min_labels:  # they were replaced, or forgotten, since the count
        return None, Attempt("", len(vouched), labels_wanted=settings.min_labels)
    teaching = vouched.truth.labels >= 0 if serving.head else vouched.truth.judged
    g_alone = accept_unlabelled or bool(teaching.sum() < settings.min_labels)
    recent = (vouched if g_alone else vouched.take(teaching)).scored_by(serving.head)
    held_out = np.random.default_rng(0).permutation(len(recent)) % _HELD_OUT_EVERY == 0
    training, trial = recent.take(~held_out), recent.take(held_out)
    kept = Dataset.of_kept(serving.reference)
    known_ood = Dataset.concatenate(
        [material.ood.scored_by(serving.head), kept.take(kept.truth.ood)]
    )

    p_values = Answers.of(serving, recent).scores.empirical_p_value
    share = recent_share(p_values, material.traffic_p_values)
    candidate = fit_candidate(
        serving, training, known_ood, share, settings.max_reference_rows, g_alone=g_alone
    )

    def both(dataset: Dataset) -> tuple[Answers, Answers]:
        return Answers.of(serving, dataset), Answers.of(candidate, dataset)

    if g_alone:
        checks = [gate.fewer_are_flagged(*both(trial), alpha)]
    else:
        # A new head may be right about inputs on which the old one only guesses.
        labelled = trial.scored_by(candidate.head) if serving.head else recent
        look_new = drift_onset(p_values) is not None
        checks = [gate.labels_make_sense(labelled, kept, look_new), gate.ecaue_falls(*both(trial))]
    checks += [
        gate.flagged_near_alpha(*both(trial), alpha, share),
        gate.ood_still_caught(*both(known_ood), alpha),
    ]
    attempt = Attempt(
        reason=_reason(checks),
        vouched=len(vouched),
        data={
            "recent_records": len(training),
            "held_out_records": len(trial),
            "known_ood_records": len(known_ood),
            "reference_records": candidate.figures["rows"],
        },
        figures={name: float(value) for check in checks for name, value in check.figures.items()},
    )
    if all(check.passed for check in checks):
        return candidate, attempt
    hopeful = material.drifted and all(check.passed or check.promising for check in checks)
    wanted = round(_MORE_LABELS * len(vouched))
    if hopeful and wanted <= min(_MOST_LABELS * settings.min_labels, _most_recent(settings)):
        return None, replace(attempt, labels_wanted=wanted)
    return None, attempt


def _reason(checks: list[Check]) -> str:
    failed = [check for check in checks if not check.passed]
    return "; ".join(check.finding for check in failed or checks[-3:])


def _gather(
    folder: ModelFolder, serving: Bundle, settings: RefitSettings, accept_unlabelled: bool
) -> Material:
    with closing(Reader(folder.journal)) as reader:
        return gather(reader, serving, _most_recent(settings), accept_unlabelled)


def _most_recent(settings: RefitSettings) -> int:
    return max(settings.max_reference_rows // 4, settings.min_labels)
