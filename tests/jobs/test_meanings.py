"""Every operation gives one meaning to a value, however its input stores or spells it."""

import math
from datetime import timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.clock import run_virtually

# For each family: its values in rising order, and Arrow types that hold them all.
STORED = [
    ([0.1, 0.2, 9.5, 100.25], [pa.float32(), pa.float64()]),
    ([timedelta(seconds=each) for each in (0, 9, 100, 1000)], [pa.duration(unit) for unit in ("s", "ms", "us", "ns")]),
    ([-3, 9, 10, 100], [pa.int8(), pa.int64(), pa.decimal128(9, 2), pa.float32()]),
]


@given(st.data(), st.sampled_from(STORED), st.booleans())
def test_the_width_of_a_stored_value_changes_no_answer(data, family, is_merged_first):
    values, types = family
    ranks = [data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=4)) for _ in "ab"]
    a, b = (
        pa.table({"rank": own, "v": pa.array([values[rank] for rank in own], data.draw(st.sampled_from(types)))})
        for own in ranks
    )
    every, shared = sorted(ranks[0] + ranks[1]), set(ranks[0]) & set(ranks[1])

    def found(stream, name="rank"):
        return [each[name] for each in run_virtually(stream.collect())]

    def both():
        return [sm.merge_left_to_right(a, b)] if is_merged_first else [a, b]

    assert found(sm.sort(*both(), key="v")) == every
    assert sorted(found(sm.dedupe(*both(), key="v"))) == sorted(set(every))
    assert found(sm.group(*both(), key="v", columns={"rank": "min(rank)"})) == sorted(set(every))
    assert found(sm.group(*both(), columns={"n": "countDistinct(v)"}), "n") == [len(set(every))]
    assert set(found(sm.join(a, b, key="v"))) == shared
    assert not found(sm.diff(a, b, key="rank", duplicates="first", only="changed"))
    least = sm.join(sm.group(*both(), columns={"v": "min(v)"}), sm.merge_left_to_right(a, b), key="v")
    assert set(found(least)) == {every[0]}


def test_durations_of_two_units_are_stored_in_the_finer(quick_cli, tmp_path):
    for unit, count in (("s", 9), ("ms", 1500)):
        pq.write_table(pa.table({"d": pa.array([count], pa.duration(unit))}), tmp_path / f"{unit}.parquet")
    quick_cli("merge", "s.parquet", "ms.parquet", "--strategy", "left-to-right", "-o", "o.parquet")
    assert pq.read_table(tmp_path / "o.parquet")["d"].cast(pa.int64()).to_pylist() == [9000, 1500]


async def test_a_period_of_pandas_is_no_count():
    frame = pd.DataFrame({"m": pd.PeriodIndex(["2024-01", None], freq="M")})
    assert await sm.merge_greedy(frame).collect() == [{"m": "2024-01"}, {"m": None}]


async def test_the_bins_of_pandas_can_be_grouped():
    table = await sm.group(pd.DataFrame({"v": pd.cut([1, 5, 1], [0, 2, 9])}), key="v").to_arrow()
    assert table["count"].to_pylist() == [2, 1]


async def test_a_frame_takes_a_zone_and_types():
    frame = pd.DataFrame({"t": pd.date_range("2024-10-27", periods=25, freq="1h", tz="Europe/Berlin"), "v": "1,5"})
    read = sm.read(frame, timezone="Europe/Berlin", types={"v": "decimal(,)"}, rename={"t": "at"})
    (day,) = await sm.group(read, time="at", every="1d", columns=["count()", "sum(v)"]).collect()
    assert (day["count"], day["sum_v"]) == (25, 37.5)
    with pytest.raises(sm.UsageError, match="delimiter"):
        sm.read(frame, delimiter=";")


