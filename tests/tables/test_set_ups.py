"""Tables with triggers, policies, rules and generated columns, and logins with few rights."""

import pytest

from tests.tables import servers

TWO = "create table t (id integer primary key, v integer)", "insert into t values (1, 1), (2, 2)"
CHANGES = ["id,v\n1,1\n2,2\n3,3\n", "id,v\n1,1\n2,9\n", "id,v\n1,1\n"]


def function(body):
    return f"create function f() returns trigger language plpgsql as $$ begin {body}; end $$"


@pytest.mark.parametrize("text", CHANGES)
def test_a_trigger_that_passes_over_a_row(postgres, sqlite, sync, text):
    trigger = "create trigger g before insert or update or delete on t for each row execute function f()"
    postgres.run(*TWO, function("return null"), trigger)
    each = "create trigger no_{0} before {0} on t begin select raise(ignore); end"
    sqlite.run(*TWO, *map(each.format, ["insert", "update", "delete"]))
    for database in (postgres, sqlite):
        sync(database, text).assert_error(3, "passed over a row")
        assert database.rows() == [(1, 1), (2, 2)]


def test_a_policy_on_rows(postgres, sync):
    postgres.run(*TWO, "alter table t enable row level security", "create policy a on t for select using (true)")
    postgres.run("create policy b on t for insert with check (v < 5)")
    login = postgres.for_login("grant all on t to {}")
    for text in CHANGES[1:]:
        sync(login, text).assert_error(3, "passed over a row")
    sync(login, "id,v\n1,1\n2,2\n3,3\n4,9\n").assert_error(3, "line 5", "row-level security")
    assert sync(login, CHANGES[0]).code == 0
    assert len(postgres.rows()) == 3


def test_a_view_and_a_rule(postgres, write, sync):
    postgres.run("create table u (id integer primary key, v integer)", "create table log (id integer)")
    postgres.run(
        "create view t as select * from u", "create rule r as on insert to u do also insert into log values (new.id)"
    )
    assert write(postgres, "id,v\n1,1\n2,2\n").code == sync(postgres, "id,v\n2,5\n3,3\n", "-k", "id").code == 0
    assert (postgres.rows("u"), postgres.rows("log")) == ([(2, 5), (3, 3)], [(1,), (2,), (3,)])


def test_a_view_that_cannot_be_written_is_no_record_s_fault(database, write):
    database.run(*TWO, "alter table t rename to u", "create view t as select v as id, count(*) as v from u group by v")
    write(database, "id,v\n1,1\n2,2\n", "--rejects", "bad.jsonl").assert_error(2)


def test_a_trigger_keeps_its_own_way_with_conflicts(sqlite, sync):
    sqlite.run(*TWO, "create table seen (v integer primary key)")
    sqlite.run("create trigger g after insert on t begin insert or ignore into seen values (new.v); end")
    assert sync(sqlite, "id,v\n1,1\n2,2\n3,7\n4,7\n").code == 0
    assert sqlite.rows("seen") == [(7,)]


@pytest.mark.parametrize("how", ["sync", "apply"])
def test_an_update_names_only_what_changes(database, quick_cli, files, how):
    stamp = "timestamp default '2000-01-01' on update current_timestamp" if database.kind == "mariadb" else "timestamp"
    database.run(
        f"create table t (id integer primary key, price integer, stock integer, at {stamp})",
        "insert into t (id, price, stock) values (1, 1, 1), (2, 2, 2)",
        "create table log (id integer)",
    )
    note = "insert into log values (new.id)"
    if database.kind == "postgres":
        database.run(
            function(f"{note}; return new"),
            "create trigger g after update of price on t for each row execute function f()",
        )
    elif database.kind == "sqlite":
        database.run(f"create trigger g after update of price on t begin {note}; end")
    files(a_csv="id,price,stock\n1,1,5\n2,5,2\n", delta_csv="id,price,stock,flag\n1,1,5,changed\n2,5,2,changed\n")
    command = ["sync", "a.csv"] if how == "sync" else ["merge", "delta.csv", "--write", "apply", "-o"]
    assert quick_cli(*command, database.table()).code == 0
    assert database.run("select price, stock from t order by id") == [(1, 5), (5, 2)]
    if database.kind == "mariadb":
        assert database.run("select count(*) from t where year(at) > 2000") == [(2,)]
    else:
        assert database.rows("log") == [(2,)]


def test_generated_columns_are_passed_over(database, write, sync):
    database.run("create table t (id integer primary key, v integer, twice integer generated always as (2 * v) stored)")
    assert write(database, "id,v,twice\n1,1,0\n").code == sync(database, "id,v,twice\n1,2,0\n2,3,0\n").code == 0
    assert database.rows() == [(1, 2, 4), (2, 3, 6)]
    assert sync(database, "id,v,twice\n1,2,0\n2,3,0\n", "--exit-code").code == 0


