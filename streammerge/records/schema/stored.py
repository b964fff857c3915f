"""The values of Parquet and Arrow columns as text and as JSON."""

from __future__ import annotations

import base64
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from streammerge.kernel import json
from streammerge.kernel.arrays import spelt_days, spelt_numbers
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import json_values, strings
from streammerge.records.arrays.arrow import is_, pa, pc
from streammerge.records.arrays.chunks import bit_width, decoded, decoded_type
from streammerge.records.arrays.strings import NULL, STRING, Array
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.types import JSON_TEXT, TEXT, Kind, Nested, Type

# Decimal columns are written wide, so that any later value fits. This field metadata gives
# the fewest decimals that the values had, and zeros past it are not shown.
SHOWN_SCALE = b"streammerge.scale"
_UNIT_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_USUAL_DAYS = 30_000 * 365  # either side of 1970


def type_of(field: pa.Field) -> Type | None:
    arrow = decoded_type(field.type)
    if is_.is_null(arrow):
        return None
    kind = kind_of(arrow)
    digits = scale = least = 0
    if kind == "int":
        digits = 20 if is_.is_uint64(arrow) else 0
    elif is_.is_decimal(arrow):
        shown = (field.metadata or {}).get(SHOWN_SCALE, b"")
        digits, scale = arrow.precision - arrow.scale, arrow.scale
        least = int(shown) if shown.isdigit() else scale
    elif kind in ("time", "datetime"):
        scale = _UNIT_SCALES[arrow.unit]
    zoned = getattr(arrow, "tz", None) is not None
    return Type(
        kind,
        basis="stored",
        stored=arrow,
        measures=Measures(digits=digits, scale=scale, least_scale=least, zoned=zoned),
        nested=_members_of(arrow),
    )


def _members_of(arrow: pa.DataType) -> Nested | None:
    """By which inputs that store a struct or a list in different ways get one type."""

    def member(field: pa.Field) -> Type | None:
        type = type_of(field)
        if not type or type.kind != "text" or type.nested is not None or is_string(type.stored):
            return type
        return JSON_TEXT if is_nested(type.stored) else TEXT  # a map, or a duration

    if is_.is_struct(arrow):
        return tuple((each.name, member(each)) for each in arrow)
    is_list = is_.is_list(arrow) or is_.is_large_list(arrow) or is_.is_fixed_size_list(arrow)
    return ((None, member(arrow.value_field)),) if is_list else None


@lru_cache(1024)
def kind_of(arrow: pa.DataType) -> Kind:
    binaries = is_.is_binary, is_.is_large_binary, is_.is_fixed_size_binary, is_.is_binary_view
    tests: dict[Kind, bool] = {
        "int": is_.is_integer(arrow),
        "decimal": is_.is_decimal(arrow),
        "float": is_.is_floating(arrow),
        "bool": is_.is_boolean(arrow),
        "date": is_.is_date(arrow),
        "time": is_.is_time(arrow),
        "datetime": is_.is_timestamp(arrow),
        "binary": any(test(arrow) for test in binaries),
    }
    return next((kind for kind, holds in tests.items() if holds), "text")


def is_string(arrow: pa.DataType) -> bool:
    return bool(is_.is_string(arrow) or is_.is_large_string(arrow))


def is_nested(arrow: pa.DataType) -> bool:
    return bool(is_.is_nested(getattr(arrow, "storage_type", arrow)))


def to_cells(values: Array, scale: int | None = None) -> Texts:
    """As `to_text`. The kernel spells the commonest types."""
    arrow = values.type
    nulls = strings.to_mask(values.is_null()) if values.null_count else None
    if is_.is_decimal128(arrow) and 0 <= arrow.scale <= 38 and len(values):
        words = np.frombuffer(values.buffers()[1], np.int64, 2 * len(values), 16 * values.offset).reshape(-1, 2)
        return spelt_numbers(words, arrow.scale, arrow.scale if scale is None else scale).nulled(nulls)
    if is_.is_integer(arrow) and not is_.is_uint64(arrow):
        return spelt_numbers(integers_of(values)).nulled(nulls)
    if is_.is_date32(arrow) and (days := spelt_days(integers_of(values))).nulls() is None:
        return days.nulled(nulls)
    return strings.as_texts(to_text(values, scale))


def integers_of(values: Array) -> Ints:
    """Of integers, dates or times, with 0 for a null."""
    values = values if is_.is_integer(values.type) else values.view(f"int{values.type.bit_width}")
    return np.asarray((values.fill_null(0) if values.null_count else values).to_numpy(), np.int64)


