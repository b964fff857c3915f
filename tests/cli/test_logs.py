"""Logs in a merge: their years, their slight disorder, their stray bytes and their late lines."""

import gzip
import json
import os
import time
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammerge as sm
from tests.daemon.job_rig import Daemon, append, eventually

BY_TIME = "merge", "-k", "time"


def words(outcome):
    assert outcome.code == 0, outcome.stderr
    return " ".join(line.split()[-1] for line in outcome.stdout.splitlines())


def years(outcome, word):
    assert outcome.code == 0, outcome.stderr
    return sorted({int(record["time"][:4]) for record in outcome.records if (record.get("text") or "").endswith(word)})


def hourly(start, days, style, word):
    first = datetime.fromisoformat(start)
    return "".join(f"{first + timedelta(hours=n):{style}} {'x' * 60} {word}\n" for n in range(24 * days))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.log", "banner\n2019-01-01T00:00:05Z b\n"),
        ("b.jsonl", '{"time":"2019-01-01T00:00:05Z"}\n'),
        ("b.csv", "n,time\n1,2019-01-01 00:00:05\n"),
        ("b.csv", "n,time\n1,01.01.2019 00:00:05\n"),
        ("b.csv", "n,time\n1,2019/01/01 00:00:05\n"),
        ("b.csv", "n,time\n1,12/01/2019 00:00:05\n2,13/01/2019 00:00:05\n"),
        ("b.jsonl", '{"time":"1 Jan 2019 00:00:05"}\n'),
    ],
)
def test_a_missing_year_comes_from_an_input_of_any_format(quick_cli, tmp_path, name, text):
    (tmp_path / "syslog").write_text("Dec 31 23:59:00 a\nJan  1 00:01:00 a\n")
    (tmp_path / name).write_text(text)
    assert years(quick_cli(*BY_TIME, "syslog", name, "--to", "jsonl"), "a") == [2018, 2019]
    assert years(quick_cli(*BY_TIME, "syslog", name, "--year", 2001, "--to", "jsonl"), "a") == [2001, 2002]


def test_a_year_comes_from_dates_that_are_stored_as_text(quick_cli, files, tmp_path):
    files(a_log="Mar 21 10:00:00 a\n")
    pq.write_table(pa.table({"time": ["21.03.2019 10:00:02"]}), tmp_path / "b.parquet")
    assert years(quick_cli(*BY_TIME, "a.log", "b.parquet", "--to", "jsonl"), "a") == [2019]


@pytest.mark.parametrize("more", [[], ["--type", "time=datetime"]])
def test_a_year_comes_from_dates_whose_order_only_the_middle_of_the_file_shows(quick_cli, files, more):
    days = ["01/03/2019"] * 5000 + ["21/03/2019"] + ["01/04/2019"] * 5000
    files(a_log="Mar 21 10:00:00 a\n", b_csv="time,text\n" + "".join(f"{day} 10:00:02,b\n" for day in days))
    assert years(quick_cli(*BY_TIME, "a.log", "b.csv", *more, "--to", "jsonl"), "a") == [2019]


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("undated", "dated", "expected"),
    [
        (("2019-11-20", 2), ("2019-01-01", 340), [2019]),
        (("2019-01-01", 340), ("2019-11-20", 2), [2019]),
        (("2018-08-01", 240), ("2019-03-20", 2), [2018, 2019]),
        (("2020-02-29", 1), ("2021-03-01", 1), [2020]),
    ],
)
def test_the_whole_of_each_log_counts_for_the_year(quick_cli, tmp_path, undated, dated, expected, suffix):
    for name, text in (("a.log", hourly(*undated, "%b %e %T", "a")), ("b.log", hourly(*dated, "%F %T", "b"))):
        (tmp_path / (name + suffix)).write_bytes((gzip.compress if suffix else bytes)(text.encode()))
    assert years(quick_cli(*BY_TIME, f"a.log{suffix}", f"b.log{suffix}", "--to", "jsonl"), "a") == expected


