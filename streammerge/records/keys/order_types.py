"""Choosing the type by which an untyped key is ordered. It must never be text by accident."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streammerge.errors import UsageError, shown
from streammerge.messages import mention, say
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.schema.notations import Family
from streammerge.records.schema.remedies import TO_SECONDS, can_be_declared, declaration, notations_of
from streammerge.records.schema.types import TEXT, Type

_ORDERS = {"number": Type("decimal"), "date": Type("datetime"), "time": Type("time")}


class Shown(NamedTuple):
    """What one input shows of one part of the key."""

    input: str
    type: Type
    records: int = 1  # in its sample
    field: str = ""  # as this input names it

    @property
    def family(self) -> Family | None:
        """None for text. Booleans are in the order of their text, and the JSON string "7" is no number."""
        type = self.type
        return None if type.family == "bool" or (type.spelling.quoted and type.spelling.way == "plain") else type.family


class UnreadableKey(UsageError):
    """One input's values are in a notation that is ambiguous, or has to be declared."""

    shown: Shown


def order_type(part: KeyPart, inputs: Sequence[Shown], *, refuses: bool = True) -> Type | None:
    """The type that at least half of the inputs' values have, or None if they have none.

    An order that cannot be known is an error; unless it `refuses`, its values are left to be bad records instead.
    """
    if not (inputs := [each for each in inputs if each.type.basis != "blank"]):
        return None
    if all(each.type.is_duration for each in inputs):
        return inputs[0].type
    if refuses and any(each.type.is_interval for each in inputs):
        raise UsageError(f"the key {shown(part.field)} has intervals, which have no order here.", TO_SECONDS)
    kinds = {each.type.kind for each in inputs}
    if len(kinds) == 1 and all(each.type.basis == "stored" for each in inputs) and kinds <= {"float", "bool", "binary"}:
        # A float of four bytes is the number that it is written as, and not the one that it would widen to.
        widths = {each.type.stored for each in inputs}
        is_by_text = kinds == {"float"} and (len(widths) > 1 or None in widths)
        return Type(kinds.pop(), basis="detected" if is_by_text else "stored")
    weights = Counter[Family | None]()
    for each in inputs:
        weights[each.family] += each.records
    as_text = weights.pop(None, 0)
    if weights.total() < max(as_text, 1):
        return TEXT
    typed = [each for each in inputs if each.family]
    for each in typed if refuses else ():
        refuse_unreadable(part, each)
        if each.family != typed[0].family:
            numbers = next((one for one in typed if one.family == "number"), each)
            raise UsageError(
                f"the key {shown(part.field)} has {typed[0].family}s in {typed[0].input} "
                f"and {each.family}s in {each.input}, which have no common order.",
                say(
                    "Declare what one of them holds, as in {--type:{}=datetime(epoch-ms)} "
                    "or datetime(%s) or date(%Y%m%d).",
                    numbers.field or part.field,
                    about=numbers.input,
                ),
            )
    family = weights.most_common(1)[0][0]
    if len({each.type.spelling.zone for each in typed}) > 1 and all(
        (e.type.reads or e.type.kind) == "date" for e in typed
    ):
        return Type("date")  # a day is the same in every zone
    return _ORDERS[family or ""]


def refuse_unreadable(part: KeyPart, each: Shown) -> None:
    type, field, flag = each.type, each.field or part.field, part.flag
    if type.family and type.spelling.way in ("ambiguous", "unread"):
        why = "is ambiguous" if type.spelling.way == "ambiguous" else "has to be declared"
        as_text, example = say("take it as text ({})", mention(flag, f"{field}:text")), type.spelling.example
        typed = mention(flag, *(f"{field}:{notation}" for notation in notations_of(example, type.family)))
        error = UnreadableKey(
            f"{each.input}: the key {shown(field)} has {type.family}s such as {shown(type.spelling.example)}, "
            f"in a notation that {why}.",
            say("No type reads that. Compute a plain number with {-c}, or {}.", as_text, about=each.input)
            if type.family == "number" and not can_be_declared(example, "number")
            else say("Give the type, as in {}, or {}. ", typed, as_text)
            + say("To give this input's alone, use {}.", declaration(field, example, type.family, each.input)),
        )
        error.shown = each
        raise error
