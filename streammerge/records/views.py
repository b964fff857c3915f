"""Rows that rearrange other rows without copying them: reshaped, side by side, or interleaved.

Operators build these, which costs next to nothing. The one copy is made when the output is encoded.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby
from typing import Any

import numpy as np
import pyarrow.compute as pc

from streammerge.records import strings
from streammerge.records.column import Column, as_kind
from streammerge.records.csv_rows import CsvRows
from streammerge.records.json_rows import JsonRows, raw_lines
from streammerge.records.rows import Indices, ObjectRows, Rows, Shape, Slot, united
from streammerge.records.strings import Array, Ints


@dataclass(eq=False, slots=True)
class Shaped(Rows):
    """An input's records under the output's names, types and defaults."""

    base: Rows
    shape: Shape

    def __len__(self) -> int:
        return len(self.base)

    @property
    def nbytes(self) -> int:
        return self.base.nbytes

    @property
    def kin(self) -> Hashable:
        return self.shape, self.base.kin

    def joined(self, parts: Sequence["Shaped"]) -> Rows:
        return Shaped(self.base.joined([part.base for part in parts]), self.shape)

    def slice(self, start: int, stop: int) -> Rows:
        return Shaped(self.base.slice(start, stop), self.shape)

    def take(self, indices: Indices) -> Rows:
        return Shaped(self.base.take(indices), self.shape)

    def lean(self) -> Rows:
        return Shaped(self.base.lean(), self.shape)

    def unshaped(self) -> Rows:
        return self.base.unshaped()

    def shaped(self, shape: Shape) -> Rows:
        return Shaped(self.base, self.shape.then(shape))

    def fields(self) -> Sequence[str]:
        extras = [name for name in self.base.fields() if name not in self.shape.used] if self.shape.extras else []
        return [*self.shape.by_name, *extras]

    def column(self, name: str) -> Column:
        slot = self.shape.by_name.get(name)
        if slot is None:
            kept = self.shape.extras and name not in self.shape.used
            return self.base.column(name) if kept else Column.absent(len(self))
        column = Column.absent(len(self)) if slot.source is None else self.base.column(slot.source)
        column = replace(column, type=slot.type or column.type)
        return column if slot.default is None else column.filled(Column.constant(slot.default, 1, slot.type))

    def csv(self, names: Sequence[str]) -> Array:
        if not isinstance(self.base, CsvRows):
            return Rows.csv(self, names)
        slots = [self.shape.by_name.get(name) or Slot(name, None) for name in names]
        defaults = {position: slot.default for position, slot in enumerate(slots) if slot.default}
        return self.base.rearranged([slot.source for slot in slots], defaults)

    def json(self) -> Array:
        if isinstance(self.base, JsonRows):
            return self.base.reshaped(self.shape, {slot.name: _json_default(slot) for slot in self.shape.slots})
        return Rows.json(self._held())

    def objects(self) -> list[Any]:
        if not isinstance(self.base, JsonRows):
            return Rows.objects(self._held())
        records = JsonRows(self.json()).objects()
        for slot in self.shape.slots:
            if slot.type and slot.type.kind in ("decimal", "float"):
                having = [record for record in records if slot.name in record]
                values = as_kind([record[slot.name] for record in having], slot.type.kind)
                for record, value in zip(having, values, strict=True):
                    record[slot.name] = value
        return records

    def spelt(self, index: int) -> str:
        return self.base.spelt(index)

    def _held(self) -> "Shaped":
        """Without the slots that these records lack, if the shape does not pad."""
        if self.shape.pad:
            return self
        own = set(self.base.fields())
        return Shaped(self.base, replace(self.shape, slots=tuple(s for s in self.shape.slots if s.source in own)))


def _json_default(slot: Slot) -> bytes:
    if slot.default is None:
        return b"null"
    return str(Column.constant(slot.default, 1, slot.type).json()[0].as_py()).encode()


@dataclass(eq=False, slots=True)
class Beside(Rows):
    """Records made of the fields of several rows of one length, left to right."""

    parts: Sequence[Rows]

    def __len__(self) -> int:
        return len(self.parts[0])

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    @property
    def kin(self) -> Hashable:
        return Beside, *(part.kin for part in self.parts)

    def joined(self, parts: Sequence["Beside"]) -> Rows:
        return Beside([own.joined([part.parts[index] for part in parts]) for index, own in enumerate(self.parts)])

    def slice(self, start: int, stop: int) -> Rows:
        return Beside([part.slice(start, stop) for part in self.parts])

    def take(self, indices: Indices) -> Rows:
        return Beside([part.take(indices) for part in self.parts])

    def lean(self) -> Rows:
        return Beside([part.lean() for part in self.parts])

    def unshaped(self) -> Rows:
        return self.parts[0].unshaped()

    def shaped(self, shape: Shape) -> Rows:
        # Late JSON fields and Python values stay whole only in their own rows.
        bases = [leaf.unshaped() for part in self.parts for leaf in (part.parts if isinstance(part, Mixed) else [part])]
        if any(isinstance(base, ObjectRows) for base in bases):
            return ObjectRows(self.objects()).shaped(shape)
        if any(isinstance(base, JsonRows) for base in bases) and shape.extras:
            return Shaped(JsonRows(self.json()), shape)
        return Shaped(self, shape)

    def fields(self) -> Sequence[str]:
        return list(dict.fromkeys(chain.from_iterable(part.fields() for part in self.parts)))

    def column(self, name: str) -> Column:
        return self._owners([name])[0].column(name)

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        return self._owners([name])[0].convert(name, view)

    def csv(self, names: Sequence[str]) -> Array:
        runs = groupby(zip(self._owners(names), names, strict=True), key=lambda pair: pair[0])
        *first, last = (part.csv([name for _, name in run]) for part, run in runs)
        return strings.joined(*(strings.cut(lines, 0, -1) for lines in first), last, separator=",")

    def json(self) -> Array:
        if sum(len(part.fields()) for part in self.parts) > len(self.fields()):
            return raw_lines(united([JsonRows(part.json()).records() for part in self.parts]))
        lines, *others = (part.json() for part in self.parts)
        for other in others:
            both = strings.joined(strings.cut(lines, 0, -2), strings.cut(other, 1), separator=",")
            if any(pc.starts_with(side, '{"').false_count for side in (lines, other)):
                both = pc.if_else(_is_empty(lines), other, pc.if_else(_is_empty(other), lines, both))
            lines = both
        return lines

    def objects(self) -> list[Any]:
        return united([part.objects() for part in self.parts])

    def spelt(self, index: int) -> str:
        return self.parts[0].spelt(index)

    def _owners(self, names: Sequence[str]) -> list[Rows]:
        owners = {name: part for part in reversed(self.parts) for name in part.fields()}
        return [owners.get(name, self.parts[0]) for name in names]


def _is_empty(lines: Array) -> Array:
    return strings.fullmatch(lines, r"\{\s*\}\n")


@dataclass(eq=False, slots=True)
class Mixed(Rows):
    """Records picked by `order` from `parts` laid end to end; all of them in turn without an order."""

    parts: Sequence[Rows]
    order: Ints | None = None

    @staticmethod
    def of(parts: Sequence[Rows]) -> "Mixed":
        nested = [part._narrowed() if isinstance(part, Mixed) else Mixed([part]) for part in parts]
        leaves = [leaf for part in nested for leaf in part.parts]
        if all(part.order is None for part in nested):
            return Mixed(leaves)
        starts = accumulate((part._held for part in nested), initial=0)
        return Mixed(leaves, np.concatenate([p._indices() + start for p, start in zip(nested, starts, strict=False)]))

    def __len__(self) -> int:
        return self._held if self.order is None else len(self.order)

    @property
    def nbytes(self) -> int:
        held = sum(part.nbytes for part in self.parts)
        return held if self.order is None else held * len(self) // max(self._held, 1) + self.order.nbytes

    @property
    def kin(self) -> Hashable:
        return Mixed

    def joined(self, parts: Sequence["Mixed"]) -> Rows:
        whole = Mixed.of(parts)
        families: dict[Hashable, list[int]] = {}
        for index, part in enumerate(whole.parts):
            families.setdefault(part.kin, []).append(index)
        groups = [[whole.parts[index] for index in family] for family in families.values()]
        copies = [group[0].joined(group) for group in groups]
        if len(copies) == 1:
            return copies[0] if whole.order is None else copies[0].take(whole.order)
        starts = whole._starts()
        arrival = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in chain(*families.values())])
        moved = np.empty_like(arrival)
        moved[arrival] = np.arange(len(arrival))
        return Mixed(copies, moved[whole._indices()])

    def slice(self, start: int, stop: int) -> Rows:
        if self.order is not None:
            return Mixed(self.parts, self.order[start:stop])
        pieces = [
            part.slice(max(start - first, 0), min(stop - first, len(part)))
            for part, first in zip(self.parts, self._starts(), strict=False)
            if first < stop and start < first + len(part)
        ]
        return Mixed(pieces) if len(pieces) > 1 else pieces[0] if pieces else self.parts[0].slice(0, 0)

    def take(self, indices: Indices) -> Rows:
        chosen = np.asarray(indices, np.int64)
        return Mixed(self.parts, chosen if self.order is None else self.order[chosen])

    def lean(self) -> Rows:
        return Mixed([part.lean() for part in self.parts], self.order)

    def defragmented(self) -> Rows:
        return self.joined([self]) if len(self.parts) > 4 else self

    def unshaped(self) -> Rows:
        return Mixed([part.unshaped() for part in self.parts], self.order)

    def shaped(self, shape: Shape) -> Rows:
        narrow = self._narrowed()
        return Mixed([part.shaped(shape) for part in narrow.parts], narrow.order)

    def fields(self) -> Sequence[str]:
        return list(dict.fromkeys(chain.from_iterable(part.fields() for part in self._narrowed().parts)))

    def column(self, name: str) -> Column:
        narrow = self._narrowed()
        first, *others = columns = [part.column(name) for part in narrow.parts]
        if all((c.form, c.type, c.values.type) == (first.form, first.type, first.values.type) for c in others):
            return first.with_values(narrow._gather([column.values for column in columns]))
        values = narrow._gather([column.values if column.form == "json" else column.json() for column in columns])
        return Column(values, "json", next((column.type for column in columns if column.type), None))

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        return self._each(lambda part: part.convert(name, view))

    def csv(self, names: Sequence[str]) -> Array:
        return self._each(lambda part: part.csv(names))

    def json(self) -> Array:
        return self._each(lambda part: part.json())

    def objects(self) -> list[Any]:
        narrow = self._narrowed()
        records = ObjectRows(list(chain.from_iterable(part.objects() for part in narrow.parts)))
        return records.items if narrow.order is None else records.take(narrow.order).items

    def spelt(self, index: int) -> str:
        position, starts = index if self.order is None else int(self.order[index]), self._starts()
        part = bisect_right(starts, position) - 1
        return self.parts[part].spelt(position - starts[part])

    @property
    def _held(self) -> int:
        return sum(map(len, self.parts))

    def _starts(self) -> list[int]:
        return list(accumulate(map(len, self.parts), initial=0))

    def _indices(self) -> Ints:
        return np.arange(self._held) if self.order is None else self.order

    def _each(self, encode: Callable[[Rows], Array]) -> Array:
        narrow = self._narrowed()
        return narrow._gather([encode(part) for part in narrow.parts])

    def _gather(self, arrays: Sequence[Array]) -> Array:
        whole = strings.concat(arrays)
        return whole if self.order is None else whole.take(self.order)

    def _narrowed(self) -> "Mixed":
        """The same records, from parts that hold few others."""
        if self.order is None or 4 * len(self.order) >= 3 * self._held:
            return self
        if not len(self.order):
            return Mixed([self.parts[0].slice(0, 0)])
        starts = np.array(self._starts())
        owners = np.searchsorted(starts, self.order, "right") - 1
        by_owner = np.argsort(owners.astype(np.min_scalar_type(len(starts))), kind="stable")
        cuts = np.append(0, np.cumsum(np.bincount(owners, minlength=len(self.parts))))
        wanted = self.order[by_owner]
        parts = [
            part.take(wanted[cuts[index] : cuts[index + 1]] - starts[index])
            for index, part in enumerate(self.parts)
            if cuts[index] < cuts[index + 1]
        ]
        order = np.empty_like(by_owner)
        order[by_owner] = np.arange(len(by_owner))
        return Mixed(parts, order if len(parts) > 1 else None)
