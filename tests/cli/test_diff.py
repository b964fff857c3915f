"""The diff command."""

import json
import os
import pty
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

OLD = "id,name,price\n3,cap,3\n1,pen,1.50\n2,ink,2\n"
NEW = "id,name,price\n4,pad,4\n2,ink,2.5\n1,pen,1.50\n"
DIFF = "id,name,price,flag\n1,pen,1.50,identical\n2,ink,2.5,changed\n3,cap,3,deleted\n4,pad,4,new\n"


@pytest.fixture
def diff(quick_cli, files):
    files(old_csv=OLD, new_csv=NEW)
    return lambda *options, old="old.csv", new="new.csv": quick_cli("diff", old, new, "-k", "id", *options)


def test_flags_and_summary(diff, tmp_path):
    assert diff("--summary", "s.json") == (0, DIFF, "")
    summary = json.loads((tmp_path / "s.json").read_text())
    assert summary["flags"] == {"new": 1, "deleted": 1, "changed": 1, "identical": 1}
    assert [input["read"] for input in summary["inputs"]] == [3, 3]


def test_the_exit_code_counts_what_only_hides(diff):
    assert diff("--exit-code", "--only", "identical").code == 1
    assert diff("--exit-code", new="old.csv").code == 0


def test_changes_come_before_the_flag(diff):
    assert diff("--changes", "what", "--flag-field", "is", "--only", "new,changed", "--to", "jsonl").stdout == (
        '{"id":2,"name":"ink","price":2.5,"what":{"price":{"from":2,"to":2.5}},"is":"changed"}\n'
        '{"id":4,"name":"pad","price":4,"what":null,"is":"new"}\n'
    )


def side(folder, name, value):
    """A file of one record. Text is a CSV cell, bytes are JSON, and an Arrow array is Parquet."""
    path = folder / f"{name}.{'csv' if isinstance(value, str) else 'jsonl' if isinstance(value, bytes) else 'parquet'}"
    if isinstance(value, pa.Array):
        pq.write_table(pa.table({"id": [1], "v": value}), path)
    else:
        path.write_bytes(b'{"id":1,"v":%b}\n' % value if isinstance(value, bytes) else f"id,v\n1,{value}\n".encode())
    return path


@pytest.mark.parametrize(
    ("old", "new", "options", "same"),
    [
        ("1.5", "1.50", "", False),
        ("1.5", "1.50", "--type v=decimal", True),
        ("n/a", "n/a", "--type v=decimal", True),
        ("n/a", "", "--type v=decimal", True),
        ("NA", "", "", False),
        ("\\N", "", "", True),
        ("\\N", "", "--null NA", False),
        ("12", "12.0", "", True),
        ("TRUE", "true", "", True),
        ("1.2345E+03", "1234.50", "", True),
        ('"1,234.50"', '"1 234,5"', "", True),
        ("7", "007", "", False),
        ("20240131", "2024-01-31", "", False),
        ("31.01.2024 13:05", '"Jan 31, 2024 1:05 PM"', "", True),
        ("2024-01-31", "2024/01/31 12:00 AM", "", True),
        ("(12.50)", "-$12.5", "--type v=decimal(.)", True),
        ("1704067200000", "01704067200000", "--type v=datetime(epoch-ms)", True),
        ("a ", "A", "--trim", False),
        ("a ", "A", "--trim --ignore-case", True),
        ("\u00e9", "e\u0301", "", False),
        ("\u00e9", "e\u0301", "--normalize", True),
        ("9007199254740993", pa.array([2.0**53]), "", False),
        ("", "", "", True),
        ("2024-01-01T01:00+01:00", "2024-01-01T00:00Z", "--type v=datetime", True),
        ("1/2/2024", "01/02/2024", "--type v=date(%d/%m/%Y)", True),
        ("1.00", "1.01", "--tolerance v=0.01", True),
        ("1.00", "1.0100000000000000000000000000001", "--tolerance v=0.01", False),
        ("0", "", "--tolerance v=1", False),
        ("1", "1e999999999", "--tolerance v=1", False),
        ('"1,00"', '"1,01"', "--tolerance v=0.01 --type v=decimal(,)", True),
        ("a", "b", "--ignore V", True),
        ("a", "b", "--compare id", True),
        (b"1.0", b"1", "", True),
        (b"1" + b"0" * 30, b"1" + b"0" * 29 + b"1", "", False),
        (b'"1"', b"1", "", False),
        (b"true", b"1", "", False),
        (b'""', b"null", "", False),
        (b'{"a":1,"b":[2]}', b'{"b": [2.0], "a": 1}', "", True),
        (b'"\\u00e9"', '"é"'.encode(), "", True),
        ("1.50", b"1.5", "", True),
        ("007", b"7", "", False),
        ("", b'""', "", True),
        ('"[1, 2]"', b"[1,2]", "", True),
        ("1.50", pa.array([1.5]), "", True),
        ("2024-01-01 00:00", pa.array([1704067200], pa.timestamp("s")), "", True),
        (pa.array([Decimal("1.50")]), pa.array([Decimal("1.5")]), "", True),
        (pa.array([float("nan")]), pa.array([float("nan")]), "", True),
        (pa.array([""]), pa.array([None], pa.string()), "", False),
        (pa.array(["[1, 2]"]), pa.array(["[1,2]"]), "", False),
        (pa.array([[1, 2]]), b"[1, 2]", "", True),
    ],
)
def test_what_counts_as_a_change(diff, tmp_path, old, new, options, same):
    for sides in ((old, new), (new, old)):
        paths = {name: side(tmp_path, name, value) for name, value in zip(("old", "new"), sides, strict=True)}
        (record,) = diff("--to", "jsonl", *options.split(), **paths).records
        assert record["flag"] == ("identical" if same else "changed")


