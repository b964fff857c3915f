"""Formats from another package, found through real entry points."""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given

import streammerge as sm
from streammerge.formats.names import FORMATS
from tests.clock import run_virtually
from tests.daemon.job_rig import records_of
from tests.formats.reading import CUTS, assert_cuts_do_not_matter, read_with_restart
from tests.restarts.rig import Rig

RECORDS = [{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Rome"}]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("toys.py"), site)
    (info := site / "toys-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1.0\n")
    points = "".join(f"{name} = toys:{name.upper()}\n" for name in ("pairs", "lists", "typed"))
    (info / "entry_points.txt").write_text("[streammerge.formats]\n" + points)
    return site


@pytest.fixture(scope="module", autouse=True)
def installed(site):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", f"{site}:{Path(sm.__file__).parent.parent}")
        vars(FORMATS).pop("_installed", None)  # a process looks for entry points only once
        yield
    vars(FORMATS).pop("_installed", None)


def test_a_line_format_through_a_pipe(cli):
    outcome = cli("sort", "-", "-k", "id:int", "--from", "pairs", "--to", "csv", stdin="id=10 a=x\n\nid=9 b=y")
    assert outcome.stdout == "id,a,b\n9,,y\n10,x,\n"


def test_a_format_is_known_by_its_extension_and_is_the_default_for_output(quick_cli, tmp_path):
    (tmp_path / "a.pairs.gz").write_bytes(gzip.compress(b"id=1\nid=2 b=y\n"))
    assert quick_cli("merge", "a.pairs.gz").stdout.startswith("id=1")
    (tmp_path / "a.csv").write_text("id,city\n1,Oslo\n")
    assert quick_cli("merge", "a.csv", "--to", "pairs").stdout == "id=1 city=Oslo\n"


@given(CUTS)
def test_lines_may_be_cut_anywhere(cuts):
    data = b"a=1\r\n\noops\na=\xff\na=2 b=3"
    reading = assert_cuts_do_not_matter(data, "pairs", cuts)
    assert (reading.records, reading.lines, reading.skipped) == ([{"a": "1"}, {"a": "2", "b": "3"}], [1, 5], 1)
    assert [line for line, _ in reading.bad] == [3, 4]
    assert read_with_restart(data, "pairs", max(cuts, default=0) % len(data)) == reading


def test_bad_data_is_reported_with_its_place(quick_cli, tmp_path):
    (tmp_path / "a.pairs").write_text("id=1\noops\n")
    quick_cli("merge", "a.pairs").assert_error(3, "a.pairs, line 2", "no equals sign")
    (tmp_path / "a.csv").write_text("city\nOslo\nNew York\n")
    quick_cli("merge", "a.csv", "-o", "b.pairs").assert_error(3, "a.csv, line 3", "has a space")
    (tmp_path / "a.lists").write_text("something else")
    quick_cli("merge", "a.lists").assert_error(3, "a.lists", "the mark is missing")


def test_a_format_is_refused_in_a_direction_that_it_lacks(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    quick_cli("merge", "a.csv", "--to", "typed").assert_error(2, "not one of", "pairs")
    quick_cli("merge", "a.csv", "-o", "b.typed").assert_error(2, "cannot be written")
    quick_cli("merge", "a.csv", "--from", "table").assert_error(2, "not one of")
    assert not (tmp_path / "b.typed").exists()


@pytest.mark.parametrize("format", [None, "typed"])
async def test_a_binary_format_through_the_library(tmp_path, format):
    await sm.merge_greedy(RECORDS).write(tmp_path / "a.lists")
    assert (tmp_path / "a.lists").read_bytes().startswith(b"TOY\0")
    assert await sm.read(tmp_path / "a.lists", format=format).collect() == RECORDS


def test_help_lists_our_formats_and_loads_no_data_library():
    program = (
        "import sys; from streammerge.cli import main; main.run(['merge', '--help']);"
        "print('loaded:', *{'numpy', 'pyarrow', 'toys'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "parquet," in output and output.endswith("loaded:\n")


@pytest.mark.parametrize("name", ["out.pairs", "out.pairs.gz"])
def test_a_senders_record_that_a_format_refuses_repeats_no_other(tmp_path, name):
    (tmp_path / "a.jsonl").touch()
    outputs = [{"path": name}, {"path": "too.pairs"}]
    job = {"merge": {}, "inputs": [{"name": "a", "connector": "sender", "file": "a.jsonl"}], "outputs": outputs}
    with Rig(tmp_path, job).patched() as rig:
        summary = run_virtually(rig.run(a=[{"v": "x"}, {"v": "y z"}, {"v": "w"}]))
    data = (tmp_path / name).read_bytes()
    assert (gzip.decompress(data) if name.endswith(".gz") else data) == b"v=x\nv=w\n"
    assert [(each["read"], each["rejected"]) for each in summary["inputs"]] == [(2, 1)]
    assert [each["line"] for each in records_of(*tmp_path.rglob("rejects.jsonl"))] == [2]


async def test_infinity_is_not_written_as_null(tmp_path):
    await sm.merge_greedy([{"a": float("inf"), "b": None, "c": [float("-inf")]}]).write(tmp_path / "out.jsonl")
    assert records_of(tmp_path / "out.jsonl") == [{"a": "Infinity", "b": None, "c": ["-Infinity"]}]
