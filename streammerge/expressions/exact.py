"""Exact arithmetic on arrays of decimals, each value with a scale of its own.

Units are 64-bit while the largest possible result fits, and Python integers otherwise. numpy runs the same
code on both, so a result never depends on which other values share its batch.
"""

import math
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from streammerge.kernel import values as kernel
from streammerge.kernel.arrays import spelt_numbers
from streammerge.kernel.binding import Ints, Mask, NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import is_, pa, pc
from streammerge.records.arrays.strings import NULL, STRING, Array
from streammerge.records.schema import stored
from streammerge.records.schema.column import Column
from streammerge.records.schema.scalars import read_value
from streammerge.records.schema.types import TEXT, Type

MAX_DIGITS = 38
WITHOUT_ROUNDING = Context(prec=MAX_PREC)
_MAX_READ = 400  # digits on each side of the point: room for any float, but not for 1e999999999
_SAFE = 2**62  # two such units can be added
_POWERS = 10 ** np.arange(19, dtype=np.int64)

Units = NDArray[Any]
Rounding = Literal["round", "floor", "ceil", "truncate"]


class Exact(NamedTuple):
    """The numbers units / 10**scale."""

    units: Units
    scale: Ints
    valid: Mask


def integers(units: Units, valid: Mask) -> Exact:
    return Exact(units, np.zeros(len(units), np.int64), valid)


def parse(text: Array, type: Type) -> Exact:
    """Text that does not fit `type` gives null."""
    digits, scale = text, np.zeros(len(text), np.int64)
    plain = strings.to_mask(pc.ascii_is_decimal(text))
    if plain.sum() < len(text) - text.null_count:
        pointed = type.kind != "int" and not type.spelling.format
        plain = strings.to_mask(strings.fullmatch(text, "-?[0-9]+" + r"(?:\.[0-9]{1,40})?" * pointed))
        if pointed and strings.has_any(text, b"."):
            point = pc.find_substring(text, ".").fill_null(-1).to_numpy()
            scale = np.where(plain & (point >= 0), _lengths(text) - point - 1, 0)
            digits = pc.replace_substring(text, ".", "")
    if (_lengths(digits) > 18).any():
        plain = plain & (_lengths(pc.ascii_ltrim(digits, "-0")) <= 18)
    digits = digits if plain.all() else pc.if_else(plain, digits, strings.literal("0"))
    units = digits.cast(pa.int64()).to_numpy()
    others = np.flatnonzero(~plain & (_lengths(text) > 0) & strings.to_mask(text.is_valid()))
    if len(others):
        units, plain = units.astype(object), plain.copy()
        read = [_read(value, type) for value in text.take(others).to_pylist()]
        units[others], scale[others], plain[others] = zip(*read, strict=True)
    return Exact(_narrowed(units), scale, plain)


def of_plain(column: Column) -> Exact | None:
    """As `parse`, but only if the values are stored or plainly spelt and fit 64 bits. Arrow has no part in that."""
    has_markers = column.type and column.type.spelling.nulls is not None
    if column.form == "stored" and not has_markers and (numbers := _of_stored(column)) is not None:
        return numbers
    if not column.is_plain:
        return None
    if not has_markers and (known := kernel.classified_already(column.cells())) and known.all_are(kernel.INTEGER):
        return integers(_narrowed(known.integers), np.ones(len(column), np.bool_))
    if not (found := (None if has_markers else kernel.units(column.cells())) or kernel.units(column.present_cells())):
        return None
    return Exact(found[0], np.maximum(found[1], 0), found[1] >= 0)


def of_column(column: Column) -> tuple[Exact, Mask]:
    """In whatever notation it has. Also gives which values are no numbers; they count as null."""
    column = column.read_as("decimal")
    if (numbers := of_plain(column)) is not None:
        return numbers, np.zeros(len(column), np.bool_)
    numbers = parse(strings.as_array(column.plain_cells()), Type("decimal"))
    return numbers, ~numbers.valid & (column.present_cells().sizes > 0)


