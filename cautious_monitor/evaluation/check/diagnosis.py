"""Diagnoses a whole input by its worst stretch, which need not be at its end."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from cautious_monitor.crowds.crowd import Crowd
from cautious_monitor.drift.diagnosis.diagnose import TESTS_OF_CAUSE, Diagnostician
from cautious_monitor.drift.diagnosis.diagnosis import Diagnosis
from cautious_monitor.drift.features.features import FeaturesTest
from cautious_monitor.drift.verdict import Verdict
from cautious_monitor.evaluation.check.episodes import Episode, Moment, Track
from cautious_monitor.evaluation.check.timeline import Timeline
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.windows.span import Span


@dataclass(frozen=True)
class Diagnosed:
    diagnosis: Diagnosis
    start: Moment | None


@dataclass(frozen=True)
class InputDiagnostician:
    bundle: Bundle
    whole: Span
    timeline: Timeline

    def of_model(self, tests: Mapping[str, Track], crowds: Sequence[Crowd]) -> Diagnosed:
        named = (tests.get(name) for names in TESTS_OF_CAUSE.values() for name in names)
        leading = next((track for track in named if track and track.episodes), None)
        features = tests.get(FeaturesTest.name)
        columns = features.strongest.columns if features else ()
        if columns and columns[0].serious:
            leading = features
        start, end = self._stretch(leading) if leading else (-math.inf, math.inf)
        verdicts = {
            name: verdict
            for name, track in tests.items()
            if (verdict := self._verdict(track, start, end))
        }
        if any(crowd.since > end for crowd in crowds):
            end = math.inf
        diagnosis = self._within(start, end).of_model(verdicts, crowds)
        return self._dated(replace(diagnosis, columns=columns))

    def of_segment(self, track: Track, slot: int) -> Diagnosed:
        start, end = self._stretch(track)
        verdict = self._verdict(track, start, end)
        assert verdict is not None
        return self._dated(self._within(start, end).of_segment(verdict, slot))

    def _stretch(self, track: Track) -> tuple[float, float]:
        """The worst column's episode, or else the longest, with all since the one before."""
        episodes = track.episodes
        worst = max(episodes, key=lambda each: each.end.records - each.start.records)
        if columns := track.strongest.columns:
            worst = next((each for each in episodes if self._end(each) >= columns[0].since), worst)
        before = episodes[: episodes.index(worst)]
        return self._end(before[-1]) if before else -math.inf, self._end(worst)

    def _verdict(self, track: Track, start: float, end: float) -> Verdict | None:
        """If the test fired within the stretch."""
        starts = (self.timeline.time(e.start) for e in track.episodes if self._end(e) > start)
        since = next(starts, math.inf)
        return replace(track.strongest, firing_since=since) if since <= end < math.inf else None

    def _end(self, episode: Episode) -> float:
        return self.timeline.time(episode.end)

    def _within(self, start: float, end: float) -> Diagnostician:
        profile, names = self.bundle.profile, self.bundle.class_names
        windows, is_over = [self.whole.between(start, end)], end < self.timeline.last
        return Diagnostician(windows, profile, profile, names, is_over=is_over)

    def _dated(self, diagnosis: Diagnosis) -> Diagnosed:
        if diagnosis.since is None:
            return Diagnosed(diagnosis, None)
        since = max(diagnosis.since, self.timeline.first)
        before = self.whole.between(-math.inf, since - self.whole.bucket_seconds).records
        start = self.timeline.moment(round(before) + 1, since)
        return Diagnosed(replace(diagnosis, since=since), start)
