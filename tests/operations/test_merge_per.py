"""The sequence merge with a count for each value, against plain Python."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.clock import timed, timeline, virtual_time
from tests.inputs import blocks, staged, supplies_of
from tests.operations.keyed import collected, memories


def by_value(records):
    found = {}
    for record in records:
        found.setdefault(record["user"], []).append(record["n"])
    return found


@given(st.data(), st.sampled_from(["abc", (7, 8, 10**12)]), st.booleans(), st.booleans(), memories, blocks)
def test_each_value_s_records_come_in_their_order(data, users, gaps, repeats, memory, block):
    numbers = st.sets(st.integers(1, 9)).map(sorted) if gaps else st.integers(0, 9).map(lambda n: [*range(1, n + 1)])
    expected = {user: own for user in users if (own := data.draw(numbers))}
    records = [{"user": user, "n": n} for user, own in expected.items() for n in own]
    records = data.draw(st.permutations(records + records[::3] * repeats))
    cut = data.draw(st.integers(0, len(records)))
    options = {"gaps": "skip" if gaps else "error", "duplicates": "first" if repeats else "error", "memory": memory}
    with staged(data.draw(supplies_of([records[:cut], records[cut:]])), block) as sources:
        assert by_value(collected(sm.merge_sequence(*sources, key="n", per="user", start=1, **options))) == expected


def records(text):
    return [{"user": each[0], "n": int(each[1:])} for each in text.split()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0 b0 b2 a1", "user b: n 1 is missing"),
        ("a1 a2", "start=1"),
        ("a0 b0 a0", "user a: n 0"),
        ("a0 a2 a2", "user a: n 2"),
    ],
)
def test_a_gap_or_a_repeat_names_its_value(text, message):
    with pytest.raises(sm.DataError, match=message):
        collected(sm.merge_sequence(records(text), key="n", per="user"))


async def written(*events, **options):
    source = timed(*((time, *records(text)) for time, text in events), end=200)
    events = await timeline(sm.merge_sequence(source, key="n", per="user", **options))
    return [(time, f"{record['user']}{record['n']}") for time, record in events]


@virtual_time
async def test_a_record_waits_only_for_its_own_value():
    assert await written((1, "a1"), (2, "b0"), (3, "b1"), (9, "a0")) == [(2, "b0"), (3, "b1"), (9, "a0"), (9, "a1")]


@virtual_time
async def test_each_gap_has_its_own_timeout_and_its_number_is_then_late():
    events = await written((1, "a1"), (20, "b1"), (40, "b0"), (60, "a0"), gap_timeout=30)
    assert events == [(31, "a1"), (40, "b0"), (40, "b1"), (60, "a0")]


@virtual_time
async def test_a_late_number_can_be_an_error():
    with pytest.raises(sm.DataError, match="n 0 is late"):
        await written((1, "a1"), (60, "a0"), gap_timeout=30, late="error")


@virtual_time
async def test_a_long_wait_is_reported(caplog):
    await written((1, "a1"), (60, "a0"))
    assert "number 0, of one of its values" in caplog.text


@given(st.permutations(records("a0 a1 a2 b0 b1 b2 c0 c1")), st.integers(0, 8))
def test_the_order_does_not_depend_on_the_batches(some, cut):
    def merged(batches):
        return collected(sm.merge_sequence(sm.from_batches(batches), key="n", per="user"))

    assert merged([some[:cut], some[cut:]]) == merged([[each] for each in some])
