"""What an operator does to a job's files between its runs loses nothing."""

import shutil

import pytest

from tests.daemon.job_rig import Daemon, append, eventually, records_of

INPUTS = [{"path": "in.csv", "follow": True}]
JOB = {
    "rejects": "r.jsonl",
    "checkpoint_interval": "20ms",
    "merge": {},
    "inputs": INPUTS,
    "outputs": [{"path": "out.jsonl"}],
}


def run(daemon, count, *, kill=False):
    """Until it has written so many records."""
    daemon.start().ready()
    eventually(lambda: daemon.status()["outputs"][0]["written"] == count)
    if kill:
        daemon.checkpointed()
        daemon.kill()
    else:
        daemon.stop()


@pytest.mark.parametrize(
    ("edit", "kill"),
    [
        (lambda text: text.replace("2,b,x", "2,bravo,x"), True),
        (lambda text: text.replace("2,b,x", "2,bravo,x"), False),
        (lambda text: text + text.replace("in.csv", "other.csv"), False),
        (lambda text: text.removesuffix("\n"), True),
    ],
)
def test_a_rejects_file_that_has_been_edited_is_kept(tmp_path, edit, kill):
    append(tmp_path / "in.csv", "id,v\n2,b,x\n3,c,x\n1,a\n")
    rejects = tmp_path / "r.jsonl"
    with Daemon(tmp_path, JOB) as daemon:
        run(daemon, 1, kill=kill)
        rejects.write_text(edited := edit(rejects.read_text()))
        append(tmp_path / "in.csv", "4,d,x\n5,e\n")
        run(daemon, 2)
    assert rejects.read_text().startswith(edited)
    assert [each["record"] for each in records_of(rejects)[len(edited.splitlines()) :]] == ["4,d,x"]


def test_a_rejects_file_may_be_put_back(tmp_path):
    append(tmp_path / "in.csv", "id,v\n2,b,x\n1,a\n")
    with Daemon(tmp_path, JOB) as daemon:
        run(daemon, 1)
        (tmp_path / "r.jsonl").rename(tmp_path / "away")
        run(daemon, 1)
        (tmp_path / "away").rename(tmp_path / "r.jsonl")
        run(daemon, 1)
    assert [each["record"] for each in records_of(tmp_path / "r.jsonl")] == ["2,b,x"]


@pytest.mark.parametrize("output", [{"path": "p{n}.jsonl", "roll": "1h"}, {"path": "a.jsonl"}, {"path": "{v}.jsonl"}])
def test_an_output_that_was_moved_after_a_crash_is_refused(tmp_path, output):
    def writing_to(folder):
        return JOB | {"outputs": [output | {"path": f"{folder}/{output['path']}"}]}

    append(tmp_path / "in.csv", "id,v\n9,9,9\n1,a\n")
    (tmp_path / "old").mkdir()
    with Daemon(tmp_path, writing_to("old")) as daemon:
        run(daemon, 1, kill=True)
        (tmp_path / "old").rename(tmp_path / "new")
        daemon.configure(writing_to("new"))
        assert daemon.start().wait() and "did not stop cleanly" in daemon.log
        (tmp_path / "new").rename(tmp_path / "old")
        daemon.configure(writing_to("old"))
        run(daemon, 1)
    assert records_of(*tmp_path.glob("old/*.jsonl")) == [{"id": 1, "v": "a"}]


def test_a_state_folder_may_be_moved_alone(tmp_path):
    append(tmp_path / "in.csv", "id,v\n1,a\n")
    with Daemon(tmp_path, JOB) as daemon:
        run(daemon, 1, kill=True)
        (tmp_path / "var").mkdir()
        (tmp_path / "job.state").rename(tmp_path / "var/job.state")
        daemon.configure(JOB | {"state": "var/job.state"})
        append(tmp_path / "in.csv", "2,b\n")
        run(daemon, 2)
    assert [each["id"] for each in records_of(tmp_path / "out.jsonl")] == [1, 2]


