"""A model's status from a real journal, with no Ray."""

from dataclasses import replace

from cautious_monitor.refitting.progress import RefitProgress
from cautious_monitor.serving.status import Activity, ActorPlace, ModelStatus, ScorerStatus
from testing.aggregation import NOW, bundle


def status_of(state, now=NOW, **changes):
    place = ActorPlace("node", 1)
    status = ModelStatus(
        name="m",
        ready=True,
        bundle=bundle().summary,
        class_names=(),
        refit_min_labels=250,
        snapshot=state.snapshot(now),
        snapshot_age_seconds=0.5,
        aggregator=place,
        scorers=[ScorerStatus(place, "cpu")],
        preparers=[],
        activity=Activity(),
        max_queue_bytes=1000,
        refit=RefitProgress(),
        previous_version=None,
    )
    return replace(status, **changes)