async def test_a_date_begins_in_its_inputs_zone_after_a_merge(tmp_path):
    (tmp_path / "day.csv").write_text("t\n2024-03-13\n")
    (tmp_path / "rates.csv").write_text("t,p\n2024-03-12T14:00Z,1\n2024-03-12T16:00Z,2\n2024-03-13T03:00Z,3\n")

    def both():
        zones = "Asia/Tokyo", "America/New_York"
        return sm.merge_left_to_right(*(sm.read(tmp_path / "day.csv", timezone=zone) for zone in zones))

    joined = await sm.join(both(), sm.read(tmp_path / "rates.csv"), time="t", asof=True).collect()
    assert [each["p"] for each in joined] == [1, 3]
    assert len(await both().where("t < '2024-03-12T20:00:00Z'").collect()) == 1
    assert await sm.group(both(), key="t").collect() == [{"t": "2024-03-13", "count": 2}]


@pytest.mark.parametrize("filler", ["-", " ", "--", "\u2013"])
@pytest.mark.parametrize("words", ["group -c max(v)", "sort -k v", "merge -c sum=v+v"])
@pytest.mark.parametrize("count", [3, 2500])
def test_numbers_among_many_fillers_are_never_taken_for_text(quick_cli, tmp_path, filler, words, count):
    (tmp_path / "a.csv").write_text("id,v\n" + f"1,{filler}\n" * count + "2,900.00\n3,1200.00\n")
    quick_cli(*words.split(), "a.csv", "-o", "o.csv").assert_error(3, "--null")
    assert quick_cli(*words.split(), "a.csv", f"--null={filler}").stdout.endswith(("1200.00\n", "2400.00\n"))


@given(st.lists(st.tuples(st.integers(-300, 12000), st.integers(-300, 12000)), min_size=1, max_size=5))
def test_amounts_with_a_plus_are_in_the_order_of_their_values(quick_cli, tmp_path, pairs):
    (tmp_path / "a.csv").write_text("n,a,b\n" + "".join(f"{n},{a:+.2f},{b:+.2f}\n" for n, (a, b) in enumerate(pairs)))
    if len({2 * sum(each >= 0 for each in side) > len(side) for side in zip(*pairs, strict=True)}) == 1:
        kept = quick_cli("merge", "a.csv", "--where", "a > b", "-c", "n").stdout.split()[1:]
        assert kept == [str(n) for n, (a, b) in enumerate(pairs) if a > b]
    least, most = quick_cli("group", "a.csv", "-c", "min(a)", "-c", "max(a)").stdout.split()[1].split(",")
    assert (float(least), float(most)) == (min(pairs)[0], max(pairs)[0])


@pytest.mark.parametrize("column", ["x=ref+1", "x=net+net", "x=10+net"])
def test_a_code_is_not_concatenated_where_a_sum_may_be_meant(quick_cli, tmp_path, column):
    (tmp_path / "a.csv").write_text("ref,net\n0001,+1.50\n")
    quick_cli("merge", "a.csv", "-c", column).assert_error(2, "could add or concatenate")
    assert quick_cli("merge", "a.csv", "-c", "x=ref+ref+'!'").stdout == "x\n00010001!\n"


@pytest.mark.parametrize("kind", [list, iter])
async def test_pythons_values_are_typed_by_all_of_them(kind, tmp_path):
    records = [{"late": None, "wider": 1}] * 1500 + [{"late": 5, "wider": 1.5, "new": b"x"}]
    await sm.merge_left_to_right(kind(records)).write(tmp_path / "o.parquet")
    assert pq.read_table(tmp_path / "o.parquet").to_pylist()[-1] == records[-1]


@pytest.mark.parametrize("words", ["merge -c s=v*2 --where id=3", "group -c s=sum(v) --max-rejects 2"])
def test_a_value_that_does_not_fit_its_declared_type_can_be_rejected_in_an_expression(quick_cli, tmp_path, words):
    (tmp_path / "a.csv").write_text("id,v\n3,oops\n3,tbc\n3,7\n1,7\n")
    words = *words.split(), "a.csv", "--type", "v=int"
    quick_cli(*words).assert_error(3, "line 2")
    assert quick_cli(*words, "--rejects", "r.jsonl").stdout == "s\n14\n"
    assert len((tmp_path / "r.jsonl").read_text().splitlines()) == 2


