"""The conversion functions, and what a type after a column's name does to its values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streammerge.errors import UsageError
from streammerge.expressions import arithmetic, exact, moments, values
from streammerge.expressions.errors import Place
from streammerge.expressions.moments import DAY, Moments
from streammerge.expressions.nodes import (
    Computed,
    FieldNode,
    Frame,
    Node,
    constant_text,
    kind_of,
    parsed,
    require,
    whole,
)
from streammerge.expressions.values import DECIMAL, FLOAT, INT, Values
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.strings import Array
from streammerge.records.schema.column import Column
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.notations import FORMS
from streammerge.records.schema.types import DATES, NUMBERS, TEXT, Kind, Spelling, Type, parse_type

_GUARD = "Correct the value, or convert only what fits, using iif and matches."
_FORMATS = "Give a strptime format, such as '%d/%m/%Y'."
_KEPT_SPELLINGS = {"int": "[+-]?[0-9]+", "decimal": "[^eE]*", "float": ".*"}


def from_text(place: Place, node: Node, type: Type, remedy: str = _GUARD) -> Computed:
    result = replace(type, basis="detected").spelt(format=None)
    return Computed(place, result, lambda frame: parsed(frame, node.place, _text(frame, node, type), type, remedy))


def _text(frame: Frame, node: Node, wanted: Type) -> Array:
    """Text that is computed has no notation of its own, but may well have that of its input."""
    text = node.read(frame, TEXT)
    if node.place.beside_commas and wanted.kind in ("decimal", "float") and not wanted.spelling.format:
        doubtful = strings.to_mask(strings.fullmatch(text, f" *{FORMS['1.250'].bare} *"))
        remedy = "Give its decimal mark, as in cast(x as decimal(,)) or cast(x as decimal(.))."
        frame.check(doubtful, node.place, "is ambiguous, as its input has decimal commas.", remedy, text)
    return text


def with_decimal_mark(place: Place, field: FieldNode, mark: str) -> Computed:
    """The mark is that of the field's text. A number that its input stores has none."""

    def plain(column: Column) -> Array:
        own = (column.type or TEXT).read_as("decimal")
        return column.with_type(own.spelt(format=mark)).plain()

    def compute(frame: Frame) -> Values:
        text, numbers = field.read(frame, TEXT), values.parse(frame.spelt(field, plain), DECIMAL)
        bad = values.present(text) & ~values.present(numbers)
        frame.check(bad, field.place, f"is not a valid decimal({mark}).", _GUARD, text)
        return numbers

    return Computed(place, Type("decimal"), compute)


def to_integer(place: Place, value: Node) -> Node:
    require(value, [*NUMBERS, "text"], "a number or text")
    if kind_of(value) == "text":
        return from_text(place, value, INT)
    return arithmetic.to_whole("truncate", place, value)


def to_float(place: Place, value: Node) -> Node:
    require(value, [*NUMBERS, "text"], "a number or text")
    if kind_of(value) == "text":
        return from_text(place, value, FLOAT)
    return Computed(place, FLOAT, lambda frame: value.read(frame, FLOAT))


def to_moment(kind: Kind, place: Place, value: Node, format: Node | None = None) -> Node:
    own = value.type or TEXT
    type = Type(
        kind,
        Spelling(zone=own.spelling.zone),
        measures=Measures(scale=own.measures.scale if own.kind in DATES else 0, zoned=own.measures.zoned),
    )
    if format:
        spelling = constant_text(format, "a format such as '%d/%m/%Y'")
        try:
            type = type.spelt(format=parse_type(f"{kind}({spelling})").spelling.format).measured(zoned="%z" in spelling)
        except UsageError:
            raise format.place.refusal(f"{format.place} is not a date format.", _FORMATS) from None
        return from_text(place, value, type)
    require(value, [*DATES, "text"], "a date or text", _FORMATS)
    if kind_of(value) == "text":
        return from_text(
            place, value, type, f"If it is not ISO 8601, give its format: to{kind.title()}(x, '%d/%m/%Y')."
        )
    instant = replace(type, kind="datetime")

    def compute(frame: Frame) -> Moments:
        given: Moments = value.read(frame, instant)
        if kind == "datetime":
            return given
        return given._replace(seconds=moments.wall(given, instant) // DAY * DAY, nanos=np.zeros_like(given.nanos))

    return Computed(place, type, compute)


def declared(node: Node, type: Type) -> tuple[Type, Callable[[Frame], Array]]:
    """The type of a column that is declared as `type`, and its text.

    Every value must fit. One that is already spelt as the type wants keeps its spelling.
    """
    own = node.type or TEXT
    type = type.spelt(zone=own.spelling.zone)
    if type.kind == "text":
        return type, lambda frame: node.read(frame, TEXT)
    if type.spelling.format == "," and isinstance(node, FieldNode) and node.type:
        # To convert 1.250 gives 1,250, but it may as well be spelt as the type wants already.
        node.refuse_if_ambiguous(node.source.beside_decimal_commas().type or node.type)
    family = next((kinds for kinds in (NUMBERS, DATES) if type.kind in kinds), (type.kind,))
    require(
        node,
        [*family, "text"],
        f"a value of type {type.kind}",
        "Change the column's type, or the expression.",
    )
    type = type.measured(
        digits=own.measures.digits,
        scale=own.measures.scale,
        least_scale=own.measures.least_scale,
        zoned=own.measures.zoned,
    )

    def checked(frame: Frame) -> Array:
        text = _text(frame, node, type)
        parsed(frame, node.place, text, type, "Correct the value, or change the column's type.")
        return strings.empty_to_null(text)

    def number(frame: Frame) -> Array:
        if type.kind == "int":
            spelt = exact.spell(whole(frame, node, "Round it with round, floor or ceil, or declare a decimal."))
        elif type.kind == "decimal" or own.kind != "float" or type.spelling.format:
            spelt = exact.spell(node.read(frame, DECIMAL))
        else:
            spelt = Computed(node.place, FLOAT, lambda part: node.read(part, FLOAT)).read(frame, TEXT)
        if own.spelling.format != type.spelling.format or own.spelling.way != "plain":
            return pc.replace_substring(spelt, ".", type.spelling.format or ".")
        text = node.read(frame, TEXT)
        kept = strings.fullmatch(strings.empty_to_null(text), _KEPT_SPELLINGS[type.kind])
        return pc.if_else(kept, text, spelt)

    def moment(frame: Frame) -> Array:
        source = node if type.kind == "time" else to_moment(type.kind, node.place, node)
        return moments.spell(source.read(frame, type.spelt(format=None)), type)

    if own.kind in NUMBERS:
        return type, number
    return type, checked if own.kind == "text" or (own.kind, own.spelling.format, own.spelling.way) == (
        type.kind,
        type.spelling.format,
        "plain",
    ) else moment
