"""The JSON decoders against the standard library's, with any chunk cuts."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.reading import CUTS, assert_cuts_do_not_matter, read, read_with_restart

TEXTS = st.text('ab"\\{}[],: \né\U0001f600', max_size=5)
SCALARS = st.none() | st.booleans() | st.integers(-(10**30), 10**30) | TEXTS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2), max_leaves=4
)
RECORDS = st.lists(st.dictionaries(TEXTS, VALUES, max_size=3), max_size=5)
PIECES = [
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b'"',
    b"\\",
    b" ",
    b"\n",
    b"\r\n",
    b"1",
    b'"a"',
    b'{"a":1}',
    b"{}",
    b"\xff",
    b"\0",
]
SOUP = st.lists(st.sampled_from(PIECES), max_size=14).map(b"".join)


@st.composite
def files(draw):
    records, escapes = draw(RECORDS), draw(st.booleans())
    style = draw(st.sampled_from(["lines", "array", "indented array", "indented objects"]))
    if style == "lines":
        text = "\n".join(json.dumps(record, ensure_ascii=escapes) for record in records)
    elif style == "indented objects":
        records = [record for record in records if record]
        text = "\n".join(json.dumps(record, ensure_ascii=escapes, indent=1) for record in records)
    else:
        text = json.dumps(records, ensure_ascii=escapes, indent=1 if style == "indented array" else None)
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))
    return text.encode(), draw(st.sampled_from([None, "jsonl" if style == "lines" else "json"])), records


@given(files(), CUTS)
def test_what_the_json_module_writes_is_read_back(file, cuts):
    data, format, records = file
    reading = assert_cuts_do_not_matter(data, format, cuts)
    assert (reading.error, reading.bad, reading.records) == (None, [], records)


@given(files(), st.integers(0, 200))
def test_reading_goes_on_from_a_saved_position(file, stop):
    data, format, records = file
    reading = read_with_restart(data, format, stop)
    assert (reading.records, reading.lines) == (records, read(data, format).lines)


def objects_or_none(data):
    try:
        values = json.loads(data.decode())
    except ValueError:
        return None
    return values if all(isinstance(value, dict) for value in values) else None


@settings(max_examples=settings().max_examples * 2)
@given(SOUP, st.sampled_from([b"", b"]"]), CUTS)
def test_an_array_is_accepted_only_if_the_json_module_accepts_it(soup, end, cuts):
    data = b"[" + soup + end
    reading = assert_cuts_do_not_matter(data, "json", cuts)
    assert (None if reading.error or reading.bad else reading.records) == objects_or_none(data)


@given(SOUP, CUTS)
def test_a_line_is_accepted_only_if_the_json_module_accepts_it(soup, cuts):
    data = b"{}\n" + soup
    parsed = {n: objects_or_none(b"[%s]" % line) for n, line in enumerate(data.splitlines(), 1) if line.strip()}
    good = {number: values[0] for number, values in parsed.items() if values and len(values) == 1}
    reading = assert_cuts_do_not_matter(data, "jsonl", cuts)
    assert dict(zip(reading.lines, reading.records, strict=True)) == good
    assert [line for line, _ in reading.bad] == [number for number in parsed if number not in good]


def test_a_zero_byte_spoils_only_its_record():
    reading = assert_cuts_do_not_matter(b'[{"a": "\0"}, {}]', "json", [5])
    assert (reading.error, len(reading.bad), reading.records) == (None, 1, [{}])


def test_an_array_cut_anywhere_is_an_error():
    text = '[{"a": 1},\n {"a": [2]}\n]'
    assert [stop for stop in range(1, len(text)) if not read(text[:stop], "json").error] == []


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_records_of_an_array_know_their_lines(end):
    assert read('[\n{"a":\n1},\n\n{"a":2}, {"a":3}]'.replace("\n", end), "json", range(40)).lines == [2, 5, 5]


@pytest.mark.parametrize(
    ("text", "problem"),
    [("[{},]", "comma after"), ("[{} {}]", "comma or"), ("[{}] {}", "more after"), ("[1]", "must be an object")],
)
def test_faults_between_records_are_named(text, problem):
    assert problem in read(text, "json").error


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_numbers_keep_their_digits(format):
    record = '{"a":1.10,"b":1E400,"c":%s,"d":-0,"e":1e2}' % ("9" * 5000)
    reading = read(record if format == "jsonl" else f"[{record}]", format)
    assert reading.raw == [record]
    assert reading.records == [
        {"a": Decimal("1.10"), "b": Decimal("1E400"), "c": Decimal("9" * 5000), "d": 0, "e": 100}
    ]


def test_a_name_may_be_long():
    record = {"x" * 300_000: 1}
    assert read(json.dumps(record), "jsonl").records == [record]


def test_a_form_feed_is_no_space_before_an_arrays_end():
    assert "closing bracket is missing" in str(read(b'[{"a":1}\x0c]', "json").error)


def test_rejects_of_one_line_keep_their_order():
    data = b'[{"a":"\xff"}, {"a":"\xfd"}]'
    assert read(data, "json").bad == read(data, "json", [11]).bad and len(read(data, "json").bad) == 2
