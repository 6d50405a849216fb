"""The schema, and what a later release may do to it without losing older bundles."""

import dataclasses
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from cautious_monitor import Bundle, InputError, fit, load
from cautious_monitor.scoring.bundle_files import ARRAYS, MANIFEST
from cautious_monitor.scoring.bundle_migrations import MIGRATIONS, current_format
from cautious_monitor.scoring.bundle_schema import BUNDLE_FIELDS, KINDS, Field, Kind
from cautious_monitor.scoring.calibrators import Histogram
from cautious_monitor.scoring.ranked import Ranked
from cautious_monitor.scoring.stored_ranked import StoredRanked
from testing.synthetic import task

RELEASED = Path(__file__).parents[1] / "formats" / "released"


@pytest.fixture(scope="module")
def bundle():
    return fit(*task(200, seed=0), name="digits", calibrator="histogram")


def attributes_of(cls):
    return {field.name for field in dataclasses.fields(cls)}


def manifest_of(bundle):
    return json.loads(bundle.to_files()[MANIFEST])


@pytest.mark.parametrize("name", KINDS)
def test_the_schema_lists_every_field_of_a_kind_once(name):
    kind = KINDS[name]
    assert sorted(field.attribute for field in kind.fields) == sorted(attributes_of(kind.cls))
    assert len({field.name for field in kind.fields} - {"kind"}) == len(kind.fields)


def test_the_schema_lists_every_field_of_the_bundle():
    stored = {field.attribute for field in BUNDLE_FIELDS}
    assert stored == attributes_of(Bundle) - {"name", "_origin"}


def test_a_ranked_discriminator_has_no_field_that_is_not_stored():
    assert attributes_of(Ranked) <= attributes_of(StoredRanked)


@pytest.mark.parametrize(
    "folder",
    sorted(path.parent for path in RELEASED.rglob(MANIFEST)),
    ids=lambda folder: f"{folder.relative_to(RELEASED).parts[0]}-{folder.name}",
)
def test_a_released_bundle_is_saved_again_as_it_was(folder, tmp_path):
    load(folder).save(tmp_path)
    then, now = (json.loads((each / MANIFEST).read_text()) for each in (folder, tmp_path))
    # The archive's own bytes depend on the releases of Python and NumPy.
    assert json.dumps(now | {"checksums": None}) == json.dumps(then | {"checksums": None})
    with np.load(folder / ARRAYS) as old, np.load(tmp_path / ARRAYS) as new:
        np.testing.assert_equal(dict(new), dict(old))


def test_renaming_a_class_and_its_attributes_changes_no_file(bundle, monkeypatch):
    @dataclass(frozen=True)
    class Binned:
        heights: np.ndarray
        cuts: np.ndarray

    files = bundle.to_files()
    renamed = Kind(Binned, (Field("edges", "cuts"), Field("accuracies", "heights")))
    monkeypatch.setitem(KINDS, "histogram", renamed)
    later = Bundle.from_files(files)
    assert later.calibrator.cuts.tolist() == bundle.calibrator.edges.tolist()
    assert later.to_files() == files


def test_a_new_optional_field_leaves_older_bundles_their_version(bundle, monkeypatch):
    @dataclass(frozen=True)
    class Smoothed(Histogram):
        smoothing: float | None = None

    files, version = bundle.to_files(), bundle.version
    fields = (*KINDS["histogram"].fields, Field("smoothing", "smoothing", optional=True))
    with monkeypatch.context() as later_release:
        later_release.setitem(KINDS, "histogram", Kind(Smoothed, fields))
        later = Bundle.from_files(files)
        assert isinstance(later.calibrator, Smoothed)
        assert later.version == version
        files = replace(later, calibrator=replace(later.calibrator, smoothing=0.1)).to_files()
        assert Bundle.from_files(files).calibrator.smoothing == 0.1
    with pytest.raises(InputError, match=r"unknown to this release .*smoothing.*upgrade"):
        Bundle.from_files(files)


def test_a_kind_from_a_later_release_is_named(bundle, monkeypatch):
    files = bundle.to_files()
    monkeypatch.delitem(KINDS, "histogram")
    with pytest.raises(InputError, match=r"unknown to this release \(kind 'histogram'\)"):
        Bundle.from_files(files)


def test_a_part_without_a_kind_cannot_be_saved(bundle):
    with pytest.raises(TypeError, match="calibrator: object has no kind"):
        replace(bundle, calibrator=object()).to_files()


def change_the_format_twice(monkeypatch):
    """A later release, in which a histogram's `edges` became `cuts`, and then `bounds`."""
    for old, new in (("edges", "cuts"), ("cuts", "bounds")):

        def step(content, arrays, old=old, new=new):
            arrays[f"calibrator.{new}"] = arrays.pop(content["calibrator"].pop(old)["array"])
            content["calibrator"][new] = {"array": f"calibrator.{new}"}

        monkeypatch.setitem(MIGRATIONS, current_format(), step)
    fields = (Field("bounds", "edges"), Field("accuracies", "accuracies"))
    monkeypatch.setitem(KINDS, "histogram", Kind(Histogram, fields))


def test_a_migrated_bundle_keeps_its_answers_its_version_and_its_files(bundle, monkeypatch):
    fresh = task(50, seed=1)[:2]
    files, before = bundle.to_files(), bundle.score(*fresh)
    change_the_format_twice(monkeypatch)
    migrated = Bundle.from_files(files)
    np.testing.assert_equal(vars(migrated.score(*fresh)), vars(before))
    assert migrated.to_files() == files
    renamed = Bundle.from_files(replace(migrated, name="other").to_files())
    assert (renamed.name, renamed.version) == ("other", before.bundle_version[0])


def test_a_refit_of_a_migrated_bundle_is_a_new_bundle_in_the_new_format(bundle, monkeypatch):
    files, old = bundle.to_files(), manifest_of(bundle)
    with monkeypatch.context() as later_release:
        change_the_format_twice(later_release)
        other = fit(*task(200, seed=1))
        refitted = replace(Bundle.from_files(files), discriminator=other.discriminator)
        files, new = refitted.to_files(), manifest_of(refitted)
        assert new["format_version"] == old["format_version"] + 2
        assert "bounds" in new["content"]["calibrator"]
        assert Bundle.from_files(files).version == refitted.version != old["version"]
    with pytest.raises(InputError, match=f"has bundle format {new['format_version']}"):
        Bundle.from_files(files)
