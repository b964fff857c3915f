"""Picking from Arrow's arrays, spelling and reading stored values, and hashing keys, against plain Python."""

from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammerge.kernel import arrays, json, order, values
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.chunks import Chunked, every_pick

WORDS = st.text("aé", max_size=14)
KINDS = [
    (pa.bool_(), st.booleans()),
    *((pa.type_for_alias(f"int{bits}"), st.integers(-128, 127)) for bits in (8, 16, 32, 64)),
    (pa.decimal128(5, 0), st.integers(-999, 999)),
    *((kind, WORDS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((pa.dictionary(index, pa.string()), WORDS) for index in (pa.int8(), pa.uint16(), pa.int32(), pa.int64())),
]


@pytest.mark.parametrize(("kind", "items"), KINDS, ids=str)
@given(st.data())
def test_values_are_picked_from_slices_of_chunks(kind, items, data):
    lists = data.draw(st.lists(st.lists(st.none() | items, min_size=2, max_size=12), min_size=1, max_size=4))
    whole = [value for each in lists for value in each[1:]]
    indices = data.draw(st.lists(st.integers(0, len(whole) - 1), max_size=40))
    chunks = [pa.array(each, kind)[1:] for each in lists]
    picked = Chunked(chunks).picked(every_pick(list(map(len, chunks)))[indices])
    picked.validate(full=True)
    assert picked.to_pylist() == [whole[index] for index in indices]


@pytest.mark.parametrize("pick", [-1, 2, 1 << 32])
def test_a_pick_outside_the_chunks_is_refused(pick):
    with pytest.raises(ValueError, match="outside"):
        Chunked([pa.array([1, 2])]).picked(np.array([pick]))


def test_an_offset_outside_the_data_is_refused():
    offsets = np.array([0, 9, 2], np.int32)
    broken = pa.Array.from_buffers(pa.string(), 2, [None, pa.py_buffer(offsets), pa.py_buffer(b"ab")])
    with pytest.raises(ValueError, match="outside"):
        Chunked([broken]).texts(None)


@given(st.integers(-(10**38) + 1, 10**38 - 1) | st.integers(-2000, 2000), st.integers(0, 38), st.integers(0, 38))
def test_decimals_are_spelt(units, scale, keep):
    words = np.frombuffer(units.to_bytes(16, "little", signed=True), np.int64).reshape(1, 2)
    whole, _, fraction = format(Decimal(f"{units}e-{scale}"), "f").partition(".")
    fraction = fraction[:keep] + fraction[keep:].rstrip("0")
    assert arrays.spelt_numbers(words, scale, keep).to_strings() == [f"{whole}.{fraction}".removesuffix(".")]


@given(st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_integers_are_spelt(numbers):
    assert arrays.spelt_numbers(np.array(numbers, np.int64)).to_strings() == list(map(str, numbers))


@given(st.lists(st.dates()))
def test_days_are_spelt_and_read(days):
    numbers = [(day - date(1970, 1, 1)).days for day in days]
    spelt = arrays.spelt_days(np.array([*numbers, -719163, 2932897], np.int64))
    assert spelt.to_strings() == [*map(date.isoformat, days), None, None]
    found, read = values.days(spelt)
    assert found[read].tolist() == numbers


@given(st.text("-.0159", max_size=24), st.integers(0, 20), st.integers(0, 20))
def test_decimals_are_read_exactly_or_not_at_all(text, digits, scale):
    words, (is_read,) = values.decimals(Texts.of([text]), digits, scale)
    whole, point, fraction = text.removeprefix("-").partition(".")
    is_number = whole.isdigit() and (not point or fraction.isdigit())
    assert is_read == (is_number and len(whole) <= min(digits, 18) and len(fraction) <= scale <= 18)
    if is_read:
        assert int.from_bytes(words.tobytes(), "little", signed=True) == int(text.replace(".", "")) * 10 ** (
            scale - len(fraction)
        )


@given(st.data(), st.sampled_from([st.integers(-3, 40), st.binary(max_size=10).map(lambda each: each + b"\1")]))
def test_keys_are_found_by_hash(data, keys):
    known, wanted = (data.draw(st.lists(keys, min_size=1, max_size=60)) for _ in range(2))
    make = Texts.of if isinstance(known[0], bytes) else np.array
    table = order.Hashed(make(known))
    assert table.firsts.tolist() == list(map(known.index, known))
    assert table.look_up(make([*wanted, *known])).tolist() == [
        known.index(k) if k in known else -1 for k in (*wanted, *known)
    ]


def test_the_elements_of_arrays():
    widths, elements = json.elements(Texts.of(['[ 1 , "],[" ,[2,{"a":[]}]]', "[ ]", None, '"[1]"', "[null]", "[1,"]))
    assert widths.tolist() == [3, 0, -1, -1, 1, 1]
    assert elements.to_strings() == ["1", '"],["', '[2,{"a":[]}]', "null", "1"]
