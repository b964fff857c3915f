"""`--drop`: leaving fields out, or members of them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streammerge.errors import UsageError, shown
from streammerge.kernel.texts import Texts, joined
from streammerge.messages import say
from streammerge.records.arrays.arrow import is_, pa
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.json_members import Members
from streammerge.records.rows.object_rows import ObjectRows, as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout, locate_member, path_in_brackets
from streammerge.records.schema.shape import Shape
from streammerge.records.schema.stored import type_of
from streammerge.records.schema.types import Type
from streammerge.records.values import with_columns
from streammerge.structs import dataclass

Steps = Sequence[str]


class _Path(str):
    """A last step that also stands for the names that go on from it after a dot, as those in a diff's changes do."""

    others: Collection[str] = ()  # such names that are fields of their own


def _leads_to(steps: Steps, name: str) -> bool:
    last = steps[0]
    return [name] == steps or (isinstance(last, _Path) and name.startswith(f"{last}.") and name not in last.others)


@dataclass(frozen=True)
class Dropping:
    fields: Shape
    members: Sequence[tuple[str, Steps]]  # each with its field

    def __call__(self, rows: Rows) -> Rows:
        rows = rows.shaped(self.fields) if self.fields.dropped else rows
        for name, steps in self.members:
            if isinstance(rows, ObjectRows):
                rows = ObjectRows([_object_without(as_record(each), [name, *steps]) for each in rows.items], rows.types)
            elif name in rows.fields():
                rows = with_columns(rows, {name: _column_without(rows.column(name), steps)})
        return rows


def bind_drop(names: Sequence[str], layout: Layout, *, may_bring_any_field: bool) -> tuple[Layout, Dropping]:
    fields, members = set[str](), list[tuple[str, Steps]]()
    for name in names:
        field, steps = locate_member(name, layout, say("{--drop}"), is_sure=not may_bring_any_field)
        for changes in (each for each in layout if each.role == "changes"):
            members += [(changes.name, own) for own in _in_changes([field, *steps], layout)]
        if not steps:
            fields.add(field)
            continue
        if (own := layout.find(field)) and not (own.json or own.members or _may_have(own.type, steps)):
            problem = say("{--drop}: {} has no member {}.", shown(field), shown(".".join(steps)))
            raise UsageError(
                problem, "Only a member of an object can be dropped, not one in text or a list. Drop the field."
            )
        members.append((field, steps))
        layout = layout.mapped(partial(_field_without, field, steps))
    layout = replace(layout.without(fields), beyond=tuple(each for each in layout.beyond if each.name not in fields))
    return layout, Dropping(Shape((), extras=True, dropped=frozenset(fields)), members)


def _may_have(type: Type | None, steps: Steps) -> bool:
    """For a field whose members have not been looked at, by the struct or the map that it is stored as."""
    if not (steps and type) or type.basis == "blank" or (type.stored is not None and is_.is_map(type.stored)):
        return True
    members = dict(type.nested or ())
    return steps[0] in members and _may_have(members[steps[0]], steps[1:])


def _in_changes(path: Steps, layout: Layout) -> list[Steps]:
    """Where a diff's changes may have the values of a field or a member: under its own name, or in its owners'."""
    places: list[Steps] = []
    for spelt in (".".join, path_in_brackets):
        (own := _Path(spelt(path))).others = layout.by_name
        places.append([own])
        places += ([spelt(path[:cut]), end, *path[cut:]] for cut in range(1, len(path)) for end in ("from", "to"))
    return places


def _field_without(name: str, steps: Steps, field: Field) -> Field:
    if field.name != name:
        return field
    members = field.members and tuple(each for each in field.members if each.name.split(".")[: len(steps)] != steps)
    if field.type and field.type.stored is not None and is_.is_struct(field.type.stored):
        values = _struct_without(pa.nulls(0, field.type.stored), steps)
        return replace(field, type=type_of(pa.field(name, values.type)), members=members)
    return replace(field, type=_type_without(field.type, steps), members=members)


def _type_without(type: Type | None, steps: Steps) -> Type | None:
    if not (type and type.nested):
        return type
    kept = (
        (name, _type_without(own, steps[1:]) if name == steps[0] else own)
        for name, own in type.nested
        if [name] != steps
    )
    return replace(type, nested=tuple(kept))


def _column_without(column: Column, steps: Steps) -> Column:
    if column.form == "stored" and is_.is_struct(column.arrow):
        values = _struct_without(column.values, steps)
        return Column(values, "stored", type_of(pa.field("", values.type)))
    return column if column.form == "text" else Column(_json_without(column.json_cells(), steps), "json", column.type)


def _struct_without(values: Array, steps: Steps) -> Array:
    if is_.is_map(values.type):
        raise UsageError(say("{--drop}: {} is in a map within a struct.", shown(steps[0])), "Drop the whole map.")
    if not is_.is_struct(values.type):
        return values
    kept = [(field, child) for field, child in zip(values.type, values.flatten(), strict=True) if [field.name] != steps]
    if not kept:
        raise UsageError(
            say("{--drop}: {} is the only member of its struct.", shown(steps[0])), "Drop the whole struct."
        )
    children = [_struct_without(child, steps[1:]) if field.name == steps[0] else child for field, child in kept]
    fields = [field.with_type(child.type) for (field, _), child in zip(kept, children, strict=True)]
    return pa.StructArray.from_arrays(children, fields=fields, mask=values.is_null())


def _json_without(values: Texts, steps: Steps) -> Texts:
    objects = np.flatnonzero(values.first_bytes() == ord("{"))
    own = values.take(objects)
    members = Members(own)
    if len(steps) == 1:
        dropped = frozenset(name for name in members.names if _leads_to(steps, name))
        return values.patched(objects, members.shaped(Shape((), extras=True, dropped=dropped)).cut(0, 1))
    before, after = own.around(inner := members.column(steps[0]))
    return values.patched(objects, joined(before, _json_without(inner, steps[1:]), after))


def _object_without(value: Any, steps: Steps) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {
        name: _object_without(own, steps[1:]) if name == steps[0] else own
        for name, own in value.items()
        if not _leads_to(steps, name)
    }
