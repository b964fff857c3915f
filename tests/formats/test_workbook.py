"""Workbooks as programs save them give the result of their CSV, and ours give back what went in."""

import shutil
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

import streammerge as sm

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
HEADER = ["id", "zip", "price", "ok", "day", "at", "clock", "span"]
ROWS = [
    [
        1,
        "01067",
        10.25,
        True,
        date(2024, 1, 31),
        datetime(2024, 1, 31, 10, 0, 0, 500_000),
        time(9, 30),
        timedelta(hours=30),
    ],
    [2, "10115", 3, False, None, datetime(2024, 2, 1), None, "#DIV/0!"],
]
CSV = (
    "id,zip,price,ok,day,at,clock,span\n"
    "1,01067,10.25,true,2024-01-31,2024-01-31T10:00:00.500,09:30:00,30:00:00\n"
    "2,10115,3,false,,2024-02-01T00:00:00,,#DIV/0!\n"
)


@pytest.fixture
def save(tmp_path):
    def save(rows, **others):
        book = openpyxl.Workbook()
        for sheet, own in [(book.active, rows), *((book.create_sheet(name), own) for name, own in others.items())]:
            for row in own:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")

    return save


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([HEADER, *ROWS], []),
        ([[], HEADER, [], ROWS[0], [None] * 9, ROWS[1], [""]], []),
        ([[None, *row] for row in (HEADER, *ROWS)], []),
        ([["Sales report"], [], *([None, *row] for row in (HEADER, *ROWS))], ["--skip-rows", 2]),
        (ROWS, ["--names", ",".join(HEADER)]),
    ],
    ids=["plain", "empty rows", "a margin", "a title", "no header"],
)
def test_a_sheet_gives_its_csv(save, quick_cli, rows, options):
    save(rows, empty=[])
    assert quick_cli("merge", "a.xlsx", *options) == (0, CSV, "")


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.ods"])
def test_saved_by_libreoffice(quick_cli, tmp_path, name):
    """Each has a title, dates, formulas, an empty row and a second sheet."""
    shutil.copy(Path(__file__).with_name("workbooks") / name, tmp_path)
    quick_cli("merge", name).assert_error(2, "Orders, Notes", "#Orders")
    quick_cli("merge", f"{name}#Order").assert_error(2, "Did you mean Orders?")
    quick_cli("merge", f"{name}#Orders").assert_error(3, "line 1", "--skip-rows 2")
    assert quick_cli("merge", f"{name}#orders", "--skip-rows", 2, "--to", "jsonl").records == [
        {"id": 1, "zip": "01067", "day": "2024-01-31", "at": "2024-01-31T10:30:00", "total": 20.5, "label": "n1"},
        {"id": 2, "zip": "10115", "day": "2024-02-29", "at": "2024-02-29T00:00:00", "total": 6, "label": "#DIV/0!"},
    ]


@pytest.mark.parametrize(
    ("rows", "phrases"),
    [
        ([["id", "sum"], [1, "=1+1"]], ["the formula in B2 has no value"]),
        ([["id", "id"], [1, 2]], ["line 1", "more than once"]),
        ([["id", "v"], [1, 2], [3, 4], [], [5, 6, "stray"]], ["line 5", "stray", "no name"]),
    ],
)
def test_what_cannot_be_read_is_named(save, quick_cli, rows, phrases):
    save(rows)
    quick_cli("merge", "a.xlsx").assert_error(3, *phrases)


def test_a_file_that_is_no_workbook(save, files, quick_cli, tmp_path):
    files(b_xls="id\n1\n")
    quick_cli("merge", "b.xls").assert_error(3, "not a workbook", "--from csv")
    save([HEADER])
    (tmp_path / "a.xlsx").write_bytes((tmp_path / "a.xlsx").read_bytes()[:999])
    quick_cli("merge", "a.xlsx").assert_error(3, "damaged")


def test_a_small_file_that_expands_is_refused(save, quick_cli, tmp_path):
    book = openpyxl.Workbook()
    for last, phrase in (("CL1048576", "more than 2G"), ("XFD1048576", "too large")):
        book.active["A1"] = book.active[last] = 1
        book.save(tmp_path / "far.xlsx")
        quick_cli("merge", "far.xlsx").assert_error(3, phrase)
    save([HEADER])
    with zipfile.ZipFile(tmp_path / "a.xlsx", "a", zipfile.ZIP_DEFLATED) as package:
        package.writestr("xl/more.xml", b" " * (65 << 20))
    quick_cli("merge", "a.xlsx").assert_error(3, "expands to 65M")


