"""Comparisons and SQL's three-valued logic."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from streammerge.errors import shown
from streammerge.expressions import exact, quick, values
from streammerge.expressions.errors import Place
from streammerge.expressions.nodes import (
    Computed,
    Constant,
    FieldNode,
    Frame,
    Node,
    as_moment,
    as_text,
    kind_of,
    require,
)
from streammerge.expressions.quoted import or_by_value
from streammerge.expressions.untyped import dated_pairs, numbers_among, numeric_pairs
from streammerge.expressions.values import BOOL, DECIMAL, EXACT, MOMENTS, Values
from streammerge.messages import say
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import Array
from streammerge.records.schema.notations import ANY_NUMBER
from streammerge.records.schema.remedies import TO_SECONDS, declaration
from streammerge.records.schema.tally import detect
from streammerge.records.schema.types import DATES, NUMBERS, TEXT, Spelling, Type, widen

# Arrow and numpy give these functions the same names.
COMPARISONS = {
    "=": "equal",
    "==": "equal",
    "<>": "not_equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_ORDERINGS = "<", "<=", ">", ">="


def require_condition(node: Node) -> None:
    require(node, ["bool"], "true or false", "Compare it with something, or test it with is null.")


def _common_type(nodes: Sequence[Node], *, orders: bool) -> Type | None:
    """The type in which these are compared. Text is read as a date or a time beside one."""
    like = next((node.type for node in nodes if kind_of(node) in MOMENTS), None)
    if orders and not like and not all(node.type for node in nodes):  # a field that has shown no value yet
        like = next((each.type for each in map(_as_any_moment, nodes) if kind_of(each) in MOMENTS), None)
    typed = [as_moment(node, like) for node in nodes if node.type]
    if like and any(texts := [kind_of(node) == "text" and not isinstance(node, Constant) for node in typed]):
        wide = Constant(
            nodes[0].place, Type("time" if like.kind == "time" else "datetime", Spelling(zone=like.spelling.zone)), None
        )
        typed = [
            replace(wide, place=node.place) if is_text else node for node, is_text in zip(typed, texts, strict=True)
        ]
    for node in typed[1:]:
        kinds = {kind_of(typed[0]), kind_of(node)}
        if len(kinds) > 1 and not kinds <= {*NUMBERS} and not kinds <= {*DATES}:
            raise node.place.refusal(
                f"{typed[0].place} is {kind_of(typed[0])} and cannot be compared with "
                f"{node.place}, which is {kind_of(node)}.",
                say("Convert one of them (toString, toInteger, toFloat, toDate), or declare a field with {--type}.")
                + " Write dates and times as in '2024-01-31' and '09:30:00'." * (like is not None),
            )
    type = reduce(widen, (node.type for node in typed), None)
    for node in typed if orders and type and type.kind == "text" else ():
        if node.type and node.type.is_duration:
            raise node.place.refusal(
                f"{node.place} has durations, which an expression sees as text such as 90s.",
                "Compare their numbers, as in toInteger(extract('-?[0-9]+', x)).",
            )
        require_known_order(node)
    return type and (DECIMAL if type.kind in EXACT else Type(type.kind, Spelling(zone=type.spelling.zone)))


def require_known_order(node: Node) -> None:
    """Dates in a notation that cannot be read count as text, but are never ordered so. Nor are intervals."""
    if node.type and node.type.is_interval:
        raise node.place.refusal(f"{node.place} has intervals, which have no order here.", TO_SECONDS)
    if (type := node.type) and type.kind == "text" and type.spelling.way == "unread" and type.basis != "declared":
        name = node.source.name if isinstance(node, FieldNode) else "FIELD"
        option = declaration(name, type.spelling.example, type.family or "date")
        raise node.place.refusal(
            f"{node.place} has {type.family}s such as {shown(type.spelling.example)}, "
            "in a notation that has to be declared.",
            say("Give its type, as in {}, or declare it as text.", option),
        )


def _ordered_against(node: Node, other: Node) -> Node:
    """Numbers and dates are never ordered as text, so quoted text beside them must spell one plainly."""
    if not (isinstance(node, Constant) and _is_words(node) and other.fielded):
        return node
    if kind_of(other) in (*NUMBERS, None) and re.fullmatch("-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?", node.text or ""):
        return Constant(node.place, detect([node.text or ""]), node.text)
    if kind_of(other) in (*NUMBERS, *MOMENTS):
        what, example = (
            ("numbers", "1234.5") if kind_of(other) in NUMBERS else ("dates or times", "'2024-01-31' or '09:30:00'")
        )
        raise node.place.refusal(
            f"{other.place} has {what}, and cannot be compared with {node.place}, which is text.",
            say("Write it as in {}. To compare the field as text, declare it so with {--type}.", example),
        )
    return node


def _as_any_moment(node: Node) -> Node:
    moment = as_moment(node, Type("datetime"))
    return (
        replace(moment, type=Type("datetime")) if isinstance(moment, Constant) and kind_of(moment) == "date" else moment
    )


def _is_words(node: Node) -> bool:
    return isinstance(node, Constant) and kind_of(_as_any_moment(node)) == "text"


def _ordered_codes(name: str, left: Node, right: Node, frame: Frame) -> Array:
    """As numbers, in each record where both are."""
    texts = left.read(frame, TEXT), right.read(frame, TEXT)
    a, b = (numbers_among(text, ANY_NUMBER) for text in texts)
    return pc.if_else(a.valid & b.valid, _compared(name, a, b, DECIMAL), _compared(name, *texts, TEXT))


def _compared(name: str, a: Values, b: Values, type: Type | None) -> Array:
    if type is None:
        numeric, left, right = numeric_pairs(a, b)
        result = pc.if_else(numeric, _compared(name, left, right, DECIMAL), _compared(name, a, b, TEXT))
        if not (dated := dated_pairs(a, b)):
            return result
        return pc.coalesce(_compared(name, *dated, Type("datetime")), result)
    if type.kind in EXACT:
        first, second, _ = exact.aligned(a, b)
    elif type.kind in MOMENTS:
        tied = a.seconds == b.seconds
        first, second = np.where(tied, a.nanos, a.seconds), np.where(tied, b.nanos, b.seconds)
    else:
        return pc.call_function(name, [a, b])
    return pa.array(getattr(np, name)(first, second), mask=~(a.valid & b.valid))


def compare(place: Place, operator: str, left: Node, *others: Node) -> Computed:
    """Whether the comparison holds with any of the others, which makes `in` a case of `=`."""
    if orders := operator in _ORDERINGS:
        left, others = _ordered_against(left, others[0]), (_ordered_against(others[0], left),)
    if any(_is_words(node) for node in (left, *others)):  # as in code = 'B7', where most codes are numbers
        spelt = _as_they_are(place, operator, as_text(left), *map(as_text, others))
        return spelt if orders else or_by_value(spelt, COMPARISONS[operator] == "equal", left, others)
    return _as_they_are(place, operator, left, *others)


def _as_they_are(place: Place, operator: str, left: Node, *others: Node) -> Computed:
    orders = operator in _ORDERINGS
    type = _common_type([left, *others], orders=orders)
    if orders and all(node.type and node.type.is_code for node in (left, *others)):
        return Computed(place, BOOL, partial(_ordered_codes, COMPARISONS[operator], left, others[0]))

    def compute(frame: Frame) -> Array:
        subject = left.read(frame, type or TEXT)
        results = (_compared(COMPARISONS[operator], subject, n.read(frame, type or TEXT), type) for n in others)
        return reduce(pc.or_kleene, results)

    return Computed(place, BOOL, compute, quick=quick.comparison(COMPARISONS[operator], left, others, type))


def is_among(place: Place, node: Node, *others: Node) -> Computed:
    return compare(place, "=", node, *others)


def between(place: Place, node: Node, low: Node, high: Node) -> Computed:
    return connect(place, "and", compare(place, ">=", node, low), compare(place, "<=", node, high))


def is_null(place: Place, node: Node) -> Computed:
    return Computed(
        place, BOOL, lambda frame: pa.array(~values.present(node.read(frame, TEXT))), quick=quick.is_null(node)
    )


def invert(place: Place, node: Node) -> Computed:
    require_condition(node)
    return Computed(place, BOOL, lambda frame: pc.invert(node.read(frame, BOOL)), quick=quick.inverse(node))


def connect(place: Place, operator: str, left: Node, right: Node) -> Computed:
    """`and` and `or` evaluate their right side only where the left has not settled the answer."""
    require_condition(left)
    require_condition(right)

    def compute(frame: Frame) -> Array:
        first = left.read(frame, BOOL)
        if operator == "xor":
            return pc.xor(first, right.read(frame, BOOL))
        open = ~strings.to_mask(first if operator == "or" else pc.invert(first))
        second = right.read(frame.only(np.flatnonzero(open)), BOOL)
        spread = second.take(pa.array(np.cumsum(open) - 1, mask=~open))
        return pc.call_function(f"{operator}_kleene", [first, spread])

    return Computed(place, BOOL, compute, quick=quick.connection(operator, left, right))
