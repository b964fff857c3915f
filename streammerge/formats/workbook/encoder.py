"""Batches to a workbook of one sheet. A value that a typed cell would alter is written as text."""

import tempfile
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import xlsxwriter

from streammerge.errors import UnfitValue, UsageError, shown
from streammerge.formats.encoder import Encoder
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import FLAG, MARKS
from streammerge.records.schema.layout import Field
from streammerge.structs import cached_property

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
_DIGITS = 15  # that a spreadsheet keeps of a number
_EARLIEST = datetime(1900, 3, 1)  # programs disagree about the days before it
_MOMENTS = {"date": "yyyy-mm-dd", "datetime": "yyyy-mm-dd hh:mm:ss", "time": "hh:mm:ss"}
_FILLS = {"new": "#DAFBE1", "deleted": "#FFEBE9", "changed": "#FFF3C4"}
_WIDEST, _MEASURED = 60, 200  # characters; records
Cell = tuple[Any, str]  # a value, and its number format


class WorkbookEncoder(Encoder):
    def __post_init__(self) -> None:
        self._row = 0
        self._formats: dict[tuple[str, str | None], Any] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        if len(self.layout.fields) > _MOST_COLUMNS:
            raise UsageError(
                f"a sheet has at most {_MOST_COLUMNS:,} columns.", say("Choose some with {-c}, or write CSV.")
            )

    @cached_property
    def _sheet(self) -> Any:
        """Its rows go to a temporary file, which is packed at the end."""
        self._folder = tempfile.TemporaryDirectory(prefix="streammerge-")
        self._book = xlsxwriter.Workbook(
            self.out, {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        )
        sheet, bold = self._book.add_worksheet(), self._book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(self.layout.names):
            _write_text(sheet, 0, column, name, bold)
        return sheet

    def write(self, batch: Batch) -> None:
        self._require_fields(batch, "a sheet")
        if (room := _MOST_ROWS - 1 - self._row) < len(batch):
            problem = f"a sheet has room for only {_MOST_ROWS - 1:,} records."
            raise batch.place(room).error(
                problem, say("Write CSV or Parquet, or several workbooks with split {--size}.")
            )
        sheet, columns = self._sheet, [_cells(batch, field) for field in self.layout]
        for column, (name, cells) in enumerate(zip(self.layout.names, columns, strict=True)) if not self._row else ():
            width = max(len(name), *(len(str(value or "")) for value, _ in cells[:_MEASURED]))
            sheet.set_column(column, column, min(max(width, 8), _WIDEST) + 2)
        for record, fills in zip(zip(*columns, strict=True), self._fills(batch), strict=True):
            self._row += 1
            for column, ((value, shape), fill) in enumerate(zip(record, fills, strict=True)):
                format = self._format(shape, fill) if shape or fill else None
                if isinstance(value, str):
                    _write_text(sheet, self._row, column, value, format)
                elif value is not None or fill:
                    sheet.write(self._row, column, value, format)

    def _fills(self, batch: Batch) -> list[list[str | None]]:
        """A diff's new and deleted records are coloured whole, and its changed ones where they have changed."""
        names, diff = self.layout.names, self.layout.diff
        if not (diff and batch.changes):
            return [[None] * len(names)] * len(batch)
        fills = []
        for flag, marks in zip(*(batch.changes.text(name).to_pylist() for name in (FLAG, MARKS)), strict=True):
            coloured = {*diff.changed(marks), diff.flag} if flag == "changed" else self.layout.by_name
            fills.append([_FILLS.get(flag) if name in coloured else None for name in names])
        return fills

    def _format(self, shape: str, fill: str | None) -> Any:
        if (shape, fill) not in self._formats:
            self._formats[shape, fill] = self._book.add_format(
                {"num_format": shape} | ({"bg_color": fill} if fill else {})
            )
        return self._formats[shape, fill]

    def finish(self) -> None:
        try:
            self._sheet.autofilter(0, 0, self._row, len(self.layout.fields) - 1) if self.layout.fields else self._sheet
            self._book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            self.discard()

    def discard(self) -> None:
        if self._folder:
            self._sheet.row_data_fh.close()
            self._folder.cleanup()


def _write_text(sheet: Any, row: int, column: int, text: str, format: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # which the library would take for its own XML
        sheet.write_rich_string(row, column, "<", "r", text[2:], *filter(None, [format]))
    else:
        sheet.write_string(row, column, text, format)


def _cells(batch: Batch, field: Field) -> list[Cell]:
    """Each is what it would be in JSON, or a date or a time."""
    kind, cells = field.type.kind if field.type else "text", list[Cell]()
    views = (Column.json_cells, Column.cells, Column.plain_cells if kind in _MOMENTS else Column.cells)
    for json, text, plain in zip(*(batch.rows.convert(field.name, view).to_strings() for view in views), strict=True):
        if json is None or not text:
            cells.append((None, ""))
        elif json in ("true", "false"):
            cells.append((json == "true", ""))
        elif len(text.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
            problem = f"{shown(field.name)} is longer than the {_LONGEST_TEXT:,} characters that a cell can hold."
            error = batch.place(len(cells)).error(problem, say("Shorten it with {-c}, or write CSV."))
            raise UnfitValue.of(error, field.part)
        else:
            typed = _moment(plain or "", kind) if kind in _MOMENTS else None if json[0] in '"[{' else _number(json)
            cells.append(typed or (text, ""))
    return cells


def _number(text: str) -> Cell | None:
    number = Decimal(text)
    places = -int(number.as_tuple().exponent)
    if len(text.upper().partition("E")[0].replace(".", "").lstrip("-0")) > _DIGITS or abs(number.adjusted()) > 300:
        return None
    is_long = number.adjusted() > 10 and places == 0  # and would be shown with an exponent
    return float(number), "0" if is_long else f"0.{'0' * places}" if text.endswith("0") and 0 < places < 30 else ""


def _moment(text: str, kind: str) -> Cell | None:
    """A cell has no zone, and keeps milliseconds."""
    with suppress(ValueError):
        value = time.fromisoformat(text) if kind == "time" else datetime.fromisoformat(text)
        is_fine = len(text.partition(".")[2].rstrip("0")) > 3
        if not (value.tzinfo or is_fine or (isinstance(value, datetime) and value < _EARLIEST)):
            return value, _MOMENTS[kind] + ".000" * bool(value.microsecond)
    return None
