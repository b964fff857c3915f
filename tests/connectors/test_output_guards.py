"""What an output must not replace, and the names that it must not have."""

import gzip
import random
import sqlite3
from contextlib import closing

import pytest

import streammerge as sm
from tests.brokers.servers import require
from tests.daemon.job_rig import toml

with closing(sqlite3.connect(":memory:")) as connection:
    connection.execute("create table t(x)")
    DATABASE = connection.serialize()
FOREIGN = {
    "database": DATABASE,
    "compressed database": gzip.compress(DATABASE),
    "workbook": b"PK\x03\x04\x14\0",
    "page": b"<!DOCTYPE html>\n<p>",
    "script": b"#!/bin/sh\n",
    "program": b"\x7fELF\x02\x01\x01\0",
    "noise": b"a\n" + random.Random(1).randbytes(2000),
}


@pytest.fixture(autouse=True)
def source(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_file_of_another_kind_is_not_replaced(quick_cli, tmp_path, kind):
    (path := tmp_path / "kept.csv").write_bytes(FOREIGN[kind])
    quick_cli("merge", "a.csv", "-o", path, "--to", "csv").assert_error(2, "kept.csv", "does not write")
    assert path.read_bytes() == FOREIGN[kind]


@pytest.mark.parametrize(
    "command",
    [
        "merge a.csv -o kept0 --to jsonl --state state",
        "merge a.csv -o kept0 --to jsonl --follow --append",
        "merge a.csv --summary kept0",
        "merge a.csv --rejects kept0",
        "merge a.csv --rejects kept0 --state state",
        "split a.csv -n 2 -o kept{n}",
        "merge a.csv -o local://FOLDER/kept0",
        "check job.toml",
        "run job.toml",
    ],
)
def test_by_any_route(quick_cli, tmp_path, command):
    if "://" in command:
        require(module="fsspec")
    (tmp_path / "kept0").write_bytes(DATABASE)
    (tmp_path / "job.toml").write_text(
        toml({"inputs": [{"path": "a.csv"}], "merge": {}, "outputs": [{"path": "kept0"}]})
    )
    for _ in range(2):  # a state that the first try left must not let the second through
        quick_cli(*command.replace("FOLDER", str(tmp_path)).split()).assert_error(2, "is a database")
    assert (tmp_path / "kept0").read_bytes() == DATABASE


async def test_nor_by_the_library(tmp_path):
    (tmp_path / "shop").write_bytes(DATABASE)
    with pytest.raises(sm.UsageError, match="is a database"):
        await sm.merge_greedy([{"id": 1}]).write(tmp_path / "shop")


@pytest.mark.parametrize("name", ["o.csv", "o.json", "o.parquet", "o.arrow", "o.csv.gz", "o.csv.zst", "o.csv.bz2"])
def test_what_we_write_is_replaced(quick_cli, name):
    assert [quick_cli("merge", "a.csv", "-o", name).code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "old", [b"", "é\n".encode("cp1252"), "a\n".encode("utf-16"), b"a\nx\0y\n", gzip.compress(b"a", mtime=0)[:12]]
)
def test_so_is_any_text(quick_cli, tmp_path, old):
    (tmp_path / "o.csv").write_bytes(old)
    assert quick_cli("merge", "a.csv", "-o", "o.csv").code == 0


@pytest.mark.parametrize("name", ["o.html", "o.MD", "o.xls", "o.db", "o.sqlite3", "o.xml.gz"])
def test_an_extension_of_another_format_needs_the_format(quick_cli, name):
    quick_cli("merge", "a.csv", "-o", name).assert_error(2, "--to")
    assert quick_cli("merge", "a.csv", "-o", name, "--to", "csv").code == 0


@pytest.mark.parametrize(
    "command",
    [
        "merge a.csv -o {n}.csv",
        "merge a.csv -o {}.csv",
        "sort a.csv -k id -o {x}/o.csv",
        "split a.csv -n 2 -o {n}{x}.csv",
    ],
)
def test_a_mark_that_means_nothing_is_refused(quick_cli, command):
    quick_cli(*command.split()).assert_error(2, "is not one of its fields")


def test_a_folder_may_have_braces(quick_cli, tmp_path):
    (tmp_path / "{1A2B}").mkdir()
    assert quick_cli("merge", "a.csv", "-o", "{1A2B}/o.csv").code == 0
