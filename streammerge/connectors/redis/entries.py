"""The record that a Redis stream entry holds."""

import re
from urllib.parse import urlencode

import orjson

# Redis has only text. As in CSV, what is plainly a number or a boolean is one, and `007` and `1e5` are not.
_PLAIN = re.compile(rb"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|true|false")


def payload_of(entry_id: bytes, pairs: list[bytes], field: bytes, *, as_json: bool, keeps_others: bool) -> bytes:
    """The value of `field`, or all the entry's fields as a JSON object if it lacks that or has others to keep.

    An entry that cannot be such an object gives a description, which is rejected.
    """
    fields = dict(zip(pairs[::2], pairs[1::2], strict=True))
    if field in fields and not (keeps_others and len(pairs) > 2):
        return fields[field]
    if not as_json:
        return _described(
            entry_id, (b"has other fields beside " if field in fields else b"has no field ") + field, pairs
        )
    if 2 * len(fields) < len(pairs):
        return _described(entry_id, b"has a field twice", pairs)
    try:
        record = {
            name.decode(): orjson.Fragment(value) if _PLAIN.fullmatch(value) else value.decode()
            for name, value in fields.items()
        }
    except UnicodeDecodeError:
        return _described(entry_id, b"is not UTF-8", pairs)
    return orjson.dumps(record)


def _described(entry_id: bytes, fault: bytes, pairs: list[bytes]) -> bytes:
    """The quote that is never closed makes it a bad record in CSV as well as in JSON."""
    fields = urlencode(list(zip(pairs[::2], pairs[1::2], strict=True)))
    return b'"entry %b %b: %b' % (entry_id, fault, fields.encode())
