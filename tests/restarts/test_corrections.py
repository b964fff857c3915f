"""A job that stopped on bad data, or that rejects everything, can be corrected under its state."""

from datetime import UTC, datetime, timedelta

import pytest

from streammerge.errors import DataError, UsageError
from tests.clock import run_virtually
from tests.daemon.job_rig import append, lines
from tests.restarts.rig import Rig

FOLLOWED = {"name": "a", "path": "a.jsonl", "follow": True}
SENDER = {"name": "a", "connector": "sender", "file": "a.jsonl"}


def numbers(*values):
    return [{"n": value} for value in values]


@pytest.fixture
def job(tmp_path):
    """`job(options, input, added)` runs a merge until it is quiet, and gives its rig."""
    (tmp_path / "a.jsonl").touch()

    def run(options, input, added=(), output="out.jsonl", operation="merge", more=(), **top):
        rig.configure({operation: options, "inputs": [input, *more], "outputs": [{"path": output}], **top})
        run_virtually(rig.run(a=added))
        return rig

    with Rig(tmp_path, {}).patched() as rig:
        yield run


SORTED, SEQUENCE = {"key": "n"}, {"key": "n", "strategy": "sequence"}


@pytest.mark.parametrize(
    ("options", "before", "bad", "remedy", "change", "whole"),
    [
        (SORTED, [1, 2], [4, 3, 5, 6], "window", {"window": 1}, [1, 2, 3, 4, 5]),
        (SORTED, [1, 2], [4, 3, 9], "Sort it", {"lateness": 2}, [1, 2, 3, 4]),
        (SORTED, [5], [4, 3], "n:desc", {"key": "n:desc"}, [5, 4, 3]),
        (SORTED, [1, 2], ["x"], "n:text", {"key": "n:text"}, [1, 2, "x"]),
        (SORTED | {"duplicates": "error"}, [1, 2], [2, 3], "first", {"duplicates": "first"}, [1, 2, 3]),
        (SORTED | {"duplicates": "error"}, [1, 2], [2, 3, 4], "last", {"duplicates": "last"}, [1, 2, 3]),
        (SEQUENCE, [0, 1], [3], "gaps", {"gaps": "skip"}, [0, 1, 3]),
        (SEQUENCE, [], [7, 8], "start", {"start": 7}, [7, 8]),
    ],
)
def test_the_remedy_that_an_error_gives_is_not_refused(job, options, before, bad, remedy, change, whole):
    job(options, FOLLOWED, numbers(*before))
    error = job(options, FOLLOWED, numbers(*bad)).outcome
    assert isinstance(error, DataError) and remedy in error.remedy
    rig = job(options | change, FOLLOWED)
    assert rig.numbers() == whole, rig.outcome


def test_records_that_are_held_are_keyed_anew(job):
    options = SORTED | {"window": 3}
    assert job(options, SENDER, numbers("9", "10", "8")).numbers() == []
    rig = job(options, SENDER | {"types": {"n": "int"}}, numbers(11, 12, 13))
    assert rig.numbers() == ["8", "9", "10"]


@pytest.mark.parametrize("operation", ["diff", "join"])
def test_a_key_that_a_first_record_made_text(job, tmp_path, operation):
    (tmp_path / "b.jsonl").write_text('{"n":"a"}\n')
    options, other = {"key": "n", "sorted": True, "max_rejects": 9}, SENDER | {"name": "b", "file": "b.jsonl"}
    job(options, SENDER, numbers("test"), operation=operation, more=[other])
    append(tmp_path / "b.jsonl", '{"n":9}\n{"n":10}\n{"n":11}\n')
    typed = {"types": {"n": "int"}}
    rig = job(options, SENDER | typed, numbers(9, 10, 11), operation=operation, more=[other | typed])
    assert {9, 10} <= set(rig.numbers())


