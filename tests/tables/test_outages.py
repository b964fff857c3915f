"""A live job sets a bad record aside, waits out its server's troubles, and loses nothing in a crash."""

import time
from contextlib import closing
from itertools import count

import pytest

from tests.daemon.job_rig import Daemon, eventually, records_of
from tests.tables import servers


def job(database, table="t", **more):
    output = {"connector": "sql", "url": database.url, "table": table, "write": "append", **more}
    inputs = [{"name": "web", "connector": "http", "names": ["n", "v"]}]
    return {"checkpoint_interval": "50ms", "merge": {}, "inputs": inputs, "outputs": [output]}


def has(daemon, database, numbers, table="t"):
    def look():
        assert daemon.process.poll() is None, daemon.log
        return [row[0] for row in database.rows(table)] == list(numbers)

    return eventually(look)


def goes_on(database, tmp_path, good, bad):
    with Daemon(tmp_path, job(database)) as daemon:
        daemon.start().ready().post("web", [{"n": 1, "v": good}])
        daemon.post("web", [{"n": 2, "v": good}, {"n": 3, "v": bad}, {"n": 4, "v": good}])
        has(daemon, database, [1, 2, 4])
        daemon.post("web", [{"n": 5, "v": good}])
        has(daemon, database, [1, 2, 4, 5])
        daemon.stop()
    assert [each["line"] for each in records_of(tmp_path / "job.state/rejects.jsonl")] == [3]


DEFERRED = [
    "create table p (id integer primary key)",
    "insert into p values (1)",
    "create table t (n integer, v integer references p (id) deferrable initially deferred)",
]
UNDOING = "create trigger g before insert on t when new.v = 9 begin select raise(rollback, 'no'); end"


@pytest.mark.parametrize("statements", [DEFERRED, ["create table t (n integer, v integer)", UNDOING]])
def test_a_record_that_sqlite_refuses(sqlite, tmp_path, statements):
    sqlite.run(*statements)
    goes_on(sqlite, tmp_path, 1, 9)


RAISING = [
    "create table t (n integer, v integer)",
    "create function f() returns trigger language plpgsql as $$ begin raise disk_full; end $$",
    "create trigger g before insert on t for each row when (new.v = 9) execute function f()",
]


@pytest.mark.parametrize(
    ("statements", "good", "bad"),
    [
        (["create extension ltree", "create table t (n integer, v ltree)"], "a.b", "a..b"),
        (["create extension hstore", "create table t (n integer, v hstore)"], "a=>1", "a=>"),
        (["create table t (n integer, v text)"], "a", "a\0b"),
        (DEFERRED, 1, 9),
        (RAISING, 1, 9),
    ],
)
def test_a_record_that_postgres_refuses(postgres, tmp_path, statements, good, bad):
    postgres.run(*statements)
    goes_on(postgres, tmp_path, good, bad)


def test_a_record_that_has_no_partition(mariadb, tmp_path):
    mariadb.run("create table t (n integer, v integer) partition by list (v) (partition one values in (1))")
    goes_on(mariadb, tmp_path, 1, 9)


def waits(database, tmp_path, trouble):
    """`trouble` is a generator that starts one, and then ends it."""
    with Daemon(tmp_path, job(database)) as daemon:
        daemon.start().ready().post("web", [{"n": 1}])
        has(daemon, database, [1])
        for _ in trouble:
            daemon.post("web", [{"n": 2, "v": "x" * 100_000}])
            eventually(lambda: daemon.process.poll() is not None or "trying again" in daemon.log)
        has(daemon, database, [1, 2])
        daemon.stop()


def test_a_statement_that_times_out_behind_a_lock(postgres, tmp_path):
    def trouble():
        with closing(postgres.connect()) as other:
            other.execute("begin; lock table t")
            yield

    postgres.run("create table t (n integer, v text)", f"alter database {postgres.name} set statement_timeout = 500")
    waits(postgres, tmp_path, trouble())


def test_a_disk_that_is_full(sqlite, tmp_path):
    """SQLite's answer is the same when it may not make its file larger."""
    resource = pytest.importorskip("resource")
    sqlite.run("create table t (n integer, v text)", "create table ballast as select zeroblob(2000000)")
    with Daemon(tmp_path, job(sqlite)) as daemon:
        daemon.start().ready().post("web", [{"n": 1}])
        has(daemon, sqlite, [1])
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (2_050_000, resource.RLIM_INFINITY))
        daemon.post("web", [{"n": 2, "v": "x" * 100_000}])
        eventually(lambda: daemon.process.poll() is not None or "trying again" in daemon.log)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        has(daemon, sqlite, [1, 2])


@pytest.fixture(scope="module")
def make_odd_mariadb():
    with servers.mariadb("--default-storage-engine=MyISAM", "--max-allowed-packet=1M") as make:
        yield make


