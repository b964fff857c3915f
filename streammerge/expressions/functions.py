"""The functions by name. Each builder's Python signature gives the arguments that it takes."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial

from streammerge.errors import shown, suggest
from streammerge.expressions import arithmetic, choices, conversions, dates, text
from streammerge.expressions.errors import Place
from streammerge.expressions.nodes import Node

FUNCTIONS: dict[str, Callable[..., Node]] = {
    "nvl": choices.nvl,
    "iif": choices.iif,
    "case": choices.case,
    "concat": text.concat,
    "upper": text.upper,
    "lower": text.lower,
    "trim": text.trim,
    "length": text.length,
    "left": text.left,
    "right": text.right,
    "substr": text.substr,
    "replace": text.replace,
    "matches": text.matches,
    "abs": arithmetic.absolute,
    "round": arithmetic.round_to,
    "floor": partial(arithmetic.to_whole, "floor"),
    "ceil": partial(arithmetic.to_whole, "ceil"),
    "toString": text.to_string,
    "toInteger": conversions.to_integer,
    "toLong": conversions.to_integer,
    "toFloat": conversions.to_float,
    "toDate": partial(conversions.to_moment, "date"),
    "toDateTime": partial(conversions.to_moment, "datetime"),
    "dateAdd": dates.date_add,
    "dateDiff": dates.date_diff,
    "datePart": dates.date_part,
}
_BY_LOWER_NAME = {name.lower(): name for name in FUNCTIONS}


def find(place: Place, name: str) -> str:
    """The function's own spelling of its name."""
    if known := _BY_LOWER_NAME.get(name.lower()):
        return known
    raise place.refusal(f"there is no function {shown(name)}.", suggest(name, FUNCTIONS, "functions"))


def call(place: Place, name: str, arguments: Sequence[Node]) -> Node:
    signature = inspect.signature(FUNCTIONS[name])
    try:
        signature.bind(place, *arguments)
    except TypeError:
        words = [
            "..." if each.kind is each.VAR_POSITIONAL else each.name if each.default else f"[{each.name}]"
            for each in list(signature.parameters.values())[1:]
        ]
        given = f"{len(arguments)} argument{'s' * (len(arguments) != 1)}"
        raise place.refusal(f"{name} cannot take {given}.", f"Write {name}({', '.join(words)}).") from None
    return FUNCTIONS[name](place, *arguments)