def test_the_year_comes_from_the_logs_own_entries_and_last_from_its_file(quick_cli, files, tmp_path):
    files(a_log="Mar  1 10:00:00 a\n2019-03-01T10:00:01Z a\n", b_log="Mar  1 10:00:00 b\n")
    os.utime(tmp_path / "b.log", (1e9, 1e9))
    assert years(quick_cli(*BY_TIME, "a.log", "--to", "jsonl"), "a") == [2019]
    assert years(quick_cli(*BY_TIME, "b.log", "--to", "jsonl"), "b") == [2001]


@pytest.mark.parametrize("piped", [0, 1])
def test_a_slow_pipe_gives_or_takes_a_year(launch, files, piped):
    texts = ["Mar  1 10:00:00 a\nMar  1 10:00:02 c\n", "2019-03-01T10:00:01Z b\n"]
    files(a_log=texts[not piped])
    process = launch(*BY_TIME, "a.log", "-")
    time.sleep(1.5)
    assert process.communicate(texts[piped].encode())[0].split(b"\n")[1].endswith(b" b")


def test_a_long_log_is_written_as_it_was_read(quick_cli, files, tmp_path):
    text = hourly("2019-01-01", 4000, "%F %T", "a")
    files(a_log=text)
    assert quick_cli(*BY_TIME, "a.log", "-o", "out.log").code == 0
    assert (tmp_path / "out.log").read_text() == text


def test_slight_disorder_stays_in_place_and_is_counted(quick_cli, files, tmp_path):
    files(
        a_log="2031-03-04 10:01:00 one\n2031-03-04 10:00:00 two\n2031-03-04 10:00:59 three\n2031-03-04 10:01:02 five\n",
        b_log="2031-03-04 10:00:30 zero\n2031-03-04 10:01:01 four\n",
    )
    for more in ([], ["--duplicates", "first"], ["--idle-timeout", "1s"]):
        outcome = quick_cli(*BY_TIME, "a.log", "b.log", "--summary", "counts.json", *more)
        assert words(outcome) == "zero one two three four five"
        assert json.loads((tmp_path / "counts.json").read_text())["late"] == 2


def test_more_disorder_names_a_lateness_that_repairs_it(quick_cli, files):
    files(a_log="2031-03-04 10:02:00 c\n2031-03-04 10:01:10 b\n2031-03-04 10:00:59.9 a\n")
    quick_cli(*BY_TIME, "a.log").assert_error(3, "line 3", "--lateness 2m")
    assert words(quick_cli(*BY_TIME, "a.log", "--lateness", "2m")) == "a b c"


def test_only_logs_in_time_order_may_be_slightly_out_of_it(quick_cli, files):
    lines = '{"time":"2031-03-04T10:00:01Z"}\n{"time":"2031-03-04T10:00:00Z"}\n'
    files(a_jsonl=lines, a_log=lines, b_log="2031-03-04 10:00:00 b\n2031-03-04 10:00:00 a\n")
    quick_cli(*BY_TIME, "a.jsonl").assert_error(3, "line 2")
    assert quick_cli(*BY_TIME, "a.log").stdout == lines
    quick_cli("merge", "-k", "time,text", "b.log").assert_error(3, "line 2")