async def test_a_float_that_is_not_finite_stays_one_in_a_choice():
    chosen = await sm.read(pa.table({"p": [math.inf, None]})).select(c="coalesce(p, 0)").collect()
    assert chosen == [{"c": math.inf}, {"c": 0.0}]


def test_a_marker_among_codes_is_a_word_and_so_not_the_least(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("v\n010\nNA\n007\n\\N\n")
    assert quick_cli("group", "a.csv", "-c", "min(v)", "-c", "max(v)").stdout.split()[1] == "007,NA"


@pytest.mark.parametrize("output", ["o.jsonl", "o.json", "o.parquet"])
@pytest.mark.parametrize("type", ["int", "decimal", "bool", "date"])
def test_a_value_that_does_not_fit_its_declared_type_is_in_no_typed_output(quick_cli, files, output, type):
    files(a_csv="id,v\n1,oops\n2,\n")
    words = "merge", "a.csv", "--type", f"v={type}", "-o", output
    quick_cli(*words).assert_error(3, "line 2", "oops")
    assert quick_cli(*words, "--rejects", "r.jsonl").code == 0
    assert quick_cli("merge", output, "--to", "csv").stdout == "id,v\n2,\n"


@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("output", ["o.jsonl", "o.parquet", "o.db#t"])
def test_a_declared_type_reads_the_booleans_and_integers_of_other_programs(quick_cli, files, source, output):
    files(in_csv="b,n\n1,1e0\n0,\n,3e0\n" if source == "parquet" else "b,n\n1,1.0\n0,\n,3.0\n")
    quick_cli("merge", "in.csv", "-o", f"a.{source}")
    words = "merge", f"a.{source}", "--type", "b=bool", "--type", "n=int"
    assert quick_cli(*words, "-o", output).code == 0
    records = quick_cli("merge", output, "--to", "jsonl").records
    assert [(repr(each["b"]), each["n"]) for each in records] == [("True", 1), ("False", None), ("None", 3)]
    assert len(quick_cli(*words, "--where", "b", "--to", "jsonl").records) == 1


def test_the_last_of_some_phone_numbers_keeps_its_spaces(quick_cli, files):
    files(a_csv="id,v\n1,612 345 678\n2,613 345 678\n3,+34 600 000 000\n")
    assert quick_cli("group", "a.csv", "-k", "id", "-c", "last(*)").stdout.splitlines()[1] == "1,612 345 678"


def test_a_list_that_is_declared_as_text_is_compared_as_it_is_spelt(quick_cli, files):
    files(a_jsonl='{"v":["10:00"]}\n{"v":["10:00:00"]}\n')
    assert [len(quick_cli("dedupe", "a.jsonl", *words).records) for words in ([], ["--type", "v=text"])] == [1, 2]


def test_a_marker_is_null_in_a_groups_key_and_in_a_workbook(quick_cli, files):
    files(a_csv="k\nNA\n1\n", b_jsonl='{"k":2}\n{"k":-999}\n')
    assert quick_cli("group", "a.csv", "b.jsonl", "-k", "k", "--to", "jsonl").records[0]["k"] is None
    quick_cli("merge", "b.jsonl", "--null=-999", "-o", "o.xlsx")
    assert quick_cli("group", "o.xlsx", "-c", "sum(k)").stdout.split() == ["sum_k", "2"]


@pytest.mark.parametrize("output", ["o.jsonl", "o.parquet"])
def test_booleans_that_one_input_declares_join_those_of_another(quick_cli, files, output):
    files(a_csv="b\ntrue\n", b_csv="b\n0\n")
    quick_cli("merge", "-s", "left-to-right", "a.csv", "b.csv", "-o", output, "--for", "b.csv", "--type", "b=bool")
    assert quick_cli("merge", output, "--to", "jsonl").stdout.split() == ['{"b":true}', '{"b":false}']
