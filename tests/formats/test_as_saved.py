"""Files as people and their programs save them give the clean file's result, or a message that names the cause."""

import gzip

import pytest

from tests.formats.reading import read

CLEAN = 'id,name\n2,René\n10,"Bo, B"\n'
RECORDS = '{"id":2,"name":"René"}', '{"id":10,"name":"Bo, B"}'


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.CSV", '\ufeff"id";"name"\r\n"2";"René"\r\n;\r\n"10";"Bo, B"\r\n'.encode(), []),
        ("a.csv", "sep=|\rid|name|\r2|René|\r10|Bo, B|".encode(), []),
        ("a.txt", 'id, name\n\n2, René\n   \n10, "Bo, B"'.encode(), []),
        ("a.csv", "id\tname\r\n2\tRené\r\n10\tBo, B\r\n".encode("utf-16"), ["--encoding", "utf-16"]),
        ("a.tsv", CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
        ("a.csv", b'Staff "list\r\n\r\n' + CLEAN.encode(), ["--skip-rows", "2"]),
        ("a.csv", "2;René\n10;Bo, B\n".encode(), ["--names", "id,name"]),
        ("a.NDJSON", ("\ufeff" + "\r\n\r\n".join(RECORDS)).encode(), []),
        ("a.json", "\n".join(RECORDS).encode(), []),
        ("a", ("\n [" + ",\r\n".join(RECORDS) + "]\n\n").encode(), []),
        ("a.csv", "\n".join(RECORDS).encode(), ["--from", "jsonl"]),
    ],
)
def test_the_result_is_the_clean_one(quick_cli, tmp_path, name, data, options):
    (tmp_path / name).write_bytes(data)
    assert quick_cli("merge", "-k", "id", name, "--to", "csv", *options) == (0, CLEAN, "")


@pytest.mark.parametrize("cuts", [(), range(100)])
@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"PK\x03\x04\x14\0", "CSV, TSV, JSON Lines"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "CSV, TSV, JSON Lines"),
        (b'<?xml version="1.0"?>\n<Workbook>\n', "CSV, TSV, JSON Lines"),
        (b"\n<HTML>\n<table>\n", "CSV, TSV, JSON Lines"),
        (b"\x7fELF\x02\x01\x01\0\n", "CSV, TSV, JSON Lines"),
        (b"PAR1\x15\x04", "--from parquet"),
        (gzip.compress(b"a\n", mtime=0), ".gz"),
        (CLEAN.encode("utf-16"), "--encoding utf-16."),
        (CLEAN.encode("utf-32"), "--encoding utf-32."),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
        (CLEAN.encode("utf-16-be"), "--encoding utf-16-be"),
        ("café\n".encode("cp1252"), "--encoding"),
    ],
)
def test_what_is_not_our_text_is_named(data, advice, cuts):
    assert advice in read(data, "csv", cuts).error


def test_an_encoding_does_not_hide_what_a_file_is():
    assert "workbook" in read(b"PK\x03\x04\x14\0", "csv", encoding="cp1252").error
    assert "marked as UTF-8" in read(CLEAN.encode("utf-8-sig"), "csv", encoding="cp1252").error
    assert "line 3: the text is not cp1252" in read(b"a\n1\n\x81\n", "csv", encoding="cp1252").error


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a": NaN}', "at NaN"), ("// note", "at // "), ('{"a": 1,}', "trailing comma"), ("[{}]", "--from json")],
)
def test_what_is_nearly_json_is_named(quick_cli, tmp_path, text, cause):
    (tmp_path / "a.jsonl").write_text(text)
    quick_cli("merge", "a.jsonl").assert_error(3, "line 1", cause)