def test_what_an_output_gains_after_a_stop_is_not_cut_off(tmp_path):
    append(tmp_path / "in.csv", "id,v\n1,a\n")
    with Daemon(tmp_path, JOB) as daemon:
        run(daemon, 1)
        append(tmp_path / "out.jsonl", '{"id":2}\n')
        assert daemon.start().wait() == 4 and "has been added to" in daemon.log
    assert [each["id"] for each in records_of(tmp_path / "out.jsonl")] == [1, 2]


@pytest.mark.parametrize("is_started_first", [True, False])
def test_a_job_leaves_the_open_part_of_another_alone(tmp_path, is_started_first):
    job = JOB | {"outputs": [{"path": "../p{n}.jsonl", "roll": "1h"}]}
    for name in "ab":
        (tmp_path / name).mkdir()
        append(tmp_path / name / "in.csv", "id\n")
    with Daemon(tmp_path / "a", job) as first, Daemon(tmp_path / "b", job) as second:
        if is_started_first:
            second.start().ready()
        append(tmp_path / "a/in.csv", "1\n")
        first.start().ready().until(1, "../.p00000.jsonl.draft")
        append(tmp_path / "b/in.csv", "2\n")
        assert (second if is_started_first else second.start()).wait() == 4 and "another job" in second.log
        first.stop()
    assert records_of(*tmp_path.glob("p*.jsonl")) == [{"id": 1}]


def test_a_run_that_has_ended_cuts_off_nothing_of_another(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "b.csv").write_text("id\n2\n3,x\n")
    first = "merge", "a.csv", "-o", "a.jsonl", "--state", "state", "--rejects", "r.jsonl"
    assert quick_cli(*first).code == quick_cli("merge", "b.csv", "--rejects", "r.jsonl").code == 0
    assert (quick_cli(*first).code, len(records_of(tmp_path / "r.jsonl"))) == (0, 1)
    append(tmp_path / "a.jsonl", '{"id":2}\n')
    quick_cli(*first).assert_error(4, "has been added to")


def test_an_older_state_does_not_write_the_file_of_a_newer_value_again(tmp_path):
    state, backup = tmp_path / "job.state", tmp_path / "backup"
    append(tmp_path / "in.csv", "id,v\n1,a\n")
    append(tmp_path / "v-c.csv", "id,v\n0,c\n")
    with Daemon(tmp_path, JOB | {"outputs": [{"path": "v-{v}.csv"}]}) as daemon:
        run(daemon, 1)
        shutil.copytree(state, backup)
        append(tmp_path / "in.csv", "2,b\n")
        run(daemon, 2)
        shutil.rmtree(state)
        backup.rename(state)
        assert daemon.start().wait() == 4 and "its state does not know of it" in daemon.log
        (tmp_path / "v-b.csv").unlink()
        append(tmp_path / "in.csv", "3,c\n")
        run(daemon, 3)
    assert [(tmp_path / f"v-{v}.csv").read_text().split()[1:] for v in "abc"] == [["1,a"], ["2,b"], ["0,c", "3,c"]]


