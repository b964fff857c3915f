"""A job stops when lines may be gone, and only then."""

import asyncio

import pytest

import streammerge as sm
from streammerge.connectors.follow import tracker
from tests.connectors.follow.rig import SETTLE
from tests.connectors.follow.rotators import Rotator, rotate
from tests.daemon.job_rig import Daemon, append, lines

# What happens to app.log once its 1 has been read, and what is left to read.
LOSSES = {
    "truncated": ("add app.log 2; : > app.log; add app.log 3", [3]),
    "replaced": ("add app.log 2; add new 3; mv new app.log", [3]),
    "rotated out of reach": ("add app.log 2; rm app.log; add app.log.1 3; add app.log 4", [3, 4]),
    "a file between is removed": ("mv app.log app.log.3; add app.log.1 3; add app.log 4", [3, 4]),
    "the newest rotated file is removed": ("mv app.log app.log.2; add app.log 3", [3]),
    "its copy is damaged": (
        "add app.log 2; gzip -c app.log | head -c 20 > app.log.1.gz; rm app.log; add app.log 3",
        [3],
    ),
    "a file between is damaged": ("mv app.log app.log.2; echo x > app.log.1.gz; add app.log 3", [3]),
}


@pytest.mark.parametrize("path", ["app.log", "*.log"])
@pytest.mark.parametrize("loss", LOSSES)
async def test_a_loss_stops_the_job_until_it_is_told_to_skip(job, caplog, loss, path):
    job.input["path"], (meanwhile, rest) = path, LOSSES[loss]
    with pytest.raises(sm.ResourceError, match=r"app\.log may have lost lines"):
        await job.across("down", "add app.log 1", meanwhile, 9)
    assert job.numbers == [1]
    job.input["lost"] = "skip"
    assert await job.run_until(1 + len(rest)) == [1, *rest]
    assert caplog.text.count("app.log may have lost lines") == 1
    del job.input["lost"]
    job.sh("add app.log 5")
    assert await job.run_until(2 + len(rest)) == [1, *rest, 5]


async def test_rotations_may_overtake_a_job_that_was_left_at_an_empty_file(job):
    copy = "cp app.log app.log.1; : > app.log"
    await job.across("held", "add app.log 1", copy, 1)
    job.sh(f"add app.log 2; {copy}; add app.log 3; {copy}; add app.log 4")
    with pytest.raises(sm.ResourceError, match="removed unread"):
        await job.run_until(3)


async def test_putting_the_file_back_is_a_remedy(job):
    with pytest.raises(sm.ResourceError, match="Put the file"):
        await job.across("down", "add app.log 1", "add app.log 2; gzip -c app.log > ../kept; : > app.log", 9)
    job.sh("cp ../kept app.log.1.gz; add app.log 3")
    assert await job.run_until(3) == [1, 2, 3]


@pytest.mark.parametrize("path", ["app.log", "*.log"])
async def test_a_file_that_is_truncated_at_its_end_is_read_again(job, caplog, monkeypatch, path):
    monkeypatch.setattr(tracker, "_WATCHING", 60)
    job.input["path"] = path
    assert await job.across("held", "add app.log 1 2", ": > app.log; add app.log 3", 3) == [1, 2, 3]
    assert "was truncated" in caplog.text


async def test_a_truncation_is_a_loss_if_the_job_was_not_looking(job, monkeypatch):
    monkeypatch.setattr(tracker, "_WATCHING", 0.1)
    with pytest.raises(sm.ResourceError, match="not reading it"):
        await job.across("held", "add app.log 1", "add app.log 2; : > app.log; sleep 0.3; add app.log 3", 9)


async def test_a_running_job_reads_a_removed_file_before_it_stops_for_the_next(job):
    meanwhile = "add app.log 2; rm app.log; sleep 0.02; add app.log.1 4; add app.log 5"
    with pytest.raises(sm.ResourceError, match="may have lost lines"):
        await job.across("held", "add app.log 1", meanwhile, 9)
    assert job.numbers == [1, 2]


async def test_a_running_job_needs_no_name_for_a_file_that_it_has_open(job):
    meanwhile = "add app.log 2; mv app.log app.log.1; add app.log 3; sleep 0.02; mv app.log app.log.1; add app.log 4"
    assert await job.across("held", "add app.log 1", meanwhile, 4) == [1, 2, 3, 4]


