"""Folders, workbooks and databases as sets of tables."""

import asyncio
import json
import zipfile

import openpyxl
import pytest

import streammerge as sm

COUNTS = "table,new,deleted,changed,identical"


@pytest.fixture
def folder(tmp_path):
    def write(name, **files):
        (tmp_path / name).mkdir(exist_ok=True)
        for file, text in files.items():
            (tmp_path / name / ".".join(file.rsplit("_", 1))).write_text(text)

    write(
        "old",
        people_csv="id,name,seen\n1,Ana,1\n2,Bo,1\n",
        orders_csv="no,person\n7,1\n",
        gone_csv="x\n",
        _SUCCESS_csv="",
    )
    write(
        "new",
        People_jsonl='{"id":1,"name":"Al","seen":2}\n{"id":2,"name":"Bo","seen":2}\n',
        orders_tsv="no\tperson\n7\t2\n",
        notes_md="",
    )
    return write


def whole(database):
    return database.table().rpartition("#")[0]


def test_a_diff_counts_each_table_by_its_own_options(folder, quick_cli):
    outcome = quick_cli(
        "diff", "old", "new", "-k", "id", "--ignore", "seen", "--table", "ORDERS", "-k", "no", "--exit-code"
    )
    assert outcome.stdout.split() == [COUNTS, "gone,0,0,0,0", "orders,0,0,1,0", "people,0,0,1,1"]
    assert outcome.code == 1 and outcome.stderr.startswith("warning: only old has the table gone.\n")
    assert quick_cli("diff", "old", "new", "--tables", "gone", "--exit-code").code == 1
    assert quick_cli("diff", "old", "old", "--exit-code").code == 0
    outcome = quick_cli(
        "diff", "old", "new", "--tables", "people", "--table", "people", "-k", "id", "--where", "id = 2"
    )
    assert outcome.stdout.split() == [COUNTS, "people,0,0,1,0"]


def test_the_records_go_to_a_file_or_a_sheet_for_each_table(folder, quick_cli, tmp_path):
    outputs = "-o", "out/{table}.csv", "-o", "all.xlsx", "-o", "counts.json", "--report", "r.html"
    for _ in range(2):
        assert quick_cli("diff", "old", "new", "-k", "id", "--only", "new,changed", *outputs).code == 0
    assert (tmp_path / "out/orders.csv").read_text() == "no,person,flag\n7,2,new\n"
    assert json.loads((tmp_path / "counts.json").read_text())[1] == dict(
        zip(COUNTS.split(","), ("orders", 1, 1, 0, 0), strict=True)
    )
    assert openpyxl.load_workbook(tmp_path / "all.xlsx").sheetnames == [
        "gone",
        "orders",
        "people",
        "Summary (streammerge)",
    ]
    assert quick_cli("diff", "all.xlsx", "out", "--flag-field", "f").stdout.split()[1:] == [
        "gone,0,0,0,0",
        "orders,0,0,0,1",
        "people,0,0,0,2",
    ]
    page = (tmp_path / "r.html").read_text()
    assert "3 of 3 tables differ. Only old has gone." in page and "orders: There is no key" in page


def test_a_failure_in_one_table_publishes_none(folder, quick_cli, tmp_path):
    folder("new", zoo_csv="id\n1\n1\n")
    quick_cli("diff", "old", "new", "-k", "id", "-o", "out/{table}.csv", "-o", "a.xlsx").assert_error(
        3, "zoo.csv", "repeated"
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "old"]


@pytest.mark.parametrize(
    ("files", "words", "phrases"),
    [
        ({"orders_csv": ""}, [], ["one name", "'new/orders.*'"]),
        ({"log-1_csv": "", "log-2_csv": ""}, [], ["numbered parts", "'new/log-*.csv'"]),
        ({}, ["--tables", "peple"], ["--tables: there is no table peple", "People"]),
        ({}, ["--table", "peple", "-k", "id"], ["--table: there is no table peple"]),
        ({}, ["--table", "orders", "-k", "id"], ["table orders", "id is not a field"]),
        ({}, ["-k", "idd"], ["no table has a field idd", "Did you mean id"]),
        ({}, ["--state", "s"], ["--state"]),
    ],
)
def test_what_it_refuses(folder, quick_cli, files, words, phrases):
    folder("new", **files)
    quick_cli("diff", "old", "new", *words).assert_error(2, *phrases)


