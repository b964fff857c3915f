"""Diff and join in the library: objects, functions and nesting."""

import asyncio
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import pytest

import streammerge as sm
from streammerge.expressions.columns import parse_column
from streammerge.expressions.compile import compile_column
from streammerge.expressions.sources import Sources
from streammerge.operations.columns.assembly import ABSENT, Assembler
from streammerge.operations.columns.chosen import Evaluated
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId, Scattered, Span
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import TEXT
from tests.clock import timed, timeline, virtual_time

MODES = pytest.mark.parametrize("mode", [{}, {"sorted": True}, {"lookup": True}], ids=["default", "sorted", "lookup"])


@dataclass
class Person:
    id: int | None
    born: date | None = None


class Pair(NamedTuple):
    x: int
    y: int | None


def keyed(*keys, **fields):
    return [{"id": key, **fields} for key in keys]


async def test_a_diff_of_objects_keeps_their_values():
    old, new = [Person(1, date(2000, 1, 1)), Person(2)], [Person(1, date(2000, 1, 2))]
    change = {"born": {"from": date(2000, 1, 1), "to": date(2000, 1, 2)}}
    assert await sm.diff(old, new, key=lambda person: person.id, changes="what").collect() == [
        {"id": 1, "born": date(2000, 1, 2), "what": change, "flag": "changed"},
        {"id": 2, "born": None, "what": None, "flag": "deleted"},
    ]


async def test_objects_compare_as_python_does_within_a_tolerance():
    old = [{"id": 1, "v": 1}, {"id": 2, "v": float("nan")}, {"id": 3, "v": 0.1}, {"id": 4, "v": 0.1}]
    new = [{"id": 1, "v": Decimal("1.0")}, {"id": 2, "v": float("nan")}, {"id": 3, "v": 0.4}, {"id": 4, "v": None}]
    records = await sm.diff(old, new, key="id", tolerance={"v": 0.3}).collect()
    assert [record["flag"] for record in records] == ["identical"] * 3 + ["changed"]


@pytest.mark.parametrize(
    ("old", "new", "flag"),
    [
        (("01/02/2024", "date(%d/%m/%Y)"), ("01/02/2024", "date(%m/%d/%Y)"), "changed"),
        (("01/02/2024", "date(%d/%m/%Y)"), ("2024-02-01", None), "identical"),
        (("1.5", None), ("1.50", "decimal"), "identical"),
    ],
)
async def test_each_side_is_read_by_its_own_declared_type(tmp_path, old, new, flag):
    def source(name, text, type):
        (tmp_path / name).write_text(f"id,v\n1,{text}\n")
        return sm.read(tmp_path / name, types={"v": type} if type else {})

    (record,) = await sm.diff(source("old.csv", *old), source("new.csv", *new), key="id").collect()
    assert record["flag"] == flag


async def test_each_diff_of_a_run_has_its_own_limit():
    diffs = (sm.diff(keyed(n), [], key="id", max_deleted=1) for n in range(3))
    assert await sm.merge_left_to_right(*diffs).collect() == keyed(0, 1, 2, flag="deleted")


async def test_a_nested_diff_can_be_written_as_a_table(tmp_path):
    await sm.sort(sm.diff(keyed(1), keyed(2), key="id"), key="id:desc").write(tmp_path / "out", format="table")
    assert (tmp_path / "out").read_text().split()[4:] == ["2", "new", "1", "deleted"]


@pytest.mark.parametrize("operation", [sm.diff, sm.join])
async def test_empty_inputs_and_a_misspelt_key(operation):
    assert await operation([], [], key="id").collect() == []
    with pytest.raises(sm.UsageError, match="ib"):
        await operation(keyed(1), keyed(1), key="ib").collect()


@MODES
async def test_filtering_joins_give_the_same_objects(mode):
    people = [Person(None), Person(1), Person(2)]
    for how, expected in (("semi", people[2:]), ("anti", people[:2])):
        stream = sm.join(people, [None, 2, 2], key_a="id", key_b=lambda n: n, how=how, **mode)
        assert list(map(id, await stream.collect())) == list(map(id, expected))


@MODES
async def test_functions_get_the_records_and_an_all_null_absent_side(mode):
    columns = {"pair": lambda a, b: (a or None, b or None), "y": lambda a, b: (a.y, b.y)}
    a, b = [Pair(1, None), Pair(1, 2)], [Pair(1, None), Pair(1, 2)]
    records = await sm.join(a, b, how="outer", columns=columns, **mode).collect()
    expected = [((a[0], None), (None, None)), ((None, b[0]), (None, None)), ((a[1], b[1]), (2, 2))]
    if "lookup" in mode:
        expected.append(expected.pop(1))
    assert [(record["pair"], record["y"]) for record in records] == expected


