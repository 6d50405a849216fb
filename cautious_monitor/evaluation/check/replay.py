"""Replays records through the server's scorer, aggregator and evaluator, on their own times."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.registry import TESTS
from cautious_monitor.drift.verdict import Verdict
from cautious_monitor.evaluation.check.episodes import Episode, Moment, Track
from cautious_monitor.evaluation.check.ordering import FileRecords, TimeOrder
from cautious_monitor.fitting.progress import Progress, no_progress
from cautious_monitor.records import Labels
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.store import TransientStore
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW, Buckets
from cautious_monitor.windows.figures import Figures
from cautious_monitor.windows.sliding import Windows

STEP_RECORDS = 100
"""The most records that arrive together. The tests are read after each such step."""
# In sparse traffic a step waits for a few records, or every record would cost a transaction.
_SPARSE_STEP_RECORDS = 20
_SPARSE_STEP_SECONDS = 3600
_STEPS_PER_TICK = 50
# Records without times are spaced so that the shortest window holds this many.
_UNTIMED_WINDOW_RECORDS = 1000
# A repeat is recognised among this many records, which bounds the memory of the id index.
_REMEMBERED_RECORDS = 1_000_000


@dataclass(frozen=True)
class Stretch:
    """A part of the input, for charts."""

    middle: Moment
    figures: Figures


@dataclass(frozen=True)
class Replayed:
    span: tuple[float, float] | None
    """The earliest and latest time, unless no record has one."""
    figures: Figures
    """Of the whole input."""
    stretches: list[Stretch]
    tests: dict[str, Track]
    segments: dict[str, Track]
    """Those on which the `ood` test fired."""
    repeated: int


def replay(
    bundle: Bundle, order: TimeOrder, settings: ModelSettings, progress: Progress = no_progress
) -> Replayed:
    clock = _Clock(order, settings)
    whole = Buckets([_whole_seconds(clock.last - clock.first, order.count)], {})
    windows = Windows(whole)
    # Evidence that is too thin in every sliding window may still add up over the whole input.
    whole_tests = [kind(Context(bundle.profile, settings.drift, whole)) for kind in TESTS]

    store, scorer = TransientStore(spill=True), Scorer(bundle)
    store.prepare(bundle)
    state = ModelState(store, _for_replay(settings), bundle.version, [windows, *whole_tests])
    tests: dict[str, Track] = {}
    segments: dict[str, Track] = {}
    table, done = None, 0
    with closing(state):
        for number, step in enumerate(clock.steps()):
            times, done = step.records.timestamps, done + len(step)
            if number % _STEPS_PER_TICK == 0:
                progress("Testing", done, order.count)
                _, table = state.tick(float(times[0]))
            now = float(times[-1])
            _, table = state.add_records(scorer.score(step.records, table), now)
            if len(labels := _labels_of(step)):
                state.add_labels(labels, 0, now)
            by_test, by_segment = state.verdicts(now)
            moment = clock.moment(done, now)
            _follow(tests, by_test, moment)
            _follow(segments, {name: v for name, v in by_segment.items() if v.firing}, moment)
        repeated = state.snapshot(clock.last).counters.repeated_records

    everything = Episode(clock.moment(1, clock.first), clock.moment(done, clock.last))
    for test in whole_tests:
        track, verdict = tests[test.name], test.verdict(clock.last)
        if not track.episodes:
            track.add(verdict, everything.end)
            track.episodes = [everything] if verdict.firing else []

    (seconds,), stretches, before = whole.window_seconds, [], 0
    for point in windows.history(seconds, bundle.profile, clock.last):
        end = min(point.time + seconds / BUCKETS_PER_WINDOW, clock.last)
        time = (max(point.time, clock.first) + end) / 2
        middle = clock.moment(before + point.figures.records // 2, time)
        stretches.append(Stretch(middle, point.figures))
        before += point.figures.records
    figures = windows.view(seconds, bundle.profile, {}, clock.last).figures
    return Replayed(order.span, figures, stretches, tests, segments, repeated)


class _Clock:
    """The records' own times, or an even pace if they have none."""

    def __init__(self, order: TimeOrder, settings: ModelSettings) -> None:
        self._order = order
        lengths = list(settings.windows.seconds.values())
        self._shortest = lengths[0]
        # The `ood` test ignores a record that is older than the longest window when it arrives.
        self._sparse_seconds = min(_SPARSE_STEP_SECONDS, lengths[-1] / 2)
        self._pace = self._shortest / _UNTIMED_WINDOW_RECORDS
        self.first, self.last = order.span or (0.0, (order.count - 1) * self._pace)

    def moment(self, records: int, time: float) -> Moment:
        return Moment(records, time if self._order.span else None)

    def steps(self) -> Iterator[FileRecords]:
        done = 0
        for part in self._order:
            if self._order.span is None:
                times = (done + np.arange(len(part))) * self._pace
                part = replace(part, records=replace(part.records, timestamps=times))
            done, start = done + len(part), 0
            while start < len(part):
                end = start + self._step_records(part.records.timestamps[start:])
                yield part.take(np.arange(start, end))
                start = end

    def _step_records(self, times: np.ndarray) -> int:
        limits = times[0] + np.array([self._shortest / 2, self._sparse_seconds])
        dense, sparse = times.searchsorted(limits, side="right").tolist()
        return int(min(STEP_RECORDS, max(dense, min(sparse, _SPARSE_STEP_RECORDS))))


def _whole_seconds(span_seconds: float, records: int) -> int:
    """A window that holds the whole input, in buckets that have enough records to chart."""
    buckets = min(BUCKETS_PER_WINDOW - 2, max(1, records // STEP_RECORDS))
    return math.ceil((span_seconds + 1) / buckets) * BUCKETS_PER_WINDOW


def _for_replay(settings: ModelSettings) -> ModelSettings:
    limits = {"max_payload_bytes": 0, "max_records": _REMEMBERED_RECORDS}
    return settings.model_copy(update={"journal": settings.journal.model_copy(update=limits)})


def _labels_of(step: FileRecords) -> Labels:
    records = step.records
    assert records.truth is not None
    labels = Labels(records.positions, records.ids, records.truth, step.selected)
    return labels.take(records.truth.given)


def _follow(tracks: dict[str, Track], verdicts: dict[str, Verdict], moment: Moment) -> None:
    for name, verdict in verdicts.items():
        tracks.setdefault(name, Track(verdict)).add(verdict, moment)
