"""The group and dedupe commands: what they write, and what they refuse."""

import json
import time
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.daemon.job_rig import Daemon, append, eventually, lines, records_of

SALES = "at,shop,qty,price\n2024-03-01T10:00:10,b,1,0.10\n2024-03-01T10:00:50,a,2,0.20\n2024-03-01T10:01:00,b,NA,0.20\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-k", "shop"], "shop,count a,1 b,2"),
        (
            ["-k", "SHOP:desc", "-c", "shop", "-c", "sum(price)", "-c", "count(*)"],
            "shop,sum_price,count b,0.30,2 a,0.20,1",
        ),
        (["-k", "shop", "--where", "sum(qty) < 2 and count > 1"], "shop,count b,2"),
        (["--for", "a.csv", "--where", "qty > 5"], "count 0"),
        (["-k", "shop", "-c", "last(*)", "-c", "qty=sum(qty)", "--drop", "at"], "shop,qty,price a,2,0.20 b,1,0.20"),
        (["-k", "shop", "-c", "x=upper(shop) + count()"], "shop,x a,A1 b,B2"),
        (["--time", "at", "--every", "1m", "-c", "q=max(qty)"], "at,q 2024-03-01T10:00:00,2 2024-03-01T10:01:00,"),
        (["--time", "at", "--every", "1d", "--timezone", "Asia/Tokyo"], "at,count 2024-03-01T00:00:00+09:00,3"),
        (["--time", "qty", "--every", "2s"], "qty,count ,1 0,1 2,1"),
    ],
)
def test_what_it_writes(quick_cli, files, arguments, expected):
    files(a_csv=SALES)
    assert quick_cli("group", "a.csv", *arguments).stdout.split() == expected.split()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["group", "-k", "shop", "-c", "x=qty + 1"], ["not in the key", "first(qty)"]),
        (["group", "-c", "x=sum(qyt)"], ["Did you mean qty"]),
        (["group", "-c", "x=sum(shop)"], ["a number is needed"]),
        (["group", "-c", "x=sum(max(qty))"], ["inside another aggregate"]),
        (["group", "-c", "x=max(qty, 1)"], ["greatest"]),
        (["group", "-c", "x=mean(qty)"], ["avg(x)"]),
        (["group", "-c", "sum(qty * 2)"], ["needs a name"]),
        (["group", "-c", "*"], ["last(*)"]),
        (["group", "--every", "1m"], ["--time"]),
        (["group", "--follow", "-k", "shop"], ["never ends", "--every"]),
        (["dedupe", "--follow", "-k", "shop"], ["never ends", "--within"]),
        (["merge", "-c", "x=sum(qty)"], ["aggregate", "group"]),
        (["merge", "-c", "x=substring(shop, 1)"], ["substr(s, from, length)"]),
    ],
)
def test_what_it_refuses(quick_cli, files, arguments, words):
    files(a_csv=SALES)
    quick_cli(*arguments, "a.csv").assert_error(2, *words)


def test_keys_are_in_the_order_of_their_type_and_keep_their_spelling(quick_cli, files):
    files(
        a_csv="n;day;zip;code\n10,5;02.01.2024;10115;9\n9,5;13.12.2023;01067;10\n10,5;02.01.2024;10115;none of them\n"
    )
    firsts = {
        key: quick_cli("group", "a.csv", "-k", key, "--drop", "count").stdout for key in ("n", "day", "zip", "code")
    }
    assert [text.splitlines()[1:] for text in firsts.values()] == [
        ['"9,5"', '"10,5"'],
        ["13.12.2023", "02.01.2024"],
        ["01067", "10115"],
        ["9", "10", "none of them"],
    ]


def test_a_record_whose_period_has_been_written_is_bad(quick_cli, files, tmp_path):
    files(a_csv="t\n5\n1\n12\n9\n25\n3\n")
    command = "group", "a.csv", "--time", "t", "--every", "10s"
    quick_cli(*command, "--sorted").assert_error(3, "line 5", "late", "--lateness")
    outcome = quick_cli(*command, "--lateness", "3s", "--late", "reject", "--rejects", "r.jsonl")
    assert outcome.stdout.split() == ["t,count", "0,3", "10,1", "20,1"]
    assert '"line":7' in (tmp_path / "r.jsonl").read_text()