def test_subfolders_and_single_tables_are_no_sets(folder, quick_cli):
    folder("new/sales", a_csv="")
    quick_cli("diff", "old", "new").assert_error(2, "subfolder sales", "'new/sales/*.csv'")
    quick_cli("diff", "old", "new/orders.tsv").assert_error(2, "old is a folder")
    quick_cli("diff", "old/orders.csv", "new/orders.tsv", "--tables", "a").assert_error(2, "two sets")
    quick_cli("sync", "new/orders.tsv", "s.db").assert_error(2, "s.db is not a table")


def test_a_sync_is_one_transaction_that_makes_tables_and_drops_none(folder, quick_cli, database):
    database.run(
        "create table people (id integer primary key, name varchar(9), seen integer)",
        "create table orders (no integer primary key, person integer references people (id))",
        "create table kept (id integer)",
        "create view seen as select id from people",
    )
    folder("new", tags_csv="tag\na\na\n", orders_tsv="no\tperson\n7\t3\n")
    quick_cli("sync", "new", whole(database)).assert_error(3, "orders.tsv, line 2")
    assert not database.rows("people") and "tags" not in database.tables()
    folder("new", orders_tsv="no\tperson\n7\t2\n")
    assert "orders: 1 new, 0 deleted" in quick_cli("sync", "new", whole(database), "--dry-run").stderr
    for _ in range(2):
        assert quick_cli("sync", "new", whole(database)).code == 0
    outcome = quick_cli("diff", whole(database), "new")
    assert outcome.stdout.split()[1:] == ["kept,0,0,0,0", "orders,0,0,0,1", "people,0,0,0,2", "tags,0,0,0,2"]
    folder("new", tags_csv="tag\na\nb\n")
    quick_cli("sync", "new", whole(database)).assert_error(2, "tags has no primary key", "--table")


def test_a_database_is_copied_with_its_keys(quick_cli, postgres, sqlite):
    postgres.run(
        "create schema sales",
        "create table sales.lines (no integer primary key, v text) partition by range (no)",
        "create table sales.low partition of sales.lines for values from (0) to (9)",
        "insert into sales.lines values (1, 'a'), (2, 'b')",
    )
    assert quick_cli("sync", postgres.table("sales.*"), whole(sqlite)).code == 0
    postgres.run("update sales.lines set v = 'c' where no = 2")
    assert "lines: 0 new, 0 deleted, 1 changed" in quick_cli("sync", postgres.table("sales.*"), whole(sqlite)).stderr
    assert list(sqlite.tables()) == ["lines"]


def test_a_program_and_a_job_get_the_same(folder, quick_cli, files, tmp_path):
    sets = sm.read(tmp_path / "old"), sm.read(tmp_path / "new")
    counts = sm.diff(*sets, key="id", per_table={"orders": {"key": "no"}}).where("changed = 1")
    assert asyncio.run(counts.collect()) == [{"table": "orders", "new": 0, "deleted": 0, "changed": 1, "identical": 0}]
    summary = asyncio.run(sm.sync(sets[1], tmp_path / "s.db", key="id"))
    assert [each.new for each in summary.tables] == [1, 2]
    job = 'inputs = [{path = "old"}, {path = "new"}]\noutputs = [{path = "{table}.jsonl", columns = ["flag"]}]\n'
    files(j_toml=f'{job}[diff.per_table.orders]\nkey = "no"\n')
    assert quick_cli("check", "j.toml").code == quick_cli("run", "j.toml").code == 0
    assert (tmp_path / "orders.jsonl").read_text() == '{"flag":"changed"}\n'


def test_a_tables_own_limits_hold_beside_those_for_all(folder, quick_cli, sqlite, tmp_path):
    sqlite.run(
        "create table u (id integer primary key, region text, v integer)", "insert into u values (2, 'south', 1)"
    )
    folder("north", u_csv="id,region,v,pw,mail\n1,north,1,secret,a\n")
    for_all, own = (
        ("--where", "region = 'north'", "--drop", "pw"),
        ("--table", "u", "--where", "v > 0", "--drop", "mail"),
    )
    assert quick_cli("sync", "north", whole(sqlite), "--max-deleted", "100%", *for_all, *own).code == 0
    assert sorted(sqlite.rows("u")) == [(1, "north", 1), (2, "south", 1)]
    assert quick_cli("diff", "north", "north", "-o", "out/{table}.csv", *for_all, *own).code == 0
    assert (tmp_path / "out/u.csv").read_text() == "id,region,v,flag\n1,north,1,identical\n"


