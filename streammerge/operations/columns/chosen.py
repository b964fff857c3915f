"""The columns that a user has chosen, and what makes each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from streammerge.errors import UsageError, shown
from streammerge.expressions.columns import ColumnSpec
from streammerge.expressions.errors import Side
from streammerge.expressions.sources import Sources
from streammerge.messages import say
from streammerge.operations.columns.assembly import Assembler, Part, Picked
from streammerge.operations.columns.specs import Function, Spec, is_star, owner_of_members
from streammerge.plan.schema import Schema
from streammerge.records.results import refuse_async
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout, in_both
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import Type
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.expressions.compile import Compiled, Condition


@dataclass(frozen=True)
class PassedOn:
    """Fields of one side."""

    side: Side
    shape: Shape | None

    def __call__(self, a: Picked, b: Picked) -> Rows:
        return (a if self.side == "a" else b).rows(self.shape)


@dataclass(frozen=True)
class AWithKeys:
    """A's fields. Where A is absent, the keys that it shares with B come from B."""

    side: ClassVar[Side] = "a"

    of_a: Shape
    of_b: Shape

    def __call__(self, a: Picked, b: Picked) -> Rows:
        lone_b = replace(b, indices=b.indices[a.absent])
        return a.rows(self.of_a, lone_b.rows(self.of_b) if len(lone_b.indices) else None)


def as_spelt(shared: Type | None, own: Field) -> Type | None:
    """The type to read one side's values by."""
    if not (own.type and shared):
        return shared
    return own.type if own.type.spelling.format or own.type.kind == shared.kind else shared.spelt_like(own.type)


@dataclass(frozen=True)
class Evaluated:
    column: Compiled

    def __call__(self, a: Picked, b: Picked) -> Rows:
        from streammerge.records.rows.table_rows import TableRows

        return TableRows({self.column.name: self.column.evaluate(a.whole, b.whole)}, len(a.indices))


@dataclass(frozen=True)
class Called:
    functions: Sequence[Function]

    def __call__(self, a: Picked, b: Picked) -> Rows:
        arguments = zip(*(side.records() for side in ([a] if a is b else [a, b])), strict=True)
        records = [{function.name: function.call(*each) for function in self.functions} for each in arguments]
        refuse_async([value for record in records for value in record.values()], "a column")
        return ObjectRows(records, {function.name: function.type for function in self.functions})


def visible_layout(input: Schema) -> Layout:
    """As an expression sees it."""
    return replace(input.layout or Layout(), tentative=input.may_bring_any_field)


def assembler_of(
    parts: Sequence[Part], inputs: Mapping[Side, Schema], where: Sequence[str], sources: Sources
) -> Assembler:
    """Each side's records stay behind the result, even if none of their fields does, so that they can be rejected."""
    parts, records = list(parts), []
    for side, input in inputs.items():
        holders = [index for index, part in enumerate(parts) if getattr(part, "side", None) == side]
        if not (holders or input.objects):
            parts.append(PassedOn(side, Shape(())))
        records.append((holders[0] if holders else len(parts) - 1, (input.layout or Layout()).depth))
    objects = [input.objects for input in inputs.values()]
    return Assembler(parts, objects, _conditions(where, sources), tuple(records))


def _conditions(expressions: Sequence[str], sources: Sources) -> list[Condition]:
    if not expressions:
        return []
    from streammerge.expressions.compile import compile_condition

    return [compile_condition(expression, sources) for expression in expressions]


def chosen_columns(
    specs: Sequence[Spec],
    inputs: Mapping[Side, Schema],
    sources: Sources,
    usual: Callable[[], tuple[Layout, list[Part]]] | None = None,
) -> tuple[Layout, list[Part]]:
    """`usual` gives what a bare * stands for, if that is not just the fields of A."""
    fields: list[Field] = []
    parts: list[Part] = []
    starred: list[Layout] = []
    for spec in (each for given in specs for each in _with_members(given, sources)):
        if isinstance(spec, Function):
            fields.append(Field(spec.name, spec.type, json=True))
            earlier = last.functions if parts and isinstance(last := parts[-1], Called) else ()
            parts[len(parts) - bool(earlier) :] = [Called([*earlier, spec])]
        elif usual and is_star(spec) and spec.expression == "*":
            layout, more = usual()
            fields, parts, starred = [*fields, *layout], parts + more, [*starred, layout]
        elif is_star(spec):
            from streammerge.expressions.compile import side_of_star

            side = side_of_star(spec, sources)
            layout = inputs[side].layout or Layout(open=True)
            parts.append(PassedOn(side, shape_of_all(inputs[side])))
            fields, starred = [*fields, *(sources.as_joined(side, each) for each in layout)], [*starred, layout]
        else:
            fields.append(_add_column(parts, spec, sources))
    beyond = tuple(field for each in starred for field in each.beyond)
    layout = Layout(tuple(fields), any(e.open for e in starred), any(e.tentative for e in starred), beyond)
    if clash := next((field.name for field in fields if layout.by_name[field.name] is not field), None):
        raise UsageError(f"two columns are named {shown(clash)}.", say("Name one of them: {-c:NAME=EXPRESSION}."))
    return layout, parts


def _with_members(spec: Spec, sources: Sources) -> Sequence[Spec]:
    if not (owner := owner_of_members(spec)):
        return [spec]
    from streammerge.expressions.compile import members_in

    return [ColumnSpec(name, None, f"{owner}.[{name.replace(']', ']]')}]") for name in members_in(owner, sources)]


def shape_of_all(input: Schema) -> Shape:
    """All of an input's fields, with nulls where it has no record."""
    slots = (Slot(field.name, field.name, field.type) for field in input.layout or () if not field.late)
    return Shape(tuple(slots), extras=input.may_have_other_fields or any(field.json for field in input.layout or ()))


def _add_column(parts: list[Part], spec: ColumnSpec, sources: Sources) -> Field:
    from streammerge.expressions.compile import compile_column

    column = compile_column(spec, sources)
    if not column.source:
        parts.append(Evaluated(column))
        return Field(column.name, column.type, part=column.part)
    side, source = column.source
    if twin := column.twin:
        both = in_both(source, twin)
        parts.append(
            AWithKeys(*(Shape((Slot(column.name, each.name, as_spelt(both.type, each)),)) for each in (source, twin)))
        )
        return replace(both, name=column.name, late=False)
    slot, last = Slot(column.name, source.name), parts[-1] if parts else None
    # Neighbouring fields of one side are copied together.
    if isinstance(last, PassedOn) and last.side == side and last.shape and not last.shape.extras:
        parts[-1] = PassedOn(side, Shape((*last.shape.slots, slot)))
    else:
        parts.append(PassedOn(side, Shape((slot,))))
    return replace(sources.as_joined(side, source), name=column.name, late=False)
