"""The group against DuckDB, over nulls, notations, zones, changes of clocks, kinds of input, cuts and spills."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from streammerge.expressions.moments import period_starts
from streammerge.records.schema.types import Spelling, Type
from tests.inputs import Supply, blocks, staged, supplies_of, tiny_blocks
from tests.operations.keyed import collected, keys, memories, tables

_TYPES = {"n": pa.int64(), "k": pa.string(), "at": pa.timestamp("us", "UTC"), "price": pa.decimal128(12, 2)}
# The clocks go forward, and back, within an hour of these.
NIGHTS = [
    ("UTC", datetime(2024, 3, 31, 1, tzinfo=UTC)),
    ("Europe/Berlin", datetime(2024, 3, 31, 1, tzinfo=UTC)),
    ("Europe/Berlin", datetime(2024, 10, 27, 1, tzinfo=UTC)),
    ("America/Sao_Paulo", datetime(2017, 10, 15, 3, tzinfo=UTC)),
    ("Asia/Kolkata", datetime(2024, 3, 31, 18, tzinfo=UTC)),
]
COLUMNS = {
    "count()": "count(*)",
    "count(price)": "count(price)",
    "countDistinct(price)": "count(distinct price)",
    "count(distinct k)": "count(distinct k)",
    "sum(price)": "sum(price)",
    "round(sum(n * price) - 1, 1)": "round(sum(n * price) - 1, 1)",
    "avg(price)": "avg(price)",
    "min(price)": "min(price)",
    "max(price * 2)": "max(price * 2)",
    "max(k)": "max(k)",
    "dateDiff(min(at), max(at), 'second')": 'epoch(max("at")) - epoch(min("at"))',
    "first(price)": "first(price order by {0}) filter (price is not null)",
    "last(price)": "last(price order by {1}) filter (price is not null)",
    "sum(case when k like 'a%' then 1 else 0 end)": "sum(case when k like 'a%' then 1 else 0 end)",
}


@st.composite
def sales(draw, night, first):
    times = st.sampled_from([-1500, -61, -60, -30, -1, 0, 1, 29, 30, 60, 61, 180, 1400]).map(
        lambda minutes: night + timedelta(minutes=minutes)
    )
    prices = st.sampled_from([None, *map(Decimal, ["0.10", "0.20", "-3.75", "1250.00", "1234567.89"])])
    record = st.fixed_dictionaries({"k": st.sampled_from(["a", "ab", "é", None]), "at": times, "price": prices})
    records = draw(st.lists(record, min_size=draw(st.sampled_from([1, 10])), max_size=25))
    return [{"n": n, **each} for n, each in enumerate(records, first)]


def source(path, kind, records, zone):
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(records, pa.schema(_TYPES)), path := path.with_suffix(".parquet"))
        return sm.read(path, timezone=zone)
    if kind == "german":
        comma = str.maketrans(",.", ".,")
        records = [r | {"price": "n/a" if r["price"] is None else f"{r['price']:,}".translate(comma)} for r in records]
    records = [r | {"at": r["at"].astimezone(ZoneInfo(zone)).isoformat()} for r in records]
    if kind == "jsonl":
        records = [r | {"price": r["price"] and float(r["price"])} for r in records]
    types = {"price": "decimal(,)"} if kind == "german" else {}
    return Supply(records, "jsonl" if kind == "jsonl" else "csv").source(path, timezone=zone, types=types)


def by_duckdb(records, zone, query):
    with duckdb.connect() as connection:
        connection.register("sales", pa.Table.from_pylist(records, pa.schema(_TYPES)))
        return connection.execute(f"set timezone = '{zone}'; {query}").fetchall()


def alike(ours, theirs):
    if isinstance(ours, str) or ours is None or theirs is None:
        return ours == theirs
    return math.isclose(ours, theirs, rel_tol=1e-12) if float in (type(ours), type(theirs)) else ours == theirs


@pytest.mark.parametrize("every", [None, "30m", "1d"])
@given(st.data(), st.sampled_from(NIGHTS), st.sampled_from(["k", "k", "price", None]), st.booleans(), memories, blocks)
def test_it_gives_what_duckdb_gives(tmp_path, every, data, night, key, by_time, memory, block):
    zone, kinds = night[0], st.sampled_from(["csv", "german", "jsonl", "parquet"])
    inputs = [data.draw(sales(night[1], 100 * index)) for index in range(data.draw(st.integers(1, 2)))]
    chosen = data.draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5, unique=True))
    options = {"time": "at" if every or by_time else None, "every": every, "memory": memory}
    if in_order := every and data.draw(st.booleans()):
        options["lateness"] = "3d" if data.draw(st.booleans()) else None
        inputs = inputs if options["lateness"] else [sorted(each, key=lambda r: r["at"]) for each in inputs]
    sources = [source(tmp_path / str(n), data.draw(kinds), each, zone) for n, each in enumerate(inputs)]
    with tiny_blocks(block):
        columns = {f"c{n}": each for n, each in enumerate(chosen)}
        ours = collected(sm.group(*sources, key=key, columns=columns, sorted=bool(in_order), **options))
    for record in ours:
        record |= {"at": datetime.fromisoformat(record["at"]).timestamp()} if every else {}
        record |= {"price": Decimal(str(record["price"]))} if record.get("price") else {}
    period = {"30m": 'epoch("at") - epoch("at") % 1800', "1d": "epoch(date_trunc('day', \"at\"))"}.get(every)
    parts, order = list(filter(None, [period, key])), '"at", n' if options["time"] else "n"
    query = f"select {', '.join([*parts, *(COLUMNS[each].format(order, order) for each in chosen)])} from sales"
    query += f" group by all order by {', '.join(f'{n} nulls first' for n in range(1, len(parts) + 1))}" * bool(parts)
    theirs = by_duckdb([record for each in inputs for record in each], zone, query)
    assert len(ours) == len(theirs)
    for record, row in zip(ours, theirs, strict=True):
        assert all(map(alike, record.values(), row)), (record, row)


@given(st.data(), keys, memories, blocks)
def test_each_key_is_one_group_however_it_is_spelt(data, key, memory, block):
    inputs = [data.draw(tables(key, "n", first=first)) for first in (0, 100)]
    expected = {}
    for record in (record for each in inputs for record in each):
        expected.setdefault(key.match_order(record, promised=False), []).append(record["n"])
    with staged(data.draw(supplies_of(inputs, key.kinds, (*key.names, "n"))), block) as sources:
        groups = collected(sm.group(*sources, key=key.spec, columns=["a=first(n)", "b=sum(n)"], memory=memory))
    assert sorted((each["a"], each["b"]) for each in groups) == sorted((own[0], sum(own)) for own in expected.values())


@given(st.lists(st.floats(-1e15, 1e15) | st.floats(-1, 1), min_size=1, max_size=40), st.randoms(), memories, blocks)
def test_a_sum_of_floats_does_not_depend_on_their_order(floats, random, memory, block):
    def total(**options):
        with staged([Supply([{"x": x} for x in floats], "parquet", (3,))], block) as sources:
            return collected(sm.group(*sources, columns="x=sum(x)", **options))[0]["x"]

    first = total()
    random.shuffle(floats)
    assert total(memory=memory) == first
    assert first == pytest.approx(math.fsum(floats), rel=1e-15, abs=1e-24 * max(map(abs, floats)) + 1e-320)


def test_sums_pass_64_bits_and_keep_infinities():
    table = pa.table({"i": [2**63 - 1] * 3, "x": [1.0, math.inf, 2.0]})
    assert collected(sm.group(table, columns=["sum(i)", "sum(x)"])) == [{"sum_i": 3 * (2**63 - 1), "sum_x": math.inf}]


def test_the_last_of_every_field_keeps_its_type():
    table = pa.table(
        {"id": [1, 1], "tags": [["a"], None], "at": pa.array([5, None], pa.timestamp("ms")), "b": [b"", b"x"]}
    )
    result = pa.table(sm.group(table, key="id", columns="last(*)"))
    assert result.schema.types == table.schema.types
    assert result.to_pylist() == [table.to_pylist()[0] | {"b": b"x"}]


CHANGES = [
    ("America/New_York", datetime(2024, 11, 3, 6, tzinfo=UTC)),
    ("America/New_York", datetime(2024, 3, 10, 7, tzinfo=UTC)),
    ("Australia/Lord_Howe", datetime(2024, 4, 6, 15, tzinfo=UTC)),
    ("Australia/Lord_Howe", datetime(2024, 10, 5, 15, 30, tzinfo=UTC)),
    ("Pacific/Chatham", datetime(2024, 4, 6, 14, tzinfo=UTC)),
    ("Pacific/Chatham", datetime(2024, 9, 28, 14, tzinfo=UTC)),
    *NIGHTS,
]


@given(st.sampled_from(CHANGES), st.sampled_from([25, 40, 45, 60, 70, 90, 150, 180, 1440]))
def test_periods_follow_each_other_across_a_change_of_clocks(change, minutes):
    clock, at = Type("datetime", Spelling(zone=change[0])), int(change[1].timestamp())
    seconds = np.arange(at - 5 * 3600, at + 5 * 3600, 300)
    starts = period_starts(seconds, minutes * 60, clock)
    assert (starts <= seconds).all() and (np.diff(starts) >= 0).all()
    assert (period_starts(starts, minutes * 60, clock) == starts).all()
    assert ((starts[1:] == starts[:-1]) | (starts[1:] == seconds[1:])).all()