def test_a_field_that_one_input_lacks_is_pointed_out(quick_cli, files):
    files(a_csv="k,amount\n1,2\n", b_csv="k,amt\n1,3\n")
    assert "amount is not a field of b.csv" in quick_cli("group", "a.csv", "b.csv", "-c", "sum(amount)").stderr


def test_a_column_takes_the_place_of_a_star_s_field(quick_cli, files):
    files(a_csv="id,name,v\n1,a,2\n", b_jsonl='{"id":1,"w":3,"z":4}\n')
    assert quick_cli("merge", "b.jsonl", "-c", "*", "-c", "w=w+1").stdout == '{"id":1,"w":4,"z":4}\n'
    outcome = quick_cli("join", "a.csv", "b.jsonl", "-k", "id", "-c", "*", "-c", "name=upper(name)", "-c", "w=v")
    assert outcome.stdout == "id,name,v,w,z\n1,A,2,2,4\n"
    quick_cli("merge", "a.csv", "-c", "*", "-c", "v=1", "-c", "v=2").assert_error(2, "two columns")


def test_the_columns_of_parquet_that_are_read_include_those_under_other_names(quick_cli, files):
    files(a_jsonl='{"Shop":"a","pay":{"sum":2},"old":3,"on":true,"spare":0}\n{"Shop":"a","old":4,"on":false}\n')
    quick_cli("merge", "a.jsonl", "-o", "a.parquet")
    columns = "-c", "x=sum(pay.sum)", "-c", "y=sum(new)", "--for", "a.parquet", "--where", "on", "--rename", "old=new"
    assert quick_cli("group", "a.parquet", "-k", "shop", "--to", "csv", *columns).stdout == "Shop,x,y\na,2,3\n"


def test_durations_are_ordered_by_their_length(quick_cli, tmp_path):
    pq.write_table(pa.table({"d": pa.array([10, 9, None, 100, -5], pa.duration("s"))}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"d": pa.array([9500, 0], pa.duration("ms"))}), tmp_path / "b.parquet")
    extremes = quick_cli("group", "a.parquet", "-c", "min(d)", "-c", "max(d)", "--to", "csv")
    assert extremes.stdout.split() == ["min_d,max_d", "-5s,100s"]
    ordered = quick_cli("sort", "a.parquet", "b.parquet", "-k", "d:desc", "--where", "d is not null", "--to", "csv")
    assert ordered.stdout.split() == ["d", "100s", "10s", "9500ms", "9s", "0ms", "-5s"]
    quick_cli("merge", "a.parquet", "--where", "d > '9s'", "--to", "csv").assert_error(2, "has durations")


@pytest.mark.parametrize("first", ["", "0.1"])
def test_a_live_sum_does_not_depend_on_what_came_first(launch, first):
    def summed(pause):
        process = launch("group", "-", "-c", "sum(v)", "--time", "t", "--every", "10s", "--sorted")
        process.stdin.write(f"t,v\n1,{first}\n".encode())
        process.stdin.flush()
        time.sleep(pause)
        return process.communicate(b"2,2e-1\n")[0].decode().split()

    assert summed(0) == summed(1.2) == ["t,sum_v", "0,0.3" if first else "0,0.2"]


@pytest.mark.parametrize("types", [{}, {"v": "datetime"}])
def test_the_times_that_a_sender_brings_are_ordered_as_times(tmp_path, types):
    values = ["2024-01-01T06:00:01Z", "2024-01-01T06:00:01.500Z", "2024-01-01T10:00:00+05:00"]
    columns = ["a=min(v)", "b=max(v)", "c=max(greatest(v, w))"]
    job = {
        "max_rejects": 0,
        "inputs": [{"name": "web", "connector": "http", "types": types}],
        "steps": [{"operation": "group", "time": "t", "every": "10s", "columns": columns}],
        "outputs": [{"path": "out.jsonl"}],
    }
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        daemon.post("web", lines([*({"t": 1, "v": v, "w": values[0]} for v in values), {"t": 30}]))
        (found,) = eventually(lambda: records_of(tmp_path / "out.jsonl"))
    assert [datetime.fromisoformat(found[name]) for name in "abc"] == [
        datetime.fromisoformat(values[n]) for n in (2, 1, 1)
    ]


