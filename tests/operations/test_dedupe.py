"""The dedupe against DuckDB and a loop, over spellings, nulls, zones, kinds of input, cuts and spills."""

import asyncio
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.clock import run_virtually
from tests.inputs import FILE_KINDS, Supply, blocks, staged, supplies_of
from tests.operations.keyed import collected, keys, memories, tables
from tests.operations.test_group import NIGHTS, by_duckdb, sales, source
from tests.operations.test_join_time import CLOCKS


def numbers(stream):
    return [record["n"] for record in collected(stream)]


@given(st.data(), keys, memories, blocks)
def test_the_first_of_each_key_passes_however_it_is_spelt(data, key, memory, block):
    inputs, seen, expected = [data.draw(tables(key, "n", first=first)) for first in (0, 100)], set(), []
    for record in (record for each in inputs for record in each):
        identity = key.match_order(record, promised=False)
        expected += [record["n"]] * (identity not in seen or all(record[name] is None for name in key.names))
        seen.add(identity)
    kinds = [kind for kind in key.kinds if kind in (*FILE_KINDS, "list")]
    with staged(data.draw(supplies_of(inputs, kinds, (*key.names, "n"))), block) as sources:
        assert numbers(sm.dedupe(*sources, key=key.spec, memory=memory)) == expected


@given(st.data(), st.sampled_from(NIGHTS), st.sampled_from(["at,k", "price,at", None]), memories)
def test_it_gives_what_duckdb_gives(tmp_path, data, night, key, memory):
    inputs = [data.draw(sales(night[1], first)) for first in (0, 100)]
    spelt = inputs if key else [[record | {"n": record["n"] % 2} for record in each] for each in inputs]
    kinds = st.sampled_from(["csv", "german", "jsonl", "parquet"])
    sources = [source(tmp_path / str(n), data.draw(kinds), each, night[0]) for n, each in enumerate(spelt)]
    parts = (key or "n % 2,k,at,price").replace("at", '"at"')
    query = f"select n from sales qualify row_number() over (partition by {parts} order by n) = 1 order by n"
    expected = [n if key else n % 2 for (n,) in by_duckdb([*inputs[0], *inputs[1]], night[0], query)]
    assert numbers(sm.dedupe(*sources, key=key, memory=memory)) == expected


@given(st.data(), st.sampled_from(CLOCKS), st.integers(1, 4), st.sampled_from([None, 1, 3]), memories, blocks)
def test_a_repeat_is_near_the_last_that_passed(data, clock, within, lateness, memory, block):
    lateness = None if "1500" in str(clock[0](0, 0)) else lateness  # no key is forgotten so long ago
    ticks = st.none() | st.integers(0, 12) | st.integers(0, 12)
    drawn = data.draw(st.lists(st.tuples(st.sampled_from("xyz"), ticks), min_size=8, max_size=25))
    lasts, highest, expected = {}, -99, []
    for n, (key, tick) in enumerate(drawn):
        highest = max(highest, -99 if tick is None else tick)
        is_known = key in lasts and not (lateness and lasts[key] + within + lateness < highest)
        if tick is None or not is_known or abs(tick - lasts[key]) > within:
            expected.append(n)
            lasts |= {} if tick is None else {key: tick}
    spell, unit, kinds = clock
    records = [{"n": n, "k": key, "t": None if t is None else spell(t, n)} for n, (key, t) in enumerate(drawn)]
    options = {"within": timedelta(seconds=within * unit), "lateness": lateness and lateness * unit, "memory": memory}
    with staged(data.draw(supplies_of([records], kinds)), block) as sources:
        assert numbers(sm.dedupe(*sources, key="k", time="t", **options)) == expected


def test_without_a_time_the_clock_counts():
    async def events():
        for n, pause in enumerate([0, 50, 9, 2, 30]):
            await asyncio.sleep(pause)
            yield {"n": n, "k": 1}

    assert [each["n"] for each in run_virtually(sm.dedupe(events(), key="k", within="1m").collect())] == [0, 3]


def test_objects_pass_as_they_are():
    items = [{"a": 1, "b": [2]}, {"b": [2], "a": 1, "c": None}, 7, "7", 7, (1, 2), (1, 2)]
    assert list(map(id, collected(sm.dedupe(items)))) == [id(items[n]) for n in (0, 2, 3, 5)]
    assert collected(sm.dedupe(["a", "B", "A", "b"], key=str.lower)) == ["a", "B"]


def test_a_field_that_comes_late_does_not_part_the_earlier_records():
    records = [{"a": 1}, *({"a": n} for n in range(2, 1200)), {"b": 1}, {"a": 1, "b": None}, {"a": 1, "b": 1}, {"b": 1}]
    with staged([Supply(records, "jsonl")], 4000) as sources:
        assert len(collected(sm.dedupe(*sources))) == len(records) - 2


@dataclass(frozen=True)
class Point:
    x: int


@dataclass(frozen=True)
class Spot:
    x: int


_plain = st.sampled_from(
    [
        0,
        2,
        2.0,
        Decimal("2.00"),
        0.5,
        "2",
        "YQ==",
        b"a",
        date(2024, 1, 1),
        "2024-01-01",
        Point(2),
        Spot(2),
        len,
        range(2),
    ]
)
_values = st.recursive(_plain, lambda some: st.tuples(some, some) | st.frozensets(some, max_size=2), max_leaves=3)


@given(st.lists(_values, max_size=12), st.booleans())
def test_the_keys_of_objects_need_no_order(values, has_key):
    kept = collected(sm.dedupe([{"k": each} for each in values], **{"key": lambda item: item["k"]} if has_key else {}))
    assert [each["k"] for each in kept] == list(dict.fromkeys(values))
