"""A value is written only if its column gives it back, and is read the same under any style of the server."""

import os
from decimal import Decimal

import pytest

import streammerge as sm
from tests.tables import servers


def refuses(database, write, declared, value):
    database.run(f"create table t (id integer, v {declared})")
    write(database, f'id,v\n1,\n2,"{value}"\n').assert_error(3, "a.csv, line 3")
    assert database.rows() == []


def respells(database, sync, declared, value):
    database.run(f"create table t (id integer primary key, v {declared})", "insert into t values (1, null)")
    text = 'id,v\n1,"{0}"\n2,"{0}"\n'.format(value.replace('"', '""'))
    assert "1 new, 0 deleted, 1 changed" in sync(database, text).stderr
    assert sync(database, text, "--exit-code").code == 0


@pytest.mark.parametrize(
    "case",
    [
        ("numeric(5,2)[]", "{1.005}"),
        ("real[]", "{0.123456789012}"),
        ("varchar(2)[]", "{abc}"),
        ("date[]", "{2024-01-31 10:00}"),
        ("daterange", "[2024-01-01 10:30,2024-01-03)"),
        ("timestamp[]", "{2024-01-01T10:00:00+05:00}"),
        ("interval(0)", "1.5 seconds"),
        ("interval day", "1 day 02:00"),
        ("interval", "0.0000001 seconds"),
        ("timetz(0)", "10:00:00.5+01"),
        ("name", "n" * 64),
        ('"char"', "ab"),
        ("bit(4)", "1"),
        ("pair", "(1.005,a)"),
        ("price", "1.005"),
        ("money", "1.005"),
        ("uuid", "nonsense"),
    ],
)
def test_what_postgres_would_alter(postgres, write, case):
    postgres.run("create type pair as (a numeric(5,2), b text)", "create domain price as numeric(5,2)")
    refuses(postgres, write, *case)


@pytest.mark.parametrize(
    "case",
    [
        ("numeric(5,2)[]", "{1.5, 2}"),
        ("real[]", "{0.50}"),
        ("text[]", '{"a", "b\\"c"}'),
        ("interval(0)", "90 minutes"),
        ("jsonb", '{"b":1,  "a":"\\u00e9"}'),
        ("inet", "10.0.0.1/32"),
        ("int4range", "[1,5]"),
        ("boolean[]", "{true}"),
        ("point", "1.50,2"),
        ("char(4)", "ab "),
        ("money[]", "{1.5}"),
    ],
)
def test_what_postgres_only_respells(postgres, sync, case):
    respells(postgres, sync, *case)


def test_nested_json_is_no_change_to_jsonb(postgres, sync):
    postgres.run("create table t (id integer primary key, v jsonb, u uuid)")
    text = '{"id":1,"v":{"b":[1.50],"a":null},"u":"A0EEBC999C0B4EF8BB6D6BB9BD380A11"}\n{"id":2}\n'
    assert [sync(postgres, text, "--exit-code").code for _ in "12"] == [1, 0]


@pytest.mark.parametrize("case", [("set('a','b')", "3"), ("binary(4)", "YWI="), ("tinytext", "x" * 255 + " ")])
def test_what_mariadb_would_alter(mariadb, write, case):
    refuses(mariadb, write, *case)


@pytest.mark.parametrize("case", [("set('a','b')", "b,a"), ("inet6", "0:0::1"), ("char(4)", "ab ")])
def test_what_mariadb_only_respells(mariadb, sync, case):
    respells(mariadb, sync, *case)


def test_any_keeps_text_only_in_a_strict_table(sqlite, write):
    refuses(sqlite, write, "any", "007")
    sqlite.run("drop table t", "create table t (v any) strict")
    assert (write(sqlite, "v\n007\n").code, sqlite.rows()) == (0, [("007",)])


