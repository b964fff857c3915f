"""Keys by which a diff or a join can match records with nothing but `<`.

Two things stand in the way of the plain key. Sorted input is in the order that `sort` gives, where 7
ties with 007, though they must not match; so a suffix tells such spellings apart. And a join's null
key must match nothing; so each is made unique, and is placed first, or in sorted input just after
the key before it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from streammerge.kernel import order
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.keys.array_keys import ArrayFinder, ArrayKeys, HashFinder
from streammerge.records.keys.keyer import Keyer, Misfit, Null, ObjectKeyer, Time
from streammerge.records.keys.keys import AccompaniedKeys, Keys, ListKeys
from streammerge.records.rows.rows import Indices, Rows
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.keys.column_keyer import ColumnKeyer


@dataclass(eq=False, slots=True)
class TwoKeys(AccompaniedKeys):
    """Two keys for each record: one that gives its order, and one that it is matched by."""

    ordering: Keys
    matching: Keys

    @property
    def nbytes(self) -> int:
        return self.ordering.nbytes + self.matching.nbytes

    @property
    def are_objects(self) -> bool:
        return self.ordering.are_objects or self.matching.are_objects

    def raised_to(self, indices: Indices) -> TwoKeys:
        return TwoKeys(self.ordering.take(indices), self.matching)

    def joined(self, parts: Sequence[TwoKeys]) -> TwoKeys:
        ordering = self.ordering.joined([part.ordering for part in parts])
        if all(part.matching is part.ordering for part in parts):
            return TwoKeys(ordering, ordering)
        return TwoKeys(ordering, self.matching.joined([part.matching for part in parts]))

    def slice(self, start: int, stop: int) -> TwoKeys:
        ordering = self.ordering.slice(start, stop)
        return TwoKeys(ordering, ordering if self.matching is self.ordering else self.matching.slice(start, stop))

    def take(self, indices: Indices) -> TwoKeys:
        return TwoKeys(self.ordering.take(indices), self.matching.take(indices))


@dataclass
class MatchKeyer:
    """One side's keyer. It gives `TwoKeys` if the side is `in_order`."""

    plain: Keyer
    side: int
    in_order: bool
    nulls_match: bool
    nulls_seen: int = 0
    previous: Any = None  # the last key that was not null

    def keys(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        if isinstance(self.plain, ObjectKeyer):
            ordering, matching, misfits = self._object_keys(self.plain, rows)
        else:
            ordering, matching, misfits = self._column_keys(rows)
        return TwoKeys(ordering, matching) if self.in_order else matching, misfits

    @property
    def name(self) -> str:
        return self.plain.name

    def show(self, rows: Rows, index: int) -> str:
        return self.plain.show(rows, index)

    def explain_disorder(self, before: Rows, after: Rows, input: str) -> tuple[str, str]:
        problem, remedy = self.plain.explain_disorder(before, after, input)
        return problem, say("{} Without {--sorted}, any order will do.", remedy)

    def spellings(self, rows: Rows) -> None:
        """The matching keys tell them apart already."""

    def times(self, rows: Rows) -> list[Time]:
        return self.plain.times(rows)

    def snapshot(self) -> list[Any]:
        return [self.nulls_seen, self.previous]

    def restore(self, saved: Sequence[Any]) -> None:
        self.nulls_seen, self.previous = saved

    def _column_keys(self, rows: Rows) -> tuple[Keys, Keys, list[Misfit]]:
        from streammerge.records.keys import column_matching

        keyer = cast("ColumnKeyer", self.plain)
        parts, misfits = keyer.encode(rows)
        spellings: list[Any] = column_matching.spellings(keyer, rows) if self.in_order else [None] * len(parts)
        suffixes = column_matching.suffixes(keyer, spellings, len(rows))
        if self.nulls_match or all(part.nulls is None for part in parts):
            ordering = keyer.combine(parts)
            if self.in_order and not self.nulls_match and len(rows):
                self.previous = column_matching.last_key(keyer, parts)
            return ordering, keyer.combine(parts, *suffixes) if suffixes else ordering, misfits
        serial, null = (self.side, self.nulls_seen), column_matching.nulls(parts, spellings)
        places, unique = column_matching.with_unique_nulls(
            keyer, parts, suffixes, null, self.in_order, self.previous, serial
        )
        self.previous = places[-1] if self.in_order else None
        self.nulls_seen += len(rows)
        return ArrayKeys(places), ArrayKeys(unique), misfits

    def _object_keys(self, keyer: ObjectKeyer, rows: Rows) -> tuple[Keys, Keys, list[Misfit]]:
        keys, misfits = keyer.keys(rows)
        if self.nulls_match:
            return keys, keys, misfits
        assert isinstance(keys, ListKeys)
        ordering, matching = list(keys.values), list(keys.values)
        for index, key in enumerate(keys.values):
            if type(key) is Null or (
                isinstance(key, tuple) and any(part is None or type(part) is Null for part in key)
            ):
                self.nulls_seen += 1
                ordering[index] = Null(first=True) if self.previous is None else self.previous
                matching[index] = Unpaired(self.previous, (self.side, self.nulls_seen))
            elif self.in_order:
                self.previous = key
        return ListKeys(ordering), ListKeys(matching), misfits


@dataclass(frozen=True, slots=True)
class Unpaired:
    """A key that equals no other. It is just above `after`, or without one, below every real key."""

    after: Any
    serial: tuple[int, int]

    def __lt__(self, other: Any) -> bool:
        if not isinstance(other, Unpaired):
            return self.after is None or (not isinstance(other, Null) and bool(self.after < other))
        if self.after is None or other.after is None:
            return (self.after is not None, self.serial) < (other.after is not None, other.serial)
        return bool(self.after < other.after) or (not other.after < self.after and self.serial < other.serial)

    def __gt__(self, other: Any) -> bool:
        return other < self if isinstance(other, Unpaired) else not self < other


Finder = Callable[[Keys], tuple[Ints, Ints]]  # for each wanted key, the start and stop of the run of equal keys


def finder(keys: Keys) -> Finder:
    """A way to look keys up among these, which are sorted."""
    if isinstance(keys, ArrayKeys):
        return ArrayFinder(keys)
    assert isinstance(keys, ListKeys)

    def find(wanted: Keys) -> tuple[Ints, Ints]:
        values = [wanted.at(index) for index in range(len(wanted))]
        starts = [bisect_left(keys.values, value) for value in values]
        stops = [bisect_right(keys.values, value, start) for value, start in zip(values, starts, strict=True)]
        return np.array(starts, np.int64), np.array(stops, np.int64)

    return find


def grouped(keys: Keys) -> tuple[Ints | None, Finder]:
    """An order that brings equal keys together, or None if none is repeated, and a way to find keys in that order."""
    if not isinstance(keys, ArrayKeys):
        by_key = np.asarray(keys.order(), np.int64)
        return by_key, finder(keys.take(by_key))
    table = HashFinder(keys)
    counts = np.bincount(table.firsts, minlength=len(keys) + 1)  # the last stands for a key that is not there
    ends = None if counts.max() == 1 else np.cumsum(counts)

    def find(wanted: Keys) -> tuple[Ints, Ints]:
        firsts = table.look_up(cast(ArrayKeys, wanted))
        if ends is None:
            return firsts, firsts + (firsts >= 0)
        return ends[firsts] - counts[firsts], ends[firsts]

    return None if ends is None else order.sort(table.firsts), find


def paired(a: Keys, b: Keys) -> tuple[Ints, Ints]:
    """Sorted keys side by side, as `order.pair` gives them."""
    if isinstance(a, ArrayKeys) and isinstance(b, ArrayKeys):
        if isinstance(a.values, Texts) or isinstance(b.values, Texts):
            return order.pair(a.widened(), b.widened())
        return order.pair(a.values, b.values)
    ranks = a.joined([a, b]).ranks()
    return order.pair(ranks[: len(a)], ranks[len(a) :])
