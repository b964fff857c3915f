"""Data frames in and out."""

import asyncio
import gc
import threading
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streammerge as sm

WORDS, LONG = ["b", None, "", "a word that is too long for a view", "NA", "\\N"], "é" * 20
MOMENTS = [datetime(2024, 3, 31, 1, 30), None, datetime(1969, 12, 31, 23, 59, 59)]

pl.LazyFrame({"n": [1]}).collect(engine="streaming")  # Polars keeps the descriptors that its first query opens


def cycled(values, type=None):
    return pa.array([values[index % len(values)] for index in range(12)], type)


COLUMNS = {
    "null": cycled([None]),
    "bool": cycled([True, None, False]),
    **{f"int{bits}": cycled([-(2 ** (bits - 1)), None, 2 ** (bits - 1) - 1], f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": cycled([0, None, 2**bits - 1], f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": cycled([1.5, None, float("inf"), -0.0]).cast(f"float{bits}") for bits in (16, 32, 64)},
    **{
        f"decimal{bits}": cycled([Decimal("-1.50"), None, Decimal("0.01")], getattr(pa, f"decimal{bits}")(9, 2))
        for bits in (32, 64, 128, 256)
    },
    **{name: cycled(WORDS, name) for name in ("string", "large_string", "string_view")},
    **{name: cycled([b"\0\xff" * 9, None, b""], name) for name in ("binary", "large_binary", "binary_view")},
    "fixed": cycled([b"ab", None], pa.binary(2)),
    **{name: cycled([date(1, 1, 1), None, date(9999, 12, 31)], name) for name in ("date32", "date64")},
    **{
        name: cycled([time(23, 59, 59), None], name) for name in ("time32[s]", "time32[ms]", "time64[us]", "time64[ns]")
    },
    **{f"at {unit}": cycled(MOMENTS, pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")},
    "zoned": cycled(MOMENTS, pa.timestamp("us", "Europe/Oslo")),
    "duration": cycled([timedelta(-1, 5), None], pa.duration("ms")),
    "interval": cycled([pa.MonthDayNano([1, 2, 3000]), None]),
    "list": cycled([[1, None], None, []]),
    "large_list": cycled([[LONG], None], pa.large_list(pa.string_view())),
    "list_view": cycled([[1, 2], None], pa.list_view(pa.int8())),
    "fixed_list": cycled([[1, 2], None], pa.list_(pa.int8(), 2)),
    "struct": cycled([{"a": 1, "b": [LONG]}, None, {"a": None, "b": None}]),
    "map": cycled([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
    "dictionary": cycled(WORDS).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string())),
    "coded numbers": cycled([7, None]).dictionary_encode(),
    "runs": pa.RunEndEncodedArray.from_arrays(pa.array([5, 12], pa.int32()), pa.array(["x", None])),
    "union": pa.UnionArray.from_sparse(cycled([0, 1], pa.int8()), [cycled([1]), cycled(["a"])]),
    "uuid": cycled([uuid.UUID(int=5).bytes, None], pa.uuid()),
}
IDS = [5, 3, 11, 0, 8, 1, 9, 2, 10, 4, 7, 6]
TABLE = pa.table({"id": IDS, **COLUMNS})
_BEYOND_POLARS = "interval", "union", "decimal256", "runs", "list_view", "uuid"
_BEYOND_DUCKDB = "float16", "decimal256"
_OF_PANDAS = (
    "bool",
    "int64",
    "float64",
    "string",
    "at ns",
    "zoned",
    "duration",
    "dictionary",
    "list",
    "struct",
    "date32",
)


def of_duckdb():
    known = TABLE.drop_columns(_BEYOND_DUCKDB)  # noqa: F841
    return duckdb.connect().sql("from known")


FRAMES = {
    "table": lambda: TABLE,
    "chunks": lambda: pa.concat_tables([TABLE.slice(0, 5), TABLE.slice(5, 1), TABLE.slice(6)]),
    "polars": lambda: pl.DataFrame(TABLE.drop_columns(_BEYOND_POLARS)),
    "pandas": lambda: TABLE.select(["id", *_OF_PANDAS]).to_pandas(),
    "duckdb": of_duckdb,
}
KEYS = pa.table({"id": IDS})
OPERATIONS = {
    "merge": lambda make: sm.merge_left_to_right(make()),
    "round robin": lambda make: sm.merge_round_robin(make(), make()),
    "sort": lambda make: sm.sort(make(), key="id"),
    "spilling sort": lambda make: sm.sort(make(), make(), key="id", memory=1000),
    "sorted merge": lambda make: sm.merge_sorted(sm.sort(make(), key="id"), sm.sort(make(), key="id"), key="id"),
    "sequence": lambda make: sm.merge_sequence(sm.sort(make(), key="id"), key="id"),
    "diff": lambda make: sm.diff(make(), make(), key="id").where("flag = 'identical'").drop("flag"),
    "deleted": lambda make: sm.diff(make(), pa.table(make()).slice(0, 0), key="id", only="deleted").drop("flag"),
    "join": lambda make: sm.join(make(), KEYS, key="id"),
    "lookup": lambda make: sm.join(KEYS, make(), key="id", lookup=True),
    "as of": lambda make: sm.join(KEYS, make(), time="id", asof=True).drop("id_b"),
    "filter": lambda make: sm.merge_greedy(make()).where("id >= 0"),
}


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("library", FRAMES)
async def test_every_type_comes_back_equal(library, operation):
    given, result = pa.table(FRAMES[library]()), await OPERATIONS[operation](FRAMES[library]).to_arrow()
    assert result.schema.types == given.schema.types and result.column_names == given.column_names
    records = {record["id"]: record for record in given.to_pylist()}
    assert set(result["id"].to_pylist()) == set(IDS)
    assert result.to_pylist() == [records[id] for id in result["id"].to_pylist()]


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "null"])
async def test_a_change_in_any_type_is_found(name):
    old = TABLE.select(["id", name])
    new = pa.concat_tables([old.slice(1), old.slice(0, 1)]).set_column(0, "id", old["id"])
    pairs = zip(IDS, old[name].to_pylist(), new[name].to_pylist(), strict=True)
    changed = await sm.diff(old, new, key="id", only="changed").to_arrow()
    assert changed["id"].to_pylist() == sorted(id for id, before, after in pairs if before != after)


async def test_what_is_not_reordered_is_not_copied():
    table = pa.table({"n": range(5000), "s": pa.array([LONG] * 5000, pa.string_view())})
    result = await sm.merge_left_to_right(table).to_arrow()
    for name in table.column_names:
        assert result[name].chunk(0).buffers()[1].address == table[name].chunk(0).buffers()[1].address


async def test_nan_and_an_unnamed_index_of_pandas_are_no_data():
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "v": [float("nan"), 1.5, 2.5, 3.5], "t": pd.NaT})
    assert await sm.merge_greedy(frame[frame.id != 2]).select("id", "v", "t").collect() == [
        {"id": 1, "v": None, "t": None},
        {"id": 3, "v": 2.5, "t": None},
        {"id": 4, "v": 3.5, "t": None},
    ]
    assert (await sm.merge_greedy(frame[frame.id != 2].set_index("id")).to_arrow()).column_names == ["v", "t", "id"]
    assert (await sm.merge_greedy(frame[frame.id != 2]).to_arrow()).column_names == ["id", "v", "t"]


