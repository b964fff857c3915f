"""Encoded keys order and tie exactly as plain Python's values do."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cmp_to_key
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.bound_part import BoundPart, Comparison
from streammerge.records.keys.column_keyer import ColumnKeyer
from streammerge.records.keys.keyer import ObjectKeyer
from streammerge.records.keys.keys import ListKeys
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.stored_rows import StoredRows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.types import Spelling, Type
from tests.records.kinds import as_json, text_array

EDGES = [0, 1, 2**63 - 1, 2**63, 10**19, 10**20 - 1, 10**20, 2**127, 10**60]
INTEGERS = st.integers(-3, 3) | st.builds(
    lambda n, sign, d: sign * n + d, *map(st.sampled_from, (EDGES, [1, -1], [-1, 0, 1]))
)
FRACTIONS = st.sampled_from(["", ".0", ".5", ".50", "." + "0" * 17 + "1", "." + "0" * 18 + "1", "." + "9" * 30])
DECIMALS = st.builds("{}{}{}".format, INTEGERS, FRACTIONS, st.sampled_from(["", "", "", "e1", "E-19", "e400", "e-400"]))
TEXTS = st.text("\0\x01\x02\x05aAß\x7fé\uffff\U0001f600", min_size=1, max_size=3) | st.just("a" * 3000)
MOMENTS = st.datetimes(datetime(2024, 3, 30), datetime(2024, 4, 1)) | st.datetimes(datetime(1600, 1, 1))
OSLO = ZoneInfo("Europe/Oslo")


def instant(moment, nanoseconds, zone):
    offset = {"": OSLO.utcoffset(moment.replace(fold=0)), "Z": timedelta(), "-03:30": -timedelta(hours=3.5)}[zone]
    seconds = (moment.replace(microsecond=0) - datetime(1970, 1, 1) - offset) // timedelta(seconds=1)
    return f"{moment.isoformat(timespec='seconds')}.{nanoseconds:09}{zone}", seconds * 10**9 + nanoseconds


def matched(text):
    return text, (0, int(text)) if re.fullmatch("0|-?[1-9][0-9]*", text) else (1, text)


# For each way to compare, values as (their text, what Python compares)
CASES = {
    "int": INTEGERS.map(lambda n: (str(n), n)) | st.sampled_from([("007", 7), ("+1", 1), (" 2 ", 2), ("-0", 0)]),
    "decimal": DECIMALS.map(lambda text: (text, Decimal(text))),
    "float": st.floats().map(lambda x: (repr(x), (x != x, x if x == x else 0))),
    "text": TEXTS.map(lambda text: (text, text)),
    "ignore-case": TEXTS.map(lambda text: (text, text.casefold())),
    "bool": st.sampled_from([("true", 1), ("TRUE", 1), ("false", 0)]),
    "date": st.dates().map(lambda day: (day.isoformat(), day)),
    "time": st.times().map(lambda time: (time.isoformat(), time)),
    "datetime": st.builds(instant, MOMENTS, st.integers(0, 2), st.sampled_from(["", "Z", "-03:30"])),
    "match": (INTEGERS.map(str) | DECIMALS | TEXTS | st.sampled_from(["007", "-0", "+1"])).map(matched),
}


def bound(field, case, descending=False, nulls_first=True):
    part = KeyPart(field, None, descending, nulls_first, Folding(ignore_case=case == "ignore-case"))
    type = (
        case
        if isinstance(case, Type)
        else Type({"ignore-case": "text", "match": "text"}.get(case, case), Spelling(zone=OSLO.key))
    )
    return BoundPart(part, field, (), Comparison(type, by_text=case == "match"), type.spelt(nulls=()))


def compare(a, b, parts):
    for x, y, part in zip(a, b, parts, strict=True):
        if (x is None) != (y is None):
            return -1 if (x is None) == part.nulls_first else 1
        if x != y:
            return -1 if (x < y) != part.descending else 1
    return 0


def assert_ordered_as(keys, values, parts):
    plain = list(map(cmp_to_key(lambda a, b: compare(a, b, parts)), values))
    order = sorted(range(len(plain)), key=plain.__getitem__)
    assert list(keys.order()) == order
    assert keys.first_disorder() == next((n + 1 for n, (a, b) in enumerate(pairwise(plain)) if b < a), None)
    assert keys.behind() == [n for n, key in enumerate(plain) if any(key < earlier for earlier in plain[:n])]
    ordered = keys.take(order)
    assert list(ordered.starts()) == [n for n in range(len(order)) if not n or plain[order[n - 1]] < plain[order[n]]]
    return plain, ordered


@st.composite
def keyed(draw, cases):
    parts = [bound(f"k{n}", case, draw(st.booleans()), draw(st.booleans())) for n, case in enumerate(cases)]
    record = st.tuples(*(st.one_of(*[CASES[case]] * 3, st.just((None, None))) for case in cases))
    return parts, draw(st.lists(st.lists(record, min_size=1, max_size=4), min_size=1, max_size=3))


def check_batches(parts, batches):
    """Each batch is encoded alone, so they differ in representation when they meet."""
    encoded = []
    for batch in batches:
        columns = {p.field: Column(text_array([row[n][0] for row in batch]), "text") for n, p in enumerate(parts)}
        keys, misfits = ColumnKeyer(parts).keys(TableRows(columns, len(batch)))
        assert not misfits
        encoded.append(keys)
    values = [[value for _, value in row] for batch in batches for row in batch]
    plain, ordered = assert_ordered_as(encoded[0].joined(encoded), values, [each.part for each in parts])
    for key, value in zip((keys.at(n) for keys in encoded for n in range(len(keys))), plain, strict=True):
        assert ordered.count_below(key) == sum(other < value for other in plain)
        assert ordered.count_below(key, inclusive=True) == sum(other <= value for other in plain)


@pytest.mark.parametrize("case", CASES)
@given(st.data())
def test_one_part(case, data):
    check_batches(*data.draw(keyed([case])))


@given(st.lists(st.sampled_from(list(CASES)), min_size=2, max_size=3).flatmap(keyed))
def test_several_parts(drawn):
    check_batches(*drawn)


@given(st.lists(st.tuples(st.none() | st.integers(0, 2), st.sampled_from([None, "a", "b"])), min_size=1), st.data())
def test_python_objects(values, data):
    parts = [KeyPart(name, None, data.draw(st.booleans()), data.draw(st.booleans())) for name in "xy"]
    keys, misfits = ObjectKeyer(parts).keys(ObjectRows([{"x": x, "y": y} for x, y in values]))
    assert not misfits
    assert_ordered_as(keys, values, parts)


@given(st.lists(st.integers(0, 4)), st.integers(0, 2))
def test_integer_arrays_and_lists_agree(numbers, first):
    array, plain = ArrayKeys(np.array(numbers, np.int64), counting=True), ListKeys(numbers)
    assert array.counted_from(first) == plain.counted_from(first)
    assert list(array.highest_so_far()) == plain.highest_so_far()
    assert list(array.ranks()) == list(plain.ranks()) == [sorted(set(numbers)).index(n) for n in numbers]


@pytest.mark.parametrize(("low", "high"), [(0, 50), (-(2**49), 2**49), (-(2**50), 2**50), (-(2**63), 2**63 - 1)])
def test_the_sort_of_shuffled_integers_is_stable(low, high):
    random = np.random.default_rng(1)
    values = random.choice(np.append(random.integers(low, high, 40), [low, high]), 5000)
    assert ArrayKeys(values).order().tolist() == sorted(range(5000), key=values.tolist().__getitem__)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(
    ("values", "type", "texts"),
    [
        (pa.array([-(2**63), 5]), Type("int"), [str(-(2**63)), "5"]),
        (pa.array([2**64 - 1], pa.uint64()), Type("decimal"), [str(2**64 - 1)]),
        (pa.array([Decimal("1.50"), None]), Type("decimal"), ["1.5", None]),
        (pa.array([Decimal("1.500")]), Type("decimal", Spelling(",")), ["1,5"]),
        (pa.array([-0.0, 1e300]), Type("float"), ["0", "1e300"]),
        (pa.array([date(2024, 1, 31)]), Type("date", Spelling("%d/%m/%Y")), ["31/01/2024"]),
        (pa.array([date(1600, 1, 1)]), Type("datetime"), ["1600-01-01T00:00:00"]),
        (pa.array([datetime(9999, 12, 31, tzinfo=UTC)]), Type("datetime"), ["9999-12-31 01:00+01"]),
        (pa.array([datetime(2024, 7, 1)]), Type("datetime", Spelling(zone=OSLO.key)), ["2024-06-30T22:00Z"]),
        (pa.array([b"\xff\0"]), Type("binary"), ["/wA="]),
    ],
)
def test_stored_values_tie_with_their_text(values, type, texts, descending):
    keyer = ColumnKeyer([bound("k", type, descending)])
    stored, misfits = keyer.keys(StoredRows.of(pa.record_batch({"k": values})))
    spelt, _ = keyer.keys(TableRows({"k": Column(text_array(texts), "text")}, len(texts)))
    assert not misfits
    assert [stored.at(n) for n in range(len(texts))] == [spelt.at(n) for n in range(len(texts))]


def test_a_json_number_is_not_read_by_the_decimal_mark_of_text():
    keys, misfits = ColumnKeyer([bound("k", Type("decimal", Spelling(",")))]).keys(
        as_json([{"k": 1.125}, {"k": "1,125"}])
    )
    assert (keys.at(0), misfits) == (keys.at(1), [])


@pytest.mark.parametrize(
    ("case", "good", "bad"),
    [
        ("int", "1", ["0x10", "1.5", "1_000", "\u0661"]),
        ("decimal", "1.5", ["NaN", "1,5", "1" * 100_000 + "x"]),
        ("float", "1.5", ["1e", "one"]),
        ("date", "2024-02-29", ["2023-02-29", "2024-01-01T10:00"]),
        ("time", "10:00", ["10", "24:00"]),
        ("datetime", "2024-01-01", ["2024-01-01T25:00", "2024-01-01T10:00+25:00"]),
    ],
)
def test_values_that_do_not_fit_are_named(case, good, bad):
    for value in bad:
        _, misfits = ColumnKeyer([bound("k", case)]).keys(as_json([{"k": good}, {"k": value}, {"k": ""}, {}]))
        assert [index for index, _, _ in misfits] == [1]
