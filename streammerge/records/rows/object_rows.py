"""Records held as a list of Python objects. Nothing here loads numpy until a column is asked for."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field, fields, is_dataclass, replace
from datetime import date, time
from decimal import Decimal
from functools import reduce
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING, Any

from streammerge.errors import DataError
from streammerge.records.rows.rows import Indices, Rows, pick
from streammerge.records.schema.scalars import PANDAS_NULLS, read_value
from streammerge.records.schema.shape import Shape, Slot, free_name
from streammerge.records.schema.tally import detect
from streammerge.records.schema.types import NUMBERS, TEXT, Type, widen
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.kernel.texts import Texts
    from streammerge.records.schema.column import Column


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

    def joined(self, parts: Sequence[ObjectRows], *, copy: bool = True) -> ObjectRows:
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
        own = (record.get(name) for record in self._records())
        values = [value for value in own if value is not None and type(value).__name__ not in PANDAS_NULLS]
        groups = [[value for value in values if type(value) is cls] for cls in dict.fromkeys(map(type, values))]
        return reduce(widen, map(_type_of, groups), None)

    def column(self, name: str) -> Column:
        from streammerge.kernel.texts import Texts
        from streammerge.records.arrays.json_values import dumps
        from streammerge.records.schema.column import Column

        values = (dumps(record[name]) if name in record else None for record in self._records())
        return Column(Texts.of(values), "json", self.types.get(name))

    def json(self) -> Texts:
        from streammerge.kernel.texts import Texts
        from streammerge.records.arrays.json_values import dumps

        return Texts.of(dumps(item) + b"\n" for item in self.items)

    def shaped(self, shape: Shape) -> ObjectRows:
        defaults = {slot.name: _default(slot) for slot in shape.slots}
        items = [shape.apply(record, defaults) for record in self._records()]
        return ObjectRows(items, {slot.name: slot.type for slot in shape.slots})

    def having(self, name: str) -> list[int]:
        return [index for index, record in enumerate(self._records()) if name in record]

    def constant(self, name: str, text: str) -> ObjectRows:
        return ObjectRows([{name: text}] * len(self), {name: TEXT})

    def spelt(self, index: int, part: int = 0) -> str:
        return repr(self.items[index])

    def _records(self) -> list[Mapping[str, Any]]:
        return [item if type(item) is dict else as_record(item) for item in self.items]


@dataclass(eq=False, slots=True)
class AlteredRows(ObjectRows):
    """Objects that a merge has labelled or reshaped, with the objects that they were made from."""

    originals: list[Any] = field(default_factory=list)

    def joined(self, parts: Sequence[ObjectRows], *, copy: bool = True) -> AlteredRows:
        whole = ObjectRows.joined(self, parts)
        originals = [item for part in parts for item in part.unshaped().objects()]
        return AlteredRows(whole.items, whole.types, originals)

    def slice(self, start: int, stop: int) -> AlteredRows:
        return AlteredRows(self.items[start:stop], self.types, self.originals[start:stop])

    def take(self, indices: Indices) -> AlteredRows:
        return AlteredRows(pick(self.items, indices), self.types, pick(self.originals, indices))

    def unshaped(self) -> ObjectRows:
        return ObjectRows(self.originals)


def united(parts: Sequence[Sequence[Mapping[str, Any]]]) -> list[dict[str, Any]]:
    """One record from the first of each part, one from the second of each, and so on."""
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
        values = list(inner.values()) if isinstance(inner, Mapping) else inner
        probes = values[:16]
        size += sum(_weight(value, depth - 1) for value in probes) * len(values) // len(probes)
    return size


def _type_of(values: list[Any]) -> Type | None:
    """The type of values of one class."""
    first = values[0]
    if type(first).__module__ == "numpy" and not (first.ndim or isinstance(first, str | bytes)):
        first = first.item() if first.dtype.kind in "biuf" else None
    if isinstance(first, bool | float | bytes):
        return Type("bool" if isinstance(first, bool) else "float" if isinstance(first, float) else "binary")
    if isinstance(first, int | Decimal | Integral):
        found = detect([_digits(Decimal(each if isinstance(each, Decimal) else int(each))) for each in values]) or TEXT
        return replace(found, kind="decimal") if isinstance(first, Decimal) and found.kind == "int" else found
    if isinstance(first, date | time):
        return detect([value.isoformat() for value in values])
    if isinstance(first, str):
        return detect(values, strings=True) or TEXT
    return TEXT


def _digits(number: Decimal) -> str:
    return format(number, "f" if abs(number.adjusted()) < 1000 else "e")


def _default(slot: Slot) -> object:
    if slot.default is None or slot.type is None or slot.type.kind not in (*NUMBERS, "bool"):
        return slot.default
    value = read_value(slot.default, slot.type)
    return int(value) if slot.type.kind == "int" else value
