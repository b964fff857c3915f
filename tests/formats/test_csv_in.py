"""The CSV decoder against the standard library's, in any dialect and with any chunk cuts."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streammerge.formats.decoding import Ahead
from streammerge.records.arrays.lines import csv_cell
from tests.formats.reading import CUTS, Reading, assert_cuts_do_not_matter, read, read_with_restart, reader_for

CELLS = st.text('ab1 ,;|\t"\n\ré\0', max_size=4)
SOUP = st.lists(
    st.sampled_from([b"a", b"1", b",", b",", b";", b" ", b'"', b'"', b"\n", b"\n", b"\r", b"\xe9"]), max_size=40
)


@st.composite
def files(draw):
    """A file that the csv module wrote, its records, and the line that each starts on."""
    names = ["id", "name", "note", "x"][: draw(st.integers(2, 4))]
    rows = draw(st.lists(st.lists(CELLS, min_size=len(names), max_size=len(names)), max_size=25))
    rows = [row for row in rows if "".join(row).strip(" \t")]
    delimiter, end = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    lines = []
    for row in [names, *rows]:
        csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(row)
        lines.append(out.getvalue()[:-2] + end)
    starts = [1 + len("".join(lines[:index]).encode().splitlines()) for index in range(1, len(lines))]
    text = draw(st.sampled_from(["", "\ufeff"])) + "".join(lines).removesuffix(draw(st.sampled_from(["", end])))
    return text.encode(), [{name: cell or None for name, cell in zip(names, row, strict=True)} for row in rows], starts


@given(files(), CUTS)
def test_what_the_csv_module_writes_is_read_back(file, cuts):
    data, records, lines = file
    reading = read(data, "csv", cuts, quote='"')
    assert (reading.error, reading.bad, reading.records, reading.lines) == (None, [], records, lines)
    assert reading.raw == [",".join(csv_cell(cell or "") for cell in record.values()) for record in records]


@given(files(), st.integers(0, 400))
def test_reading_goes_on_from_a_saved_position(file, stop):
    data, records, lines = file
    reading = read_with_restart(data, "csv", stop, quote='"')
    assert (reading.records, reading.lines) == (records, lines)


@given(SOUP)
def test_any_text_without_a_flaw_means_what_it_does_to_the_csv_module(soup):
    data = b"x,y\n" + b"".join(soup).replace(b"\xe9", b"").replace(b'" ', b'"')
    reading = read(data, "csv", delimiter=",")
    if not (reading.bad or reading.error or b'" ' in data):
        rows = list(csv.reader(io.StringIO(data.decode(), newline=""), strict=True))[1:]
        found = [[cell or "" for cell in record.values()] for record in reading.records]
        assert [row for row in found if "".join(row).strip()] == [row for row in rows if "".join(row).strip()]


@settings(max_examples=settings().max_examples * 2)
@given(st.sampled_from([b"", b"x,y\n", b"x, y\r\n", b"x;y;\n", b"x\n", b"sep=;\r\n"]), st.integers(0, 25), SOUP, CUTS)
def test_cuts_never_matter_however_malformed_the_text(header, filler, soup, cuts):
    data = header + header * (filler // 20 * 20) + b"".join(soup)
    assert_cuts_do_not_matter(data, "csv", cuts)


@pytest.mark.parametrize(
    ("text", "records", "skipped"),
    [
        ("sep=;\na;b,c,d\n1;2,3,4\n", [{"a": "1", "b,c,d": "2,3,4"}], 0),
        ('a, b\n1, "x, y"\n2,  z \n', [{"a": "1", "b": "x, y"}, {"a": "2", "b": "z "}], 0),
        ("a,b\n1, x\n", [{"a": "1", "b": " x"}], 0),
        ("a,b,,\n1,2,,\n3,4\n", [{"a": "1", "b": "2"}, {"a": "3", "b": "4"}], 0),
        ("\n ,,\na,b\n\n,\n  \n1,\n", [{"a": "1", "b": None}], 5),
        ('a,b\n"",\n', [{"a": None, "b": None}], 0),
        ('a,b\n5" nail,x""y\n', [{"a": '5" nail', "b": 'x""y'}], 0),
        ('id,"a;b;c"\n', [], 0),
        ('"two\nlines",b\n1,2\n', [{"two\nlines": "1", "b": "2"}], 0),
        (",a\n0,x\n", [{"": "0", "a": "x"}], 0),
        ("a;b, net\nA;1,5\n", [{"a": "A", "b, net": "1,5"}], 0),
    ],
)
def test_dialects(text, records, skipped):
    reading = assert_cuts_do_not_matter(text, "csv", range(len(text)))
    assert (reading.error, reading.bad, reading.records, reading.skipped) == (None, [], records, skipped)


def test_a_separator_in_a_quoted_name_is_not_the_separator():
    assert read('id,"a;b;c"\n', "csv").names == ["id", "a;b;c"]


def test_a_first_line_that_has_the_given_names_is_the_header():
    assert read('id;"x"\n1;2\n', "csv", names=("id", "x")).records == [{"id": "1", "x": "2"}]


def test_given_names_choose_the_separator_that_fits_them():
    assert read("1;a, b, c\n", "csv", names=("id", "x")).records == [{"id": "1", "x": "a, b, c"}]
    assert read("a;b\n", "csv", names=("x",)).records == [{"x": "a;b"}]


def test_a_header_is_not_decided_from_half_of_it():
    reader = reader_for("csv")
    reading = Reading().add(reader.push(b'id,"two\n', Ahead.QUIET)).add(reader.push(b'lines"\n', Ahead.QUIET))
    assert reading.names == ["id", "two\nlines"]


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("a,b\n1\n", 2, "1 cell for 2 fields"),
        ('a,b\n"x\ny",2\n1,2,3\n', 4, "3 cells for 2 fields"),
        ("a,b,\n1,2,3\n", 2, "3 cells for 2 fields"),
        ('a,b\n1,"x\n2,y\n', 2, "never closes"),
        ('a,b\n1,"x"y\n', 2, "after its closing quote"),
        (b"a,b\r\n1,2\r\n3,\xe9\r\n", 3, "not UTF-8"),
    ],
)
def test_a_bad_row_is_found_on_its_line(text, line, problem):
    ((found_line, found),) = read(text, "csv").bad
    assert found_line == line and problem in found


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("a,b,a\n", "more than once"),
        ('"a,b\n1,2\n', "quote in the header"),
        ('a, "b"c\n1, 2\n', "quote in the header"),
        ("Staff\nid,name\n1,Ana\n", "--skip-rows 1"),
        ("Staff list;;\n\nExported today;;\nid;name;room\n1;Ana;7\n", "--skip-rows 3"),
        ("Report, March\nid,name,room\n1,Ana,7\n2,Bo,8\n", "--skip-rows 1"),
        ("# made by a script\nid\tname\n1\tAna\n", "--skip-rows 1"),
    ],
)
def test_a_bad_header_stops_the_input(text, advice):
    assert advice in read(text, "csv").error


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("name\nSmith, John\nDoe, Jane\nRoe, Ann\n", "tsv"),
        ('name\n"Smith, John"\n"Doe, Jane"\n"Roe, Ann"\n', "csv"),
        ("name\nAna\nBo; Cy\nDi\nEd\n", "csv"),
        ("range\n1;5\n2;6\n3;7\n", "csv"),
        ("id,tags\n1,a|b|c\n2,d|e|f\n3,g|h|i\n", "csv"),
        ("id,note,\n1,a;b;c;d,\n2,e;f;g;h,\n", "csv"),
    ],
)
def test_a_narrow_header_is_no_title(text, format):
    reading = read(text, format)
    assert (reading.error, reading.bad, len(reading.records)) == (None, [], text.count("\n") - 1)


def test_nothing_has_no_layout():
    assert read("", "csv") == Reading()
    assert read("\n \n,,", "csv").names is None


@pytest.mark.parametrize("data", [b"\0\0\r\xff", b"[\0\r\0"])
def test_a_short_header_with_a_zero_byte_is_refused_wherever_it_is_cut(data):
    assert "UTF-8" in assert_cuts_do_not_matter(data, "csv", [3]).error
