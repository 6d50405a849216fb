"""JSON parsed a few bytes at a time, against Python's own parser."""

import json
from itertools import chain
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious_monitor.errors import InputError
from cautious_monitor.formats import json_pieces

texts = st.text('a"\\,[]{}é: ', max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)
documents = st.builds(
    json.dumps, values, ensure_ascii=st.booleans(), indent=st.sampled_from([None, 1])
)
piece_bytes = st.integers(2, 30)


def in_pieces_of(size):
    return patch.object(json_pieces, "PIECE_BYTES", size)


@settings(max_examples=200)
@given(documents, piece_bytes)
def test_the_value_is_the_same_wherever_it_is_cut(text, size):
    value = json.loads(text)
    with in_pieces_of(size):  # compared as text, so that NaN equals NaN
        assert repr(json_pieces.loads(text.encode())) == repr(value)
        items = list(chain.from_iterable(json_pieces.items(text.encode())))
    assert repr(items) == repr(value if isinstance(value, list) else [value])


@settings(max_examples=400)
@given(documents, piece_bytes, st.data())
def test_damage_is_refused_just_when_python_refuses_it(text, size, data):
    at, removed = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 2))
    text = text[:at] + data.draw(st.text('1"\\,[]{}: ', max_size=2)) + text[at + removed :]
    with in_pieces_of(size):
        try:
            value = json.loads(text)
        except ValueError:
            with pytest.raises(InputError, match="not valid JSON"):
                json_pieces.loads(text.encode())
        else:
            assert repr(json_pieces.loads(text.encode())) == repr(value)


def test_a_fault_is_placed_in_the_whole_text():
    text = '[\n{"é": [1, 2, 3]},\n{"é": [4, 5, oops]}]'
    with pytest.raises(json.JSONDecodeError) as wanted:
        json.loads(text)
    with in_pieces_of(8), pytest.raises(InputError) as got:
        json_pieces.loads(text.encode())
    assert str(got.value) == f"not valid JSON: {wanted.value}"
