"""Records held as lines of JSON, with a field parsed only when it is asked for."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np

from streammerge.kernel import json
from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts, joined
from streammerge.records.arrays import json_values
from streammerge.records.arrays.lines import columns_in, delimited
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.json_members import Members
from streammerge.records.rows.line_rows import FEW_COLUMNS, LineRows
from streammerge.records.rows.object_rows import ObjectRows, as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.shaped import json_default
from streammerge.records.schema import spelling
from streammerge.records.schema.column import Column, as_kind
from streammerge.records.schema.shape import Shape, Slot, places_of
from streammerge.records.schema.types import NUMBERS, TEXT, Type
from streammerge.structs import dataclass

_PADDED_AT_ONCE = 1 << 18  # members, each of which takes over a hundred bytes meanwhile


@dataclass(eq=False, slots=True)
class JsonRows(LineRows):
    """Each line is one valid object, from its `{` to its `}` and a line feed."""

    lines: Texts
    names: tuple[str, ...] | None = None  # if every record has just these in this order, as a program writes them
    _fields: Sequence[str] | None = None
    is_held: bool = False
    _members: Members | None = field(default=None, repr=False)
    _columns: dict[str, Column] = field(default_factory=dict, repr=False)

    @staticmethod
    def of(records: Iterable[Any]) -> "JsonRows":
        return JsonRows(ObjectRows(list(map(as_record, records))).json())

    @property
    def kin(self) -> Hashable:
        return JsonRows, self.names

    def with_lines(self, lines: Texts) -> Self:
        return type(self)(lines, self.names)

    def lean(self) -> "JsonRows":
        return JsonRows(self.lines, self.names, self._fields)

    def fields(self) -> Sequence[str]:
        if self.names is not None:
            return self.names if len(self) else ()
        if self._fields is None:
            self._fields = self.members().names
        return self._fields

    def members(self) -> Members:
        if self._members is None:
            self._members = Members(self.lines)
        return self._members

    def column(self, name: str) -> Column:
        if self.names is None:
            return Column(self.members().column(name), "json")
        if name not in self._columns:
            if (place := places_of(self.names).get(name)) is None:
                return Column.absent(len(self))
            if len(self._columns) >= FEW_COLUMNS:
                self._cut_all(self.names)
            else:
                self._columns[name] = Column(json.cut(self.lines, [place]), "json")
        return self._columns[name]

    def columns_of(self, names: Collection[str]) -> Iterator[tuple[str, Column]]:
        if self.names is None:
            members = self.members()
            return ((name, Column(members.values.take(members.of(name)), "json")) for name in names)
        if len(names) > FEW_COLUMNS:
            self._cut_all(self.names)
        return LineRows.columns_of(self, names)

    def objects(self) -> list[Any]:
        return json_values.loads_lines(self.lines.buffer().data)

    def json(self) -> Texts:
        return self.lines

    def shaped_csv(self, shape: Shape, slots: Sequence[Slot]) -> Texts:
        def values(slot: Slot) -> Texts:
            own = (Column.absent(len(self)) if slot.source is None else rows.column(slot.source)).raw()
            return own.fill_null(json_default(slot)) if slot.default and slot.name in shape.padded else own

        rows = self.lean()
        if self.names is not None and len(slots) > FEW_COLUMNS:
            rows._cut_all(self.names)
        return delimited(columns_in(json.csv_cells(Texts.concat(list(map(values, slots)))), len(slots)))

    def shaped_objects(self, shape: Shape) -> list[Any]:
        records = JsonRows(self.shaped_json(shape)).objects()
        for slot in shape.slots:
            if slot.source is not None and slot.type and slot.type.spelling.nulls:
                cells = self.column(slot.source).cells()
                marked = spelling.marked(cells, slot.type.spelling.nulls, usual=False)
                for index in () if marked is None else np.flatnonzero(marked).tolist():
                    records[index][slot.name] = None
            if slot.type and slot.type.kind in ("decimal", "float"):
                having = [record for record in records if slot.name in record]
                values = as_kind([record[slot.name] for record in having], slot.type.kind)
                for record, value in zip(having, values, strict=True):
                    record[slot.name] = value
        return records

    def shaped_json(self, shape: Shape) -> Texts:
        """A record that the shape would only reorder stays as it is, unless the shape lists all its fields."""
        if len(self) > (step := max(_PADDED_AT_ONCE // max(len(shape.padded), 1), 1)) and self.names is None:
            pieces = (self.slice(start, start + step) for start in range(0, len(self), step))
            return Texts.concat([piece.shaped_json(shape) for piece in pieces])
        rows = self.lean()
        for slot in shape.slots:
            if slot.source and slot.type and slot.type.kind in (*NUMBERS, "bool") and slot.type.basis == "declared":
                rows = rows._with_values(slot.source, slot.type)
        return rows._rearranged(shape)

    def _cut_all(self, names: tuple[str, ...]) -> None:
        if len(self._columns) < len(names):
            columns = columns_in(json.cut(self.lines, range(len(names))), len(names))
            self._columns = {
                name: Column(own, "json") for name, own in zip(names, columns, strict=True)
            } | self._columns

    def _with_values(self, name: str, type: Type) -> "JsonRows":
        """The same records, with each number or boolean that this field spells otherwise as JSON spells it."""
        before = self.column(name).raw()
        after = Column(before, "json", type).json_cells()
        if not len(changed := np.flatnonzero(before.differ(after) & ~after.is_null())):
            return self
        members = Members(self.lines.take(changed))
        members.values = members.values.patched(members.of(name), after.take(changed))
        return JsonRows(self.lines.patched(changed, members.shaped(Shape((), extras=True))), self.names)

    def _rearranged(self, shape: Shape) -> Texts:
        if any(slot.source not in (slot.name, None) for slot in shape.slots):
            return self.members().shaped(shape)
        allowed, needed = {slot.name for slot in shape.slots if slot.source is not None}, shape.padded
        if shape.extras and not needed and shape.used <= allowed:
            return self.lines
        refused = [name not in allowed and (name in shape.used or not shape.extras) for name in self.fields()]
        is_in_order = shape.extras or self.names == tuple(shape.by_name)
        if (
            is_in_order
            and not any(refused)
            and (not needed or (self.names is not None and needed.issubset(self.names)))
        ):
            return self.lines
        members = self.members()
        lacking = members.counts(np.array([name in needed for name in members.names], np.bool_)) < len(needed)
        if not is_in_order:
            places = np.array([places_of(tuple(shape.by_name)).get(name, -1) for name in members.names], np.int64)
            falls = (np.diff(places[members.fields]) < 0) & (np.diff(members.records) == 0)
            lacking[members.records[1:][falls]] = True
        changed = np.flatnonzero(lacking | (members.counts(np.array(refused, np.bool_)) > 0))
        if len(changed) == len(self):
            return members.shaped(shape)
        return self.lines.patched(changed, Members(self.lines.take(changed)).shaped(shape))


def united_lines(left: Texts, right: Texts) -> Texts:
    """Objects with the members of two that share no name."""
    of_left, of_right = left.cut(1, 2), right.cut(1, 2)
    empty = ~(_has_members(of_left) & _has_members(of_right))
    commas = Texts.repeat(",", len(left)).nulled(empty) if empty.any() else ","
    return joined("{", of_left, commas, of_right, "}\n")


def _has_members(insides: Texts) -> Mask:
    found: Mask = insides.first_bytes() == ord('"')
    for index in np.flatnonzero(~found & (insides.sizes > 0)).tolist():
        found[index] = bool((insides[index] or b"").strip())
    return found


def member(values: Texts, step: str) -> Column:
    """One member of each of these JSON values, or with a step such as `[0]` one element. It may be absent."""
    if not re.fullmatch(r"\[[0-9]{1,18}\]", step):
        return Column(Members(values).column(step), "json")
    widths, elements = json.elements(values)
    having, firsts = np.flatnonzero(widths > int(step[1:-1])), np.cumsum(widths.clip(0)) - widths
    return Column(
        Texts.repeat(None, len(values)).patched(having, elements.take(firsts[having] + int(step[1:-1]))), "json"
    )


def at_path(column: Column, steps: Sequence[str]) -> Column:
    for step in steps:
        column = member(column.json_cells(), step)
    return column


def member_as_spelt(column: Column, steps: Sequence[str], mixed: Type) -> Column:
    """A member has the zone and the null markers of its field in its own input."""
    own = (column.type or TEXT).spelling
    return at_path(column, steps).with_type(mixed.spelt(mixed=False, zone=own.zone, nulls=own.nulls))


def read_member(rows: Rows, name: str, path: Sequence[str], type: Type | None) -> Column:
    """As `Rows.read`, at a path into a field."""
    if not (type and type.spelling.mixed):
        return at_path(rows.column(name), path)

    def levelled(column: Column) -> Array:
        return member_as_spelt(column, path, type).levelled(type)

    def unmarked(column: Column) -> Texts:
        own = member_as_spelt(column, path, type)
        return own.json_cells().nulled(own.unmarked_cells().nulls())

    if type.family:
        return Column(rows.convert(name, levelled), "text", type)
    return Column(rows.convert(name, unmarked), "json", type)
