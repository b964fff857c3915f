"""Whether a file that follows a rotation begins with a header, since a CSV writer may not know of the rotation."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from streammerge.errors import DataError
from streammerge.formats.csv.titles import are_names
from streammerge.formats.decoding import Ahead
from streammerge.formats.names import FORMATS
from streammerge.formats.parsed import Parsed
from streammerge.formats.text_reader import TextPosition, TextReader
from streammerge.records.schema.layout import Layout

FirstLine = Literal["header", "record", "doubtful"]  # the last is read as a record, but could be a header of new names
_SAMPLE = 64 << 10


def first_line(
    start: bytes, ahead: Ahead, new_reader: Callable[[], TextReader], first: Layout, last: TextPosition, truncated: bool
) -> FirstLine | None:
    """None until the line is whole. `first` is the input's first header, and `last` resumes under its latest.

    In doubt it is a record. A header that is taken for one shows in the output, but a record that is taken for a
    header is lost, and gives the wrong names to the rest of its file.
    """
    ahead = Ahead.END if ahead is Ahead.END or len(start) >= _SAMPLE else Ahead.QUIET
    start, reader, names = start[:_SAMPLE], new_reader(), []
    with suppress(DataError):  # then it is no header
        parsed = [each for each in reader.push(start, ahead) if each.layout or each.bad]
        if not parsed:
            return "header" if ahead is Ahead.END else None
        if not (truncated or FORMATS[reader.position.decoder or "csv"].header):
            return "header"  # it is in another format, which is read from its own start
        names = parsed[0].layout.names if parsed[0].layout else []
    record = _as_record(start, ahead, new_reader(), last)
    latest = (record and record.layout) or first
    fits = bool(record and not record.bad)
    known = sum(bool(first.find(name) or latest.find(name)) for name in names)
    if 2 * known > max(len(names), len(latest.fields) if fits else 0):
        return "header"
    if (names and not are_names(names)) or (truncated and not known):
        return "record"
    is_renamed = known and len(names) >= len(latest.fields) and (2 * known >= len(names) or not truncated)
    return "doubtful" if fits and not is_renamed else "header"


def _as_record(start: bytes, ahead: Ahead, reader: TextReader, last: TextPosition) -> Parsed | None:
    """The first line alone, as it is read under the latest header."""
    reader.resume(last)
    with suppress(DataError):
        for line, then in [*((line, Ahead.QUIET) for line in start.splitlines(keepends=True)), (b"", ahead)]:
            for parsed in reader.push(line, then):
                if parsed.batch or parsed.bad:
                    return parsed
    return None
