"""The times and durations of numpy and pandas keep all their digits."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streammerge as sm


def at(*nanoseconds):
    return pa.table({"t": pa.array(nanoseconds, pa.timestamp("ns")), "n": nanoseconds})


async def test_a_range_may_end_a_nanosecond_before():
    within = pd.Timedelta("-1s"), pd.Timedelta("-1ns")
    (pair,) = await sm.join(at(5000), at(1000, 4900, 5000), time="t", asof=True, within=within).collect()
    assert pair["n_b"] == 4900


@pytest.mark.parametrize(("kind", "null"), [(np.datetime64, np.datetime64("NaT", "ns")), (pd.Timestamp, None)])
async def test_a_time_in_a_dict_is_written_whole(tmp_path, kind, null):
    texts = "2024-03-01T09:30:00.123456789", "2024-03-01T09:30:00"
    records = [{"t": time, "x": np.float32(0.1), "n": np.arange(2)} for time in (*map(kind, texts), null)]
    await sm.merge_greedy(records).write(tmp_path / "o.jsonl")
    expected = [f'{{"t":{time},"x":0.1,"n":[0,1]}}' for time in (*(f'"{text}"' for text in texts), "null")]
    assert (tmp_path / "o.jsonl").read_text().split() == expected


async def test_a_scalar_in_a_dict_keeps_its_type():
    records = [{"x": np.float32(1.5), "b": np.bool_(True), "n": n} for n in (1, pd.NA, pd.NaT)]
    assert (await sm.merge_greedy(records).to_arrow()).to_pydict() == {
        "x": [1.5] * 3,
        "b": [True] * 3,
        "n": [1, None, None],
    }
