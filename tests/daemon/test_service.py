"""The daemon's life: bad records from senders, stops, restarts, and the state that it refuses."""

import gzip
import json
import os
import socket
import sqlite3
import stat
import subprocess
import time
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from tests.daemon.job_rig import Daemon, append, eventually, free_port, lines, records_of

WEB = {"name": "web", "connector": "http"}
OUT = [{"path": "out.jsonl"}]
FOLLOWED = {"name": "file", "path": "in.jsonl", "follow": True}


def numbers(*values):
    return [{"n": value} for value in values]


def rejected(folder):
    return records_of(folder / "job.state" / "rejects.jsonl")


def test_bad_records_from_a_socket_are_rejected_once_and_the_daemon_goes_on(tmp_path):
    port = free_port()
    job = {
        "checkpoint_interval": "20ms",
        "merge": {"key": "n", "duplicates": "error", "label": "from", "max_record_size": "1K"},
        "inputs": [{"name": "tcp", "connector": "tcp", "listen": port}],
        "outputs": [{"path": "out.csv"}],
    }
    first = b'[]\n{"n":1,"from":"x"}\n{"n":2}\n{"n":\n{"n":1}\n{"n":2}\n{"n":"x"}\n\xff\n{"n":3,"new":1}\n'
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        for chunk, count in ((first[:30], 2), (first[30:] + b'{"n":4,"x":"%b"}\n{"n":5}\n' % (b"y" * 5000), 9)):
            with socket.create_connection(("127.0.0.1", port)) as sender:
                sender.sendall(chunk)
            eventually(lambda count=count: len(rejected(tmp_path)) >= count)
        eventually(lambda: "5,tcp" in (tmp_path / "out.csv").read_text())
        daemon.checkpointed()
        daemon.kill()
        daemon.start().ready()
        with socket.create_connection(("127.0.0.1", port)) as sender:
            sender.sendall(b'{"n":4}\n{"n":6}\n')
        eventually(lambda: "6,tcp" in (tmp_path / "out.csv").read_text())
        daemon.stop()
        assert "yyy" not in daemon.log
    assert (tmp_path / "out.csv").read_text() == "n,from\n2,tcp\n5,tcp\n6,tcp\n"
    assert sorted(entry["line"] for entry in rejected(tmp_path)) == [1, 2, 4, 5, 6, 7, 8, 9, 10, 12]


