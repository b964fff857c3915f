"""Python objects to and from JSON text, with every digit kept."""

import base64
import json
import math
import sys
import uuid
from collections.abc import Callable, Mapping
from datetime import date
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, InvalidOperation
from functools import cache
from typing import Any

import orjson

from streammerge.errors import DataError
from streammerge.records.schema.scalars import PANDAS_NULLS, moment_identity, number_text

_ANY_SIZE = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def _exact(text: str) -> Decimal | str:
    try:
        return Decimal(text)
    except InvalidOperation:  # an exponent of twenty digits
        return text


def _natural(text: str) -> Decimal | float | str:
    """A number with an exponent is a float, if a float is anywhere near it."""
    if ("e" in text or "E" in text) and (0 < abs(number := float(text)) < math.inf or not _exact(text)):
        return number
    return _exact(text)


def _integer(text: str) -> int | Decimal:
    return int(text) if len(text) <= sys.int_info.default_max_str_digits else Decimal(text)


@cache
def _decoder(type: Any = Any, float_hook: Callable[[str], object] | None = None) -> Any:
    import msgspec  # only now, since CSV does not need it

    return msgspec.json.Decoder(type, float_hook=float_hook)


def loads(text: str | bytes, number: Callable[[str], object] = _natural) -> Any:
    """The value of valid JSON. An integer that is too long for `int` to read in linear time is a Decimal."""
    from msgspec import ValidationError

    try:
        return _decoder(Any, number).decode(text)
    except ValidationError:
        return json.loads(text, parse_int=_integer, parse_float=number)


def loads_lines(data: memoryview) -> list[Any]:
    from msgspec import ValidationError

    try:
        return list(_decoder(Any, _natural).decode_lines(data))
    except ValidationError:
        return list(map(loads, bytes(data).splitlines()))


def members_of(lines: bytes | memoryview) -> list[dict[str, Any]]:
    """Of lines of objects, with each value left as it is spelt."""
    from msgspec import Raw

    return list(_decoder(dict[str, Raw]).decode_lines(lines))


def same_value(a: str, b: str) -> bool:
    """Whether two texts mean the same: 1.0 is 1 but true is not, an absent member is null, a time an instant."""
    return _tagged(loads(a, _exact)) == _tagged(loads(b, _exact))


def canonical(text: str, fold: Callable[[str], str]) -> str:
    """One text for all that have the `same_value` once their strings are folded. Text that is no JSON is one string."""

    def spelt(value: Any) -> str:
        if isinstance(value, dict):
            members = (f"{_as_json(name)}:{spelt(value[name])}" for name in sorted(value) if value[name] is not None)
            return f"{{{','.join(members)}}}"
        if isinstance(value, str):
            return _as_json(fold(moment_identity(value)))
        if isinstance(value, list):
            return f"[{','.join(map(spelt, value))}]"
        return (
            number_text(_ANY_SIZE.normalize(value) or Decimal(0)) if type(value) in (int, Decimal) else _as_json(value)
        )

    try:
        return spelt(loads(text, _exact))
    except (ValueError, RecursionError):
        return fold(text)


def _tagged(value: Any) -> object:
    if isinstance(value, dict):
        return {name: _tagged(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    return (value,) if isinstance(value, bool) else moment_identity(value) if isinstance(value, str) else value


def dumps(value: object) -> bytes:
    try:
        text = orjson.dumps(value, _plain, orjson.OPT_NON_STR_KEYS)
        return dumps(_spelt_out(value)) if b"null" in text and _has_infinity(value) else text
    except TypeError as error:
        # orjson stops at 64 bits, and does not ask `default` about larger integers.
        if "64-bit" in str(error) and (widened := _spelt_out(value)) != value:
            return dumps(widened)
        raise DataError(
            f"a record cannot be written as JSON: {error.__cause__ or error}.",
            "Give dicts of text, numbers, booleans, dates, lists and dicts.",
        ) from error


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        if not value.is_finite():
            return str(value)
        return orjson.Fragment(format(value, "f") if -100 < value.adjusted() < 0 else str(value))
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, uuid.UUID):
        return str(value)
    if type(value).__name__ in PANDAS_NULLS:
        return None
    if isinstance(value, date):  # such as a Timestamp of pandas
        return value.isoformat()
    if type(value).__module__ == "numpy":
        return _of_numpy(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _of_numpy(value: Any) -> object:
    """orjson's own support would cut a time to microseconds."""
    if value.dtype.kind != "M":
        return orjson.Fragment(orjson.dumps(value.copy(), option=orjson.OPT_SERIALIZE_NUMPY))  # a copy is contiguous
    if value.ndim:
        return list(value)
    rounded = value.astype("datetime64[us]")
    return str(value) if rounded < value else rounded.item()


def _spelt_out(value: Any) -> object:
    """With its integers and infinities in forms that orjson keeps."""
    if isinstance(value, dict):
        return {name: _spelt_out(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelt_out(item) for item in value]
    if type(value) is float and math.isinf(value):
        return Decimal(value)
    return orjson.Fragment(str(Decimal(value))) if type(value) is int else value


def _has_infinity(value: object) -> bool:
    """orjson writes it as null."""
    if isinstance(value, dict | list | tuple):
        return any(map(_has_infinity, value.values() if isinstance(value, dict) else value))
    return type(value) is float and math.isinf(value)
