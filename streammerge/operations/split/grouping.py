"""The hash that deals keys to the parts of a grouped split. It must never change: users keep parts.

It goes by meaning, not spelling: 7 and 007 go to one part. They are different keys, but they tie in a
sorted merge, which could not otherwise put them back in their order. So a key also goes to the same
part whatever its format or direction, and whether it comes from a file or from Python.

A key's bytes are those of its parts, with a zero byte between them:

    null, empty text        nothing
    a whole number          its digits
    another number          the shortest digits of the nearest float
    false, true             0, 1
    date, datetime, time    nanoseconds since 1970 or since midnight, as a whole number
    other text              UTF-8

Of `n` parts, it goes to `(crc32(bytes) * 0x9E3779B1 % 2**32) * n // 2**32`.
"""

from __future__ import annotations

import re
import zlib
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import TYPE_CHECKING, Any
from uuid import UUID

from streammerge.errors import UsageError
from streammerge.records.keys.keyer import Descending, Keyer, Null
from streammerge.records.keys.keys import Keys, ListKeys
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.schema.scalars import nanoseconds, read_value
from streammerge.records.schema.types import Type

if TYPE_CHECKING:
    from streammerge.kernel.texts import Texts
    from streammerge.records.keys.bound_part import BoundPart

# Both `re` and RE2 read this.
_MAY_MEAN_MORE = r"[ \t]*[-+.0-9][-+.,:0-9eEtTzZUCGM \t]*|true|false"
_FIRST_BYTES = b" \t-+.0123456789tf"
_may_mean_more = re.compile(_MAY_MEAN_MORE).fullmatch
_MEANINGS = Type("decimal"), Type("datetime"), Type("time"), Type("bool")
_TOO_LONG = 10**400


def part_numbers(keyer: Keyer, rows: Rows, keys: Keys, parts: int) -> Indices:
    if isinstance(keys, ListKeys):
        return [_part(crc, parts) for crc in map(zlib.crc32, map(_value_bytes, keys.values))]
    from streammerge.kernel.texts import joined
    from streammerge.records.keys.column_keyer import ColumnKeyer

    assert isinstance(keyer, ColumnKeyer)
    pieces = [piece for each in keyer.bound for piece in ("\0", _part_bytes(each, rows))][1:]
    numbers: Indices = _part(joined(*pieces).checksums(), parts)
    return numbers


def _part(crc: Any, parts: int) -> Any:
    # The multiplication spreads the regular patterns that a CRC leaves among similar keys.
    return (crc * 0x9E3779B1 & 0xFFFFFFFF) * parts >> 32


def _part_bytes(each: BoundPart, rows: Rows) -> Texts:
    """Plain integers and ordinary words are their own bytes. Any other value is read once."""
    import numpy as np

    from streammerge.kernel.texts import Texts
    from streammerge.kernel.values import EMPTY, INTEGER, classified
    from streammerge.records.arrays.strings import as_texts
    from streammerge.records.schema.meaning import folded
    from streammerge.records.schema.spelling import matching

    column, type = each.column(rows), each.type if each.type and each.type.kind != "text" else None
    cells = each.plain(rows) if type else column.cells()
    if each.part.folding and not type:
        cells = as_texts(folded(column.text(), each.part.folding))
    own = [EMPTY, *[INTEGER] * (type is None or type.kind in ("int", "decimal"))]
    unread = ~classified(cells).among(*own)
    if not type:
        unread &= np.isin(cells.first_bytes(), list(_FIRST_BYTES))
        unread[unread] = matching(cells.filter(unread), _MAY_MEAN_MORE)
    places, distinct = cells.filter(unread).numbered()
    texts = distinct.to_strings()
    found = (
        _value_bytes(read_value(text, type)) if type else _text_bytes(text, each.field_type.spelling.zone)
        for text in texts
    )
    return cells.patched(unread, Texts.of(found).take(places))


def _text_bytes(text: str, zone: str = "UTC") -> bytes:
    for type in _MEANINGS if _may_mean_more(text) else ():
        with suppress(ValueError):
            return _value_bytes(read_value(text, type.spelt(zone=zone)))
    return text.encode(errors="surrogatepass")


def _number_bytes(number: Any) -> bytes:
    if isinstance(number, Decimal) and number.is_finite() and number and not -400 < number.adjusted() < 400:
        digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")  # too long to write out
        return f"{digits}e{number.adjusted()}".encode()
    with suppress(OverflowError, ValueError):  # infinity and NaN
        if (whole := int(number)) == number:
            return b"%d" % whole if abs(whole) < _TOO_LONG else _number_bytes(Decimal(whole))
    return repr(float(number)).encode()


def _value_bytes(key: Any) -> bytes:
    """The same for keys that are equal. Python's own hash of text differs from process to process."""
    match key:
        case str():
            return _text_bytes(key)
        case int() | Decimal() | Real():
            return _number_bytes(key)
        case tuple() | list():
            return b"\0".join(map(_value_bytes, key))
        case None | Null():
            return b""
        case Descending() | Enum():
            return _value_bytes(key.value)
        case bytes():
            return key
        case datetime():
            return _number_bytes(nanoseconds(key))
        case date() | time():
            return _text_bytes(key.isoformat())
        case timedelta():
            return _number_bytes(key // timedelta(microseconds=1) * 1000)
        case UUID():
            return _text_bytes(str(key))
    if is_dataclass(key):
        return _value_bytes([getattr(key, member.name) for member in fields(key) if member.compare])
    raise UsageError(
        f"a key of type {type(key).__name__} has no hash that is the same in every process.",
        "Have the key give text, numbers, dates or tuples of them.",
    )
