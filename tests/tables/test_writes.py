"""Reading, writing and syncing tables. Whatever goes wrong leaves the table as it was."""

import os
import signal
import threading
from contextlib import closing

import pytest

import streammerge as sm
from streammerge.connectors.sql.sink import SqlSink
from tests.daemon.job_rig import eventually
from tests.tables.servers import PASSWORD, sqlite_at

TODAY = "id,name,zip\n1,Ana,01067\n2,Bob,\n4,Cy,20095\n"
SYNCED = [(1, "Ana", "01067", "a"), (2, "Bob", "", "b"), (4, "Cy", "20095", None)]


def test_a_query_is_only_read(database, people, quick_cli):
    query = "select id, name as who from t where name like '%a' -- the first\n;"
    assert quick_cli("merge", database.url, "--query", query).stdout == "id,who\n1,Ana\n"
    for query in ("delete from t", "select 1 as a, 2 as a", "select nothing from t", "select 1; delete from t"):
        quick_cli("merge", database.url, "--query", query).assert_error(2)
    assert database.rows() == people
    quick_cli("merge", database.table("tt")).assert_error(2, "Did you mean t?")
    quick_cli("merge", database.url).assert_error(2, "--query", "t.")


def test_the_ways_to_write(database, quick_cli, files):
    files(a_csv="id\n1\n", b_csv="ID\n2\n", c_csv="id,more\n3,x\n", empty_csv="")

    def write(name, *options):
        return quick_cli("merge", name, "-o", database.table(), *options)

    assert write("a.csv").code == 0
    write("a.csv").assert_error(2, "exists already", "--write append")
    assert write("b.csv", "--write", "append").code == 0
    write("c.csv", "--write", "replace").assert_error(2, "no column for the field more")
    write("empty.csv", "--write", "replace").assert_error(3, "no fields")
    assert database.rows() == [(1,), (2,)]
    assert write(database.table(), "--write", "replace", "-c", "id=id * 10").code == 0
    assert database.rows() == [(10,), (20,)]


def test_a_diff_is_applied_from_a_file_once(database, people, quick_cli, files):
    files(today_csv=TODAY)
    quick_cli("diff", database.table(), "today.csv", "-k", "id", "--layout", "common", "-o", "delta.csv")
    apply = "merge", "delta.csv", "-o", database.table(), "--write", "apply"
    assert quick_cli(*apply).code == 0
    assert [row[:2] for row in database.rows()] == [row[:2] for row in SYNCED]
    quick_cli(*apply).assert_error(3, "delta.csv, line 4", "no row with id 3")


def test_sync_changes_only_what_differs_and_then_nothing(database, people, quick_cli, files, tmp_path):
    """Cy's name, which must be unique, moves to a new row. Bo's empty zip stays empty."""
    files(today_csv=TODAY)
    sync = "sync", "today.csv", database.table(), "-k", "id"
    dry = quick_cli(*sync, "--dry-run", "-o", "changes.jsonl", "-o", "changes.xlsx")
    assert "1 new, 1 deleted, 1 changed, 1 identical" in dry.stderr
    assert (tmp_path / "changes.jsonl").read_text().startswith('{"id":2,"name":"Bob","zip":null,"flag":"changed"}\n')
    assert database.rows() == people
    assert quick_cli(*sync, "--exit-code").code == 1
    assert database.rows() == SYNCED
    assert quick_cli(*sync, "--exit-code").code == 0


def test_sync_makes_a_table_that_has_the_key(database, quick_cli, files):
    files(a_csv="code,flag\na,1\nA,2\n")
    assert quick_cli("sync", "a.csv", database.table(), "-k", "code", "--dry-run").code == 0
    assert database.tables() == []
    assert quick_cli("sync", "a.csv", database.table(), "-k", "code").code == 0
    assert sorted(database.rows()) == [("A", 2), ("a", 1)]
    quick_cli("merge", "a.csv", "-o", database.table(), "--write", "append").assert_error(3, "a.csv, line 2")


