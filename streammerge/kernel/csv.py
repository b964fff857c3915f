"""The binding of `csv.c`, which says what a tidy record is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streammerge.kernel.binding import Bytes, Ints, Mask, address, as_bytes, call
from streammerge.kernel.texts import Texts, new_spans, survey, written

UNTIDY, BLANK, RAGGED, AFTER_QUOTE, ODD_QUOTES, HIDING = 1, 2, 4, 8, 16, 32


class Syntax(NamedTuple):
    delimiter: int = ord(",")
    quoting: bool = True
    spaced: bool = False
    width: int = 0  # of a record, in cells
    trailing: int = 0


class Scan(NamedTuple):
    """The whole records at the front of some data."""

    records: Texts  # without their line ends
    lines: Ints  # the number of each one's first line
    flags: Bytes
    syntax: Syntax
    valid: int  # the bytes at the front that are UTF-8
    used: int  # bytes
    next_line: int
    any_flags: int
    longest: int  # the size of the longest record,
    longest_line: int  # and its line
    most_cells: int  # of any record, even of the unfinished one

    def stops(self) -> list[int]:
        """The place after each record's line end."""
        return [*self.records.starts()[1:].tolist(), self.used][: len(self.records)]

    def tidy(self, keep: Mask | None = None) -> Texts:
        """The records to `keep` as tidy lines. They stay where they are if they are tidy already."""
        records, syntax = self.records if keep is None else self.records.filter(keep), self.syntax
        if self.any_flags & UNTIDY or syntax.delimiter != ord(",") or syntax.spaced or records is not self.records:
            return respelt(records, syntax, ",")
        return self.with_line_feeds()

    def with_line_feeds(self) -> Texts:
        """The records as they stand, which must each be followed by an LF."""
        spans, (owner,) = self.records.spans.copy(), self.records.owners
        spans[:, 1] += 1
        assert not len(spans) or spans[-1].sum() <= address(owner) + len(owner)
        return Texts(spans, (owner,), address(owner))


def scan(
    data: bytes | bytearray | memoryview, syntax: Syntax, *, final: bool, line: int = 1, limit: int | None = None
) -> Scan:
    """The data starts at a record. If it is `final`, its last record needs no line end.

    With a `limit` to the records, nothing is checked for UTF-8.
    """
    owner = as_bytes(data)
    most, valid = (limit, 0) if limit else survey(owner)
    spans, lines, flags = new_spans(most), np.empty(most, np.int64), np.empty(most, np.uint8)
    result = np.array([0, line, 0, 0, 0, 0])
    arguments = owner, len(owner), final, np.array(syntax), result, spans, lines, flags, most
    count = call("csv_scan", most + len(owner) // 64, *arguments)
    return Scan(Texts(spans[:count], (owner,)), lines[:count], flags[:count], syntax, valid, *result.tolist())


def split(record: bytes, syntax: Syntax) -> Texts:
    """Its cells, each as it stands."""
    owner, spans = as_bytes(record), new_spans(record.count(syntax.delimiter) + 1)
    return Texts(spans[: call("csv_split", 0, owner, len(owner), np.array(syntax), spans, len(spans))], (owner,))


def respelt(records: Texts, syntax: Syntax, delimiter: str) -> Texts:
    """Good records without their line ends, as lines that are tidy but for their delimiter."""
    guess = records.size * 17 // 16 + len(records)
    return written("csv_respell", records, np.array(syntax), ord(delimiter), guess=guess, whole=True)


def cut(lines: Texts, width: int, runs: Sequence[tuple[int, int]]) -> Texts:
    """Runs of cells in tidy lines, each given by its first cell and its last.

    The result has the first run of every line, then the second, and so on.
    """
    return _cut(lines, width, np.array(runs, np.int64))[0]


def from_cell(lines: Texts, first: int) -> Texts:
    """Tidy lines without their first cells."""
    return cut(lines, first + 1, [(first, first + 1)])


def values(lines: Texts, width: int, places: Sequence[int]) -> Texts:
    """Of these cells of tidy lines, column after column, with null for an empty one."""
    cells, odd = _cut(lines, width, np.array(places, np.int64).repeat(2))
    if not odd or len(places) > 63:
        return written("csv_values", cells, guess=lines.size // 8) if odd else cells
    owners, count = cells.owners, len(lines)
    for start in (run * count for run in range(len(places)) if odd >> run & 1):
        own = written("csv_values", cells.slice(start, start + count), guess=0)
        cells.spans[start : start + count], owners = own.spans, (*owners, own.owners[-1])
    return Texts(cells.spans, owners)


def _cut(lines: Texts, width: int, runs: Ints) -> tuple[Texts, int]:
    spans = new_spans(len(lines) * runs.size // 2)
    odd = call("csv_cut", len(spans), lines.spans, len(lines), width, runs, runs.size // 2, spans)
    return Texts(spans, lines.owners), odd


def quoted(values: Texts, delimiter: str = ",") -> Texts:
    """As cells, with quotes where they need them."""
    return written("csv_quote", values, ord(delimiter), guess=4 * len(values))


def blanks(lines: Texts, delimiter: str) -> Mask | None:
    """Which lines a reader would skip; None if there is none."""
    found = np.empty(len(lines), np.bool_)
    return found if call("csv_blanks", len(lines), lines.spans, len(lines), ord(delimiter), found) else None
