"""`cast(x as TYPE)`, with our names for types and SQL's."""

import re
from dataclasses import replace

from streammerge.errors import UsageError
from streammerge.expressions import arithmetic, choices, conversions, logic, text
from streammerge.expressions.errors import Place
from streammerge.expressions.nodes import Computed, Constant, FieldNode, Node, kind_of, require
from streammerge.expressions.values import DECIMAL, INT
from streammerge.records.schema.types import DATES, NUMBERS, Type, parse_type

_SQL_NAMES = {
    **dict.fromkeys(("varchar", "char", "nvarchar"), "text"),
    **dict.fromkeys(("bigint", "smallint", "tinyint"), "int"),
    **dict.fromkeys(("double", "double precision", "real"), "float"),
    **dict.fromkeys(("timestamp", "timestamptz"), "datetime"),
    "numeric": "decimal",
}
_SIZED = re.compile(r"(?s)([\w\s]+?)\s*(?:(\(\s*[0-9]+\s*(?:,\s*([0-9]{1,2})\s*)?\))|(\(.*\)))?")


def cast(place: Place, value: Node, at: Place, written: str) -> Node:
    """`at` is where the type is `written`."""
    found = _SIZED.fullmatch(written)
    assert found
    name, size, scale, format = found.groups()
    name = " ".join(name.lower().split())
    try:
        type = parse_type(_SQL_NAMES.get(name, name) + (format or ""))
    except UsageError as error:
        raise at.refusal(error.problem, error.remedy) from None
    if type.kind == "text":
        return text.to_string(place, value)
    if type.kind in NUMBERS:
        number = _as_number(place, value, type)
        if type.kind == "float":
            return conversions.to_float(place, number)
        digits = "0" if type.kind == "int" else (scale or "0") if size else None
        return number if digits is None else arithmetic.round_to(place, number, Constant(at, INT, digits))
    if type.kind in DATES and not format:
        return conversions.to_moment(type.kind, place, value)
    if type.kind == "binary":
        raise at.refusal("nothing can be cast to binary.")
    if not format:
        require(value, [type.kind, "text"], f"a value of type {type.kind}, or text")
    return conversions.from_text(place, value, type.spelt(zone=(value.type or type).spelling.zone))


def _as_number(place: Place, value: Node, type: Type) -> Node:
    if kind_of(value) == "bool":
        one, zero = (Constant(place, INT, digit) for digit in "10")
        return choices.case(place, value, one, logic.invert(place, value), zero)
    require(value, [*NUMBERS, "text"], "a number or text")
    if isinstance(value, FieldNode) and type.spelling.format:
        return conversions.with_decimal_mark(place, value, type.spelling.format)
    if kind_of(value) == "text":
        return conversions.from_text(place, value, replace(type, kind="decimal"))
    return Computed(
        place, Type("decimal", measures=(value.type or DECIMAL).measures), lambda frame: value.read(frame, DECIMAL)
    )