def test_the_options_of_sync(database, people, quick_cli, files):
    def sync(text, *options):
        files(a_csv=text)
        return quick_cli("sync", "a.csv", database.table(), *options)

    assert "2 deleted (not applied)" in sync("id,zip\n1,1\n", "-k", "id", "--only", "new,changed").stderr
    assert sync("nr,zip\n2,2\n", "-k", "id", "--rename", "nr=id", "--where", "id = 2").code == 0
    assert sync("name,zip\n CY,3\n", "-k", "name", "--trim", "--ignore-case", "--only", "changed").code == 0
    assert (
        sync("id,zip\n1,1\n", "-k", "id", "--for", database.table(), "--where", "note = 'a'", "--exit-code").code == 0
    )
    assert database.rows() == [(1, "Ana", "1", "a"), (2, "Bo", "2", "b"), (3, "Cy", "3", "c")]


@pytest.mark.parametrize(
    ("text", "code", "phrase"),
    [
        (f"{TODAY},Eve,1\n", 3, "line 5: the key id is null"),
        (f"{TODAY}4,Eve,1\n", 3, "line 5"),
        (f"{TODAY}5,Ana,1\n", 3, "line 5"),
        (f"{TODAY}5,,1\n", 3, "line 5"),
        ("id,name\n1,Al\n", 3, "--max-deleted 50%"),
        ("", 3, "it is empty"),
        ("id,nmae\n1,Al\n2,Bo\n", 2, "Did you mean name?"),
    ],
    ids=["null key", "repeated key", "not unique", "not null", "cut short", "empty", "unknown field"],
)
def test_a_failed_sync_leaves_the_table_and_the_files(database, people, quick_cli, files, tmp_path, text, code, phrase):
    files(today_csv=text)
    quick_cli("sync", "today.csv", database.table(), "-k", "id", "-o", "changes.csv").assert_error(code, phrase)
    assert database.rows() == people
    assert not (tmp_path / "changes.csv").exists()


def test_a_key_that_is_repeated_in_the_table_changes_no_row(database, quick_cli, files):
    database.run("create table t (id integer, v integer)", "insert into t values (1, 1), (1, 1)")
    files(a_csv="id,v\n1,2\n")
    quick_cli("sync", "a.csv", database.table(), "-k", "id").assert_error(3)
    quick_cli("sync", "a.csv", database.table(), "-k", "id", "--duplicates", "first").assert_error(3, "several rows")
    assert database.rows() == [(1, 1), (1, 1)]


def test_a_table_s_own_way_with_conflicts_drops_no_row(database, quick_cli, files):
    unique = "unique on conflict replace" if database.kind == "sqlite" else "unique"
    database.run(f"create table t (id integer, v integer {unique})", "insert into t values (1, 1), (2, 2)")
    files(a_csv="id,v\n1,2\n2,2\n")
    quick_cli("sync", "a.csv", database.table(), "-k", "id").assert_error(3, "line 2")
    assert database.rows() == [(1, 1), (2, 2)]


def test_a_child_may_come_before_its_parent(database, quick_cli, files):
    database.run("create table t (id integer primary key, up integer, foreign key (up) references t (id))")
    files(a_csv="id,up\n1,2\n2,3\n3,\n")
    assert quick_cli("sync", "a.csv", database.table(), "-k", "id").code == 0
    assert database.rows() == [(1, 2), (2, 3), (3, None)]


def test_the_row_of_a_record_that_cannot_be_read_is_not_deleted(database, people, quick_cli, files):
    files(a_csv="id,name\n1,Al\n2,Bo,\n3,Cy\n")
    outcome = quick_cli("sync", "a.csv", database.table(), "-k", "id", "--rejects", "bad.jsonl", "--max-rejects", 9)
    assert "1 deleted (not applied), 1 changed, 1 identical; 1 rejected" in outcome.stderr
    assert database.rows() == [(1, "Al", "01067", "a"), *people[1:]]


def test_a_table_that_cannot_be_made_stops_the_other_writes(database, people, quick_cli, files):
    files(today_csv=TODAY)
    outcome = quick_cli("sync", "today.csv", database.table(), "-k", "id", "-o", database.table("sqlite_no.changes"))
    outcome.assert_error(2)
    assert database.rows() == people


def test_the_tables_of_a_job_are_one_transaction(database, quick_cli, files):
    database.run(
        "create table t (id integer primary key)",
        "create table u (id integer check (id < 3), foreign key (id) references t (id))",
    )
    output = '[[outputs]]\nconnector = "sql"\nurl = "{}"\ntable = "{}"\nwrite = "append"\n'
    files(
        job_toml='[merge]\n[[inputs]]\npath = "a.csv"\n' + "".join(output.format(database.url, name) for name in "tu")
    )
    files(a_csv="id\n1\n3\n")
    assert quick_cli("check", "job.toml").code == 0
    quick_cli("run", "job.toml").assert_error(3, "a.csv, line 3")
    assert database.rows() == []
    files(a_csv="id\n1\n2\n")
    assert quick_cli("run", "job.toml").code == 0
    assert database.rows() == database.rows("u") == [(1,), (2,)]


