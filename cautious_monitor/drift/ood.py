"""The `ood` drift test: more small p-values than clean traffic would give."""

from functools import lru_cache
from typing import ClassVar, TypedDict

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.drift.cusum import Cusums
from cautious_monitor.drift.latch import Latch, StoredLatch
from cautious_monitor.drift.protocol import Context, Recent
from cautious_monitor.drift.recovery import Episode, StoredEpisode, recover
from cautious_monitor.drift.verdict import DriftState, Evidence, Level, Verdict, counted
from cautious_monitor.windows.counted import CountedLabels, CountedRecords

# Each segment has a test of its own, and all can share the thresholds.
_shared_cusums = lru_cache(maxsize=64)(Cusums)
# The rest of a step is read again after an alarm begins or ends.
_STEP_RECORDS = 2048


class StoredOodTest(TypedDict):
    statistics: list[float]
    records: int
    episode: StoredEpisode | None
    latch: StoredLatch


class OodTest:
    """On one stream of records: all traffic, or one segment. Batching does not affect it."""

    name: ClassVar[str] = "ood"
    level: ClassVar[Level] = Level.ALARM
    headline: ClassVar[str] = "Inputs are unlike the reference"
    advice: ClassVar[str] = (
        "Do not act on answers with a high OoD probability. Review the unusual records: "
        "fix their source if they are junk, or label them and refit if they are normal now."
    )
    asks_for_refit: ClassVar[bool] = True

    def __init__(self, context: Context, stored: StoredOodTest | None = None) -> None:
        self._context = context
        self._cusums = _shared_cusums(context.profile.rows, context.settings)
        self._statistics = np.array(stored["statistics"]) if stored else self._cusums.start()
        self._records = stored["records"] if stored else 0
        episode = stored["episode"] if stored else None
        self._episode = Episode.from_stored(episode) if episode else None
        self._latch = Latch.from_stored(stored["latch"]) if stored else Latch()

    def add_records(self, records: CountedRecords, now: float) -> None:
        self.add_p_values(records.scores.empirical_p_value[records.screened.fresh], now)

    def add_p_values(self, p_values: Floats, now: float) -> None:
        if len(p_values):
            self._latch = self._latch.after_data(len(p_values), now)
        while len(step := p_values[:_STEP_RECORDS]):
            episode = self._episode
            read = self._recover(episode, step, now) if episode else self._watch(step, now)
            self._records += read
            p_values = p_values[read:]

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        pass

    def tick(self, now: float) -> None:
        pass

    def rewind(self, now: float) -> None:
        self._latch = self._latch.rewound(now)

    def verdict(self, now: float) -> Verdict:
        evidence = None
        if self._episode:
            evidence = self._alarm(self._episode)
        elif self._records >= self._context.settings.ood_min_records:
            threshold = self._cusums.threshold
            # New settings may leave it above the threshold, until the next record raises the alarm.
            evidence = Evidence(min(float(self._statistics.max()), threshold), threshold)
        return self._latch.verdict(evidence, DriftState.TOO_FEW_RECORDS, self._context, now)

    @property
    def in_episode(self) -> bool:
        """Whether the latest records show a drift, however long ago they came."""
        return self._episode is not None

    def fires_on_recent_records(self, now: float) -> bool:
        stale = self._latch.is_stale(DriftState.TOO_FEW_RECORDS, self._context, now)
        return not stale and self.verdict(now).firing

    def stored(self) -> StoredOodTest:
        return {
            "statistics": self._statistics.tolist(),
            "records": self._records,
            "episode": self._episode.stored() if self._episode else None,
            "latch": self._latch.stored(),
        }

    @staticmethod
    def finding(verdict: Verdict, recent: Recent) -> str:
        figures = recent.figures
        if not figures.ood_fraction_low:  # they are lost among the window's other records
            return "A run of out-of-distribution records has arrived."
        return (
            f"About {figures.ood_fraction:.0%} of the {counted(figures.records, 'record')} "
            f"in the last {recent.window} are out of distribution."
        )

    def _watch(self, p_values: Floats, now: float) -> int:
        """Reads up to the record that raises the alarm, and says how many that was."""
        too_early = max(self._context.settings.ood_min_records - self._records - 1, 0)
        step = self._cusums.step(self._statistics, p_values, too_early)
        self._statistics = step.statistics
        if step.alarm_at is None:
            return len(p_values)
        self._episode = Episode(column=int(step.statistics.argmax()))
        self._statistics = self._cusums.start()
        self._latch = self._latch.raised(self._alarm(self._episode), self._context, now)
        return step.alarm_at + 1

    def _recover(self, episode: Episode, p_values: Floats, now: float) -> int:
        """Reads up to the record that ends the alarm, and says how many that was."""
        progress = recover(episode, self._cusums, p_values)
        self._episode = progress.episode
        if progress.setback:
            self._latch = self._latch.raised(self._alarm(progress.setback), self._context, now)
        if progress.episode is None:
            self._latch = self._latch.cleared()
        return progress.records

    def _alarm(self, episode: Episode) -> Evidence:
        """The statistic lies above the threshold by the evidence of recovery that is missing."""
        return Evidence(self._cusums.threshold + episode.missing, self._cusums.threshold)
