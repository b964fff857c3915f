"""Shapes: how the fields of one input's records appear in an output."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from streammerge.records.schema.types import BLANK, Spelling, Type
from streammerge.structs import cached_property, dataclass


@dataclass(frozen=True, slots=True)
class Slot:
    """One output field: where its values come from, and the text that stands in where they are absent."""

    name: str
    source: str | None
    type: Type | None = None
    default: str | None = None

    def type_over(self, inner: Type | None) -> Type | None:
        """Its type, unless that has shown no value and the type of its source has. A mixed one keeps their spelling."""
        if inner and self.type and self.type.spelling.mixed:
            return inner if inner.certain and inner.family == "number" else self.type.spelt_like(inner)
        return inner if inner and (not self.type or self.type.basis == "blank") else self.type


@dataclass(frozen=True)
class Shape:
    slots: tuple[Slot, ...]
    extras: bool = False  # fields that no slot takes stay on their record
    pad: bool = True  # a record that lacks a slot's field gets it
    dropped: frozenset[str] = frozenset()  # fields that are left out even with `extras`
    unpadded: frozenset[str] = frozenset()  # the slots that `pad` leaves out
    later: Spelling | None = None  # the zone and null markers of an input's fields that it has yet to show

    @cached_property
    def by_name(self) -> dict[str, Slot]:
        return {slot.name: slot for slot in self.slots}

    @cached_property
    def padded(self) -> frozenset[str]:
        return frozenset(self.by_name) - self.unpadded if self.pad else frozenset()

    @cached_property
    def sparse(self) -> Shape:
        """The shape that pads only with defaults."""
        return replace(self, unpadded=self.unpadded.union(slot.name for slot in self.slots if slot.default is None))

    @cached_property
    def filling(self) -> Shape | None:
        """The shape that only gives the defaults, and leaves each field its own name."""
        slots = tuple(replace(slot, name=slot.source or slot.name) for slot in self.slots if slot.default is not None)
        return Shape(slots, extras=True) if slots else None

    @cached_property
    def taken(self) -> frozenset[str]:
        """The input's fields that are not extras."""
        return self.dropped | self.sources

    @property
    def sources(self) -> frozenset[str]:
        return frozenset(slot.source for slot in self.slots if slot.source is not None)

    @cached_property
    def used(self) -> frozenset[str]:
        """The names that a slot reads or writes, or that are dropped."""
        return self.taken.union(self.by_name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what has been worked out from it."""
        return Shape, (self.slots, self.extras, self.pad, self.dropped, self.unpadded, self.later)

    def __hash__(self) -> int:
        """Rows are told apart by their shapes for every batch, and few shapes ever meet."""
        return len(self.slots)

    def interned(self) -> Shape:
        """Inputs that are alike share one shape, with all that is worked out from it."""
        examples = tuple(slot.type and slot.type.spelling.example for slot in self.slots)
        return _INTERNED.setdefault((*self.__reduce__()[1], examples), self)

    @cached_property
    def _thens(self) -> dict[int, tuple[Shape, Shape]]:
        return {}

    def then(self, outer: Shape) -> Shape:
        """The one shape that does what this one and then `outer` do. Every batch asks, so the last few are kept."""
        if not (known := self._thens.get(id(outer))) or known[0] is not outer:
            if len(self._thens) > 8:
                self._thens.clear()
            known = self._thens[id(outer)] = outer, self._then(outer)
        return known[1]

    def _then(self, outer: Shape) -> Shape:
        slots, padded = [], set(outer.padded)
        for slot in outer.slots:
            inner = None if slot.source is None else self.by_name.get(slot.source)
            if inner is None:
                is_extra = self.extras and slot.source not in self.taken
                slots.append(replace(slot, type=self.of_later(slot.type)) if is_extra else replace(slot, source=None))
            elif inner.name in self.padded:
                slots.append(Slot(slot.name, inner.source, slot.type_over(inner.type), inner.default))
                padded.add(slot.name)
            else:
                slots.append(Slot(slot.name, inner.source, slot.type_over(inner.type), slot.default))
        for name, source in outer.extra_sources(self.by_name).items():
            slots.append(replace(self.by_name[source], name=name))
            padded.update([name] * (source in self.padded))
        unpadded = frozenset(slot.name for slot in slots) - padded if padded else frozenset()
        dropped = self.taken | outer.taken.difference(self.by_name)
        return Shape(tuple(slots), self.extras and outer.extras, bool(padded), dropped, unpadded, self.later)

    def of_later(self, type: Type | None) -> Type | None:
        """For a field that has no slot. It may have this type in another input."""
        if not self.later or (type is None and self.later == Spelling()):
            return type
        return (type or BLANK).spelt(zone=self.later.zone, nulls=self.later.nulls)

    def around(self, name: str) -> tuple[Shape | None, Shape]:
        """The shapes of the fields before and after one. If it has no slot, it is left out of the extras."""
        if name not in self.by_name:
            return None, replace(self, dropped=self.dropped | {name}) if self.extras else self
        place = list(self.by_name).index(name)
        after = replace(self, slots=self.slots[place + 1 :])
        return replace(self, slots=self.slots[:place], extras=False), replace(after, dropped=self.taken - after.sources)

    def extra_sources(self, fields: Iterable[str]) -> dict[str, str]:
        """The extras among these fields, by their names in the output."""
        extras: dict[str, str] = {}
        for name in fields if self.extras else ():
            if name not in self.taken:
                extras[free_name(name, self.by_name, extras)] = name
        return extras

    def apply(self, record: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        padded = self.padded
        shaped = {
            slot.name: record[slot.source] if slot.source is not None and slot.source in record else defaults[slot.name]
            for slot in self.slots
            if slot.name in padded or slot.source in record
        }
        if self.extras and not self.taken.issuperset(record):
            shaped.update((name, record[source]) for name, source in self.extra_sources(record).items())
        return shaped


_INTERNED = WeakValueDictionary[object, Shape]()


def free_name(name: str, *taken: Container[str]) -> str:
    """A late field whose name is taken gets a suffix rather than being lost."""
    while any(name in names for names in taken):
        name += "_b"
    return name


@lru_cache(64)
def places_of(names: tuple[str, ...]) -> Mapping[str, int]:
    return {name: index for index, name in enumerate(names)}
