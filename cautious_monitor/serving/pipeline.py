"""One model's way from rows to answers: validate, score, journal. Every door leads here."""

import asyncio
import logging
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa

from cautious_monitor.aggregation.aggregator import Aggregator
from cautious_monitor.aggregation.memory import Lineage
from cautious_monitor.aggregation.snapshot import Snapshot
from cautious_monitor.cluster.aggregator_actor import AggregatorLink
from cautious_monitor.cluster.scorer_pool import ScorerPool
from cautious_monitor.cluster.sizing import Share
from cautious_monitor.config import ModelSettings
from cautious_monitor.errors import MonitorError, OverloadedError, RetryLaterError
from cautious_monitor.records import Records, Rows, validate_labels, validate_records
from cautious_monitor.refitting.progress import RefitProgress
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.batcher import Batcher
from cautious_monitor.serving.results import label_result_table, result_table
from cautious_monitor.serving.scorer import Scored
from cautious_monitor.serving.status import Activity, ModelStatus
from cautious_monitor.storage.folder import ModelFolder
from cautious_monitor.windows.sliding import Point

# Uneven, so that many models do not all take their snapshots at once.
_SNAPSHOT_SECONDS = (0.6, 1.4)
_STALE_SECONDS = 15

log = logging.getLogger(__name__)


class Pipeline:
    """Make it on the running event loop, and await `start` before anything else."""

    def __init__(
        self,
        bundle: Bundle,
        folder: ModelFolder,
        settings: ModelSettings,
        share: Share,
        node_id: str,
        allow_code: tuple[str, ...],
    ) -> None:
        self.name = bundle.name
        self.bundle = bundle
        self.folder = folder
        self.settings = settings
        self.activity = Activity()
        folder.prepare(bundle)
        self.aggregator = AggregatorLink(folder, settings, bundle.version, node_id, self.activity)
        self._scorers = ScorerPool(
            lambda: self.bundle, settings.scorers, share, allow_code, self.activity
        )
        # One more lane than scorers, so that they work on while the last batch is journalled.
        self._records = Batcher(
            self._process_records, lambda: self._scorers.ready + 1, self.activity
        )
        self._labels = Batcher(self._process_labels, lambda: 1, self.activity)
        self._unreadable_bodies = 0
        self._watching: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """A bundle promoted since the last start serves on, unless the given one has changed."""
        self.lineage: Lineage = await self.aggregator.call(Aggregator.lineage)
        await self._scorers.until_ready()
        if self.lineage.given != self.bundle.version:
            await self.commit_lineage(self.lineage.followed_by(self.bundle.version, given=True), {})
        elif self.lineage.serving != self.bundle.version:
            self.bundle = await self._loaded(self.lineage.serving)
        await self.refresh()
        self._watching = asyncio.create_task(self._watch())

    @property
    def started(self) -> bool:
        return self._watching is not None

    async def stop(self) -> None:
        if self._watching is not None:
            self._watching.cancel()
        self._scorers.stop()
        await self.aggregator.stop()

    @contextmanager
    def holding(self, body_bytes: int) -> Iterator[None]:
        """Counts a request against this model's queue, so that a flood stays this model's."""
        activity, limit = self.activity, self.settings.limits.max_queue_bytes
        if activity.queued_bytes and activity.queued_bytes + body_bytes > limit:
            activity.overloaded_requests += 1
            raise OverloadedError(f"the queue is full: limits.max_queue_bytes is {limit}")
        activity.queued_bytes += body_bytes
        try:
            yield
        finally:
            activity.queued_bytes -= body_bytes

    async def add_records(self, rows: Rows) -> Rows:
        """One result per row, once journalled: a table for a table, and dicts for a list."""
        return await self._in_time(self._records, rows)

    async def add_labels(self, rows: Rows) -> Rows:
        return await self._in_time(self._labels, rows)

    def count_unreadable_body(self) -> None:
        """It is journalled with the next snapshot, so that junk cannot keep the disk busy."""
        self._unreadable_bodies += 1

    async def commit_lineage(self, lineage: Lineage, documents: Mapping[str, bytes]) -> None:
        """Commits both together. The lineage's shelved bundle serves from the next batch on."""
        bundle = self.bundle
        if lineage.serving != bundle.version:
            bundle = await self._loaded(lineage.serving)
        await self.aggregator.call(Aggregator.commit_lineage, lineage, documents)
        self.bundle, self.lineage = bundle, lineage

    async def history(self, window: str) -> list[Point]:
        return await self.aggregator.call(Aggregator.history, window, time.time())

    async def refresh(self) -> None:
        if unreadable := self._unreadable_bodies:
            self._unreadable_bodies = 0
            with suppress(RetryLaterError):
                await self.aggregator.call(Aggregator.count_unreadable_bodies, unreadable)
        self.snapshot: Snapshot = await self.aggregator.call(Aggregator.snapshot, time.time())

    def status(self, refit: RefitProgress) -> ModelStatus:
        age = max(0.0, time.time() - self.snapshot.time)
        return ModelStatus(
            name=self.name,
            ready=self._scorers.ready > 0 and age < _STALE_SECONDS,
            bundle=self.bundle.summary,
            class_names=self.bundle.class_names,
            snapshot=self.snapshot,
            snapshot_age_seconds=age,
            aggregator=self.aggregator.place,
            scorers=self._scorers.statuses,
            activity=self.activity,
            max_queue_bytes=self.settings.limits.max_queue_bytes,
            refit=refit,
            previous_version=self.lineage.previous,
        )

    async def _process_records(self, rows: Rows) -> pa.Table:
        bundle, activity = self.bundle, self.activity
        activity.batch_records.observe(len(rows))
        with activity.timing("validate"):
            records, refusals = validate_records(rows, bundle.expected)
        with activity.timing("score"):
            outcome = await self._scorers.score(records, bundle)
        scored, refusals = self._as_kept(outcome.scored, records), refusals + outcome.refusals
        with activity.timing("journal"):
            reasons = [refusal.reason for refusal in refusals]
            answers = await self.aggregator.call(
                Aggregator.add_records, scored, reasons, outcome.truncated, time.time()
            )
        return result_table(rows, scored.records.positions, answers, refusals, bundle.class_names)

    async def _process_labels(self, rows: Rows) -> pa.Table:
        expected = self.bundle.expected
        labels, refusals = validate_labels(rows, expected.class_names, expected.class_count)
        statuses = await self.aggregator.call(
            Aggregator.add_labels, labels, len(refusals), time.time()
        )
        return label_result_table(rows, labels, statuses, refusals)

    def _as_kept(self, scored: Scored, sent: Records) -> Scored:
        if sent.inputs is None or not self.settings.journal.keep_inputs:
            return scored
        inputs = sent.inputs.take(sent.positions.searchsorted(scored.records.positions))
        return replace(scored, records=replace(scored.records, inputs=inputs))

    async def _in_time(self, batcher: Batcher, rows: Rows) -> Rows:
        seconds = self.settings.limits.request_deadline_seconds
        try:
            async with asyncio.timeout(seconds):
                return await batcher.submit(rows)
        except TimeoutError:
            raise RetryLaterError(f"not journalled within {seconds:g} s") from None

    async def _loaded(self, version: str) -> Bundle:
        bundle = replace(await asyncio.to_thread(self.folder.bundle, version), name=self.name)
        await self._scorers.try_loading(bundle)
        return bundle

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(random.uniform(*_SNAPSHOT_SECONDS))
            try:
                await self.refresh()
            except Exception as error:
                trace = not isinstance(error, MonitorError)
                log.error("no snapshot of %r: %s", self.name, error, exc_info=trace)
