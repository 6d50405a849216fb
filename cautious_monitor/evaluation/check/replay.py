"""Replays records through the server's scorer, aggregator and evaluator, on their own times."""

import math
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from cautious_monitor.aggregation.aggregator import LabelStatus
from cautious_monitor.aggregation.crowd_search import Searching
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.budget.status import BudgetStatus
from cautious_monitor.config import ModelSettings
from cautious_monitor.crowds.crowd import Crowd
from cautious_monitor.drift.budget import BudgetTest
from cautious_monitor.drift.features.features import FeaturesTest
from cautious_monitor.drift.features.figures import TableFigures
from cautious_monitor.drift.harder import HarderTest
from cautious_monitor.drift.ood import OodTest
from cautious_monitor.drift.verdict import Verdict
from cautious_monitor.evaluation.check.by_count import TestsByCount
from cautious_monitor.evaluation.check.columns import WorstChanges
from cautious_monitor.evaluation.check.diagnosis import Diagnosed, InputDiagnostician
from cautious_monitor.evaluation.check.episodes import Moment, Track
from cautious_monitor.evaluation.check.ordering import FileRecords, TimeOrder
from cautious_monitor.evaluation.check.timeline import STEP_RECORDS, Timeline
from cautious_monitor.fitting.progress import Progress, no_progress
from cautious_monitor.records import Labels
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.entries import pack_truths
from cautious_monitor.storage.new_classes import NewClassCounts, NewClasses
from cautious_monitor.storage.store import TransientStore
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW, Buckets
from cautious_monitor.windows.figures import Figures
from cautious_monitor.windows.sliding import Windows
from cautious_monitor.windows.sum_table import SumTable

_STEPS_PER_TICK = 50
_WINDOW_RECORDS = 1000
_SEARCH_RECORDS = 1000
_MAX_CROWDS = 20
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
    """Those whose test fired."""
    repeated: int
    budget: BudgetStatus | None
    """As it stood when it was last broken, or else at the end."""
    crowds: tuple[Crowd, ...]
    """Those found anywhere in the input, the clearest first."""
    new_classes: NewClassCounts
    """Of the whole input."""
    table: TableFigures | None
    """Columns that changed as they were at their worst, and the others over the whole input."""
    diagnosed: Diagnosed
    segments_diagnosed: dict[str, Diagnosed]
    calibrated: bool