@pytest.mark.parametrize("path", ["app.log", "app.log*"])
async def test_lines_between_the_copy_and_the_truncation_are_read_once(job, monkeypatch, path):
    monkeypatch.setattr(tracker, "_WATCHING", 60)
    job.input["path"] = path
    job.sh("add app.log 1")
    async with job.running():
        for count, change in enumerate(["cp app.log app.log.1; add app.log 2", ": > app.log; add app.log 3"], 1):
            await job.wrote(count)
            job.sh(change)
        await job.wrote(3)
        await asyncio.sleep(SETTLE)
    job.sh("gzip app.log.1; add app.log 4")
    assert await job.run_until(4, SETTLE) == [1, 2, 3, 4]


@pytest.mark.parametrize("path", ["app.log", "*.log"])
async def test_a_file_that_was_read_to_its_end_may_be_removed(job, path):
    job.input["path"] = path
    job.sh("add app.log 1")
    await job.run_until(1)
    job.sh("rm app.log")
    await job.run_until(1, SETTLE)
    job.sh("add app.log 2")
    assert await job.run_until(2) == [1, 2]


class TestHeldBack:
    """A reader that takes no records holds the input back."""

    MANY = 1000

    def fill(self, path, first):
        append(path, lines({"n": n, "pad": "x" * 2000} for n in range(first, first + self.MANY)))

    async def test_files_that_come_and_go_meanwhile_are_all_read(self, job):
        self.fill(path := job.folder / "app.log", 0)
        async with sm.read(path, format="jsonl", follow=True, memory="8M") as records:
            await anext(records)
            for round in (1, 2, 3):
                job.sh("mv app.log app.log.1; gzip -1f app.log.1")
                self.fill(path, round * self.MANY)
                await asyncio.sleep(SETTLE)
            rest = range(1, 4 * self.MANY)
            assert [(await anext(records))["n"] for _ in rest] == list(rest)

    async def test_a_truncation_is_a_loss(self, job):
        for round in range(4):
            self.fill(path := job.folder / "app.log", round * self.MANY)
        with pytest.raises(sm.ResourceError, match="before its last lines were read"):
            async with sm.read(path, format="jsonl", follow=True, memory="8M") as records:
                await anext(records)
                await asyncio.sleep(SETTLE)
                job.sh(": > app.log; add app.log -1")
                async for record in records:
                    assert record["n"] >= 0


def test_the_daemon_exits_with_4_and_check_says_so_first(tmp_path, cli):
    job = {"merge": {}, "inputs": [{"path": "in.jsonl", "follow": True}], "outputs": [{"path": "out.jsonl"}]}
    append(tmp_path / "in.jsonl", lines([{"n": 1}]))
    with Daemon(tmp_path, job).start() as daemon:
        daemon.until(1)
        daemon.stop()
        (tmp_path / "in.jsonl").write_text(lines([{"n": 2}]))
        cli("check", "job.toml").assert_error(4, "in.jsonl may have lost lines")
        assert daemon.start().wait() == 4
        assert "in.jsonl may have lost lines" in daemon.log


@pytest.mark.parametrize("mode", ["create", "nocreate", "compress", "copytruncate"])
@pytest.mark.parametrize("rotations", [2, 4])
async def test_a_file_that_was_always_empty_may_be_rotated_out_of_reach(job, caplog, mode, rotations):
    """A renamed file is missed. A copy or a compressed file could be the first that was made, so the job only warns."""
    rotator = Rotator(job.folder / "app.log", mode, keep=2)
    await job.run_until(0, SETTLE)
    with rotator.path.open():  # so that no later file gets its inode
        for n in range(rotations):
            job.sh(f"sleep 0.02; add app.log {n}")
            rotate(rotator)
    job.sh(f"add app.log {rotations}")
    is_renamed = mode.endswith("create")
    if is_renamed and rotations > 2:
        with pytest.raises(sm.ResourceError, match="removed unread"):
            await job.run_until(3)
    else:
        assert await job.run_until(3) == [rotations - 2, rotations - 1, rotations]
        assert caplog.text.count("was empty when it was last read") == (not is_renamed)
