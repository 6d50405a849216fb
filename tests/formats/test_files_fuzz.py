"""Any file gives rows or an InputError. For a long run, set FUZZ_EXAMPLES=20000."""

import csv
import io
import os
import zipfile
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files import count_rows, read_rows
from cautious_monitor.formats.writers import open_writer
from cautious_monitor.records import FIELDS, validate_records
from tests.formats.test_files import CSV, EXPECTED, GERMAN_CSV, JSON_SPELLINGS, RECORDS, as_dicts

fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)))
pytestmark = [pytest.mark.timeout(0)] if "FUZZ_EXAMPLES" in os.environ else []

PIECES = [
    *"\"',;\t\n\r []{}().:-+/%#\\\0e019−٣",
    *["", "2024", "01/02/", "12:30", "pm", "Feb", "NaN", "1e999", "null", "true", "9" * 30],
    *["\\ud800", "\ufeff", "b'", "1j"],
]
tricky_text = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
edits = st.lists(
    st.tuples(
        st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4) | tricky_text.map(str.encode)
    ),
    min_size=1,
    max_size=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    for suffix in "parquet", "arrow", "npz":
        with open_writer(folder / f"seed.{suffix}") as writer:
            writer.write(pa.Table.from_pylist(RECORDS))
    (folder / "seed.csv").write_text(CSV, "utf-8")
    (folder / "seed.tsv").write_text(GERMAN_CSV, "utf-16")
    (folder / "seed.jsonl").write_text(JSON_SPELLINGS["vector as text"])
    (folder / "seed.json").write_text(JSON_SPELLINGS["indented array"])
    return folder


def read_and_validate(path):
    with suppress(InputError):
        count_rows(path)
        for rows in read_rows(path, 2):
            records, refusals = validate_records(rows, EXPECTED, with_truth=True)
            assert len(records) + len(refusals) == len(rows)


def edited(content, edits, keep_length):
    content = bytearray(content)
    for where, removed, inserted in edits:
        start = int(where * len(content))
        content[start : start + (len(inserted) if keep_length else removed)] = inserted
    return bytes(content)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet", "arrow", "npz"])
@fuzz
@given(edits=edits, keep_length=st.booleans())
def test_damaged_files(folder, suffix, edits, keep_length):
    path = folder / f"damaged.{suffix}"
    path.write_bytes(edited((folder / f"seed.{suffix}").read_bytes(), edits, keep_length))
    read_and_validate(path)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@fuzz
@given(edits=edits, by_column=st.booleans())
def test_damaged_arrays_in_a_sound_archive(folder, edits, by_column):
    array = io.BytesIO()
    np.save(array, np.ones((3, 2), order="F" if by_column else "C"))
    with zipfile.ZipFile(folder / "inner.npz", "w") as archive:
        archive.writestr("embedding.npy", edited(array.getvalue(), edits, keep_length=True))
    read_and_validate(folder / "inner.npz")


@fuzz
@given(
    names=st.lists(st.sampled_from([*FIELDS, "emb_0", "choice_0"]), min_size=2, max_size=2),
    rows=st.lists(st.tuples(tricky_text, tricky_text), min_size=1, max_size=4),
)
def test_any_text_in_any_field(folder, names, rows):
    with (folder / "cells.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([names, *rows])
    read_and_validate(folder / "cells.csv")


@fuzz
@given(
    texts=st.lists(tricky_text.filter(lambda text: "\r" not in text), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back(folder, texts, delimiter):
    rows = [{"id": f"{text}{n}", "text": text or None} for n, text in enumerate(texts)]
    with (folder / "quoted.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["id", "text"], delimiter=delimiter, quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(rows)
    assert as_dicts(folder / "quoted.csv") == rows