@pytest.mark.parametrize("declared", ["serial", "integer generated always as identity"])
def test_numbers_are_kept_and_the_next_comes_after_them(postgres, write, sync, declared):
    postgres.run(f"create table t (id {declared}, code text primary key, v integer)")
    assert write(postgres, "id,code,v\n,a,1\n5,b,1\n").code == 0
    assert sync(postgres, "id,code,v\n,a,1\n5,b,1\n", "--exit-code").code == 0
    assert sync(postgres, "id,code,v\n6,a,2\n5,b,1\n9,c,1\n").code == 0
    postgres.run("insert into t (code) values ('d')")
    assert postgres.rows() == [(5, "b", 1), (6, "a", 2), (9, "c", 1), (10, "d", None)]


def test_the_rights_of_a_login(database, sync, write):
    if database.kind == "sqlite":
        return
    database.run(
        "create table t (id integer primary key, price integer, stock integer)",
        "insert into t values (1, 1, 1), (2, 2, 2)",
    )
    rights = ["grant select, update (stock) on t to {}"]
    if database.kind == "mariadb":
        sync(database.for_login(*rights), "id,stock\n1,5\n2,2\n").assert_error(4, "CREATE TEMPORARY TABLES")
        rights.append(f"grant create temporary tables on {database.name}.* to {{}}")
    else:
        database.run(f"revoke temp on database {database.name} from public")
    login = database.for_login(*rights)
    assert sync(login, "id,price,stock\n1,1,5\n2,2,2\n").code == 0
    for text, right in [("1,9,5\n2,2,2\n", "UPDATE"), ("1,1,5\n", "DELETE"), ("1,1,5\n2,2,2\n3,3,3\n", "INSERT")]:
        sync(login, f"id,price,stock\n{text}", "--rejects", "bad.jsonl", "--max-rejects", 9).assert_error(
            4, f"the right {right}"
        )
    assert write(database.for_login("grant insert on t to {}"), "id\n3\n").code == 0


def test_a_slow_source_outlasts_the_limit_on_idle_transactions(postgres, launch):
    postgres.run(*TWO, f"alter database {postgres.name} set idle_in_transaction_session_timeout = 200")
    sync = launch("sync", "-", postgres.table())
    is_idle = "select 1 from pg_stat_activity where datname = current_database() and now() - xact_start > '0.5 s'"
    servers.eventually(lambda: sync.poll() is not None or postgres.run(is_idle))
    sync.communicate(CHANGES[1].encode())
    assert (sync.returncode, postgres.rows()) == (0, [(1, 1), (2, 9)])


def test_a_server_with_modes_of_its_own(sync):
    modes = "ANSI_QUOTES,NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL,NO_ZERO_DATE,PAD_CHAR_TO_FULL_LENGTH"
    with servers.mariadb(f"--sql-mode={modes}") as make:
        database = make()
        for value in ("a\\'b", ""):
            text = f'{{"id":1,"v":"{value}"}}\n'.replace("\\", "\\\\")
            assert [sync(database, text, "-k", "id", "--exit-code").code for _ in "12"] == [1, 0]
            assert database.rows() == [(1, value)]
        database.run("alter table t add day date")
        sync(database, "id,day\n1,0000-00-00\n").assert_error(3, "0000-00-00")


def test_a_number_that_may_not_change_is_its_record_s_fault(postgres, sync):
    postgres.run("create table t (id integer generated always as identity, code text primary key, v integer)")
    postgres.run("insert into t (code) values ('a'), ('b')")
    assert sync(postgres, "id,code,v\n7,a,\n2,b,1\n", "--rejects", "bad.jsonl", "--max-rejects", 1).code == 0
    assert postgres.rows() == [(1, "a", None), (2, "b", 1)]


def test_a_column_that_stamps_itself_keeps_a_given_time(mariadb, sync):
    stamp = "datetime default '2000-01-01' on update current_timestamp"
    mariadb.run(f"create table t (id integer, v integer, valid_from {stamp}, valid_to datetime default '9999-12-31')")
    for day in (1, 2):
        assert (
            sync(mariadb, f"id,v\n1,{day}\n", "-k", "id", "--history", "--snapshot-time", f"2024-01-0{day}").code == 0
        )
    assert mariadb.run("select day(valid_from), year(valid_from), day(valid_to) from t order by v") == [
        (1, 2024, 2),
        (2, 2024, None),
    ]
    assert sync(mariadb, "v,id,valid_from\n1,5,2024-01-01\n2,5,2024-01-02\n", "-k", "v").code == 0
    assert mariadb.run("select id, year(valid_from) from t") == [(5, 2024)] * 2


def test_a_view_is_held_to_the_rules_of_a_table(mariadb, sqlite, sync, write):
    mariadb.run("create table u (id integer) engine = MyISAM", "create view t as select * from u")
    write(mariadb, "id\n1\n").assert_error(2, "without transactions")
    sqlite.run(*TWO, "alter table t rename to u", "create view t as select * from u")
    sqlite.run(
        "create trigger g instead of update on t when new.v < 5 begin update u set v = new.v where id = new.id; end"
    )
    sync(sqlite, "id,v\n1,1\n2,9\n", "-k", "id").assert_error(3, "passed over")
    assert (sync(sqlite, "id,v\n1,1\n2,3\n", "-k", "id").code, sqlite.rows()) == (0, [(1, 1), (2, 3)])