@pytest.mark.parametrize("name", ["in.csv", "i*.csv"])
def test_a_path_may_be_spelt_otherwise(tmp_path, name):
    append(tmp_path / "in.csv", "id\n")
    with Daemon(tmp_path) as daemon:
        for count, folder in enumerate(["", "./", f"{tmp_path}/", f"../{tmp_path.name}/", ""], 1):
            append(tmp_path / "in.csv", f"{count}\n")
            daemon.configure(JOB | {"inputs": [{"name": "a", "path": folder + name, "follow": True}]})
            run(daemon, count)
    assert [each["id"] for each in records_of(tmp_path / "out.jsonl")] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("path", ["p-{n}.jsonl", "p-{v}-{n}.jsonl"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_output_that_gains_or_loses_its_roll_is_refused(tmp_path, path, order):
    append(tmp_path / "in.csv", "n,v\n1,a\n")
    before, after = [{"path": path}, {"path": path, "roll": "1h"}][::order]
    with Daemon(tmp_path, JOB | {"outputs": [before]}) as daemon:
        run(daemon, 1)
        daemon.configure(JOB | {"outputs": [after]})
        assert daemon.start().wait() == 2 and "the job has changed" in daemon.log


@pytest.mark.parametrize("names", [["a.log", "a.log"], ["a.log.1", "a.log"]])
def test_the_rest_of_an_entry_after_a_rotation_keeps_its_time(tmp_path, names):
    append(tmp_path / "a.log", "2024-03-01 10:00:05 ERROR boom\n")
    with Daemon(tmp_path, JOB | {"inputs": [{"path": "a.log", "follow": True}]}) as daemon:
        run(daemon, 1)
        (tmp_path / "a.log").rename(tmp_path / f"a.log.{len(set(names))}")
        for name, text in zip(names, ["  at two\n", "2024-03-01 10:00:07 INFO next\n"], strict=True):
            append(tmp_path / name, text)
        run(daemon, 3)
    assert [each["time"][-2:] for each in records_of(tmp_path / "out.jsonl")] == ["05", "05", "07"]


def test_a_file_that_came_and_went_since_the_checkpoint_is_missed(tmp_path):
    (tmp_path / "in").mkdir()
    append(tmp_path / "in/a.csv", "n\n1\n")
    job = JOB | {"inputs": [{"path": "in/*.csv", "follow": True}]}
    with Daemon(tmp_path, job) as daemon:
        run(daemon, 1)
        daemon.configure(job | {"checkpoint_interval": "1h"})
        daemon.start().ready()
        append(tmp_path / "in/b.csv", "n\n2\n")
        eventually(lambda: any("b.csv" in path.read_text() for path in tmp_path.glob("*/arrivals-" + "?" * 16)))
        daemon.kill()
        (tmp_path / "in/b.csv").rename(tmp_path / "b.csv")
        append(tmp_path / "in/b.csv", "n\n3\n")
        assert daemon.start().wait() == 4 and "b.csv may have lost lines" in daemon.log
        (tmp_path / "b.csv").rename(tmp_path / "in/b.csv")
        run(daemon, 2)
        (tmp_path / "in/b.csv").unlink()
        run(daemon, 2)
    assert records_of(tmp_path / "out.jsonl") == [{"n": 1}, {"n": 2}]


def test_a_rotated_log_whose_times_cannot_be_read_is_refused(tmp_path):
    append(tmp_path / "a.log", "2024-03-01 10:00:05 INFO old\n")
    with Daemon(tmp_path, JOB | {"inputs": [{"path": "a.log", "follow": True}]}) as daemon:
        run(daemon, 1)
        (tmp_path / "a.log").rename(tmp_path / "a.log.1")
        append(tmp_path / "a.log", "03/02/2024 11:00:00 INFO new\n" * 1500)
        assert daemon.start().wait() == 3 and "time_format" in daemon.log


def test_a_new_file_that_fails_the_job_may_be_taken_away(tmp_path):
    (tmp_path / "in").mkdir()
    append(tmp_path / "in/a.csv", "n\n1\n")
    job = JOB | {"inputs": [{"path": "in/*.csv", "follow": True}], "max_rejects": 0}
    with Daemon(tmp_path, job) as daemon:
        run(daemon, 1)
        daemon.configure(job | {"checkpoint_interval": "1h"})
        daemon.start().ready()
        append(tmp_path / "in/b.csv", "n\n2,3\n")
        assert daemon.wait() == 3
        (tmp_path / "in/b.csv").unlink()
        run(daemon, 1)
        assert "b.csv has gone since the job failed on it" in daemon.log