def test_a_group_that_cannot_be_written_is_rejected_with_its_totals(tmp_path):
    step = {"operation": "group", "key": "k", "time": "t", "every": "10s", "columns": ["s:int=avg(v)"]}
    job = {
        "rejects": "r.jsonl",
        "inputs": [{"name": "web", "connector": "http"}],
        "steps": [step],
        "outputs": [{"path": "o.jsonl"}],
    }
    with Daemon(tmp_path, job | {"max_rejects": 5}) as daemon:
        daemon.start().ready().post("web", [{"t": 1, "k": "a", "v": 1}, {"t": 2, "k": "a", "v": 2}, {"t": 30}])
        (reject,) = eventually(lambda: records_of(tmp_path / "r.jsonl"))
    assert json.loads(reject["record"]).items() >= {"period": 0, "key(k)": "a", "sum(v)": 3}.items()


def test_inputs_with_nothing_to_group(quick_cli, files):
    files(a_csv="k,x\n", b_csv="k,x\n1,2\n")
    assert quick_cli("group", "a.csv", "-c", "last(*)").code == 0
    quick_cli("group", "b.csv", "--skip-footer", "2").assert_error(3, "leaves out the header too")
    quick_cli("group", "b.csv", "--time", "k", "--every", "1M").assert_error(2, "5m")


def test_a_pipes_last_value_decides_its_type_as_a_files_does(cli, files):
    text = "k,x\n" + "1,0.1\n" * 300_000 + "1,1e-1\n"
    files(a_csv=text)
    words = "-k", "k", "-c", "sum(x)", "-c", "n=countDistinct(x*3)"
    assert (
        cli("group", "-", *words, stdin=text).stdout
        == cli("group", "a.csv", *words).stdout
        == "k,sum_x,n\n1,30000.100000000002,1\n"
    )


def test_a_late_record_does_not_bring_back_its_keys_earlier_time(quick_cli, files):
    others = [f"k{n},1000\n" for n in range(260_000)]
    files(a_csv="".join(["k,t\nA,1000\n", *others[:60_000], "A,0\n", *others[60_000:], "A,1001\n"]))
    words = "-k", "k", "--time", "t", "--within", "10s", "--lateness", "5s", "--memory", "4M", "--where", "k = 'A'"
    assert quick_cli("dedupe", "a.csv", *words).stdout.split()[1:] == ["A,1000", "A,0", "A,1001"]


def test_a_small_number_of_a_workbook_is_exact(quick_cli, files):
    files(a_csv="v\n0.1\n0.2\n0.00000007\n")
    quick_cli("merge", "a.csv", "-o", "a.xlsx")
    assert quick_cli("group", "a.xlsx", "-c", "sum(v)").stdout.split() == ["sum_v", "0.30000007"]


def test_a_further_stdin_does_not_open_a_period_again(cli, tmp_path):
    words = (
        "group",
        "-",
        "--from",
        "csv",
        "--time",
        "t",
        "--every",
        "1m",
        "--max-rejects",
        "1",
        "--state",
        "s",
        "-o",
        "o.csv",
    )
    for text in ("t\n1\n", "t\n2\n61\n"):
        assert cli(*words, stdin=text).code == 0
    assert (tmp_path / "o.csv").read_text().split() == ["t,count", "0,1", "60,1"]


def test_a_comment_is_not_taken_for_two_minus_signs(quick_cli, files):
    files(a_csv="id,v\n1,-- a\n")
    quick_cli("merge", "a.csv", "--where", "id > 0 -- id").assert_error(2, "no comments")
    assert quick_cli("merge", "a.csv", "--where", "v = '-- a'").stdout == "id,v\n1,-- a\n"


def test_days_of_inputs_in_several_zones_are_said_to_be_those_of_utc(quick_cli, files):
    files(a_csv="t\n2024-03-01T00:30:00\n", b_csv="t\n2024-03-01T00:30:00\n")
    outcome = quick_cli(
        "group", "a.csv", "b.csv", "--time", "t", "--every", "1d", "--for", "a.csv", "--timezone", "CET"
    )
    assert [line[:10] for line in outcome.stdout.split()[1:]] == ["2024-02-29", "2024-03-01"]
    assert "periods go by UTC" in outcome.stderr


