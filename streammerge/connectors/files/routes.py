"""The paths that the values of records give, for an output with {FIELD} in its path."""

import glob
import os
import re
from collections.abc import Collection, Sequence

import numpy as np

from streammerge.connectors.files.partitions import HIVE_NULL
from streammerge.errors import UsageError, shown, suggest
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts, joined
from streammerge.kernel.values import encode_texts
from streammerge.options.urls import is_url
from streammerge.records.arrays.strings import as_texts
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.types import FAMILIES, TEXT

# A first dot would hide a file or leave the folder, and braces would be taken for a mark.
_UNFIT = re.compile(r"^\.|[\x00-\x1f\x7f%/\\{}]")
_UNFIT_IN_URL = re.compile(rf"{_UNFIT.pattern}|[:?#*\[\]]")


def fit_for(pattern: str, text: str) -> str:
    """A value as it stands in a path that is made from this pattern."""
    return (_UNFIT_IN_URL if is_url(pattern) else _UNFIT).sub(lambda found: f"%{ord(found[0]):02X}", text)


class Routes:
    def __init__(self, pattern: str, marks: Sequence[str]) -> None:
        self._pattern, self._marks = pattern, marks
        self._fields, self._in_folders = list(marks), list[str]()
        self._mark = re.compile("|".join(re.escape(f"{{{name}}}") for name in marks))
        self._paths: dict[bytes, str] = {}  # by the values

    def follow_hive(self) -> list[str]:
        """Call this for a format of columns. Gives the fields that a folder such as `region={region}` stands for."""
        folders = self._pattern.split("/")[:-1]
        self._in_folders = [name for name in self._marks if f"{name}={{{name}}}" in folders]
        return [self._fields[self._marks.index(name)] for name in self._in_folders]

    def others(self, paths: Collection[str]) -> list[str]:
        """The files that the pattern could have made, and that are not among these. This blocks."""
        found = glob.glob("*".join(map(glob.escape, self._mark.split(self._pattern))))
        return sorted({os.path.normpath(path) for path in found}.difference(map(os.path.normpath, paths)))

    @property
    def folder(self) -> str:
        """The one that all the paths are in."""
        return self._mark.split(self._pattern)[0].rpartition("/")[0] or "/" * self._pattern.startswith("/") or "."

    def bind(self, layout: Layout) -> None:
        """Python objects have no layout, and a sender's may yet grow."""
        for place, name in enumerate(self._marks):
            if field := layout.find(name):
                self._fields[place] = field.name
            elif layout.fields and not layout.tentative:
                numbers = " {n} is the part's number only in a split or a rolled output." * (name == "n")
                problem = f"{shown(f'{{{name}}}')} in the output's path is not one of its fields."
                raise UsageError(problem, suggest(name, layout.names) + numbers)

    def of(self, rows: Rows) -> tuple[Ints, list[str]]:
        """The paths of these records, after each one's place among them."""
        views = (_as_stored if mark in self._in_folders else Column.present_cells for mark in self._marks)
        columns = list(map(rows.convert, self._fields, views))
        keys = (
            columns[0]
            if len(columns) == 1
            else joined(*(encode_texts(c.fill_null(""), 0, descending=False) for c in columns))
        )
        numbers, distinct = keys.numbered()
        values = [value or b"" for value in distinct.to_list()]
        if new := [place for place, value in enumerate(values) if value not in self._paths]:
            examples = np.empty(len(values), np.int64)
            examples[numbers] = np.arange(len(numbers))
            texts = zip(*(column.take(examples[new]).to_strings() for column in columns), strict=True)
            self._paths |= {values[place]: self._path(each) for place, each in zip(new, texts, strict=True)}
        return numbers, [self._paths[value] for value in values]

    def _path(self, values: Sequence[str | None]) -> str:
        nulls = (HIVE_NULL if name in self._in_folders else "null" for name in self._marks)
        texts = (value or null for value, null in zip(values, nulls, strict=True))
        by_name = {name: fit_for(self._pattern, text) for name, text in zip(self._marks, texts, strict=True)}
        by_name |= {name: by_name[name].replace("=", "%3D") for name in self._in_folders}
        return self._mark.sub(lambda mark: by_name[mark[0][1:-1]], self._pattern)


def _as_stored(column: Column) -> Texts:
    """A folder stands for a typed column, so it has the value and not its spelling."""
    type = column.type or TEXT
    is_local = type.kind == "datetime" and type.spelling.zone != "UTC"
    if type.kind in FAMILIES and (is_local or not type.is_plain):
        return as_texts(column.levelled(type.spelt(zone="UTC")))
    return column.present_cells()
