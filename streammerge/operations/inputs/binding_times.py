"""Binding the field that gives each record's time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.operations.inputs.binding_keys import BoundKey, bind_key, refuse_compact_dates
from streammerge.operations.operation import Key, key_names
from streammerge.plan.schema import Schema
from streammerge.records.keys.order_types import UnreadableKey
from streammerge.records.schema.remedies import declaration
from streammerge.records.schema.types import Type

TOO_FAR = "Correct the sender's clock. If the time counts milliseconds, give it the type datetime(epoch-ms)."


def bind_times(times: Sequence[Key], inputs: Sequence[Schema], *, needs_order: bool) -> BoundKey:
    """It `needs_order` if it streams, and allows for no lateness."""
    for input in inputs:
        if input.order == "by pair" and needs_order:
            raise UsageError(
                f"{shown(input.name)} gives each pair as soon as it has it, and so not in time order.",
                say("Give this step a {--lateness} that is at least as long as the range of that join."),
            )
    names = [key_names(time)[0] if key_names(time) else "" for time in times]
    try:
        key = bind_key("order", times, inputs)
    except UnreadableKey as error:  # whose remedy is for a key
        own = error.shown.type
        if own.family in (None, "number"):
            raise
        option = declaration(error.shown.field, own.spelling.example, own.family, error.shown.input)
        raise UsageError(error.problem, say("Give its notation, as in {}.", option)) from None
    refuse_compact_dates(key)
    if not (type := key.first_type):
        return key
    is_declared = not key.comparisons[0].untyped
    if type.family not in ("number", "date", "time"):
        if is_declared or not any(input.from_senders for input in inputs):
            problem = f"the time {shown(names[0])} is {type}, not a datetime, a date or a number of seconds."
            raise UsageError(problem, _remedy_for(names[0]))
        return key.ordered_as(None)
    if type.kind == "float":  # whose keys do not give their values back
        return key.ordered_as(Type("decimal"))
    # The other side may have times.
    return key.ordered_as(replace(type, kind="datetime")) if type.kind == "date" and is_declared else key


def of_milliseconds(keys: Mapping[str, BoundKey]) -> dict[str, str]:
    """The warning of a step that measures distances in time. Seconds since 1970 will not have 13 digits for ages."""
    key = keys.get("time")
    for part, *_ in key.parts if key and key.comparisons and key.comparisons[0].untyped else ():
        if part.field_type.kind == "int" and part.field_type.measures.digits == 13:
            name = part.part.field
            remedy = say("Give {--type:{}=datetime(epoch-ms)}, or for seconds {--type:{}=int}.", name, name)
            return {
                "time": say("the numbers in {} count as seconds, but look like milliseconds. {}", shown(name), remedy)
            }
    return {}


def _remedy_for(name: str) -> str:
    notations = "Give its notation, as in {--type:{}=datetime(%d/%m/%Y %H:%M)}, date(%m/%d/%Y) or datetime(epoch-ms)."
    return say(notations, name)