async def test_more_categories_than_an_index_can_count():
    a, b = (pd.DataFrame({"c": pd.Categorical([f"{side}{n}" for n in range(100)])}) for side in "ab")
    assert (await sm.merge_round_robin(a, b).to_arrow())["c"].to_pylist()[-3:] == ["b98", "a99", "b99"]


async def test_two_relations_of_one_connection():
    connection = duckdb.connect()
    old, new = connection.sql("from range(1500000)"), connection.sql("from range(1, 1500001)")
    assert pl.DataFrame(sm.diff(old, new, key="range", only="new,deleted")).rows() == [(0, "deleted"), (1500000, "new")]


async def test_a_lazy_frame_and_a_frame_beside_a_file(tmp_path):
    (tmp_path / "a.csv").write_text("id,v\n1,1.50\n2,x\n")
    lazy = pl.DataFrame({"id": [1, 2], "v": ["1.50", "y"]}).lazy()
    assert (await sm.diff(sm.read(tmp_path / "a.csv"), lazy, key="id").to_arrow())["flag"].to_pylist() == [
        "identical",
        "changed",
    ]
    assert (await sm.merge_greedy(lazy.filter(False)).to_arrow()).schema.types == [pa.int64(), pa.string_view()]


def test_an_input_that_can_be_read_once_is_not_used_up_for_its_schema():
    stream = sm.merge_greedy(KEYS.to_reader(2))  # noqa: F841
    assert duckdb.sql("select sum(id) from stream").fetchall() == [(66,)]


