"""Binding a match: its keys, its amounts, its times and its fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from streammerge.errors import UsageError, shown
from streammerge.expressions.sources import Sources
from streammerge.messages import say
from streammerge.operations.columns.assembly import Assembler
from streammerge.operations.columns.chosen import assembler_of
from streammerge.operations.inputs.binding_keys import BoundKey, bind_key
from streammerge.operations.inputs.binding_times import bind_times, of_milliseconds
from streammerge.operations.inputs.intake import Fitting, Horizon, Intake
from streammerge.operations.match.facts import MOST_DIGITS, FactKeyer
from streammerge.operations.match.options import ONLY_A, ONLY_B, MatchOptions
from streammerge.operations.operation import Key
from streammerge.operations.sides.fields import alike_keys, refuse_failed_export, side_by_side
from streammerge.operations.step import BoundStep
from streammerge.plan.schema import Schema
from streammerge.plan.siblings import dialect_of
from streammerge.plan.uses import Uses
from streammerge.records.keys.bound_part import BoundPart
from streammerge.records.keys.column_keyer import ColumnKeyer
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.matching import MatchKeyer
from streammerge.records.keys.time_keys import TimeKeyer
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.remedies import advice_on_number
from streammerge.records.schema.scalars import SECOND
from streammerge.records.schema.types import TEXT, Type
from streammerge.structs import dataclass

_ADDED = Field("flag", TEXT, role="flag"), Field("pass", Type("int")), Field("match", Type("int"))
_DIFFERENCE = "difference"
_DAY, _DIGITS_OF_A_SERIAL, _DIGITS_OF_A_DAY = 86_400 * SECOND, 5, 8


@dataclass(frozen=True)
class BoundMatch(BoundStep):
    """Its keys are the amount, the time, and one for each pass that has one."""

    passes: int
    assembler: Assembler
    added: Sequence[Field]

    @property
    def input_keys(self) -> list[str]:
        return list(self.keys)

    def intake(self, index: int, input: Schema, keyers: Mapping[str, Keyer], horizon: Horizon | None) -> Intake:
        of_passes = [keyers.get(f"pass {number + 1}") for number in range(self.passes)]
        keyer = FactKeyer(
            cast(ColumnKeyer | None, keyers.get("amount")),
            TimeKeyer(keyers["time"], None, False, set()) if "time" in keyers else None,
            [each and MatchKeyer(each, index, False, nulls_match=False) for each in of_passes],
        )
        return super().intake(index, input, {"key": cast(Keyer, keyer)}, horizon)


def bind_match(name: str, options: MatchOptions, inputs: Sequence[Schema]) -> BoundMatch:
    a, b = inputs = [replace(input, objects=False) for input in inputs]
    if not options.allow_empty:
        refuse_failed_export(a, ONLY_B)
        refuse_failed_export(b, ONLY_A)
    keys, added = dict[str, BoundKey](), list(_ADDED)
    for number, each in enumerate(options.each_pass, 1):
        if each.keys:
            keys[f"pass {number}"] = bind_key("match", alike_keys(*each.keys), inputs, folding=options.folding)
    if options.amounts:
        keys["amount"] = _bind_amounts(options.amounts, inputs)
        added.append(Field(_DIFFERENCE, _type_of_difference(keys["amount"])))
    if options.times:
        keys["time"] = bind_times(options.times, inputs, needs_order=False)
        _refuse_counts_of_days(keys["time"], options)
    for input in inputs:
        for own in filter(None, ((input.layout or Layout()).find(field.name) for field in added)):
            remedy = say("Give it another name, as in {--rename:{}=old_{}}.", own.name, own.name, about=input.name)
            raise UsageError(f"{input.name} has a field {shown(own.name)}, and a match adds one of that name.", remedy)
    measures = [keys[name].parts for name in ("amount", "time") if name in keys]
    a, b = (_with_measures(input, [each[side][0] for each in measures]) for side, input in enumerate(inputs))
    layout, parts = side_by_side(a, b, {})
    assembler = assembler_of(parts, {"a": a, "b": b}, (), Sources({}))
    output = Schema.after(inputs, name, replace(layout, fields=(*layout, *added)))
    fittings = [
        Fitting(reserved=[field.name for field in added] if each.may_have_other_fields else ()) for each in inputs
    ]
    unseen = [name for key in keys.values() for name in key.unseen]
    return BoundMatch(
        [output],
        fittings,
        keys,
        len(options.each_pass),
        assembler,
        added,
        warnings=of_milliseconds(keys),
        unseen=unseen,
    )


def _bind_amounts(amounts: Sequence[Key], inputs: Sequence[Schema]) -> BoundKey:
    parts = [bind_key("count", [amount], [input]).parts[0][0] for amount, input in zip(amounts, inputs, strict=True)]
    has_commas = dialect_of(inputs[0]) == dialect_of(inputs[1]) and any(
        each.own_type().has_decimal_commas for each in parts
    )
    for bound, input in zip(parts, inputs, strict=True):
        part, own = bound.part, bound.own_type()
        if has_commas:
            own = Field(part.field, own, json=bound.holds_values).beside_decimal_commas().type or own
        remedy = advice_on_number(part.field, own.spelling.example, input.name)
        if own.basis != "blank" and own.family != "number":
            raise UsageError(f"the amount {shown(part.field)} of {input.name} is {own}, not a number.", remedy)
        if own.spelling.way in ("ambiguous", "unread"):
            problem = (
                f"the amount {shown(part.field)} of {input.name} has numbers such as {shown(own.spelling.example)}"
            )
            raise UsageError(f"{problem}, whose notation has to be declared.", remedy)
    return bind_key("count", amounts, inputs).ordered_as(Type("decimal"))


def _with_measures(input: Schema, parts: Sequence[BoundPart]) -> Schema:
    names = {part.field for part in parts if not part.path}

    def marked(field: Field) -> Field:
        return replace(field, role="measure") if field.name in names else field

    return replace(input, layout=input.layout and input.layout.mapped(marked))


def _refuse_counts_of_days(times: BoundKey, options: MatchOptions) -> None:
    """A spreadsheet's 46112 or 260331 would count as seconds, and so be within days of any other."""
    goes_by_days = any(end and not end % _DAY for each in options.each_pass for end in each.within or ())
    for part, *_ in times.parts if goes_by_days and times.comparisons[0].untyped else ():
        if part.field_type.family == "number" and 0 < part.field_type.measures.digits <= _DIGITS_OF_A_DAY:
            name = part.part.field
            if part.field_type.measures.digits > _DIGITS_OF_A_SERIAL:
                remedy = say("Give its type, as in {--type:{}=date(%y%m%d)}.", name)
            else:
                column = f"{name}=dateAdd('1899-12-30', [{name}], 'day')"
                remedy = say("If they are a spreadsheet's days, give their input {-c:*} {-c:{}}.", column)
            raise UsageError(
                f"the numbers in {shown(name)} would count as seconds, but are small enough to stand for days.",
                say("{} For seconds, give {--type:{}=int}.", remedy, name),
            )


def _type_of_difference(amounts: BoundKey) -> Type:
    types = [part.own_type() for (part,) in amounts.parts]
    scales = [MOST_DIGITS if each.meant == "float" else each.measures.scale for each in types]
    if all(each.meant == "int" for each in types):
        return Type("int")
    return Type("decimal", by_value=True, measures=Measures(MOST_DIGITS + 2, min(max(scales), MOST_DIGITS)))


def uses_of_match(options: MatchOptions, index: int, wanted: Uses) -> Uses:
    """B's field is called NAME_b where A has that name too."""
    wanted = wanted.without([*(field.name for field in _ADDED), _DIFFERENCE])
    named, values = ({*names, *(name.removesuffix("_b") for name in names)} for names in (wanted.named, wanted.values))
    return options.uses(index) | replace(wanted, named=frozenset(named), values=frozenset(values), every_name=True)
