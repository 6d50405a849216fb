"""A bundle that takes over must read old labels rightly, and say if it refuses today's records."""

from dataclasses import replace

import pytest

from cautious_monitor import InputError, Monitor
from cautious_monitor.errors import WrongStateError
from cautious_monitor.serving.local import finish
from cautious_monitor.serving.succession import check_classes, check_takes_same_records
from testing.aggregation import bundle
from testing.refits import fields
from testing.synthetic import task_table

NAMES = ("cat", "dog", "fox")


def expecting(**changes):
    return replace(bundle(), name="m", expected=replace(bundle().expected, **changes))


@pytest.mark.parametrize("names", [NAMES[::-1], ("cat", "dog", "owl"), ()])
def test_a_restart_with_other_classes_is_refused_and_changes_nothing(tmp_path, names):
    table, first = task_table(300, seed=1), expecting(class_names=NAMES)
    with Monitor(first, state=tmp_path) as monitor:
        results = monitor.score(**fields(table))
    with pytest.raises(InputError, match=rf"class \d is '(cat|fox)' in version {first.version}"):
        Monitor(expecting(class_names=names), state=tmp_path)

    labels = [NAMES[label] for label in table["label"].to_pylist()]
    with Monitor(first, state=tmp_path) as monitor:
        monitor.label(table["id"].to_pylist(), labels)
        status = monitor.status()
    right = sum(r.predicted_class == label for r, label in zip(results, labels, strict=True))
    assert status["windows"]["1h"]["accuracy"] == pytest.approx(right / 300)
    assert status["previous_version"] is None


def test_an_upload_or_a_rollback_may_not_reorder_classes_either(monkeypatch):
    monitor, reversed_ = Monitor(expecting(class_names=NAMES)), expecting(class_names=NAMES[::-1])
    with pytest.raises(InputError, match="class 0 is 'cat'"):
        finish(monitor._refits.upload(reversed_, force=True))
    with monkeypatch.context() as unchecked:  # as a restart of release 1.0 was
        for module in "refits", "pipeline":
            unchecked.setattr(
                f"cautious_monitor.serving.{module}.check_classes", lambda *_, **__: 0
            )
        finish(monitor._refits.upload(reversed_))
    with pytest.raises(InputError, match="class 0 is 'fox'"):
        finish(monitor._refits.roll_back())
    assert monitor.status()["bundle"]["version"] == reversed_.version


def test_classes_may_be_named_or_added_and_only_a_rollback_may_drop_them():
    unnamed, three = expecting(), expecting(class_names=NAMES)
    four = expecting(class_names=(*NAMES, "owl"), class_count=4)
    for earlier, later in (unnamed, three), (three, four):
        check_classes(earlier, later)
        check_takes_same_records(earlier, later)
        check_classes(later, earlier, may_drop=True)
        with pytest.raises(InputError, match="is missing"):
            check_classes(later, earlier)


@pytest.mark.parametrize(
    ("lenient", "message"),
    [
        ({"raw_input": "text"}, "no backbone for a record's text"),
        ({"scores_from": "head"}, "needs class scores"),
        ({"class_count": None}, "takes 3 class scores, not any"),
    ],
)
def test_only_taking_fewer_records_needs_force(lenient, message):
    check_takes_same_records(expecting(), expecting(**lenient))
    with pytest.raises(WrongStateError, match=message):
        check_takes_same_records(expecting(**lenient), expecting())
