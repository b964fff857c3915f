"""The process that loads one sheet: python -m streammerge.formats.workbook.loader rows SKIPPED [PART] < BOOK.

A sheet is loaded whole, with room for every cell up to its last. So a tiny file can ask for any amount of memory, and
the library ends its process if it gets none. Here that has a limit, and harms nothing else.

It writes pickles: lists of rows, from the sheet's first row on, or in their place a problem and a remedy.
SKIPPED is how many of those its reader will pass over.
With `sheets` for `rows`, there is a row for each sheet that has data: its name, and whether it is visible.
"""

import io
import pickle
import resource
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice, permutations
from typing import Any, cast

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetMetadata,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from streammerge.errors import DataError, Error, UsageError, listed, shown, suggest
from streammerge.formats.workbook.areas import TOTAL, Area, area_of
from streammerge.formats.workbook.package import (
    SUMMARY,
    SheetTable,
    negative_cells,
    sheets_in,
    tables_in,
    uncomputed_formula,
    unpacked_size,
    with_errors_as_text,
)
from streammerge.messages import say

MOST_MEMORY = 2 << 30
MOST_UNPACKED = 1 << 30
_MOST_GROWTH, _ANY_GROWTH = 100, 64 << 20  # real sheets expand about ten times
_CELLS_AT_ONCE = 1 << 16
_MOST_PLACES = 32  # enough for what a sum such as 0.1 + 0.2 - 0.3 leaves over
_MOMENTS = {date, datetime, time}


def _with_data(book: CalamineWorkbook) -> Iterator[tuple[SheetMetadata, CalamineSheet]]:
    for each in book.sheets_metadata:
        if each.typ == SheetTypeEnum.WorkSheet and each.name != SUMMARY:
            sheet = book.get_sheet_by_name(each.name, load_merged_cells=False)
            yield from [] if sheet.start is None else [(each, sheet)]


def _chosen(book: CalamineWorkbook, name: str | None) -> CalamineSheet | None:
    """Without a name, the one visible sheet that has data."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is not None:
        for each in sheets:
            if each.name.casefold() == name.casefold():
                return book.get_sheet_by_name(each.name, load_merged_cells=False)
        raise UsageError(f"there is no sheet {shown(name)}.", suggest(name, [each.name for each in sheets], "sheets"))
    found, names, hidden = None, list[str](), list[str]()
    for each, sheet in _with_data(book):
        (names if each.visible == SheetVisibleEnum.Visible else hidden).append(each.name)
        found = sheet if names == [each.name] else found
    if hidden and not names:
        raise UsageError(
            f"only hidden sheets have data: {listed(hidden)}.", f"Add one to the path, as in #{shown(hidden[0])}."
        )
    if len(names) > 1:
        raise UsageError(
            f"several sheets have data: {listed(names)}.", f"Add one to the path, as in #{shown(names[0])}."
        )
    return found


def _part(book: CalamineWorkbook, name: str | None, tables: Sequence[SheetTable]) -> tuple[CalamineSheet | None, Area]:
    """A name is that of a sheet, or else of a table, or else a sheet's with a range."""
    if name is None or name.casefold() in map(str.casefold, book.sheet_names):
        return _chosen(book, name), Area()
    for table in tables:
        if table.name.casefold() == name.casefold():
            return _chosen(book, table.sheet), table.area
    sheet, mark, cells = name.rpartition("!")
    if not mark:
        names = [*book.sheet_names, *(table.name for table in tables)]
        raise UsageError(f"there is no sheet or table {shown(name)}.", suggest(name, names, "names"))
    if not (area := area_of(cells)):
        raise UsageError(f"{shown(cells)} is not a range of cells.", "Write it as in Data!B2:F90.")
    is_quoted = len(sheet) > 1 and sheet[0] == sheet[-1] == "'"
    return _chosen(book, sheet[1:-1].replace("''", "'") if is_quoted else sheet or None), area


def _value(cell: Any, has_times: bool) -> Any:
    """A sheet has one kind of number, and does not tell a date from its midnight."""
    if type(cell) is float:
        cell = cell if cell.is_integer() and abs(cell) <= 2**53 else float(f"{cell:.15g}")  # as a spreadsheet shows it
        if 0 < abs(cell) < 1e-4 and (small := Decimal(repr(cell))) == round(small, _MOST_PLACES):
            return small  # as a float it would get an exponent, and make all of its field floats
        return int(cell) if cell.is_integer() and abs(cell) <= 2**53 else cell
    if type(cell) is CellError:
        return str(cell)
    if type(cell) is timedelta:
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    cell = datetime.combine(cell, time()) if has_times and type(cell) is date else cell
    if isinstance(cell, datetime | time):
        return cell.isoformat(timespec="milliseconds").removesuffix(".000")
    return cell.isoformat() if isinstance(cell, date) else cell