def test_the_reader_sets_the_pace_and_closing_it_ends_the_run():
    made, closed = [], threading.Event()

    async def endless():
        try:
            while True:
                made.append(1)
                yield {"n": len(made)}
        finally:
            closed.set()

    reader = pa.RecordBatchReader.from_stream(sm.merge_greedy(endless()))
    assert reader.read_next_batch()["n"][0].as_py() == 1
    asyncio.run(asyncio.sleep(0.2))
    assert len(made) < 20_000
    reader.close()
    del reader
    gc.collect()
    assert closed.is_set() and not [each for each in threading.enumerate() if each.name == "streammerge"]


def test_errors_reach_the_reader():
    with pytest.raises(sm.UsageError, match="the key di is not a field"):
        pa.table(sm.sort(KEYS, key="di"))
    with pytest.raises(Exception, match="must be ascending"):
        pa.table(sm.merge_sorted(KEYS, key="id"))


async def test_a_named_index_is_a_field_even_if_it_is_a_range():
    frame = pd.DataFrame({"x": [9, 8]}, pd.RangeIndex(1, 3, name="id"))
    assert await sm.sort(frame, key="x").collect() == [{"x": 8, "id": 2}, {"x": 9, "id": 1}]


async def test_a_column_that_arrow_cannot_hold_is_named():
    with pytest.raises(sm.DataError, match="column odd"):
        await sm.sort(pd.DataFrame({"odd": [1, "a"]}), key="odd").collect()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"v": [date(2024, 1, 1), datetime(2024, 1, 2, 17)]}),
        pd.DataFrame({"v": [datetime(2024, 1, 2, 17), 45000]}),
        pd.DataFrame({"v": [1.5, True]}),
        pl.DataFrame({"v": [object()]}),
    ],
)
async def test_a_column_of_objects_that_would_be_altered_is_refused(frame):
    with pytest.raises(sm.DataError, match="column v"):
        await sm.merge_greedy(frame).collect()


async def test_intervals_are_neither_ordered_as_text_nor_put_in_parquet(tmp_path):
    table = duckdb.sql("select to_days(x) as d from (values (9), (10)) as v(x)").to_arrow_table()
    for stream in (sm.sort(table, key="d"), sm.group(table, columns=["max(d)"])):
        with pytest.raises(sm.UsageError, match="intervals"):
            await stream.collect()
    with pytest.raises(sm.UsageError, match="Parquet"):
        await sm.merge_greedy(table).write(tmp_path / "o.parquet")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": [[date(2024, 1, 1)], [datetime(2024, 1, 1, 9)]]}),
        pd.DataFrame({"x": [{"on": date(2024, 1, 1)}, None, {"on": datetime(2024, 1, 1, 9)}]}),
        pd.DataFrame({"x": [datetime(2024, 1, 1), datetime.fromisoformat("2024-01-01T09:00+02:00")]}),
        pd.DataFrame({"n": [1, 2]}, pd.Index([date(2024, 1, 1), datetime(2024, 1, 1, 9)], name="x")),
    ],
)
async def test_mixed_objects_are_refused_wherever_pandas_holds_them(frame):
    with pytest.raises(sm.DataError, match="x holds Python objects that Arrow would alter"):
        await sm.merge_greedy(frame).collect()


async def test_nulls_do_not_make_nested_objects_mixed():
    frame = pd.DataFrame({"x": [{"a": ["p", None], "b": 1}, {"a": None, "b": 2.5}]})
    assert [each["x"]["b"] for each in await sm.merge_greedy(frame).collect()] == [1, 2.5]


async def test_an_interval_without_months_equals_its_duration():
    frame = pl.DataFrame({"id": [1], "loan": [timedelta(days=14)]})
    assert (await sm.diff(frame, duckdb.sql("from frame"), key="id").collect())[0]["flag"] == "identical"
    both = duckdb.sql("values (interval 14 day), (interval 336 hour)")
    assert [each["count"] for each in await sm.group(both, key="col0").collect()] == [2]


async def test_a_frame_can_be_exploded():
    frame = pl.DataFrame({"id": [1, 2], "l": [[5, 6], []]})
    table = await sm.read(frame, explode="l").to_arrow()
    assert table.to_pydict() == {"id": [1, 1, 2], "l": [5, 6, None]}


async def test_a_series_with_a_named_index_is_a_frame_of_one_column():
    totals = pd.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k").n.sum()
    assert await sm.merge_greedy(totals).collect() == [{"n": 3, "k": "a"}]
