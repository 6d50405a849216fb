"""One model's aggregator and evaluator, kept in step with its journal."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from cautious_monitor.aggregation.aggregator import Aggregator
from cautious_monitor.aggregation.evaluator import Evaluator
from cautious_monitor.aggregation.snapshot import SegmentView, Snapshot
from cautious_monitor.arrays import Ints
from cautious_monitor.config import ModelSettings
from cautious_monitor.drift.verdict import Verdict
from cautious_monitor.errors import MonitorError, RetryLaterError
from cautious_monitor.records import Labels
from cautious_monitor.scoring.scored import ScoredBatch
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.storage.journal import Journal
from cautious_monitor.storage.lineage import Lineage
from cautious_monitor.storage.losses import Totals
from cautious_monitor.storage.store import ModelStore
from cautious_monitor.windows.adaptive import AdaptiveTable
from cautious_monitor.windows.buckets import Buckets
from cautious_monitor.windows.counted import Listener
from cautious_monitor.windows.sliding import Point, Windows


class ModelState:
    """Each method either only reads, or is one transaction that is safe to repeat.

    What a call returns has been committed, and a call that raises has changed nothing.
    `first_version` is the stored bundle that serves if the journal is new. `listeners` are handed
    all that is counted, beside the windows and the evaluator.
    """

    _lineage: Lineage

    def __init__(
        self,
        store: ModelStore,
        settings: ModelSettings,
        first_version: str,
        listeners: Sequence[Listener] = (),
    ) -> None:
        self._settings = settings
        self._window_seconds = settings.windows.seconds
        self._first_lineage = Lineage(first_version, (first_version,))
        self._listeners = listeners
        self._profile_of = lru_cache(4)(lambda version: store.bundle(version).profile)
        self._write_error: str | None = None
        self._database = store.open_journal()
        try:
            self._journal = Journal(self._database, settings.journal)
            self._load()
            self._journal.take_over(self._totals())
        except BaseException:
            self._database.close()
            raise

    def add_records(self, batch: ScoredBatch, now: float) -> tuple[Scores, AdaptiveTable | None]:
        """Each record's answer, and the table with which to score the next batch."""
        versions = batch.scored.answers.bundle_version
        with self._transaction(now):
            profile = self._profile_of(versions[0] if len(versions) else self._lineage.serving)
            answers = self._aggregator.add_records(batch, profile, self._lineage, now)
        return answers, self._evaluator.table(now)

    def add_labels(self, labels: Labels, refused: int, now: float) -> Ints:
        """A LabelStatus for each label. `refused` counts those that validation left out."""
        with self._transaction(now):
            return self._aggregator.add_labels(labels, refused, self._lineage, now)

    def keep_for_labels(self, ids: Sequence[str]) -> None:
        """Keeps these records' embeddings, as somebody has been asked for their labels."""
        with self._transaction(None):
            self._journal.keep_for_labels(self._journal.find_to_label(ids)[1])

    def tick(self, now: float, unreadable_bodies: int = 0) -> tuple[Snapshot, AdaptiveTable | None]:
        """Lets time pass: alarms clear, and what is too old is forgotten.

        On a full disk the figures are still reported, with the error.
        """
        with suppress(RetryLaterError):
            with self._transaction(now):
                aggregator = self._aggregator
                aggregator.counters.raise_unreadable_bodies_to(unreadable_bodies)
                aggregator.counters.expired_labels += self._journal.forget_old(now)
                self._buckets.expire(now)
                self._evaluator.forget_segments(aggregator.segments.release(self._oldest(now)))
            self._database.give_back_space()
        return self.snapshot(now), self._evaluator.table(now)

    def commit_lineage(
        self, lineage: Lineage, documents: Mapping[str, Mapping[str, object]]
    ) -> None:
        """Commits a change of bundle together with the caller's documents."""
        with self._transaction(None):
            if lineage.generation != self._lineage.generation:
                self._evaluator.restart(lineage.serving, self._profile_of(lineage.serving))
            self._lineage = lineage
            for name, document in documents.items():
                self._journal.write_document(name, document)

    def snapshot(self, now: float) -> Snapshot:
        profile, slots = self._profile_of(self._lineage.serving), self._segment_slots(now)
        views = {
            window: self._windows.view(seconds, profile, slots, now)
            for window, seconds in self._window_seconds.items()
        }
        drift, segment_drift = self.verdicts(now)
        return Snapshot(
            time=now,
            counters=self._aggregator.counters.copy(),
            windows={window: view.figures for window, view in views.items()},
            distributions={window: view.distributions for window, view in views.items()},
            drift=drift,
            segments={
                name: SegmentView({w: view.segments[name] for w, view in views.items()}, verdict)
                for name, verdict in segment_drift.items()
            },
            journal=self._journal.status(self._write_error),
        )

    def verdicts(self, now: float) -> tuple[dict[str, Verdict], dict[str, Verdict]]:
        """By test, and by segment."""
        slots, evaluator = self._segment_slots(now), self._evaluator
        by_segment = {name: evaluator.segment_verdict(slot, now) for name, slot in slots.items()}
        return evaluator.verdicts(now), by_segment

    def history(self, window: str, now: float) -> list[Point]:
        profile = self._profile_of(self._lineage.serving)
        return self._windows.history(self._window_seconds[window], profile, now)

    def lineage(self) -> Lineage:
        return self._lineage

    def document(self, name: str) -> Any:
        return self._journal.read_document(name)

    def close(self) -> None:
        self._database.close()

    def _segment_slots(self, now: float) -> dict[str, int]:
        return self._aggregator.segments.seen_since(self._oldest(now))

    def _oldest(self, now: float) -> float:
        """What is older has left every window."""
        return now - self._buckets.window_seconds[-1]

    def _totals(self) -> Totals:
        counters, waiting = self._aggregator.counters, len(self._journal.waiting)
        labels = counters.labels + counters.replaced_labels + counters.expired_labels + waiting
        return Totals(counters.records, labels, self._lineage.generation)

    def _load(self) -> None:
        journal, settings = self._journal, self._settings
        stored = journal.read_document("lineage")
        self._lineage = Lineage.from_stored(stored) if stored else self._first_lineage
        self._buckets = Buckets(list(self._window_seconds.values()), journal.read_sums())
        self._windows = Windows(self._buckets)
        serving = self._lineage.serving
        self._evaluator: Evaluator = Evaluator(
            serving,
            self._profile_of(serving),
            settings,
            self._buckets,
            journal.read_document("evaluator"),
        )
        listeners: list[Listener] = [self._windows, self._evaluator, *self._listeners]
        stored = journal.read_document("aggregator")
        self._aggregator = Aggregator(journal, settings.windows, listeners, stored)
        self._has_uncommitted_changes = False

    def _save(self) -> bool:
        """Whether anything had changed."""
        self._journal.write_sums(self._buckets.take_changes())
        documents: dict[str, Mapping[str, object]] = {
            "lineage": self._lineage.stored(),
            "aggregator": self._aggregator.stored(),
            "evaluator": self._evaluator.stored(),
        }
        written = [self._journal.write_document(*item) for item in documents.items()]
        return any(written)

    def _roll_back(self) -> None:
        self._has_uncommitted_changes = True
        self._journal.reload()
        self._load()

    @contextmanager
    def _transaction(self, now: float | None) -> Iterator[None]:
        """Commits what changed in memory with what was written, once the evaluator has seen it."""
        try:
            if self._has_uncommitted_changes:  # the last rollback did not get to its end
                self._roll_back()
            with self._journal.transaction():
                yield
                if now is not None:
                    self._evaluator.tick(now)
                changed = self._save()
        except BaseException as error:
            self._write_error = str(error) if isinstance(error, MonitorError) else None
            self._roll_back()
            raise
        self._journal.acknowledge(self._totals())
        if changed:  # a transaction that wrote nothing does not show that the disk works
            self._write_error = None