def test_cells_are_typed_only_where_that_alters_nothing(files, quick_cli, tmp_path):
    cells = {
        "=1+1": "=1+1",
        "007": "007",
        "<r>x</r>": "<r>x</r>",
        "http://x/": "http://x/",
        "10.5": 10.5,
        "1234567890123456": "1234567890123456",
        "true": True,
        "2024-01-31": datetime(2024, 1, 31),
        "1899-01-01": "1899-01-01",
        "2024-01-31T10:00:00": datetime(2024, 1, 31, 10),
        "2024-01-31T10:00:00Z": "2024-01-31T10:00:00Z",
        "2024-01-31T10:00:00.123456": "2024-01-31T10:00:00.123456",
        "10:00:00": time(10),
    }
    text = ",".join(f"=c{n}" for n in range(len(cells))) + "\n" + ",".join(cells) + "\n"
    files(a_csv=text)
    assert quick_cli("merge", "a.csv", "-o", "a.xlsx").code == 0
    header, row = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    assert [cell.value for cell in row] == list(cells.values())
    assert "f" not in {cell.data_type for cell in (*header, *row)}
    assert quick_cli("merge", "a.xlsx").stdout == text


def test_a_diff_s_changes_are_marked(files, quick_cli, tmp_path):
    files(a_csv="id,v,w\n1,a,a\n2,a,a\n", b_csv="id,v,w\n1,a,\n2,a,a\n3,a,a\n")
    quick_cli("diff", "a.csv", "b.csv", "-k", "id", "-o", "d.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "d.xlsx").active.rows)[1:]
    assert ["".join(".x"[bool(cell.fill.fill_type)] for cell in row) for row in rows] == ["..xx", "....", "xxxx"]


async def test_past_a_sheet_s_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("streammerge.formats.workbook.book._MOST_ROWS", 2000)
    with pytest.raises(sm.DataError, match="record 2000: a sheet has room for only 1,999"):
        await sm.merge_greedy({"n": n} for n in range(2000)).write(tmp_path / "a.xlsx")
    with pytest.raises(sm.DataError, match="32,767 characters"):
        await sm.merge_greedy([{"text": "x" * 32_768}]).write(tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_only_a_workbook_of_one_sheet_is_replaced(save, files, quick_cli):
    files(a_csv="id\n1\n")
    save([HEADER], notes=[["mine"]])
    quick_cli("merge", "a.csv", "-o", "a.xlsx").assert_error(2, "has 2 sheets")
    quick_cli("merge", "a.csv", "-o", "a.xlsx#new").assert_error(2, "written whole")
    save([HEADER])
    assert quick_cli("merge", "a.csv", "-o", "a.xlsx").code == 0


def test_a_hidden_sheet_is_read_only_by_name(quick_cli, tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet("Data").append(["id"])
    book["Data"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    quick_cli("merge", "a.xlsx").assert_error(2, "only hidden sheets", "#Data")
    assert quick_cli("merge", "a.xlsx#Data").stdout == "id\n"


def test_a_marker_among_numbers_is_null_in_json(quick_cli, tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "v", "w"], [1, 5, "DE"], [2, "#N/A", "NA"], [3, "NA", "FR"]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    records = quick_cli("merge", "a.xlsx", "--to", "jsonl").records
    assert [(each["v"], each["w"]) for each in records] == [(5, "DE"), (None, "NA"), (None, "FR")]


def test_numbers_have_the_digits_that_a_spreadsheet_shows(tmp_path, quick_cli):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["n", 4.35 * 100, 0.1 + 0.2, 1 / 3, 2**53 - 1, 2.0**60])
    lines = quick_cli("merge", "a.xlsx").stdout.split()
    assert list(map(float, lines[1:])) == [435, 0.3, 0.333333333333333, 2**53 - 1, 1.15292150460685e18]


@pytest.mark.parametrize(
    ("cell", "is_computed"),
    [
        ('<c r="B2"><f>1-1</f><v>0</v></c>', False),
        ('<c t="str" r="B2"><f>A2</f></c>', False),
        (f'<x:c xmlns:x="{MAIN}" r="B2"><x:f>A2</x:f><x:v/></x:c>', False),
        ('<c r="B2" t="str"><f>""</f><v></v></c>', True),
        ('<c r="B2"><f>A2</f><v>1</v></c>', True),
    ],
)
def test_a_formula_that_was_never_computed(tmp_path, quick_cli, cell, is_computed):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["n", "total"])
        sheet.write_row(1, 0, [1, 7])
    with zipfile.ZipFile(tmp_path / "b.xlsx") as plain, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as changed:
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(b'<c r="B2"><v>7</v></c>', cell.encode()))
    outcome = quick_cli("merge", "a.xlsx")
    assert (outcome.code, "the formula in B2" in outcome.stderr) == ((0, False) if is_computed else (3, True))
    assert quick_cli("merge", "a.xlsx#Sheet1!A1:A2").stdout == "n\n1\n"


def test_a_date_before_1900_is_not_a_time_of_day(save, quick_cli):
    save([["n", "born"], [-1, time(6)], [-2, date(1850, 3, 4)]])
    quick_cli("merge", "a.xlsx").assert_error(3, "row 3", "before 1900")
    assert quick_cli("merge", "a.xlsx#Sheet!A1:B2").stdout == "n,born\n-1,06:00:00\n"


def test_tables_ranges_and_totals(tmp_path, quick_cli):
    columns = [{"header": "id", "total_string": "Total"}, {"header": "sum", "total_function": "sum", "total_value": 30}]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet, options = book.add_worksheet("My data"), {"data": [[1, 10], [2, 20]], "columns": columns}
        sheet.write("A1", "Sales")
        sheet.add_table("B3:C6", {"name": "Sales", "total_row": True, **options})
        sheet.add_table("F1:G2", {"name": "Bare", "header_row": False, **options})
        book.add_worksheet("Alone").add_table("B2:C5", {"total_row": True, **options})
    for part in ("sales", "Bare", "Alone", "My data!B3:C5", "'My data'!$B$3:$C$90", "My data!b:c"):
        assert quick_cli("merge", f"a.xlsx#{part}") == (0, "id,sum\n1,10\n2,20\n", "")
    quick_cli("merge", "a.xlsx#Sale").assert_error(2, "Did you mean Sales")
    quick_cli("merge", "a.xlsx#Alone!C5:B2").assert_error(2, "not a range")


def test_a_sheets_own_values_pass_a_notation_that_is_declared_for_its_text(quick_cli, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["day", "v"], [date(2024, 3, 16), 1.125], ["15.03.2024", "1.250,50"]]):
            sheet.write_row(number, 0, row)
    assert quick_cli("group", "a.xlsx", "-c", "s=sum(cast(v as decimal(,)))").stdout == "s\n1251.625\n"
    done = quick_cli("sort", "a.xlsx", "-k", "day", "--type", "day=date(%d.%m.%Y)", "-c", "day")
    assert done.stdout.split() == ["day", "15.03.2024", "2024-03-16"]


