"""Values and names go into a table and come back exactly, or the run fails."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

import streammerge as sm

TEXTS = ["'plain'", "''", "null", "'NA'", "'a,\"b\"'", "'007'", "' é😀 '", "'line\nbreak'"]
COLUMNS = {
    "sqlite": {
        "integer": ["0", "-9223372036854775808", "9223372036854775807"],
        "real": ["0.1", "1e300", "0.30000000000000004", "9e999"],
        "numeric": ["10.25", "3", "9007199254740993"],
        "text": [*TEXTS, r"'\N'", r"'\.'"],
        "blob": ["x'00ff'", "x''"],
        "boolean": ["1", "0"],
        "date": ["'2024-01-31'"],
        "datetime": ["'2024-01-31 10:00:00'", "'2024-01-31 10:00:00.5'"],
        "": ["1", "2.5"],
    },
    "postgres": {
        "smallint": ["-32768"],
        "bigint": ["0", "-9223372036854775808", "9223372036854775807"],
        "real": ["3.1415927", "1e-20"],
        "double precision": ["0.1", "1e300", "0.30000000000000004", "'NaN'", "'-Infinity'"],
        "numeric(30,10)": ["12345678901234567890.0123456789", "3"],
        "numeric": ["1.50", "1e-40", "123456789012345678901234567890123456789012345", "'NaN'"],
        "text": [*TEXTS, r"'\N'", r"'\.'"],
        "char(5)": ["'ab'"],
        "bytea": [r"'\x00ff'", "''", "repeat('x', 200)::bytea"],
        "boolean": ["true", "false"],
        "date": ["'2024-01-31'", "'0001-01-01'", "'infinity'", "'0044-03-15 BC'"],
        "time": ["'10:00:00.123456'", "'24:00:00'"],
        "timestamp": ["'2024-01-31 10:00:00.123456'", "'9999-12-31 23:59:59'", "'1500-01-01'"],
        "timestamptz": ["'2024-01-31 10:00:00+05:30'", "'1850-01-01 00:00Z'", "'9999-12-31 00:00Z'", "'-infinity'"],
        "uuid": ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
        "jsonb": ["""'{"a": [1, 2.50]}'""", """'"text"'""", "'null'"],
        "integer[]": ["'{1,NULL}'"],
        "interval": ["'1 mon 2 days 03:00'"],
        "money": ["10.25"],
    },
    "mariadb": {
        "tinyint": ["-128"],
        "bigint unsigned": ["0", "18446744073709551615"],
        "float": ["3.1415927", "1e-20"],
        "double": ["0.1", "1e300", "0.30000000000000004"],
        "decimal(30,10)": ["12345678901234567890.0123456789", "3"],
        "text": [*TEXTS, r"'\\N'"],
        "char(5)": ["'ab'"],
        "blob": ["x'00ff'", "''"],
        "boolean": ["true", "false"],
        "bit(8)": ["200"],
        "date": ["'2024-01-31'", "'1000-01-01'"],
        "time(6)": ["'10:00:00.123456'", "'-30:00:00'"],
        "datetime(6)": ["'2024-01-31 10:00:00.123456'", "'9999-12-31 23:59:59'"],
        "timestamp null": ["'2024-01-31 10:00:00'"],
        "enum('a', 'b')": ["'b'"],
        "json": ["""'{"a": [1, 2.50]}'"""],
        "year": ["2024"],
    },
}


def test_every_common_type_goes_there_and_back(database, quick_cli):
    columns = COLUMNS[database.kind]
    definition = ", ".join(f"c{number} {declared}" for number, declared in enumerate(columns))
    rows = [", ".join([str(n), *([*own, *["null"] * 12][n] for own in columns.values())]) for n in range(12)]
    database.run(*(f"create table {name} (id integer primary key, {definition})" for name in "tuv"))
    database.run(*(f"insert into t values ({row})" for row in rows), "insert into v (id) select id from t")
    spelt = "select {0}::text from {0} order by id" if database.kind == "postgres" else "select * from {0} order by id"

    assert quick_cli("merge", database.table(), "-o", database.table("u"), "--write", "append").stderr == ""
    assert quick_cli("sync", database.table(), database.table("v"), "-k", "id").code == 0
    assert database.run(spelt.format("u")) == database.run(spelt.format("v")) == database.run(spelt.format("t"))
    assert quick_cli("sync", database.table(), database.table("v"), "-k", "id", "--exit-code").code == 0


def test_a_new_table_has_the_types_of_the_fields(database, quick_cli, files):
    text = (
        "id,zip,price,long,ok,day,at,instant,clock\n"
        "1,01067,10.25,12345678901234567890.123456789,true,2024-01-31,2024-01-31T10:00:00.5,2024-01-31T09:00:00Z,10:00:00\n"
        "2,,,,,,,,\n"
    )
    files(a_csv=text)
    assert quick_cli("merge", "a.csv", "-o", database.table()).stderr == ""
    assert quick_cli("diff", "a.csv", database.table(), "-k", "id", "--exit-code").code == 0
    first, second = quick_cli("merge", database.table(), "--to", "jsonl").records
    assert [first[name] for name in ("id", "zip", "price", "ok", "day")] == [1, "01067", 10.25, True, "2024-01-31"]
    assert set(second.values()) == {2, None}
    assert quick_cli("merge", database.table(), "-o", "a.parquet").stderr == ""
    assert quick_cli("diff", "a.csv", "a.parquet", "-k", "id", "--exit-code").code == 0


@pytest.mark.parametrize(
    ("declared", "value", "kinds"),
    [
        ("integer", "1.5", ""),
        ("integer", "007", ""),
        ("integer", "abc", ""),
        ("integer", "99999999999999999999", ""),
        ("double precision", "0.12345678901234567890", ""),
        ("numeric(10,2)", "1.005", "postgres mariadb"),
        ("numeric(10,2)", "1e9", "postgres mariadb"),
        ("numeric", "12345678901234567890.5", "sqlite"),
        ("float(10)", "16777217", "postgres mariadb"),
        ("varchar(3)", "abcd", "postgres mariadb"),
        ("varchar(3)", "abc  ", "postgres mariadb"),
        ("date", "2024-01-31T10:00", "postgres mariadb"),
        ("date", "2024-02-30", ""),
        ("date", "01/02/2024", ""),
        ("date", "45322", ""),
        ("timestamp(0) null", "2024-01-31T10:00:00.5", "postgres mariadb"),
        ("time", "10:00:00.1234567", "postgres mariadb"),
        ("boolean", "maybe", ""),
        ("uuid", "0123", "sqlite"),
    ],
)
def test_a_value_that_a_column_would_alter_is_an_error(database, quick_cli, files, declared, value, kinds):
    if kinds and database.kind not in kinds and database.kind != "sqlite":
        declared = {"numeric": "numeric(9)", "uuid": "integer"}[declared]
    database.run(f"create table t (id integer, v {declared})")
    files(a_csv=f"id,v\n1,\n2,{value}\n")
    if kinds and database.kind == "sqlite" and "sqlite" not in kinds:  # it has no sizes, and keeps the value
        assert [quick_cli("sync", "a.csv", database.table(), "-k", "id", "--exit-code").code for _ in "12"] == [1, 0]
        return
    quick_cli("merge", "a.csv", "-o", database.table(), "--write", "append").assert_error(3, "a.csv, line 3")
    assert database.rows() == []
    assert quick_cli("merge", "a.csv", "-o", database.table(), "--write", "append", "--rejects", "bad.jsonl").code == 0
    assert database.rows() == [(1, None)]


@pytest.mark.parametrize(
    ("declared", "name", "text", "options"),
    [
        ("date", "a.csv", "id,v\n1,01/02/2024\n", ["--type", "v=date(%d/%m/%Y)"]),
        ("text", "a.csv", "id,v\n1,31/01/2024\n", ["--type", "v=date(%d/%m/%Y)"]),
        ("text", "a.csv", "id,v\n1,n/a\n2,31.01.2024\n3,01.02.2024\n", []),
        ("text", "a.jsonl", '{"id":1,"v":"\\\\N"}\n', []),
    ],
)
def test_a_second_sync_finds_nothing(database, quick_cli, tmp_path, declared, name, text, options):
    database.run(f"create table t (id integer, v {declared})", "insert into t values (1, '2000-01-01')")
    (tmp_path / name).write_text(text)
    assert "1 changed" in quick_cli("sync", name, database.table(), "-k", "id", *options).stderr
    assert quick_cli("sync", name, database.table(), "-k", "id", "--exit-code", *options).code == 0
    assert "T" not in str(database.rows()[0][1])


def test_the_second_half_past_two_of_an_autumn_night_needs_a_zone(database, quick_cli, files):
    if database.kind != "sqlite":  # which keeps the text
        database.run(f"create table t (at {'timestamp' if database.kind == 'postgres' else 'datetime'})")
    files(a_csv="at\n2024-10-27T00:30:00Z\n2024-10-27T01:30:00Z\n")
    outcome = quick_cli("merge", "a.csv", "-o", database.table(), "--write", "append", "--timezone", "Europe/Berlin")
    assert (outcome.code, len(set(database.rows()))) == ((0, 2) if database.kind == "sqlite" else (3, 0))


def test_notations_and_markers_are_read_for_the_column(database, quick_cli, files):
    database.run("create table t (id integer, price numeric(10,2), day date, ok boolean, code text)")
    files(a_csv="id;price;day;ok;code\n1;1.234,50;31.01.2024;t;NA\n2;NA;NA;0;1.10\n")
    assert quick_cli("sync", "a.csv", database.table(), "-k", "id").code == 0
    assert quick_cli("merge", database.table(), "--to", "jsonl").records == [
        {"id": 1, "price": 1234.5, "day": "2024-01-31", "ok": True, "code": "NA"},
        {"id": 2, "price": None, "day": None, "ok": False, "code": "1.10"},
    ]
    assert quick_cli("sync", "a.csv", database.table(), "-k", "id", "--exit-code").code == 0
    files(a_csv="id;code\n1;NA\n2;1.1\n")
    assert "1 changed" in quick_cli("sync", "a.csv", database.table(), "-k", "id").stderr


@pytest.mark.parametrize("others", [[], ["b.csv"]])
def test_a_marker_is_null_in_a_field_that_is_text_only_for_its_notation(database, quick_cli, files, others):
    files(a_csv="id;price;day\n1;1.234,50;31.01.2024\n2;NA;NULL\n", b_csv="id;price;day\n3;NA;soon\n4;free;NA\n")
    words = "sync", "[ab].csv" if others else "a.csv", database.table(), "-k", "id"
    assert quick_cli(*words).code == 0
    rest = [(3, "NA", "soon"), (4, "free", "NA")] if others else []
    assert database.rows() == [(1, "1.234,50", "31.01.2024"), (2, None, None), *rest]
    assert quick_cli(*words, "--exit-code").code == 0
    files(a_csv="id;price;day\n1;1234,5;31.01.2024\n2;NA;NULL\n")
    assert "1 changed" in quick_cli(*words).stderr


def test_a_code_that_is_declared_as_text_fits_no_column_of_numbers(database, quick_cli, files):
    database.run("create table t (zip integer)")
    files(a_csv="zip\n0123\n")
    words = "merge", "a.csv", "-o", database.table(), "--write", "append", "--type"
    quick_cli(*words, "zip=text").assert_error(3, "does not fit")
    assert (quick_cli(*words, "zip=int").code, database.rows()) == (0, [(123,)])


def test_a_sync_adds_and_removes_a_member_that_is_null(database, quick_cli, tmp_path):
    database.run(f"create table t (id integer primary key, j {'jsonb' if database.kind == 'postgres' else 'text'})")
    for value in ('{"a":1}', '{"a":1,"b":null}', '{"a":1}'):
        (tmp_path / "a.jsonl").write_text(f'{{"id":1,"j":{value}}}\n')
        assert [quick_cli("sync", "a.jsonl", database.table(), "--exit-code").code for _ in "12"] == [1, 0]
        assert ("b" in database.rows()[0][1]) == ("b" in value)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize(
    "keys", [["31.01.2024", "1.2.2024", "01.02.2024"], ["1:05 PM", "2:05 PM"], ["1,5", "1,50"], ["31 Jan 2024", "NA"]]
)
def test_a_sync_knows_its_own_rows_by_a_key_of_text(database, quick_cli, tmp_path, name, keys):
    line = '{{"id":"{}"}}\n' if name == "a.jsonl" else '"{}"\n'
    (tmp_path / name).write_text("id\n" * (name == "a.csv") + "".join(map(line.format, keys)))
    words = "sync", name, database.table(), "-k", "id", "--duplicates", "last", "--exit-code"
    assert [quick_cli(*words).code for _ in "12"] == [1, 0]
    assert sorted(database.rows()) == sorted((key,) for key in keys)


def test_an_empty_file_of_a_glob_deletes_no_row(database, quick_cli, files):
    files(a1_csv="id\n1\n2\n3\n", a2_csv="id\n4\n")
    words = "sync", "a?.csv", database.table(), "-k", "id"
    assert quick_cli(*words).code == 0
    files(a2_csv="")
    quick_cli(*words).assert_error(3, "a2.csv", "failed export")
    assert "1 deleted" in quick_cli(*words, "--allow-empty").stderr


def test_a_copy_of_an_sqlite_table_has_room_for_what_its_columns_declare(database, quick_cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "from.db")) as source:
        source.execute("create table t (id integer primary key, amount decimal(10,2), n integer)")
        for row in ("1, 10.00, null", "2, 1.25, 5"):
            source.executescript(f"insert into t values ({row})")
            assert quick_cli("sync", "from.db#t", database.table(), "-k", "id").code == 0
    assert database.rows() == [(1, 10, None), (2, 1.25, 5)]


@pytest.mark.parametrize("selection", [["--drop", "op"], ["-c", "id", "-c", "a", "-c", "b"]])
def test_an_upsert_leaves_a_lacking_member_alone_after_a_selection(database, quick_cli, tmp_path, selection):
    loose = {"sqlite": "text collate nocase", "postgres": "char(1)"}.get(database.kind, "varchar(9)")
    database.run(f"create table t (id {loose} primary key, a integer, b integer)")
    database.run("insert into t values ('A', 10, 10), ('B', 20, 20)")
    (tmp_path / "a.jsonl").write_text('{"id":"A","a":11,"op":"u"}\n{"id":"B","b":22,"op":"u"}\n')
    assert quick_cli("sync", "a.jsonl", database.table(), "--only", "new,changed", *selection).code == 0
    assert database.rows() == [("A", 11, 10), ("B", 20, 22)]


def test_a_database_that_is_given_twice_has_a_query_each_time(database, quick_cli):
    database.run("create table t (id integer)", "insert into t values (1), (2)")
    queries = [("--for", database.url, "--query", f"select id from t where id <= {most}") for most in (2, 1)]
    done = quick_cli("join", database.url, database.url, "-k", "id", "--how", "anti", *queries[0], *queries[1])
    assert done.stdout == "id\n2\n"


def test_a_refusal_quotes_no_column_that_is_left_out(database, quick_cli, files):
    database.run("create table t (id integer primary key, ssn varchar(9), age integer check (age > 0))")
    database.run("insert into t values (1, 'secret', 5)")
    files(a_csv="id,ssn,age\n1,secret,-1\n")
    done = quick_cli("sync", "a.csv", database.table(), "--drop", "ssn")
    assert (done.code, "secret" in done.stderr) == (3, False)


def test_odd_names_stay_names(database, quick_cli, tmp_path):
    table, names = 'my "t" `x`; drop %s #@', ["select", 'a"b`c', "100%", "%s ?", ":x", "é'); --", "t.n", "n", "marks"]
    for number, write in enumerate(["merge", "sync", "sync"]):
        records = [dict.fromkeys(names, f"v{number}") | {"100%": key} for key in (1, 2, 3 + number)]
        (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        options = ["-k", "100%"] if number else ["-o"]
        assert quick_cli(write, "a.jsonl", *options, database.table(table)).code == 0
        assert quick_cli("sort", database.table(table), "-k", "100%", "--to", "jsonl").records == records
    assert database.tables() == [table]


def test_a_second_sync_of_a_source_with_its_own_zone_changes_nothing(database, quick_cli, files, tmp_path):
    database.run(f"create table t (at {'timestamp' if database.kind == 'postgres' else 'datetime'}, v integer)")
    files(a_csv="at,v\n2024-01-01 10:00:00,1\n2024-01-01 11:00:00,2\n")
    command = "sync", "a.csv", database.table(), "-k", "at", "--for", "a.csv", "--timezone", "Europe/Berlin"
    assert ["2 new" in quick_cli(*command).stderr, "2 identical" in quick_cli(*command).stderr] == [True, True]
    source = sm.read(tmp_path / "a.csv", timezone="Europe/Berlin")
    assert asyncio.run(sm.sync(source, database.table(), key="at")).flags["identical"] == 2
