"""The files of a followed glob as inputs: their labels, their order, and what is kept of them."""

import asyncio
import os

import pytest

import streammerge as sm
from streammerge.connectors.follow import tracker, view
from tests.connectors.follow.rig import SETTLE
from tests.daemon.job_rig import append, lines, toml


@pytest.mark.parametrize("operation", [{}, {"key": "n", "idle_timeout": "50ms", "late": "emit"}])
async def test_each_file_resumes_under_its_label(job, operation):
    job.merge, job.input = {"label": "from", **operation}, {"path": "logs/*.jsonl", "follow": True}
    job.sh("mkdir logs; cd logs; add a.jsonl 1; add gone.jsonl 2")
    await job.run_until(2)
    job.sh("cd logs; mv a.jsonl b.jsonl; add b.jsonl 3; add a.jsonl 4; rm gone.jsonl")
    await job.run_until(4)
    job.sh("cd logs; add b.jsonl 5")
    await job.run_until(5)
    labels = {record["n"]: record["from"] for record in job.records}
    assert labels == {n: "logs/gone.jsonl" if n == 2 else "logs/a.jsonl" for n in range(1, 6)}


async def test_a_rotated_file_that_matched_from_the_start_is_followed_through_compression(job, caplog):
    job.merge, job.input["path"] = {"label": "from"}, "app.log*"
    job.sh("add app.log.2 0; gzip app.log.2; add app.log.1 1; add app.log 3")
    await job.run_until(2)
    assert "app.log.2.gz cannot be followed" in caplog.text
    job.sh("add app.log.1 2; gzip app.log.1; mv app.log.2.gz app.log.3.gz; mv app.log.1.gz app.log.2.gz")
    job.sh("mv app.log app.log.1; add app.log 4")
    await job.run_until(4, SETTLE)
    assert sorted((record["n"], record["from"]) for record in job.records) == [
        (1, "app.log.1"),
        (2, "app.log.1"),
        (3, "app.log"),
        (4, "app.log"),
    ]


async def test_a_numbered_file_that_no_rotation_made_is_an_input_of_its_own(job):
    job.merge, job.input["path"] = {"label": "from"}, "app*"
    await job.across("held", "add app.log 1", "add app.1.log 2", 2)
    assert job.records[1] == {"n": 2, "from": "app.1.log"}


async def test_a_log_that_began_and_was_rotated_while_the_job_was_down_is_read_whole(job):
    job.input["path"] = "*.log"
    meanwhile = "sleep 0.02; add b.log.2 2; gzip b.log.2; add b.log.1 3; add b.log 4"
    assert await job.across("down", "add app.log 1", meanwhile, 4) == [1, 2, 3, 4]


@pytest.mark.parametrize("rotation", ["mv app.log app.log.1", "cp app.log app.log.1; : > app.log"])
async def test_a_sorted_merge_does_not_wait_for_a_rotated_file(job, rotation):
    job.merge, job.input["path"] = {"key": "n"}, "*.log*"
    job.sh("add app.log 1; add b.log 2 4 9")
    async with job.running():
        await job.wrote(1)
        job.sh(f"{rotation}; add app.log 3 5")
        await job.wrote(5)
    assert job.numbers == [1, 2, 3, 4, 5]


async def test_a_sorted_merge_gets_through_a_backlog_that_has_been_rotated(job):
    job.merge, job.input["path"] = {"key": "n"}, "*.log"
    job.sh("add app.log 0")
    await job.run_until(1)
    append(job.folder / "app.log", lines({"n": n, "pad": "x" * 10_000} for n in range(1, 2000)))
    job.sh("mv app.log app.log.1; add app.log 2000")
    assert await job.run_until(2001) == list(range(2001))


async def test_the_draft_of_a_compressed_file_is_not_an_input(job):
    job.input["path"] = "app.log*"
    old = "app.log.20310101-000000"
    meanwhile = f"mv app.log {old}; gzip -c {old} > {old}.tmp; add app.log 2"
    assert await job.across("held", "add app.log 1", meanwhile, 2) == [1, 2]