def test_a_field_on_one_side_is_null_on_the_other(diff, files):
    files(new_csv="id,name,price,tax\n1,pen,1.50,\n2,ink,2,9\n")
    outcome = diff("--only", "changed,deleted")
    assert outcome.stdout == "id,name,price,tax,flag\n2,ink,2,9,changed\n3,cap,3,,deleted\n"
    assert outcome.stderr.count("tax") == 1
    assert diff("--layout", "common", "--only", "changed") == (0, "id,name,price,flag\n", "")
    diff("--layout", "strict").assert_error(3, "adds tax")


def test_kept_layouts_are_compared_by_their_shared_names(diff, files):
    files(old_csv="id,Name\n1,a\n2,b\n3,c\n", new_csv="NAME,ID\na,1\nx,2\n")
    assert diff("--layout", "keep", "--to", "jsonl", "--changes", "c").records == [
        {"NAME": "a", "ID": 1, "c": None, "flag": "identical"},
        {"NAME": "x", "ID": 2, "c": {"Name": {"from": "b", "to": "x"}}, "flag": "changed"},
        {"id": 3, "Name": "c", "c": None, "flag": "deleted"},
    ]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_late_json_field_is_compared_and_can_be_named(diff, files, format):
    early = "".join(f'{{"id":{n}}}\n' for n in range(1500))
    files(old_jsonl=early + '{"id":2000,"late":1}\n', new_jsonl=early + '{"id":2000,"late":2}\n')

    def changed(*options):
        outcome = diff("--only", "changed", "--to", format, *options, old="old.jsonl", new="new.jsonl")
        assert outcome.code == 0, outcome.stderr
        return outcome.stdout.splitlines()[format == "csv" :]

    line = "2000,2,changed" if format == "csv" else '{"id":2000,"late":2,"flag":"changed"}'
    assert changed() == changed("--compare", "late") == [line]
    assert changed("--ignore", "late") == changed("--tolerance", "late=1") == []


@pytest.mark.parametrize("order", [[], ["--sorted"]])
def test_a_repeated_key_gives_both_lines(diff, files, order):
    files(old_csv="ID\n1\n", new_csv="ID\n1\n2\n2\n")
    diff(*order).assert_error(3, "new.csv, line 4: id 2 is repeated", "new.csv, line 3", "--duplicates")


def test_sorted_is_checked(diff):
    diff("--sorted", new="old.csv").assert_error(3, "old.csv, line 3", "1 follows 3", "Without --sorted")


@pytest.mark.parametrize(("limit", "code"), [("0", 3), ("1", 0), ("33%", 3), ("33.4%", 0)])
def test_too_many_deletions_leave_the_output_alone(diff, files, tmp_path, limit, code):
    files(out_csv="before")
    assert diff("--max-deleted", limit, "-o", "out.csv").code == code
    assert (tmp_path / "out.csv").read_text() == ("before" if code else DIFF)


def test_a_zero_byte_export_is_refused(diff, files):
    files(zero_csv="", header_csv="id,name,price\n", array_json="[]")
    assert diff(new="zero.csv").stdout == ""
    diff(new="zero.csv").assert_error(3, "zero.csv", "--allow-empty")
    for outcome in (diff("--allow-empty", new="zero.csv"), diff(new="header.csv"), diff(new="array.json")):
        assert outcome.stdout.count("deleted") == 3
    assert diff("--allow-empty", old="zero.csv").stdout.count("new") == 3


def test_a_pipe_that_ends_empty_is_refused_too(launch, files):
    files(old_csv="1\n2\n")
    process = launch("diff", "old.csv", "-", "-k", "id", "--names", "id", "--sorted")
    assert process.stdout.readline() == b"id,flag\n"
    assert b"--allow-empty" in process.communicate()[1]
    assert process.returncode == 3


def test_a_bad_record_is_not_rejected_unasked(diff, files):
    files(new_csv=NEW + "5\n")
    diff("--rejects", "r.jsonl").assert_error(3, "line 5", "--max-rejects")
    assert diff("--rejects", "r.jsonl", "--max-rejects", "1").stdout == DIFF


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--ignore nam", "name"),
        ("--compare prise", "price"),
        ("--compare name --ignore price", "cannot be combined"),
        ("--compare name --tolerance price=1", "not compared"),
        ("--type name=date --tolerance name=1", "not a number"),
        ("--flag-field Name", "--flag-field"),
        ("--changes price", "--changes"),
        ("--only old", "deleted"),
        ("--layout keep", "JSON"),
    ],
)
def test_mistakes_are_refused_before_any_output(diff, options, phrase):
    outcome = diff(*options.split())
    outcome.assert_error(2, phrase)
    assert outcome.stdout == ""