def may_differ(a: Array, b: Array) -> Mask | None:
    """Which pairs are not plainly the same value; None if Arrow cannot tell."""
    if all(is_.is_dictionary(e.type) and is_string(e.type.value_type) and len(e.dictionary) <= len(e) for e in (a, b)):
        places = pc.index_in(a.dictionary.cast(b.dictionary.type), b.dictionary).fill_null(-1).cast(pa.int64())
        a, b = places.take(a.indices), b.indices.cast(pa.int64())
    a, b = decoded(a), decoded(b)
    are_exact = all(is_.is_integer(each.type) or is_.is_decimal(each.type) for each in (a, b))
    if a.type == b.type and (width := (bit_width(a.type) or 0) // 8) in (1, 2, 4, 8, 16) and len(a):
        unit = min(width, 8)
        words = [np.frombuffer(e.buffers()[1], f"i{unit}", len(e) * width // unit, e.offset * width) for e in (a, b)]
        unequal: Mask = words[0] != words[1]
        unequal = unequal if width == unit else unequal.view(np.uint16) != 0
    elif a.type == b.type or are_exact:
        try:
            unequal = strings.to_mask(pc.not_equal(a, b))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
    else:
        return None
    if not (a.null_count or b.null_count):
        return unequal
    first, second = (strings.to_mask(each.is_valid()) for each in (a, b))
    return np.where(first & second, unequal, first != second)


def to_text(values: Array, scale: int | None = None) -> Array:
    """Spell stored values. Decimals show at least `scale` digits after the point."""
    values = decoded(values)
    arrow, kind = values.type, kind_of(values.type)
    if getattr(arrow, "extension_name", None) == "pandas.period":  # which stores a count of its periods
        return pc.if_else(values.is_valid(), pa.array(list(map(str, values.to_pandas())), STRING), NULL)
    if isinstance(arrow, pa.BaseExtensionType):
        return strings.each(str)(values) if arrow == pa.uuid() else to_text(values.storage)
    if is_.is_interval(arrow):
        return strings.each(lambda span: f"P{span.months}M{span.days}DT{Decimal(span.nanoseconds).scaleb(-9):f}S")(
            values
        )
    if is_.is_union(arrow):
        return strings.each(json_values.dumps)(values)
    if is_.is_nested(arrow):
        return _nested(values)
    if kind == "binary":
        return strings.each(base64.b64encode)(values)
    if is_.is_duration(arrow):
        return strings.with_end(values.cast(pa.int64()).cast(STRING), 0, arrow.unit)
    if kind == "datetime":
        text = pc.replace_substring(values.cast(pa.timestamp(arrow.unit)).cast(STRING), " ", "T", max_replacements=1)
        text = _trimmed(text, 0) if arrow.unit != "s" else text
        return _with_far_moments(values, strings.with_end(text, 0, "Z") if arrow.tz else text)
    text = values.cast(STRING)
    if kind == "date":
        return _with_far_moments(values, text)
    if kind == "float":
        return strings.patched(text, strings.fullmatch(text, "-?[0-9]+"), lambda t: strings.joined(t, ".0"))
    if kind == "decimal":
        plain = strings.each(lambda number: format(Decimal(number), "f"))
        text = strings.patched(text, pc.match_substring(text, "E"), plain)
        return _trimmed(text, scale) if scale is not None and scale < arrow.scale else text
    return _trimmed(text, 0) if kind == "time" and arrow.unit != "s" else text


def _with_far_moments(values: Array, text: Array) -> Array:
    """DuckDB stores infinity as the largest count. For that, as for a year past 32767, Arrow spells an error."""

    def spelt(count: int) -> str:
        if abs(count) >= most:
            return "infinity" if count > 0 else "-infinity"
        return f"{np.datetime64(count, unit)}{'Z' if getattr(arrow, 'tz', None) else ''}"

    arrow = values.type
    counts, most = values.view(f"int{arrow.bit_width}"), 2 ** (arrow.bit_width - 1) - 1
    unit: Any = getattr(arrow, "unit", "D" if arrow == pa.date32() else "ms")
    limit = min(most, int(np.timedelta64(_USUAL_DAYS, "D") / np.timedelta64(1, unit)) if unit != "ns" else most)
    numbers = counts.fill_null(0).to_numpy()
    if not (is_far := (numbers >= limit) | (numbers <= -limit)).any():
        return text
    return pc.replace_with_mask(text, pa.array(is_far), pa.array(map(spelt, numbers[is_far].tolist()), text.type))


def _trimmed(text: Array, keep: int) -> Array:
    """Drop the zeros that end a fraction, down to `keep` digits."""
    if not keep:
        return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    return pc.replace_substring_regex(text, rf"(\.[0-9]{{{keep}}}[0-9]*?)0+$", r"\1")


def to_json(values: Array, scale: int | None = None) -> Array:
    """Stored values as JSON text; null stays null."""
    values = decoded(values)
    text, kind = to_text(values, scale), kind_of(values.type)
    if kind == "float":
        return strings.patched(text, pc.invert(pc.is_finite(values.cast(pa.float64()))), quoted)
    return text if kind in ("int", "decimal", "bool") or is_nested(values.type) else quoted(text)


def quoted(text: Array) -> Array:
    """Text as JSON strings."""
    return strings.as_array(json.strings(strings.as_texts(text)))


def _nested(values: Array) -> Array:
    def spelt(array: Array, field: pa.Field) -> Array:
        return to_json(array, (type_of(field) or TEXT).measures.least_scale).fill_null("null")

    if is_.is_struct(values.type):
        members = [
            strings.joined(orjson.dumps(field.name).decode() + ":", spelt(child, field))
            for field, child in zip(values.type, values.flatten(), strict=True)
        ]
        body = strings.joined(*members, separator=",") if members else ""
        return pc.if_else(values.is_valid(), strings.joined("{", body, "}"), NULL)
    if is_.is_map(values.type):
        values = values.view(pa.list_(values.type.field(0)))
        names, items = values.flatten().flatten()
        brackets, members = (
            "{}",
            strings.joined(quoted(to_text(names)), ":", spelt(items, values.type.value_type.field(1))),
        )
    else:
        brackets, members = "[]", spelt(values.flatten(), values.type.field(0))
    offsets = np.append(0, np.cumsum(pc.list_value_length(values).fill_null(0).to_numpy()))
    body = pc.binary_join(pa.LargeListArray.from_arrays(offsets, members), strings.literal(","))
    return pc.if_else(values.is_valid(), strings.joined(brackets[0], body, brackets[1]), NULL)
