"""Keys for Python's values, which need only be equal or not. A set, or a number beside a text, has no order."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Integral
from pathlib import PurePath
from typing import Any
from uuid import UUID

from streammerge.errors import UsageError
from streammerge.kernel.texts import Texts
from streammerge.records.keys.array_keys import ArrayKeys


class Identities:
    """Spells a value so that only an equal one has the same text. A value of any other class is remembered as it is."""

    def __init__(self) -> None:
        self._others: dict[Any, int] = {}

    def keys(self, values: Iterable[Any]) -> ArrayKeys:
        return ArrayKeys(Texts.of(map(self._spelt, values)))

    def _spelt(self, value: Any) -> str:
        match value:
            case str():
                return str.__repr__(value)
            case None | bool() | bytes() | Enum() | UUID() | PurePath():
                return repr(value)
            case int() | Integral():
                return hex(int(value))
            case float() | Decimal():
                return self._number(Decimal(value))
            case datetime() if value.tzinfo and value.utcoffset() is not None:
                return f"<{value.astimezone(UTC).isoformat()}>"
            case timedelta():  # which pandas spells otherwise
                return f"<{value.days},{value.seconds},{value.microseconds},{getattr(value, 'nanoseconds', 0)}>"
            case date() | time():
                return f"<{value}>"
            case tuple():
                return f"({','.join(map(self._spelt, value))})"
            case list():
                return f"[{','.join(map(self._spelt, value))}]"
            case Set():
                return f"{{{','.join(sorted(map(self._spelt, value)))}}}"
            case Mapping():
                return f"dict{{{','.join(sorted(map(self._spelt, value.items())))}}}"
            case _ if is_dataclass(value) and not isinstance(value, type):
                members = tuple(getattr(value, field.name) for field in fields(value) if field.compare)
                return f"{type(value).__module__}.{type(value).__qualname__}{self._spelt(members)}"
        return f"#{self._number_of_other(value)}"

    def _number(self, value: Decimal) -> str:
        if not value.is_finite():
            return str(value)
        numerator, denominator = value.as_integer_ratio()
        return hex(numerator) if denominator == 1 else f"{numerator:x}/{denominator:x}"

    def _number_of_other(self, value: Any) -> int:
        try:
            return self._others.setdefault(value, len(self._others))
        except TypeError:
            raise UsageError(
                f"values of type {type(value).__name__} cannot be told apart, as they have no hash.",
                "Give a key function that makes a tuple of them.",
            ) from None
