"""The kinds of value that options take. Each reads a flag's text, a TOML value or a Python value."""

import codecs
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

from streammerge.errors import UsageError, shown, suggest
from streammerge.options.urls import is_url, plain_path, public
from streammerge.records.keys.keyspec import KeyPart, parse_key
from streammerge.records.schema.scalars import NUMBER, zone_named
from streammerge.records.schema.types import parse_type
from streammerge.structs import dataclass

Schema = dict[str, Any]
_STRING: Schema = {"type": "string"}
_STRINGS: Schema = {"type": ["string", "array"], "items": _STRING}


@dataclass(frozen=True)
class Value:
    """`read` raises ValueError or TypeError for a value that is not `expected`."""

    metavar: str
    expected: str
    read: Callable[[Any], Any]
    schema: Schema
    repeated: bool = False  # its flag may be given several times
    located: Callable[[Any, str], Any] | None = None  # makes its paths relative to a job file's folder
    # It holds several sets of these options. Its flag comes before each, with its name; or if they have none, between.
    section: Callable[[], Mapping[str, Any]] | None = None

    @property
    def is_table(self) -> bool:
        """Its flag gives one NAME=VALUE of a table."""
        return self.schema.get("type") == "object" and not self.section


def _exactly(cls: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) is not cls or value == "":
            raise TypeError
        return value

    return read


_text = _exactly(str)
TEXT = Value("TEXT", "some text", _text, _STRING)
FIELD = Value("FIELD", "a field name", _text, _STRING)
SWITCH = Value("", "true or false", _exactly(bool), {"type": "boolean"})


def locate_path(path: str, folder: str) -> str:
    return path if path == "-" or is_url(path) else os.path.join(folder, plain_path(path))


# An input's or output's own path is kept as it was written, since that is also its name.
LOCATION = Value("PATH", "a path", lambda value: _text(os.fspath(value)), _STRING)
PATH = replace(LOCATION, located=locate_path)


def integer(lowest: int, metavar: str = "N") -> Value:
    def read(value: Any) -> int:
        number = int(value) if isinstance(value, str) else _exactly(int)(value)
        if not lowest <= number < 2**62:
            raise ValueError
        return int(number)

    expected = "a whole number" + (f", at least {lowest}" if lowest >= 0 else " of at most 18 digits")
    return Value(metavar, expected, read, {"type": "integer", "minimum": lowest})


def choice(*names: str, aliases: Mapping[str, str] | None = None) -> Value:
    def read(value: Any) -> str:
        name = _text(value).lower().replace("_", "-")
        name = (aliases or {}).get(name, name)
        if name not in names:
            raise UsageError(f"{shown(value)} is not one of {', '.join(names)}.", suggest(name, names, "choices"))
        return str(name)

    return Value("|".join(names), f"one of {', '.join(names)}", read, {"enum": list(names)})


def _quantity(value: Any, units: Mapping[str, float]) -> float:
    match = re.fullmatch(r"\s*([0-9.]+(?:e-[0-9]+)?)\s*([a-z]*)\s*", str(value).lower())
    if not match or match[2] not in units or not 0 < float(match[1]) < math.inf:
        raise ValueError
    return float(match[1]) * units[match[2]]


