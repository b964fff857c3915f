"""Rows seen through a shape, without a copy."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from streammerge.records.column import Column, as_kind
from streammerge.records.csv_rows import MANY_COLUMNS, CsvRows, csv_table
from streammerge.records.json_rows import JsonRows, json_table
from streammerge.records.rows import Indices, Rows
from streammerge.records.shape import Shape, Slot
from streammerge.records.strings import Array, Ints, literal
from streammerge.records.table_rows import TableRows


@dataclass(eq=False, slots=True)
class Shaped(Rows):
    """An input's records under the output's names, types and defaults."""

    base: Rows
    shape: Shape
    _extras: dict[str, str] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.base)

    @property
    def nbytes(self) -> int:
        return self.base.nbytes

    @property
    def kin(self) -> Hashable:
        return self.shape, self.base.kin

    def joined(self, parts: Sequence["Shaped"]) -> Rows:
        return Shaped(self.base.joined([part.base for part in parts]), self.shape)

    def slice(self, start: int, stop: int) -> Rows:
        return Shaped(self.base.slice(start, stop), self.shape)

    def take(self, indices: Indices) -> Rows:
        return Shaped(self.base.take(indices), self.shape)

    def sizes(self) -> Ints:
        return self.base.sizes()

    def lean(self) -> Rows:
        return Shaped(self.base.lean(), self.shape)

    def unshaped(self) -> Rows:
        return self.base.unshaped()

    def leaves(self) -> Sequence[Rows]:
        return self.base.leaves()

    def shaped(self, shape: Shape) -> Rows:
        return self.base.shaped(self.shape.then(shape))

    def fields(self) -> Sequence[str]:
        padded, slots = self.shape.padded, self.shape.slots
        own = set(self.base.fields() if len(padded) < len(slots) else ())
        return [*(slot.name for slot in slots if slot.name in padded or slot.source in own), *self._extra_sources()]

    def column(self, name: str) -> Column:
        slot = self._slot(name)
        return self._fitted(Column.absent(len(self)) if slot.source is None else self.base.column(slot.source), slot)

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        slot = self._slot(name)
        if slot.source is None:
            return view(self.column(name))
        return self.base.convert(slot.source, lambda column: view(self._fitted(column, slot)))

    def csv(self, names: Sequence[str]) -> Array:
        slots, padded = [self._slot(name) for name in names], self.shape.padded
        if isinstance(self.base, JsonRows) and len(names) > MANY_COLUMNS:
            fills = [(slot.source, _json_default(slot) if slot.name in padded else b"null") for slot in slots]
            return csv_table(self.base.values(fills), len(names))
        base = self.base
        if isinstance(base, TableRows) and not base.columns:  # as the absent side of a join is
            base = CsvRows(pa.repeat(literal("\n"), len(base)), ())
        if not isinstance(base, CsvRows):
            return Rows.csv(self, names)
        defaults = {at: slot.default for at, slot in enumerate(slots) if slot.default and slot.name in padded}
        return base.rearranged([slot.source for slot in slots], defaults)

    def json(self) -> Array:
        if isinstance(self.base, JsonRows):
            return self.base.reshaped(self.shape, {slot.name: _json_default(slot) for slot in self.shape.slots})
        if isinstance(self.base, CsvRows) and len(self.base.names) > MANY_COLUMNS:
            names = tuple(self.fields())
            slots = [self._slot(name) for name in names]
            if slots and {slot.source for slot in slots} <= set(self.base.names):
                return json_table(CsvRows(self.csv(names), names).values(), {slot.name: slot.type for slot in slots})
        return Rows.json(self)

    def objects(self) -> list[Any]:
        if not isinstance(self.base, JsonRows):
            return Rows.objects(self)
        records = JsonRows(self.json()).objects()
        for slot in self.shape.slots:
            if slot.type and slot.type.kind in ("decimal", "float"):
                having = [record for record in records if slot.name in record]
                values = as_kind([record[slot.name] for record in having], slot.type.kind)
                for record, value in zip(having, values, strict=True):
                    record[slot.name] = value
        return records

    def spelt(self, index: int) -> str:
        return self.base.spelt(index)

    def _extra_sources(self) -> dict[str, str]:
        if self._extras is None:
            self._extras = self.shape.extra_sources(self.base.fields()) if self.shape.extras else {}
        return self._extras

    def _slot(self, name: str) -> Slot:
        return self.shape.by_name.get(name) or Slot(name, self._extra_sources().get(name))

    def _fitted(self, column: Column, slot: Slot) -> Column:
        column = replace(column, type=slot.type or column.type)
        return column.filled(_json_default(slot)) if column.has_gaps and slot.name in self.shape.padded else column


def _json_default(slot: Slot) -> bytes:
    if slot.default is None:
        return b"null"
    return str(Column.constant(slot.default, 1, slot.type).json()[0].as_py()).encode()