async def test_it_reads_neither_its_output_nor_its_state(job):
    job.sh("add app.log 1")
    job.input["path"] = "**/*[!m]?"  # all but job.toml
    assert await job.run_until(1, SETTLE) == [1]
    job.sh("cp out.jsonl out.jsonl.1; add app.log 2")
    assert await job.run_until(2, SETTLE) == [1, 2]


async def test_nothing_is_kept_of_files_that_have_gone(job):
    def kept():
        return len(os.listdir("/dev/fd")), (job.folder / "job.state" / "checkpoint").stat().st_size

    job.input["path"] = "*.log"
    job.sh("add app.log 0")
    async with job.running(), asyncio.timeout(20):
        await job.wrote(1)
        await asyncio.sleep(SETTLE)
        descriptors, size = kept()
        job.sh("for n in $(seq 30); do add $n.log $n; done")
        await job.wrote(31)
        job.sh("for n in $(seq 30); do mv $n.log $n.log.1; gzip $n.log.1; done; sleep 0.1; rm *.gz")
        while kept()[0] > descriptors + 2 or kept()[1] > size + 1000:  # one file takes more
            await asyncio.sleep(0.05)
    assert sorted(job.numbers) == list(range(31))


@pytest.mark.parametrize("name", ["app-20240302.log", "app.2.log"])
async def test_a_new_match_is_read_though_its_name_looks_rotated(job, monkeypatch, name):
    """The folder is listed more often than the glob is searched, so the file is first met as a rotation."""
    monkeypatch.setattr(tracker, "_RESCAN", 0.5)
    job.merge, job.input["path"] = {"label": "from"}, "*.log"
    job.sh("add app.log 1; add app.1.log 2")
    async with job.running():
        await job.wrote(2)
        job.sh(f"add {name} 3")
        await job.wrote(3)
    assert job.records[2] == {"n": 3, "from": name}


async def test_a_match_that_the_state_has_as_history_is_read(job, monkeypatch):
    job.input["path"] = "*.log"
    job.sh("add app.log 1; add app-20240302.log 2")
    with monkeypatch.context() as patch:
        patch.setattr(view, "matches", lambda _: [str(job.folder / "app.log")])
        assert await job.run_until(1, SETTLE) == [1]
    assert await job.run_until(2, SETTLE) == [1, 2]


async def test_a_match_that_may_be_a_copy_is_named_and_is_read_once_it_differs(job, caplog):
    job.input["path"] = "*.log"
    job.sh("add app.log 1")
    async with job.running():
        await job.wrote(1)
        job.sh("add app-20240302.log 1")
        await asyncio.sleep(SETTLE)
        job.sh("add app-20240302.log 2")
        await job.wrote(3)
    assert job.numbers == [1, 1, 2]
    assert caplog.text.count("app-20240302.log, which is taken for a copy") == 1


class TestOutputForEachValue:
    def write_job(self, folder, glob, output):
        (folder / "d").mkdir()
        append(folder / "d" / "in.jsonl", lines([{"u": "x"}]))
        job = {"merge": {}, "inputs": [{"path": glob, "follow": True}], "outputs": [{"path": output}]}
        (folder / "job.toml").write_text(toml(job))

    @pytest.mark.parametrize("command", ["run", "check"])
    @pytest.mark.parametrize("glob", ["d/*.jsonl", "./d/i[nm]?*.jsonl"])
    def test_it_may_not_hide_every_match(self, tmp_path, cli, command, glob):
        self.write_job(tmp_path, glob, "d/{u}.jsonl")
        result = cli(command, "job.toml")
        assert result.code == 2
        assert "would be taken for a file of the output" in result.stderr

    @pytest.mark.parametrize(
        ("glob", "output", "warns"),
        [
            ("d/*.jsonl", "d/out-{u}.jsonl", False),
            ("d/*.jsonl", "d/{u}/all.jsonl", False),
            ("**/*.jsonl", "{u}.jsonl", False),
            ("d/*", "d/{u}.jsonl", True),
        ],
    )
    async def test_it_may_hide_some(self, tmp_path, caplog, glob, output, warns):
        self.write_job(tmp_path, glob, output)
        stop = asyncio.Event()
        asyncio.get_running_loop().call_later(SETTLE, stop.set)
        await sm.run_job(tmp_path / "job.toml", stop=stop)
        assert ("files that fit the output" in caplog.text) == warns
