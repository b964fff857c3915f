"""The hash that deals keys to the parts of a grouped split. It is the same in every process and release.

It goes by meaning, not spelling: 7 and 007 go to one part. They are different keys, but they tie in a
sorted merge, which could not otherwise put them back in their order.
"""

import zlib
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time
from enum import Enum
from numbers import Number
from typing import Any
from uuid import UUID

from streammerge.errors import UsageError
from streammerge.records.keyer import Keyer, ObjectKeyer
from streammerge.records.keys import Keys, ListKeys
from streammerge.records.rows import Rows
from streammerge.records.scalars import NUMBER, nanoseconds
from streammerge.records.types import PATTERNS, Type

_MEANINGS = {
    NUMBER.pattern.replace("++", "+").replace("*+", "*"): Type("decimal"),  # RE2 needs no possessives
    PATTERNS["datetime"]: Type("datetime"),
    PATTERNS["time"]: Type("time"),
}


def part_numbers(keyer: Keyer, rows: Rows, keys: Keys, parts: int) -> Sequence[int]:
    if isinstance(keyer, ObjectKeyer):
        assert isinstance(keys, ListKeys)
        encoded = list(map(_object_bytes, keys.values))
    else:
        encoded = _column_bytes(keyer, rows)
    # The multiplication spreads the regular patterns that a CRC leaves among similar keys.
    return [(crc * 0x9E3779B1 & 0xFFFFFFFF) * parts >> 32 for crc in map(zlib.crc32, encoded)]


def _column_bytes(keyer: Any, rows: Rows) -> list[bytes]:
    import pyarrow.compute as pc

    from streammerge.records import key_parts, strings
    from streammerge.records.column import Column

    pieces = []
    for each in keyer.bound:
        piece = each.encode(rows).as_bytes(each.part)
        text = key_parts.key_text(each.column(rows), each.part)
        if each.comparison.by_text and key_parts.plain_integers(text).false_count:
            text = pc.ascii_trim_whitespace(text)
            for pattern, type in _MEANINGS.items():
                if (fits := strings.fullmatch(text, f"(?i){pattern}")).true_count:
                    value = key_parts.by_value(Column(pc.if_else(fits, text, strings.NULL), "text"), each.part, type)
                    piece = pc.if_else(value.values.is_valid(), value.as_bytes(each.part), piece)
        pieces.append(piece)
    encoded: list[bytes] = strings.joined(*pieces).view(strings.BINARY).to_pylist()
    return encoded


def _object_bytes(key: Any) -> bytes:
    """The same for keys that are equal. Python's own hash of text differs from process to process."""
    if isinstance(key, str):
        return key.encode(errors="surrogatepass")
    if isinstance(key, Number):
        return b"%d" % (hash(key) if key == key else 0)
    if isinstance(key, tuple | list):
        return b"\0".join(map(_object_bytes, key))
    if isinstance(key, bytes):
        return key
    if isinstance(key, datetime):
        return b"%d" % nanoseconds(key)
    if key is None or isinstance(key, date | time | UUID | Enum):
        return str(key).encode()
    if is_dataclass(key):
        return _object_bytes([getattr(key, member.name) for member in fields(key) if member.compare])
    raise UsageError(
        f"a key of type {type(key).__name__} has no hash that is the same in every process.",
        "Have the key give text, numbers, dates or tuples of them.",
    )
