"""Any stream is an input to any other, and the whole gives what plain Python gives."""

import asyncio
from contextlib import suppress
from itertools import chain, count, zip_longest
from operator import itemgetter

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import streammerge as sm
from streammerge.runtime.channel import Channel
from tests.inputs import KINDS, Supply

KEY = itemgetter("k")
_labels = count()
_leaves = st.tuples(st.sampled_from(KINDS), st.lists(st.integers(0, 5), min_size=1, max_size=6))


def _nodes(children):
    several = st.sampled_from(["left-to-right", "round-robin", "sorted", "sort", "greedy", "labelled"])
    pairs = st.sampled_from(["semi", "anti", "lookup", "diff"])
    return st.one_of(
        st.tuples(several, st.lists(children, min_size=1, max_size=3)),
        st.tuples(pairs, st.lists(children, min_size=2, max_size=2)),
    )


trees = st.recursive(_leaves, _nodes, max_leaves=5)


def build(tree, folder, made):
    """The stream, and its records. Each record has a key `k` and a serial number `i`."""
    kind, below = tree
    if kind in KINDS:
        records = [{"k": key, "i": len(made) + index} for index, key in enumerate(below)]
        made += records
        return Supply(records, kind).source(folder / f"in{len(made)}"), records
    streams, models = zip(*(build(child, folder, made) for child in below), strict=True)
    every = list(chain.from_iterable(models))
    if kind == "left-to-right":
        return sm.merge_left_to_right(*streams), every
    if kind == "labelled":
        return sm.merge_left_to_right(*streams, label=f"from {next(_labels)}"), every
    if kind == "round-robin":
        return sm.merge_round_robin(*streams), [each for row in zip_longest(*models) for each in row if each]
    if kind == "sorted":
        return sm.merge_sorted(*(sm.sort(each, key="k") for each in streams), key="k"), sorted(every, key=KEY)
    if kind == "sort":
        return sm.sort(*streams, key="k:desc"), sorted(every, key=KEY, reverse=True)
    if kind == "greedy":
        return sm.sort(sm.merge_greedy(*streams), key="i"), sorted(every, key=itemgetter("i"))
    a, b = models
    if kind == "diff":
        newest = {record["k"]: record for record in a + b}
        stream = sm.diff(*streams, key="k", duplicates="last", flag_field=f"flag {next(_labels)}", allow_empty=True)
        return stream, sorted(newest.values(), key=KEY)
    kept = [record for record in a if (record["k"] in map(KEY, b)) == (kind != "anti")]
    if kind == "lookup":
        return sm.join(*streams, key="k", how="semi", lookup=True), kept
    return sm.join(*streams, key="k", how=kind), sorted(kept, key=KEY)


def check(tree, folder):
    stream, expected = build(("left-to-right", [tree]), folder, [])
    records = asyncio.run(stream.collect())
    assert [{"k": record["k"], "i": record["i"]} for record in records] == expected


@settings(max_examples=150)
@given(trees)
def test_any_nesting_is_as_plain_python(tmp_path, tree):
    check(tree, tmp_path)


def test_it_finds_a_step_that_passes_its_keys_on(tmp_path, monkeypatch):
    def keyed(self, *arguments, make=Channel.__init__, **keywords):
        make(self, *arguments, **keywords | {"keyed": True})

    monkeypatch.setattr(Channel, "__init__", keyed)
    search = given(trees)(lambda tree: check(tree, tmp_path))
    with pytest.raises((AssertionError, IndexError, AttributeError, ExceptionGroup)):
        settings(max_examples=1000, phases=[Phase.generate])(search)()


async def test_options_of_one_input_do_not_reach_another(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"k\n1\n2,{name}\n3333\n")
    a, b, bad = tmp_path / "a.csv", tmp_path / "b.csv", tmp_path / "bad"
    with pytest.raises(sm.DataError, match=r"a\.csv, line 3"):
        await sm.merge_left_to_right(sm.read(b, rejects=bad), sm.read(a)).collect()
    assert bad.read_text().count("\n") == 1
    # The outer options hold where an input has none, and a join's limit on rejects is for its own inputs.
    joined = sm.join([{"k": 1}], [{"k": 1}], key="k")
    stream = sm.merge_left_to_right(sm.read(a), sm.read(b, rejects=bad), joined, rejects=tmp_path / "others")
    assert len(await stream.collect()) == 5
    assert "2,a" in (tmp_path / "others").read_text() and "2,a" not in bad.read_text()
    (tmp_path / "short.csv").write_text("k\n1\n")
    stream = sm.merge_left_to_right(sm.read(tmp_path / "short.csv", max_record_size=2), sm.read(a, rejects=bad))
    assert len(await stream.collect()) == 3


async def test_reads_that_all_time_out_still_get_there(tmp_path):
    (tmp_path / "wide.csv").write_text(
        "".join(",".join(f"{k}.{i}" for i in range(100)) + "\n" for k in ["c", *range(500)])
    )
    records = []
    async with sm.read(tmp_path / "wide.csv") as reader:
        while len(records) < 500:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.001):
                    records.append(await anext(reader))
    assert [int(record["c.0"]) for record in records] == list(range(500))


async def _async_each(records):
    for record in records:
        yield record


@pytest.mark.parametrize("one_shot", [iter, _async_each, lambda records: (each for each in records)])
@pytest.mark.parametrize(
    "twice",
    [
        lambda input: sm.merge_greedy(input, input),
        lambda input: sm.join(stream := sm.merge_greedy(input), stream, key="k"),
        lambda input: sm.merge_left_to_right((stream := sm.merge_greedy(input)).where("k > 0"), stream.where(bool)),
    ],
)
async def test_a_one_shot_input_is_not_used_twice(one_shot, twice):
    input = one_shot(records := [{"k": 0}, {"k": 1}])
    with pytest.raises(sm.UsageError, match="used twice"):
        await twice(input).collect()
    assert await sm.merge_greedy(input).collect() == records
    assert await twice(records).collect()


async def test_a_branch_is_not_used_twice():
    async with sm.split_round_robin([{"k": 0}], 1) as (branch,):
        with pytest.raises(sm.UsageError, match="used twice"):
            await sm.join(branch, branch, key="k").collect()
        assert await branch.collect() == [{"k": 0}]


@pytest.mark.parametrize("make", [lambda table: iter(table.to_pylist()), lambda table: table.to_reader(1)])
async def test_a_stream_over_an_iterator_does_not_run_again(make, tmp_path):
    stream = sm.merge_greedy(make(pa.table({"n": [1, 2]})))
    with pytest.raises(sm.UsageError, match="no folder"):
        await stream.write(tmp_path / "absent" / "o.csv")
    assert len(await stream.collect()) == 2
    with pytest.raises(sm.UsageError, match="only once"):
        await stream.collect()


async def test_two_runs_at_once_do_not_share_an_iterator():
    stream = sm.merge_greedy({"n": n} for n in range(10_000))
    whole, refusal = await asyncio.gather(stream.collect(), stream.collect(), return_exceptions=True)
    assert len(whole) == 10_000 and isinstance(refusal, sm.UsageError)


async def test_a_split_and_a_stream_over_its_branch_share_a_rejects_file(files, tmp_path):
    files(a_csv="id,v\n1,1\n7\n2,bad\n3,3\n")
    rejects = tmp_path / "r.jsonl"
    for _ in range(2):
        async with sm.split_round_robin(sm.read(tmp_path / "a.csv"), 2, rejects=rejects) as (a, b):
            await asyncio.gather(a.collect(), sm.sort(b, key="v:int", rejects=rejects).collect())
        assert rejects.read_text().count("\n") == 2
