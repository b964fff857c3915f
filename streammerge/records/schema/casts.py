"""Text to typed Arrow values: by Arrow where it is known to agree with `scalars`, else one by one."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from typing import Any

from streammerge.kernel import values as plain
from streammerge.kernel.binding import Mask, NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import is_, pa, pc
from streammerge.records.arrays.chunks import with_validity
from streammerge.records.arrays.strings import Array
from streammerge.records.schema import stored
from streammerge.records.schema.scalars import DAY, read_value, survives_float
from streammerge.records.schema.types import Type

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def arrow_type(type: Type | None) -> pa.DataType:
    """The column type that binary output gives a field that is not nested."""
    if type is None:
        return pa.string()
    if type.stored is not None:
        return type.stored
    unit = "ns" if type.measures.scale > 6 else "us"
    match type.kind:
        case "int" if type.measures.digits < 20:
            return pa.int64()
        case "decimal" if type.spelling.cells and not type.certain and type.measures.digits + type.measures.scale > 38:
            return pa.float64()  # as the workbook stores them, since few programs read a wider decimal
        case "int" | "decimal":
            for digits, decimal in ((38, pa.decimal128), (76, pa.decimal256)):
                if type.measures.digits + type.measures.scale <= digits:
                    return decimal(
                        digits,
                        0 if type.kind == "int" else max(type.measures.scale, min(18, digits - type.measures.digits)),
                    )
            return pa.string()
        case "time":
            return pa.time64(unit)
        case "datetime":
            return pa.timestamp(unit, "UTC" if type.measures.zoned or type.spelling.zone != "UTC" else None)
        case kind:
            others = {"float": pa.float64(), "bool": pa.bool_(), "date": pa.date32(), "binary": pa.binary()}
            return others.get(kind, pa.string())


def cast(text: Array, type: Type, target: pa.DataType) -> Array:
    """Convert text that is spelt as `type` says. What does not fit `target` exactly becomes null."""
    if is_.is_string(target) or is_.is_large_string(target):
        return text.cast(target)
    if stored.kind_of(target) == "text":  # a list or a duration, which text cannot spell
        return pa.nulls(len(text), target)
    if type.kind != "binary":
        text = strings.empty_to_null(text)
    if (values := quick_cast(text, type, target)) is not None:
        return values
    distinct = text.dictionary_encode()
    values = pa.array([_fitted(value, type, target) for value in distinct.dictionary.to_pylist()], target)
    return values.take(distinct.indices)


def widened(values: Array, target: pa.DataType) -> Array | None:
    """Stored integers, decimals or durations in another such type, if that holds them all."""
    both = values.type, target
    if all(is_.is_integer(each) or is_.is_decimal(each) for each in both) or all(map(is_.is_duration, both)):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return values.cast(target)
    return None


def by_kernel(cells: Texts, target: pa.DataType) -> Array | None:
    """Numbers and dates that are all spelt in the commonest way, or are empty."""
    values: NDArray[Any]
    if is_.is_int64(target):
        found = plain.classified(cells)
        values, read = found.integers, found.among(plain.INTEGER)
    elif is_.is_date32(target):
        values, read = plain.days(cells)
    elif is_.is_decimal128(target) and target.scale >= 0:
        values, read = plain.decimals(cells, target.precision - target.scale, target.scale)
    else:
        return None
    return with_validity(target, values, len(cells), read) if read.all() or not cells.sizes[~read].any() else None


def quick_cast(text: Array, type: Type, target: pa.DataType) -> Array | None:
    """Convert with Arrow alone, or give None unless every value is spelt in the common way."""
    if text.null_count == len(text):
        return pa.nulls(len(text), target)
    if type.spelling.format or type.spelling.way != "plain":
        return None
    try:
        if is_.is_timestamp(target) and type.kind == "datetime":
            return _instants(text, type, target)
        return text.cast(target) if _plainly_spelt(text, type, target) else None
    except pa.ArrowInvalid:
        return None


def rounded_by_float(text: Array) -> Mask:
    """Which of these plain numbers a float would not give back. It gives back any 15 digits of a usual size."""
    doubtful = pc.greater(pc.binary_length(text), 15)
    if strings.has_any(text, b"eE"):
        doubtful = pc.or_(doubtful, strings.fullmatch(text, ".*[eE][+-]?[0-9]{3,}"))
    rounded = strings.to_mask(doubtful).copy()
    if rounded.any():
        some = text.filter(rounded)
        rounded[rounded] = strings.to_mask(pc.not_equal(some.cast(pa.float64()).cast(strings.STRING), some))
        rounded[rounded] = [not survives_float(value) for value in text.filter(rounded).to_pylist()]
    return rounded


def _plainly_spelt(text: Array, type: Type, target: pa.DataType) -> bool:
    # Arrow's own idea of a number is wider than ours: it reads 0x10 as 16, and 1 as true.
    if is_.is_integer(target) or (is_.is_decimal(target) and type.kind == "int"):
        if is_.is_integer(target) and not pc.ascii_is_decimal(text).false_count:
            return True
        pattern = "-?[0-9]{1,19}"
    elif is_.is_decimal(target):
        fraction = rf"(?:\.[0-9]{{1,{target.scale}}})?" if target.scale > 0 else ""
        pattern = f"-?[0-9]{{1,{max(target.precision - target.scale, 1)}}}{fraction}"
    elif is_.is_floating(target):
        pattern = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
    elif is_.is_boolean(target):
        pattern = "true|false"
    elif is_.is_date(target):
        pattern = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
    else:
        return False
    return not strings.fullmatch(text, pattern).false_count


def _instants(text: Array, type: Type, target: pa.DataType) -> Array | None:
    first, last = (bound.as_py() for bound in pc.min_max(text).values())
    if first < "1678" or last >= "2262":  # the range of 64-bit nanoseconds
        return None
    if first.endswith("Z") or any(sign in first[10:] for sign in "+-"):
        return text.cast(pa.timestamp(target.unit, "UTC")).cast(target)
    wall = text.cast(pa.timestamp(target.unit))
    if type.spelling.zone == "UTC":
        return wall.cast(target)
    # Arrow's zone tables hold no summer time after 2037.
    return pc.assume_timezone(wall, type.spelling.zone).cast(target) if last < "2037" else None


def _fitted(text: str, type: Type, target: pa.DataType) -> object:
    try:
        value = read_value(text, type)
    except ValueError:
        return None
    if is_.is_temporal(target):
        assert isinstance(value, int)
        count, rest = divmod(value, DAY if is_.is_date32(target) else _NANOSECONDS[getattr(target, "unit", "ms")])
        return count if not rest and abs(count) < 2**63 else None
    if not isinstance(value, Decimal):
        return value
    if value and not -100 < value.adjusted() < 100:
        return None
    try:
        number = value if is_.is_decimal(target) else int(value)
        return pa.scalar(number, target).as_py() if number == value else None
    except (pa.ArrowInvalid, OverflowError):
        return None
