"""The recipes that do not end or need a server, taken from their page. `test_docs.py` runs the others."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from tests.brokers.conftest import kafka  # noqa: F401
from tests.brokers.servers import require
from tests.daemon.job_rig import Daemon, append, eventually
from tests.test_docs import BLOCK, ROOT


def blocks(heading, kind):
    guides = "".join((ROOT / "docs/guides" / name).read_text() for name in ("logs.md", "recipes.md"))
    section = guides.split(f"# {heading}")[1].split("\n## ")[0]
    return [match[2] for match in BLOCK.finditer(section) if match[1] == kind]


def command_in(folder, line):
    program, *arguments = shlex.split(line)
    assert program == "streammerge"
    return Daemon(folder, arguments=arguments)


@pytest.fixture
def folder(tmp_path):
    left_by_a_reader = shutil.ignore_patterns("*.state", "priced.jsonl")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=left_by_a_reader)
    return tmp_path


def test_a_live_timeline(folder):
    (line,), (once,) = blocks("A timeline", "sh"), blocks("A timeline", "console")
    expected, screen = once.partition("\n")[2], folder / "screen"
    entry = "2024-03-01 09:21:00.000 ERROR disk full\n  at write()\n"
    with screen.open("w") as stdout, command_in(folder, line) as merge:
        merge.start(stdout=stdout)
        eventually(lambda: screen.read_text().count("\n") >= expected.count("\n"))
        append(folder / "examples/db.log", entry)
        eventually(lambda: "write()" in screen.read_text())
        merge.stop()
    assert screen.read_text() == f"{expected}examples/db.log: {entry}"


def test_enriching_posted_orders(folder):
    require(program="curl")
    (line, post), (expected,) = blocks("Enrich", "sh"), blocks("Enrich", "jsonl")
    with command_in(folder, line) as daemon:
        environment = os.environ | {"PORT": str(daemon.port), "no_proxy": "*"}
        daemon.start(env=environment).ready()
        subprocess.run(["bash", "-c", post], env=environment, check=True, capture_output=True)
        daemon.until(expected.count("\n"), "examples/priced.jsonl")
        daemon.stop()
    assert (folder / "examples/priced.jsonl").read_text() == expected


def test_partitions_by_time(kafka, tmp_path):  # noqa: F811
    (job,) = blocks("Merge a topic", "toml")
    (tmp_path / "job.toml").write_text(job)
    kafka.delete("events")
    kafka.create("events", partitions=3)  # the third stays quiet
    for partition, seconds in enumerate([("01.3", "01.0", "04.0"), ("00.5", "02.0", "03.0")]):
        kafka.publish("events", [json.dumps({"time": f"2024-03-01T09:00:{s}"}).encode() for s in seconds], partition)
    with Daemon(tmp_path) as daemon:
        records = daemon.start(env=os.environ | {"KAFKA_BROKERS": kafka.address}).until(6, "timeline.jsonl")
        daemon.stop()
    assert [record["time"][-4:] for record in records] == ["00.5", "01.0", "01.3", "02.0", "03.0", "04.0"]
    assert [record["partition"] for record in records] == [f"events[{index}]" for index in (1, 0, 0, 1, 1, 0)]