def test_money_under_any_locale(write, sync):
    if not os.path.exists("/usr/share/i18n/locales/de_DE"):
        servers.require(program="the sources of locales")
    with servers.postgres(locales=["de_DE", "ja_JP"]) as make:
        german, japanese = make(), make()
        for database, locale in ((german, "de_DE"), (japanese, "ja_JP")):
            database.run(f"alter database {database.name} set lc_monetary = '{locale}.UTF-8'")
            database.run("create table t (id integer primary key, v money)")
        assert write(german, "id,v\n1,12.34\n").code == sync(german, "id,v\n1,12.34\n", "--exit-code").code == 0
        assert german.run("select v::numeric from t") == [(Decimal("12.34"),)]
        write(japanese, "id,v\n1,12.34\n").assert_error(3, "does not fit")
        assert sync(japanese, "id,v\n1,1234\n").code == 0
        assert japanese.run("select v::numeric from t") == [(1234,)]


def test_an_interval_under_any_style(make_postgres, quick_cli):
    source, target = make_postgres(), make_postgres()
    source.run(f"alter database {source.name} set IntervalStyle = sql_standard")
    source.run("create table t as select interval '-1 day' - interval '2 hours' as v")
    target.run("create table t (v interval)")
    assert quick_cli("merge", source.table(), "-o", target.table(), "--write", "append").code == 0
    assert target.run("select extract(epoch from v) / 3600 from t") == [(-26,)]


@pytest.mark.parametrize("query", ["select * from t order by f desc", "select * from t order by f desc limit 2"])
def test_a_query_of_mariadb_gives_what_its_table_does(mariadb, quick_cli, query):
    mariadb.run(
        "create table t (id integer primary key, f float, at timestamp(3) null, b bit(8))",
        "insert into t values (1, 1.5, null, 0), (2, 1234567, '2024-01-01 09:00:00.5', 200)",
    )
    records = quick_cli("merge", mariadb.url, "--query", query, "--to", "jsonl").records
    assert records == quick_cli("merge", mariadb.table(), "--to", "jsonl").records[::-1]
    assert records[0] == {"id": 2, "f": 1234567, "at": "2024-01-01T00:00:00.500000Z", "b": 200}


@pytest.mark.parametrize("query", ["drop table t", "truncate t", "delete from t"])
def test_a_query_changes_nothing(database, people, quick_cli, query):
    quick_cli("merge", database.url, "--query", query).assert_error(2)
    assert database.rows() == people


def test_a_boolean_that_counts_is_a_number(mariadb, quick_cli):
    mariadb.run("create table t (v tinyint(1))", "create table u like t", "insert into t values (0), (1), (2)")
    assert quick_cli("merge", mariadb.table()).stdout == "v\n0\n1\n2\n"
    assert quick_cli("merge", mariadb.table(), "-o", mariadb.table("u"), "--write", "append").code == 0
    assert mariadb.rows("u") == mariadb.rows()


def test_a_default_is_in_the_server_s_zone_beside_a_timestamp(mariadb, write, sync):
    mariadb.run("create table t (id integer primary key, at timestamp null, seen datetime default current_timestamp)")
    assert write(mariadb, "id,at\n1,2024-01-01T00:00:00Z\n").code == 0
    assert sync(mariadb, "id,at\n1,2024-01-01T00:00:01Z\n").code == 0
    assert mariadb.run(
        "select unix_timestamp(at), now() - seen < 100000 and hour(timediff(now(), seen)) = 0 from t"
    ) == [(1704067201, 1)]


def test_a_number_in_a_blob_column_is_not_base64(quick_cli, sqlite):
    sqlite.run("create table t (v blob)")
    sqlite.run("insert into t values (1234)")
    assert quick_cli("merge", sqlite.table("t"), "--to", "csv").stdout == "v\n1234\n"
    for output in (sqlite.table("copy"), "copy.parquet"):
        quick_cli("merge", sqlite.table("t"), "-o", output).assert_error(3, "v 1234 does not fit")


async def test_python_gets_none_for_a_marker_of_sqlite(sqlite):
    sqlite.run("create table t (v text)")
    sqlite.run("insert into t values ('none'), ('a')")
    assert await sm.read(sqlite.table(), nulls="none").collect() == [{"v": None}, {"v": "a"}]
