"""One model's refit, from the request to the promotion, and every other change of bundle."""

import asyncio
import logging
import time
from dataclasses import replace

from cautious_monitor.aggregation.aggregator import Aggregator
from cautious_monitor.aggregation.memory import Lineage
from cautious_monitor.cluster.jobs import Tasks
from cautious_monitor.drift.verdict import DriftState
from cautious_monitor.errors import InputError, MonitorError, WrongStateError
from cautious_monitor.refitting.attempt import attempt_refit, count_vouched
from cautious_monitor.refitting.data import Request
from cautious_monitor.refitting.progress import HistoryEntry, RefitProgress, RefitState
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.export_hook import ExportHook
from cautious_monitor.serving.pipeline import Pipeline

BY_HAND = "by hand"
_DOCUMENT = "refits"
_CHECK_SECONDS = 1
# Labels tend to come in bursts, and a refit is better for having the whole burst.
_MAX_BURST_SECONDS = 10
_QUIET_SECONDS_TO_LAPSE = 3600

log = logging.getLogger(__name__)


class Refits:
    """Every change is committed by the aggregator before it shows, bar a failure to commit."""

    def __init__(self, pipeline: Pipeline, tasks: Tasks) -> None:
        self.progress = RefitProgress()
        self._pipeline = pipeline
        self._tasks = tasks
        self._settings = pipeline.settings.refit
        self._hook = ExportHook(pipeline, tasks)
        self._changing = asyncio.Lock()
        self._working: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._unsaved = False
        self._counted = 0

    async def load(self) -> None:
        if saved := await self._pipeline.aggregator.call(Aggregator.document, _DOCUMENT):
            self.progress = RefitProgress.from_json(saved)

    def start(self) -> None:
        candidate = self.progress.candidate
        if self.progress.state == RefitState.FITTING:
            self._fail("the monitor stopped during the fit")
        elif candidate and candidate.previous_version != self._pipeline.lineage.serving:
            self._fail("the monitor was restarted with another bundle")
        elif self.progress.state == RefitState.WAITING_FOR_LABELS:
            self._working = asyncio.create_task(self._work())
        self._clear_shelf()
        self._watching = asyncio.create_task(self._watch())

    def stop(self) -> None:
        for task in filter(None, (self._watching, self._working, self._hook.running)):
            task.cancel()

    async def ask(self, trigger: str, accept_unlabelled: bool = False) -> bool:
        """Whether this began a refit. One that is under way carries on."""
        async with self._changing:
            progress, wanted = self.progress, self._settings.min_labels
            waives = accept_unlabelled and progress.state == RefitState.WAITING_FOR_LABELS
            if (progress.under_way and not waives) or (trigger != BY_HAND and self._cooling_down()):
                return False
            progress = replace(progress, trigger=trigger, labels_wanted=wanted)
            await self._pipeline.refresh()
            may_start = accept_unlabelled or self._labels_so_far()
            await self._commit(progress.fitting() if may_start else progress.waiting(0))
            self._abandon()
            self._working = asyncio.create_task(self._work(accept_unlabelled))
            return True

    async def approve(self) -> None:
        async with self._changing:
            if self.progress.candidate is None:
                raise WrongStateError(
                    f"nothing waits for approval: the refit is {self.progress.state}"
                )
            await self._promote(replace(self.progress.candidate, time=time.time()))

    async def roll_back(self) -> None:
        """Turns down a candidate that waits for approval, or else returns to the last bundle."""
        async with self._changing:
            lineage = self._pipeline.lineage
            if candidate := self.progress.candidate:
                refusal = replace(candidate, time=time.time(), decision=RefitState.REJECTED)
                await self._commit(
                    self.progress.after(replace(refusal, reason="turned down by hand"))
                )
            elif lineage.previous is None:
                raise WrongStateError("there is no earlier bundle to return to")
            else:
                await self._replace_bundle("rolled_back", lineage.rolled_back())

    async def upload(self, bundle: Bundle) -> None:
        async with self._changing:
            pipeline = self._pipeline
            names = pipeline.bundle.class_names
            if bundle.class_names[: len(names)] != names:
                raise InputError(
                    "the bundle must begin with the serving one's classes, in their order, or late "
                    "labels would be misread; serve it under a new --name"
                )
            if bundle.version != pipeline.lineage.serving:
                await asyncio.to_thread(pipeline.folder.shelve, replace(bundle, name=pipeline.name))
                await self._replace_bundle("uploaded", pipeline.lineage.followed_by(bundle.version))

    async def _work(self, accept_unlabelled: bool = False) -> None:
        try:
            while not await self._try_once(accept_unlabelled):
                await self._until_more_arrive()
        except Exception as error:
            if not isinstance(error, MonitorError):
                log.exception("a refit of %r broke", self._pipeline.name)
            self._fail(str(error) if isinstance(error, MonitorError) else repr(error))

    async def _try_once(self, accept_unlabelled: bool) -> bool:
        """Whether the refit is decided."""
        folder, seconds = self._pipeline.folder, self._settings.deadline_seconds
        serving, first_row = self._pipeline.lineage.serving, self.progress.first_row
        request = Request(serving, self._settings, accept_unlabelled, first_row)
        self._counted = self._labels_so_far()
        if not accept_unlabelled:
            vouched, first_row = await self._tasks.run_warm(seconds, count_vouched, folder, request)
            progress = replace(self.progress, first_row=first_row)
            if vouched < progress.labels_wanted:
                await self._advance(progress.waiting(vouched))
                return False
            await self._advance(progress.fitting())
            request = replace(request, first_row=first_row)
        attempt = await self._tasks.run_fresh(seconds, attempt_refit, folder, request)
        if attempt.labels_wanted:
            undecided = replace(self.progress, labels_wanted=attempt.labels_wanted)
            await self._advance(undecided.waiting(attempt.vouched, so_far=attempt.reason))
            return False

        decision = RefitState.PROMOTED if attempt.version else RefitState.REJECTED
        event = self._event(decision, attempt.reason, attempt.version)
        event = replace(event, data=attempt.data, figures=attempt.figures)
        async with self._changing:
            if attempt.version is None:
                await self._commit(self.progress.after(event))
            elif self._settings.needs_approval:
                await self._commit(self.progress.holding(event))
            else:
                await self._promote(event)
        self._hook.call()
        return True

    async def _until_more_arrive(self) -> None:
        seen, checks = self._counted, 0
        while checks * _CHECK_SECONDS < _MAX_BURST_SECONDS:
            await asyncio.sleep(_CHECK_SECONDS)
            before, seen = seen, self._labels_so_far()
            checks += seen != self._counted
            if checks and seen == before:
                return

    async def _watch(self) -> None:
        last_firing = time.monotonic()
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            drift = self._pipeline.snapshot.view.drift
            firing = [test for test, verdict in drift.items() if verdict.state == DriftState.FIRING]
            if firing or self.progress.state != RefitState.WAITING_FOR_LABELS:
                last_firing = time.monotonic()
            lapsed = time.monotonic() - last_firing > _QUIET_SECONDS_TO_LAPSE
            try:
                if self._unsaved:
                    await self._advance(self.progress)
                if firing and self._settings.automatic:
                    await self.ask(f"the {firing[0]} test")
                elif lapsed and self.progress.trigger != BY_HAND:
                    self._abandon()
                    event = self._event("lapsed", "the drift ended before enough labels came", None)
                    self.progress, self._unsaved = self.progress.after(event), True
            except MonitorError:
                pass  # the journal's trouble shows by itself, and the next check tries again
            except Exception:
                log.exception("watching the refits of %r broke", self._pipeline.name)

    async def _promote(self, event: HistoryEntry) -> None:
        assert event.version is not None
        await self._commit(
            self.progress.after(event), self._pipeline.lineage.followed_by(event.version)
        )

    async def _replace_bundle(self, decision: str, lineage: Lineage) -> None:
        reason = f"{decision.replace('_', ' ')} by hand"
        event = replace(self._event(decision, reason, lineage.serving), trigger=BY_HAND)
        await self._commit(self.progress.after(event), lineage)
        self._abandon()  # it set out to replace a bundle that no longer serves

    async def _advance(self, progress: RefitProgress) -> None:
        before = self.progress
        async with self._changing:
            if self.progress is before and (progress != before or self._unsaved):
                await self._commit(progress)

    async def _commit(self, progress: RefitProgress, lineage: Lineage | None = None) -> None:
        pipeline, documents = self._pipeline, {_DOCUMENT: progress.to_json()}
        # A call that fails may still have been committed, and saving again then undoes it.
        self._unsaved = True
        await pipeline.commit_lineage(lineage or pipeline.lineage, documents)
        if progress.state != self.progress.state or lineage:
            log.info("refit of %r: %s: %s", pipeline.name, progress.state, progress.reason)
        self.progress, self._unsaved = progress, False
        if not progress.under_way:
            self._clear_shelf()

    def _clear_shelf(self) -> None:
        """Not during a fit, whose candidate is on the shelf before anything names it."""
        pipeline, progress = self._pipeline, self.progress
        # Batches that an earlier bundle scored may still be on their way to the aggregator.
        needed = {event.previous_version for event in progress.history[-3:]}
        if progress.candidate and progress.candidate.version:
            needed.add(progress.candidate.version)
        pipeline.folder.keep_only(needed.union(pipeline.lineage.versions))

    def _fail(self, reason: str) -> None:
        """Shows at once, and is saved when it can be: the cause may be a full disk."""
        log.warning("refit of %r: failed: %s", self._pipeline.name, reason)
        self.progress = self.progress.after(self._event(RefitState.FAILED, reason, None))
        self._unsaved = True

    def _abandon(self) -> None:
        if self._working is not None:
            self._working.cancel()

    def _event(self, decision: str, reason: str, version: str | None) -> HistoryEntry:
        serving = self._pipeline.lineage.serving
        return HistoryEntry(time.time(), self.progress.trigger, decision, reason, serving, version)

    def _labels_so_far(self) -> int:
        counters = self._pipeline.snapshot.counters
        return counters.labels + counters.replaced_labels

    def _cooling_down(self) -> bool:
        history = self.progress.history
        return bool(history) and time.time() - history[-1].time < self._settings.cooldown_seconds
