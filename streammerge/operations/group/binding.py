"""Binding a group: what it keeps of each record, and how its columns come from that."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from streammerge.errors import UsageError, listed, shown
from streammerge.expressions.columns import ColumnSpec
from streammerge.expressions.compile import Condition, compiled
from streammerge.expressions.errors import Place
from streammerge.expressions.logic import require_condition
from streammerge.expressions.moments import HOUR
from streammerge.expressions.nodes import FieldNode, Frame
from streammerge.expressions.sources import Sources
from streammerge.expressions.syntax import fields_in, parse
from streammerge.messages import say
from streammerge.operations.by_key import BoundByKey, bind_key_and_time
from streammerge.operations.columns.chosen import going_by_utc, in_one_zone, of_zones
from streammerge.operations.columns.specs import parsed
from streammerge.operations.group.aggregates import Aggregate, Count, KeyField
from streammerge.operations.group.checking import GroupChecker, aggregate_in, calls_in
from streammerge.operations.group.folding import Aggregation, Result
from streammerge.operations.group.options import GroupOptions
from streammerge.operations.group.periods import Periods
from streammerge.operations.inputs.alignment import align
from streammerge.operations.inputs.binding_keys import BoundKey
from streammerge.operations.inputs.binding_times import of_milliseconds
from streammerge.operations.operation import LayoutOptions
from streammerge.plan.description import Pace
from streammerge.plan.names import unseen_names
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.keys.bound_part import BoundPart
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout, locate
from streammerge.records.schema.scalars import SECOND
from streammerge.structs import dataclass

_OF_EVERY_FIELD = re.compile(r"(?i)(first|last|min|max)\s*\(\s*\*\s*\)")


@dataclass(frozen=True)
class BoundGroup(BoundByKey):
    aggregation: Aggregation


def uses_of_group(options: GroupOptions, index: int, wanted: Uses) -> Uses:
    specs = _specs_of(options)
    has_star = any(_OF_EVERY_FIELD.fullmatch(spec.expression) for spec in specs)
    expressions = [*((spec.name, spec.expression) for spec in specs), *((None, each) for each in options.where)]
    calls = (call for name, text in expressions if "(" in text for call in calls_in(name, text))
    own = Uses.of_values(name for call in calls for name in fields_in(call)) | options.uses(index)
    needs = Uses(every_name=has_star, every_type=has_star or wanted.every_type, digits=wanted.digits)
    return own | needs | Uses(nested=wanted.nested)


def _specs_of(options: GroupOptions) -> list[ColumnSpec]:
    specs = [parsed(column) for column in (("count()",) if options.columns is None else options.columns)]
    if not all(isinstance(spec, ColumnSpec) for spec in specs):
        raise UsageError("a group's columns are expressions, not functions.", "Call the function in select afterwards.")
    return [spec for spec in specs if isinstance(spec, ColumnSpec)]


def bind_group(name: str, options: GroupOptions, inputs: Sequence[Schema]) -> BoundGroup:
    inputs = [replace(input, objects=False) for input in inputs]
    aligned, keys = align(LayoutOptions(layout="union"), inputs, needs_fields=True), bind_key_and_time(options, inputs)
    together = Schema.after(inputs, name, aligned.layout)
    layout = in_one_zone(together)
    if options.goes_by_time and together.pace > Pace.STORED:
        layout = layout.mapped(_exactly)
    binder = _Binder(Sources({"a": layout}))
    periods = binder.add_period(options.every, keys["time"], together) if options.every else None
    if "key" in keys:
        binder.add_key(keys["key"])
    key_layout = Layout(tuple(binder.fields.values()))
    for spec in _specs_of(options):
        if star := spec.name is None and _OF_EVERY_FIELD.fullmatch(spec.expression):
            _refuse_unknown_fields(spec, inputs)
            binder.add_every_field(star[1], key_layout)
        else:
            binder.add_column(spec, key_layout)
    conditions = list(map(binder.condition, options.where))
    if not (binder.fields or options.columns):
        raise UsageError("the group has no key and no column.", say("Name a column, or leave {--column} out."))
    output = Schema.after(inputs, name, Layout(tuple(binder.fields.values())), "by key")
    used = binder.records.used
    return BoundGroup(
        [output],
        [replace(fitting, are_held=False) for fitting in aligned.fittings],
        keys,
        Aggregation(binder.aggregates, periods, binder.results, conditions),
        warnings=dict(_lacking(used, inputs))
        | of_zones(together, options)
        | _of_periods(options, together)
        | of_milliseconds(keys if options.every else {}),
        unseen=[*(name for key in keys.values() for name in key.unseen), *unseen_names(used, inputs)],
    )


def _of_periods(options: GroupOptions, inputs: Schema) -> dict[str, str]:
    """An hour is much the same period in any zone, but a day is not."""
    return going_by_utc("periods", inputs) if (options.every or 0) > HOUR else {}


def _exactly(field: Field) -> Field:
    """Whether a live input's numbers are floats must not depend on which of them came first."""
    type = field.type
    if type and type.meant == "float" and not type.certain:
        type = replace(type, kind="decimal") if type.kind == "float" else replace(type, reads="decimal")
    return replace(field, type=type, members=field.members and tuple(map(_exactly, field.members)))


