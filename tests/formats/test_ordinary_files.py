"""Footers, ragged rows, files without a header, and rows of units or totals."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.inputs import blocks, tiny_blocks
from tests.operations.keyed import collected

ROWS = st.lists(st.tuples(st.sampled_from(["x", "a;b", "a\nb"]), *[st.sampled_from([None, "y"])] * 2), max_size=8)
FOOTERS = st.lists(st.sampled_from(["End", "", ";;", "Sum;1;2", '"open']), max_size=4)


@given(ROWS, FOOTERS, st.sampled_from(["\n", "\r\n", "\r"]), st.randoms(), blocks)
def test_they_give_what_the_clean_file_gives(tmp_path, rows, footer, end, random, block):
    lines = [";".join([f'"{a}"', b or "", c or ""]).rstrip(";") + ";" * random.choice([0, 0, 1, 4]) for a, b, c in rows]
    (path := tmp_path / "a.csv").write_bytes((end.join(["a;b;c", *lines, *footer]) + random.choice(["", end])).encode())
    with tiny_blocks(block):
        records = collected(sm.read(path, ragged=True, skip_footer=sum(bool(line.strip(";")) for line in footer)))
    assert [tuple(record.values()) for record in records] == rows


def test_an_extra_cell_with_a_value_is_still_an_error(quick_cli, files):
    files(a_csv="a,b\n1\n2,3,,4\n")
    quick_cli("merge", "a.csv", "--ragged").assert_error(3, "line 3")


def test_a_workbook_has_a_footer_too(quick_cli, files):
    files(a_csv="id,v\n1,2\n2,3\nTotal,5\n")
    quick_cli("merge", "a.csv", "-o", "a.xlsx")
    assert "--skip-footer 1" in quick_cli("merge", "a.xlsx", "--to", "csv").stderr
    assert quick_cli("merge", "a.xlsx", "--skip-footer", "1", "--to", "csv").stdout == "id,v\n1,2\n2,3\n"


def test_a_followed_file_has_no_footer(quick_cli, files):
    files(a_csv="id\n1\n")
    quick_cli("merge", "a.csv", "--follow", "--skip-footer", "1").assert_error(2, "--skip-footer", "ends")


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("2024-03-01,tea,-2\n2024-03-02,bus,-1\n", 2),
        ("tea;-2,50\nbus;3\nEnd;\n", 3),
        ("01/03/2024,,2.5,2.5\n02/03/2024,x,1,1\n", 2),
        ("7,7,a\n8,9,b\n", 2),
        ("2024-03-01,tea,-2.50\n", 1),
        ("id,t,w\n,s,kg\n1,2,3.5\n2,3,4\n3,4,5\n", 3),
        ("id,v\n1,2.50\n2,4\n3,1\nTotal,7.50\n", 3),
        ("who,v\nana,2.50\nbo,4\ncy,1\nGrand total,7.50", 3),
        ("id,v,w\n1,2,3\n\nClosing balance\nPrinted,today,\nPage 1", 1),
    ],
)
def test_the_remedy_gives_all_the_records_and_no_more(quick_cli, files, text, records):
    files(a_csv=text)
    remedy = re.search(r"(--(?:names|skip-)\S* .*?)\.(?: |\n)", quick_cli("merge", "a.csv").stderr)[1]
    outcome = quick_cli("merge", "a.csv", *shlex.split(remedy))
    assert (outcome.code, outcome.stderr, outcome.stdout.count("\n")) == (0, "", 1 + records)


@pytest.mark.parametrize(
    "text",
    [
        "country,2023,2024\nNO,1.5,2.5\nSE,1,2\n",
        "city,2024-01-01,2024-01-02\nOslo,3,4\nLima,5,6\n",
        "id,v\n1,2\n2,3\n3,NA\n",
        "id,v\n1,2\n2,x\n3,4\n4,y\n",
    ],
)
def test_an_ordinary_header_and_ordinary_ends_draw_no_remark(quick_cli, files, text):
    files(a_csv=text)
    outcome = quick_cli("merge", "a.csv")
    assert (outcome.stdout, outcome.stderr) == (text, "")


def test_a_header_of_fractions_can_be_confirmed(quick_cli, files):
    files(a_csv="x,0.5,0.75\na,1,2\n")
    quick_cli("merge", "a.csv").assert_error(3, "--names x,0.5,0.75")
    assert quick_cli("merge", "a.csv", "--names", "x,0.5,0.75").stdout == "x,0.5,0.75\na,1,2\n"


def test_the_remedy_for_a_row_of_totals_is_for_its_input_alone(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("r,a\n1,10\n2,5\nTotal,15\n")
    (tmp_path / "b.csv").write_text("r,a\n1,10\n2,5\n3,99\n")
    assert "--for a.csv --skip-footer 1" in quick_cli("match", "a.csv", "b.csv", "-k", "r", "--amount", "a").stderr