def test_a_proven_gap_waits_and_shows_until_the_job_allows_it(tmp_path):
    job = {"merge": {"strategy": "sequence", "key": "n"}, "inputs": [WEB], "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        assert daemon.post("web", numbers(0, 0, 3)) == 200
        assert eventually(lambda: daemon.status()["gap"]) == {"from": 1, "to": 2}
        (gap,) = eventually(lambda: daemon.status()["hold_ups"])
        assert gap["problem"] == "waiting for the sequence numbers 1 to 2, which every input has gone past."
        daemon.stop()
        assert records_of(tmp_path / "out.jsonl") == numbers(0)
        daemon.configure(job | {"merge": job["merge"] | {"gap_timeout": "50ms"}})
        assert daemon.start().until(2) == numbers(0, 3)
    assert [entry["line"] for entry in rejected(tmp_path)] == [2]


def test_a_stop_is_not_the_end_of_input(tmp_path):
    (tmp_path / "in.jsonl").write_text(lines(numbers(1, 2, 3)))
    job = {"diff": {"key": "n", "sorted": True, "max_rejects": 0}, "inputs": [FOLLOWED, WEB], "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("web", numbers(1))
        daemon.until(1)
        daemon.stop()
        assert records_of(tmp_path / "out.jsonl") == [{"n": 1, "flag": "identical"}]
        daemon.start().ready().post("web", numbers(3))
        assert [record["flag"] for record in daemon.until(3)] == ["identical", "deleted", "identical"]


def test_a_stop_flushes_what_was_acknowledged_and_completes_the_part(tmp_path):
    job = {"merge": {}, "inputs": [WEB], "outputs": [{"path": "part-{n}.parquet", "roll": "1h"}]}
    with Daemon(tmp_path, job) as daemon:
        for run in range(2):
            assert daemon.start().ready().post("web", [{"word": f"run {run}"}]) == 200
            assert len(list(tmp_path.glob("part-*"))) == run
            daemon.stop()
    assert [pq.read_table(path).to_pylist() for path in sorted(tmp_path.glob("*part-*"))] == [
        [{"word": "run 0"}],
        [{"word": "run 1"}],
    ]


def test_a_wider_type_or_a_new_field_begins_a_new_part_also_after_a_restart(tmp_path):
    job = {"merge": {}, "inputs": [WEB], "outputs": [{"path": "part-{n}.parquet", "roll": "1h"}]}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("web", [{"n": "NA"}, {"n": 1}])
        eventually(lambda: daemon.status()["outputs"][0]["written"])
        daemon.post("web", [{"n": 2}, {"n": 2.5}, {"n": 3}, {"n": 4, "late": True}])
        daemon.stop()
        daemon.start().ready().post("web", [{"n": 5}])
        daemon.stop()
    parts = [pq.read_table(path) for path in sorted(tmp_path.glob("part-*"))]
    assert [part["n"].to_pylist() for part in parts] == [[None, 1, 2], [2.5, 3], [4], [5]]
    assert str(parts[0].schema.types[0]) == "int64" and parts[3].schema == parts[2].schema
    assert parts[2]["late"].to_pylist() == [True]


@pytest.mark.parametrize("first", ["01/02/2024", "31.01.2024", "NULL"])
def test_an_odd_first_key_spoils_no_later_one(tmp_path, first):
    with Daemon(tmp_path, {"merge": {"key": "t"}, "inputs": [WEB], "outputs": [{"path": "out.csv"}]}) as daemon:
        daemon.start().ready().post("web", [{"t": first}])
        held = int(first == "NULL")  # it decides no header, so it waits for a record that does
        eventually(lambda: (it := daemon.status()["inputs"][0])["read"] + it["rejected"] and it["queued"] == held)
        daemon.post("web", [{"t": "2024-03-01T12:00+03:00"}, {"t": "2024-03-01T10:00Z"}])
        daemon.stop()
    assert (tmp_path / "out.csv").read_text().endswith("2024-03-01T12:00+03:00\n2024-03-01T10:00Z\n")


def test_null_markers_can_be_declared_under_the_same_state(tmp_path):
    for nulls, records in (({}, [{"n": "-"}]), ({"nulls": ["-"]}, [{"n": "-"}, {"n": 9}, {"n": 10}])):
        job = {"merge": {"key": "n"}, "inputs": [WEB | nulls], "outputs": [{"path": "out.csv"}]}
        with Daemon(tmp_path, job) as daemon:
            daemon.start().ready().post("web", records)
            daemon.stop()
    assert (tmp_path / "out.csv").read_text() == "n\n-\n-\n9\n10\n"


def test_parts_roll_by_time_while_the_input_is_quiet(tmp_path):
    job = {"merge": {}, "inputs": [WEB], "outputs": [{"path": "part-{n}.csv", "roll": "100ms"}]}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        for part in range(2):
            daemon.post("web", numbers(part))
            eventually((tmp_path / f"part-0000{part}.csv").exists)
            assert (tmp_path / f"part-0000{part}.csv").read_text() == f"n\n{part}\n"


def test_a_compressed_output_is_continued_after_a_kill(tmp_path):
    job = {"checkpoint_interval": "20ms", "merge": {}, "inputs": [WEB], "outputs": [{"path": "out.csv.gz"}]}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("web", numbers(1))
        eventually(lambda: daemon.status()["outputs"][0]["written"])
        daemon.checkpointed()
        daemon.post("web", numbers(2))
        daemon.kill()
        daemon.start().ready().post("web", numbers(3))
        daemon.stop()
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == b"n\n1\n2\n3\n"


def test_full_rejects_hold_the_sender_back_until_the_file_is_moved(tmp_path):
    job = {"max_rejects_size": "100", "merge": {"key": "n"}, "inputs": [WEB], "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("web", numbers(5, 1, 2))
        eventually(lambda: len(rejected(tmp_path)) == 2)
        daemon.post("web", numbers(6))
        eventually(lambda: "waits until" in daemon.log)
        daemon.post("web", numbers(7))
        assert {"n": 7} not in records_of(tmp_path / "out.jsonl")
        (tmp_path / "job.state" / "rejects.jsonl").rename(tmp_path / "seen.jsonl")
        assert daemon.until(3) == numbers(5, 6, 7)


def test_a_stalled_output_fills_the_journal_and_then_refuses(tmp_path):
    job = {"merge": {}, "memory": "1M", "inputs": [WEB | {"max_journal": "2M"}]}
    body = lines({"n": n, "pad": "x" * 1000} for n in range(500))
    with Daemon(tmp_path, job) as daemon:
        daemon.start(stdout=subprocess.PIPE).ready()
        codes = [daemon.post("web", body) for _ in range(20)]
        assert codes[0] == 200 and codes[-1] == 503
        for _ in range(500 * codes.count(200)):
            assert daemon.process.stdout.readline()
        eventually(lambda: daemon.post("web", body) == 200)


def test_a_lookup_reads_its_table_again_and_its_stream_once(tmp_path):
    (tmp_path / "names.csv").write_text("n,name\n1,one\n2,two\n")
    inputs = [WEB, {"path": "names.csv"}]
    job = {"join": {"key": "n", "lookup": True, "max_rejects": 9}, "inputs": inputs, "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("web", numbers(1))
        daemon.stop()
        (tmp_path / "names.csv").write_text("n,name\n1,uno\n2,dos\n")
        daemon.start().ready().post("web", numbers(2))
        assert daemon.until(2) == [{"n": 1, "name": "one"}, {"n": 2, "name": "dos"}]


def test_a_right_lookup_refuses_a_table_that_has_other_keys_now(tmp_path):
    (tmp_path / "names.csv").write_text("n,name\n1,one\n2,two\n,none\n")
    inputs = [WEB | {"allow_end": True}, {"path": "names.csv"}]
    job = {"join": {"key": "n", "lookup": True, "how": "right", "max_rejects": 9}, "inputs": inputs, "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("web", numbers(1))
        daemon.until(1)
        daemon.stop()
        (tmp_path / "names.csv").write_text("n,name\n0,zero\n1,one\n,none\n")
        assert daemon.start().wait() == 2 and "B has changed" in daemon.log
        (tmp_path / "names.csv").write_text("n,name\n2,dos\n1,uno\n,none\n")
        daemon.start().ready().request("POST", "/inputs/web/end")
        assert daemon.wait() == 0
    assert [each["name"] for each in records_of(tmp_path / "out.jsonl")] == ["one", "dos", "none"]


def test_a_sort_starts_again_and_publishes_once(tmp_path):
    job = {"sort": {"key": "n"}, "inputs": [WEB | {"allow_end": True}], "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        for value, end in ((3, daemon.kill), (1, daemon.stop)):
            daemon.start().ready().post("web", numbers(value))
            end()
            assert not (tmp_path / "out.jsonl").exists()
        daemon.start().ready().post("web", numbers(2))
        daemon.request("POST", "/inputs/web/end")
        assert daemon.wait() == 0
        assert records_of(tmp_path / "out.jsonl") == numbers(1, 2, 3)
        (tmp_path / "out.jsonl").unlink()
        assert daemon.start().wait() == 0
        assert not (tmp_path / "out.jsonl").exists() and "finished in an earlier run" in daemon.log


def test_state_is_private_locked_and_logs_are_json(tmp_path, cli):
    with Daemon(tmp_path, {"merge": {"key": "n"}, "inputs": [WEB], "outputs": OUT}) as daemon:
        daemon.start().ready().post("web", numbers(2, 1))
        second = cli("run", "job.toml")
        assert second.code == 4 and "locked" in second.stderr
        daemon.stop()
        assert {"time", "level", "message"} == {key for line in daemon.log.splitlines() for key in json.loads(line)}
    state = tmp_path / "job.state"
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [state, *state.rglob("*")])


class TestStateOfACommand:
    @pytest.fixture
    def merge(self, tmp_path, quick_cli):
        (tmp_path / "a.csv").write_text("n\n1\n3\n")
        (tmp_path / "b.csv").write_text("n\n2\n")

        def run(*more, key="n"):
            return quick_cli("merge", "a.csv", "b.csv", "-k", key, "-o", "out.csv", "--state", "state", *more)

        return run

    def test_running_again_adds_nothing(self, merge, tmp_path):
        assert merge().code == merge().code == 0
        assert (tmp_path / "out.csv").read_text() == "n\n1\n2\n3\n"

    def test_a_job_that_never_began_may_be_corrected(self, merge):
        merge(key="m").assert_error(2, "m is not a field")
        assert merge().code == 0

    def test_a_changed_job_is_refused(self, merge):
        merge()
        merge("--label", "from").assert_error(2, "the job has changed", "label")

    def test_a_replaced_input_is_refused(self, merge, tmp_path):
        merge()
        (tmp_path / "b.csv").write_text("n\n2\n9\n")
        merge().assert_error(4, "b.csv", "replaced")

    @pytest.mark.parametrize("text", ["n\n1\n", "something else altogether\n"])
    def test_a_shortened_or_replaced_output_is_refused_and_left_alone(self, merge, tmp_path, text):
        merge()
        (tmp_path / "out.csv").write_text(text)
        merge().assert_error(4, "out.csv", "changed")
        assert (tmp_path / "out.csv").read_text() == text

    @pytest.mark.parametrize(
        ("old", "new", "reason"),
        [
            (b'"begun": true', b'"begun": false', "damaged"),
            (b"stream", b"", "damaged"),
            (b"state 3", b"state 99", "version 99"),
        ],
    )
    def test_a_damaged_or_newer_checkpoint_is_refused(self, merge, tmp_path, old, new, reason):
        merge()
        checkpoint = tmp_path / "state" / "checkpoint"
        checkpoint.write_bytes(checkpoint.read_bytes().replace(old, new, 1))
        merge().assert_error(4, reason)

    def test_an_output_with_another_header_is_not_added_to(self, merge, tmp_path):
        (tmp_path / "out.csv").write_text("other\n")
        merge().assert_error(2, "header")

    def test_an_output_that_is_an_input_is_not_cut(self, tmp_path, quick_cli):
        (tmp_path / "a.csv").write_text("n\n1\n")
        quick_cli("merge", "a.csv", "-o", "a.csv", "--state", "state").assert_error(2, "a.csv")


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.json", "in.csv.gz", "in.parquet", "in.log"])
def test_a_file_of_any_format_resumes_in_its_middle(tmp_path, quick_cli, name):
    """The followed input holds the merge up half way through the file."""
    rows = [
        {"time": f"2031-01-01T00:00:{second:02}", "text": f"2031-01-01T00:00:{second:02} x"}
        for second in range(0, 60, 2)
    ]
    (tmp_path / "rows.jsonl").write_text(lines(rows))
    assert quick_cli("merge", "rows.jsonl", "-o", name).code == 0
    if name == "in.json":
        (tmp_path / name).write_text(json.dumps(rows))
    (tmp_path / "live.jsonl").write_text(lines([{"time": "2031-01-01T00:00:31", "text": "live"}]))
    inputs = [{"path": name}, {"path": "live.jsonl", "follow": True}]
    with Daemon(tmp_path, {"merge": {"key": "time", "window": 1}, "inputs": inputs, "outputs": OUT}) as daemon:
        append(tmp_path / "live.jsonl", lines([{"time": "2031-01-01T00:01:00", "text": "live"}]))
        daemon.start().until(17)
        daemon.stop()
        append(tmp_path / "live.jsonl", lines([{"time": "2031-01-01T00:02:00", "text": "live"}]))
        out = daemon.start().until(32)
    assert [record for record in out if record["text"] != "live"] == rows


def test_each_run_adds_its_own_standard_input(tmp_path, cli):
    for value in (1, 2):
        assert cli("merge", "-", "-o", "out.jsonl", "--state", "state", stdin=lines(numbers(value))).code == 0
    assert records_of(tmp_path / "out.jsonl") == numbers(1, 2)


def test_state_goes_where_the_environment_says(tmp_path):
    with Daemon(tmp_path, {"merge": {}, "inputs": [WEB], "outputs": OUT}) as daemon:
        daemon.start(env=os.environ | {"STREAMMERGE_STATE": str(tmp_path / "elsewhere")}).ready().stop()
    assert (tmp_path / "elsewhere" / "checkpoint").exists() and not (tmp_path / "job.state").exists()


def test_piped_csv_is_refused_until_its_format_is_named(tmp_path, cli):
    command = ("merge", "-", "-o", "out.csv", "--state", "state")
    cli(*command, stdin="n\n1\n").assert_error(2, "--from csv")
    assert cli(*command, "--from", "csv", stdin="n\n1\n").code == 0
    assert (tmp_path / "out.csv").read_text() == "n\n1\n"


@pytest.mark.parametrize(
    "operation",
    [
        {"merge": {"key": "n", "lateness": "1s"}},
        {"merge": {"defaults": {"flag": "none"}}},
        {"merge": {"strategy": "sequence", "key": "n"}},
        {"diff": {"key": "n", "sorted": True, "tolerance": {"n_b": 1}, "max_rejects": 9}},
        {"join": {"key": "n", "lookup": True, "max_rejects": 9}},
        {"join": {"key": "n", "lookup": True, "columns": ["x=in_a.other + 1"], "max_rejects": 9}},
    ],
)
def test_no_first_record_can_stop_a_job(tmp_path, operation):
    (tmp_path / "b.csv").write_text("n,name\n1,one\n")
    with Daemon(tmp_path, operation | {"inputs": [WEB, {"path": "b.csv"}], "outputs": OUT}) as daemon:
        daemon.start().ready().post("web", [{"n": "31/01/2024", "flag": 1, "name": [], "name_b": 2, "n_b": True}])
        eventually(lambda: daemon.process.poll() is not None or not daemon.status()["inputs"][0]["queued"])
        daemon.stop()


def test_an_open_parquet_part_holds_back_no_checkpoint_and_survives_a_crash(tmp_path):
    job = {
        "checkpoint_interval": "50ms",
        "dedupe": {"key": "id", "within": "100ms"},
        "inputs": [{"name": "web", "connector": "http"}],
        "outputs": [{"path": "p{n}.parquet", "roll": "1h"}],
    }
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        for n in range(3):
            assert daemon.post("web", [{"id": 1, "n": n}]) == 200
            eventually(lambda n=n: daemon.status()["outputs"][0]["written"] == n + 1)
            time.sleep(0.15)  # so that the next is no repeat
        daemon.checkpointed()
        daemon.kill()
        daemon.start().ready()
        (part,) = eventually(lambda: list(tmp_path.glob("p*.parquet")))
        daemon.stop()
    assert pq.read_table(part).column("n").to_pylist() == [0, 1, 2]


def test_a_followed_diff_can_reject_a_record_that_is_out_of_order(tmp_path):
    for name, ids in (("old", [1, 2, 3, 4]), ("new", [1, 3, 2, 4])):
        append(tmp_path / f"{name}.jsonl", lines({"id": id} for id in ids))
    job = {
        "diff": {"key": "id", "sorted": True},
        "inputs": [{"path": f"{name}.jsonl", "follow": True} for name in ("old", "new")],
        "outputs": [{"path": "out.jsonl"}],
    }
    with Daemon(tmp_path, job) as daemon:
        assert daemon.start().wait() == 3 and "max_rejects" in daemon.log and "window" not in daemon.log
        daemon.configure(job | {"rejects": "rejects.jsonl", "max_rejects": 1})
        assert [each["flag"] for each in daemon.start().ready().until(4)] == [
            "identical",
            "deleted",
            *["identical"] * 2,
        ]
        daemon.stop()
    assert [each["line"] for each in records_of(tmp_path / "rejects.jsonl")] == [3]


def test_rolled_outputs_share_no_part_and_make_their_folders_again(tmp_path):
    outputs = [{"path": f"out/{{{field}}}/{{n}}.parquet", "roll": "100ms"} for field in ("src", "dst")]
    with Daemon(
        tmp_path, {"merge": {}, "inputs": [{"name": "web", "connector": "http"}], "outputs": outputs}
    ) as daemon:
        (tmp_path / "out").mkdir()
        daemon.start().ready()
        for number in range(2):
            assert daemon.post("web", [{"src": "a", "dst": "b"}]) == 200
            eventually((tmp_path / f"out/a/{number:05}.parquet").exists)
            (tmp_path / "out/a").rename(tmp_path / f"moved{number}")
        assert daemon.post("web", [{"src": "b", "dst": "b"}]) == 200
        (reject,) = eventually(lambda: records_of(tmp_path / "job.state/rejects.jsonl"))
        daemon.stop()
    assert "two outputs" in reject["reason"]


def test_a_log_that_is_rotated_in_a_repeated_hour_stays_in_its_second_pass(tmp_path):
    log = tmp_path / "a.log"
    log.write_text("2024-10-27 02:50:00 ERROR a\n2024-10-27 02:05:00 ERROR b\n")
    input = {"path": "a.log", "follow": True, "timezone": "Europe/Berlin"}
    with Daemon(tmp_path, {"merge": {}, "inputs": [input], "outputs": [{"path": "out.jsonl"}]}) as daemon:
        daemon.start().until(2)
        log.rename(tmp_path / "a.log.1")
        log.write_text("2024-10-27 02:15:00 ERROR c\n")
        assert [each["time"][11:] for each in daemon.until(3)] == ["02:50:00+02:00", "02:05:00+01:00", "02:15:00+01:00"]
        daemon.stop()


def test_an_empty_first_record_decides_no_columns(tmp_path):
    def rows():
        with closing(sqlite3.connect(tmp_path / "d.db")) as connection:
            return connection.execute("select id from t").fetchall()

    with closing(sqlite3.connect(tmp_path / "d.db")) as connection:
        connection.execute("create table t (id integer)")
    append(tmp_path / "in.jsonl", "{}\n")
    outputs = [{"path": "d.db#t", "write": "append"}]
    with Daemon(
        tmp_path, {"merge": {}, "inputs": [{"path": "in.jsonl", "follow": True}], "outputs": outputs}
    ) as daemon:
        daemon.start().ready()
        eventually(lambda: daemon.status()["inputs"][0]["read"])
        time.sleep(0.5)  # so that the pause ends the sample
        append(tmp_path / "in.jsonl", '{"id":1}\n')
        eventually(lambda: rows() == [(None,), (1,)])


def test_a_given_year_goes_on_through_a_rotation(tmp_path):
    append(log := tmp_path / "a.log", "Dec 31 23:59:58 h k: one\nJan  1 00:00:01 h k: two\n")
    job = {"merge": {}, "inputs": [{"path": "a.log", "follow": True, "year": 2020}], "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().until(2)
        log.rename(tmp_path / "a.log.1")
        append(log, "Jan  1 00:00:05 h k: three\n")
        assert [each["time"][:4] for each in daemon.until(3)] == ["2020", "2021", "2021"]