def _of_stored(column: Column) -> Exact | None:
    arrow, measures = column.arrow, (column.type or TEXT).measures
    if is_.is_signed_integer(arrow):
        units, scale = stored.integers_of(column.values), 0
    elif is_.is_decimal128(arrow) and arrow.scale == measures.least_scale and len(column):
        values, scale = column.values, arrow.scale
        low, high = np.frombuffer(values.buffers()[1], np.int64, 2 * len(values), 16 * values.offset).reshape(-1, 2).T
        if (low >> 63 != high).any():
            return None
        units = low.copy()
    else:
        return None
    valid = strings.to_mask(column.values.is_valid()) if column.values.null_count else np.ones(len(units), np.bool_)
    return Exact(_narrowed(units if valid.all() else units * valid), np.full(len(units), scale), valid)


def _lengths(text: Array) -> Ints:
    return np.diff(strings.buffers(text)[1])


def _read(text: str, type: Type) -> tuple[int, int, bool]:
    try:
        value = read_value(text, type)
    except ValueError:
        return 0, 0, False
    assert isinstance(value, Decimal)
    scale = max(-int(value.as_tuple().exponent), 0)
    if max(value.adjusted(), scale) > _MAX_READ:
        return 0, 0, False
    numerator, denominator = value.as_integer_ratio()
    return numerator * 10**scale // denominator, scale, True


def spell(numbers: Exact) -> Array:
    units, scale, valid = numbers
    if not scale.any():
        return _digits(units, valid)
    text = _digits(abs(units), valid)
    for places in np.flatnonzero(np.bincount(scale)).tolist():
        if places:
            text = strings.patched(text, pa.array(scale == places), partial(_pointed, places=places))
    return strings.patched(text, pa.array(units < 0), lambda part: strings.joined("-", part))


def cells(numbers: Exact) -> Texts:
    """As `spell`. Arrow is not needed where they fit 64 bits."""
    units, scale, valid = numbers
    if units.dtype == object or scale.max(initial=0) > MAX_DIGITS:
        return strings.as_texts(spell(numbers))
    found = Texts.repeat(None, len(units))
    for places in np.flatnonzero(np.bincount(scale)).tolist():
        some = np.flatnonzero(valid & (scale == places))
        found = found.patched(some, spelt_numbers(units[some], places, places))
    return found


def _digits(units: Units, valid: Mask) -> Array:
    if units.dtype == object:
        return pc.if_else(valid, pa.array(map(str, units), STRING), NULL)
    return pa.array(units, mask=~valid).cast(STRING)


def _pointed(digits: Array, places: int) -> Array:
    return pc.binary_replace_slice(pc.ascii_lpad(digits, places + 1, "0"), -places, -places, ".")


def _largest(units: Units) -> int:
    return max(int(units.max(initial=0)), -int(units.min(initial=0)))


def _narrowed(units: Units) -> Units:
    return units.astype(np.int64 if _largest(units) < _SAFE else object, copy=False)


def _product(a: Units, b: Units) -> Units:
    fits = _largest(a) * _largest(b) < _SAFE
    product: Units = a * b if fits else a.astype(object) * b.astype(object)
    return product


def _tens(exponents: Ints) -> Units:
    return _POWERS[exponents] if exponents.max(initial=0) < len(_POWERS) else 10 ** exponents.astype(object)


def _shifted(units: Units, places: Ints) -> Units:
    return _product(units, _tens(places)) if places.any() else units


def aligned(a: Exact, b: Exact) -> tuple[Units, Units, Ints]:
    """The units of both at the larger scale of each pair, and that scale."""
    scale = np.maximum(a.scale, b.scale)
    return _shifted(a.units, scale - a.scale), _shifted(b.units, scale - b.scale), scale


