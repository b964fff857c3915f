"""Binding a key to the inputs of a step, and deciding once how its parts compare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Literal, cast

from streammerge.errors import UsageError, shown, suggest
from streammerge.messages import say
from streammerge.operations.operation import Key, key_names
from streammerge.plan.names import unseen_names
from streammerge.plan.schema import Schema
from streammerge.records.keys.keyer import not_a_time
from streammerge.records.keys.keyspec import SYNTAX, KeyPart
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.layout import Field, Layout, locate, match, paths_in, steps_of
from streammerge.records.schema.types import BLANK, DATES, NUMBERS, Type, widen
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.keys.bound_part import BoundPart, Comparison
    from streammerge.records.keys.order_types import Shown
    from streammerge.records.schema.meaning import Reading

# A key to "tell apart" is in the order that a sort gives, but a value that has no place in that comes after the others.
Purpose = Literal["order", "match", "count", "tell apart"]


@dataclass(frozen=True)
class BoundKey:
    """Records from files are keyed by their text and types. Python objects alone are keyed as Python compares them."""

    purpose: Purpose
    keys: Sequence[Key | None]  # of each input, as their fields may have different names
    folding: Folding | None  # what the two sides of a diff or a join overlook
    comparisons: Sequence[Comparison] = ()  # for each part; none for Python objects
    parts: Sequence[Sequence[BoundPart]] = ()  # of each input
    shared: Sequence[BoundPart] = ()  # for records that have the step's layout
    nulls: Sequence[str] = ()  # the null markers that the inputs declare
    unseen: Sequence[str] = ()
    inputs: Sequence[str] = ()  # their names in the state. The files of a glob share one

    @property
    def first_type(self) -> Type | None:
        return self.comparisons[0].type if self.comparisons else None

    def cautions(self) -> dict[str, str]:
        """People type 1.10 as text in a sheet of numbers to keep it from being 1.1."""
        return {
            f"codes in {each.field}": say(
                "the key {} has both numbers and text that spells them, so 1.10 there is the same as 1.1. "
                "If those are codes, give {--type:{}=text}.",
                shown(each.part.field),
                each.part.field,
            )
            for own in self.parts
            for each in own
            if (type := each.own_type()).kind == "text" and type.reads == "decimal" and type.basis == "detected"
            if type.spelling.cells and type.spelling.way == "plain" and not type.spelling.quoted
        }

    def ordered_as(self, type: Type | None) -> BoundKey:
        """A key of one part, with another type for its order."""
        return replace(self, comparisons=[replace(self.comparisons[0], type=type)])


def bind_key(
    purpose: Purpose,
    keys: Sequence[Key | None],
    inputs: Sequence[Schema],
    *,
    folding: Folding | None = None,
    layout: Layout | None = None,
    optional: bool = False,
) -> BoundKey:
    """`layout` is that of the inputs together. An input that lacks an `optional` field has nulls in it."""
    keys = [_folded(key, folding) for key in keys] or [None]
    if all(input.objects for input in inputs) or not all(isinstance(key, tuple) for key in keys):
        if None in keys and not all(input.objects for input in inputs):
            raise UsageError("this operation needs a key.", say("Name its field, as in {-k:id}."))
        return BoundKey(purpose, keys, folding)
    from streammerge.records.keys.bound_part import Comparison

    own_keys = cast("list[tuple[KeyPart, ...]]", keys)
    comparisons = [Comparison(None) for _ in own_keys[0]]
    parts = [
        [_bind_part(part, comparison, input, optional) for part, comparison in zip(key, comparisons, strict=True)]
        for key, input in zip(own_keys, inputs, strict=True)
    ]
    for index, comparison in enumerate(comparisons if purpose != "count" else ()):
        sides = [(input, own[index]) for input, own in zip(inputs, parts, strict=True)]
        comparison.take_from(_decided(purpose, sides))
        if any(each.own_type().meant == "datetime" for _, each in sides):
            for own in parts:
                own[index] = _beside_times(own[index])
        for own, reading in zip(parts, _agreed_readings(sides) if folding is not None else (), strict=False):
            own[index] = replace(own[index], reading=reading)
    if purpose == "tell apart":
        parts = [[replace(each, takes_words=True, nests=True) for each in own] for own in parts]
    shared = [_bind_shared(part, each, layout, inputs) for part, each in zip(own_keys[0], comparisons, strict=True)]
    nulls = sorted({repr(input.options.nulls) for input in inputs if input.options} - {"None"})
    unseen = [name for key, input in zip(keys, inputs, strict=True) for name in unseen_names(key_names(key), [input])]
    return BoundKey(
        purpose, keys, folding, comparisons, parts, shared, nulls, unseen, [each.state_name for each in inputs]
    )


def _beside_times(part: BoundPart) -> BoundPart:
    """A date is then the instant at which its day begins, in the zone of the input that it is from."""
    type = part.field_type
    return replace(part, field_type=type.read_as("datetime")) if type.spelling.mixed and type.meant == "date" else part


def _folded(key: Key | None, folding: Folding | None) -> Key | None:
    if not (folding and isinstance(key, tuple)):
        return key
    return tuple(replace(part, folding=part.folding | folding) for part in key)


def _located(part: KeyPart, comparison: Comparison, layout: Layout | None) -> tuple[BoundPart, Field | None]:
    """Also gives the field or member that has its values, if the layout shows one."""
    from streammerge.records.keys.bound_part import BoundPart

    field, path = locate(part.field, layout or Layout())
    if not field:
        first, *rest = steps_of(part.field) if layout is None or layout.open else [part.field]
        return BoundPart(part, first, rest, comparison), None
    own = field if not path else field.member(path) if field.members is not None else Field(part.field, json=True)
    return BoundPart(part, field.name, path, comparison, (own and own.type) or BLANK, of_part=field.part), own


def _bind_part(part: KeyPart, comparison: Comparison, input: Schema, optional: bool) -> BoundPart:
    bound, found = _located(part, comparison, input.layout)
    is_empty = not input.has_records and bool(bound.path)
    if input.layout and input.layout.fields and not (found or optional or is_empty or input.may_bring_any_field):
        remedy = suggest(part.field, paths_in(input.layout)) + (f" {SYNTAX}" if ":" in part.field else "")
        what = "the key" if part.flag == KeyPart("").flag else say("{}:", part.flag)
        raise UsageError(say("{} {} is not a field of {}.", what, shown(part.field), input.name), remedy)
    if not found and input.options:
        bound = replace(bound, field_type=BLANK.spelt(zone=input.options.timezone, nulls=input.options.nulls))
    return replace(bound, from_sender=input.from_senders, holds_values=not found or found.holds_values)


def _bind_shared(part: KeyPart, comparison: Comparison, layout: Layout | None, inputs: Sequence[Schema]) -> BoundPart:
    """Under `--layout keep`, records have the names that their inputs gave them."""
    bound, found = _located(part, comparison, layout)
    owns = dict.fromkeys(input.layout for input in inputs if input.layout) if layout and layout.ragged else {}
    aliases = sorted({match(own, layout or Layout()).get(bound.field, bound.field) for own in owns} - {bound.field})
    return replace(bound, holds_values=not found or found.holds_values, aliases=aliases)


def _decided(purpose: Purpose, sides: Sequence[tuple[Schema, BoundPart]]) -> Comparison:
    from streammerge.records.keys.bound_part import Comparison
    from streammerge.records.keys.order_types import order_type

    owns = [sides[0][1].part.type or BLANK, *(each.own_type() for _, each in sides)]
    if declared := [type for type in owns if type.basis == "declared"]:
        _refuse_ambiguous(sides)
        kind = reduce(lambda a, b: widen(a, b) or a, declared).kind
        has_times = kind == "date" and any(type.meant == "datetime" for type in owns)  # in an input that declares none
        return Comparison(Type("datetime" if has_times else kind, basis="declared"))
    if purpose in ("match", "tell apart"):
        if differ_in_notation([each.field_type for _, each in sides]):
            _refuse_ambiguous(sides)
        # To tell integers apart needs no more than to match them.
        are_integers = all(each.field_type.kind == "int" and not any(s.live for s in i.sources) for i, each in sides)
        if purpose == "match" or are_integers:
            return Comparison(None, untyped=True, by_text=True)
        return Comparison(order_type(sides[0][1].part, _shown(sides), refuses=False), untyped=True)
    # A sender's first record must not be able to stop a daemon, so the other inputs decide if they can.
    sides = [side for side in sides if not side[1].from_sender and side[1].field_type.basis != "blank"] or sides
    refuses = not any(each.from_sender for _, each in sides)
    return Comparison(order_type(sides[0][1].part, _shown(sides), refuses=refuses), untyped=True)


def differ_in_notation(types: Sequence[Type | None]) -> bool:
    """Sides that are all in one ambiguous notation match as text, whichever it is. Otherwise it must be known."""
    known = [type for type in types if type and type.basis != "blank"]
    return len({type.family for type in known}) == 1 and len({type.spelling.notation for type in known}) > 1


def _agreed_readings(sides: Sequence[tuple[Schema, BoundPart]]) -> list[Reading]:
    """For each side, the one by which its values match the other's. There are none until some side has a value."""
    from streammerge.records.schema.meaning import agree

    types, are_live = [each.own_type() for _, each in sides], [any(s.live for s in i.sources) for i, _ in sides]
    for index, type in enumerate(types if not all(are_live) else ()):
        if are_live[index] and not (type.family or type.certain):
            types[index] = replace(type, basis="blank")  # that a live input begins with words says little
    if all(type.basis == "blank" for type in types):
        return []
    return agree(types, [each.holds_values for _, each in sides], sides[0][1].part.folding)


