"""Which files are the same file, and which are two."""

import asyncio
import shutil
from itertools import product

import pytest

from streammerge.connectors.follow import contents, listing, survey
from tests.connectors.follow.rig import SETTLE, Job
from tests.daemon.job_rig import append

ROTATE = "mv app.log app.log.1"
COPY = "cp app.log app.log.1; : > app.log"
# What is there first, what then happens, and the numbers that come of it.
CHANGES = {
    "a longer copy takes the name": ("add app.log 1 2", "cp app.log .new; add .new 3; mv .new app.log", [1, 2, 3]),
    "the next file begins alike": ("add app.log 1", f"{ROTATE}; add app.log 1 2", [1, 1, 2]),
    "the next file begins alike, and may get the inode": (
        "add app.log 1",
        f"add app.log 2; {ROTATE}; gzip app.log.1; add app.log 1 3",
        [1, 2, 1, 3],
    ),
    "the truncated file begins alike": ("add app.log 1", f"add app.log 2; {COPY}; add app.log 1 3", [1, 2, 1, 3]),
    "every file is the same": (
        "add app.log 1",
        "mv app.log app.log.2; gzip app.log.2; add app.log.1 1; add app.log 1",
        [1, 1, 1],
    ),
    "a copy is not truncated": ("add app.log 1", "cp app.log app.log.1; add app.log 2", [1, 2]),
    "a copy of the next file is not truncated": (
        "add app.log 1",
        "mv app.log app.log.2; add app.log 2 3; sleep 0.02; cp app.log app.log.1",
        [1, 2, 3],
    ),
    "a copy that keeps its time is not truncated": (
        "add app.log 1",
        "cp app.log app.log.2; : > app.log; add app.log 2 3; sleep 0.02; cp -p app.log app.log.1",
        [1, 2, 3],
    ),
    "the file begins alike after a second truncation": (
        "add app.log 1",
        f"sleep 0.02; cp app.log app.log.2; : > app.log; add app.log 2; {COPY}; add app.log 1 3",
        [1, 2, 1, 3],
    ),
    "compression has not finished": (
        "add app.log 1",
        f"add app.log 2; {ROTATE}; gzip -c app.log.1 | head -c 20 > app.log.1.gz; add app.log 3",
        [1, 2, 3],
    ),
    "it is compressed under its own name": ("add app.log 1", "add app.log 2; gzip app.log; add app.log 3", [1, 2, 3]),
    "it is compressed by xz": ("add app.log 1", f"add app.log 2; {ROTATE}; xz app.log.1; add app.log 3", [1, 2, 3]),
    "it gets a name that is no rotation": ("add app.log 1", "add app.log 2; mv app.log old; add app.log 3", [1, 2, 3]),
    "the number stands before the extension": (
        "add app.log 1",
        "mv app.log app.2.log; add app.1.log 2; add app.log 3",
        [1, 2, 3],
    ),
    "the numbers count up": (
        "add app.log 1",
        f"{ROTATE}; sleep 0.02; add app.log.2 2; sleep 0.02; add app.log.3 3; add app.log 4",
        [1, 2, 3, 4],
    ),
    "the writer does not append": (
        "add app.log 1",
        f"{COPY}; truncate -s 8 app.log; add app.log 2; mv app.log.1 app.log.2; {COPY}; gzip app.log.1;"
        "truncate -s 16 app.log; add app.log 3",
        [1, 2, 3],
    ),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_each_line_is_read_once(tmp_path, change):
    """The four jobs run at once, since they mostly wait."""
    before, meanwhile, expected = CHANGES[change]
    ways = list(product(["app.log", "app*.log*"], ["held", "down"]))
    jobs = [Job(tmp_path / str(number), path) for number, (path, _) in enumerate(ways)]
    runs = (job.across(away, before, meanwhile, len(expected)) for job, (_, away) in zip(jobs, ways, strict=True))
    assert dict(zip(ways, await asyncio.gather(*runs), strict=True)) == dict.fromkeys(ways, expected)


@pytest.mark.parametrize("sibling", ["app-2.log", "app.2.log", "app.1.log"])
async def test_a_sibling_is_not_a_rotation(job, sibling):
    meanwhile = f"sleep 0.02; add {sibling} 7; {ROTATE}; sleep 0.02; add app.log 2"
    assert await job.across("down", "add app.log 1", meanwhile, 2) == [1, 2]


async def test_dates_give_the_order_when_compression_has_changed_the_times(job):
    job.sh("touch app.log")
    async with job.running():
        await asyncio.sleep(SETTLE)
        job.sh("mv app.log app.log-20310101; add app.log 1")
        await job.wrote(1)
    job.sh("mv app.log app.log-20310102; add app.log-20310103 2; add app.log-20310104 3; add app.log 4; sleep 0.02")
    job.sh("for day in 1 3; do gzip app.log-2031010$day; touch app.log-2031010$day.gz; done")
    assert await job.run_until(4) == [1, 2, 3, 4]


async def test_a_copy_that_has_only_begun_is_not_a_file_of_its_own(job, monkeypatch):
    job.sh("add app.log 1")
    await job.run_until(1)
    monkeypatch.setattr(survey, "LINGER", 60)
    job.sh("cp app.log app.log.2; : > app.log; add app.log 2; touch app.log.1")
    async with job.running():
        await asyncio.sleep(SETTLE)
        job.sh("cat app.log >> app.log.1")
        await asyncio.sleep(SETTLE)
        job.sh(": > app.log; add app.log 3")
        await job.wrote(3)
    assert job.numbers == [1, 2, 3]


async def test_a_copy_of_the_next_file_holds_its_lines_once_that_is_truncated(job):
    meanwhile = "mv app.log app.log.2; add app.log 2 3; sleep 0.02; cp app.log app.log.1"
    assert await job.across("down", "add app.log 1", meanwhile, 3) == [1, 2, 3]
    job.sh(": > app.log; add app.log 4")
    assert await job.run_until(4, SETTLE) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("meanwhile", "expected", "warning"),
    [
        (f"{COPY}; add app.log 1 2", [1, 2], "taken for a copy"),
        ("mv app.log app.log.2; add app.log.1 2; sleep 0.02; add app.log 2 3", [1, 2, 2, 3], "Both are read"),
    ],
)
async def test_a_file_that_may_or_may_not_be_a_copy_is_warned_of(job, caplog, meanwhile, expected, warning):
    assert await job.across("down", "add app.log 1", meanwhile, len(expected)) == expected
    assert caplog.text.count(warning) == 1


