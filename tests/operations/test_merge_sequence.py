"""A sequence comes out whole and in order, or says what is wrong with it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from streammerge.operations.merge import numbers as counting
from tests.inputs import FILE_KINDS
from tests.operations import merge_models as model
from tests.operations.merge_models import merged, tagged


@st.composite
def dealt(draw, numbers):
    """These numbers, dealt at random to a few inputs."""
    hands = [[] for _ in range(draw(st.integers(1, 4)))]
    for number in numbers:
        hands[draw(st.integers(0, len(hands) - 1))].append(number)
    return tagged(hands)


def numbers_of(records):
    return [record["k"] for record in records]


@given(st.data(), st.integers(-2, 2), st.integers(0, 25), st.booleans())
def test_any_deal_is_put_back_together(data, start, count, drop_key):
    inputs = data.draw(dealt(range(start, start + count)))
    expected = [{"tag": record["tag"]} if drop_key else record for record in model.by_key(inputs)]
    assert merged(data, sm.merge_sequence, inputs, key="k", start=start, expect=count, drop_key=drop_key) == expected


@given(st.data(), st.sets(st.integers(0, 12), min_size=1).map(sorted))
def test_the_first_gap_is_an_error(data, numbers):
    gap = min(set(range(14)) - set(numbers))
    inputs = data.draw(dealt([*numbers, 20]))
    with pytest.raises(sm.DataError, match=rf"k {gap} (is|to \d+ are) missing"):
        merged(data, sm.merge_sequence, inputs, key="k")


@given(st.data(), st.integers(1, 12))
def test_a_repeat_is_an_error_even_after_the_last_number(data, count):
    inputs = data.draw(dealt(range(count)))
    repeat = data.draw(st.integers(0, count - 1))
    data.draw(st.sampled_from(inputs)).append({"k": repeat, "tag": "again"})
    with pytest.raises(sm.DataError, match=f"k {repeat} is repeated"):
        merged(data, sm.merge_sequence, inputs, key="k")


@given(st.data(), st.lists(st.integers(0, 30)).map(sorted))
def test_gaps_and_repeats_can_be_passed_over(data, numbers):
    inputs = data.draw(dealt(numbers))
    records = merged(data, sm.merge_sequence, inputs, key="k", gaps="skip", duplicates="first")
    assert numbers_of(records) == sorted(set(numbers))


@given(st.data(), model.key_lists(st.integers(0, 15)).map(tagged))
def test_files_in_any_disorder_come_out_as_they_would_record_by_record(data, inputs):
    expected = {}
    for record in model.by_key(inputs):
        expected.setdefault(record["k"], record)
    options = {"key": "k", "gaps": "skip", "duplicates": "first", "kinds": (*FILE_KINDS, "list")}
    records = merged(data, sm.merge_sequence, inputs, **options)
    highest = list(expected.values())
    assert sorted(numbers_of(records)) == sorted(expected)
    assert [r for r in records if r not in model.late_ones(records)] == [
        r for r in highest if r not in model.late_ones(highest)
    ]


@given(st.data(), st.integers(0, 20), st.integers(1, 4))
def test_a_window_repairs_what_it_can_hold(data, count, window):
    inputs = data.draw(dealt(range(count)))
    for records in inputs:
        for start in range(0, len(records), window + 1):
            records[start : start + window + 1] = data.draw(st.permutations(records[start : start + window + 1]))
    assert numbers_of(merged(data, sm.merge_sequence, inputs, key="k", window=window)) == list(range(count))


async def test_gaps_repeats_and_late_numbers_are_counted(caplog):
    async with sm.merge_sequence([0, 3, 3, 1, 1, 7], gaps="skip", duplicates="first") as reader:
        assert [number async for number in reader] == [0, 3, 1, 7]
    assert (reader.stats().gaps, reader.stats().duplicates, reader.stats().late) == (5, 2, 1)
    assert "key 1 to 2 are missing" in caplog.text and "key 1 is late" in caplog.text


async def test_a_skipped_number_is_not_lost_once_its_gap_is_forgotten(monkeypatch):
    monkeypatch.setattr(counting, "_GAPS_REMEMBERED", 3)
    numbers = [*range(0, 100, 2), 1]
    assert await sm.merge_sequence(numbers, gaps="skip", duplicates="first", late="emit").collect() == numbers


@pytest.mark.parametrize(
    ("numbers", "options", "phrase"),
    [
        ([1, 2], {}, "use start=1"),
        ([0, 1], {"start": 1}, "below the start"),
        ([0, 1], {"expect": 3}, "has 2 records, but `expect` is 3"),
        ([0, 2, 1], {}, "window"),
        ([0, 2, 1], {"gaps": "skip", "late": "error"}, "key 1 is late"),
        ([0, 1.5], {}, "not an integer"),
        ([0, None], {}, "not an integer"),
    ],
)
async def test_errors_give_their_remedy(numbers, options, phrase):
    with pytest.raises(sm.DataError, match=phrase):
        await sm.merge_sequence(numbers, **options).collect()


def test_the_highest_number_ends_a_sequence(cli, tmp_path):
    (tmp_path / "a.csv").write_text(text := f"n\n0\n{2**63 - 1}\n")
    assert cli("merge", "a.csv", "-s", "sequence", "-k", "n", "--gaps", "skip").stdout == text
