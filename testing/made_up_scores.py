"""A model's state in memory, fed with p-values directly and not through a bundle."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_labels
from cautious_monitor.scoring.scored import Scored, ScoredBatch
from cautious_monitor.storage.store import TransientStore
from testing.synthetic import records_of, scores_of, uniform_profile


class MadeUp:
    def __init__(self, **windows):
        (store := TransientStore()).add_bundle(
            SimpleNamespace(version="v", profile=uniform_profile())
        )
        self.state = ModelState(store, ModelSettings(windows=windows), "v")
        self.table = None

    def send(self, p_values, now, **columns):
        """Returns the new records' ids."""
        records = records_of(len(p_values), **columns)
        scores = replace(scores_of(p_values), id=records.ids.to_numpy(zero_copy_only=False))
        _, self.table = self.state.add_records(ScoredBatch(Scored(records, scores, scores)), now)
        return records.ids

    def label(self, ids, correct, now):
        labels, _ = validate_labels(pa.table({"id": ids, "correct": np.asarray(correct)}), (), 1)
        self.state.add_labels(labels, 0, now)

    def tick(self, now):
        snapshot, self.table = self.state.tick(now)
        return snapshot
