"""The join command."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

MODES = pytest.mark.parametrize("mode", [[], ["--sorted"], ["--lookup"]], ids=["default", "sorted", "lookup"])


@pytest.fixture
def join(quick_cli, files):
    files(a_csv="id,name,qty\n1,pen,2\n2,ink,3\n", b_csv="ID,name,price\n2,Ink,1.50\n3,Cap,007\n")
    return lambda *options, a="a.csv", b="b.csv": quick_cli("join", a, b, "-k", "id", *options)


@MODES
def test_fields_and_summary(join, tmp_path, mode):
    outcome = join("--how", "outer", "--summary", "s.json", *mode)
    assert outcome == (0, "id,name,qty,name_b,price\n1,pen,2,,\n2,ink,3,Ink,1.50\n3,,,Cap,007\n", "")
    summary = json.loads((tmp_path / "s.json").read_text())
    assert ([input["unpaired"] for input in summary["inputs"]], summary["written"]) == ([1, 1], 3)
    assert join("--how", "semi", *mode).stdout == "id,name,qty\n2,ink,3\n"
    assert join("--how", "anti", *mode).stdout == "id,name,qty\n1,pen,2\n"


def test_keys_with_different_names_both_appear_and_share_a_type(quick_cli, files):
    files(a_csv="id\n07\n", b_jsonl='{"to":{"ref":7.0}}\n')
    outcome = quick_cli("join", "a.csv", "b.jsonl", "--key-a", "id:decimal", "--key-b", "to.ref", "--to", "jsonl")
    assert outcome.stdout == '{"id":"07","to":{"ref":7.0}}\n'


def test_chosen_columns(join, files, tmp_path):
    files(b_csv="id,name,price\n2,Ink,1.50\n")
    columns = ["--how", "left", "-c", "in_b.name", "-c", "price", "-c", "total=qty * price", "-c", "n:text=in_a.id"]
    assert join(*columns).stdout == "name,price,total,n\n,,,1\nInk,1.50,4.50,2\n"
    assert join(*columns, "-o", "out.parquet").code == 0
    last = {"name": "Ink", "price": Decimal("1.5"), "total": Decimal("4.5"), "n": "2"}
    assert pq.read_table(tmp_path / "out.parquet").to_pylist()[1] == last
    assert join("-c", "price", "-c", "in_a.*").stdout == "price,id,name,qty\n1.50,2,ink,3\n"


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["-c", "x=in_a.nme"], "name"),
        (["-c", "x=name"], "both inputs"),
        (["-c", "x=uper(in_a.name)"], "upper"),
        (["-c", "x=in_a.name + qty"], "concat"),
        (["-c", "x=" + "(" * 5000 + "1" + ")" * 5000], "nested"),
        (["-c", "qty", "-c", "in_a.*"], "two columns are named qty"),
        (["--rename", "qty=name_b"], "name_b is taken"),
        (["-k", "price"], "not a field of a.csv"),
        (["--key-a", "id", "--key-b", "id"], "-k"),
        (["--sorted", "--lookup"], "cannot be combined"),
        (["--follow"], "--lookup"),
    ],
)
def test_mistakes_are_refused_before_any_output(join, options, phrase):
    outcome = join(*options)
    outcome.assert_error(2, phrase)
    assert outcome.stdout == ""


@MODES
@pytest.mark.parametrize(("first", "place"), [(5, "a.csv, line 7"), (15, "b.csv, line 12")])
def test_the_first_value_that_fails_is_reported_with_its_line(join, files, mode, first, place):
    def table(name, bad):
        return f"id,{name}\n" + "".join(f"{n},{'oops' if n == bad else n}\n" for n in range(20))

    files(a_csv=table("x", first), b_csv=table("y", 10))
    for columns in (["x", "y"], ["y", "x"]):
        outcome = join(*mode, *(f"--column={name}=toInteger({name})" for name in columns))
        outcome.assert_error(3, place, "oops")


@MODES
@pytest.mark.parametrize(("validate", "code"), [("1:1", 3), ("m:1", 3), ("1:m", 0)])
def test_validate(join, files, mode, validate, code):
    files(b_csv="id,v\n,a\n,b\n5,c\n5,d\n")
    outcome = join("--validate", validate, *mode)
    assert outcome.code == code
    assert ("b.csv, line 5: id 5 is repeated; it is first at b.csv, line 4" in outcome.stderr) == bool(code)


@MODES
def test_it_says_when_nothing_paired(join, files, mode):
    files(b_csv="id\n002\n", empty_jsonl="")
    assert "no records paired: a.csv has keys such as 2, and b.csv has keys such as 002" in join(*mode).stderr
    outcome = join("--how", "left", "-c", "qty", "-c", "in_b.price", *mode, b="empty.jsonl")
    assert outcome.stdout == "qty,price\n2,\n3,\n"
    assert "empty.jsonl is empty" in outcome.stderr


def test_sorted_is_checked_to_the_end_of_both(join, files):
    files(b_csv="id\n" + "".join(f"{n}\n" for n in range(9000)) + "7\n")
    join("--sorted", "--memory", "64K").assert_error(3, "b.csv, line 9002", "7 follows 8999")


def test_a_lookup_table_must_fit(join, files):
    files(b_csv="id\n" + "".join(f"{n}\n" for n in range(9000)))
    join("--lookup", "--memory", "64K").assert_error(4, "b.csv", "--memory")


@MODES
def test_late_json_fields_are_kept(join, files, mode):
    early = "".join(f'{{"id":{n}}}\n' for n in range(1500))
    files(a_jsonl=early + '{"id":2000,"x":1,"z":2}\n', b_jsonl=early + '{"id":2000,"y":3,"z":4}\n')
    sides = {"a": "a.jsonl", "b": "b.jsonl"}
    assert join(*mode, **sides).records[-1] == {"id": 2000, "x": 1, "z": 2, "y": 3, "z_b": 4}
    lines = join(*mode, "--to", "csv", **sides).stdout.splitlines()
    assert (lines[0], lines[-1]) == ("id,x,z,y,z_b", "2000,1,2,3,4")
    assert join(*mode, "-c", "sum=x + y", **sides).records[-1] == {"sum": 4}


@pytest.mark.parametrize("columns", [[], ["-c", "in_left.*", "-c", "price"]])
def test_lookup_answers_each_record_of_a_pipe_with_its_late_fields(launch, files, columns):
    files(b_csv="id,price\n1,5\n")
    process = launch("join", "-", "b.csv", "-k", "id", "--lookup", *columns)
    for record in ({"id": 1}, {"id": 1, "late": True}):
        process.stdin.write(json.dumps(record).encode() + b"\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline()) == record | {"price": 5}
    assert process.communicate() == (b"", b"")


@pytest.mark.parametrize("command", ["join", "join --sorted", "join --lookup", "diff", "diff --sorted", "sort"])
@pytest.mark.parametrize("first", [0, 1])
def test_one_writer_can_feed_both_sides(quick_cli, tmp_path, command, first):
    paths = [tmp_path / "p0", tmp_path / "p1"]
    lines = [f"{n},{'x' * 500}\n" for n in range(5000)]  # more than a pipe and the queues behind it hold

    def write():
        with paths[first].open("w") as one, paths[1 - first].open("w") as other:
            for file in (one, other):
                file.writelines(["id,text\n", *lines[:1200]])
                file.flush()
            for file in (one, other):
                file.writelines(lines[1200:])
                file.flush()

    for path in paths:
        os.mkfifo(path)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        outcome = quick_cli(*command.split(), *paths, "-k", "id", "--memory", "4M")
        writing.result()
    assert (outcome.code, outcome.stdout.count("\n")) == (0, 1 + len(lines) * (1 + (command == "sort")))


STEP = '<plan><step className="x.Join"><properties joinType="LEFT" keyA="id" keyB="ID">{}</properties></step></plan>'


def test_a_plan_gives_the_type_keys_and_columns(join, quick_cli, files):
    column = '<columnDefinition name="n" type="string" expression="nvl(in_b.name, in_a.name)"/>'
    files(plan_xml=STEP.format(f"<columnDefinitions>{column}</columnDefinitions>"), none_xml=STEP.format(""))
    command = "join", "a.csv", "b.csv", "--step"
    assert quick_cli(*command, "plan.xml") == (0, "n\npen\nInk\n", "")
    assert quick_cli(*command, "plan.xml", "--how", "inner", "-c", "qty").stdout == "qty\n3\n"
    assert quick_cli(*command, "none.xml") == (0, "", "warning: the list of columns is empty, so nothing is written.\n")


def test_a_record_in_several_rejected_pairs_stops_counting_as_read_once(quick_cli, files, tmp_path):
    files(a_csv="id\n1\n2\n", b_csv="id,n\n1,x\n1,y\n1,z\n2,5\n")
    rejects = "--rejects", "bad.jsonl", "--max-rejects", "9", "--summary", "s.json"
    quick_cli("join", "a.csv", "b.csv", "-k", "id", "--type", "n=int", "-o", "o.parquet", *rejects)
    counts = json.loads((tmp_path / "s.json").read_text())["inputs"][0]
    assert (counts["read"], counts["rejected"]) == (1, 3)
