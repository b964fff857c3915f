"""The library's public face: its inputs, keys, keywords and imports."""

import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from importlib.resources import files

import pytest

import streammerge as sm
from streammerge.api import keywords
from streammerge.formats.options import InputOptions
from streammerge.operations.merge.options import MergeOptions
from streammerge.operations.operation import LayoutOptions, OperationOptions
from streammerge.options.declare import declared
from streammerge.runtime.options import RunOptions
from tests.api.probes import Probe, every_merge


@pytest.mark.parametrize(
    ("typed_dicts", "options", "named"),
    [
        ([keywords.RunKeywords], RunOptions, set()),
        ([keywords.ReadKeywords], InputOptions, set()),
        ([keywords.OperationKeywords], OperationOptions, set()),
        ([keywords.LayoutKeywords], LayoutOptions, set()),
        ([keywords.SortedKeywords, keywords.SequenceKeywords], MergeOptions, {"strategy", "key", "label"}),
    ],
)
def test_the_typed_keywords_are_the_declared_options(typed_dicts, options, named):
    typed = {name for typed_dict in typed_dicts for name in typed_dict.__annotations__}
    assert typed | named >= {*declared(options), *declared(RunOptions)} - {"where", "columns", "drop"}
    assert typed <= {*declared(options), *declared(RunOptions)}


def test_every_public_name_resolves_and_the_package_is_typed():
    assert all(getattr(sm, name) for name in sm.__all__)
    assert files("streammerge").joinpath("py.typed").is_file()


def test_merging_objects_loads_neither_arrow_nor_the_server():
    program = """
import asyncio, sys, streammerge as sm
async def main():
    rows = [{"n": 0}, {"n": 1}]
    for merge in sm.merge_greedy, sm.merge_left_to_right, sm.merge_round_robin:
        await merge(rows, rows, label="from", layout="union").collect()
    await sm.merge_sorted(rows, rows, key="n", duplicates="last", window=2).collect()
    await sm.merge_sequence(rows, key="n", drop_key=True).collect()
asyncio.run(main())
print(*{"pyarrow", "starlette", "h11", "httpx", "cyclopts", "rich", "lark"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout == b"\n"


async def test_a_stream_is_inert_and_must_be_entered():
    probe = Probe(0)
    with pytest.raises(TypeError, match="async with stream as records"):
        async for _ in sm.merge_greedy(probe, sm.read("no such file")):
            pass
    assert not probe.started


@every_merge
async def test_no_input_and_empty_inputs_give_nothing(merge):
    assert await merge().collect() == await merge([], Probe(0, 0)).collect() == []


async def test_objects_come_out_as_themselves_even_beside_a_file(tmp_path):
    (tmp_path / "a.csv").write_text("n,m\n2,x\n")
    mine = [{"n": 1}, {"n": 3, "own": object()}]
    records = await sm.merge_sorted(mine, sm.read(tmp_path / "a.csv"), key="n").collect()
    assert records[0] is mine[0] and records[1] == {"n": 2, "m": "x"} and records[2] is mine[1]
    assert await sm.merge_left_to_right([None, False], [(), ""]).collect() == [None, False, (), ""]


@dataclass
class Reading:
    place: str
    level: int


@pytest.mark.parametrize(
    "make", [Reading, namedtuple("Reading", "place level"), lambda place, level: {"place": place, "level": level}]
)
@pytest.mark.parametrize("key", ["place,level:desc", ["place", "level:desc"]])
async def test_a_key_names_fields_or_attributes(make, key):
    a, b, c = make("a", 2), make("a", 1), make("b", 5)
    assert await sm.merge_sorted([b], [a, c], key=key).collect() == [a, b, c]


async def test_read_gives_values_by_type(tmp_path):
    (tmp_path / "a.csv").write_text("i,d,f,b,t,day,none\n1,1.50,1e3,true,007,2024-01-31,\n")
    (record,) = await sm.read(tmp_path / "a.csv").collect()
    expected = [1, Decimal("1.50"), 1000.0, True, "007", "2024-01-31", None]
    assert list(map(repr, record.values())) == list(map(repr, expected))


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda: sm.merge_greedy("a.csv"), "sm.read"),
        (lambda: sm.merge_greedy({"a": 1}), "not a stream of records"),
        (lambda: sm.merge_greedy([], bufer=1), "Did you mean buffer"),
        (lambda: sm.merge_greedy([], buffer=0), "at least 1"),
        (lambda: sm.merge_greedy([], window=3), "needs sm.merge_sorted"),
        (lambda: sm.merge_sorted([], late="reject", window=1), 'rejects="FILE"'),
        (lambda: sm.merge_sorted([{"time": 1}], key="tine"), "Did you mean time"),
        (lambda: sm.from_batches([{"a": 1}]), "lists of records"),
    ],
)
async def test_mistakes_are_usage_errors(make, phrase):
    with pytest.raises(sm.UsageError, match=phrase):
        await make().collect()
