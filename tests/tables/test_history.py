"""A history has, for any time, the last snapshot up to then."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammerge as sm

SNAPSHOTS = st.dictionaries(st.integers(0, 4), st.sampled_from(["a", "A", "b", None]))


def at(day, *more):
    return "--history", "--snapshot-time", f"2024-01-{day:02}", *more


@settings(max_examples=settings().max_examples // 5)
@given(series=st.lists(SNAPSHOTS, min_size=2, max_size=5))
def test_the_history_at_each_time_is_that_time_s_snapshot(database, sync, series):
    database.run("drop table if exists t")
    for number, snapshot in enumerate(series, 1):
        text = "id,v\n" + "".join(f"{id},{value or ''}\n" for id, value in snapshot.items())
        options = at(2 * number, "-k", "id", "--type", "id=int", "--max-deleted", "100%")
        assert sync(database, text, *options).code == sync(database, text, *options, "--exit-code").code == 0
    zone = "+00" * (database.kind == "postgres")
    for day in range(1, 2 * len(series) + 2):
        time = f"'2024-01-{day:02} 00:00:00{zone}'"
        rows = database.run(
            f"select id, v from t where valid_from <= {time} and (valid_to is null or valid_to > {time})"
        )
        assert sorted(rows) == sorted([{}, *series][day // 2].items())
    pairs = zip([{}, *series], series, strict=False)
    assert len(database.rows()) == sum(len(new.items() - old.items()) for old, new in pairs)


def test_snapshots_come_in_the_order_of_their_times(database, sync):
    assert sync(database, "id,v\n1,a\n", *at(1, "-k", "id")).code == sync(database, "id,v\n1,a\n", *at(5)).code == 0
    sync(database, "id,v\n1,b\n", *at(3)).assert_error(3, "later snapshot", "2024-01-05")
    sync(database, "id,v\n1,a\n2,a\n", *at(5)).assert_error(3, "different snapshot")
    assert [sync(database, f"id,v\n1,{value}\n", "--history").code for value in "bc"] == [0, 0]
    sync(database, "id,v\n1,d\n", "-k", "id", "--duplicates", "last").assert_error(2, "keeps a history", "--history")
    database.run("delete from streammerge_snapshots")
    sync(database, "id,v\n1,d\n", *at(9)).assert_error(3, "later snapshot")
    assert len(database.rows()) == 3


def test_a_version_copies_what_the_source_lacks(database, sync):
    number = {"sqlite": "integer", "postgres": "serial", "mariadb": "integer auto_increment"}[database.kind]
    database.run(
        f"create table t (n {number} primary key, id integer, v integer, seen integer, note text, "
        "twice integer generated always as (2 * v) stored, since date, until date)",
        "insert into t (id, v, seen, note, since) values (1, 1, 0, 'a', '2024-01-01'), (2, 1, 0, 'b', '2024-01-01')",
    )
    options = at(2, "--history-fields", "since,until", "--ignore", "seen")
    sync(database, text := "id,v,seen\n1,1,5\n2,2,5\n", *options).assert_error(2, "lack the primary key")
    assert sync(database, text, *options, "-k", "id").code == 0
    assert database.run("select n, id, seen, note, twice, until is null from t order by n") == [
        (1, 1, 0, "a", 2, True),
        (2, 2, 0, "b", 2, False),
        (3, 2, 5, "b", 4, True),
    ]
    sync(database, text, *at(3, "-k", "id")).assert_error(2, "no column valid_from", "--history-fields")


def test_the_parts_of_one_snapshot_may_come_apart(database, sync):
    for day, value in ((1, "a"), (2, "b")):
        for id in (1, 2):
            assert sync(database, f"id,v\n{id},{value}\n", *at(day, "-k", "id", "--where", f"id = {id}")).code == 0
    assert database.run("select id, v from t where valid_to is null order by id") == [(1, "b"), (2, "b")]


async def test_from_the_library(database):
    for day, ids in ((1, [1, 2, 3]), (2, [1, 2])):
        await sm.sync(
            [{"id": id} for id in ids], database.table(), key="id", history=True, snapshot_time=date(2024, 1, day)
        )
    assert database.run("select id from t where valid_to is not null") == [(3,)]


def test_a_version_keeps_a_part_of_the_primary_key_that_the_source_lacks(sqlite, sync):
    sqlite.run("create table t (shop default 'main', id, v, valid_from, valid_to, primary key (shop, id, valid_from))")
    sqlite.run("insert into t values ('other', 1, 1, '2023-01-01', null)")
    assert sync(sqlite, "id,v\n1,2\n", *at(1, "-k", "id")).code == 0
    assert sqlite.run("select shop, v from t where valid_to is null") == [("other", 2)]


def test_a_changed_value_advances_its_sequence(postgres, sync):
    postgres.run("create table t (id int, n serial, valid_from timestamptz, valid_to timestamptz)")
    for day, n in ((1, 5), (2, 90)):
        assert sync(postgres, f"id,n\n1,{n}\n", *at(day, "-k", "id")).code == 0
    assert postgres.run("insert into t (id) values (2) returning n") == [(91,)]


@pytest.mark.parametrize("opened", ["'2024-01-05 08:00:00-05:00'", "'2024-01-05T13:00:00'", "1704459600"])
def test_sqlite_orders_the_times_of_another_program_by_their_meaning(quick_cli, tmp_path, opened):
    with closing(sqlite3.connect(tmp_path / "h.db")) as connection, connection:
        connection.execute("create table t (id integer, v text, valid_from timestamp, valid_to timestamp)")
        connection.execute(f"insert into t values (1, 'a', {opened}, null)")
    (tmp_path / "a.csv").write_text("id,v\n1,b\n")
    words = "sync", "a.csv", "h.db#t", "-k", "id", "--history", "--snapshot-time"
    quick_cli(*words, "2024-01-05T10:00:00Z").assert_error(3, "later snapshot")
    quick_cli(*words, "2024-01-05T13:00:00Z").assert_error(3, "different snapshot")
    assert "1 changed" in quick_cli(*words, "2024-01-05T14:00:00Z").stderr
