"""Telling from a file's first bytes whether it is JSON, a log, or of a kind that cannot be read or written."""

import re

from streammerge.formats.names import FORMATS
from streammerge.formats.options import InputOptions
from streammerge.messages import say

USUAL_FORMAT = "csv"  # of text that shows no other
READABLE = "The formats that can be read are CSV, TSV, JSON Lines, JSON, Parquet, Arrow, workbooks and logs."
SIGNATURE_SIZE = 1024

_MARKUP = rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<\?xml |<!doctype html|<html[ >]|<table[ >]|\{\\rtf1)"
_PACKED = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_BINARY = rb"%PDF-|\x89PNG|\xff\xd8\xff|\xfd7zXZ|7z\xbc\xaf|Obj\x01"
_DATABASE = rb"SQLite format 3\x00|(?s:.{8})DUCK(?s:.)\x00"
_PARQUET, _ARROW = rb"PAR1\x15", rb"ARROW1\x00|\xff\xff\xff\xff"
_COMPRESSED = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd", "bz2": rb"BZh[1-9](?:1AY|\x17rE)"}
_OTHER_FORMATS = (
    (
        _PACKED,
        "a workbook or archive",
        say("For a workbook use {--from:xlsx}, and name a zip of one file .zip. {}", READABLE),
    ),
    (_MARKUP, "XML, HTML or RTF", f"Save it as CSV. {READABLE}"),
    (_PARQUET, "Parquet", say("Use {--from:parquet}.")),
    (_ARROW, "Arrow", say("Use {--from:arrow}.")),
    (b"|".join(_COMPRESSED.values()), "compressed", "Name it .gz, .zst or .bz2, or decompress it first."),
    (_DATABASE, "a database", "If it is SQLite, name a table after its path, as in shop.db#orders."),
    (_BINARY, "a binary file", READABLE),
)
_OTHER_ENCODINGS = (
    (rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff", "UTF-32, not UTF-8", say("Use {--encoding:utf-32}.")),
    (rb"\xff\xfe|\xfe\xff", "UTF-16, not UTF-8", say("Use {--encoding:utf-16}.")),
    (rb"(?:[^\x00\n]\x00){2}", "not UTF-8 text", say("If it is UTF-16, use {--encoding:utf-16-le}. {}", READABLE)),
    (rb"(?:\x00[^\x00\n]){2}", "not UTF-8 text", say("If it is UTF-16, use {--encoding:utf-16-be}. {}", READABLE)),
)
_MARKED_UTF8 = (rb"\xef\xbb\xbf", "marked as UTF-8", say("Use {--encoding:utf-8}."))


def refusal(start: bytes, *, utf8: bool, header: bool) -> tuple[str, str] | None:
    """The problem and the remedy. Only a `header` is sure to hold no zero byte."""
    start = start[:SIGNATURE_SIZE]
    for pattern, what, remedy in (*_OTHER_FORMATS, *(_OTHER_ENCODINGS if utf8 else [_MARKED_UTF8])):
        if re.match(pattern, start):
            return f"the data is {what}.", remedy
    if utf8 and header and re.match(rb"(?![{[][^\x00])[^\r\n]*\x00", start):
        return "the data is a binary file, or not UTF-8.", say("{} For text, name its {--encoding}.", READABLE)
    return None


def compression_of(start: bytes) -> str | None:
    return next((name for name, pattern in _COMPRESSED.items() if re.match(pattern, start)), None)


def foreign_kind(start: bytes, *, may_be_binary: bool) -> str | None:
    """What a file with these first bytes is, if it is not text of records, Parquet or Arrow."""
    if re.match(_DATABASE, start):
        return "a database"
    if may_be_binary or re.match(b"|".join([_PARQUET, _ARROW, rb"\xff\xfe|\xfe\xff"]), start):
        return None
    named = {
        _PACKED: "a workbook or archive",
        _MARKUP: "XML, HTML or RTF",
        b"#! ?/": "a script",
        _BINARY: "a binary file",
    }
    if kind := next((kind for pattern, kind in named.items() if re.match(pattern, start)), None):
        return kind
    # A value may hold a stray zero byte, and a log may hold bytes that are not UTF-8, but hardly both.
    is_garbled = re.search(rb"[\x00-\x08]", start) and "\ufffd" in start.decode(errors="replace")[:-1]
    return "a binary file" if is_garbled or re.match(rb"[^\r\n]*\x00", start) or bytes(4) in start else None


def detect_format(text: bytes, named: str | None, options: InputOptions, *, limit: int) -> tuple[str, str] | None:
    """The format of text that starts with no blank, and the format whose decoder reads it.

    `named` comes from the options or from a file's name. The two results differ where JSON Lines are
    named as JSON, or where objects span lines. None asks for the rest of the first line, of up to `limit` bytes.
    """
    opening, end = text[:1], re.search(rb"[\r\n]", text)
    may_be_log = not (named or options.names or options.delimiter) and opening != b"{"
    if opening == b"[" and (named == "json" or (not named and re.match(rb"\[\s*[{\]]", text))):
        return "json", "json"
    if not end and limit and len(text) < (limit if opening == b"{" else SIGNATURE_SIZE):
        return None
    if may_be_log:
        from streammerge.formats.log.shapes import opens_a_log

        if opens_a_log(text[: end.start() if end else None], options.time_format):
            return "log", "log"
    if opening == b"[" and not named:
        return "json", "json"
    if opening == b"{" and named and not options.format and FORMATS[named].may_hold_json:
        return "jsonl", "jsonl"
    if opening == b"{" and named in ("json", None):
        last = text[: end.start() if end else None].rstrip()[-1:]
        return named or "jsonl", "json" if last in b"{[," else "jsonl"
    return named or USUAL_FORMAT, named or USUAL_FORMAT