def test_the_totals_of_a_sheets_table_are_a_line_of_its_footer(quick_cli, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        columns = [{"header": "who", "total_string": "Total"}, {"header": "v", "total_value": 15}]
        book.add_worksheet().add_table("A1:B4", {"data": [["A", 10], ["B", 5]], "total_row": True, "columns": columns})
    sums = [quick_cli("group", "t.xlsx", "-c", "sum(v)", "--skip-footer", count).stdout for count in "012"]
    assert sums == ["sum_v\n15\n", "sum_v\n15\n", "sum_v\n10\n"]


def test_text_that_looks_like_a_workbook_s_own_codes_comes_back(quick_cli, files):
    files(a_csv=(text := "a\n_x0041_\n_x005F_x0041_\nb_x0041_x0042_x0043_\n"))
    assert quick_cli("merge", "a.csv", "-o", "a.xlsx").code == 0
    assert quick_cli("merge", "a.xlsx").stdout == text


def test_a_key_of_numbers_and_text_that_may_be_codes_is_pointed_out(quick_cli, files):
    files(a_jsonl='{"k":"1.1"}\n{"k":"1.10"}\n{"k":2}\n{"k":3}\n')
    assert quick_cli("merge", "a.jsonl", "-o", "a.xlsx").code == 0
    assert "--type k=text" in quick_cli("group", "a.xlsx", "-k", "k").stderr
    outcome = quick_cli("group", "a.xlsx", "-k", "k", "--type", "k=text")
    assert outcome.stdout.split()[1:] == ["1.1,1", "1.10,1", "2,1", "3,1"] and not outcome.stderr


def test_a_sheet_with_one_table_below_another_needs_a_name(quick_cli, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.add_table("A1:A2", {"name": "Opex", "data": [[1]]})
        sheet.add_table("A4:A5", {"name": "Capex", "data": [[2]]})
    quick_cli("merge", "a.xlsx").assert_error(2, "several tables: Opex")
    assert quick_cli("merge", "a.xlsx#Capex").stdout.splitlines() == ["Column1", "2"]
    assert quick_cli("merge", "a.xlsx", "--skip-rows", "3").stdout == "Column1\n2\n"
    quick_cli("merge", "a.xlsx", "--skip-rows", "1").assert_error(2, "several tables")


def test_a_sheet_takes_no_value_that_does_not_fit_its_declared_type(quick_cli, files):
    files(a_csv="day\n7/1/24\n")
    result = quick_cli("merge", "a.csv", "--type", "day=date(%m/%d/%Y)", "-o", "a.xlsx")
    result.assert_error(3, "day=date(%m/%d/%y)")