class _Binder:
    def __init__(self, records: Sources) -> None:
        self.records = records
        self.aggregates: dict[str, Aggregate] = {"count()": Count("count()")}  # which tells how many records are held
        self.fields: dict[str, Field] = {}  # of the output
        self.results: dict[str, Result] = {}  # what makes each
        self._replaceable: set[str] = set()

    def _add(self, field: Field, result: Result) -> None:
        if field.name in self.fields and field.name not in self._replaceable:
            raise UsageError(
                f"two columns are named {shown(field.name)}.", say("Name one of them: {-c:NAME=EXPRESSION}.")
            )
        self._replaceable.discard(field.name)
        self.fields[field.name], self.results[field.name] = field, result

    def add_period(self, every: float, time: BoundKey, together: Schema) -> Periods:
        zones = together.zones
        field, _ = self._part_of_key(time.parts[0][0])
        periods = Periods(round(every * SECOND), zones[0] if len(zones) == 1 else "UTC", field.type)
        self._add(Field(field.name, periods.type), Aggregation.PERIOD)
        return periods

    def add_key(self, key: BoundKey) -> None:
        for part in key.parts[0]:
            field, column = self._part_of_key(part)
            name = f"key({part.part.field})"
            self.aggregates[name] = KeyField(replace(field, name=name), column)
            self._add(field, name)

    def _part_of_key(self, part: BoundPart) -> tuple[Field, Callable[[Frame], Column]]:
        """A type that the key declares is that of the field in the output."""
        layout, written = self.records.layouts["a"], part.part.field
        source, path = locate(written, layout)
        if not source:
            source, path = Field(part.field, json=True), list(part.path)
        own = (
            replace(source, name=written, type=(source.member(path) or Field("")).type, members=None)
            if path
            else source
        )
        type = replace(part, field_type=own.type or part.field_type).own_type() if part.part.type else own.type
        node = FieldNode(Place(None, written, 0, len(written)), type, "a", replace(source, type=own.type), tuple(path))
        field = Field(
            own.name,
            type and replace(type, is_levelled=False),
            own.json or bool(path),
            guessed=own.guessed,
            members=own.members,
        )
        return field, lambda frame: node.column(frame.sides["a"], type)

    def add_every_field(self, function: str, keys: Layout) -> None:
        for name in self.records.layouts["a"].without(self.fields).names:
            self.add_column(ColumnSpec(name, None, f"{function}([{name.replace(']', ']]')}])"), keys)
            self._replaceable.add(name)

    def add_column(self, spec: ColumnSpec, keys: Layout) -> None:
        if spec.name is None and keys.find(spec.expression.strip("[]")):
            return None  # as SQL would have it named
        if spec.expression == "*":
            raise UsageError("a group has no one value of every field.", say("Choose one, as in {-c:last(*)}."))
        checker = self._checker(spec.name, spec.expression, keys)
        node = checker.check()
        name = spec.name or _own_name(spec.expression, self.records.layouts["a"])
        if isinstance(node, FieldNode) and not (spec.type or node.path):
            return self._add(replace(node.source, name=name), self._result_of(node.source.name))
        column = compiled(name, node, spec.type, checker.used)
        return self._add(Field(name, column.type), column)

    def _result_of(self, name: str) -> Result:
        return self.results.get(name) or name.removeprefix(" ")

    def condition(self, expression: str) -> Condition:
        require_condition(node := self._checker(None, expression, Layout(tuple(self.fields.values()))).check())
        return Condition(node)

    def _checker(self, name: str | None, expression: str, groups: Layout) -> GroupChecker:
        return GroupChecker(name, expression, Sources({"a": groups}), records=self.records, aggregates=self.aggregates)


def _own_name(expression: str, records: Layout) -> str:
    """Of a column that is one aggregate of a field: count, sum_qty, or for first and last the field's own."""
    tree = parse(None, expression)
    arguments = [child for child in tree.children if not isinstance(child, str | None)]
    if not (function := aggregate_in(tree)) or any(each.data != "field" for each in arguments):
        raise UsageError(
            f"the column {shown(expression)} needs a name.", say("Give it one, as in {-c:{}}.", f"total={expression}")
        )
    names = [(records.find(name) or Field(name)).name for name in fields_in(tree)]
    return "_".join(names if function in ("first", "last") else [function, *names])


def _refuse_unknown_fields(spec: ColumnSpec, inputs: Sequence[Schema]) -> None:
    for input in inputs:
        has_names = all(source.options and source.options.names for source in input.sources)
        is_open = input.from_senders or (input.endless and input.layout and input.layout.tentative)
        if is_open and not has_names:
            raise UsageError(
                f"{shown(input.name, 400)} may bring any field at any time, which {spec.expression} would leave out.",
                say("Give a column for each field, or declare them all with {--names}."),
            )


def _lacking(names: set[str], inputs: Sequence[Schema]) -> Iterator[tuple[str, str]]:
    for name in sorted(names):
        known = (each for each in inputs if each.has_records and not each.may_bring_any_field)
        if others := [each.name for each in known if each.layout and not locate(name, each.layout)[0]]:
            warning = "{} is not a field of {}, and counts as null there. If it has another name, use {--rename}."
            yield f"lacking {name}", say(warning, shown(name), listed(others))