def _opened(file: io.BytesIO) -> CalamineWorkbook:
    size = unpacked_size(file)
    if size > MOST_UNPACKED or size > max(_ANY_GROWTH, _MOST_GROWTH * len(file.getvalue())):
        raise DataError(
            f"the workbook expands to {size >> 20:,}M. The limit is 1G, and past 64M it is 100 times the file's size.",
            "Save the sheet as CSV.",
        )
    return CalamineWorkbook.from_filelike(with_errors_as_text(file))


def _sheets(file: io.BytesIO) -> Iterator[list[Any]]:
    for each, _ in _with_data(_opened(file)):
        yield [each.name, each.visible == SheetVisibleEnum.Visible]


def _rows(file: io.BytesIO, skipped: str, name: str | None = None) -> Iterator[list[Any]]:
    book, tables = _opened(file), tables_in(file)
    sheet, area = _part(book, name, tables)
    if not (sheet and sheet.start):
        return
    if place := uncomputed_formula(file, sheet.name, area):
        raise DataError(
            f"the formula in {place} has no value, since the program that wrote it does not compute.",
            "Open the workbook in Excel or LibreOffice, and save it.",
        )
    own = [table for table in tables if table.sheet == sheet.name]
    if area == Area():
        _refuse_stacked([table for table in own if table.area.bottom > int(skipped)])
    kinds = defaultdict[int, set[type]](set)  # by column, those of its dates and times
    for cells in _within(sheet, area, own):
        if not _MOMENTS.isdisjoint(types := list(map(type, cells))):
            for column, each in enumerate(types):
                kinds[column].add(each)
    if any(time in each for each in kinds.values()):
        _refuse_early_dates(file, sheet, area, kinds, own)
    timed = {column for column, each in kinds.items() if datetime in each}
    for cells in _within(sheet, area, own):
        yield [cell or None if type(cell) is str else _value(cell, at in timed) for at, cell in enumerate(cells)]


def _refuse_stacked(tables: Sequence[SheetTable]) -> None:
    """The header of a table below another would be a record of that."""
    for upper, lower in permutations(tables, 2):
        a, b = upper.area, lower.area
        if a.bottom <= b.top and a.left < b.right and b.left < a.right:
            raise UsageError(
                f"the sheet {shown(upper.sheet)} has several tables: {listed([each.name for each in tables])}.",
                f"Add one to the path, as in #{shown(upper.name)}.",
            )


def _within(sheet: CalamineSheet, area: Area, tables: Sequence[SheetTable]) -> Iterator[list[Any]]:
    """The rows from the first on, with the columns of an area. What is above it is empty."""
    assert sheet.start and sheet.end
    margin, right = [""] * sheet.start[1], min(area.right, sheet.end[1] + 1)
    totals = [(table.area.bottom - 1, table.area) for table in tables if table.totals]
    names = next((table.names for table in tables if table.area == area), None)
    if names and not area.top:
        yield names
    for number, cells in enumerate(islice(sheet.iter_rows(preserve_errors=True), area.bottom)):
        row: list[Any] = [*margin, *cast("list[Any]", cells)] if number >= area.top else [""] * right
        for each in (each for last, each in totals if last == number):
            row[each.left : each.right] = [TOTAL] * len(row[each.left : each.right])
        yield names if names and number == area.top - 1 else row[area.left : right] or [""]


def _refuse_early_dates(
    file: io.BytesIO, sheet: CalamineSheet, area: Area, kinds: Mapping[int, set[type]], tables: Sequence[SheetTable]
) -> None:
    """Such a date is a negative number, of which the reader gives only the time of day.

    Where the numbers cannot be seen, as in an .xls file, it shows as a midnight in a column of dates.
    """
    negatives = {(at.top, at.left - area.left) for at in map(area_of, negative_cells(file, sheet.name, area)) if at}
    dated = [] if sheets_in(file) else [column for column, each in kinds.items() if each & {date, datetime}]
    for number, cells in enumerate(_within(sheet, area, tables)) if negatives or dated else ():
        for column, cell in enumerate(cells):
            if type(cell) is time and ((number, column) in negatives or (column in dated and cell == time())):
                raise DataError(
                    f"row {number + 1} has a date before 1900 or a negative time, which cannot be read.",
                    "Make that cell text, or save the sheet as CSV.",
                )


def main(wanted: str, *arguments: str) -> None:
    with suppress(ValueError, OSError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    out, file = sys.stdout.buffer, io.BytesIO(sys.stdin.buffer.read())
    rows = _sheets(file) if wanted == "sheets" else _rows(file, *arguments)
    try:
        for first in rows:
            pickle.dump([first, *islice(rows, max(_CELLS_AT_ONCE // len(first), 100))], out)
    except Error as error:
        pickle.dump(error, out)
    except PasswordError:
        pickle.dump(DataError("the workbook has a password.", "Save it without one."), out)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        problem = f"the file is damaged, too large or not a workbook: {shown(error, 200)}."
        pickle.dump(
            DataError(
                problem, say("Export it again, or as CSV. If it is text with a workbook's name, use {--from:csv}.")
            ),
            out,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