def test_a_header_that_an_odd_first_record_gave(job, tmp_path):
    assert job({}, SENDER, [{"hello": 1}], "out.csv").outcome["written"] == 1
    assert job({}, SENDER, numbers(1), "out.csv").outcome["inputs"][0]["rejected"] == 1
    named = SENDER | {"names": ["n"]}
    job({}, named, numbers(2), "new.csv")
    assert (tmp_path / "new.csv").read_text() == "n\n2\n"


def test_check_sees_that_a_header_lacks_a_declared_field(job, quick_cli):
    job({}, SENDER, [{"hello": 1}], "out.csv")
    assert "new file" in job({}, SENDER | {"names": ["n"]}, output="out.csv").outcome.remedy
    quick_cli("check", "job.toml").assert_error(2, "has no n")


@pytest.mark.parametrize("output", [{"path": "out.csv"}, {"path": "out{n}.csv", "roll": "1h"}])
def test_a_file_with_a_new_column_goes_to_a_new_part_or_output(tmp_path, output):
    job = {"merge": {}, "inputs": [{"path": "in-*.csv", "follow": True}], "outputs": [output]}

    async def bring():
        rig.start()
        await rig.settle()
        (tmp_path / "in-2.csv").write_text("n,v\n2,x\n")
        await rig.settle()
        return await rig.stop()

    (tmp_path / "in-1.csv").write_text("n\n1\n")
    with Rig(tmp_path, job).patched() as rig:
        outcome = run_virtually(bring())
        if "roll" not in output:
            assert "new output" in outcome.remedy
            rig.configure(job | {"outputs": [{"path": "wider.csv"}]})
            run_virtually(rig.run())
    assert [path.read_text() for path in sorted(tmp_path.glob("[ow]*"))] == ["n\n1\n", "n,v\n2,x\n"]


def test_a_field_that_came_late_can_be_renamed(job):
    job({"label": "s"}, FOLLOWED, numbers(1))
    assert "rename" in job({"label": "s"}, FOLLOWED, [{"n": 2, "s": 1}]).outcome.remedy
    assert job({"label": "s"}, FOLLOWED | {"rename": {"s": "t"}}).records()[-1] == {"n": 2, "t": 1, "s": "a"}


def test_a_key_can_be_made_longer_after_a_repeat(job):
    options, records = SORTED | {"duplicates": "error"}, [{"n": n, "v": v} for n, v in ((1, "a"), (1, "b"), (2, "a"))]
    job(options, FOLLOWED, records[:1])
    assert isinstance(job(options, FOLLOWED, records[1:]).outcome, DataError)
    assert job(options | {"key": "n,v"}, FOLLOWED).records() == records


@pytest.mark.parametrize(("blank", "line"), [({}, '"",'), ({"n": None}, '"",'), ({"n": "NA"}, "NA,")])
def test_an_empty_record_decides_no_header(job, tmp_path, blank, line):
    job({}, SENDER, [blank], "out.csv")
    assert job({}, SENDER, [{"n": 1, "v": 2}], "out.csv").outcome["written"] == 2
    assert (tmp_path / "out.csv").read_text() == f"n,v\n{line}\n1,2\n"


@pytest.mark.parametrize(
    ("options", "odd", "key"),
    [
        (SORTED, '{"n":"2299-01-01T00:00:00"}', "2024-01-01T00:00:00"),
        (SEQUENCE, '{"n":"test"}', 0),
        ({"key": "n:int"}, '{"n":"test"}', 1),
        ({}, "{malformed", 1),
    ],
)
def test_a_first_record_that_is_rejected_decides_no_header(tmp_path, options, odd, key):
    async def send():
        rig.start()
        for text in (f"{odd}\n", lines([{"n": key, "v": "x"}])):
            append(tmp_path / "a.jsonl", text)
            await rig.settle()
        return await rig.stop()

    (tmp_path / "a.jsonl").touch()
    with Rig(tmp_path, {"merge": options, "inputs": [SENDER], "outputs": [{"path": "out.csv"}]}).patched() as rig:
        assert run_virtually(send())["inputs"][0]["rejected"] == 1
    assert (tmp_path / "out.csv").read_text() == f"n,v\n{key},x\n"


