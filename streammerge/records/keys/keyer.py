"""What a keyer does for one input, and the keyer of Python objects."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from datetime import date, datetime, time
from decimal import Decimal
from operator import index as as_index
from operator import itemgetter
from typing import Any, Protocol

from streammerge.errors import UsageError, shown, suggest
from streammerge.messages import say
from streammerge.records.keys.keys import Keys, ListKeys
from streammerge.records.keys.keyspec import SYNTAX, KeyPart
from streammerge.records.results import refuse_async
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.scalars import SECOND, read_value
from streammerge.records.schema.tally import detect
from streammerge.records.schema.types import DATES, NUMBERS, Type
from streammerge.structs import dataclass

Misfit = tuple[int, str, str]  # a record's index, what is wrong with its key, and the remedy
Time = int | float


class Keyer(Protocol):
    def keys(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        """A key for every record, and the records whose key is no good."""

    def spellings(self, rows: Rows) -> Keys | None:
        """Finer keys that tell 7 from 007, which sort as equal but do not match. None if none are needed."""

    def show(self, rows: Rows, index: int) -> str:
        """One record's key, as `17` or `(Oslo, 17)`."""

    @property
    def name(self) -> str:
        """The key's fields, as `id` or `(city, id)`."""

    def explain_disorder(self, before: Rows, after: Rows, input: str) -> tuple[str, str]:
        """The problem and the remedy when the one record of `after` follows that of `before`."""

    def times(self, rows: Rows) -> list[Time]:
        """The key's first part in nanoseconds, rising with the key."""


def as_time(value: Any, type: Type | None, part: KeyPart) -> Time:
    """A number counts as seconds. Null is before every time."""
    if value is None or value == "":
        return -math.inf
    if isinstance(value, date | time):
        value, type = value.isoformat(), Type("time" if isinstance(value, time) else "datetime")
    type = type or (detect([value]) if isinstance(value, str) else None)
    if type and type.kind in (*DATES, "time"):
        found: Time = int(read_value(str(value), type))
    elif type.kind in NUMBERS if type else isinstance(value, int | float | Decimal):
        number = Decimal(read_value(str(value), type or Type("decimal")))  # type: ignore[arg-type]
        found = int(number * SECOND) if number.is_finite() and number.adjusted() < 30 else float(number)
    else:
        raise not_a_time()
    return -found if part.descending else found


def not_a_time() -> UsageError:
    return UsageError(
        say("{--lateness} needs a key that is a time, or a number of seconds."), say("Use {--window:N} instead.")
    )


