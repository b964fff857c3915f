"""A live job's rows are in its table exactly once."""

import asyncio
import json
import time
from random import Random

import pytest

import streammerge as sm
from streammerge.connectors.sql.sink import SqlSink
from tests.daemon.job_rig import Daemon, append, eventually, lines, records_of, toml


def job(database, write="append", **more):
    return {
        "checkpoint_interval": "50ms",
        "merge": {},
        "inputs": [{"path": f"{name}.jsonl", "follow": True} for name in "ab"],
        "outputs": [{"connector": "sql", "url": database.url, "table": "t", "write": write}],
        **more,
    }


def numbers(database):
    return [row[0] for row in database.rows()] if "t" in database.tables() else []


def test_through_kills_and_lost_connections(database, tmp_path):
    random, sent = Random(0), 0

    def send():
        nonlocal sent
        for name in "ab":
            append(tmp_path / f"{name}.jsonl", lines({"n": n} for n in range(sent, sent + 20)))
            sent += 20
        time.sleep(random.random() / 20)

    send()
    with Daemon(tmp_path, job(database, "create")) as daemon:
        for _ in range(3):
            daemon.start().ready()
            for turn in range(8):
                send()
                if database.cut_off and turn == 3:
                    database.cut_off()
            assert daemon.process.poll() is None, daemon.log
            daemon.kill()
        daemon.start().ready()
        eventually(lambda: len(numbers(database)) >= sent)
        shown = daemon.log + str(daemon.status()) + daemon.request("GET", "/metrics")[1].decode()
        daemon.stop()
    assert numbers(database) == list(range(sent))
    stored = b"".join(path.read_bytes() for path in (tmp_path / "job.state").rglob("*") if path.is_file())
    assert "w0rd" not in shown and b"w0rd" not in stored


class Crash(Exception):
    pass


@pytest.mark.parametrize("commits", [False, True], ids=["before the commit", "after it"])
@pytest.mark.parametrize("follow", [True, False], ids=["live", "with an end"])
async def test_a_crash_beside_the_commit(database, tmp_path, monkeypatch, commits, follow):
    async def crash(sink, commit=SqlSink.commit):
        if sink._share.has_joined:
            if commits:
                await commit(sink)
            raise Crash

    database.run("create table t (n integer)", "insert into t values (99)")
    inputs = [{"path": "a.jsonl", "follow": follow}]
    (tmp_path / "job.toml").write_text(toml(job(database, "replace", inputs=inputs, state="job.state")))
    append(tmp_path / "a.jsonl", lines([{"n": 1}, {"n": 2}]))
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(SqlSink, "commit", crash)
        await sm.run_job(tmp_path / "job.toml")
    assert numbers(database) == ([1, 2] if commits else [99])
    append(tmp_path / "a.jsonl", lines([{"n": 3}])) if follow else None
    running = asyncio.create_task(sm.run_job(tmp_path / "job.toml", stop=(stop := asyncio.Event())))
    while follow and not running.done() and 3 not in await asyncio.to_thread(numbers, database):
        await asyncio.sleep(0.02)
    stop.set() if follow else None
    await running
    assert numbers(database) == [1, 2, 3][: 2 + follow]


def test_a_sender_s_refused_record_is_set_aside_and_a_table_is_read_once(database, tmp_path):
    database.run("create table t (n integer primary key)", "create table u (n integer)", "insert into u values (7)")
    inputs = [{"name": "web", "connector": "http", "names": ["n"]}, {"path": database.table("u")}]
    with Daemon(tmp_path, job(database, inputs=inputs)) as daemon:
        for records, expected in ([1, 1, 2], [1, 2, 7]), (["x", 3], [1, 2, 3, 7]):
            daemon.start().ready().post("web", [{"n": n} for n in records])
            eventually(lambda: numbers(database) == expected)  # noqa: B023
            daemon.stop()
        assert len((tmp_path / "job.state/rejects.jsonl").read_text().splitlines()) == 2
        database.run("update streammerge_checkpoints set commits = 0")
        assert daemon.start().wait() == 4
        assert "is not as this job's state left it" in daemon.log


def test_a_table_takes_the_records_that_it_has_columns_for_whichever_come_first(database, tmp_path):
    database.run("create table t (n integer, note text)")
    inputs = [{"name": "web", "connector": "http"}]
    with Daemon(tmp_path, job(database, inputs=inputs, rejects="r.jsonl")) as daemon:
        daemon.start().ready()
        for record in ({"n": 1, "other": 1}, {"n": 2}, {"n": 3, "note": "x"}):
            daemon.post("web", [record])
        eventually(lambda: len(database.rows()) == 2)
        daemon.stop()
        daemon.start().ready().post("web", [{"n": 4, "other": 1}, {"n": 5, "note": "y"}])
        eventually(lambda: len(database.rows()) == 3)
        daemon.stop()
    assert database.rows() == [(2, None), (3, "x"), (5, "y")]
    assert [each["reason"] for each in records_of(tmp_path / "r.jsonl")] == [
        "the table has no column for the field other."
    ] * 2