def totals(a: Exact, groups: Ints, count: int) -> Exact:
    """The sum of each of `count` groups, which has as many decimals as its longest number. Nulls must have no units."""
    scale, units = np.full(count, a.scale.max(initial=0), a.scale.dtype), a.units
    if (a.scale != a.scale[:1]).any():
        scale[:] = 0
        np.maximum.at(scale, groups, a.scale)
        units = _shifted(units, scale[groups] - a.scale)
    if _largest(units) * len(units) >= _SAFE and _largest(units) * int(np.bincount(groups).max()) >= _SAFE:
        units = units.astype(object)
    sums, valid = np.zeros(count, units.dtype), np.zeros(count, np.bool_)
    np.add.at(sums, groups, units)
    valid[groups if a.valid.all() else groups[a.valid]] = True
    return Exact(_narrowed(sums), scale, valid)


def total(a: Exact) -> Decimal:
    units, scale, _ = totals(a, np.zeros(len(a.units), np.int64), 1)
    return Decimal(f"{units[0]}e-{scale[0]}")


def comparable(a: Exact) -> Units:
    """Integers that are in the order of the numbers."""
    return _shifted(a.units, a.scale.max(initial=0) - a.scale)


def negated(a: Exact) -> Exact:
    return a._replace(units=-a.units)


def add(a: Exact, b: Exact) -> Exact:
    left, right, scale = aligned(a, b)
    return Exact(_narrowed(left + right), scale, a.valid & b.valid)


def subtract(a: Exact, b: Exact) -> Exact:
    return add(a, negated(b))


def multiply(a: Exact, b: Exact) -> Exact:
    return Exact(_product(a.units, b.units), a.scale + b.scale, a.valid & b.valid)


def _division(a: Exact, b: Exact) -> tuple[Units, Units, Ints, Mask]:
    left, right, scale = aligned(a, b)
    return left, np.where(right == 0, 1, right), scale, a.valid & b.valid & (right != 0)


def quotient(a: Exact, b: Exact) -> Exact:
    left, right, _, valid = _division(a, b)
    return integers(abs(left) // abs(right) * np.sign(left) * np.sign(right), valid)


def remainder(a: Exact, b: Exact) -> Exact:
    left, right, scale, valid = _division(a, b)
    return Exact(abs(left) % abs(right) * np.sign(left), scale, valid)


def ratio(a: Exact, b: Exact) -> Array:
    """The floats nearest to the true quotients, so that 0.3 / 0.1 is 3.0."""
    left, right, _, valid = _division(a, b)
    if max(_largest(left), _largest(right)) <= 2**53:
        floats = left.astype(np.float64) / right.astype(np.float64)
    else:
        floats = np.fromiter(map(_nearest, left.tolist(), right.tolist()), np.float64, len(left))
    return pa.array(floats + 0.0, mask=~valid)  # the sum turns -0.0 into 0.0


def _nearest(a: int, b: int) -> float:
    try:
        return a / b
    except OverflowError:
        return math.inf if (a < 0) == (b < 0) else -math.inf


def to_float(a: Exact) -> Array:
    return ratio(a, integers(np.ones(len(a.units), np.int64), a.valid))


def rounded(a: Exact, how: Rounding, places: Ints | int = 0) -> Exact:
    """To `places` after the point; a negative count rounds to tens, hundreds and so on."""
    wanted = np.zeros_like(a.scale) + places
    unit, size, negative = _tens(np.maximum(a.scale - wanted, 0)), abs(a.units), a.units < 0
    rest = size % unit
    away = {
        "round": 2 * rest >= unit,
        "floor": negative & (rest != 0),
        "ceil": ~negative & (rest != 0),
        "truncate": np.zeros_like(negative),
    }[how]
    units = (size // unit + away.astype(np.int64)) * np.sign(a.units)
    scale = np.maximum(wanted, 0)
    return Exact(_narrowed(_shifted(units, scale - np.minimum(wanted, a.scale))), scale, a.valid)


def fractional(a: Exact) -> Mask:
    mask: Mask = a.valid & (a.units % _tens(a.scale) != 0)
    return mask


def too_long(a: Exact) -> Mask:
    long = a.scale > MAX_DIGITS
    mask: Mask = a.valid & (long | (abs(a.units) >= 10**MAX_DIGITS) if a.units.dtype == object else long)
    return mask
