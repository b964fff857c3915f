"""Rows seen through a shape, without a copy."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import field
from typing import Any

from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.shape import Shape, Slot
from streammerge.structs import dataclass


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

    def joined(self, parts: Sequence["Shaped"], *, copy: bool = True) -> Rows:
        return Shaped(self.base.joined([part.base for part in parts], copy=copy), self.shape)

    def slice(self, start: int, stop: int) -> Rows:
        return Shaped(self.base.slice(start, stop), self.shape)

    def take(self, indices: Indices) -> Rows:
        return Shaped(self.base.take(indices), self.shape)

    def sizes(self) -> Ints:
        return self.base.sizes()

    def lean(self) -> Rows:
        return Shaped(self.base.lean(), self.shape)

    def held(self) -> Rows:
        return Shaped(self.base.held(), self.shape)

    def sparse(self) -> Rows:
        return Shaped(self.base.sparse(), self.shape.sparse)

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
        slot = self.slot(name)
        return self._fitted(Column.absent(len(self)) if slot.source is None else self.base.column(slot.source), slot)

    def prepare(self, names: Collection[str]) -> None:
        self.base.prepare([source for name in names if (source := self.slot(name).source) is not None])

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        slot = self.slot(name)
        if slot.source is None:
            return view(self.column(name))
        return self.base.convert(slot.source, lambda column: view(self._fitted(column, slot)))

    def csv(self, names: Sequence[str]) -> Texts:
        lines = self.base.shaped_csv(self.shape, [self.slot(name) for name in names])
        return Rows.csv(self, names) if lines is None else lines

    def json(self) -> Texts:
        lines = self.base.shaped_json(self.shape)
        return Rows.json(self) if lines is None else lines

    def objects(self) -> list[Any]:
        records = self.base.shaped_objects(self.shape)
        return Rows.objects(self) if records is None else records

    def constant(self, name: str, text: str) -> Rows:
        return self.base.constant(name, text)

    def spelt(self, index: int, part: int = 0) -> str:
        return self.base.spelt(index, part)

    def _extra_sources(self) -> dict[str, str]:
        if self._extras is None:
            self._extras = self.shape.extra_sources(self.base.fields()) if self.shape.extras else {}
        return self._extras

    def slot(self, name: str) -> Slot:
        return self.shape.by_name.get(name) or Slot(name, self._extra_sources().get(name), self.shape.of_later(None))

    def _fitted(self, column: Column, slot: Slot) -> Column:
        column = column.with_type(slot.type_over(column.type))
        if column.form == "json" and slot.name in self.shape.padded and column.raw().nulls() is not None:
            return column.with_values(column.raw().fill_null(json_default(slot)))
        return column


def json_default(slot: Slot) -> bytes:
    """The JSON that stands in where a record lacks the field."""
    if slot.default is None:
        return b"null"
    return Column.constant(slot.default, 1, slot.type).json_cells()[0] or b"null"
