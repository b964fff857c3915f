"""The columns that a user has chosen, and what makes each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from streammerge.errors import UsageError, shown
from streammerge.expressions.columns import ColumnSpec
from streammerge.expressions.errors import Side
from streammerge.expressions.sources import Sources
from streammerge.operations.columns.assembly import Assembler, Part, Picked
from streammerge.operations.columns.specs import Function, Spec, is_star
from streammerge.operations.inputs.input import Input, gather
from streammerge.records.results import refuse_async
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.shape import Shape, Slot
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.expressions.compile import Compiled, Condition

_STAR_REMEDY = "Write JSON, name the columns one by one, or declare every field with --names."


@dataclass(frozen=True)
class PassedOn:
    """Fields of one side."""

    side: Side
    shape: Shape | None

    def __call__(self, a: Picked, b: Picked) -> Rows:
        return (a if self.side == "a" else b).rows(self.shape)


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


def layouts_of(inputs: Mapping[Side, Input]) -> dict[Side, Layout]:
    return {side: replace(input.layout or Layout(), provisional=input.provisional) for side, input in inputs.items()}


def conditions_of(expressions: Sequence[str], sources: Sources) -> list[Condition]:
    if not expressions:
        return []
    from streammerge.expressions.compile import compile_condition

    return [compile_condition(expression, sources) for expression in expressions]


def chosen_columns(
    specs: Sequence[Spec],
    inputs: Mapping[Side, Input],
    sources: Sources,
    *,
    header: bool,
    usual: Callable[[], tuple[Layout, list[Part]]] | None = None,
) -> tuple[Layout, list[Part]]:
    """Under a `header`, a late field that would be written is an error. `usual` gives what a bare * stands for."""
    fields: list[Field] = []
    parts: list[Part] = []
    is_open = False
    for spec in specs:
        if isinstance(spec, Function):
            fields.append(Field(spec.name, spec.type, json=True))
            earlier = last.functions if parts and isinstance(last := parts[-1], Called) else ()
            parts[len(parts) - bool(earlier) :] = [Called([*earlier, spec])]
        elif usual and is_star(spec) and spec.expression == "*":
            layout, more = usual()
            fields, parts, is_open = [*fields, *layout], parts + more, is_open or layout.open
        else:
            fields += _add_parts(parts, spec, inputs, sources, header=header)
    is_open |= any(isinstance(part, PassedOn) and part.shape and part.shape.extras for part in parts)
    layout = Layout(tuple(fields), open=is_open)
    if clash := next((field.name for field in fields if layout.by_name[field.name] is not field), None):
        raise UsageError(f"two columns are named {shown(clash)}.", "Name one of them: -c NAME=EXPRESSION.")
    return layout, parts


def _add_parts(
    parts: list[Part], spec: ColumnSpec, inputs: Mapping[Side, Input], sources: Sources, *, header: bool
) -> list[Field]:
    """Add what makes one column, or all those of `in_a.*`, and give their fields."""
    from streammerge.expressions.compile import compile_column

    columns = compile_column(spec, sources)
    if not (columns and columns[0].source):
        parts += map(Evaluated, columns)
        return [Field(column.name, column.type) for column in columns]
    side, layout = columns[0].source[0], sources.layouts[columns[0].source[0]]
    own = [(column, column.source[1]) for column in columns if column.source]
    # Records of several inputs keep the notation of each.
    slots = tuple(Slot(column.name, source, None if sources.mixed else column.type) for column, source in own)
    if is_star(spec) and header:
        inputs[side].close_layout(_STAR_REMEDY)
    shape = Shape(slots, extras=is_star(spec) and not header and layout.open)
    last = parts[-1] if parts else None
    # Neighbouring fields of one side are copied together.
    if isinstance(last, PassedOn) and last.side == side and last.shape and not (last.shape.extras or shape.extras):
        parts[-1] = PassedOn(side, Shape(last.shape.slots + slots))
    else:
        parts.append(PassedOn(side, shape))
    return [replace(layout.by_name.get(source, Field("")), name=each.name, type=each.type) for each, source in own]


async def assemble_anew(
    inputs: Sequence[Input], sampled: Assembler, make: Callable[[], Assembler], has_begun: Callable[[], object]
) -> Assembler:
    """An expression depends on more than the samples. What it has computed stays good, or the run fails."""
    await gather(inputs[0].run, [input.see_all() for input in inputs])
    assembler = make()
    for before, after in zip(_fields_read(sampled), _fields_read(assembler), strict=True):
        if has_begun() and before.type and after.type and before.type.family != after.type.family:
            raise UsageError(
                f"most values of {shown(after.name)} are of another type than its first ones, "
                "which have been computed with already.",
                f"Give its type, as in --type {after.name}=text or --type {after.name}=decimal.",
            )
    return assembler


def _fields_read(assembler: Assembler) -> list[Field]:
    columns = [part.column for part in assembler.parts if isinstance(part, Evaluated)]
    return [*(f for each in assembler.conditions for f in each.fields), *(f for each in columns for f in each.fields)]
