import gzip
import json
import math
import struct
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor.config import LimitSettings
from cautious_monitor.errors import InputError, TooLargeError
from cautious_monitor.formats.bodies import ARROW, decode_body, encode_arrow
from cautious_monitor.formats.inflating import inflate
from cautious_monitor.formats.json_text import parsed_bytes
from cautious_monitor.records import Expected, Unreadable, validate_records

LIMITS = LimitSettings(max_body_bytes=1 << 20, max_request_records=1000, max_nesting=8)
ROWS = [{"id": "é\u2028", "embedding": [1.0, 2.0]}, {"id": 2, "text": '\\"[[[[[[[[[{'}]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@contextmanager
def arrow_memory_under(limit):
    default = pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(default))
    _POOLS.append(pool)  # it must outlive whatever it allocated
    try:
        yield
    finally:
        pa.set_memory_pool(default)
    assert pool.max_memory() < limit


_POOLS = []


@pytest.mark.parametrize("content_type", ["application/json", "application/x-ndjson", ""])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        *(f"\n{n.join(LINES)}{n}" for n in ["\n", "\r\n", "\r", "\n \n"]),
    ],
)
def test_json_as_it_is_written(text, encoding, content_type):
    assert decode_body(text.encode(encoding), content_type, LIMITS) == ROWS


def test_a_bad_line_costs_only_itself():
    body = b'{"a": [\n' * 20 + b'{"a": NaN}\n{"a": "\xe9"}\n' + b"[" * 9 + b"]" * 9
    *cut_off, kept, latin, deep = decode_body(body, "application/jsonl", LIMITS)
    assert [type(row) for row in cut_off] == [Unreadable] * 20
    assert math.isnan(kept["a"])
    assert latin.detail == "not valid JSON: byte 7 is not UTF-8"
    assert "limits.max_nesting is 8" in deep.detail


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(value, dict | list) else 0


marks = st.text('[]{}"\\', max_size=5)
nested = st.recursive(marks, lambda inner: st.lists(inner) | st.dictionaries(marks, inner))


@given(nested, st.integers(4, 8))
def test_nesting_is_measured_outside_strings(value, wrappings):
    for _ in range(wrappings):
        value = [value]
    if depth(value) <= 8:
        assert decode_body(json.dumps(value).encode(), "", LIMITS) == value
    else:
        with pytest.raises(InputError, match="max_nesting"):
            decode_body(json.dumps(value).encode(), "", LIMITS)


@pytest.mark.parametrize(
    "body", [b"[" + b"[]," * 70_000 + b"0]", b"{}" + b"\n" * 9000 + b"{}"], ids=range(2)
)
def test_json_that_is_dear_to_build_is_refused(body):
    with pytest.raises(TooLargeError, match=r"limits\.max_"):
        decode_body(body, "", LIMITS)


@pytest.mark.parametrize("lines", [1, 2])
def test_the_values_in_a_body_are_bounded_however_short(lines):
    line = b'{"embedding": [' + b"0," * (140_000 // lines) + b"0]}\n"
    with pytest.raises(TooLargeError, match=r"too many values: .* allows 131072"):
        decode_body(line * lines, "", LIMITS)


def test_gzip_members_share_the_limit():
    assert inflate(gzip.compress(b"ab") * 2, 4) == b"abab"
    with pytest.raises(TooLargeError):
        inflate(gzip.compress(b"ab") * 2, 3)
    with pytest.raises(InputError, match="more than 16 gzip members"):
        inflate(gzip.compress(b"") * 100_000, 4)


VECTORS = [[1.0, 2.0], None, [3.0, 4.0]]
NAMES = ["a", None, "a"]
TENSOR = pa.fixed_shape_tensor(pa.float32(), [2])


@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}, {"compression": "lz4"}])
@pytest.mark.parametrize(
    ("embedding", "segment"),
    [
        (pa.array(VECTORS), pa.array(NAMES).dictionary_encode()),
        (pa.array(VECTORS, pa.list_view(pa.float32())), pa.array(NAMES, pa.string_view())),
        (
            pa.ExtensionArray.from_storage(TENSOR, pa.array(VECTORS, TENSOR.storage_type)),
            pa.RunEndEncodedArray.from_arrays([1, 2, 3], NAMES),
        ),
        (
            pa.array(VECTORS).cast(pa.large_list(pa.float16())),
            pa.DictionaryArray.from_arrays([0, 1, 0], pa.array(["a", None], pa.string_view())),
        ),
    ],
)
def test_arrows_layouts_give_the_same_records(embedding, segment, options):
    table = pa.table({"embedding": embedding, "segment": segment, "other": [[[1]]] * 3})
    rows = decode_body(stream(table, **options), "", LIMITS)
    records, (refusal,) = validate_records(rows, Expected(2, 2, scores_from="head"))
    assert (records.embeddings.tolist(), refusal.position) == ([[1, 2], [3, 4]], 1)
    assert records.segments.to_pylist() == ["a", "a"]


