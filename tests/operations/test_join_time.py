"""The joins in time against plain Python, over ties, nulls, zones, range ends, arrival orders and spills."""

import asyncio
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammerge as sm
from streammerge.operations.join.time import asof, index, within
from tests.inputs import KINDS, OBJECT_KINDS, blocks, staged, supplies_of
from tests.operations.keyed import collected, memories

HOWS = ["inner", "left", "right", "outer", "semi", "anti"]
_ZONES = [UTC, timezone(timedelta(hours=1)), timezone(-timedelta(hours=5, minutes=30))]
_TEXT = ("csv", "jsonl")


def _moment(tick, year=2024):
    return datetime(year, 12, 31, 23, 59, 55, tzinfo=UTC) + timedelta(seconds=tick)


# How the time of a tick is written for the nth record, the seconds in a tick, and the inputs that can hold it.
CLOCKS = [
    (lambda tick, n: tick - 3, 1, KINDS),
    (lambda tick, n: tick / 4 + 1_700_000_000, 0.25, KINDS),
    (lambda tick, n: str(Decimal(tick) / 10), 0.1, ("csv",)),
    (lambda tick, n: _moment(tick).astimezone(_ZONES[n % 3]).isoformat(), 1, _TEXT),
    (lambda tick, n: _moment(tick).astimezone(_ZONES[n % 3]), 1, OBJECT_KINDS),
    (lambda tick, n: _moment(tick, 1500).isoformat(), 1, _TEXT),
    (lambda tick, n: str(date(2024, 2, 24) + timedelta(tick)), 86_400, _TEXT),
]
ranges = st.tuples(st.integers(-4, 4), st.integers(-4, 4)).map(sorted)


@pytest.fixture(autouse=True)
def _small_limits():
    """So that a few records are enough to merge segments, weed B and cut a stretch short."""
    with (
        patch.object(index, "_MOST_SEGMENTS", 2),
        patch.object(asof, "_FEW", 1),
        patch.object(within, "_MOST_PAIRS", 9),
    ):
        yield


@st.composite
def side(draw, tag, disorder):
    """`disorder` is how many ticks a record may be behind an earlier one, or None for any."""
    ticks = draw(st.lists(st.integers(0, 12), min_size=draw(st.sampled_from([0, 5, 12])), max_size=20))
    if disorder is not None:
        ticks = [tick for _, tick in sorted((tick + draw(st.integers(0, disorder)), tick) for tick in ticks)]
    keys, nulls = st.sampled_from(["x", "x", "y", "z", None]), st.integers(0, 9)
    return [{"k": draw(keys), "t": None if draw(nulls) == 9 else tick, tag: n} for n, tick in enumerate(ticks)]


def _partners(x, b, low, high, keyed):
    if x["t"] is None or (keyed and x["k"] is None):
        return []
    return [y for y in b if y["t"] is not None and low <= y["t"] - x["t"] <= high and (not keyed or x["k"] == y["k"])]


def _written(a, b, partners, how):
    pairs = []
    for x in a:
        own = [y["b"] for y in partners[x["a"]]]
        kept = {"semi": [None] * bool(own), "anti": [None] * (not own)}.get(how, own)
        pairs += [(x["a"], y) for y in kept or [None] * (how in ("left", "outer"))]
    paired = {y["b"] for own in partners for y in own}
    lone = [(None, y["b"]) for y in b if y["b"] not in paired]
    return pairs + lone * (how in ("right", "outer")), {"a": sum(not own for own in partners), "b": len(lone)}


def _joined(data, a, b, clock, **options):
    spell, _, kinds = clock
    spelt = [[x | {"t": None if x["t"] is None else spell(x["t"], n)} for n, x in enumerate(each)] for each in (a, b)]

    async def run(stream):
        async with stream as reader:
            return [(record.get("a"), record.get("b")) async for record in reader], reader.stats().unpaired

    memory = None if "lateness" in options else data.draw(memories)  # a window does not spill
    with staged(data.draw(supplies_of(spelt, kinds)), data.draw(blocks)) as sources:
        return asyncio.run(run(sm.join(*sources, time="t", memory=memory, **options)))


def _order(disorder, clock):
    return {None: {}, 0: {"sorted": True}}.get(disorder, {"lateness": 2 * clock[1], "late": "error"})


