"""One refit, from the journal to a stored candidate or the reason that there is none."""

from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np

from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.refitting import first_labels, gate
from cautious_monitor.refitting.candidate import fit_candidate, recent_share
from cautious_monitor.refitting.columns import columns_are_whole
from cautious_monitor.refitting.data import RefitData, Request, drift_onset, gather
from cautious_monitor.refitting.gate import Answers, Check
from cautious_monitor.refitting.outcomes import Split, budget_split, outcomes
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.storage.store import ModelStore

_PARTS = 3
# An undecided gate asks for half as many labels again, up to this multiple of the minimum.
_MORE_LABELS = 1.5
_MOST_LABELS = 6


@dataclass(frozen=True)
class Attempt:
    reason: str
    usable: int
    """How many recent records had been vouched for as in distribution."""
    version: str | None = None
    """The candidate's version in the model's store, if it passed the gate."""
    labels_wanted: int = 0
    """With this many usable records in all, the gate may be able to decide."""
    data: dict[str, int] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)


def count_usable(store: ModelStore, request: Request) -> tuple[int, int, str | None]:
    """How many records a refit could use, the row from which they count, and any warning."""
    data = _gather(store, store.bundle(request.version), request)
    return len(data.usable), data.first_row, data.warning


def attempt_refit(store: ModelStore, request: Request) -> Attempt:
    serving = store.bundle(request.version)
    data = _gather(store, serving, request)
    with store.reading() as reader:
        split = budget_split(reader, serving)
    candidate, attempt = _judge(serving, data, request, split)
    if data.warning:
        attempt = replace(attempt, reason=f"{attempt.reason}; {data.warning}")
    if candidate is None:
        return attempt
    store.add_bundle(candidate)
    return replace(attempt, version=candidate.version)


def _judge(
    serving: Bundle, data: RefitData, request: Request, split: Split | None
) -> tuple[Bundle | None, Attempt]:
    """The candidate if it passed the gate, and the findings either way."""
    settings = request.settings
    usable, alpha = data.usable, serving.settings.alpha
    if len(usable) < settings.min_labels:
        reason = f"there are {len(usable)} recent records, and {settings.min_labels} are needed"
        # An order to trust the traffic must not stay armed for traffic that is yet to come.
        wanted = 0 if request.accept_unlabelled else settings.min_labels
        return None, Attempt(reason, len(usable), labels_wanted=wanted)
    first = first_labels.labels_to_calibrate_on(serving, data, request)
    uncalibrated = not serving.profile.calibrated
    if uncalibrated and first is None and not (data.drifted or request.accept_unlabelled):
        reason = f"{len(data.fair):,} labels say what was right, and are not marked selected"
        wanted = len(usable) + settings.min_labels - len(data.fair)
        wanted = wanted if wanted <= request.max_records else 0
        return None, Attempt(reason, len(usable), labels_wanted=wanted)
    labelled = usable.truth.labels >= 0 if serving.head else usable.truth.judged
    g_alone = request.accept_unlabelled or bool(labelled.sum() < settings.min_labels)
    g_alone |= uncalibrated or first is not None
    recent = (first or (usable if g_alone else usable.take(labelled))).scored_by(
        serving.head, serving.settings
    )
    kept = Dataset.of_kept(serving.reference)
    ood_kinds = data.ood.scored_by(serving.head, serving.settings), kept.take(kept.truth.ood)
    known_ood = Dataset.concatenate(ood_kinds)
    p_values = Answers.of(serving, recent).scores.empirical_p_value
    share = recent_share(p_values, data.traffic_p_values)
    look_new = drift_onset(p_values) is not None
    pooled = first is not None and not look_new

    # The candidate holds out the first part. Its twins hold out the others, so that every record
    # is judged by a fit that never saw it: one part alone is too noisy to decide on.
    parts = np.random.default_rng(0).permutation(len(recent)) % _PARTS
    trials = [recent.take(parts == part) for part in range(_PARTS)]
    base, calibration = serving, None
    if first:
        base, calibration = first_labels.calibrated(serving, Dataset.concatenate(trials))
    fits = [
        fit_candidate(
            base,
            recent.take(parts != part),
            known_ood,
            None if pooled else share,
            settings.max_reference_rows,
            g_alone=g_alone,
        )
        for part in range(_PARTS)
    ]
    candidate, trial = fits[0], trials[0]
    before = Answers.of(serving, Dataset.concatenate(trials))
    after = Answers.concatenate(list(map(Answers.of, fits, trials)))

    def both(dataset: Dataset) -> tuple[Answers, Answers]:
        return Answers.of(serving, dataset), Answers.of(candidate, dataset)

    on_trial = both(trial)

    def sense() -> Check:
        """As the new fits saw them: a new head may be right where the old one only guesses."""
        return gate.labels_make_sense(after.dataset, kept, serving.usual_class_count, look_new)

    if calibration:
        candidate = first_labels.measured(candidate, calibration, after)
        checks = [first_labels.labels_fit_answers(recent, serving.usual_class_count)]
        checks += [] if uncalibrated else [sense()]
    elif g_alone:
        checks = [gate.fewer_are_flagged(before, after, alpha)]
    else:
        checks = [sense(), gate.ecaue_no_worse(*on_trial), gate.ecaue_falls(before, after)]
    checks += [
        gate.flagged_near_alpha(*on_trial, alpha, share),
        gate.ood_still_caught(map(both, ood_kinds), alpha),
    ]
    if serving.profile.table and not request.accept_unlabelled:
        checks.insert(0, columns_are_whole(serving.profile.table, recent.inferences.embeddings))
    if request.max_error is not None:
        checks.append(gate.certifies_budget(candidate, request.max_error))
    attempt = Attempt(
        reason=_reason(checks),
        usable=len(usable),
        data={
            "recent_records": len(recent) - len(trial),
            "held_out_records": len(trial),
            "known_ood_records": len(known_ood),
            "reference_records": candidate.figures["rows"],
        }
        | ({first_labels.FIRST_LABELS: len(first)} if first and uncalibrated else {}),
        figures={name: float(value) for check in checks for name, value in check.figures.items()},
    )
    if all(check.passed for check in checks):
        confusion = outcomes(before, after, serving, split)
        return replace(candidate, confusion=confusion), attempt
    may_wait = (data.drifted or uncalibrated) and not request.accept_unlabelled
    hopeful = may_wait and all(check.passed or check.promising for check in checks)
    wanted = round(_MORE_LABELS * len(usable))
    if hopeful and wanted <= min(_MOST_LABELS * settings.min_labels, request.max_records):
        return None, replace(attempt, labels_wanted=wanted)
    return None, attempt


def _reason(checks: list[Check]) -> str:
    failed = [check for check in checks if not check.passed]
    return "; ".join(check.finding for check in failed or filter(attrgetter("is_quoted"), checks))


def _gather(store: ModelStore, serving: Bundle, request: Request) -> RefitData:
    with store.reading() as reader:
        return gather(reader, serving, request)
