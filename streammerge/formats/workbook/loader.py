"""The process that loads one sheet: python -m streammerge.formats.workbook.loader [SHEET] < BOOK.

A sheet is loaded whole, with room for every cell up to its last. So a tiny file can ask for any amount of memory, and
the library ends its process if it gets none. Here that has a limit, and harms nothing else.

It writes pickles: lists of rows, from the sheet's first row on, or in their place a problem and a remedy.
"""

import io
import pickle
import resource
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from streammerge.errors import DataError, Error, UsageError, listed, shown, suggest
from streammerge.formats.workbook.package import uncomputed_formula, unpacked_size, with_errors_as_text
from streammerge.messages import say

MOST_MEMORY = 2 << 30
MOST_UNPACKED = 1 << 30
_MOST_GROWTH, _ANY_GROWTH = 100, 64 << 20  # real sheets expand about ten times
_CELLS_AT_ONCE = 1 << 16


def _chosen(book: CalamineWorkbook, name: str | None) -> CalamineSheet | None:
    """Without a name, the one visible sheet that has data."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is not None:
        for each in sheets:
            if each.name.casefold() == name.casefold():
                return book.get_sheet_by_name(each.name, load_merged_cells=False)
        raise UsageError(f"there is no sheet {shown(name)}.", suggest(name, [each.name for each in sheets], "sheets"))
    found, names, hidden = None, list[str](), list[str]()
    for each in sheets:
        if (sheet := book.get_sheet_by_name(each.name, load_merged_cells=False)).start is not None:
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


def _value(cell: Any, has_times: bool) -> Any:
    """A sheet has one kind of number, and does not tell a date from its midnight."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if type(cell) is CellError:
        return str(cell)
    if type(cell) is timedelta:
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    cell = datetime.combine(cell, time()) if has_times and type(cell) is date else cell
    if isinstance(cell, datetime | time):
        return cell.isoformat(timespec="milliseconds").removesuffix(".000")
    return cell.isoformat() if isinstance(cell, date) else cell


def _rows(file: io.BytesIO, name: str | None) -> Iterator[list[Any]]:
    size = unpacked_size(file)
    if size > MOST_UNPACKED or size > max(_ANY_GROWTH, _MOST_GROWTH * len(file.getvalue())):
        raise DataError(
            f"the workbook expands to {size >> 20:,}M. The limit is 1G, and past 64M it is 100 times the file's size.",
            "Save the sheet as CSV.",
        )
    book, timed = CalamineWorkbook.from_filelike(with_errors_as_text(file)), set[int]()
    if not ((sheet := _chosen(book, name)) and sheet.start):
        return
    if place := uncomputed_formula(file, sheet.name):
        raise DataError(
            f"the formula in {place} has no value, since the program that wrote it does not compute.",
            "Open the workbook in Excel or LibreOffice, and save it.",
        )
    for row in sheet.iter_rows():
        if datetime in (types := list(map(type, row))):
            timed.update(column for column, each in enumerate(types) if each is datetime)
    for cells in sheet.iter_rows(preserve_errors=True):
        yield [cell or None if type(cell) is str else _value(cell, at in timed) for at, cell in enumerate(cells)]


def main(name: str | None = None) -> None:
    with suppress(ValueError, OSError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    out, rows = sys.stdout.buffer, _rows(io.BytesIO(sys.stdin.buffer.read()), name)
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
