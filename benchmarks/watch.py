"""The windows and drift tests that `serve` runs at its defaults, without its journal."""

import numpy as np

from cautious_monitor.aggregation.evaluator import Evaluator
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_records
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.windows.buckets import Buckets
from cautious_monitor.windows.counted import CountedLabels, CountedRecords
from cautious_monitor.windows.segments import NO_SEGMENT
from cautious_monitor.windows.sliding import Windows


class Watch:
    def __init__(self, bundle):
        settings, self._bundle = ModelSettings(), bundle
        self._buckets = Buckets(list(settings.windows.seconds.values()), {})
        self._windows = Windows(self._buckets)
        self._evaluator = Evaluator(bundle.version, bundle.profile, settings, self._buckets, None)

    def send(self, table, now):
        """Validates, scores and counts the rows."""
        records, _ = validate_records(table, self._bundle.expected)
        scored = Scorer(self._bundle).score(records, self._evaluator.table(now)).scored
        self.add_records(records.embeddings, scored.scores, scored.answers, now)

    def add_records(self, embeddings, scores, answers, now):
        times, slots = np.full(len(scores), now), np.full(len(scores), NO_SEGMENT)
        profile = self._bundle.profile
        records = CountedRecords(embeddings, scores, answers, times, slots, profile, current=True)
        self._windows.add_records(records, now)
        self._evaluator.add_records(records, now)

    def add_labels(self, judged, now):
        """For records that came at the same moment."""
        times, slots, current = (np.full(len(judged), each) for each in (now, NO_SEGMENT, True))
        labels = CountedLabels(judged, times, slots, current)
        self._windows.add_labels(labels, now)
        self._evaluator.add_labels(labels, now)

    def tick(self, now):
        """Lets time pass, and returns each test's verdict."""
        self._buckets.expire(now)
        self._evaluator.tick(now)
        return self._evaluator.verdicts(now)

    def figures(self, now):
        """Of each window, shortest first."""
        return [
            self._windows.view(seconds, self._bundle.profile, {}, now).figures
            for seconds in self._buckets.window_seconds
        ]
