"""A job that ends is killed between its table's commit and the publishing of its files."""

import subprocess
import sys

import pytest

from tests.daemon.job_rig import toml

KILLED = """
import os, sys
from streammerge.cli.main import main
from streammerge.connectors.{} as Sink
async def die(self): os._exit(9)
Sink.commit, sys.argv[1:] = die, ["run", "job.toml"]
main()
"""
BEFORE_THE_TABLE, AFTER_THE_TABLE = "sql.sink import SqlSink", "files.sinks import WholeFile"


@pytest.fixture
def kill(database, files, tmp_path):
    def run(moment):
        database.run("create table t (k integer primary key, v integer)", "insert into t values (1, 1)")
        job = {
            "state": "state",
            "diff": {"key": "k"},
            "inputs": [{"path": database.table("t")}, {"path": "new.csv"}],
            "outputs": [{"path": database.table("t"), "write": "apply"}, {"path": "changes.csv"}],
        }
        files(new_csv="k,v\n1,2\n2,2\n", job_toml=toml(job))
        assert subprocess.run([sys.executable, "-c", KILLED.format(moment)], cwd=tmp_path).returncode == 9

    return run


@pytest.mark.parametrize("moment", [BEFORE_THE_TABLE, AFTER_THE_TABLE])
def test_its_next_run_gives_the_changes_that_were_made(kill, quick_cli, database, tmp_path, moment):
    kill(moment)
    assert quick_cli("run", "job.toml").code == 0
    assert (tmp_path / "changes.csv").read_text() == "k,v,flag\n1,2,changed\n2,2,new\n"
    assert sorted(database.rows("t")) == [(1, 2), (2, 2)] and not list(tmp_path.glob(".*.tmp"))


def test_it_does_not_pass_for_having_read_a_newer_file(kill, quick_cli, files):
    kill(AFTER_THE_TABLE)
    files(new_csv="k,v\n1,3\n")
    outcome = quick_cli("run", "job.toml")
    assert outcome.code == 4 and "new.csv" in outcome.stderr


def test_it_does_not_pass_for_another_job(kill, quick_cli, tmp_path):
    kill(AFTER_THE_TABLE)
    job = tmp_path / "job.toml"
    job.write_text(job.read_text().replace("changes.csv", "other.csv"))
    assert [quick_cli("run", "job.toml").code for _ in range(2)] == [2, 2]
    assert (tmp_path / "changes.csv").exists()


def test_it_does_not_compare_again_what_it_has_changed(kill, quick_cli, tmp_path):
    kill(AFTER_THE_TABLE)
    next(tmp_path.glob(".changes.csv.*")).unlink()
    outcome = quick_cli("run", "job.toml")
    assert outcome.code == 4 and "cannot make those again" in outcome.stderr and not (tmp_path / "changes.csv").exists()