def _refuse_ambiguous(sides: Sequence[tuple[Schema, BoundPart]]) -> None:
    from streammerge.records.keys.order_types import refuse_unreadable

    for (_, part), each in zip(sides, _shown(sides), strict=True):
        if not part.from_sender and each.type.spelling.way == "ambiguous":
            refuse_unreadable(part.part, each)


def _shown(sides: Sequence[tuple[Schema, BoundPart]]) -> list[Shown]:
    from streammerge.records.keys.order_types import Shown

    return [
        Shown(input.name, each.own_type(), sum(source.sampled for source in input.sources) or 1, each.part.field)
        for input, each in sides
    ]


def bind_newest(key: Key, inputs: Sequence[Schema], layout: Layout | None) -> BoundKey:
    """Which record is the newest cannot be told if an input lacks the field."""
    for name in key_names(key):
        for input in inputs:
            has_records = input.has_records and not input.may_bring_any_field
            if has_records and input.layout and not (input.objects or locate(name, input.layout)[0]):
                raise UsageError(
                    say("{--newest}: there is no field {} in {}.", shown(name), input.name),
                    say(
                        "{} If it has another name there, use {--rename}.",
                        suggest(name, input.layout.names),
                        about=input.name,
                    ),
                )
    return bind_second_key("order", key, say("{--newest}"), inputs, layout)