async def test_what_was_rotated_before_the_first_start_is_never_read(job):
    job.sh("add app.log.2 8; gzip app.log.2; add app.log.1 9; add app.log 1")
    assert await job.run_until(1) == [1]
    job.sh(f"mv app.log.2.gz app.log.3.gz; gzip app.log.1; mv app.log.1.gz app.log.2.gz; {COPY}; add app.log 2")
    assert await job.run_until(2, SETTLE) == [1, 2]


@pytest.mark.parametrize("path", ["app.log", "app.log*"])
async def test_a_copy_of_the_folder_goes_on_where_the_original_was(job, tmp_path, path):
    job.input["path"] = path
    await job.across("held", "add app.log 1", f"{ROTATE}; add app.log 2", 2)
    job.sh("add app.log 3; mv app.log.1 app.log.4; mv app.log app.log.3; add app.log.2 4; add app.log.1 5")
    job.sh("add app.log 6")
    job.folder = shutil.copytree(job.folder, tmp_path / "copy")
    job.sh("for name in app.log*; do touch $name; sleep 0.01; done")  # times are now in the wrong order
    assert await job.run_until(6, SETTLE) == [1, 2, 3, 4, 5, 6]


async def test_two_volumes_may_use_one_inode_number(job, monkeypatch):
    """No test can mount a volume, so each file is made to look as if it were the first on its own."""

    class Status:
        def __init__(self, real):
            self._real, self.st_ino, self.st_dev = real, 12, real.st_ino

        def __getattr__(self, name):
            return getattr(self._real, name)

    file_at, status = listing.File.__init__, contents.Contents.status
    monkeypatch.setattr(listing.File, "__init__", lambda self, path, st, *a: file_at(self, path, Status(st), *a))
    monkeypatch.setattr(contents.Contents, "status", lambda self: Status(status(self)))
    job.input["path"] = "*/app.log"
    job.sh("mkdir a b; add a/app.log 1; add b/app.log 1")
    assert await job.run_until(2) == [1, 1]
    job.sh("add a/app.log 2; add b/app.log 3")
    assert sorted(await job.run_until(4, SETTLE)) == [1, 1, 2, 3]