_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "ib")
}
SECONDS = {"": 1, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_QUANTITY: Schema = {"type": ["string", "number"]}
SIZE = Value("SIZE", "a size such as 256M or 2G", lambda value: math.ceil(_quantity(value, _BYTES)), _QUANTITY)


def as_duration(value: Any) -> str:
    """In lower case. A capital M is refused, since it is a month to some people and a minute to others."""
    if str(value).rstrip().endswith("M"):
        raise ValueError
    return str(value).lower()


def _duration(value: Any) -> float:
    if isinstance(value, timedelta):
        return _quantity(value / timedelta(seconds=1), SECONDS)  # as total_seconds() drops the nanoseconds of pandas
    return _quantity(as_duration(value), SECONDS)


DURATION = Value("TIME", "a duration such as 500ms, 2s, 5m, 1h or 7d", _duration, _QUANTITY)


def size_text(size: float) -> str:
    """A size as an option would give it."""
    power = min(int(math.log(max(size, 1), 1024)), 4)
    return f"{size / 1024**power:.4g}{('', 'K', 'M', 'G', 'T')[power]}"


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _marker(value: Any) -> str:
    return "" if value == "" else _text(value)


_NAME = re.compile(r"\s*\[([^\[\],]*,[^\[\]]*)\]\s*,|([^,]*),")


def _names(value: Any) -> tuple[str, ...]:
    """A name that has a comma goes in [square brackets]."""
    found = (each for item in _several(value) for each in _NAME.findall(f"{_text(item)},"))
    return tuple(_text(bracketed or plain.strip()) for bracketed, plain in found)


NAMES = Value("A,B", "field names separated by commas", _names, _STRINGS, repeated=True)


TEXTS = Value("TEXT", "some text", lambda value: tuple(map(_text, _several(value))), _STRINGS, repeated=True)
MARKERS = Value("TEXT", "text", lambda value: tuple(map(_marker, _several(value))), _STRINGS, repeated=True)
PATHS = Value("PATH", "a path", lambda value: tuple(map(PATH.read, _several(value))), _STRINGS, repeated=True)


def _cluster(value: Any) -> str:
    address = _text(value)
    if address.partition(":")[0] == "local":
        return f"local:{integer(1).read(address.removeprefix('local:'))}"
    address = address if "://" in address else f"tcp://{address}"
    if not re.search(r":[0-9]+/?$", public(address)):
        raise UsageError(f"{shown(public(address))} has no port.", "Give tcp://HOST:PORT, tls://HOST:PORT or local:N.")
    return address


CLUSTER = Value("ADDRESS", "a scheduler's address, or local:N", _cluster, _STRING)


def _key(value: Any) -> tuple[KeyPart, ...] | Callable[[Any], Any]:
    if callable(value):
        return value  # type: ignore[no-any-return]
    if not (parts := tuple(part for item in _several(value) for part in parse_key(_text(item)))):
        raise ValueError
    return parts


KEY = Value("KEY", "a key such as id or city,time:desc", _key, _STRINGS, repeated=True)


def pairs(metavar: str, read_value: Callable[[Any], Any], schema: Schema = _STRING) -> Value:
    """A table of fields, or NAME=VALUE texts."""

    def read(value: Any) -> dict[str, Any]:
        items = value.items() if isinstance(value, Mapping) else [_text(item).split("=", 1) for item in _several(value)]
        table = {_text(name): read_value(item) for name, item in items}
        if len(table) < len(items):
            raise UsageError("one field is given twice.", "Give each field once.")
        return table

    return Value(metavar, metavar, read, {"type": "object", "additionalProperties": schema}, repeated=True)


def _spelt(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value.isoformat() if hasattr(value, "isoformat") else "" if value is None else value)


def read_amount(value: Any) -> Decimal:
    if not NUMBER.fullmatch(str(value)) or Decimal(str(value)) < 0:
        raise ValueError
    return Decimal(str(value))


RENAMES = pairs("OLD=NEW", _text)
TYPES = pairs("FIELD=TYPE", lambda value: parse_type(_text(value)))
DEFAULTS = pairs("FIELD=VALUE", _spelt, {})
TOLERANCES = pairs("FIELD=AMOUNT", read_amount, _QUANTITY)


def _delimiter(value: Any) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(_text(value).lower(), value)
    if len(character) != 1 or not character.isascii() or character in '"\r\n' or character.isalnum():
        raise ValueError
    return str(character)


def _quote(value: Any) -> str:
    if _text(value).lower() not in ('"', "none"):
        raise ValueError
    return str(value.lower())


def _encoding(value: Any) -> str:
    try:
        "a".encode(_text(value))  # refuses codecs that are not for text
    except LookupError:
        raise ValueError from None
    return codecs.lookup(value).name


def _zone(value: Any) -> str:
    zone_named(_text(value))
    return str(value)


def _year(value: Any) -> int:
    if (year := int(integer(1000).read(value))) > 9999:
        raise ValueError
    return year


DELIMITER = Value("CHAR", "one ASCII punctuation character, or tab", _delimiter, _STRING)
QUOTE = Value("CHAR", "a double quote, or none", _quote, _STRING)
ENCODING = Value("NAME", "an encoding such as cp1252, latin-1 or utf-16", _encoding, _STRING)
YEAR = Value("YEAR", "a year of four digits", _year, {"type": "integer", "minimum": 1000, "maximum": 9999})
ZONE = Value("ZONE", "a time zone such as Europe/Oslo or +02:00", _zone, _STRING)
