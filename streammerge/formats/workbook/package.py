"""What the zip of a workbook shows that its reader does not: its size, its tables, and cells that would be misread."""

import hashlib
import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

from defusedxml import ElementTree

from streammerge.formats.workbook.areas import Area, area_of
from streammerge.structs import dataclass

# An element's name may have a prefix. A cell gives its attributes, and then its value if it has one.
_CELL = rb"<(?:\w+:)?c (?P<attributes>[^>]*)(?<!/)>\s*"
_FORMULA = rb"<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)\s*"
_FORMULAS = re.compile(_CELL + _FORMULA + rb"(?P<saved><(?:\w+:)?(?:v|is)\b[^>]*>(?P<value>[^<]*))?")
_NEGATIVES = re.compile(_CELL + rb"(?:" + _FORMULA + rb")?<(?:\w+:)?v>-")
_PLACE = re.compile(rb"""\br=["']([A-Z]+[0-9]+)""")
_ODS_ERROR = b' office:string-value="" calcext:value-type="error"'
_BOOK = "xl/workbook.xml"
SUMMARY = "Summary (streammerge)"  # the sheet that is never read as data
OUR_SHEETS = "streammerge sheets"  # a property of the workbooks that we write


def unpacked_size(file: IO[bytes]) -> int:
    """As its zip declares it; 0 for a workbook that is no zip."""
    if not zipfile.is_zipfile(file):
        return 0
    with zipfile.ZipFile(file) as package:
        return sum(member.file_size for member in package.infolist())


def _elements(file: IO[bytes], path: str, tag: str) -> list[dict[str, Any]]:
    """The attributes of each. A file that has no such part has none."""
    with suppress(zipfile.BadZipFile, KeyError, ElementTree.ParseError), zipfile.ZipFile(file) as package:
        found = ElementTree.fromstring(package.read(path)).iter()
        own = (each for each in found if each.tag.rpartition("}")[2] == tag)
        return [{name.rpartition("}")[2]: value for name, value in each.attrib.items()} for each in own]
    return []


def _related(file: IO[bytes], path: str, kind: str) -> dict[str, str]:
    """By id, the paths of the parts that one part refers to."""
    folder, name = posixpath.split(path)
    return {
        each.get("Id", ""): posixpath.normpath(posixpath.join("/", folder, each.get("Target", "")))[1:]
        for each in _elements(file, f"{folder}/_rels/{name}.rels", "Relationship")
        if each.get("Type", "").endswith(kind)
    }


def sheets_in(file: IO[bytes]) -> dict[str, str]:
    """By name, the path of each sheet in an .xlsx file. Any other file has none."""
    paths = _related(file, _BOOK, "sheet")
    return {each.get("name", ""): paths.get(each.get("id", ""), "") for each in _elements(file, _BOOK, "sheet")}


def fingerprint(sheets: Iterable[str]) -> str:
    return hashlib.sha256("/".join(sorted(sheets)).encode()).hexdigest()


def has_only_our_sheets(file: IO[bytes]) -> bool:
    """Whether we wrote it, and nobody has added a sheet since."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(file) as package:
        return fingerprint(sheets_in(file)).encode() in package.read("docProps/custom.xml")
    return False


@dataclass(frozen=True)
class SheetTable:
    name: str
    sheet: str
    area: Area  # with its header and its totals
    totals: int  # rows
    names: list[str] | None  # of its columns, if it shows no header


def tables_in(file: IO[bytes]) -> list[SheetTable]:
    tables = []
    for sheet, path in sheets_in(file).items():
        for part in _related(file, path, "/table").values():
            for each in _elements(file, part, "table"):
                if area := area_of(each.get("ref", "")):
                    names = [column.get("name", "") for column in _elements(file, part, "tableColumn")]
                    name, totals = each.get("displayName", ""), int(each.get("totalsRowCount") == "1")
                    tables.append(
                        SheetTable(name, sheet, area, totals, names if each.get("headerRowCount") == "0" else None)
                    )
    return tables


def _cells(
    file: IO[bytes], sheet: str, pattern: re.Pattern[bytes], sign: bytes, area: Area
) -> Iterator[tuple[str, re.Match[bytes]]]:
    """The matches within an area, each with its place, such as B2. Only blocks that have the `sign` are searched."""
    if not (path := sheets_in(file).get(sheet)):
        return
    with zipfile.ZipFile(file) as package, package.open(path) as xml:
        rest = b""
        while block := xml.read(1 << 22):
            rows, _, rest = (rest[-(1 << 24) :] + block).rpartition(b"row>")
            for found in pattern.finditer(rows) if re.search(sign, rows) else ():
                place = _PLACE.search(found["attributes"])
                if not (place and (cell := area_of(place[1].decode()))) or area.has(cell.top, cell.left):
                    yield place[1].decode() if place else "a cell", found


def uncomputed_formula(file: IO[bytes], sheet: str, area: Area) -> str | None:
    """The first cell whose formula was saved without its value.

    Some programs save 0 for each, and ask for the workbook to be recalculated when it is opened.
    """
    first, are_zeros = None, True
    for place, found in _cells(file, sheet, _FORMULAS, rb"[<:]f[ >/]", area):
        is_text = re.search(rb"""\bt=["'](?:str|inlineStr)""", found["attributes"])
        if not (found["saved"] and (found["value"].strip() or is_text)):
            return place
        first, are_zeros = first or place, are_zeros and found["value"] == b"0"
    is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in _elements(file, _BOOK, "calcPr"))
    return first if are_zeros and is_stale else None


def negative_cells(file: IO[bytes], sheet: str, area: Area) -> Iterator[str]:
    return (place for place, _ in _cells(file, sheet, _NEGATIVES, rb"v>-", area))


def with_errors_as_text(file: IO[bytes]) -> IO[bytes]:
    """In an .ods file, a cell that shows #DIV/0! says that its value is empty. Without that, it is what it shows."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as package:
            if "content.xml" in package.namelist() and _ODS_ERROR in package.read("content.xml"):
                with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
                    for name in package.namelist():
                        copy.writestr(name, package.read(name).replace(_ODS_ERROR, b""))
    file.seek(0)
    return file