def test_stray_bytes_pass_through_a_sort_that_spills_and_are_escaped_elsewhere(quick_cli, tmp_path):
    start, pad = datetime(2031, 3, 4), b"x" * 200
    lines = [
        b"%b %b\n" % (str(start + timedelta(seconds=n)).encode(), pad if n % 999 else b"\xe9\\xe9")
        for n in range(90_000)
    ]
    (tmp_path / "a.log").write_bytes(b"".join(reversed(lines)))
    sort = "sort", "a.log", "-k", "time", "--memory", "16MB"
    quick_cli(*sort, "-o", "b.log", "--max-spool", "1KB").assert_error(4, "spilled")
    assert quick_cli(*sort, "-o", "b.log").code == 0
    assert (tmp_path / "b.log").read_bytes() == b"".join(lines)
    (tmp_path / "a.log").write_bytes(lines[0])
    escaped = "2031-03-04 00:00:00 \\xe9\\xe9"
    assert quick_cli("merge", "a.log", "--to", "jsonl").records[0]["text"] == escaped
    assert quick_cli("merge", "a.log", "--to", "csv").stdout == f"time,text\n2031-03-04T00:00:00,{escaped}\n"
    assert quick_cli("merge", "a.log", "-o", "a.parquet").code == 0
    assert pq.read_table(tmp_path / "a.parquet").drop_columns("time").to_pylist() == [{"text": escaped}]
    assert quick_cli("merge", "a.log", "--label", "from").stdout == "a.log: 2031-03-04 00:00:00 \udce9\\xe9\n"


def test_a_json_record_is_written_as_its_line(quick_cli, files):
    first, last = '{"ts": "2031-03-04T10:00:00Z", "n": 1.10}', '{"text":"x","ts":"2031-03-04T10:00:02Z"}'
    files(a_jsonl=f"{first}\n{last}\n", b_log="2031-03-04 10:00:01 b\n")
    outcome = quick_cli(*BY_TIME, "a.jsonl", "b.log", "--rename", "ts=time", "--to", "log", "--label", "from")
    assert outcome.stdout == f"a.jsonl: {first}\nb.log: 2031-03-04 10:00:01 b\na.jsonl: {last}\n"
    assert quick_cli("sort", "a.jsonl", "-k", "ts:desc", "--to", "log").stdout == f"{last}\n{first}\n"


@pytest.mark.parametrize("command", [("sort", "-k", "time"), ("merge", "-o", "out.jsonl")])
def test_a_pause_splits_no_entry_when_nobody_waits_for_it(launch, tmp_path, command):
    process = launch(*command, "-", "--to", "jsonl")
    process.stdin.write(b"2031-03-04 10:00:01 a\n")
    process.stdin.flush()
    time.sleep(2.5)
    written = process.communicate(b"  at b\n")[0] or (tmp_path / "out.jsonl").read_bytes()
    assert json.loads(written)["text"] == "2031-03-04 10:00:01 a\n  at b"


def test_a_held_entry_keeps_its_year_its_bytes_and_its_late_lines_through_a_crash(tmp_path):
    a, b, out = (tmp_path / name for name in ("a.log", "b.log", "out.log"))
    a.write_bytes(b"Mar  1 10:00:02 failed \xff\n")
    b.write_text("2019-03-01 10:00:01 one\n")
    job = {
        "state": "state",
        "inputs": [{"name": path.stem, "path": path.name, "follow": True} for path in (a, b)],
        "merge": {"key": "time", "label": "from"},
        "outputs": [{"path": "out.log"}],
    }

    def has_read(count):
        eventually(lambda: daemon.status()["inputs"][0]["read"] >= count)

    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        has_read(1)
        append(a, "  at one\n")
        has_read(2)
        daemon.checkpointed()
        daemon.kill()
        append(a, "  at two\nMar  1 10:00:04 next\n")
        daemon.start().ready()
        has_read(3)
        append(b, "2019-03-01 10:00:03 three\n")
        eventually(lambda: b"three" in out.read_bytes())
    assert out.read_bytes().splitlines()[1:-1] == [b"a: Mar  1 10:00:02 failed \xff", b"  at one", b"  at two"]


def test_a_piped_json_log_may_bring_new_fields_to_log_output(cli):
    lines = '{"n":1}\n' * 1500 + '{"n":1,"later":2}\n'
    assert cli("merge", "-", "--to", "log", stdin=lines).stdout == lines


async def test_python_records_in_log_output(tmp_path):
    await sm.merge_left_to_right([{"time": 1, "text": "one"}, {"text": "two", "n": 2}]).write(tmp_path / "a.log")
    assert (tmp_path / "a.log").read_text() == 'one\n{"text":"two","n":2}\n'