@pytest.mark.parametrize("key", ["n", "t:text,n", "in.n"])
def test_integers_match_decimals(quick_cli, files, key):
    files(a_jsonl='{"t":"x","n":12,"in":{"n":12}}\n', b_jsonl='{"t":"x","n":12.0,"in":{"n":12.0}}\n')
    assert quick_cli("diff", "a.jsonl", "b.jsonl", "-k", key, "--exit-code").code == 0
    assert quick_cli("diff", "a.jsonl", "b.jsonl", "-k", f"{key}:decimal", "--exit-code").code == 0


def test_a_glob_is_one_side_and_parquet_holds_the_result(diff, files, tmp_path):
    files(p1_csv="id,name,price\n4,pad,4\n", p2_csv="price,name,id\n2.5,ink,2\n1.50,pen,1\n")
    assert diff(new="p?.csv").stdout == DIFF
    assert diff("-o", "out.parquet", new="p?.csv").code == 0
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.to_pylist()[1] == {"id": 2, "name": "ink", "price": Decimal("2.5"), "flag": "changed"}


def test_a_terminal_shows_flags_and_changed_cells_in_colour(diff, launch):
    screen, device = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    launch("diff", "old.csv", "new.csv", "-k", "id", "--to", "table", stdout=device, env=environment)
    os.close(device)
    shown = b""
    with open(screen, "rb", buffering=0) as terminal, suppress(OSError):  # the command has closed its end
        while chunk := terminal.read(4096):
            shown += chunk
    _, _, _, changed, deleted, new = shown.decode().splitlines()
    assert changed.split() == ["2", "ink", "\x1b[1;33m2.5\x1b[0m", "\x1b[33mchanged\x1b[0m"]
    assert "\x1b[31mcap" in deleted and "\x1b[32mnew" in new
    assert "\x1b" not in diff("--to", "table").stdout


@pytest.mark.parametrize("dropped", ["pay,user.pw", "pay,user"])
def test_what_is_dropped_is_not_among_the_changes(quick_cli, files, dropped):
    files(
        a_jsonl='{"id":1,"pay":7777,"n":1,"user":{"pw":"7777"}}\n{"id":2,"user":null}\n',
        b_jsonl='{"id":1,"pay":8888,"n":2,"user":{"pw":"8888"}}\n{"id":2,"user":{"pw":"8888","x":1}}\n',
    )
    outcome = quick_cli("diff", "a.jsonl", "b.jsonl", "-k", "id", "--changes", "what", "--drop", dropped)
    assert "7777" not in outcome.stdout and "8888" not in outcome.stdout
    assert outcome.records[0]["what"] == {"n": {"from": 1, "to": 2}}


def test_a_tolerance_needs_numbers_that_can_be_read(quick_cli, files):
    files(a_csv="id,v\n1,5\n2,6\n3,(100.00)\n", b_csv="id,v\n1,5\n2,6\n3,(100.01)\n")
    words = "diff", "a.csv", "b.csv", "-k", "id", "--tolerance", "v=0.01", "--exit-code"
    quick_cli(*words).assert_error(2, "(100.00)", "v=decimal(.)")
    assert quick_cli(*words, "--type", "v=decimal(.)").code == 0


def test_a_workbook_gets_the_values_of_two_notations(quick_cli, files):
    files(a_csv="id;v\n1;1 000,50\n2;12,50\n", b_csv='id,v\n3,"2,000.25"\n')
    quick_cli("diff", "a.csv", "b.csv", "-k", "id", "-o", "o.xlsx")
    assert [each["v"] for each in quick_cli("merge", "o.xlsx", "--to", "jsonl").records] == [1000.5, 12.5, 2000.25]


def test_a_field_whose_name_goes_on_from_a_dropped_one_keeps_its_changes(quick_cli, files):
    files(a_csv="id,pay,pay.cur\n1,1,EUR\n", b_csv="id,pay,pay.cur\n1,2,USD\n")
    (record,) = quick_cli(
        "diff", "a.csv", "b.csv", "-k", "id", "--changes", "c", "--drop", "pay", "--to", "jsonl"
    ).records
    assert list(record["c"]) == ["pay.cur"]


def test_a_workbook_takes_odd_names_and_numbers(quick_cli, tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        for name in ("v\udcff", "c\ufffe"):
            (tmp_path / side / f"{name}.jsonl").write_text('{"v":1e999999999999999999999}\n')
    assert quick_cli("diff", "a", "b", "-o", "o.xlsx").code == 0
    assert quick_cli("merge", "o.xlsx#c_", "-c", "v").stdout.split() == ["v", "1e999999999999999999999"]
