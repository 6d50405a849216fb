"""A model's state in memory, fed with p-values directly and not through a bundle."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import Expected, Truth, validate_labels
from cautious_monitor.scoring.kept_reference import KeptReference
from cautious_monitor.scoring.scored import Scored, ScoredBatch
from cautious_monitor.scoring.settings import FitSettings
from cautious_monitor.storage.store import TransientStore
from testing.synthetic import DIMENSION, records_of, scores_of, uniform_profile


class _Bundle(SimpleNamespace):
    __hash__ = object.__hash__


class MadeUp:
    def __init__(self, drift=None, **windows):
        self._inputs = np.random.default_rng(0)
        inferences = SimpleNamespace(
            embeddings=self._embeddings(200), predictions=np.zeros(200, int)
        )
        truth = replace(Truth.unknown(200), said_correct=(np.arange(200) >= 20).astype(int))
        (store := TransientStore()).add_bundle(
            _Bundle(
                version="v",
                class_names=(),
                risk_curve=None,
                settings=FitSettings(),
                profile=uniform_profile(),
                reference=KeptReference(inferences, truth, multiple_choice=False),
                expected=Expected(DIMENSION, 1),
                confusion=None,
            )
        )
        self.state = ModelState(store, ModelSettings(windows=windows, drift=drift or {}), "v")
        self.table = None

    def send(self, p_values, now, **columns):
        """Returns the new records' ids."""
        records = records_of(self._embeddings(len(p_values)), **columns)
        scores = replace(scores_of(p_values), id=records.ids.to_numpy(zero_copy_only=False))
        _, self.table = self.state.add_records(ScoredBatch(Scored(records, scores, scores)), now)
        return records.ids

    def label(self, ids, correct, now):
        labels, _ = validate_labels(pa.table({"id": ids, "correct": np.asarray(correct)}), (), 1)
        self.state.add_labels(labels, 0, now)

    def tick(self, now):
        snapshot, self.table = self.state.tick(now)
        return snapshot

    def _embeddings(self, count):
        """All different, and centred on the origin like the profile's."""
        return self._inputs.normal(size=(count, DIMENSION)).astype(np.float32)
