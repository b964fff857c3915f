"""The external sort, against `sorted`."""

import random
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from streammerge.operations.sort import sorter as sort
from tests.inputs import blocks, staged, supplies_of
from tests.operations.keyed import collected, keys, memories, tables


@given(st.data(), keys, st.integers(1, 3), st.sampled_from(["keep", "first", "last", "error"]), memories, blocks)
def test_it_is_sorted_whatever_the_memory(data, key, count, duplicates, memory, block):
    inputs = [data.draw(tables(key, "n", first=100 * index)) for index in range(count)]
    expected = sorted(chain(*inputs), key=key.sort_order)
    firsts_or_lasts = reversed(expected) if duplicates == "first" else expected
    kept = {key.match_order(record): record["n"] for record in firsts_or_lasts}.values()
    with staged(data.draw(supplies_of(inputs, key.kinds, (*key.names, "n"))), block) as sources:
        stream = sm.sort(*sources, key=key.spec, duplicates=duplicates, memory=memory)
        if duplicates == "error" and len(kept) < len(expected):
            with pytest.raises(sm.DataError, match="is repeated"):
                collected(stream)
        else:
            wanted = [record["n"] for record in expected if duplicates == "keep" or record["n"] in kept]
            assert [record["n"] for record in collected(stream)] == wanted


@pytest.fixture
def merges(monkeypatch):
    """For each merge of runs, the size of the largest piece of each."""
    seen, merge = [], sort.merge_sorted

    def watched(runs, *arguments):
        seen.append([run.largest for run in runs])
        return merge(runs, *arguments)

    monkeypatch.setattr(sort, "merge_sorted", watched)
    return seen


def sorted_lines(folder, lines, **options):
    (folder / "in.csv").write_text("k,text\n" + "".join(lines))
    records = collected(sm.sort(sm.read(folder / "in.csv"), key="k", **options))
    return [f"{record['k']},{record['text']}\n" for record in records]


def number(line):
    return int(line.partition(",")[0])


def test_many_runs_are_merged_in_several_passes(tmp_path, merges):
    lines = [f"{random.Random(n).randrange(500)},row {n:030}\n" for n in range(40_000)]
    assert sorted_lines(tmp_path, lines, memory="10K") == sorted(lines, key=number)
    assert len(merges) > 4


def test_input_in_order_is_one_run(tmp_path, merges):
    lines = [f"{n // 3},row {n}\n" for n in range(20_000)]
    assert sorted_lines(tmp_path, lines, memory="100K") == lines
    assert list(map(len, merges)) == [1]


def test_large_records_that_sort_together_stay_within_the_memory(tmp_path, merges):
    lines = [f"{n % 100},{'x' * (60_000 if n % 100 == 0 else 1)}\n" for n in range(12_000)]
    assert sorted_lines(tmp_path, lines, memory="1M") == sorted(lines, key=number)
    assert len(merges) > 1
    assert max(map(sum, merges)) <= 2**20 // 4


async def test_objects_stay_themselves_in_memory_and_come_back_as_copies_from_disk():
    items = [[n * 7 % 500] for n in range(500)]
    assert list(map(id, await sm.sort(items).collect())) == list(map(id, sorted(items)))
    assert await sm.sort(items, memory="4K", buffer=20).collect() == sorted(items)


async def test_objects_that_cannot_spill_say_so():
    with pytest.raises(sm.DataError, match="pickled"):
        await sm.sort([(n, lambda: None) for n in range(100)], key=lambda item: item[0], memory=100).collect()
