"""Finding where the last lines of a text begin."""

import re

from streammerge.formats.decoding import line_ends

_USUAL_SIZE = 16 << 10
_BLANK = re.compile(rb'[\s,;|"]*')


def footer_start(data: bytes, count: int) -> int:
    """Of the last `count` lines that are not blank, or 0 if there are fewer. The last line may be unfinished."""
    for size in (_USUAL_SIZE, len(data)):
        start, left = len(data), count
        for line in reversed(data[-size:].splitlines(keepends=True)[size < len(data) :]):
            start, left = start - len(line), left - (not _BLANK.fullmatch(line))
            if not left:
                return start
    return 0


def line_count(data: bytes) -> int:
    return line_ends(data, 0, len(data)) + (data[-1:] not in b"\r\n")
