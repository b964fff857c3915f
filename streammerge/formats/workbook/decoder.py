"""One sheet of a workbook to batches. Its header is found by the rules of CSV."""

import os
import pickle
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

from streammerge.errors import DataError, Error, UsageError, shown
from streammerge.formats.csv.header import Header, read_header
from streammerge.formats.decoding import Ahead
from streammerge.formats.file_decoder import FileDecoder
from streammerge.formats.parsed import Parsed
from streammerge.formats.workbook.areas import TOTAL
from streammerge.records.arrays.lines import csv_cell
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord, InputId, Place, Span
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.layout import Field, Layout

Row = tuple[int, list[Any]]  # its number, and its cells
_LOOKED_AT = 30  # rows, for the header
_CELLS_AT_ONCE = 1 << 16


class WorkbookDecoder(FileDecoder):
    def parsed(self, input: InputId, format: str) -> Iterator[Parsed]:
        if not self.file.peek(1):  # type: ignore[attr-defined]
            return
        arguments = "rows", str(self.options.skip_rows), *filter(None, [self.part])
        with closing(_loaded(self.file, input.name, *arguments)) as loaded:  # type: ignore[type-var]
            rows = self._filled(islice(enumerate(loaded, 1), self.options.skip_rows, None))
            rows = self._filled(map(_without_totals, _but_last(rows, self.options.skip_footer)))
            if not (first := list(islice(rows, _LOOKED_AT))):
                return
            margin = min(next(at for at, cell in enumerate(cells) if cell is not None) for _, cells in first)
            names, header = self._header([(number, cells[margin:]) for number, cells in first], input)
            yield Parsed(layout=Layout(tuple(Field(name, json=True, is_column=True) for name in names)), format=format)
            rows, last = chain((row for row in first if row[0] > header), rows), header
            while some := list(islice(rows, max(_CELLS_AT_ONCE // len(first[0][1]), 1))):
                yield replace(_records(some, names, margin, input), skipped=some[-1][0] - last - len(some))
                last = some[-1][0]

    def _filled(self, rows: Iterator[Row]) -> Iterator[Row]:
        return (row for row in rows if row[1].count(None) < len(row[1]))

    def _header(self, rows: Sequence[Row], input: InputId) -> tuple[Sequence[str], int]:
        """The names, and the number of the last row that is no record."""
        top, texts = rows[0][0], {number: list(map(_text, cells)) for number, cells in rows}
        lines = (
            ",".join(csv_cell(" ".join(text.splitlines())) for text in texts.get(n, ()))
            for n in range(top, rows[-1][0] + 1)
        )
        options = replace(self.options, delimiter=",", quote='"')
        header = read_header("".join(f"{line}\n" for line in lines).encode(), Ahead.END, options, False, top)
        if not isinstance(header, Header):
            assert header
            raise Place(input, header.line).error(header.problem, header.remedy)
        number, names = top - 1 + header.lines, header.dialect.names if header.dialect else ()
        return names if self.options.names else texts.get(number, [])[: len(names)], number


def sheets_with_data(file: IO[bytes], name: str) -> dict[str, bool]:
    """Whether each is visible. `name` is the workbook's in messages."""
    return dict(map(tuple, _loaded(file, name, "sheets")))


def _loaded(file: IO[bytes], name: str, *arguments: str) -> Iterator[list[Any]]:
    """The rows that the loader gives for these arguments."""
    command = [sys.executable, "-P", "-m", f"{__package__}.loader", *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **pipes) as loader:
        assert loader.stdin and loader.stdout
        try:
            with suppress(BrokenPipeError), loader.stdin:
                shutil.copyfileobj(file, loader.stdin)
            while not isinstance(rows := pickle.load(loader.stdout), Error):
                yield from rows
        except (EOFError, pickle.UnpicklingError):
            if not loader.wait():
                return
            rows = DataError(
                "the workbook is damaged, or a sheet needs more than 2G of memory. Empty cells count too.",
                "Delete any stray cell far from the data, or save the sheet as CSV.",
            )
        finally:
            loader.kill()
    if isinstance(rows, UsageError):
        raise UsageError(f"{name}: {rows.problem}", rows.remedy)
    raise DataError(rows.problem, rows.remedy, input=name)


def _but_last(rows: Iterator[Row], count: int) -> Iterator[Row]:
    held = deque(islice(rows, count))
    for row in rows:
        held.append(row)
        yield held.popleft()


def _without_totals(row: Row) -> Row:
    number, cells = row
    return (number, [None if cell is TOTAL else cell for cell in cells]) if TOTAL in cells else row


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def _records(rows: Sequence[Row], names: Sequence[str], margin: int, input: InputId) -> Parsed:
    good, bad, stop = [], [], margin + len(names)
    for number, cells in rows:
        if (stray := next((cell for cell in (*cells[:margin], *cells[stop:]) if cell is not None), None)) is None:
            good.append((number, (cells + [None] * (stop - len(cells)))[margin:stop]))
        else:
            problem, remedy = (
                f"the cell {shown(stray)} is in a column that has no name.",
                "Name the column, or clear it.",
            )
            bad.append(BadRecord(Place(input, number), problem, remedy, ",".join(map(csv_cell, map(_text, cells)))))
    if not good:
        return Parsed(bad=bad)
    numbers, records = zip(*good, strict=True)
    table = TableRows.of_values(names, zip(*records, strict=True), len(good))
    return Parsed(Batch(table, Span(input, list(numbers))), bad)
