"""A model's verdict in plain words, for the status page and the terminal."""

from collections.abc import Collection, Iterator

from cautious_monitor.drift.protocol import Recent
from cautious_monitor.drift.registry import TESTS
from cautious_monitor.drift.verdict import Assessment, DriftState, Level, counted
from cautious_monitor.refitting.progress import RefitState
from cautious_monitor.serving.status import ModelStatus
from cautious_monitor.windows.figures import Figures

_NAMED_SEGMENTS = 3
_MANY_REFUSED = 0.01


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
        cause = f": {status.trouble}" if status.trouble else ""
        absent = f"No scorer is running, so records have to wait{cause}."
        yield Assessment(
            Level.ALARM,
            "The monitor is not ready",
            (stale if has_scorer else absent,),
            "An actor that died comes back by itself. If this lasts, read the monitor's log.",
        )


def _drifts(status: ModelStatus) -> Iterator[Assessment]:
    snapshot = status.snapshot
    recent = Recent(*_shortest_window(status), status.bundle["reference"]["ecaue"])
    for test in sorted(TESTS, key=lambda test: -test.level.severity):
        if (verdict := snapshot.drift[test.name]).firing:
            advice = _refit_advice(status) or test.advice
            yield Assessment(test.level, test.headline, (test.finding(verdict, recent),), advice)
    if names := [name for name, segment in snapshot.segments.items() if segment.drift.firing]:
        yield drifting_segments(names)


def drifting_segments(names: Collection[str]) -> Assessment:
    more = len(names) - _NAMED_SEGMENTS
    listed = ", ".join(f"“{name}”" for name in sorted(names)[:_NAMED_SEGMENTS])
    listed += f" and {more} more" if more > 0 else ""
    return Assessment(
        Level.WARNING,
        "A segment is drifting" if len(names) == 1 else f"{len(names)} segments are drifting",
        (f"Unfamiliar inputs are arriving in {listed}.",),
        "Find out what has changed at the source of those records.",
    )


def _silences(status: ModelStatus) -> Iterator[Assessment]:
    window, recent = _shortest_window(status)
    if status.snapshot.drift["ood"].state != DriftState.TOO_FEW_RECORDS:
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
        count = counted(recent.records, "record")
        finding = f"The last {window} had {count}, too few of them for this bundle's drift tests."
        yield Assessment(Level.UNKNOWN, "Too few records to judge", (finding,))


def _reassurance(status: ModelStatus) -> Iterator[str]:
    window, recent = _shortest_window(status)
    yield f"No drift test fires, with {counted(recent.records, 'record')} in the last {window}."
    if status.snapshot.drift["calibration"].state == DriftState.QUIET:
        yield "Recent labels bear out the model's confidence."
    else:
        yield "There are too few recent labels to check accuracy on familiar inputs."


def _refusals(status: ModelStatus) -> tuple[str, ...]:
    counters = status.snapshot.counters
    refused = counters.rejected_records
    if (count := sum(refused.values())) <= _MANY_REFUSED * counters.records:
        return ()
    reason = max(refused, key=refused.__getitem__)
    return (f"Refused so far: {counted(count, 'record')}, most often for the {reason}.",)


def _refit_advice(status: ModelStatus) -> str | None:
    needed = counted(status.refit.labels_needed, "more label")
    return {
        RefitState.WAITING_FOR_LABELS: f"A refit needs {needed}. Review the unusual records: fix "
        "their source if they are junk, or label them if they are the new normal.",
        RefitState.FITTING: "A refit is running. The old bundle serves until a new one is proven.",
        RefitState.WAITING_FOR_APPROVAL: "A new bundle has passed its checks. Approve it to serve.",
    }.get(status.refit.state)


def _shortest_window(status: ModelStatus) -> tuple[str, Figures]:
    return next(iter(status.snapshot.windows.items()))
