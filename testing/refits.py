"""A refit on a real journal, without Ray."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_labels, validate_records
from cautious_monitor.refitting.attempt import attempt_refit, count_usable
from cautious_monitor.refitting.data import Request
from cautious_monitor.review.export import Selection, export_records
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.folder import ModelFolder
from testing import recount
from testing.aggregation import NOW
from testing.synthetic import DIMENSION, task_table

_OFFSET = 1.6 * np.random.default_rng(5).normal(size=DIMENSION).astype(np.float32)


def shifted_table(count, seed):
    """The synthetic task's classes, as well predicted as ever, but embedded somewhere new."""
    table = task_table(count, seed)
    return table.set_column(1, "embedding", [list(matrix(table, "embedding") + _OFFSET)])


def matrix(table, name):
    return np.stack(table[name].to_numpy(zero_copy_only=False))


def fields(table, *others):
    """A table as the arguments of `score`."""
    vectors = {name: matrix(table, name) for name in ("embedding", "probabilities")}
    return vectors | {name: table[name].to_pylist() for name in ("id", *others)}


def shuffled_labels(table, seed):
    labels = np.random.default_rng(seed).permutation(table["label"].to_numpy())
    return pa.table({"id": table["id"], "label": labels})


def scores_of(bundle, table):
    return bundle.score_records(validate_records(table, bundle.expected)[0])


def flagged(bundle, table):
    return float((scores_of(bundle, table).ood_probability > 0).mean())


def true_ecaue(bundle, table):
    columns = vars(scores_of(bundle, table))
    results = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return recount.ecaue(results, recount.truths(results, table["label"].to_pylist()))


class Journalled:
    def __init__(self, path, bundle, **settings):
        self.bundle, self.folder, self.settings = (
            bundle,
            ModelFolder(path),
            ModelSettings(**settings),
        )
        self.folder.add_bundle(bundle)
        self.state = ModelState(self.folder, self.settings, bundle.version)

    def send(self, table, labelled=False, now=NOW):
        records, _ = validate_records(table, self.bundle.expected)
        self.state.add_records(Scorer(self.bundle).score(records), now)
        if labelled:
            self.label(table)

    def label(self, rows):
        labels, _ = validate_labels(rows, self.bundle.class_names, self.bundle.expected.class_count)
        self.state.add_labels(labels, 0, NOW)

    def exported(self, raw_input=None):
        path = self.folder.path / "export.parquet"
        export_records(self.folder, Selection(), raw_input, path)
        return pq.read_table(path)

    def vouched(self):
        return count_usable(self.folder, Request(self.bundle.version, self.settings.refit))[0]

    def refit(self, accept_unlabelled=False):
        """The attempt, and the candidate if it passed the gate."""
        request = Request(self.bundle.version, self.settings.refit, accept_unlabelled)
        attempt = attempt_refit(self.folder, request)
        return attempt, attempt.version and self.folder.bundle(attempt.version)
