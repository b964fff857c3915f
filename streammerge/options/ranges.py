"""The value of `--within`."""

import re
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from streammerge.errors import UsageError
from streammerge.options import values

_LONGEST = 100 * 366 * 86_400 * 10**9
_UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second"}


class Range(NamedTuple):
    """B's time less A's, in nanoseconds, ends included."""

    low: int
    high: int

    def __str__(self) -> str:
        """As the option would give it."""
        return _duration(self.high) if self.low == -self.high else f"{_duration(self.low)}..{_duration(self.high)}"

    def in_words(self, a: str, b: str) -> str:
        """For a reader who does not know the option. `a` and `b` name the sides."""
        low, high = (_duration(end, in_words=True) for end in self)
        if self.low == -self.high:
            return f"times up to {high} apart" if self.high else "the same time"
        return f"a time in {b} from {low} to {high} after that in {a}"


def _duration(nanoseconds: int, *, in_words: bool = False) -> str:
    seconds = Decimal(nanoseconds) / 10**9
    unit = next((unit for unit in "dhm" if seconds and not seconds % Decimal(values.SECONDS[unit])), "s")
    count = seconds / Decimal(values.SECONDS[unit])
    return f"{count:f} {_UNITS[unit]}{'' if count == 1 else 's'}" if in_words else f"{count:f}{unit}"


def _nanoseconds(value: Any) -> int:
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) * 1000 + int(getattr(value, "nanoseconds", 0))  # which pandas has
    found = re.fullmatch(r"\s*([-+]?[0-9]*\.?[0-9]+(?:e-[0-9]+)?)\s*([a-z]*)\s*", values.as_duration(value))
    if not found or found[2] not in values.SECONDS:
        raise ValueError
    return int(Decimal(found[1]) * Decimal(str(values.SECONDS[found[2]])) * 10**9)


def _range(value: Any) -> Range:
    ends = value.split("..") if isinstance(value, str) else value if isinstance(value, Sequence) else [value]
    low, high = map(_nanoseconds, [*ends] * 2 if len(ends) == 1 else ends)
    low = -low if len(ends) == 1 else low
    if low > high:
        raise UsageError("the range ends before it begins.", "Give the earlier end first, as in -5s..1h.")
    if max(-low, high) > _LONGEST:
        raise UsageError("the range reaches further than 100 years.", "Give a shorter one.")
    return Range(low, high)


RANGE = values.Value(
    "TIME|FROM..TO", "a duration such as 10m, or a range such as 0s..10m", _range, values.DURATION.schema
)
