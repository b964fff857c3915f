"""The columns that a user has chosen, and what makes each."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from streammerge.errors import UsageError, listed, shown
from streammerge.expressions.columns import ColumnSpec
from streammerge.expressions.errors import NotAsDeclared, Side
from streammerge.expressions.sources import Sources
from streammerge.messages import say
from streammerge.operations.columns.assembly import Assembler, Part, Picked
from streammerge.operations.columns.specs import Function, Spec, is_star, owner_of_members
from streammerge.operations.inputs.declared import unfit, with_declared_types
from streammerge.options.selection import Selection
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

_BY_THE_CLOCK = re.compile(
    r"""(?i)\b(?:toDate|date(?:Add|Diff|Part|Trunc)) *\(|(?:\bas|:) *date\b|['"][0-9]{4}-[-0-9T :.]+['"]"""
)


@dataclass(frozen=True)
class PassedOn:
    """Fields of one side."""

    side: Side
    shape: Shape | None

    def __call__(self, a: Picked, b: Picked) -> Rows:
        return (a if self.side == "a" else b).rows(self.shape)

    def around(self, name: str) -> tuple[PassedOn | None, PassedOn]:
        """As `Shape.around`."""
        before, after = (self.shape or Shape((), extras=True)).around(name)
        return PassedOn(self.side, before) if before else None, PassedOn(self.side, after)


@dataclass(frozen=True)
class AWithKeys:
    """A's fields. Where A is absent, the keys that it shares with B come from B."""

    side: ClassVar[Side] = "a"

    of_a: Shape
    of_b: Shape

    def __call__(self, a: Picked, b: Picked) -> Rows:
        lone_b = replace(b, indices=b.indices[a.absent])
        return a.rows(self.of_a, lone_b.rows(self.of_b) if len(lone_b.indices) else None)

    def around(self, name: str) -> tuple[AWithKeys | None, AWithKeys]:
        (a_before, a_after), (b_before, b_after) = self.of_a.around(name), self.of_b.around(name)
        return AWithKeys(a_before, b_before) if a_before and b_before else None, AWithKeys(a_after, b_after)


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
    declared: Mapping[Side, Sequence[Field]]  # a function is given no value that does not fit its type

    def __call__(self, a: Picked, b: Picked) -> Rows:
        for name, fields in self.declared.items():
            for each in fields:
                for index, problem, remedy in unfit((a if name == "a" else b).whole, each):
                    raise NotAsDeclared(index, problem, remedy, name, each.part)
        arguments = zip(*(side.records() for side in ([a] if a is b else [a, b])), strict=True)
        records = [{function.name: function.call(*each) for function in self.functions} for each in arguments]
        refuse_async([value for record in records for value in record.values()], "a column")
        return ObjectRows(records, {function.name: function.type for function in self.functions})


def visible_layout(input: Schema) -> Layout:
    """As an expression sees it."""
    return replace(input.layout or Layout(), tentative=input.may_bring_any_field)


def in_one_zone(input: Schema) -> Layout:
    """The `visible_layout`. Where the inputs' zones differ, expressions go by UTC."""
    layout = visible_layout(input)
    if len(input.zones) < 2:
        return layout

    def in_utc(field: Field) -> Field:
        if not (type := field.type):
            return field
        has_zone = type.family == "date" and type.spelling.zone != "UTC"
        return replace(field, type=type.as_mixed(zone="UTC") if has_zone else type.spelt(zone="UTC"))

    return layout.mapped(in_utc)


def of_zones(input: Schema, selection: Selection) -> dict[str, str]:
    """The warning that goes with `in_one_zone`."""
    goes_by_clock = any(map(_BY_THE_CLOCK.search, (*selection.where, *selection.written_columns)))
    return going_by_utc("expressions", input) if goes_by_clock else {}


def going_by_utc(what: str, input: Schema) -> dict[str, str]:
    if input.silent or len(input.zones) < 2:
        return {}
    warning = "the inputs are in the zones {}, so {} go by UTC. For another clock, give all one {--timezone}."
    return {"zones": say(warning, listed(input.zones), what)}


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
    columns = _Columns()
    declared = {side: with_declared_types(input.layout or ()) for side, input in inputs.items() if not input.objects}
    for spec in (each for given in specs for each in _with_members(given, sources)):
        if isinstance(spec, Function):
            columns.add(Field(spec.name, spec.type, json=True), Called([spec], declared))
        elif usual and is_star(spec) and spec.expression == "*":
            columns.add_all(*usual())
        elif is_star(spec):
            from streammerge.expressions.compile import side_of_star

            side = side_of_star(spec, sources)
            layout = (inputs[side].layout or Layout(open=True)).mapped(partial(sources.as_joined, side))
            columns.add_all(layout, [PassedOn(side, shape_of_all(inputs[side]))])
        else:
            columns.add(*_column_of(spec, inputs, sources))
    return columns.layout(), _joined_up(columns.parts)


@dataclass
class _Columns:
    """Those that have been chosen so far."""

    fields: list[Field] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    starred: list[Layout] = field(default_factory=list)
    replaceable: set[str] = field(default_factory=set)  # the fields that a star has brought

    def add_all(self, layout: Layout, parts: Sequence[Part]) -> None:
        self.fields += layout
        self.parts += parts
        self.starred.append(layout)
        self.replaceable.update(layout.names)

    def add(self, new: Field, part: Part) -> None:
        """It takes the place of a star's field of that name, also of one that no record has had yet."""
        names = [each.name for each in self.fields]
        if new.name in names and new.name not in self.replaceable:
            raise _clash(new.name)
        self.replaceable.discard(new.name)
        place = names.index(new.name) if new.name in names else len(names)
        self.fields[place : place + 1] = [new]
        parts: list[Part] = []
        for each in self.parts:
            before, after = each.around(new.name) if isinstance(each, PassedOn | AWithKeys) else (None, each)
            parts += [before, part, after] if before else [after]
        self.parts = parts if len(parts) > len(self.parts) else [*parts, part]

    def layout(self) -> Layout:
        starred, names = self.starred, {each.name for each in self.fields}
        beyond = tuple(field for each in starred for field in each.beyond if field.name not in names)
        layout = Layout(tuple(self.fields), any(e.open for e in starred), any(e.tentative for e in starred), beyond)
        if clash := next((field.name for field in self.fields if layout.by_name[field.name] is not field), None):
            raise _clash(clash)
        return layout


def _clash(name: str) -> UsageError:
    return UsageError(f"two columns are named {shown(name)}.", say("Name one of them: {-c:NAME=EXPRESSION}."))


def _joined_up(parts: Sequence[Part]) -> list[Part]:
    """Neighbouring fields of one side are copied together, and neighbouring functions are called together."""
    joined: list[Part] = []
    for part in parts:
        match joined[-1:], part:
            case [Called(earlier, declared)], Called(later):
                joined[-1] = Called([*earlier, *later], declared)
            case [PassedOn(side, Shape(earlier, False))], PassedOn(other, Shape(later, False)) if side == other:
                joined[-1] = PassedOn(side, Shape((*earlier, *later)))
            case _:
                joined.append(part)
    return joined


def _with_members(spec: Spec, sources: Sources) -> Sequence[Spec]:
    if not (owner := owner_of_members(spec)):
        return [spec]
    from streammerge.expressions.compile import members_in

    return [ColumnSpec(name, None, f"{owner}.[{name.replace(']', ']]')}]") for name in members_in(owner, sources)]


def shape_of_all(input: Schema) -> Shape:
    """All of an input's fields, with nulls where it has no record."""
    slots = (Slot(field.name, field.name, field.type) for field in input.layout or () if not field.late)
    return Shape(tuple(slots), extras=input.may_have_other_fields or any(field.json for field in input.layout or ()))


def _column_of(spec: ColumnSpec, inputs: Mapping[Side, Schema], sources: Sources) -> tuple[Field, Part]:
    from streammerge.expressions.compile import compile_column

    column = compile_column(spec, sources)
    if not column.source:
        return Field(column.name, column.type, part=column.part), Evaluated(column)
    side, source = column.source
    source = visible_layout(inputs[side]).by_name.get(source.name, source)  # a bare field keeps its own zone
    if twin := column.twin:
        both = in_both(source, twin)
        shapes = (Shape((Slot(column.name, each.name, as_spelt(both.type, each)),)) for each in (source, twin))
        return replace(both, name=column.name, late=False), AWithKeys(*shapes)
    own = replace(sources.as_joined(side, source), name=column.name, late=False)
    return own, PassedOn(side, Shape((Slot(column.name, source.name),)))
