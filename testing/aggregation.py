"""An aggregator on a real journal, fed without Ray."""

from functools import cache

import cautious_monitor
from cautious_monitor.aggregation.aggregator import Aggregator
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_labels, validate_records
from cautious_monitor.serving.results import LabelStatus
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.folder import ModelFolder
from testing.synthetic import CLASSES, task

NOW = 1_800_000_000.0


@cache
def bundle(seed=0):
    return cautious_monitor.fit(*task(600, seed))


def open_aggregator(path, **settings):
    folder = ModelFolder(path)
    folder.shelve(bundle())
    return Aggregator(folder, ModelSettings(**settings), bundle().version, lock_wait_seconds=0.1)


def send(aggregator, rows, now=NOW, scored_by=None):
    scored_by = scored_by or bundle()
    records, refusals = validate_records(rows, scored_by.expected)
    scored = Scorer(scored_by, None).score(records).scored
    return aggregator.add_records(scored, [refusal.reason for refusal in refusals], 0, now)


def send_labels(aggregator, rows, now=NOW):
    labels, refusals = validate_labels(rows, (), CLASSES)
    statuses = aggregator.add_labels(labels, len(refusals), now)
    return [LabelStatus(status).name.lower() for status in statuses]