def test_the_table_may_be_altered_while_the_job_runs(database, tmp_path):
    def post(*records):
        before = len(database.rows()) + len(records_of(tmp_path / "r.jsonl"))
        daemon.post("web", records)
        eventually(lambda: len(database.rows()) + len(records_of(tmp_path / "r.jsonl")) == before + len(records))
        daemon.checkpointed()

    database.run("create table t (n integer, kind varchar(9) default 'usual', who text, v integer)")
    with Daemon(tmp_path, job(database, inputs=[{"name": "web", "connector": "http"}], rejects="r.jsonl")) as daemon:
        daemon.start().ready()
        post({"n": 1, "who": "x", "v": 1})
        post({"n": 2, "kind": None})
        post({"n": 3}, {"n": 4, "kind": "own"})
        database.run("alter table t drop who", "alter table t drop v", "alter table t add v date")
        database.run("alter table t add more text")
        post({"n": 5, "more": "m"}, {"n": 6, "v": "2024-01-31T10:30:00x"}, {"n": 7, "who": "y"})
        daemon.stop()
    expected = [(1, "usual", None), (2, None, None), (3, "usual", None), (4, "own", None), (5, "usual", "m")]
    assert database.run("select n, kind, more from t") == expected
    assert "date" in (tmp_path / "r.jsonl").read_text().lower()


def test_a_record_that_the_database_refuses_is_rejected_as_it_came(database, tmp_path):
    database.run("create table t (n integer check (n > 0), ok boolean)")
    append(tmp_path / "a.jsonl", '{"n":"x"}\n{"n":1}\n{"ok": true, "n": -1}\n{"n":2}\n')
    inputs = [{"path": "a.jsonl", "follow": True}]
    with Daemon(tmp_path, job(database, inputs=inputs, rejects="r.jsonl")) as daemon:
        daemon.start().until(2, "r.jsonl")
        daemon.stop()
    assert json.loads(records_of(tmp_path / "r.jsonl")[1]["record"]) == {"ok": True, "n": -1}
    assert numbers(database) == [1, 2]


def test_a_column_that_is_added_after_a_restart_has_the_declared_type(database, tmp_path):
    database.run("create table t (n integer)")
    inputs, base = [{"path": "a.jsonl", "follow": True, "types": {"p": "decimal"}}], job(database)
    append(tmp_path / "a.jsonl", "")
    with Daemon(tmp_path, base | {"inputs": inputs, "outputs": [base["outputs"][0] | {"add_columns": True}]}) as daemon:
        daemon.start().ready().stop()
        for count, value in enumerate([5, 5.25], 1):
            append(tmp_path / "a.jsonl", lines([{"n": count, "p": value}]))
            daemon.start().ready()
            eventually(lambda count=count: len(database.rows()) == count)
            daemon.stop()
    assert database.rows() == [(1, 5), (2, 5.25)]


@pytest.mark.parametrize("first", [{}, {"at": "2024-01-01T12:00:00", "v": "1.200"}])
@pytest.mark.parametrize("merge", [{}, {"layout": "union"}, {"label": "src"}, {"columns": ["*", "src='x'"]}])
def test_a_later_field_is_read_by_its_inputs_options(postgres, tmp_path, merge, first):
    postgres.run("create table t (n integer, at timestamptz, v numeric, src text)")
    zones = {"a.jsonl": "Europe/Berlin", "b.jsonl": "UTC", "c.jsonl": "Asia/Tokyo"}
    inputs = [
        {"path": name, "follow": True, "timezone": zone, "types": {"v": "decimal(,)"}} for name, zone in zones.items()
    ]
    for name, more in zip(zones, [first, {}, {}], strict=True):
        append(tmp_path / name, lines([{"n": 0} | more]))
    with Daemon(tmp_path, job(postgres, inputs=inputs) | {"merge": merge}) as daemon:
        daemon.start()
        eventually(lambda: len(postgres.rows()) == 3)
        for number, name in enumerate(zones, 1):
            append(tmp_path / name, lines([{"n": number, "at": "2024-01-01T12:00:00", "v": "1.200"}]))
        eventually(lambda: len(postgres.rows()) == 6)
    hours = postgres.run("select extract(hour from at at time zone 'UTC'), v from t where n > 0 order by n")
    assert hours == [(11, 1200), (12, 1200), (3, 1200)]
