"""A model's verdict in plain words, for the status page and the terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from cautious_monitor.drift.verdict import DriftState
from cautious_monitor.refitting.progress import RefitState
from cautious_monitor.serving.status import ModelStatus
from cautious_monitor.windows.figures import Figures

_NAMED_SEGMENTS = 3
_MANY_REFUSED = 0.01


class Level(StrEnum):
    HEALTHY = "healthy"
    UNKNOWN = "unknown"
    WARNING = "warning"
    ALARM = "alarm"


@dataclass(frozen=True)
class Assessment:
    level: Level
    headline: str
    findings: tuple[str, ...]
    advice: str | None = None


def assess(status: ModelStatus) -> Assessment:
    """The worst trouble gives the headline and the advice, and all are among the findings."""
    troubles = [*_faults(status), *_drifts(status), *_silences(status)]
    refusals = _refusals(status)
    if not troubles:
        return Assessment(Level.HEALTHY, "Healthy", (*_reassurance(status), *refusals))
    findings = [finding for trouble in troubles for finding in trouble.findings]
    worst = troubles[0]
    return Assessment(worst.level, worst.headline, (*findings, *refusals), worst.advice)


def _faults(status: ModelStatus) -> Iterator[Assessment]:
    if error := status.snapshot.journal.error:
        yield Assessment(
            Level.ALARM,
            "Records cannot be stored",
            (f"The last write failed: {error}.",),
            "Make room on the journal's disk. Nothing that was acknowledged is lost.",
        )
    if not status.ready:
        has_scorer = any(scorer.place for scorer in status.scorers)
        stale = f"These figures are {status.snapshot_age_seconds:.0f} s old."
        yield Assessment(
            Level.ALARM,
            "The monitor is not ready",
            (stale if has_scorer else "No scorer is running, so records have to wait.",),
            "An actor that died comes back by itself. If this lasts, read the monitor's log.",
        )


def _drifts(status: ModelStatus) -> Iterator[Assessment]:
    view = status.snapshot.view
    firing = {test for test, verdict in view.drift.items() if verdict.state == DriftState.FIRING}
    if "ood" in firing:
        yield Assessment(
            Level.ALARM,
            "Inputs are unlike the reference",
            (_ood_share(status),),
            _refit_advice(status)
            or "Do not act on answers with a high OoD probability. Review the unusual records: "
            "fix their source if they are junk, or label them and refit if they are normal now.",
        )
    if "calibration" in firing:
        ecaue, reference = view.drift["calibration"].statistic, status.bundle["reference"]["ecaue"]
        figure = f": ECauE is {ecaue:.3f}, against the reference's {reference:.3f}" if ecaue else ""
        yield Assessment(
            Level.ALARM,
            "Confidence is no longer honest",
            (f"Recent labels contradict the confidence{figure}.",),
            _refit_advice(status) or "Check that the labels are right, then refit.",
        )
    if "shift" in firing:
        yield Assessment(
            Level.WARNING,
            "The traffic has changed",
            ("The mean embedding or the class mix has moved from the reference's.",),
            _refit_advice(status)
            or "Look for a class that has vanished or an input that repeats. If the change is "
            "meant, label some records and refit.",
        )
    names = [n for n, segment in view.segments.items() if segment.drift.state == DriftState.FIRING]
    if names:
        more = len(names) - _NAMED_SEGMENTS
        listed = ", ".join(f"“{name}”" for name in sorted(names)[:_NAMED_SEGMENTS])
        listed += f" and {more} more" if more > 0 else ""
        yield Assessment(
            Level.WARNING,
            "A segment is drifting" if len(names) == 1 else f"{len(names)} segments are drifting",
            (f"Unfamiliar inputs are arriving in {listed}.",),
            "Find out what has changed at the source of those records.",
        )


def _silences(status: ModelStatus) -> Iterator[Assessment]:
    window, recent = _shortest_window(status)
    if status.snapshot.view.drift["ood"].state != DriftState.TOO_FEW_RECORDS:
        return
    if not status.snapshot.counters.records:
        yield Assessment(
            Level.UNKNOWN,
            "Waiting for the first record",
            ("Nothing has been scored, so nothing is known yet.",),
            "Post a prediction, or send a file of them with cautious-monitor replay.",
        )
    elif not recent.records:
        yield Assessment(
            Level.UNKNOWN,
            "No recent traffic",
            (f"No record from the last {window} has arrived, so the model is not being judged.",),
            "Check that the service still sends its predictions here, with current timestamps.",
        )
    else:
        count = _counted(recent.records, "record")
        finding = f"The last {window} had {count}, too few of them for this bundle's drift tests."
        yield Assessment(Level.UNKNOWN, "Too few records to judge", (finding,))


def _reassurance(status: ModelStatus) -> Iterator[str]:
    window, recent = _shortest_window(status)
    yield f"No drift test fires, with {_counted(recent.records, 'record')} in the last {window}."
    if status.snapshot.view.drift["calibration"].state == DriftState.QUIET:
        yield "Recent labels bear out the model's confidence."
    else:
        yield "There are too few recent labels to check accuracy on familiar inputs."


def _refusals(status: ModelStatus) -> tuple[str, ...]:
    counters = status.snapshot.counters
    refused = counters.rejected_records
    if (count := sum(refused.values())) <= _MANY_REFUSED * counters.records:
        return ()
    reason = max(refused, key=refused.__getitem__)
    return (f"Refused so far: {_counted(count, 'record')}, most often for the {reason}.",)


def _ood_share(status: ModelStatus) -> str:
    window, recent = _shortest_window(status)
    if not recent.ood_fraction_low:  # a burst is lost among the window's other records
        return "A run of out-of-distribution records has just arrived."
    return (
        f"About {recent.ood_fraction:.0%} of the {_counted(recent.records, 'record')} "
        f"in the last {window} are out of distribution."
    )


def _refit_advice(status: ModelStatus) -> str | None:
    needed = _counted(status.refit.labels_needed, "more label")
    return {
        RefitState.WAITING_FOR_LABELS: f"A refit needs {needed}. Review the unusual records: fix "
        "their source if they are junk, or label them if they are the new normal.",
        RefitState.FITTING: "A refit is running. The old bundle serves until a new one is proven.",
        RefitState.WAITING_FOR_APPROVAL: "A new bundle has passed its checks. Approve it to serve.",
    }.get(status.refit.state)


def _shortest_window(status: ModelStatus) -> tuple[str, Figures]:
    return next(iter(status.snapshot.view.windows.items()))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
