"""`where`, `select` and `map`."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec

import pytest

import streammerge as sm
from tests.clock import timed, timeline, virtual_time


@dataclass
class Order:
    id: int
    qty: int


ORDERS = [Order(1, 5), Order(2, 0), Order(3, 7)]


@pytest.mark.parametrize("condition", ["qty > 0", lambda order: order.qty])
async def test_where_gives_the_same_objects(condition):
    kept = await sm.merge_greedy(ORDERS).where(condition).collect()
    assert list(map(id, kept)) == [id(ORDERS[0]), id(ORDERS[2])]


async def test_select_takes_columns_and_functions():
    orders = sm.merge_greedy(ORDERS)
    assert await orders.select(lambda order: order.id).collect() == [1, 2, 3]
    chosen = orders.where("id = 1").select("id", twice="qty * 2", big=lambda order: order.qty > 1)
    assert await chosen.collect() == [{"id": 1, "twice": 10, "big": True}]


async def test_files_keep_their_text_through_a_function(tmp_path):
    for name, text in {"a1.csv": "n,v\n1,1.50\n4,007\n", "a2.csv": "n,v\n2,x\n3,y\n"}.items():
        (tmp_path / name).write_text(text)
    files = sm.read(tmp_path / "a*.csv").where("n <> 3")
    await sm.merge_sorted(files, key="n").where(lambda record: record["n"] != 2).write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "n,v\n1,1.50\n4,007\n"
    await files.select(lambda record: {"m": record["n"] + 1}).write(tmp_path / "out.csv", where="m > 2")
    assert (tmp_path / "out.csv").read_text() == "m\n5\n3\n"


async def slept(seconds):
    await asyncio.sleep(seconds)
    return seconds


@virtual_time
async def test_map_keeps_the_order_and_the_limit():
    assert await timeline(sm.map([3, 1, 1, 4], slept, concurrency=2)) == [(3, 3), (3, 1), (3, 1), (6, 4)]


@virtual_time
async def test_an_unordered_map_gives_each_result_at_once():
    assert await timeline(sm.map(timed((0, 3), (1, 1), end=9), slept, ordered=False)) == [(2, 1), (3, 3)]


@pytest.mark.parametrize("ordered", [True, False])
@virtual_time
async def test_a_failure_cancels_the_other_calls_and_closes_the_input(ordered):
    events = []

    async def numbers():
        try:
            for n in range(10**6):
                yield n
        finally:
            events.append("closed")

    async def work(n):
        try:
            await asyncio.sleep(1 if n == 1 else 999)
            raise KeyError(n)
        finally:
            await asyncio.sleep(0)
            events.append(n)

    with pytest.raises(KeyError, match="record 2"):
        await sm.map(numbers(), work, concurrency=3, ordered=ordered).collect()
    assert set(events) == {0, 1, 2, "closed"}


async def test_mistakes_are_named():
    with pytest.raises(sm.UsageError, match=r"sm\.map"):
        await sm.merge_greedy([1]).where(slept).collect()
    with pytest.raises(sm.UsageError, match="concurrency"):
        sm.map([1], slept, concurrency=0)


@pytest.mark.parametrize("function", [slept, lambda *records: slept(0) if records[0].id > 1 else 0])
@pytest.mark.parametrize(
    "use",
    [
        lambda function: sm.merge_greedy(ORDERS).where(function),
        lambda function: sm.merge_greedy(ORDERS).select("id", x=function),
        lambda function: sm.join(ORDERS, ORDERS, key="id", columns={"x": lambda a, b: function(a)}),
        lambda function: sm.join(ORDERS, ORDERS, key=function),
        lambda function: sm.join(ORDERS, ORDERS, key="id", time=function, asof=True),
        lambda function: sm.diff(ORDERS, ORDERS, key=function),
        lambda function: sm.sort(ORDERS, key=function),
        lambda function: sm.sort(ORDERS, key="id", newest=function),
        lambda function: sm.merge_sorted(ORDERS, key=function),
        lambda function: sm.merge_sequence(ORDERS, key="id", per=function),
    ],
)
async def test_only_map_takes_an_async_function(use, function):
    with pytest.raises(sm.UsageError, match=r"not async\.\nUse sm\.map"):
        await use(function).collect()


TYPED = """
from typing import Any, assert_type
import streammerge as sm

async def text(n: int) -> str: ...
def half(n: int) -> float: ...
numbers = sm.merge_sorted([1], [2])
assert_type(numbers.where(lambda n: n.bit_length()).where("x"), sm.Stream[int])
assert_type(numbers.select(half), sm.Stream[float])
assert_type(numbers.select("a", b="c", d=half), sm.Stream[dict[str, Any]])
assert_type(sm.map(numbers, text), sm.Stream[str])
assert_type(sm.merge_greedy(numbers, label="from"), sm.Stream[dict[str, Any]])
"""


@pytest.mark.skipif(not find_spec("mypy"), reason="mypy is not installed")
def test_the_types_are_right(request):
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--disable-error-code=empty-body",
        "--config-file=",
        "--follow-imports=silent",
        "-c",
        TYPED,
    ]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "use",
    [
        lambda stream: stream,
        lambda stream: stream.where(lambda record: record["n"] > 0),
        lambda stream: stream.select(n=lambda record: record["n"] + 0),
        lambda stream: stream.select(lambda record: {"n": record["n"] + 0}),
    ],
)
async def test_python_is_given_no_value_that_does_not_fit_its_declared_type(tmp_path, use):
    (path := tmp_path / "a.csv").write_text("n\n1\nx\n3\n")
    with pytest.raises(sm.DataError, match="line 3: n x does not fit"):
        await use(sm.read(path, types={"n": "int"})).collect()
    assert await use(sm.read(path, types={"n": "int"}, rejects=tmp_path / "bad")).collect() == [{"n": 1}, {"n": 3}]


async def test_a_function_as_a_filter_keeps_a_files_name_and_a_globs_types(tmp_path):
    for name, text in (("a", "zip\n02134\n"), ("b", "zip\n10001\n")):
        (tmp_path / f"{name}.csv").write_text(text)
    one = sm.read(tmp_path / "b.csv", name="box").where(lambda record: True)
    assert await sm.merge_greedy(one, label="from").collect() == [{"zip": 10001, "from": "box"}]
    both = sm.read(tmp_path / "*.csv").where(lambda record: record["zip"] == "10001")
    assert await sm.sort(both, key="zip").collect() == [{"zip": "10001"}]


async def test_a_branch_rejects_what_does_not_fit_as_its_split_would(tmp_path):
    (path := tmp_path / "a.csv").write_text("n\n1\nx\n3\n")
    async with sm.split_round_robin(sm.read(path, types={"n": "int"}, rejects=tmp_path / "bad"), 2) as branches:
        assert await asyncio.gather(*(each.collect() for each in branches)) == [[{"n": 1}, {"n": 3}], []]
    assert '"line":3' in (tmp_path / "bad").read_text()


async def test_a_generator_may_bring_a_field_to_drop_at_any_time():
    records = ({"n": n, "secret": 1} if n == 1500 else {"n": n} for n in range(2000))
    assert await sm.merge_greedy(records).drop("secret").collect() == [{"n": n} for n in range(2000)]


async def test_a_field_to_drop_must_be_in_some_dict():
    with pytest.raises(sm.UsageError, match="Did you mean ni_no"):
        await sm.sort([{"n": 1}, {"n": 2, "ni_no": "x"}], key="n").drop("ni_num").collect()
