"""A model's state on a real journal, fed by plain calls."""

from dataclasses import replace
from functools import cache

import cautious_monitor
from cautious_monitor.aggregation.aggregator import LabelStatus
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_labels, validate_records
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.folder import ModelFolder
from testing.synthetic import CLASSES, task

NOW = 1_800_000_000.0


@cache
def bundle(seed=0, **settings):
    return cautious_monitor.fit(*task(600, seed), **settings)


def open_state(path, **settings):
    folder = ModelFolder(path, lock_wait_seconds=0.1)
    folder.add_bundle(bundle())
    return ModelState(folder, ModelSettings(**settings), bundle().version)


def send(state, rows, now=NOW, scored_by=None, table=None):
    scored_by = scored_by or bundle()
    records, refusals = validate_records(rows, scored_by.expected)
    batch = replace(Scorer(scored_by).score(records, table), refusals=refusals)
    return state.add_records(batch, now)[0]


def send_labels(state, rows, now=NOW):
    labels, refusals = validate_labels(rows, (), CLASSES)
    statuses = state.add_labels(labels, len(refusals), now)
    return [LabelStatus(status).name.lower() for status in statuses]


def tick_until(state, start, end):
    """Ends in ever smaller steps, as one leap would be doubted as a wrong clock."""
    while end - start > 30:
        state.tick(start := start + min(0.4 * (end - start), 20_000))
    return state.tick(end)[0]


class Clock:
    """Stands still until a test moves it."""

    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        return self.now
