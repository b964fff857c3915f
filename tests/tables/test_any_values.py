"""Whatever a source's values are and however it holds them, a second sync finds nothing to do."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

# The values of one field each. A few of another field's may stray among them.
FIELDS = [
    ["1", "7", "-12", "9007199254740993"],
    ["1.1", "1.10", "2", "2.0", "1e3", "1000"],
    ["1,5", "1,50", "1.234,5", "12"],
    ["007", "7", "+44", "01067"],
    ["31.01.2024", "1.2.2024", "01.02.2024"],
    ["2024-01-31", "2024-01-31T00:00:00", "2024-02-01T01:00:00+01:00"],
    ["31 Jan 2024", "Jan 31, 2024", "1:05 PM", "13:05"],
    ["TRUE", "true", "false"],
    ["ana", "ANA", "ana ", "é", '{"a":1}', '{"a": 1, "b": null}'],
]
NULLS = ["NA", "NULL", "\\N", "-", ""]


@st.composite
def columns(draw, count, strays):
    own, other = draw(st.sampled_from(FIELDS)), draw(st.sampled_from(FIELDS))
    return draw(st.lists(st.sampled_from([*own, *own, other[0], *strays]), min_size=count, max_size=count))


def write(path, records):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([records[0], *(record.values() for record in records)])


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), count=st.integers(1, 5), format=st.sampled_from(["csv", "jsonl", "parquet"]))
def test_a_second_sync_finds_nothing(database, quick_cli, tmp_path, data, count, format):
    database.run("drop table if exists t")
    pairs = zip(data.draw(columns(count, ["NA"])), data.draw(columns(count, NULLS)), strict=True)
    write(tmp_path / f"a.{format}", [{"k": key, "v": value} for key, value in pairs])
    words = "sync", f"a.{format}", database.table(), "-k", "k", "--duplicates", "last", "--exit-code"
    first = quick_cli(*words)
    assume("the key k is null" not in first.stderr)
    assert first.code == 1, first.stderr
    rows, second = database.rows(), quick_cli(*words)
    assert (second.code, database.rows()) == (0, rows), second.stderr


# For a type of column, values that it may take.
TYPED = {
    "integer": ["1", "-12", "2.0", "1e3", " 7"],
    "double precision": ["1.5", "1e3", "2", "inf", "-Infinity", "nan", "1.234,5"],
    "decimal(10, 2)": ["1.5", "1.50", "2", "1e1", "1,5"],
    "boolean": ["TRUE", "false", "1", "f"],
    "date": ["2024-01-31", "31.01.2024", "2024-01-31T00:00:00"],
    "time": ["13:05", "1:05 PM", "13:05:00.000"],
}


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), type=st.sampled_from(list(TYPED)), format=st.sampled_from(["csv", "jsonl", "parquet"]))
def test_what_a_typed_column_has_taken_is_no_change(database, quick_cli, tmp_path, data, type, format):
    database.run("drop table if exists t", f"create table t (k integer primary key, v {type})")
    values = data.draw(st.lists(st.sampled_from([*TYPED[type], "", "NA", "\\N", None]), min_size=1, max_size=3))
    write(tmp_path / f"a.{format}", [{"k": key, "v": value} for key, value in enumerate(values)])
    words = "sync", f"a.{format}", database.table(), "--exit-code"
    if (first := quick_cli(*words)).code != 1:
        assert (first.code, database.rows()) == (3, []), first.stderr
        return
    rows, second = repr(database.rows()), quick_cli(*words)  # since NaN equals nothing
    assert (second.code, repr(database.rows())) == (0, rows), second.stderr


@pytest.mark.parametrize("words", ["group -c first(*)", "sort", "merge"])
def test_an_empty_file_behind_a_sync_deletes_nothing(quick_cli, files, words):
    files(a_csv="k,v\nw,1\n", b_csv="k,v\nx,1\ny,2\nz,3\n")
    command = *words.split(), "a.csv", "b.csv", "-k", "k", "-o", "s.db#t", "--write", "sync"
    assert quick_cli(*command).code == 0
    files(a_csv="")
    quick_cli(*command).assert_error(3, "a.csv", "failed export")
    files(a_csv="k,v\n")
    assert quick_cli(*command).code == 0


def test_a_new_table_holds_what_is_computed_from_a_long_number(quick_cli, files):
    files(a_csv="v\n0.5\n9223372036854775806\n")
    assert quick_cli("merge", "a.csv", "-c", "v=round(abs(-v) + 2, 1)", "-o", "s.db#t").code == 0
    assert quick_cli("merge", "s.db#t").stdout.split() == ["v", "2.5", "9223372036854775808.0"]


def test_long_numbers_are_still_numbers_in_a_new_table(quick_cli, files):
    files(a_csv="v\n123456789012345678.25\n9.5\n10.5\n")
    assert quick_cli("merge", "a.csv", "-o", "s.db#t").code == 0
    assert quick_cli("sort", "s.db#t", "-k", "v").stdout.split() == ["v", "9.5", "10.5", "123456789012345678.25"]
    assert quick_cli("group", "s.db#t", "-c", "v=sum(v)", "-o", "s.db#u").code == 0
    assert quick_cli("merge", "s.db#u", "--to", "jsonl").stdout == '{"v":123456789012345698.25}\n'


def test_a_column_of_text_gets_a_marker_whatever_it_held(quick_cli, files, database):
    database.run("create table t (n integer primary key, v text)")
    for rows in ("1,4\n2,5\n", "1,N/A\n2,5\n3,NA\n"):
        files(a_csv=f"n,v\n{rows}")
        assert quick_cli("sync", "a.csv", database.table("t")).code == 0
    assert database.rows() == [(1, "N/A"), (2, "5"), (3, "NA")]


@pytest.mark.parametrize("write", ["create", "sync"])
def test_times_of_several_zones_go_on_one_clock(quick_cli, files, mariadb, write):
    files(a_csv="n,t\n1,2024-07-01T12:00:00\n", b_csv="n,t\n2,2024-07-01T06:00:00\n")
    zones = "--for", "a.csv", "--timezone", "Europe/Berlin", "--for", "b.csv", "--timezone", "America/New_York"
    for _ in range(1 + (write == "sync")):
        command = "sort", "a.csv", "b.csv", "-k", "n", "-o", mariadb.table(), "--write", write, "--summary", "s.json"
        assert quick_cli(*command, *zones).code == 0
    assert [time.hour for _, time in mariadb.rows()] == [10, 10]
    assert '"changed": 1' not in Path("s.json").read_text() and '"changed": 2' not in Path("s.json").read_text()


def test_text_in_a_column_of_bytes_is_read_as_its_bytes(quick_cli, sqlite):
    sqlite.run("create table t (v blob)", "insert into t values ('none')")
    assert quick_cli("merge", sqlite.table()).stdout.split() == ["v", "bm9uZQ=="]


@pytest.mark.parametrize("key", ["", "3x", "3" * 20])
def test_no_row_is_deleted_beside_a_record_whose_key_is_damaged(quick_cli, files, database, key):
    database.run("create table t (n int primary key, v text)", "insert into t values (1, 'a'), (2, 'b'), (3, 'c')")
    files(a_csv=f"n,v\n1,a\n2,b\n{key},c\n")
    outcome = quick_cli("sync", "a.csv", database.table(), "--rejects", "r.jsonl", "--max-rejects", 1)
    assert outcome.code == 0 and "no row" in outcome.stderr and len(database.rows()) == 3


def test_a_sync_beside_an_input_of_another_zone_finds_each_change(quick_cli, files, mariadb):
    mariadb.run("create table t (n int primary key, t datetime)")
    words = "sort a.csv b.csv -k n -c n -c t --write sync --for a.csv --timezone America/New_York"
    for hour in (6, 2, 6, 10, 10):
        files(a_csv=f"n,t\n1,2024-07-01T{hour:02}:00:00\n", b_csv="n\n2\n")
        assert quick_cli(*words.split(), "-o", mariadb.table()).code == 0
        assert mariadb.rows()[0][1].hour == hour


def test_the_period_of_a_group_is_in_the_key_of_its_table(quick_cli, files, sqlite):
    for day in "12":
        files(a_csv=f"t,k\n2024-03-0{day}T10:00:00,a\n")
        words = "group a.csv --time t --every 1d -k k --write sync --only new,changed"
        assert quick_cli(*words.split(), "-o", sqlite.table()).code == 0
    assert len(sqlite.rows()) == 2


@pytest.mark.parametrize("column", ["timestamp", "timestamptz"])
@pytest.mark.parametrize(
    "inputs", ["a.csv b.csv", "b.csv a.csv -c n -c t", "a.csv c.csv", "d.jsonl a.csv", "e.csv a.csv"]
)
def test_a_sync_of_several_zones_leaves_what_an_append_writes(quick_cli, files, postgres, column, inputs):
    postgres.run(f"create table t (n int primary key, t {column})")
    postgres.run("create table u (like t)")
    words = f"sort {inputs} -k n --max-deleted 100% --for a.csv --timezone America/New_York".split()
    for hour, mark in ((14, "Z"), (10, "Z"), (10, ""), (6, ""), (10, "")):
        own, other = f"2024-07-01T{hour:02}:00:00{mark}", f"2024-07-01T{hour:02}:00:00"
        files(a_csv=f"n,t\n1,{own}\n", b_csv="n\n2\n", c_csv=f"n,t\n2,{other}\n")
        files(d_jsonl=f'{{"n":2,"t":"{other}"}}\n', e_csv=f"n,t\n2,{other}\n3,{other}\n4,infinity\n")
        assert quick_cli(*words, "-o", postgres.table("t"), "--write", "sync").code == 0
        assert quick_cli(*words, "-o", postgres.table("u"), "--write", "replace").code == 0
        synced, written = (quick_cli("sort", postgres.table(name), "-k", "n").stdout for name in "tu")
        assert synced == written


def test_a_key_with_too_many_digits_spares_the_rows(quick_cli, files, postgres):
    postgres.run("create table t (n numeric(3) primary key)")
    postgres.run("insert into t values (1), (2), (3)")
    files(a_csv="n\n1\n2\n33333\n")
    assert quick_cli("sync", "a.csv", postgres.table(), "--rejects", "r.jsonl", "--max-rejects", "1").code == 0
    assert len(postgres.rows()) == 3


def test_dates_of_two_zones_are_synced_as_their_own_midnights(quick_cli, files, postgres, tmp_path):
    postgres.run("create table t (n int primary key, t timestamptz)")
    postgres.run("insert into t values (1, '2024-07-21 00:00Z'), (2, '2024-07-21 00:00Z')")
    files(a_csv="n,t\n1,2024-07-21\n", b_csv="n,t\n2,2024-07-21\n")
    words = [
        "merge",
        "a.csv",
        "b.csv",
        "--write",
        "sync",
        "--summary",
        "s.json",
        "--for",
        "a.csv",
        "--timezone",
        "America/New_York",
    ]
    for changed in (1, 0):
        assert quick_cli(*words, "-o", postgres.table()).code == 0
        assert json.loads((tmp_path / "s.json").read_text())["flags"]["changed"] == changed
