"""No body fails a table's batch, or takes unbounded memory. For a long run, set FUZZ_EXAMPLES."""

import json

import numpy as np
import orjson
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor.formats.bodies import decode_body
from cautious_monitor.records import validate_records
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.compacting import compacted
from cautious_monitor.records.fields import PREDICTION_FIELDS
from cautious_monitor.sources.loggers.rows import records_of
from tests.formats.test_bodies import LIMITS, stream
from tests.formats.test_bodies_fuzz import COLUMNS, SETTINGS, refused_or_read, replaced, values
from tests.formats.test_events import event
from tests.formats.test_files_fuzz import edited, edits, fuzz, pytestmark  # noqa: F401
from tests.tables import ways

ROWS = ways.sample(2, 0, odd_share=0)[0]
TYPED = pa.table(
    {
        "age": [40, None],
        "hours": [[{"a": 1}], None],
        "debt": pa.RunEndEncodedArray.from_arrays([2], [0.5]),
        "job": pa.array(["clerk", "nurse"]).dictionary_encode(),
        "region": pa.array(["a long word, beyond a view's own bytes", "b"], pa.string_view()),
    }
)
BODY = stream(pa.table({"features": TYPED.to_struct_array(), "probability": [0.2, 0.7]}))


@pytest.fixture(autouse=True, scope="module")
def _fitted():
    ways.bundle()


def answer(rows):
    """The codes of what is usable. The rows that would be kept must give the same."""
    expected = ways.bundle().expected
    try:
        records, _ = validate_records(rows, expected)
        ways.bundle().find_strange(records, ways.bundle().score_records(records))
        kept = expected.encoder.rows_in(Columns(rows)).as_json(ways.ORDER, records.positions)
        again = [{"features": orjson.loads(row), "probability": 0.5} for row in kept]
    except ValueError as error:
        raise AssertionError("this would fail the whole batch") from error
    assert validate_records(again, expected)[0].embeddings.tolist() == records.embeddings.tolist()
    return records.embeddings.tolist()


def answer_body(body):
    with refused_or_read():
        rows = decode_body(body, "", LIMITS)
        return answer(pa.concat_tables([rows, rows]) if isinstance(rows, pa.Table) else rows)


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
def test_any_arrow_type_in_a_column_is_scored(column):
    features = pa.table({"age": column, "job": column}).to_struct_array()
    assert len(answer_body(stream(pa.table({"features": features, "probability": [0.2] * 2})))) == 4
    answer_body(stream(pa.table({"features": column, "probability": [0.2] * 2})))


@fuzz
@given(edits=edits, keep_length=st.booleans())
def test_damaged_arrow(edits, keep_length):
    answer_body(edited(BODY, edits, keep_length))


@fuzz
@given(data=st.data(), number=st.sampled_from([0, 1, 3, 255, 2**20, 2**31 - 1, 2**31, 2**32 - 1]))
def test_any_number_in_an_arrow_stream(data, number):
    body = np.frombuffer(BODY, "<u4").copy()
    body[data.draw(st.integers(0, len(body) - 1))] = number
    answer_body(body.tobytes())


@fuzz
@given(changes=st.lists(st.dictionaries(st.sampled_from(ways.ORDER), values), max_size=3))
def test_any_json_in_any_column_is_scored(changes):
    rows = [{"features": ROWS[0] | change, "probability": 0.2} for change in [{}, *changes]]
    codes = answer(rows)
    assert len(codes) == len(rows)
    assert answer(compacted([rows], PREDICTION_FIELDS)) == codes


@fuzz
@given(
    way=st.sampled_from(list(ways.LOGGED)),
    where=st.lists(st.integers(0, 9), min_size=1, max_size=5),
    value=values,
)
def test_any_json_anywhere_in_a_logged_table(way, where, value):
    request = event("request", json.dumps(replaced(ways.LOGGED[way](ROWS), where, value)).encode())
    halves = [request, event("response", {"predictions": [[0.3, 0.7]] * 2})]
    with refused_or_read():
        answer(records_of(halves, SETTINGS, ways.bundle().expected))