async def test_files_of_a_glob_with_the_same_lines_are_two(job):
    job.input["path"] = "*.log"
    assert await job.across("held", "add app.log 1", "cp app.log b.log; cp app.log app-2.log", 3) == [1, 1, 1]


@pytest.mark.parametrize("path", ["app.log", "app.log*"])
async def test_a_writer_that_comes_back_to_a_rotated_file_is_heard(job, path):
    job.input["path"] = path
    await job.across("held", "add app.log 1", f"{ROTATE}; add app.log 2", 2)
    job.sh("add app.log.1 3")
    async with job.running():
        await job.wrote(3)
        await asyncio.sleep(SETTLE)
        job.sh("add app.log.1 4")
        await job.wrote(4)
    assert job.numbers == [1, 2, 3, 4]


@pytest.mark.parametrize("away", ["held", "down"])
async def test_a_link_may_be_pointed_at_another_folder(job, away):
    meanwhile = "add a/0.log 2; mv a/0.log a/0.log.1; add a/0.log 3; sleep 0.02; add b/1.log 4; ln -sf b/1.log app.log"
    before = "mkdir a b; ln -s a/0.log app.log; add app.log 1"
    assert await job.across(away, before, meanwhile, 4) == [1, 2, 3, 4]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_header_is_known_to_the_rest_of_its_file_wherever_that_is(job, encoding):
    job.input = {"path": "f.csv", "follow": True, "encoding": encoding}
    with (job.folder / "f.csv").open("w", encoding=encoding, buffering=1) as writer:
        writer.write("n\n1\n")
        assert await job.run_until(1) == [1]
        writer.write("2\n")
    job.sh("cp f.csv f.csv.1; gzip f.csv.1")
    (job.folder / "f.csv").write_text("n\n3\n", encoding)
    assert await job.run_until(3) == [1, 2, 3]


@pytest.mark.parametrize("header", ["", "n;v\\n"])
async def test_a_csv_writer_need_not_know_of_a_truncation(job, header):
    job.input = {"path": "f.csv", "follow": True}
    job.sh("printf 'n;v\\n1;a\\n' > f.csv")
    await job.run_until(1)
    job.sh("cp f.csv f.csv.1; : > f.csv")
    await job.run_until(1, SETTLE)
    job.sh(f"printf '{header}2;2\\n' >> f.csv; mv f.csv.1 f.csv.2; cp f.csv f.csv.1; printf '{header}3;c\\n' > f.csv")
    assert await job.run_until(3) == [1, 2, 3]
    job.sh("printf '4;d\\n' >> f.csv")
    assert await job.run_until(4) == [1, 2, 3, 4]


async def test_a_job_stopped_in_a_large_compressed_file_goes_on_in_it(job):
    job.sh("add app.log 0")
    await job.run_until(1)
    append(job.folder / "app.log", "".join(f'{{"n":{n},"pad":"{"x" * 2000}"}}\n' for n in range(1, 5000)))
    job.sh(f"{ROTATE}; gzip -1 app.log.1; add app.log 5000")
    await job.run_until(2)
    job.sh(f"mv app.log.1.gz app.log.2.gz; {ROTATE}; add app.log 5001")
    assert await job.run_until(5002) == list(range(5002))
