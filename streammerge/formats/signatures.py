"""Telling from its first bytes that an input is not text that can be read, and what it is instead."""

import re

from streammerge.formats.names import READABLE

SIGNATURE_SIZE = 1024

_MARKUP = rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<\?xml |<!doctype html|<html[ >]|<table[ >]|\{\\rtf1)"
_OTHER_FORMATS = (
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", "a workbook or archive", f"Save it as CSV. {READABLE}"),
    (_MARKUP, "XML, HTML or RTF", f"Save it as CSV. {READABLE}"),
    (rb"PAR1\x15", "Parquet", "Use --from parquet."),
    (rb"ARROW1\x00|\xff\xff\xff\xff", "Arrow", "Use --from arrow."),
    (rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh[1-9]1AY", "compressed", "Name it .gz, .zst or .bz2, or decompress it first."),
    (rb"%PDF-|\x89PNG|\xff\xd8\xff|\xfd7zXZ|7z\xbc\xaf|Obj\x01|SQLite format 3\x00", "a binary file", READABLE),
)
_OTHER_ENCODINGS = (
    (rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff", "UTF-32, not UTF-8", "Use --encoding utf-32."),
    (rb"\xff\xfe|\xfe\xff", "UTF-16, not UTF-8", "Use --encoding utf-16."),
    (rb"(?:[^\x00\n]\x00){2}", "not UTF-8 text", f"If it is UTF-16, use --encoding utf-16-le. {READABLE}"),
    (rb"(?:\x00[^\x00\n]){2}", "not UTF-8 text", f"If it is UTF-16, use --encoding utf-16-be. {READABLE}"),
)
_MARKED_UTF8 = (rb"\xef\xbb\xbf", "marked as UTF-8", "Leave out --encoding, or convert the other inputs to UTF-8.")


def refusal(start: bytes, *, utf8: bool, header: bool) -> tuple[str, str] | None:
    """The problem and the remedy. Only a `header` is sure to hold no zero byte."""
    start = start[:SIGNATURE_SIZE]
    for pattern, what, remedy in (*_OTHER_FORMATS, *(_OTHER_ENCODINGS if utf8 else [_MARKED_UTF8])):
        if re.match(pattern, start):
            return f"the data is {what}.", remedy
    if utf8 and header and re.match(rb"(?![{[])[^\r\n]*\x00", start):
        return "the data is a binary file, or not UTF-8.", f"{READABLE} For text, name its --encoding."
    return None