def test_check_sees_that_lateness_cannot_measure_a_key(tmp_path, quick_cli):
    (tmp_path / "in.csv").write_text("v\na\n")
    job = {"merge": {"key": "v", "lateness": "1s"}, "inputs": [{"path": "in.csv"}], "outputs": [{"path": "out.csv"}]}
    Rig(tmp_path, job)
    quick_cli("check", "job.toml").assert_error(2, "needs a key that is a time")


def test_a_record_from_the_far_future_is_rejected(job):
    soon, far = ((datetime.now(UTC) + timedelta(hours=hours)).isoformat() for hours in (2, 50))
    rig = job(SORTED, SENDER, numbers("2024-01-01T00:00:00", far, "2024-01-02T00:00:00", soon))
    assert rig.numbers() == ["2024-01-01T00:00:00", "2024-01-02T00:00:00", soon]
    assert job(SORTED, SENDER, numbers(far), max_future="3d").numbers()[-1] == far


@pytest.mark.parametrize("options", [{}, {"gaps": "skip"}, {"window": 2, "gap_timeout": "1s"}])
def test_a_number_that_jumps_too_far_is_rejected(job, options):
    job(SEQUENCE | options, SENDER, numbers(0, 10**12))
    rig = job(SEQUENCE | options, SENDER, numbers(1, 2))
    assert rig.numbers() == [0, 1, 2] and "late" not in rig.outcome
    assert [entry["line"] for entry in rig.records("job.state/rejects.jsonl")] == [2]


def test_a_window_that_holds_records_cannot_be_taken_away(job, quick_cli):
    job(SORTED | {"window": 2}, FOLLOWED, numbers(1, 2, 3))
    assert "no part of this job" in job(SORTED, FOLLOWED).outcome.problem
    quick_cli("check", "job.toml").assert_error(2, "no part of this job")
    assert job(SORTED | {"window": 1}, FOLLOWED, numbers(4)).numbers() == [1, 2, 3]


def test_a_newest_record_that_is_held_goes_out_when_the_policy_changes(job):
    assert job(SORTED | {"duplicates": "last"}, FOLLOWED, numbers(1, 2)).numbers() == [1]
    assert job(SORTED, FOLLOWED, numbers(3)).numbers() == [1, 2, 3]


def test_what_the_state_rests_on_is_still_refused(job):
    job(SORTED, FOLLOWED, numbers(1))
    for rig in (job({"key": "m"}, FOLLOWED), job(SORTED, FOLLOWED, output="other.jsonl")):
        assert isinstance(rig.outcome, UsageError) and "the job has changed" in rig.outcome.problem


@pytest.mark.parametrize("remedy", ["sort the file", "leave --sorted out"])
def test_a_job_of_files_that_failed_starts_over(tmp_path, quick_cli, remedy):
    (tmp_path / "a.csv").write_text("n\n1\n3\n2\n")
    (tmp_path / "b.csv").write_text("n\n1\n2\n3\n")
    command = ["diff", "a.csv", "b.csv", "-k", "n", "-o", "out.csv", "--state", "state", "--sorted"]
    quick_cli(*command).assert_error(3, "Sort it")
    (tmp_path / "a.csv").write_text("n\n1\n2\n3\n") if remedy == "sort the file" else command.pop()
    assert quick_cli(*command).code == 0
    assert (tmp_path / "out.csv").read_text().split() == ["n,flag", "1,identical", "2,identical", "3,identical"]


