"""Disorder is repaired as it would be record by record, and what cannot be repaired is late."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.operations import merge_models as model
from tests.operations.merge_models import key_lists, merged, tagged

allowances = st.sampled_from(
    [{"window": 1}, {"window": 2}, {"window": 5}, {"lateness": 1}, {"lateness": 3}, {"window": 2, "lateness": 2}]
)
disordered = key_lists().map(tagged)


def repaired(inputs, window=0, lateness=0):
    return model.by_key([model.through_window(records, window, lateness) for records in inputs])


@given(st.data(), disordered, allowances)
def test_late_records_are_written_at_once(data, inputs, allowance):
    assert merged(data, sm.merge_sorted, inputs, key="k", **allowance) == repaired(inputs, **allowance)


@given(st.data(), disordered, allowances)
def test_late_records_can_be_rejected(tmp_path, data, inputs, allowance):
    every, rejects = repaired(inputs, **allowance), tmp_path / "rejects.jsonl"
    late = model.late_ones(every)
    records = merged(data, sm.merge_sorted, inputs, key="k", late="reject", rejects=rejects, **allowance)
    assert records == [record for record in every if record not in late]
    texts = [json.loads(line)["record"] for line in rejects.read_text().splitlines()]
    assert all(record["tag"] in text for record, text in zip(late, texts, strict=True))


@given(st.data(), disordered, allowances)
def test_late_records_can_be_errors(data, inputs, allowance):
    every = repaired(inputs, **allowance)
    if late := model.late_ones(every):
        with pytest.raises(sm.DataError, match=f"k {late[0]['k']} is late"):
            merged(data, sm.merge_sorted, inputs, key="k", late="error", **allowance)
    else:
        assert merged(data, sm.merge_sorted, inputs, key="k", late="error", **allowance) == every


@given(st.data(), disordered, allowances)
def test_a_late_record_is_never_dropped_as_a_repeat(data, inputs, allowance):
    every = repaired(inputs, **allowance)
    late = model.late_ones(every)
    firsts = {record["k"]: record for record in reversed(every) if record not in late}.values()
    records = merged(data, sm.merge_sorted, inputs, key="k", duplicates="first", late="emit", **allowance)
    assert records == [record for record in every if record in late or record in firsts]


async def test_lateness_is_measured_in_key_time(tmp_path):
    path = tmp_path / "a.csv"
    times = [f"2024-01-01T00:00:{second}" for second in ("00.9", "00.5", "01.5", "00.1")]
    path.write_text("\n".join(["t", *times]))
    records = await sm.merge_sorted(sm.read(path), key="t", lateness="500ms").collect()
    assert [record["t"] for record in records] == [times[1], times[0], times[3], times[2]]


async def test_a_window_that_outgrows_memory_spills(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("n\n" + "".join(f"{number}\n" for number in range(50_000, 0, -1)))
    records = await sm.merge_sorted(sm.read(path), key="n", window=1_000_000, memory="100K").collect()
    assert [int(record["n"]) for record in records] == list(range(1, 50_001))


@given(st.lists(st.none() | st.integers(0, 9), min_size=1, max_size=8), st.sampled_from(["", ":desc", ":nulls-last"]))
def test_enough_lateness_gives_the_order_of_a_sort(quick_cli, tmp_path, keys, order):
    (tmp_path / "a.csv").write_text("t,n\n5,a\n" + "".join(f"{'' if key is None else key},n\n" for key in keys))
    merged = quick_cli("merge", "a.csv", "-k", f"t{order}", "--lateness", "20s")
    if order or None not in keys:  # a null that is first may come too late for that
        assert merged.stdout == quick_cli("sort", "a.csv", "-k", f"t{order}").stdout