def test_an_arrow_file_is_read_like_a_stream():
    table, sink = pa.table({"id": ["a"]}), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    assert decode_body(sink.getvalue().to_pybytes(), ARROW, LIMITS) == table


def shared_views():
    views = pa.py_buffer(struct.pack("<i4sii", 100_000, b"xxxx", 0, 0) * 1000)
    return pa.Array.from_buffers(
        pa.string_view(), 1000, [None, views, pa.py_buffer(b"x" * 100_000)]
    )


def growing_dictionary():
    words = pa.array(["x" * 200_000, *map(str, range(100))])
    chunks = [
        pa.DictionaryArray.from_arrays(pa.array([], pa.int8()), words[:n]) for n in range(1, 100)
    ]
    batches = [pa.record_batch({"other": chunk}) for chunk in chunks]
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_stream(sink, batches[0].schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def of(column, name="text", **options):
    return lambda: stream(pa.table({name: column()}), **options)


LONG = pa.array(["x" * 100_000])
ZEROS = np.zeros(1000, np.int32)
BOMBS = {
    "zstd": of(lambda: [np.zeros(1 << 22)], "embedding", compression="zstd"),
    "lz4, in a column that is not read": of(lambda: ["x" * (1 << 25)], "other", compression="lz4"),
    "compressed dictionary": of(
        lambda: pa.array(["x" * (1 << 25)]).dictionary_encode(), compression="zstd"
    ),
    "dictionary": of(lambda: pa.DictionaryArray.from_arrays(ZEROS, LONG)),
    "dictionary deltas": growing_dictionary,
    "run ends": of(lambda: pa.RunEndEncodedArray.from_arrays([1000], LONG)),
    "string views": of(shared_views),
    "list views": of(
        lambda: pa.ListViewArray.from_arrays(ZEROS, ZEROS + 9999, np.ones(9999)), "logits"
    ),
    "null rows": of(lambda: pa.Array.from_buffers(pa.null(), 2**30, [None])),
    "null items": of(
        lambda: pa.ListArray.from_arrays(
            [0, 2**30], pa.Array.from_buffers(pa.null(), 2**30, [None])
        ),
        "embedding",
    ),
    "bits": of(lambda: [np.ones(1 << 22, bool)], "embedding"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_arrow_that_is_small_only_on_the_wire_is_refused_unbuilt(name):
    body = BOMBS[name]()
    assert len(body) < LIMITS.max_body_bytes
    with (
        arrow_memory_under(LIMITS.max_body_bytes),
        pytest.raises(TooLargeError, match=r"limits\.max_"),
    ):
        decode_body(body, ARROW, LIMITS)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table([[1], [2]], ["id", "id"]), "two columns named id"),
        (
            pa.table({"embedding": [[[1.0]]]}),
            "column embedding cannot have the type list<item: list",
        ),
        (pa.table({"id": pa.array([b"\xff"]).view(pa.string())}), "Invalid UTF8"),
    ],
)
def test_a_wrong_schema_is_named(table, message):
    with pytest.raises(InputError, match=message):
        decode_body(encode_arrow(table), ARROW, LIMITS)


def test_one_wide_row_does_not_widen_its_batch():
    rows = [{"embedding": [1], "logits": [0] * (30_000 if n == 5 else 4)} for n in range(1024)]
    records, (refusal,) = validate_records(rows, Expected(1))
    assert (records.probabilities.shape, refusal.position) == ((1023, 4), 5)
    assert validate_records([rows[5]] * 200, Expected(1))[1] == []


@pytest.mark.parametrize(
    "row",
    [{"embedding": [n / 7 for n in range(512)]}, {"id": "a", "label": 1}, {"text": "x" * 999}],
)
def test_the_memory_of_parsed_json_is_estimated(row):
    text = json.dumps([row] * 1000).encode()
    tracemalloc.start()
    try:
        parsed = json.loads(text)
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert parsed[0] == row
    assert used / 2 < parsed_bytes(text) < 4 * used