@pytest.mark.parametrize(
    ("suffix", "change", "output", "word"),
    [
        ("csv", {}, {"path": "new.jsonl"}, "JSON"),
        ("csv", {}, {"path": "new{n}.csv", "roll": "1h"}, "roll"),
        ("jsonl", {}, {"path": "new.jsonl"}, "JSON"),
        ("jsonl", {"names": ["n", "x"]}, {"path": "new.csv"}, "names"),
    ],
)
def test_the_remedy_for_a_new_field_works_behind_a_record_that_lacks_it(tmp_path, suffix, change, output, word):
    path = tmp_path / f"a.{suffix}"
    input = {"path": path.name, "follow": True}
    path.write_text("n\n1\n" if suffix == "csv" else lines(numbers(1)))
    with Rig(tmp_path, {"merge": {}, "inputs": [input], "outputs": [{"path": "out.csv"}]}).patched() as rig:
        run_virtually(rig.run())
        if suffix == "csv":
            append(path, "2\n")
            path.rename(tmp_path / "a.csv.1")
            path.write_text("n,x\n3,new\n")
        else:
            append(path, lines([{"n": 2}, {"n": 3, "x": "new"}]))
        remedy = run_virtually(rig.run()).remedy
        assert word in remedy and "a new output as well" in remedy
        rig.configure({"merge": {}, "inputs": [input | change], "outputs": [output]})
        assert run_virtually(rig.run())["written"] == 3
    written = "".join(each.read_text() for each in [tmp_path / "out.csv", *sorted(tmp_path.glob("new*"))])
    assert [each for each in written if each.isdigit()] == ["1", "2", "3"] and "new" in written


@pytest.mark.parametrize("ending", ["error", "kill", "stop"])
def test_an_output_that_is_given_up_before_the_first_checkpoint_ends_there(tmp_path, ending):
    job = {"merge": {}, "inputs": [FOLLOWED], "outputs": [{"path": "out.csv"}], "checkpoint_interval": "1h"}

    async def begin():
        rig.start()
        for records in [] if ending == "stop" else [numbers(1, 2), [{"n": 3, "x": 1}] * (ending == "error")]:
            append(tmp_path / "a.jsonl", lines(records))
            await rig.settle()
        await rig.settle()
        await rig.stop(kill=ending == "kill")

    (tmp_path / "a.jsonl").touch()
    with Rig(tmp_path, job).patched() as rig:
        rig.random.random = lambda: 1  # so that it asks for no checkpoint
        run_virtually(begin())
        if ending == "stop":
            (tmp_path / "out.csv").write_text("of another job\n")
        assert (tmp_path / "out.csv").read_text()
        rig.configure(job | {"outputs": [{"path": "out.jsonl"}]})
        run_virtually(rig.run())
    assert rig.numbers() == {"error": [1, 2, 3], "kill": [1, 2], "stop": []}[ending]
    assert (tmp_path / "out.csv").read_text() == "of another job\n" * (ending == "stop")


@pytest.mark.parametrize(("path", "problem"), [("no/r.jsonl", "no folder"), (".", "is a folder")])
def test_a_run_refuses_rejects_that_cannot_be_written_as_check_does(job, quick_cli, path, problem):
    assert problem in job(SORTED, SENDER, numbers(1), rejects=path).outcome.problem
    quick_cli("check", "job.toml").assert_error(2, problem)


def test_a_file_does_not_go_on_in_another_format(job, tmp_path):
    job({}, FOLLOWED, output="out.csv")
    append(tmp_path / "a.jsonl", lines(numbers(1)))
    job({}, FOLLOWED, output="out.csv")
    append(tmp_path / "a.jsonl", lines([{"n": 2, "x": 1}]))
    rig = job({}, FOLLOWED, output="out.csv")
    assert isinstance(rig.outcome, DataError)
    rig.configure({"merge": {}, "inputs": [FOLLOWED], "outputs": [{"path": "out.csv", "format": "jsonl"}]})
    assert "out.csv.format was added" in run_virtually(rig.run()).problem
    assert (tmp_path / "out.csv").read_text() == "n\n1\n"
