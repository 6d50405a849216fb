"""The windows and drift tests that `serve` runs at its defaults, without its journal."""

import numpy as np
import pyarrow as pa

from cautious_monitor.aggregation.evaluator import Baseline, Evaluator
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_records
from cautious_monitor.scoring.decisions import STRATA
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.windows.buckets import Buckets
from cautious_monitor.windows.counted import CountedLabels, CountedRecords
from cautious_monitor.windows.segments import NO_SEGMENT
from cautious_monitor.windows.sliding import Windows
from cautious_monitor.windows.sum_table import SumTable


class Watch:
    def __init__(self, bundle):
        settings, self._bundle = ModelSettings(), bundle
        self._table, self._label_batches = SumTable(), 0
        self._buckets = Buckets(list(settings.windows.seconds.values()), self._table)
        self._windows = Windows(self._buckets)
        self._evaluator = Evaluator(Baseline.of(bundle), settings, self._table, None)

    def send(self, table, now):
        """Validates, scores and counts the rows."""
        records, _ = validate_records(table, self._bundle.expected)
        scored = Scorer(self._bundle).score(records, self._evaluator.table(now)).scored
        self.add_records(records.embeddings, scored.scores, scored.answers, now)

    def add_records(self, embeddings, scores, answers, now):
        times, slots = np.full(len(scores), now), np.full(len(scores), NO_SEGMENT)
        profile, segments = self._bundle.profile, pa.nulls(len(scores))
        screened = self._evaluator.screen(embeddings, times, slots, now)
        rows = np.zeros(len(scores), int)  # only an error budget reads them
        records = CountedRecords(
            scores, answers, times, slots, profile, rows, embeddings, segments, screened
        )
        self._windows.add_records(records, now)
        self._evaluator.add_records(records, now)

    def add_labels(self, judged, now):
        """For records that came at the same moment."""
        self._label_batches += 1
        same = {"times": now, "slots": NO_SEGMENT, "serials": self._label_batches, "signs": 1}
        same |= {"tested": True, "live": True, "corrections": False, "comparable": True, "rows": 0}
        columns = {name: np.full(len(judged), value) for name, value in same.items()}
        columns["neighbours"] = np.roll(judged.prediction, 1)
        labels = CountedLabels(judged, **columns, strata=np.eye(STRATA)[judged.decisions.stratum])
        self._windows.add_labels(labels, now)
        self._evaluator.add_labels(labels, now)

    def tick(self, now):
        """Lets time pass, and returns each test's verdict."""
        self._buckets.expire(now)
        self._evaluator.tick(now)
        self._table.take_changes()
        return self._evaluator.verdicts(now)

    def figures(self, now):
        """Of each window, shortest first."""
        return [
            self._windows.view(seconds, self._bundle.profile, {}, now).figures
            for seconds in self._buckets.window_seconds
        ]