def test_a_server_that_is_read_only(make_odd_mariadb, tmp_path):
    def trouble():
        database.run("set global read_only = 1")
        yield
        database.run("set global read_only = 0")

    (database := make_odd_mariadb()).run("create table t (n integer, v longtext) engine = InnoDB")
    waits(database.for_login(f"grant all on {database.name}.* to {{}}"), tmp_path, trouble())


def test_a_record_past_the_largest_packet(make_odd_mariadb, tmp_path):
    (database := make_odd_mariadb()).run("create table t (n integer, v longtext) engine = InnoDB")
    goes_on(database, tmp_path, "x" * 600_000, "x" * 1_100_000)


@pytest.mark.parametrize("is_old", [False, True])
def test_our_tables_have_transactions_whatever_the_default(make_odd_mariadb, tmp_path, is_old):
    database = make_odd_mariadb()
    database.run(
        *["create table streammerge_checkpoints (id char(32) primary key, commits bigint not null)"] * is_old, "do 1"
    )
    with Daemon(tmp_path, job(database)) as daemon:
        daemon.start().ready().post("web", [{"n": 1}])
        eventually(lambda: "t" in database.tables() and database.rows())
    assert [row[1] for row in database.run("show table status")] == ["InnoDB"] * 2


def test_each_acknowledged_record_is_there_once_after_the_server_and_the_job_are_killed(tmp_path):
    def send():
        for _ in range(10):
            assert daemon.post("web", [{"n": next(numbers)} for _ in range(5)]) == 200
            time.sleep(0.03)

    with servers.postgres("synchronous_commit=off", "wal_writer_delay=10s") as make:
        (database := make()).run("create table t (n integer, v text)", "checkpoint")
        numbers = count()
        with Daemon(tmp_path, job(database)) as daemon:
            daemon.start().ready()
            for kills_the_job in (True, False, True):
                send()
                with database.crashed():
                    send()
                    if kills_the_job:
                        daemon.kill()
                        daemon.start()
                daemon.ready()
            has(daemon, database, range(next(numbers)))
            daemon.stop()


def test_behind_a_pooler(postgres, tmp_path, sync):
    postgres.run("create table t (n integer primary key, v interval)")
    with servers.pgbouncer(postgres) as pooled, Daemon(tmp_path, job(pooled)) as daemon:
        for first in (0, 8, 16):
            daemon.start().ready()
            for n in range(first, first + 8):
                daemon.post("web", [{"n": n}])
                has(daemon, postgres, range(n + 1))
            daemon.kill()
        text = "n,v\n" + "".join(f"{n},90 min\n" for n in range(5, 30))
        assert [sync(pooled, text, "--exit-code").code for _ in "12"] == [1, 0]


def test_a_login_that_owns_only_its_schema(postgres, tmp_path, quick_cli):
    login = postgres.for_login(
        "create schema own authorization {}", "create table t (n integer, v text)", "grant all on t to {}"
    )
    with Daemon(tmp_path, job(login, "own.t")) as daemon:
        daemon.start().ready().post("web", [{"n": 1}])
        eventually(lambda: len(postgres.run("select 1 from pg_tables where schemaname = 'own'")) == 2)
    (tmp_path / "other").mkdir()
    with Daemon(tmp_path / "other", job(login)) as daemon:
        assert daemon.start().wait() == 4
        assert "streammerge_checkpoints" in daemon.log and "CREATE" in daemon.log


def test_a_live_job_adds_the_columns_that_come(database, tmp_path):
    database.run("create table t (n integer)")
    with Daemon(
        tmp_path, job(database, add_columns=True) | {"inputs": [{"name": "web", "connector": "http"}]}
    ) as daemon:
        daemon.start().ready()
        for n, more in enumerate([{"a": 1}, {"b": "x"}, {"a": 2, "c": True}]):
            daemon.post("web", [{"n": n, **more}])
            has(daemon, database, range(n + 1))
        daemon.stop()
    assert database.rows() == [(0, 1, None, None), (1, None, "x", None), (2, 2, None, True)]


def test_the_status_names_a_locked_table_and_a_server_that_is_down(postgres, tmp_path):
    def causes():
        status = daemon.status()
        assert bool(status["outputs"][0]["blocked"]) == bool(status["hold_ups"])
        return [(each["cause"], each["output"]) for each in status["hold_ups"]]

    postgres.run("create table t (n integer, v text)")
    with Daemon(tmp_path, job(postgres, name="shop")) as daemon:
        daemon.start().ready().post("web", [{"n": 1}])
        has(daemon, postgres, [1])
        with closing(postgres.connect()) as other:
            other.execute("begin; lock table t")
            daemon.post("web", [{"n": 2}])
            eventually(lambda: causes() == [("blocked", "shop")])
        has(daemon, postgres, [1, 2])
        with postgres.crashed():
            daemon.post("web", [{"n": 3}])
            eventually(lambda: causes() == [("unavailable", "shop")])
        has(daemon, postgres, [1, 2, 3])
        eventually(lambda: not causes())