def bind_second_key(purpose: Purpose, key: Key, flag: str, inputs: Sequence[Schema], layout: Layout | None) -> BoundKey:
    """For records that have the step's layout. Some input must have its fields."""
    key = tuple(replace(part, flag=flag) for part in key) if isinstance(key, tuple) else key
    if layout and layout.fields and not any(input.may_bring_any_field or input.objects for input in inputs):
        for name in key_names(key):
            if not locate(name, layout)[0]:
                layout.require(name, flag)
    return bind_key(purpose, [key] * len(inputs), inputs, layout=layout, optional=True)


def require_time(key: BoundKey) -> None:
    """Refuse a key whose first part has no distances in time."""
    if key.first_type and key.first_type.kind not in (*DATES, "time", *NUMBERS):
        raise not_a_time()
    refuse_compact_dates(key)


def refuse_compact_dates(key: BoundKey) -> None:
    """Numbers count as seconds, which 20240301 hardly is."""
    for part, *_ in key.parts if key.comparisons and key.comparisons[0].untyped else ():
        if (format := part.field_type.measures.as_date) and not part.from_sender:
            name, kind = part.part.field, "date" if format == "%Y%m%d" else "datetime"
            raise UsageError(
                f"the numbers in {shown(name)} all spell dates, and as times they would count as seconds.",
                say(
                    "Give its type, as in {--type:{}={}({})}, or for seconds {--type:{}=int}.", name, kind, format, name
                ),
            )