def replay(
    bundle: Bundle, order: TimeOrder, settings: ModelSettings, progress: Progress = no_progress
) -> Replayed:
    timeline = Timeline(order, settings.windows)
    whole = Buckets([_whole_seconds(timeline.last - timeline.first, order.count)], SumTable())
    windows = Windows(whole)
    lately = TestsByCount(bundle.profile, settings.drift, _WINDOW_RECORDS)
    # Evidence that is too weak in every window may still add up over the whole input.
    overall = TestsByCount(bundle.profile, settings.drift, 2 * order.count)

    store, scorer = TransientStore(spill=True), Scorer(bundle)
    store.prepare(bundle)
    listeners, searching = (windows, lately, overall), Searching(every_records=_SEARCH_RECORDS)
    state = ModelState(store, _for_replay(settings), bundle.version, listeners, searching)
    found: dict[int, Crowd] = {}
    tests: dict[str, Track] = {}
    segments: dict[str, Track] = {}
    slots: dict[str, int] = {}
    table, done, broken, changes = None, 0, None, WorstChanges()
    new_classes = NewClasses()  # the state's own forgets what is past the horizon
    # On steps this small, more threads would spend their time waiting for each other.
    with closing(state), threadpool_limits(1):
        for number, (now, step) in enumerate(timeline.steps()):
            done += len(step)
            if number % _STEPS_PER_TICK == 0:
                progress("Testing", done, order.count)
                _, table = state.tick(now)
                lately.forget_changes()
            _, table = state.add_records(scorer.score(step.records, table), now)
            if len(labels := _labels_of(step)):
                statuses = state.add_labels(labels, 0, now)
                _count_names(new_classes, labels.take(statuses == LabelStatus.JOINED))
                table = state.table(now)
            if done == order.count:
                state.search_for_crowds(now)
            _follow_crowds(found, state.crowds(now))
            by_test, by_segment = state.verdicts(now)
            moment = timeline.moment(done, now)
            _follow(tests, by_test, moment)
            if FeaturesTest.name in by_test:
                changes.add(by_test[FeaturesTest.name].columns)
            if BudgetTest.name in by_test and by_test[BudgetTest.name].firing:
                broken = state.budget(now)
            _follow(tests, _by_count(lately, tests), moment)
            firing = {name: verdict for name, verdict in by_segment.items() if verdict.firing}
            _follow(segments, firing, moment)
            slots |= {name: state.segment_slot(name) for name in firing}
        repeated = state.snapshot(timeline.last).counters.repeated_records
        budget = broken or state.budget(timeline.last)
        columns = state.whole_table_figures(changes.ranked())

    if features := tests.get(FeaturesTest.name):
        features.strongest = replace(features.strongest, columns=changes.ranked())
    crowds = tuple(sorted(found.values(), key=lambda crowd: -crowd.size))
    first, last = timeline.moment(1, timeline.first), timeline.moment(done, timeline.last)
    for name, verdict in _by_count(overall, tests).items():
        tests[name].add_overall(verdict, first, last)

    (seconds,), stretches, before = whole.window_seconds, [], 0
    for point in windows.history(seconds, bundle.profile, timeline.last):
        end = min(point.time + seconds / BUCKETS_PER_WINDOW, timeline.last)
        time = (max(point.time, timeline.first) + end) / 2
        middle = timeline.moment(before + point.figures.records // 2, time)
        stretches.append(Stretch(middle, point.figures))
        before += point.figures.records
    figures = windows.view(seconds, bundle.profile, {}, timeline.last).figures
    diagnose = InputDiagnostician(bundle, windows.span(seconds, timeline.last), timeline)
    return Replayed(
        span=order.span,
        figures=figures,
        stretches=stretches,
        tests=tests,
        segments=segments,
        repeated=repeated,
        budget=budget,
        crowds=crowds,
        new_classes=new_classes.counts(bundle.class_names),
        table=columns,
        diagnosed=diagnose.of_model(tests, crowds),
        segments_diagnosed={n: diagnose.of_segment(t, slots[n]) for n, t in segments.items()},
        calibrated=bundle.profile.calibrated,
    )


def _by_count(by_count: TestsByCount, tests: dict[str, Track]) -> dict[str, Verdict]:
    """These cannot tell harder inputs from unfamiliar ones, which the model doubts as well."""
    verdicts = by_count.verdicts()
    if tests[OodTest.name].episodes:
        del verdicts[HarderTest.name]
    return verdicts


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
    labels = Labels(records.positions, records.ids, records.truth, step.selected, step.new_classes)
    return labels.take(records.truth.given)


def _count_names(new_classes: NewClasses, labels: Labels) -> None:
    _, once = np.unique(labels.ids.to_numpy(zero_copy_only=False), return_index=True)
    truths = pack_truths(labels.truth, labels.selected)[once]
    truths["new_class"] = new_classes.number(labels.new_classes.take(once).to_pylist())
    new_classes.count(np.zeros(len(truths), int), truths)


def _follow(tracks: dict[str, Track], verdicts: dict[str, Verdict], moment: Moment) -> None:
    for name, verdict in verdicts.items():
        tracks.setdefault(name, Track(verdict)).add(verdict, moment)


def _follow_crowds(found: dict[int, Crowd], present: tuple[Crowd, ...]) -> None:
    """Keeps the largest, each as it stood when its last record came."""
    for crowd in present:
        if crowd.number not in found or crowd.size > found[crowd.number].size:
            found[crowd.number] = crowd
    while len(found) > _MAX_CROWDS:
        del found[min(found, key=lambda number: found[number].size)]