def test_an_output_does_not_take_the_place_of_a_table(folder, quick_cli):
    quick_cli("diff", "old", "new", "-o", "new/orders.tsv").assert_error(2, "both an input and an output")


def test_a_dot_in_a_name_leads_to_no_other_schema(quick_cli, database, tmp_path):
    (tmp_path / "dots").mkdir()
    (tmp_path / "dots/sales.o.csv").write_text("id\n1\n")
    for _ in range(2):
        assert quick_cli("sync", "dots", whole(database), "-k", "id").code == 0
    assert quick_cli("diff", "dots", whole(database)).stdout.split()[1:] == ["sales.o,0,0,0,1"]


def test_hidden_tables_are_named_and_can_be_picked(quick_cli, tmp_path):
    for name, value in (("a", 5), ("b", 6)):
        book = openpyxl.Workbook()
        for title in ("one", "two", "_three", "four"):
            sheet = book.create_sheet(title)
            sheet.append(["flag"])
            sheet.append([value if len(title) > 3 else 0])
        sheet.sheet_state = "hidden"
        book.save(tmp_path / f"{name}.xlsx")
    outcome = quick_cli("diff", "a.xlsx", "b.xlsx", "--exit-code", "--changes", "what", "--report", "r.html")
    assert outcome.code == 0 and "left out as hidden: _three, four" in outcome.stderr
    assert "hidden, and took no part: _three and four" in (tmp_path / "r.html").read_text()
    assert quick_cli("diff", "a.xlsx", "b.xlsx", "--exit-code", "--tables", "four").code == 1


def test_a_remedy_names_the_table(folder, quick_cli):
    folder("new", orders_tsv="Orders of March\n\nno\tperson\n7\t2\n8\t2\n")
    quick_cli("diff", "old", "new").assert_error(3, "--table orders --skip-rows")


def test_an_output_does_not_replace_a_table_that_only_its_folder_has(folder, quick_cli):
    quick_cli("diff", "old", "new", "-o", "old/gone.csv").assert_error(2, "both an input and an output")
    assert [quick_cli("diff", "old", "new", "-o", "old/_counts.csv").code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["u.zip", "u.csv.zip"])
def test_a_zipped_file_is_a_table_of_its_folder(quick_cli, tmp_path, name):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        with zipfile.ZipFile(tmp_path / folder / name, "w") as archive:
            archive.writestr("u.csv", f"id,v\n1,{folder}\n")
        with zipfile.ZipFile(tmp_path / folder / "pictures.zip", "w") as archive:
            archive.writestr("a.png", folder)
    assert quick_cli("diff", "old", "new", "-k", "id").stdout.split()[1:] == ["u,0,0,1,0"]


def test_a_key_for_all_tables_keeps_its_modifiers_in_a_sync(database, quick_cli, tmp_path):
    database.run("create table t (id varchar(9) primary key)", "insert into t values ('ana'), ('bo'), ('cy')")
    (tmp_path / "new").mkdir()
    (tmp_path / "new/t.csv").write_text("id\nANA \nbo\ncy\n")
    assert quick_cli("sync", "new", database.url, "-k", "id:ignore-case:trim", "--exit-code").code == 0
    twice = "--table", "t", "--where", "id='bo'", "--table", "T", "--trim"
    quick_cli("sync", "new", database.url, *twice).assert_error(2, "two letter cases")


@pytest.mark.parametrize("flag", ["--history", "--add-columns"])
def test_what_holds_for_every_table_cannot_follow_one(quick_cli, flag):
    result = quick_cli("sync", "export", "shop.db", "--table", "orders", flag)
    assert result.code == 2 and "before the first --table" in result.stderr


def test_a_table_says_which_of_its_changes_were_not_applied(quick_cli, tmp_path):
    (tmp_path / "in").mkdir()
    for value in "ab":
        (tmp_path / "in/t.csv").write_text(f"id,v\n1,{value}\n")
        result = quick_cli("sync", "in", "z.db", "-k", "id", "--table", "T", "--only", "new")
    assert "t: 0 new, 0 deleted, 1 changed (not applied)" in result.stderr
