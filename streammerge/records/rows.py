"""What every kind of run of records can do, and the kind that is a list of Python objects.

Rows are immutable. Nothing here loads Arrow until a column is asked for.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import date, time
from decimal import Decimal
from functools import reduce
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from streammerge.errors import DataError
from streammerge.records.scalars import read_value
from streammerge.records.shape import Shape as Shape
from streammerge.records.shape import Slot as Slot
from streammerge.records.shape import free_name
from streammerge.records.types import NUMBERS, TEXT, Type, detect, widen

if TYPE_CHECKING:
    from streammerge.records.column import Column
    from streammerge.records.strings import Array, Ints

Indices: TypeAlias = "Sequence[int] | Ints"


class Rows(ABC):
    """A run of records."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About how much memory these records take."""

    @property
    @abstractmethod
    def kin(self) -> Hashable:
        """Equal for rows that `joined` can make one."""

    @abstractmethod
    def joined(self, parts: Sequence[Self]) -> Rows:
        """A copy of `parts`, which are all of this kin, that keeps no other record alive."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> Rows: ...

    @abstractmethod
    def take(self, indices: Indices) -> Rows: ...

    @abstractmethod
    def fields(self) -> Sequence[str]:
        """The names of the fields that any of these records has."""

    @abstractmethod
    def column(self, name: str) -> Column: ...

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        """One view of a field. Rows from several inputs apply it to each input's own form."""
        return view(self.column(name))

    def text(self, name: str) -> Array:
        return self.convert(name, lambda column: column.text())

    def detect(self, name: str) -> Type | None:
        return self.column(name).detect()

    def first_types(self, names: Collection[str]) -> dict[str, Type | None]:
        """The type of each of these fields' first value."""
        return {name: self.column(name).first_type() for name in names}

    def objects(self) -> list[Any]:
        """The records as Python objects."""
        names = self.fields()
        values = zip(*(self.column(name).objects() for name in names), strict=True)
        return [dict(zip(names, row, strict=True)) for row in values] if names else [{} for _ in range(len(self))]

    def csv(self, names: Sequence[str]) -> Array:
        """These fields of each record as a line of CSV, with its line feed."""
        from streammerge.records.csv_rows import csv_lines

        return csv_lines([self.text(name) for name in names])

    def json(self) -> Array:
        """Each record as a line of JSON, with its line feed."""
        from streammerge.records.json_rows import json_lines

        return json_lines({name: self.convert(name, lambda c: c.json()) for name in self.fields()}, len(self))

    def shaped(self, shape: Shape) -> Rows:
        from streammerge.records.shaped import Shaped

        return Shaped(self, shape)

    def having(self, name: str) -> list[int]:
        """The indices of the records that have a field."""
        import numpy as np

        column = self.column(name)
        present = np.asarray(column.values.is_valid()) if column.form == "json" else np.ones(len(self))
        indices: list[int] = np.flatnonzero(present).tolist()
        return indices

    def constant(self, name: str, text: str) -> Rows:
        """As many records, with this one field."""
        from streammerge.records.column import Column
        from streammerge.records.table_rows import TableRows

        return TableRows({name: Column.constant(text, len(self))}, len(self))

    def sizes(self) -> Ints:
        """About how much memory each record takes."""
        import numpy as np

        return np.full(len(self), self.nbytes // max(len(self), 1))

    def defragmented(self) -> Rows:
        """The same records, in few enough parts to be worked on quickly."""
        return self

    def lean(self) -> Rows:
        """The same records without what was kept from parsing them."""
        return self

    def unshaped(self) -> Rows:
        """The records as their input had them."""
        return self

    def leaves(self) -> Sequence[Rows]:
        """The rows that hold the values."""
        return [self]

    def spelt(self, index: int) -> str:
        """One record as text, for the rejects file."""
        return str(self.slice(index, index + 1).json()[0].as_py()[:-1])


@dataclass(eq=False, slots=True)
class ObjectRows(Rows):
    """Records that are a caller's own objects."""

    items: list[Any]
    types: Mapping[str, Type | None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def nbytes(self) -> int:
        probes = self.items[:: len(self.items) // 4 + 1]
        return sum(map(_weight, probes)) * len(self.items) // max(len(probes), 1)

    @property
    def kin(self) -> Hashable:
        return ObjectRows

    def joined(self, parts: Sequence[ObjectRows]) -> ObjectRows:
        items: list[Any] = []
        for part in parts:
            items += part.items
        return ObjectRows(items, parts[-1].types)

    def slice(self, start: int, stop: int) -> ObjectRows:
        return ObjectRows(self.items[start:stop], self.types)

    def take(self, indices: Indices) -> ObjectRows:
        return ObjectRows(pick(self.items, indices), self.types)

    def objects(self) -> list[Any]:
        return self.items

    def fields(self) -> Sequence[str]:
        return list(dict.fromkeys(chain.from_iterable(self._records())))

    def detect(self, name: str) -> Type | None:
        values = [value for record in self._records() if (value := record.get(name)) is not None]
        groups = [[value for value in values if type(value) is cls] for cls in dict.fromkeys(map(type, values))]
        return reduce(widen, map(_type_of, groups), None)

    def column(self, name: str) -> Column:
        import pyarrow as pa

        from streammerge.records.column import Column
        from streammerge.records.json_values import dumps

        values = [dumps(record[name]) if name in record else None for record in self._records()]
        return Column(pa.array(values, pa.large_string()), "json", self.types.get(name))

    def json(self) -> Array:
        from streammerge.records.json_values import dumps
        from streammerge.records.strings import from_lines

        return from_lines(b"\n".join([*map(dumps, self.items), b""]))

    def shaped(self, shape: Shape) -> ObjectRows:
        defaults = {slot.name: _default(slot) for slot in shape.slots}
        items = [shape.apply(record, defaults) for record in self._records()]
        return ObjectRows(items, {slot.name: slot.type for slot in shape.slots})

    def having(self, name: str) -> list[int]:
        return [index for index, record in enumerate(self._records()) if name in record]

    def constant(self, name: str, text: str) -> ObjectRows:
        return ObjectRows([{name: text}] * len(self), {name: TEXT})

    def spelt(self, index: int) -> str:
        return repr(self.items[index])

    def _records(self) -> list[Mapping[str, Any]]:
        return [item if type(item) is dict else as_record(item) for item in self.items]


def pick(items: Sequence[Any], indices: Indices) -> list[Any]:
    indices = indices if isinstance(indices, Sequence) else indices.tolist()
    return list(itemgetter(*indices)(items)) if len(indices) > 1 else [items[index] for index in indices]


def united(parts: Sequence[Sequence[Mapping[str, Any]]]) -> list[dict[str, Any]]:
    """Merge records across parts."""
    records = []
    for first, *others in zip(*parts, strict=True):
        record = dict(first)
        for name, value in chain.from_iterable(other.items() for other in others):
            record[free_name(name, record) if name in record else name] = value
        records.append(record)
    return records


def as_record(item: Any) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    if is_dataclass(item):
        return {member.name: getattr(item, member.name) for member in fields(item)}
    if isinstance(item, tuple) and hasattr(item, "_asdict"):
        return dict(item._asdict())
    raise DataError(
        f"a record of type {type(item).__name__} has no fields.",
        "Layouts, labels and formats with a header need dicts, dataclasses or named tuples.",
    )


def _weight(item: object, depth: int = 3) -> int:
    size = sys.getsizeof(item) + 8
    inner = item if isinstance(item, dict | list | tuple) else getattr(item, "__dict__", None)
    if depth and inner:
        values = list(inner.values()) if isinstance(inner, dict) else inner
        probes = values[:16]
        size += sum(_weight(value, depth - 1) for value in probes) * len(values) // len(probes)
    return size


def _type_of(values: list[Any]) -> Type | None:
    """The type of values of one class."""
    first = values[0]
    if isinstance(first, bool | float | bytes):
        return Type("bool" if isinstance(first, bool) else "float" if isinstance(first, float) else "binary")
    if isinstance(first, int | Decimal):
        found = detect([_digits(Decimal(value)) for value in values], NUMBERS) or TEXT
        return replace(found, kind="decimal") if isinstance(first, Decimal) and found.kind == "int" else found
    if isinstance(first, date | time):
        return detect([value.isoformat() for value in values])
    if isinstance(first, str):
        return detect([value for value in values if value], ("date", "time", "datetime")) or TEXT
    return TEXT


def _digits(number: Decimal) -> str:
    return format(number, "f" if abs(number.adjusted()) < 1000 else "e")


def _default(slot: Slot) -> object:
    if slot.default is None or slot.type is None or slot.type.kind not in (*NUMBERS, "bool"):
        return slot.default
    value = read_value(slot.default, slot.type)
    return int(value) if slot.type.kind == "int" else value
