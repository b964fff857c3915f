"""Telling whether tab-separated text is quoted. Much of it is not, and then a quote is a character like any other.

Lines without a quote read alike either way, so the question is put off until the first line that has one.
"""

import re
from typing import Literal

from streammerge.formats.decoding import Ahead, after_last_line
from streammerge.kernel import csv
from streammerge.messages import say

# "likely" is quoted so far, but nothing has ruled out the other reading, so each record is checked.
Quoting = Literal['"', "likely", "none"]
REMEDY = say('If a quote is only a character in this file, use {--quote:none}. If cells are quoted, use {--quote:"}.')

_SAMPLE_LINES = 1000
_SAMPLE_BYTES = 1 << 20
_TABS = csv.Syntax(ord("\t"))
_LINE_END = re.compile(rb"[\r\n]")
_SAMPLE = re.compile(rb"(?:[^\r\n]*+(?:\r\n|\r|\n)){0,%d}+" % _SAMPLE_LINES)


def first_line(data: bytes, start: int = 0) -> bytes:
    end = _LINE_END.search(data, start)
    return data[start : end and end.start()]


def line_with_first_quote(data: bytes) -> int | None:
    """Where that line starts."""
    if (quote := data.find(b'"')) < 0:
        return None
    return max(data.rfind(b"\n", 0, quote), data.rfind(b"\r", 0, quote)) + 1


def detect_quoting(data: bytes, ahead: Ahead, widths: range) -> Quoting | None:
    """`data` starts with the first line that has a quote. None asks for more of it."""
    whole = data + b"\n" if ahead is Ahead.END else data[: after_last_line(data)]
    horizon = len(first_line(data)) + _SAMPLE_BYTES
    sample = _SAMPLE.match(whole, 0, horizon)
    assert sample
    lines = sample[0].splitlines()
    is_complete = ahead is Ahead.END or len(lines) == _SAMPLE_LINES or len(data) > horizon
    if not is_complete and (ahead is Ahead.MORE or not lines or _is_left_open(lines[-1])):
        return None
    scan = csv.scan(sample[0], _TABS, final=True)
    keeps_the_rules = scan.used == len(sample[0]) and not scan.any_flags & csv.ODD_QUOTES
    if keeps_the_rules and not scan.any_flags & csv.HIDING:
        return "likely"
    if widths == range(1, 2) and keeps_the_rules:
        return "likely"  # with no tabs to count, nothing tells a cell of several lines from two stray quotes
    return "none" if fit(lines, widths) else '"'


def _is_left_open(line: bytes) -> bool:
    return csv.scan(line, _TABS, final=True).used < len(line)


def fit(lines: list[bytes], widths: range) -> bool:
    """Whether each line that is not blank has one of these numbers of cells, if every tab ends one."""
    return all(line.count(b"\t") + 1 in widths for line in lines if line.strip())
