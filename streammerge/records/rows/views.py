"""Rows that combine other rows without copying them: side by side, or interleaved.

Operators build these, which costs next to nothing. The one copy is made when the output is encoded.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import field, replace
from functools import reduce
from itertools import accumulate, chain, groupby
from typing import Any, TypeVar, cast

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import json_values, strings
from streammerge.records.arrays.arrow import is_
from streammerge.records.arrays.chunks import concat_alike, decoded
from streammerge.records.arrays.lines import delimited
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.json_rows import JsonRows, united_lines
from streammerge.records.rows.object_rows import ObjectRows, as_record, united
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.rows.table_rows import constant_rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.shape import Shape, Slot
from streammerge.structs import dataclass

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Beside(Rows):
    """Records made of the fields of several rows of one length, left to right."""

    parts: Sequence[Rows]
    # For each side that they were made from: which of `parts` has its records, and how many parts those have.
    records: tuple[tuple[int, int], ...] = ()
    _owners: dict[str, Rows] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.parts[0])

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    @property
    def kin(self) -> Hashable:
        return Beside, self.records, *(part.kin for part in self.parts)

    def joined(self, parts: Sequence["Beside"], *, copy: bool = True) -> Rows:
        return Beside(
            [own.joined([part.parts[index] for part in parts], copy=copy) for index, own in enumerate(self.parts)],
            self.records,
        )

    def slice(self, start: int, stop: int) -> Rows:
        return Beside([part.slice(start, stop) for part in self.parts], self.records)

    def take(self, indices: Indices) -> Rows:
        return Beside([part.take(indices) for part in self.parts], self.records)

    def sizes(self) -> Ints:
        return np.asarray(np.sum([part.sizes() for part in self.parts], axis=0))

    def lean(self) -> Rows:
        return Beside([part.lean() for part in self.parts], self.records)

    def held(self) -> Rows:
        return Beside([part.held() for part in self.parts], self.records)

    def unshaped(self) -> Rows:
        return self.parts[0].unshaped()

    def shaped(self, shape: Shape) -> Rows:
        if any(isinstance(leaf, ObjectRows) for leaf in self.leaves()):  # whose values stay whole only as objects
            return ObjectRows(self.objects()).shaped(shape)
        return Shaped(self, shape)

    def shaped_json(self, shape: Shape) -> Texts | None:
        """Only lines of JSON tell a member that a record lacks from one that is null."""
        is_full = not shape.extras and len(shape.padded) == len(shape.slots)
        if is_full or not any(isinstance(leaf, JsonRows) for leaf in self.leaves()):
            return None

        def typed(part: Rows) -> Rows:
            own = set(part.fields())
            types = {slot.source: slot.type for slot in shape.slots if slot.source in own}
            return part.shaped(Shape(tuple(Slot(name, name, types.get(name)) for name in part.fields()), True, False))

        untyped = replace(
            shape, slots=tuple(slot if slot.default else replace(slot, type=None) for slot in shape.slots)
        )
        return JsonRows(Beside(list(map(typed, self.parts))).json()).shaped_json(untyped)

    def shaped_objects(self, shape: Shape) -> list[Any] | None:
        lines = self.shaped_json(shape)
        return (
            None
            if lines is None
            else JsonRows(lines).shaped_objects(
                Shape(tuple(Slot(s.name, s.name, s.type) for s in shape.slots), True, False)
            )
        )

    def sparse(self) -> Rows:
        return Beside([part.sparse() for part in self.parts], self.records)

    def leaves(self) -> Sequence[Rows]:
        return [leaf for part in self.parts for leaf in part.leaves()]

    def constant(self, name: str, text: str) -> Rows:
        return constant_rows(name, text, len(self))

    def fields(self) -> Sequence[str]:
        return list(dict.fromkeys(chain.from_iterable(part.fields() for part in self.parts)))

    def column(self, name: str) -> Column:
        return self._owner(name).column(name)

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        return self._owner(name).convert(name, view)

    def csv(self, names: Sequence[str]) -> Texts:
        return delimited([part.csv_cells(list(run)) for part, run in groupby(names, key=self._owner)])

    def json(self) -> Texts:
        lines = [part.json() for part in self.parts if part.fields()] or [self.parts[0].json()]
        clashes = sum(len(part.fields()) for part in self.parts) > len(self.fields())
        return _renaming_clashes(lines) if clashes else reduce(united_lines, lines)

    def objects(self) -> list[Any]:
        return united([list(map(as_record, part.objects())) for part in self.parts])

    def spelt(self, index: int, part: int = 0) -> str:
        for holder, depth in self.records:
            if part < depth:
                return self.parts[holder].spelt(index, part)
            part -= depth
        return self.parts[0].spelt(index, 0 if self.records else part)

    def _owner(self, name: str) -> Rows:
        if self._owners is None:
            self._owners = {name: part for part in reversed(self.parts) for name in part.fields()}
        return self._owners.get(name, self.parts[0])


def _renaming_clashes(parts: Sequence[Texts]) -> Texts:
    from msgspec.json import encode

    records = united([json_values.members_of(lines.buffer().data) for lines in parts])
    return Texts.of(encode(record) + b"\n" for record in records)


@dataclass(eq=False, slots=True)
class Mixed(Rows):
    """Records picked by `order` from `parts` laid end to end; all of them in turn without an order."""

    parts: Sequence[Rows]
    order: Ints | None = None
    _narrow: "Mixed | None" = field(default=None, repr=False)
    _flat: Rows | None = field(default=None, repr=False)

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

    def joined(self, parts: Sequence["Mixed"], *, copy: bool = True) -> Rows:
        whole = Mixed.of(parts)
        families: dict[Hashable, list[int]] = {}
        for index, part in enumerate(whole.parts):
            families.setdefault(part.kin, []).append(index)
        groups = [[whole.parts[index] for index in family] for family in families.values()]
        if len(groups) == 1 and whole.order is not None:
            picked = groups[0][0].joined(groups[0], copy=False).take(whole.order)
            return picked.joined([picked]) if copy and picked.joins_freely else picked
        copies = [group[0].joined(group, copy=copy) for group in groups]
        if len(copies) == 1:
            return copies[0]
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
        if not isinstance(flat := self.for_picking(), Mixed):
            return flat.take(indices)
        chosen = np.asarray(indices, np.int64)
        return Mixed(self.parts, chosen if self.order is None else self.order[chosen])

    def sizes(self) -> Ints:
        narrow = self._narrowed()
        sizes = np.concatenate([part.sizes() for part in narrow.parts])
        return sizes if narrow.order is None else sizes[narrow.order]

    def lean(self) -> Rows:
        return Mixed([part.lean() for part in self.parts], self.order)

    def sparse(self) -> Rows:
        return Mixed([part.sparse() for part in self.parts], self.order)

    def held(self) -> Rows:
        flat = self.for_picking()
        return Mixed([part.held() for part in self.parts], self.order) if flat is self else flat.held()

    def defragmented(self) -> Rows:
        return self.joined([self]) if len(self.parts) > 4 else self

    def for_picking(self) -> Rows:
        if self._flat is None and self.order is None and self.joins_freely:
            first, *others = self.parts
            kin = first.kin
            self._flat = first.joined(self.parts, copy=False) if all(part.kin == kin for part in others) else None
        return self if self._flat is None else self._flat

    def unshaped(self) -> Rows:
        return Mixed([part.unshaped() for part in self.parts], self.order)

    def leaves(self) -> Sequence[Rows]:
        return [leaf for part in self.parts for leaf in part.leaves()]

    def shaped(self, shape: Shape) -> Rows:
        narrow = self._narrowed()
        return Mixed([part.shaped(shape) for part in narrow.parts], narrow.order)

    def constant(self, name: str, text: str) -> Rows:
        return constant_rows(name, text, len(self))

    def fields(self) -> Sequence[str]:
        return list(dict.fromkeys(chain.from_iterable(part.fields() for part in self._narrowed().parts)))

    def column(self, name: str) -> Column:
        narrow = self._narrowed()
        first, *others = columns = [part.column(name) for part in narrow.parts]
        if all(column.kin == first.kin for column in others):
            return first.with_values(narrow._gather([column.source for column in columns]))
        values = narrow._gather([c.raw() if c.form == "json" else c.verbatim().fill_null("null") for c in columns])
        return Column(values, "json", next((column.type for column in columns if column.type), None))

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        return self.each(lambda part: part.convert(name, view))

    def columns_of(self, names: Collection[str]) -> Iterator[tuple[str, Column]]:
        if self.order is not None:
            return Rows.columns_of(self, names)
        return chain.from_iterable(part.columns_of(names) for part in self.parts)

    def csv(self, names: Sequence[str]) -> Texts:
        return self.each(lambda part: part.csv(names))

    def csv_cells(self, names: Sequence[str]) -> Texts:
        return self.each(lambda part: part.csv_cells(names))

    def json(self) -> Texts:
        return self.each(lambda part: part.json())

    def objects(self) -> list[Any]:
        narrow = self._narrowed()
        records = ObjectRows(list(chain.from_iterable(part.objects() for part in narrow.parts)))
        return records.items if narrow.order is None else records.take(narrow.order).items

    def spelt(self, index: int, part: int = 0) -> str:
        position, starts = index if self.order is None else int(self.order[index]), self._starts()
        holder = bisect_right(starts, position) - 1
        return self.parts[holder].spelt(position - starts[holder], part)

    @property
    def _held(self) -> int:
        return sum(map(len, self.parts))

    def _starts(self) -> list[int]:
        return list(accumulate(map(len, self.parts), initial=0))

    def _indices(self) -> Ints:
        return np.arange(self._held) if self.order is None else self.order

    def each(self, encode: Callable[[Rows], T]) -> T:
        """One value for each record, made part by part."""
        narrow = self._narrowed()
        return cast(T, narrow._gather([encode(part) for part in narrow.parts]))

    def _gather(self, parts: Sequence[Any]) -> Any:
        """Of texts or arrays."""
        are_texts = all(isinstance(part, Texts) for part in parts)
        whole = Texts.concat(parts) if are_texts else concat_alike(list(map(strings.as_array, parts)))
        if self.order is None:
            return whole
        return (whole if isinstance(whole, Texts) or is_.is_dictionary(whole.type) else decoded(whole)).take(self.order)

    def _narrowed(self) -> "Mixed":
        """The same records, from parts that hold few others."""
        if self.order is None or 4 * len(self.order) >= 3 * self._held:
            return self
        if self._narrow is None:  # kept, or each column would pick and parse the records again
            self._narrow = self._picked(self.order)
        return self._narrow

    def _picked(self, chosen: Ints) -> "Mixed":
        if not len(chosen):
            return Mixed([self.parts[0].slice(0, 0)])
        starts = np.array(self._starts())
        owners = np.searchsorted(starts, chosen, "right") - 1
        by_owner = np.argsort(owners.astype(np.min_scalar_type(len(starts))), kind="stable")
        cuts = np.append(0, np.cumsum(np.bincount(owners, minlength=len(self.parts))))
        wanted = chosen[by_owner]
        parts = [
            part.take(wanted[cuts[index] : cuts[index + 1]] - starts[index])
            for index, part in enumerate(self.parts)
            if cuts[index] < cuts[index + 1]
        ]
        order = np.empty_like(by_owner)
        order[by_owner] = np.arange(len(by_owner))
        return Mixed(parts, order if len(parts) > 1 else None)
