"""The values of Parquet and Arrow columns as text and as JSON."""

from __future__ import annotations

import base64
from decimal import Decimal

import numpy as np
import orjson

from streammerge.kernel import json
from streammerge.records.arrays import json_values, strings
from streammerge.records.arrays.arrow import is_, pa, pc
from streammerge.records.arrays.strings import NULL, STRING, Array
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.types import Kind, Type

# Decimal columns are written wide, so that any later value fits. This field metadata gives
# the fewest decimals that the values had, and zeros past it are not shown.
SHOWN_SCALE = b"streammerge.scale"
_UNIT_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def type_of(field: pa.Field) -> Type | None:
    arrow = field.type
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
    )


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


def decoded(values: Array) -> Array:
    """The values without the encodings that few of Arrow's kernels take."""
    if is_.is_dictionary(values.type):
        return decoded(values.dictionary).take(values.indices)
    if is_.is_run_end_encoded(values.type):
        return decoded(pc.run_end_decode(values))
    if is_.is_string_view(values.type) or is_.is_binary_view(values.type):
        return values.cast(pa.string() if is_.is_string_view(values.type) else pa.binary())
    return values


def to_text(values: Array, scale: int | None = None) -> Array:
    """Spell stored values. Decimals show at least `scale` digits after the point."""
    values = decoded(values)
    arrow, kind = values.type, kind_of(values.type)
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
        return strings.with_end(text, 0, "Z") if arrow.tz else text
    text = values.cast(STRING)
    if kind == "float":
        return strings.patched(text, strings.fullmatch(text, "-?[0-9]+"), lambda t: strings.joined(t, ".0"))
    if kind == "decimal":
        plain = strings.each(lambda number: format(Decimal(number), "f"))
        text = strings.patched(text, pc.match_substring(text, "E"), plain)
        return _trimmed(text, scale) if scale is not None and scale < arrow.scale else text
    return _trimmed(text, 0) if kind == "time" and arrow.unit != "s" else text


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
    def spelt(array: Array) -> Array:
        return to_json(array).fill_null("null")

    if is_.is_struct(values.type):
        members = [
            strings.joined(orjson.dumps(field.name).decode() + ":", spelt(child))
            for field, child in zip(values.type, values.flatten(), strict=True)
        ]
        body = strings.joined(*members, separator=",") if members else ""
        return pc.if_else(values.is_valid(), strings.joined("{", body, "}"), NULL)
    if is_.is_map(values.type):
        values = values.view(pa.list_(values.type.field(0)))
        names, items = values.flatten().flatten()
        brackets, members = "{}", strings.joined(quoted(to_text(names)), ":", spelt(items))
    else:
        brackets, members = "[]", spelt(values.flatten())
    offsets = np.append(0, np.cumsum(pc.list_value_length(values).fill_null(0).to_numpy()))
    body = pc.binary_join(pa.LargeListArray.from_arrays(offsets, members), strings.literal(","))
    return pc.if_else(values.is_valid(), strings.joined(brackets[0], body, brackets[1]), NULL)
