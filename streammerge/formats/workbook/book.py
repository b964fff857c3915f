"""A workbook that is being written: its sheets of records, and the one with the summary."""

import re
import tempfile
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import count
from typing import IO, Any

import xlsxwriter

from streammerge.errors import UsageError
from streammerge.formats.workbook.cells import as_number, cells_of, write_text
from streammerge.formats.workbook.package import OUR_SHEETS, SUMMARY, fingerprint
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.schema.diff_fields import FLAG, MARKS
from streammerge.records.schema.layout import Layout
from streammerge.records.values import levelled
from streammerge.report.findings import FILLS, TONES, Cell, Findings, spelt
from streammerge.structs import cached_property

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_NAME = 1_048_576, 16_384, 31
_WIDEST, _MEASURED = 60, 200  # characters; records


def refuse_too_wide(layout: Layout) -> None:
    if len(layout.fields) > _MOST_COLUMNS:
        raise UsageError(f"a sheet has at most {_MOST_COLUMNS:,} columns.", say("Choose some with {-c}, or write CSV."))


class Book:
    """Its rows go to temporary files, which are packed at the end. Every method blocks."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._added: dict[str, Any] = {}
        self._sheets: dict[str, Sheet] = {}
        self._formats: dict[tuple[object, ...], Any] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @cached_property
    def _book(self) -> Any:
        self._folder = tempfile.TemporaryDirectory(prefix="streammerge-")
        return xlsxwriter.Workbook(self._out, {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True})

    def sheet(self, name: str, layout: Layout) -> "Sheet":
        if name not in self._sheets:
            self._sheets[name] = Sheet(self.add_sheet(name), layout, self._format)
        return self._sheets[name]

    def add_sheet(self, name: str) -> Any:
        """Unless it has it. A name that no sheet may have is altered."""
        if name not in self._added:
            allowed = re.sub(r"[\[\]:*?/\\\x00-\x1f\ud800-\udfff\ufffe\uffff]|^'", "_", name)
            endings = (f"~{number}" if number > 1 else "" for number in count(1))
            names = (re.sub("'$", "_", allowed[: _LONGEST_NAME - len(ending)]) + ending for ending in endings)
            taken = {SUMMARY.lower(), *(sheet.name.lower() for sheet in self._book.worksheets())}
            own = next(each for each in names if each.lower() not in taken)
            self._added[name] = self._book.add_worksheet(own)
        return self._added[name]

    def _format(self, shape: str = "", fill: str | None = None, *, bold: bool = False) -> Any:
        if (key := (shape, fill, bold)) not in self._formats:
            properties = {"num_format": shape or "General", "bold": bold} | ({"bg_color": fill} if fill else {})
            self._formats[key] = self._book.add_format(properties)
        return self._formats[key]

    def finish(self, findings: Sequence[Findings]) -> None:
        try:
            for sheet in self._sheets.values():
                sheet.finish()
            if findings:
                self._write_summary([row for each in findings for row in _rows_of(each)])
            self._book.set_custom_property(OUR_SHEETS, fingerprint(sheet.name for sheet in self._book.worksheets()))
            self._book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            self.discard()

    def _write_summary(self, rows: Sequence[tuple[Sequence[Cell], bool]]) -> None:
        sheet = self._book.add_worksheet(SUMMARY)
        for column in range(max(len(cells) for cells, _ in rows)):
            width = max((len(spelt(cells[column])) for cells, _ in rows if len(cells) > max(column, 1)), default=0)
            sheet.set_column(column, column, min(max(width, 10), _WIDEST) + 2)
        for row, (cells, bold) in enumerate(rows):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | Decimal) and (number := as_number(f"{Decimal(cell):f}")):
                    places = -int(Decimal(cell).as_tuple().exponent)
                    shape = f"#,##0.{'0' * places}".rstrip(".")
                    sheet.write_number(row, column, number[0], self._format(shape, bold=bold))
                elif cell is not None:
                    text = spelt(cell).encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
                    write_text(sheet, row, column, text, self._format(bold=bold))

    def discard(self) -> None:
        if self._folder:
            for sheet in self._book.worksheets():
                sheet.row_data_fh.close()
            self._folder.cleanup()


def _rows_of(findings: Findings) -> list[tuple[Sequence[Cell], bool]]:
    """Each with whether it is bold."""
    rows: list[tuple[Sequence[Cell], bool]] = [([findings.title], True), ([findings.verdict], False), ([], False)]
    rows += [([tile.label, tile.records], False) for tile in findings.tiles]
    for table in findings.tables:
        rows += [([], False), ([table.title], True), (table.header, True), *((row, False) for row in table.rows)]
        rows += [(table.total, True)] if table.total else []
    return [*rows, ([], False), *(([note], False) for note in findings.notes), ([], False)]


class Sheet:
    def __init__(self, sheet: Any, layout: Layout, format: Callable[..., Any]) -> None:
        self._sheet, self._layout, self._format, self._row = sheet, layout, format, 0
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(layout.names):
            write_text(sheet, 0, column, name, format(bold=True))

    def write(self, batch: Batch) -> None:
        if (room := _MOST_ROWS - 1 - self._row) < len(batch):
            problem = f"a sheet has room for only {_MOST_ROWS - 1:,} records."
            raise batch.place(room).error(
                problem, say("Write CSV or Parquet, or several workbooks with split {--size}.")
            )
        batch = batch.with_rows(levelled(batch.rows, self._layout))
        sheet, columns = self._sheet, [cells_of(batch, field) for field in self._layout]
        for column, (name, cells) in enumerate(zip(self._layout.names, columns, strict=True)) if not self._row else ():
            width = max(len(name), *(len(str(value or "")) for value, _ in cells[:_MEASURED]))
            sheet.set_column(column, column, min(max(width, 8), _WIDEST) + 2)
        for record, fills in zip(zip(*columns, strict=True), self._fills(batch), strict=True):
            self._row += 1
            for column, ((value, shape), fill) in enumerate(zip(record, fills, strict=True)):
                format = self._format(shape, fill) if shape or fill else None
                if isinstance(value, str):
                    write_text(sheet, self._row, column, value, format)
                elif value is not None or fill:
                    sheet.write(self._row, column, value, format)

    def _fills(self, batch: Batch) -> list[list[str | None]]:
        """A record has the colour of its flag, but a diff's changed one only where it has changed."""
        names, diff = self._layout.names, self._layout.diff
        if flag := next((field.name for field in self._layout if field.role == "flag"), None):
            return [[_fill_of(each)] * len(names) for each in batch.rows.text(flag).to_pylist()]
        if not (diff and batch.changes):
            return [[None] * len(names)] * len(batch)
        fills = []
        for flag, marks in zip(*(batch.changes.text(name).to_pylist() for name in (FLAG, MARKS)), strict=True):
            coloured = {*diff.changed(marks), diff.flag} if flag == "changed" else self._layout.by_name
            fills.append([_fill_of(flag) if name in coloured else None for name in names])
        return fills

    def finish(self) -> None:
        if self._layout.fields:
            self._sheet.autofilter(0, 0, self._row, len(self._layout.fields) - 1)


def _fill_of(flag: str | None) -> str | None:
    return FILLS.get(TONES.get(flag or "", "same"))
