"""Options for one input."""

import pytest


@pytest.fixture(autouse=True)
def exports(tmp_path):
    (tmp_path / "old.csv").write_bytes("Staff\n\nid;name\n1;Zoë\n".encode("cp1252"))
    (tmp_path / "new.csv").write_text("id,name\n1,Zoë\n")


OWN = "--encoding", "cp1252", "--skip-rows=2"
BOTH = "id,name\n1,Zoë\n1,Zoë\n"


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("merge -k id", BOTH),
        ("sort -k id", BOTH),
        ("diff -k id", "id,name,flag\n1,Zoë,identical\n"),
        ("join -k id,name", "id,name\n1,Zoë\n"),
    ],
)
def test_only_that_input_gets_them(quick_cli, command, result):
    name, *others = command.split()
    assert quick_cli(name, "old.csv", "--for", "old.csv", *OWN, *others, "new.csv") == (0, result, "")


def test_split_and_inspect_take_them(quick_cli, tmp_path):
    assert quick_cli("split", "old.csv", "--for=old.csv", *OWN, "-o", "part.csv").code == 0
    assert (tmp_path / "part.csv").read_text() == "id,name\n1,Zoë\n"
    found = quick_cli("inspect", "old.csv", "new.csv", "--for", "old.csv", *OWN, "--type", "id=text", "--to", "jsonl")
    assert found.records[0]["inputs"] == {"old.csv": "text", "new.csv": "int"}


def test_shared_options_hold_until_an_input_has_its_own(quick_cli):
    outcome = quick_cli(
        "sort", "-k", "id", "old.csv", "new.csv", *OWN, "--for", "new.csv", "--encoding", "utf-8", "--skip-rows", "0"
    )
    assert outcome.stdout == BOTH


def test_tables_add_up_and_a_shared_entry_needs_only_one_input(quick_cli, files):
    files(a_csv="x,y\n1,2\n", b_csv="p,q\n3,4\n")
    shared, own = (
        ["--rename", "x=k", "--rename", "q=v"],
        ["--for", "a.csv", "--rename", "y=v", "--for", "b.csv", "--rename", "p=k"],
    )
    assert quick_cli("sort", "-k", "k", "a.csv", "b.csv", *shared, *own) == (0, "k,v\n1,2\n3,4\n", "")
    quick_cli("merge", "a.csv", "b.csv", "--for", "a.csv", "--type", "p=int").assert_error(2, "no field p")


@pytest.mark.parametrize(
    ("inputs", "target"),
    [
        (["old.csv", "new.csv"], "./old.csv"),
        (["old.csv", "new.csv"], "o*.csv"),
        (["o*.csv", "new.csv"], "o*.csv"),
        (["*.csv"], "old.csv"),
    ],
)
def test_an_input_is_named_by_its_path_or_a_glob(quick_cli, inputs, target):
    assert quick_cli("sort", "-k", "id", *inputs, "--for", target, *OWN).stdout == BOTH


@pytest.mark.parametrize("target", ["-", "stdin"])
def test_standard_input_has_them_too(cli, target):
    assert (
        cli("sort", "-k", "id", "-", "new.csv", "--for", target, "--names", "id,name", stdin="1,Zoë\n").stdout == BOTH
    )


@pytest.mark.parametrize(
    ("words", "phrases"),
    [
        (["--for", "odl.csv", *OWN], ["odl.csv is not one of the inputs", "Did you mean old.csv"]),
        ([*OWN, "--for", "old.csv"], ["no input option follows"]),
        (["--for"], ["--for"]),
        (["--for", "old.csv", "--encoding"], ["--encoding"]),
        (["--for", "old.csv", "--skip-rows", "x"], ["--skip-rows cannot be x"]),
    ],
)
def test_mistakes(quick_cli, words, phrases):
    quick_cli("merge", "old.csv", "new.csv", *words).assert_error(2, *phrases)


def test_a_state_rests_on_the_options_of_one_file_of_a_glob(quick_cli):
    command = "merge", "*.csv", "-o", "out.jsonl", "--state", "state", "--for", "old.csv", *OWN
    assert quick_cli(*command).code == 0
    quick_cli(*command, "--delimiter", ";").assert_error(2, "old.csv.delimiter was added")


def test_a_source_of_a_sync_keeps_the_shared_drop_beside_its_own(quick_cli, files):
    files(a_csv="id,ssn,note,v\n1,2,3,4\n")
    quick_cli("sync", "a.csv", "s.db#t", "-k", "id", "--drop", "ssn", "--for", "a.csv", "--drop", "note")
    assert quick_cli("merge", "s.db#t", "--to", "csv").stdout == "id,v\n1,4\n"


@pytest.mark.parametrize(
    ("glob", "total"),
    [
        ("in/eu/**/*.csv", "2501.250"),
        ("in/**/eu/**/*.csv", "2501.250"),
        ("in/eu/**.csv", "2501.250"),
        ("in/*/*.csv", "1252.500"),
        ("*.csv", "3750"),
    ],
)
def test_a_glob_is_for_the_files_that_it_would_read(quick_cli, tmp_path, glob, total):
    (tmp_path / "in/eu/old").mkdir(parents=True)
    for path in ("in/c.csv", "in/eu/a.csv", "in/eu/old/b.csv"):
        (tmp_path / path).write_text("v\n1.250\n")
    own = "--for", glob, "--type", "v=decimal(,)"
    assert quick_cli("group", "in/**/*.csv", "-c", "sum(v)", *own).stdout == f"sum_v\n{total}\n"


def test_a_shared_type_may_be_for_a_field_that_a_table_lacks(quick_cli, files):
    files(a_csv="x\n1\n")
    quick_cli("merge", "new.csv", "-o", "s.db#t")
    assert quick_cli("merge", "s.db#t", "a.csv", "--type", "x=int").code == 0


def test_a_source_of_a_sync_has_its_own_condition_in_the_place_of_the_shared_one(quick_cli, files):
    files(a_csv="id,area\n1,DE\n")
    own = "--for", "a.csv", "--where", "area = 'DE'", "-c", "id", "-c", "region='EU'"
    for _ in range(2):
        result = quick_cli("sync", "a.csv", "s.db#t", "-k", "id", "--where", "region = 'EU'", *own)
    assert "1 identical" in result.stderr