@pytest.mark.parametrize("column", ["g=qty*price", "g=iif(qty>0,qty*price,0)"])
def test_computed_numbers_are_compared_by_value(quick_cli, files, column):
    files(a_csv="qty,price\n2,49.75\n1,99.5\n")
    assert quick_cli("group", "a.csv", "-k", "g", "--for", "a.csv", "-c", column).stdout.splitlines() == [
        "g,count",
        "99.50,2",
    ]


def test_a_nested_key_is_one_however_json_spells_it(quick_cli, files):
    files(a_jsonl='{"a":{"x":1,"y":["é"]}}\n{"a":{"y":["\\u00e9"],"x":1}}\n{"a": {"x": 1, "y": ["é"]}}\n{"a":[1]}\n')
    assert quick_cli("group", "a.jsonl", "-k", "a", "--drop", "a", "--to", "csv").stdout.splitlines() == [
        "count",
        "1",
        "3",
    ]
    assert quick_cli("group", "a.jsonl", "-c", "n=countDistinct(a)", "--to", "csv").stdout.splitlines() == ["n", "2"]
    assert len(quick_cli("dedupe", "a.jsonl", "-k", "a").stdout.splitlines()) == 2
    quick_cli("merge", "a.jsonl", "-o", "a.db#t")
    assert len(quick_cli("dedupe", "a.jsonl", "a.db#t", "-k", "a").stdout.splitlines()) == 2
    assert quick_cli("diff", "a.jsonl", "a.db#t", "-k", "a", "--duplicates", "pair", "--exit-code").code == 0


@pytest.mark.parametrize("column", ["last(v)", "v=count(v)", "v=countDistinct(v)", "v=last(nvl(v, 0))"])
def test_a_record_that_does_not_fit_its_declared_type_is_rejected_alone(quick_cli, files, tmp_path, column):
    files(a_csv="v\n1\n2\n2.5\n")
    rejects = "--rejects", "r.jsonl", "--max-rejects", "1"
    assert quick_cli(
        "group", "a.csv", "--type", "v=int", "-c", column, "--to", "jsonl", *rejects
    ).stdout.splitlines() == ['{"v":2}']
    assert json.loads((tmp_path / "r.jsonl").read_text())["line"] == 4


def test_the_greatest_of_a_number_and_a_quoted_one_is_a_number(quick_cli, files):
    files(a_csv="v\n1\n10\n")
    assert quick_cli("group", "a.csv", "-c", "m=max(greatest(v, '3'))").stdout.splitlines() == ["m", "10"]


def test_a_null_marker_in_a_notation_may_be_padded(quick_cli, files):
    files(a_csv="n;v\n1;  -999,9\n2;   2,5\n")
    assert quick_cli("group", "a.csv", "--null=-999,9", "-c", "s=sum(v)").stdout.splitlines() == ["s", "2.5"]


def test_a_bad_record_that_was_held_through_a_restart_is_rejected(tmp_path):
    job = {
        "rejects": "r.jsonl",
        "max_rejects": 1,
        "inputs": [{"path": "x.jsonl", "follow": True, "types": {"fee": "decimal"}}],
        "steps": [
            {"operation": "merge", "key": "t", "lateness": "30s"},
            {"operation": "group", "name": "g", "time": "t", "every": "5m", "columns": ["s=sum(fee)"]},
        ],
        "outputs": [{"path": "o.jsonl"}],
    }
    append(tmp_path / "x.jsonl", lines([{"t": 1, "fee": 1}, {"t": 400, "fee": 2}, {"t": 500, "fee": "free"}]))
    with Daemon(tmp_path, job) as daemon:
        daemon.start()
        eventually(lambda: records_of(tmp_path / "o.jsonl"))
        daemon.stop()
        append(tmp_path / "x.jsonl", lines([{"t": 700, "fee": 3}, {"t": 900, "fee": 4}]))
        daemon.start()
        eventually(lambda: len(records_of(tmp_path / "o.jsonl")) == 2)
    assert [each["line"] for each in records_of(tmp_path / "r.jsonl")] == [3]


def test_no_periods_keep_the_type_of_their_time(quick_cli, tmp_path):
    pq.write_table(pa.table({"d": pa.array([], pa.date32())}), tmp_path / "a.parquet")
    assert quick_cli("group", "a.parquet", "--time", "d", "--every", "1d", "-o", "o.parquet").code == 0
    assert pq.read_schema(tmp_path / "o.parquet").field("d").type == pa.date32()