@pytest.fixture
def other(tmp_path):
    """A second database, with the tables t and u."""
    other = sqlite_at(tmp_path / "other.db")
    other.run("pragma encoding = 'UTF-16'", "create table t (id integer)", "create table u (id integer)")
    return other


def job_to(*paths):
    outputs = (f'[[outputs]]\npath = "{path}"\n' + 'write = "append"\n' * ("#" in path) for path in paths)
    return '[merge]\n[[inputs]]\npath = "a.csv"\n' + "".join(outputs)


def test_a_deferred_constraint_stops_the_other_databases(database, other, quick_cli, files, tmp_path):
    deferred = "deferrable initially deferred" * (database.kind != "mariadb")
    database.run(
        "create table p (id integer primary key)",
        f"create table t (id integer, foreign key (id) references p (id) {deferred})",
        *["insert into t values (9)"] * (database.kind == "sqlite"),  # an old orphan is no reason to refuse
    )
    before = database.rows()
    files(a_csv="id\n1\n", job_toml=job_to("out.csv", other.table(), database.table()))
    quick_cli("run", "job.toml").assert_error(3, "refuses it")
    assert (other.rows(), database.rows(), (tmp_path / "out.csv").exists()) == ([], before, False)
    database.run("insert into p values (1)")
    assert quick_cli("run", "job.toml").code == 0
    assert (other.rows(), database.rows()) == ([(1,)], [(1,), *before])
    assert not list(tmp_path.glob(".streammerge*"))


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_reader_of_an_sqlite_file_stops_the_other_databases(database, other, quick_cli, files, journal):
    database.run("create table t (id integer)")
    other.run(f"pragma journal_mode = {journal}")
    files(a_csv="id\n1\n", job_toml=job_to(database.table(), f"sqlite:///{other.url}?timeout=0.2#t"))
    with closing(other.connect()) as reader:
        reader.executescript("begin; select * from t")
        outcome = quick_cli("run", "job.toml")
    if journal == "delete":
        outcome.assert_error(4, "locked")
    assert database.rows() == other.rows() == [(1,)] * (journal == "wal")


async def test_a_failure_between_two_commits_names_what_is_published(database, other, files, tmp_path, monkeypatch):
    if not database.cut_off:
        pytest.skip("SQLite has no connection to lose")

    async def cut_off_after(sink, commit=SqlSink.commit):
        await commit(sink)
        database.cut_off()

    database.run("create table t (id integer)")
    files(a_csv="id\n1\n", job_toml=job_to("out.csv", "other.db#t", database.table(), "other.db#u"))
    monkeypatch.setattr(SqlSink, "commit", cut_off_after)
    with pytest.raises(sm.ResourceError, match=r"Already published: other\.db#t, other\.db#u\.\n"):
        await sm.run_job(tmp_path / "job.toml")
    assert (other.rows(), other.rows("u"), database.rows()) == ([(1,)], [(1,)], [])


def test_two_outputs_cannot_make_one_table(database, quick_cli, files):
    files(a_csv="id\n1\n", job_toml=job_to(database.table(), database.table()) + 'name = "again"\n')
    quick_cli("run", "job.toml").assert_error(2)
    assert database.tables() == []


def test_a_table_s_address_has_no_field(database, quick_cli, files, tmp_path):
    files(a_csv="id\n1\n")
    for path in (database.table("t_{id}"), database.url + "{id}.db#t"):
        files(job_toml=job_to(path))
        for command in (("merge", "a.csv", "-o", path), ("sync", "a.csv", path, "-k", "id"), ("check", "job.toml")):
            quick_cli(*command).assert_error(2, "{id}", "make the table first")
    assert database.tables() == []
    assert not list(tmp_path.glob("*{*"))
    name = "`t_{id}`" if database.kind == "mariadb" else '"t_{id}"'
    database.run(f"create table {name} (id integer)")
    assert quick_cli("sync", "a.csv", database.table("t_{id}"), "-k", "id").code == 0
    assert database.rows(name) == [(1,)]