@pytest.mark.parametrize("how", HOWS)
@settings(max_examples=settings.default.max_examples * 3 // 4)
@given(st.data(), st.sampled_from(CLOCKS), ranges, st.sampled_from([None, 0, 2]), st.sampled_from(["k", "k", None]))
def test_within_gives_what_two_loops_give(how, data, clock, ends, disorder, key):
    a, b = (data.draw(side(tag, disorder)) for tag in "ab")
    span = tuple(timedelta(seconds=end * clock[1]) for end in ends)
    pairs, unpaired = _joined(data, a, b, clock, key=key, how=how, within=span, **_order(disorder, clock))
    expected, counts = _written(a, b, [_partners(x, b, *ends, key) for x in a], how)
    assert Counter(pairs) == Counter(expected)
    assert unpaired == counts


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
@given(
    st.data(),
    st.sampled_from(CLOCKS),
    st.sampled_from(["backward", "backward", "forward", "nearest"]),
    st.none() | ranges,
    st.sampled_from([None, 0, 2]),
    st.sampled_from(["k", "k", None]),
)
def test_asof_gives_the_nearest_in_its_direction(how, data, clock, direction, ends, disorder, key):
    def nearest(x):
        """Of equals, the last before A's time or the first after it."""
        own = sorted(_partners(x, b, low, high, key), key=lambda y: y["t"])
        before, after = [y for y in own if y["t"] <= x["t"]][-1:], [y for y in own if y["t"] >= x["t"]][:1]
        chosen = {"backward": before, "forward": after, "nearest": before + after}[direction]
        return sorted(chosen, key=lambda y: abs(y["t"] - x["t"]))[:1]

    low, high = ends or (-99, 99)
    direction = {"backward": "forward" * (low > 0), "forward": "backward" * (high < 0)}.get(direction) or direction
    a, b = (data.draw(side(tag, disorder)) for tag in "ab")
    span = ends and tuple(timedelta(seconds=end * clock[1]) for end in ends)
    options = {"asof": True, "direction": direction, "within": span, **_order(disorder, clock)}
    pairs, unpaired = _joined(data, a, b, clock, key=key, how=how, **options)
    expected, counts = _written(a, b, list(map(nearest, a)), how)
    assert Counter(pairs) == Counter(expected)
    assert unpaired == counts
    timed = [pair for pair in pairs if a[pair[0]]["t"] is not None]
    assert timed == sorted(timed, key=lambda pair: (a[pair[0]]["t"], pair[0]))


@pytest.mark.parametrize("options", [{"within": 3, "how": "outer"}, {"asof": True, "how": "left"}], ids=str)
def test_files_give_the_same_bytes_whatever_the_memory(tmp_path, options):
    random = Random(1)
    for name in "ab":
        lines = (f"{random.randrange(40)},{random.randrange(900)},{n},{'x' * 99}\n" for n in range(3000))
        (tmp_path / f"{name}.csv").write_text(f"k,t,{name},{name}_text\n" + "".join(lines))
    sources = [sm.read(tmp_path / f"{name}.csv") for name in "ab"]
    small, large = (collected(sm.join(*sources, key="k", time="t", memory=size, **options)) for size in ("64K", "1G"))
    assert len(small) >= 3000
    assert small == large


async def test_a_hot_key_s_pairs_come_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(within, "_MOST_PAIRS", 1 << 14)
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"k,t,{name}\n" + "".join(f"hot,5,{n}\n" for n in range(400)))
    sources = [sm.read(tmp_path / f"{name}.csv") for name in "ab"]
    async with sm.join(*sources, key="k", time="t", within=1, memory="2M") as reader:
        batches = [[(record["a"], record["b"]) for record in batch] async for batch in reader.batches()]
    assert max(map(len, batches)) <= 1 << 14
    assert sorted(pair for batch in batches for pair in batch) == [(x, y) for x in range(400) for y in range(400)]


def test_a_far_future_record_of_a_file_pairs_with_nothing_and_harms_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("t,a\n9999-12-31 00:00,0\n2024-01-01 10:00,1\n")
    (tmp_path / "b.csv").write_text("t,b\n2024-01-01 10:05,2\n")
    stream = sm.join(sm.read(tmp_path / "a.csv"), sm.read(tmp_path / "b.csv"), time="t", within="10m", how="left")
    assert [(record["a"], record["b"]) for record in collected(stream)] == [(1, 2), (0, None)]


def test_disorder_past_the_promise_is_an_error(tmp_path):
    (tmp_path / "a.csv").write_text("t\n5\n1\n")
    with pytest.raises(sm.DataError, match=r"line 3.*time order"):
        collected(sm.join(sm.read(tmp_path / "a.csv"), [{"t": 1}], time="t", asof=True, sorted=True))


def test_objects_are_joined_by_functions():
    trades, quotes = [("x", 5), ("x", 9)], [("x", 4, 10.0), ("x", 8, 11.0), ("y", 9, 99.0)]
    columns = {"at": lambda a, b: a[1], "price": lambda a, b: b[2]}
    stream = sm.join(trades, quotes, key=lambda each: each[0], time=lambda each: each[1], asof=True, columns=columns)
    assert collected(stream) == [{"at": 5, "price": 10.0}, {"at": 9, "price": 11.0}]


def test_a_declared_date_meets_datetimes_and_a_number_does_not(tmp_path):
    (tmp_path / "a.csv").write_text("t\n2024-03-01T10:00:00\n")
    (tmp_path / "b.csv").write_text("t,rate\n01/03/2024,1\n02/03/2024,2\n")

    def joined(**options):
        return collected(
            sm.join(sm.read(tmp_path / "a.csv"), sm.read(tmp_path / "b.csv", **options), time="t", asof=True)
        )

    with pytest.raises(sm.UsageError, match=r"ambiguous.\n.*types="):
        joined()
    assert [record["rate"] for record in joined(types={"t": "date(%d/%m/%Y)"})] == [1]
    with pytest.raises(sm.UsageError, match="numbers"):
        collected(sm.join([{"t": _moment(0)}], [{"t": 5}], time="t", asof=True))
