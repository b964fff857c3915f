"""The tables of a folder, a workbook or a database. All of this blocks."""

import glob
import io
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, cast
from urllib.parse import unquote

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.file_bytes import glob_within
from streammerge.connectors.files.settings import FileInput
from streammerge.errors import DataError, UsageError, listed, shown, system_error
from streammerge.formats.names import FORMATS, from_name
from streammerge.messages import say
from streammerge.runtime.places import Places
from streammerge.structs import dataclass

_HIDDEN = ".", "_"
_NO_TABLE = ".", "~$"  # among files. The last is the lock of a workbook that is open
# Spark's and DuckDB's names for parts; or any name with a number apart at its end, unless that is a year or a date.
_PART = re.compile(r"(?i)(part|data)[-_][0-9].*|([0-9]+)|(.*[-_. ])(?!(?:19|20)[0-9]{2}(?:[0-9]{2}){0,2}$)[0-9]+")
_DATED = re.compile(r"(?:19|20)[0-9]{2}[-_.][0-9]{2}(?:[-_.][0-9]{2})?$")


class Table(NamedTuple):
    name: str
    spec: InputSpec
    is_visible: bool = True

    @property
    def is_hidden(self) -> bool:
        """It takes part only if it is asked for."""
        return not self.is_visible or self.name.startswith(_HIDDEN)


@dataclass(frozen=True)
class TableSet:
    spec: InputSpec
    tables: Sequence[Table]
    is_workbook: bool = False
    folder: str | None = None
    subfolders: Sequence[str] = ()
    outputs: Sequence[Table] = ()  # files of its folder that the run is to replace

    @property
    def usual(self) -> list[Table]:
        return [table for table in self.tables if not table.is_hidden]

    def by_name(self, wanted: Collection[str], others: "TableSet") -> dict[str, Table]:
        """In lower case, those that are `wanted`, or all. Refuses a folder whose files may not each be a table."""
        found = defaultdict[str, list[Table]](list)
        for table in self.tables if wanted else self.usual:
            if not wanted or table.name.casefold() in wanted:
                found[table.name.casefold()].append(table)
        for twins in (each for each in found.values() if len(each) > 1):
            names = listed(table.spec.name for table in twins)
            remedy = self._to_read_as_one(f"{glob.escape(twins[0].name)}.*") if self.folder else "Diff them one by one."
            raise UsageError(f"{names} would be one table, since they have one name.", remedy)
        for name in (name for name in self.subfolders if not wanted or name.casefold() in wanted):
            inner = os.path.join(self.folder or "", name)
            problem = f"{shown(self.spec.name, 400)} has the subfolder {shown(name)}, and only files can be tables."
            raise UsageError(problem, self._to_read_as_one(os.path.relpath(glob_within(inner), self.folder)))
        for table in (table for table in self.outputs if not table.is_hidden or table.name.casefold() in wanted):
            remedy = "Write outside that folder, or to a name that starts with _."
            raise UsageError(f"{shown(table.spec.name, 400)} is both an input and an output.", remedy)
        if self.folder and not wanted:
            self._refuse_parts([] if others.folder else [table.name.casefold() for table in others.tables])
        return {name: tables[0] for name, tables in found.items()}

    def _refuse_parts(self, known: Collection[str]) -> None:
        """Unless they are `known` to be tables."""
        parts = defaultdict[str, list[Table]](list)
        for table in self.usual:
            if (found := _PART.fullmatch(table.name)) and not (
                table.name.casefold() in known or _DATED.search(table.name)
            ):
                parts[found[1] or found[3] or ""].append(table)
        for start, own in parts.items():
            if len(own) > 1 or start.lower() == "part":
                extension = os.path.basename(own[0].spec.name).removeprefix(own[0].name)
                problem = f"{listed((table.spec.name for table in own), 3)} look like the numbered parts of one table."
                raise UsageError(problem, self._to_read_as_one(f"{glob.escape(start)}*{extension}"))

    def _to_read_as_one(self, pattern: str) -> str:
        advice = "To read files as one table, give a glob such as '{}'. To choose among tables, use {--tables}."
        return say(advice, os.path.join(self.spec.name, pattern))


def may_be_a_set(spec: InputSpec) -> bool:
    """As far as that shows without reading."""
    if spec.connector.name == "sql":
        table, query = getattr(spec.settings, "table", None), getattr(spec.settings, "query", None)
        return not query and (table is None or table.rpartition(".")[2] == "*")
    if not isinstance(spec.settings, FileInput) or spec.settings.file_and_sheet(spec.folder)[1]:
        return False
    path = spec.settings.path_in(spec.folder)
    return os.path.isdir(path) or (os.path.isfile(path) and (spec.options.format or from_name(path)[0]) == "xlsx")


def set_of(spec: InputSpec, places: Places) -> TableSet:
    """Of an input that `may_be_a_set`."""
    if not isinstance(spec.settings, FileInput):
        from streammerge.connectors.sql.reader import tables_of

        return TableSet(spec, [Table(*each) for each in tables_of(spec)])
    path = spec.settings.path_in(spec.folder)
    try:
        return _folder(spec, spec.settings.path, path, places) if os.path.isdir(path) else _workbook(spec, path)
    except OSError as error:
        raise system_error(f"read {shown(path, 400)}", error) from error


def _folder(spec: InputSpec, given: str, path: str, places: Places) -> TableSet:
    names = sorted(name for name in os.listdir(path) if not name.startswith(_NO_TABLE))
    subfolders = [name for name in names if os.path.isdir(os.path.join(path, name))]
    tables, outputs = list[Table](), list[Table]()
    for name in names:
        if name not in subfolders and (stem := _table_in(name) or _zipped_table(os.path.join(path, name))):
            own = replace(spec, name=os.path.join(spec.name, name), settings=FileInput(path=os.path.join(given, name)))
            (outputs if places.output_at(os.path.join(path, name)) else tables).append(Table(unquote(stem), own))
    subfolders = [name for name in subfolders if not name.startswith(_HIDDEN)]
    return TableSet(spec, tables, folder=path, subfolders=subfolders, outputs=outputs)


def _table_in(name: str) -> str | None:
    """The name of a file without its extensions, if those show that it can be read."""
    stem, extension = os.path.splitext(name)
    if extension.lower() == ".zip":
        return _table_in(stem)
    format, compression = from_name(name)
    if not (format and FORMATS[format].decoder):
        return None
    return os.path.splitext(stem)[0] if compression else stem


def _zipped_table(path: str) -> str | None:
    """The name of an archive without its extension, if it holds one file that can be read."""
    stem, extension = os.path.splitext(os.path.basename(path))
    if extension.lower() == ".zip":
        from streammerge.connectors.files.archive import name_of_member

        with suppress(DataError):
            return stem if _table_in(name_of_member(io.FileIO(path), path)) else None
    return None


def _workbook(spec: InputSpec, path: str) -> TableSet:
    from streammerge.formats.workbook.decoder import sheets_with_data

    with open(path, "rb") as file:
        sheets = sheets_with_data(file, spec.name)
    settings = cast(FileInput, spec.settings)
    tables = [
        Table(name, replace(spec, name=f"{spec.name}#{name}", settings=replace(settings, sheet=name)), is_visible)
        for name, is_visible in sheets.items()
    ]
    return TableSet(spec, tables, is_workbook=True)
