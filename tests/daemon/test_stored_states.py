"""A state folder of every format that was ever released opens whole.

`states/N` was made by the release of format N, and is never made anew. `journals` was left by a killed job. It has
records in a journal, in a window and held as the newest of a key, an unsaved tail in its output, a reject and an
Idempotency-Key. `stored_stories` tells of the others.
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.clock import run_virtually
from tests.daemon.job_rig import Daemon, append, records_of
from tests.daemon.stored_stories import STORIES
from tests.restarts.rig import Rig

STATES = Path(__file__).parent / "states"
JOB = {
    "merge": {"key": "n", "window": 2, "duplicates": "last", "label": "from"},
    "inputs": [
        {"name": "json", "connector": "http", "allow_end": True},
        {"name": "csv", "connector": "http", "allow_end": True, "format": "csv"},
    ],
    "outputs": [{"path": "out.csv"}],
}
WHOLE = 'n,v,from\n1,a,json\n2,"b,\nb",csv\n3,1.50,csv\n4,d,csv\n5,e,json\n6,f,csv\n7,g,json\n8,h,csv\n9,i,json\n'


FORMATS = sorted(path.name for path in STATES.iterdir())
in_each_format = pytest.mark.parametrize("format", FORMATS)


def written(path):
    if path.suffix != ".db":
        return path.read_text().split()
    with closing(sqlite3.connect(path)) as database:
        return [",".join(map(str, row)) for row in database.execute("select * from t")]


@in_each_format
def test_a_killed_job_with_journals(tmp_path, format):
    shutil.copytree(STATES / format / "journals", tmp_path, dirs_exist_ok=True)
    with Daemon(tmp_path, {"state": "state", **JOB}) as daemon:
        daemon.start().ready()
        assert daemon.post("json", [{"n": 99}], "first") == 200
        for name in ("json", "csv"):
            daemon.request("POST", f"/inputs/{name}/end")
        assert daemon.wait() == 0
    assert (tmp_path / "out.csv").read_text() == WHOLE
    assert [entry["line"] for entry in records_of(tmp_path / "state" / "rejects.jsonl")] == [5]


def unpack(source, folder):
    """As if the files had stayed where they were: a checkout gives them other paths, inodes and times."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    head, body = (folder / "state/checkpoint").read_text().split("\n", 1)
    for name, (_, time) in json.loads(body)["files"].items():
        os.utime(folder / name, ns=(time, time))
    for name, inode in json.loads((folder / "inodes.json").read_text()).items():
        body = re.sub(rf"\b{inode}\b", str((folder / name).stat().st_ino), body)
    body = body.replace('"/job/', f'"{folder}/')
    (folder / "state/checkpoint").write_text(f"{head[:-64]}{hashlib.sha256(body.encode()).hexdigest()}\n{body}")


@pytest.mark.parametrize("again", [False, True], ids=["at once", "after one more stop"])
@pytest.mark.parametrize(("format", "name"), [(f, n) for f in FORMATS for n in STORIES if STORIES[n].since <= int(f)])
def test_what_each_operator_held(tmp_path, format, name, again):
    story = STORIES[name]
    unpack(STATES / format / name, tmp_path)
    with Rig(tmp_path, {"state": "state", **story.job}).patched() as rig:
        if again:
            run_virtually(rig.run())
        for path, text in story.after.items():
            append(tmp_path / path, text)
        assert isinstance(run_virtually(rig.run()), dict), rig.outcome
    assert [line for path in sorted(tmp_path.glob("out*")) for line in written(path)] == story.whole.split()
    assert len(records_of(tmp_path / "rejects")) == (name == "files")


@pytest.mark.parametrize("rotation", ["mv a.csv a.csv.1; gzip a.csv.1", "cp a.csv a.csv.1"])
@in_each_format
def test_a_followed_file_may_have_been_rotated_since(tmp_path, format, rotation):
    story = STORIES["sequence"]
    unpack(STATES / format / "sequence", tmp_path)
    append(tmp_path / "a.csv", story.after["a.csv"])
    subprocess.run(f"{rotation}; echo n,v > a.csv", shell=True, cwd=tmp_path, check=True)
    with Rig(tmp_path, {"state": "state", **story.job}).patched() as rig:
        assert isinstance(run_virtually(rig.run()), dict), rig.outcome
    assert (tmp_path / "out.csv").read_text().split() == story.whole.split()


@in_each_format
def test_a_lookup_remembers_what_has_paired(tmp_path, cli, format):
    unpack(STATES / format / "lookup", tmp_path)
    assert cli("run", "job.toml", stdin='{"n":1}\n').code == 0
    assert (tmp_path / "out.csv").read_text().split() == ["n,w", "2,q", "1,p", "3,r"]