def test_a_row_that_someone_changes_meanwhile_is_not_overwritten(database, people, launch, tmp_path):
    """The rejects file shows that the records flow, so the table has been read or is being read."""
    sync = launch("sync", "-", database.table(), "-k", "id", "--rejects", "bad.jsonl", "--max-rejects", "1")
    sync.stdin.write(b"id,name,zip\n1,Ana,\n2,Bob,\nbad\n" + b"".join(b"%d,n%d,\n" % (n, n) for n in range(10, 2000)))
    sync.stdin.flush()
    eventually((tmp_path / "bad.jsonl").exists)
    other = threading.Thread(target=database.run, args=["update t set name = 'Theirs' where id = 2"])
    other.start()
    other.join(0.5)
    errors = sync.communicate()[1].decode()
    other.join()
    assert (sync.returncode, "someone else" in errors) == ((0, False) if database.kind == "sqlite" else (4, True))
    assert database.rows()[1][:2] == (2, "Theirs")


def _slow_down(database):
    """The last row's insert waits, and this gives what tells that it does."""
    if database.kind == "sqlite":
        endless = "with recursive c(n) as (select 1 union all select n + 1 from c) select count(*) from c"
        database.run(f"create trigger slow after insert on t begin select * from ({endless}); end")
        return lambda: os.path.exists(f"{database.url}-journal")
    if database.kind == "postgres":
        body = "$$ begin perform pg_sleep(2); return new; end $$"
        database.run(f"create function slow() returns trigger language plpgsql as {body}")
        database.run("create trigger slow after insert on t for each row execute function slow()")
        return lambda: database.run(
            "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
        )
    database.run("create trigger slow after insert on t for each row set @slept = sleep(2)")
    return lambda: database.run(
        "select 1 from information_schema.processlist where state = 'User sleep' and db = database()"
    )


@pytest.mark.parametrize("end", ["kill -9", "interrupt or lost connection"])
def test_an_end_in_the_middle_of_the_writes_undoes_them(database, people, launch, files, end):
    files(today_csv=TODAY)
    is_waiting = _slow_down(database)
    sync = launch("sync", "today.csv", database.table(), "-k", "id")
    eventually(is_waiting)
    sync.kill() if end == "kill -9" else (database.cut_off or (lambda: sync.send_signal(signal.SIGINT)))()
    assert sync.wait() == (-9 if end == "kill -9" else 4 if database.cut_off else 130)
    assert "w0rd" not in sync.stderr.read().decode()
    assert database.rows() == people


def test_no_password_is_shown(database, people, quick_cli, tmp_path):
    outcomes = [
        quick_cli("diff", database.table(), database.table(), "-k", "id", "--summary", "s.json", "--report", "r.html"),
        quick_cli("merge", database.table(), "--label", "from"),
        quick_cli("merge", database.table().replace("w0rd", "w0rd2")),
        quick_cli("merge", database.table("none")),
        quick_cli("merge", database.table(), "-o", database.table()),
        quick_cli("merge", database.table(), "--for", database.table("none"), "--null", "x"),
        quick_cli("sync", database.table(), database.url, "-k", "id"),
        quick_cli("diff", "a.csv", "b.csv", "-k", "id", "--report", database.table()),
        quick_cli("merge", f"jdbc:{database.table('none')}"),
        quick_cli("merge", database.table("none").replace("://", ":/")),
    ]
    said = "".join(each.stdout + each.stderr for each in outcomes)
    said += (tmp_path / "s.json").read_text() + (tmp_path / "r.html").read_text()
    assert [each.code for each in outcomes] == [0, 0, 0 if database.kind == "sqlite" else 4, *[2] * 7]
    assert not any(part in said for part in (PASSWORD[:6], "w0rd"))


async def test_from_the_library(database):
    records = [{"id": n, "name": f"n{n}"} for n in range(20_000)]
    assert (await sm.sync(records, database.table(), key="id", memory="1M")).flags.new == len(records)
    records[0] = {"id": 0, "name": None}
    assert (await sm.sync(records[:-1], database.table(), key="id")).written == 2
    await sm.merge_greedy([{"id": -1}]).write(database.table(), write="append")
    assert await sm.read(database.url, query="select * from t where id < 1 order by id").collect() == [
        {"id": -1, "name": None},
        {"id": 0, "name": None},
    ]
    async with sm.read(database.table(), memory="64K") as reader:  # leaving early lets go of the connection
        assert set(await anext(reader)) == {"id", "name"}
