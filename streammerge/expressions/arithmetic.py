"""The arithmetic operators and numeric functions, with the types of their results."""

from dataclasses import replace

import numpy as np

from streammerge.expressions import exact, text
from streammerge.expressions.errors import Place
from streammerge.expressions.exact import MAX_DIGITS, Exact, Rounding
from streammerge.expressions.nodes import Computed, Constant, Frame, Node, counts, kind_of, require_number
from streammerge.expressions.untyped import numeric_pairs
from streammerge.expressions.values import DECIMAL, FLOAT, Values
from streammerge.messages import say
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import Array
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.types import NUMBERS, TEXT, Type

_EXACT = {
    "+": exact.add,
    "-": exact.subtract,
    "*": exact.multiply,
    "div": exact.quotient,
    "%": exact.remainder,
}
_FLOAT = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}


def _exact_type(integral: bool, digits: int, scale: int) -> Type:
    """Digits and scale are what the samples suggest. They choose a column type in binary output."""
    if integral:
        return Type(
            "int", measures=Measures(digits=min(digits + (digits == 19), MAX_DIGITS))
        )  # 19 digits may be more than 64 bits
    scale = min(scale, MAX_DIGITS)
    return Type("decimal", measures=Measures(digits=min(digits, MAX_DIGITS - scale), scale=scale, least_scale=scale))


def _limited(frame: Frame, place: Place, numbers: Exact) -> Exact:
    remedy = "Round an operand, or compute approximately with toFloat."
    frame.check(exact.too_long(numbers), place, f"has more than {MAX_DIGITS} digits.", remedy)
    # What lies under a null is never checked, so it must not be left to grow.
    units, scale, valid = numbers
    return numbers if valid.all() else Exact(units * valid, scale * valid, valid)


def _finite(frame: Frame, place: Place, result: Array, *operands: Array) -> Array:
    """Infinities and NaN may be passed along, but not made."""
    bad = strings.to_mask(pc.invert(pc.is_finite(result)))
    for operand in operands if bad.any() else ():
        bad = bad & strings.to_mask(pc.is_finite(operand))
    frame.check(bad, place, "is too large for a float.")
    return result


def plus(place: Place, left: Node, right: Node) -> Computed:
    kinds = kind_of(left), kind_of(right)
    if kinds == (None, None):
        return Computed(place, None, lambda frame: _untyped_sum(frame, place, left, right), fielded=True)
    if "text" not in kinds:
        return operate(place, "+", left, right)
    words, other = (left, right) if kinds[0] == "text" else (right, left)
    remedy = say("To add, declare the text field with {--type:FIELD=decimal}. To concatenate, use concat(a, b).")
    codes = [node.type for node in (left, right) if node.type and node.type.is_code]
    if kind_of(other) in NUMBERS and (codes or (left.fielded and right.fielded)):
        problem = f"{words.place} is text and {other.place} is a number, so + could add or concatenate."
        raise place.refusal(problem, remedy)
    if len(codes) == 2 and any(each.measures.scale for each in codes):
        raise place.refusal("both sides are text such as +1.50, so + could add or concatenate.", remedy)
    return text.concat(place, left, right)


def _untyped_sum(frame: Frame, place: Place, left: Node, right: Node) -> Array:
    a, b = left.read(frame, TEXT), right.read(frame, TEXT)
    numeric, first, second = numeric_pairs(a, b)
    sums = exact.spell(_limited(frame, place, exact.add(first, second)))
    return pc.if_else(numeric, sums, text.joined([a, b]))


def operate(place: Place, operator: str, left: Node, right: Node) -> Computed:
    require_number(left)
    require_number(right)
    a, b = left.type or DECIMAL, right.type or DECIMAL

    def approximately(frame: Frame) -> Array:
        first, second = left.read(frame, FLOAT), right.read(frame, FLOAT)
        if operator == "/":
            second = pc.if_else(pc.equal(second, 0.0), pa.scalar(None, pa.float64()), second)
        return _finite(frame, place, pc.call_function(_FLOAT[operator], [first, second]), first, second)

    def exactly(frame: Frame) -> Values:
        first, second = left.read(frame, DECIMAL), right.read(frame, DECIMAL)
        if operator == "/":
            return _finite(frame, place, exact.ratio(first, second))
        return _limited(frame, place, _EXACT[operator](first, second))

    fielded = left.fielded or right.fielded
    if "float" in (a.kind, b.kind) and operator in _FLOAT:
        return Computed(place, FLOAT, approximately, fielded)
    integral = a.kind == b.kind == "int"
    if operator == "/":
        type = FLOAT
    elif operator == "*":
        type = _exact_type(integral, a.measures.digits + b.measures.digits, a.measures.scale + b.measures.scale)
    elif operator == "div":
        type = _exact_type(True, a.measures.digits + b.measures.scale, 0)
    else:
        type = _exact_type(integral, max(a.measures.digits, b.measures.digits), max(a.measures.scale, b.measures.scale))
    return Computed(place, _as_long_as(type, a, b) if operator in "+-*" else type, exactly, fielded)


def _as_long_as(type: Type, *operands: Type) -> Type:
    """A float would round the result if it would round a value that an operand has shown."""
    return type.measured(long=any(each.measures.long and not each.is_of_a_table for each in operands))


def signed(place: Place, operator: str, node: Node) -> Node:
    """The operator is `+`, `-` or `abs`."""
    require_number(node)
    if operator == "+":
        return node
    own = node.type or DECIMAL
    if operator == "-" and isinstance(node, Constant) and node.text and node.text.strip("0."):
        return Constant(place, own, node.text[1:] if node.text.startswith("-") else "-" + node.text)
    if own.kind == "float":
        change = pc.negate if operator == "-" else pc.abs
        return Computed(place, FLOAT, lambda frame: change(node.read(frame, FLOAT)), node.fielded)

    def compute(frame: Frame) -> Exact:
        numbers = node.read(frame, DECIMAL)
        units = -numbers.units if operator == "-" else abs(numbers.units)
        return _limited(frame, place, numbers._replace(units=units))

    type = _exact_type(own.kind == "int", own.measures.digits, own.measures.scale)
    return Computed(place, _as_long_as(type, own), compute, node.fielded)


def absolute(place: Place, number: Node) -> Node:
    return signed(place, "abs", number)


def to_whole(how: Rounding, place: Place, number: Node) -> Computed:
    require_number(number)
    type = _exact_type(True, (number.type or DECIMAL).measures.digits, 0)
    return Computed(place, type, lambda f: _limited(f, place, exact.rounded(number.read(f, DECIMAL), how)))


def round_to(place: Place, number: Node, digits: Node | None = None) -> Node:
    integral = to_whole("round", place, number)
    if digits is None:
        return integral
    require_number(digits)

    def compute(frame: Frame) -> Exact:
        numbers, (places, valid) = number.read(frame, DECIMAL), counts(frame, digits)
        frame.check(valid & (abs(places) > MAX_DIGITS), digits.place, f"is not within {MAX_DIGITS} of zero.")
        numbers = numbers._replace(valid=numbers.valid & valid)
        return _limited(frame, place, exact.rounded(numbers, "round", np.where(valid, places, 0)))

    fixed = int(digits.text or 0) if isinstance(digits, Constant) and kind_of(digits) == "int" else None
    if fixed is not None and fixed <= 0:
        return replace(integral, compute=compute)
    own = number.type or DECIMAL
    type = _exact_type(False, own.measures.digits, fixed or 0)
    is_long = own.kind != "float" and (fixed is None or own.measures.digits + fixed > 15)
    return Computed(place, _as_long_as(type, own) if is_long else type, compute)
