"""Values as the cells of a sheet. One that a typed cell would alter is written as text."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from streammerge.errors import UnfitValue, shown
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field
from streammerge.records.schema.types import TEXT

_LONGEST_TEXT = 32_767
_DIGITS = 15  # that a spreadsheet keeps of a number
_EARLIEST = datetime(1900, 3, 1)  # programs disagree about the days before it
_MOMENTS = {"date": "yyyy-mm-dd", "datetime": "yyyy-mm-dd hh:mm:ss", "time": "hh:mm:ss"}
_OVERLAPPING = re.compile("(?:_x[0-9a-fA-F]{4}){2}_")
Cell = tuple[Any, str]  # a value, and its number format


def write_text(sheet: Any, row: int, column: int, text: str, format: Any) -> None:
    """The library would take some text for its own XML, and escapes only the first of two codes that overlap."""
    if (text.startswith("<r>") and text.endswith("</r>")) or _OVERLAPPING.search(text):
        runs = filter(None, [text[0], text[1], *re.split("(?<=_)(?=x)", text[2:])])
        sheet.write_rich_string(row, column, *runs, *filter(None, [format]))
    else:
        sheet.write_string(row, column, text, format)


def cells_of(batch: Batch, field: Field) -> list[Cell]:
    """Each is what it would be in JSON, or a date or a time."""
    kind, cells = field.type.kind if field.type else "text", list[Cell]()
    as_json: Callable[[Column], Texts] = Column.json_cells
    if field.role == "measure" and field.type and field.type.family:  # a match has read it, in whatever notation
        kind, as_json = field.type.meant, _numbers if field.type.family == "number" else as_json
    views = (as_json, Column.unmarked_cells, Column.plain_cells if kind in _MOMENTS else Column.cells)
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
            typed = _moment(plain or "", kind) if kind in _MOMENTS else None if json[0] in '"[{' else as_number(json)
            cells.append(typed or (text, ""))
    return cells


def _numbers(column: Column) -> Texts:
    return column.with_type(replace((column.type or TEXT).read_as("decimal"), basis="declared")).json_cells()


def as_number(text: str) -> Cell | None:
    if len(text.upper().partition("E")[2]) > 9:
        return None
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
