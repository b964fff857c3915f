"""Records held as columns."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import orjson

from streammerge.kernel import csv
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts, lines_of
from streammerge.records.arrays import json_values
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.lines import csv_cell
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.schema.column import Column
from streammerge.records.schema.shape import Shape, Slot
from streammerge.structs import dataclass

_VARIABLE_WIDTH = "string", "large_string", "binary", "large_binary"


@dataclass(eq=False, slots=True)
class TableRows(Rows):
    columns: Mapping[str, Column]
    length: int

    @staticmethod
    def of_values(names: Sequence[str], columns: Iterable[Sequence[Any]], length: int) -> TableRows:
        """Of Python's values, each of which keeps its own type, as in JSON."""
        return TableRows({name: _json_column(values) for name, values in zip(names, columns, strict=True)}, length)

    def __len__(self) -> int:
        return self.length

    @property
    def nbytes(self) -> int:
        return sum(column.source.nbytes for column in self.columns.values())

    @property
    def joins_freely(self) -> bool:
        return all(isinstance(column.source, Texts) for column in self.columns.values())

    @property
    def kin(self) -> Hashable:
        return type(self), *((name, column.kin) for name, column in self.columns.items())

    def joined(self, parts: Sequence[TableRows], *, copy: bool = True) -> TableRows:
        columns = {name: Column.concat([part.columns[name] for part in parts]) for name in self.columns}
        columns = {name: column.compact() for name, column in columns.items()} if copy else columns
        return type(self)(columns, sum(map(len, parts)))

    def slice(self, start: int, stop: int) -> TableRows:
        return type(self)({name: column.slice(start, stop) for name, column in self.columns.items()}, stop - start)

    def take(self, indices: Indices) -> TableRows:
        chosen = np.asarray(indices, np.int64)
        return type(self)({name: column.take(chosen) for name, column in self.columns.items()}, len(chosen))

    def sizes(self) -> Ints:
        return sum((_sizes(column.source) for column in self.columns.values()), np.zeros(self.length, np.int64))

    def fields(self) -> Sequence[str]:
        return list(self.columns)

    def column(self, name: str) -> Column:
        return self.columns[name] if name in self.columns else Column.absent(self.length)

    def shaped(self, shape: Shape) -> Rows:
        return Shaped(self, shape)

    def csv_cells(self, names: Sequence[str]) -> Texts:
        return csv.quoted(self.column(names[0]).cells()) if len(names) == 1 else Rows.csv_cells(self, names)

    def shaped_csv(self, shape: Shape, slots: Sequence[Slot]) -> Texts | None:
        if self.columns:
            return None
        # The absent side of a join has no columns, so all its lines are the same.
        line = ",".join(csv_cell(slot.default or "") if slot.name in shape.padded else "" for slot in slots)
        return Texts.repeat(line + "\n", self.length)

    def constant(self, name: str, text: str) -> Rows:
        return constant_rows(name, text, len(self))


def _json_column(values: Sequence[Any]) -> Column:
    types = set(map(type, values))
    if float in types:  # JSON has no infinity
        values = [Decimal(each) if type(each) is float and not math.isfinite(each) else each for each in values]
        types = set(map(type, values))
    dumps = orjson.dumps if types <= {str, float, bool, NoneType} else json_values.dumps
    return Column(lines_of(b"\n".join(map(dumps, values))), "json")


def _sizes(values: Texts | Array) -> Ints:
    if isinstance(values, Texts):
        return values.sizes + 16
    if values.type in _VARIABLE_WIDTH:
        return np.asarray(pc.binary_length(values).fill_null(0), np.int64) + 8
    return np.full(len(values), values.nbytes // max(len(values), 1))


def constant_rows(name: str, text: str, length: int) -> TableRows:
    return TableRows({name: Column.constant(text, length)}, length)
