"""After a rotation, the first line of a CSV file may be a header or a record."""

import asyncio

import pytest

from tests.connectors.follow.rig import SETTLE

ROTATIONS = {"rename": "mv f.csv f.csv.1", "truncation": "cp f.csv f.csv.1; : > f.csv"}


async def rotated(job, rotation, *pieces, count=1, encoding="utf-8"):
    """The first `count` records of a file that is written in these pieces after a rotation."""
    job.input = {"path": "f.csv", "follow": True, "encoding": encoding}
    (job.folder / "f.csv").write_text("a,b\nx,y\n", encoding)
    async with job.running():
        await job.wrote(1)
        job.sh(ROTATIONS[rotation])
        with (job.folder / "f.csv").open("a", encoding=encoding) as writer:
            for piece in pieces:
                print(piece, end="", file=writer, flush=True)
                await asyncio.sleep(SETTLE / 2)
        await job.wrote(1 + count)
    return [",".join(f"{name}={value}" for name, value in record.items()) for record in job.records[1:]]


@pytest.mark.parametrize("rotation", ROTATIONS)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2,p\n3,q\n", ["a=2,b=p", "a=3,b=q"]),
        ("a,2\n", ["a=a,b=2"]),
        ("a,c\np,q\n", ["a=p,b=None,c=q"]),
        ("p,p\n", ["a=p,b=p"]),
        ("a,\n", ["a=a,b=None"]),
        ("a,b\np,q\n", ["a=p,b=q"]),
        ("b;a\np;q\n", ["a=q,b=p"]),
    ],
)
async def test_a_line_that_fits_is_a_record_unless_half_its_cells_are_names(job, rotation, text, expected):
    assert await rotated(job, rotation, text, count=len(expected)) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("pieces", "expected"), [(("a", ",", "b\np,q\n"), "a=p,b=q"), (("a", ",2\n"), "a=a,b=2")])
async def test_half_a_line_decides_nothing(job, pieces, expected, encoding):
    assert await rotated(job, "truncation", *pieces, encoding=encoding) == [expected]


@pytest.mark.parametrize(("text", "warns"), [("p,q\n", True), ("2,q\n", False)])
async def test_a_record_that_could_be_a_new_header_is_warned_of(job, caplog, text, warns):
    await rotated(job, "rename", text)
    assert ("does not repeat its header" in caplog.text) == warns


async def test_a_job_may_stop_in_the_first_line(job):
    await rotated(job, "rename", "2,", count=0)
    job.sh("echo p >> f.csv")
    async with job.running():
        await job.wrote(2)
    assert job.records[1] == {"a": "2", "b": "p"}