async def test_a_function_can_declare_its_type(tmp_path):
    columns = {"id": "in_a.id", "twice:int": lambda a, b: 2 * a["id"]}
    await sm.join(keyed(4), keyed(4), key="id", columns=columns).write(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"id": 4, "twice": 8}]


async def test_a_functions_error_arrives_as_itself():
    with pytest.raises(ZeroDivisionError):
        await sm.join([1], [1], columns={"x": lambda a, b: a / (a - b)}).collect()


async def test_an_expression_that_fails_names_the_record():
    with pytest.raises(sm.DataError) as caught:
        await sm.join(keyed(2, v="1") + keyed(1, v="x"), keyed(1, 2), key="id", columns={"n": "toLong(v)"}).collect()
    assert (caught.value.input, caught.value.record) == ("input 0", 2)


@MODES
async def test_nested_joins_count_their_own_unpaired_records(tmp_path, mode):
    (tmp_path / "b.csv").write_text("id,b\n1,x\n2,x\n8,x\n9,x\n")
    inner = sm.join(keyed(1, 2, 3, a=True), sm.read(tmp_path / "b.csv"), key="id", **mode)
    summary = await sm.join(inner, keyed(2, 5, 6, 7, c=0), key="id", **mode).write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,a,b,c\n2,true,x,0\n"
    assert [input.unpaired for input in summary.inputs] == [1, 2, 3]
    assert summary.unpaired == {"a": 1, "b": 3}


async def test_a_join_of_a_diff_spills_like_any_input():
    changes = sm.diff(keyed(*range(300), v=0), keyed(*range(100, 400), v=1), key="id", changes="what")
    joined = sm.join(changes, keyed(*range(0, 400, 2), w=2), key="id", columns=["in_a.id", "flag", "n=v + w"])
    records = await sm.sort(joined, key="id:desc", memory="8K").collect()
    flags = ["deleted", "changed", "changed", "new"]
    assert records == [{"id": n, "flag": flags[n // 100], "n": 2 + (n >= 100)} for n in range(398, -1, -2)]


async def test_what_lookup_puts_out_does_not_drag_all_of_b_along(monkeypatch):
    lengths, resolved = [], Scattered.resolved
    monkeypatch.setattr(Scattered, "resolved", lambda self: lengths.append(len(self)) or resolved(self))
    joined = sm.join(keyed(*range(50)), keyed(*range(5000)), key="id", how="outer", lookup=True, buffer=50)
    assert len(await sm.sort(joined, key="id", memory="2M").collect()) == 5000
    assert sum(lengths) < 10 * 5000


async def test_a_large_product_streams_and_lets_other_tasks_run():
    ticks = 0

    async def tick():
        nonlocal ticks
        while True:
            await asyncio.sleep(0)
            ticks += 1

    async with asyncio.TaskGroup() as group, sm.join([1] * 10**5, [1] * 10**5, columns={"n": max}) as reader:
        ticking, batches = group.create_task(tick()), reader.batches()
        await anext(batches)
        before = ticks
        assert max([len(await anext(batches)) for _ in range(20)]) <= 2048
        assert ticks > before
        ticking.cancel()


@pytest.mark.parametrize(
    ("operation", "options", "times"), [(sm.diff, {}, [2, 5, 9]), (sm.join, {"how": "outer"}, [5, 9, 9])]
)
@virtual_time
async def test_sorted_live_inputs_give_each_key_as_soon_as_it_is_settled(operation, options, times):
    a, b = timed((1, {"id": 1}), (3, {"id": 2}), end=9), timed((2, {"id": 1}), (5, {"id": 3}), end=9)
    events = await timeline(operation(a, b, key="id", sorted=True, **options))
    assert [(round(time), record["id"]) for time, record in events] == list(zip(times, [1, 2, 3], strict=True))


def test_a_senders_bad_values_are_set_aside_and_the_rest_go_on():
    values = ["1", "x", "y", "4", "z"]
    batch = Batch(ObjectRows([{"v": v} for v in values]), Span(InputId(0, "web", sender=True), range(1, 6)))
    column = compile_column(
        parse_column("n=toLong(in_a.v)"), Sources({"a": Layout((Field("v", TEXT),)), "b": Layout()})
    )
    good, bad = Assembler([Evaluated(column)], [True, True], records=((0, 1), (1, 1)))(
        batch, np.arange(5), None, np.full(5, ABSENT)
    )
    assert (good.rows.objects(), [each.place.number for each in bad]) == ([{"n": 1}, {"n": 4}], [2, 3, 5])