def together(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"({', '.join(words)})"


@dataclass(frozen=True, slots=True)
class Null:
    """A null key part: below every value, or above."""

    first: bool

    def __lt__(self, other: object) -> bool:
        return self.first and not isinstance(other, Null)

    def __gt__(self, other: object) -> bool:
        return not self.first and not isinstance(other, Null)


@dataclass(frozen=True, slots=True)
class Descending:
    value: Any

    def __lt__(self, other: object) -> bool:
        return bool(other.value < self.value) if isinstance(other, Descending) else NotImplemented


_ABSENT = object()


@dataclass
class ObjectKeyer:
    """Keys of Python objects: fields by a key spec, a function's result, or the item itself."""

    parts: Sequence[KeyPart] = ()
    function: Callable[[Any], Any] | None = None
    counting: bool = False  # the keys must be integers
    itself: KeyPart = KeyPart("key")  # stands for a key that is no field
    _unseen: dict[str, Any] = field(default_factory=dict)  # fields that no record has had, with one such record
    _seen: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return together([shown(part.field) for part in self.parts or [self.itself]])

    def keys(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        misfits: list[Misfit] = []
        items = rows.objects()
        columns = [self._comparable(self._values(items, part), part, misfits) for part in self.parts or [self.itself]]
        return ListKeys(columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))), sorted(misfits)

    def spellings(self, rows: Rows) -> None:
        return None

    def show(self, rows: Rows, index: int) -> str:
        items = rows.slice(index, index + 1).objects()
        return together([shown(self._values(items, part)[0]) for part in self.parts or [self.itself]])

    def explain_disorder(self, before: Rows, after: Rows, input: str) -> tuple[str, str]:
        order = "descending" if self.parts and self.parts[0].descending else "ascending"
        return (
            f"{self.name} {self.show(after, 0)} follows {self.show(before, 0)}, but this input must be {order}.",
            "Sort it first (sm.sort), or give the order that it has.",
        )

    def times(self, rows: Rows) -> list[Time]:
        part = self.parts[0] if self.parts else self.itself
        return [as_time(value, part.type, part) for value in self._values(rows.objects(), part)]

    def are_numbers(self, rows: Rows) -> set[bool]:
        """Of the first part's values. Text may be either a number or a date, and is left out."""
        part = self.parts[0] if self.parts else self.itself
        types = set(map(type, self._values(rows.objects(), part))) if not part.type else set()
        return {not issubclass(each, date) for each in types if issubclass(each, date | int | float | Decimal)}

    def check_fields_were_seen(self) -> None:
        """Objects have no layout, so a misspelt key shows only as a field that none of them had."""
        for name, item in self._unseen.items():
            if name not in self._seen:
                names = map(str, item) if isinstance(item, Mapping) else (n for n in dir(item) if n[0] != "_")
                remedy = SYNTAX if ":" in name else suggest(name, names)
                raise UsageError(f"key: no record has a field {shown(name)}.", remedy)

    def _values(self, items: list[Any], part: KeyPart) -> list[Any]:
        if not self.parts:
            function = self.function  # not `map`, which a StopIteration from it would cut short
            return refuse_async([function(item) for item in items], "a key") if function else items
        try:
            values = list(map(itemgetter(part.field), items))
        except (LookupError, TypeError):
            values = [_member(item, part.field) for item in items]
            if all(value is _ABSENT for value in values):
                self._unseen.setdefault(part.field, items[0])
                return [None] * len(items)
            values = [None if value is _ABSENT else value for value in values]
        if items:
            self._seen.add(part.field)
        return values

    def _comparable(self, values: list[Any], part: KeyPart, misfits: list[Misfit]) -> list[Any]:
        classes = set(map(type, values))
        plain = classes == {int} or not (self.counting or classes & {type(None), float, Decimal})
        if plain and not (part.type or part.folding or (str in classes and self.parts and "" in values)):
            return list(map(Descending, values)) if part.descending else values
        keys: list[Any] = []
        null = Null(part.nulls_first)
        for index, value in enumerate(values):
            try:
                key = self._converted(value, part)
            except (ValueError, TypeError):
                wanted = "an integer" if self.counting else f"of type {part.type}" if part.type else "comparable"
                misfits.append((index, f"{shown(part.field)} {shown(value)} is not {wanted}.", "Correct the record."))
                key = None
            keys.append(null if key is None else Descending(key) if part.descending else key)
        return keys

    def _converted(self, value: Any, part: KeyPart) -> Any:
        if isinstance(value, str):
            value = part.folding.apply(value)
            value = None if self.parts and not value else value
        if value is not None and part.type:
            if isinstance(value, date | datetime | time):
                value = value.strftime(part.type.spelling.format) if part.type.spelling.format else value.isoformat()
            value = read_value(str(value), part.type)
            value = int(value) if part.type.kind == "int" else value
        if self.counting:
            return as_index(value)
        if isinstance(value, float | Decimal) and value != value:
            raise ValueError(value)
        return value


def _member(item: Any, path: str) -> Any:
    value = item.get(path, _ABSENT) if isinstance(item, Mapping) else getattr(item, path, _ABSENT)
    if value is _ABSENT and "." in path:
        first, rest = path.split(".", 1)
        parent = _member(item, first)
        return parent if parent is _ABSENT or parent is None else _member(parent, rest)
    return value
