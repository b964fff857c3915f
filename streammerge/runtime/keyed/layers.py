"""The layers of a keyed store: entries in memory, or in key order on disk. Whatever reads their entries blocks."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import entries, keys_in
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.matching import Finder, finder, grouped
from streammerge.runtime.keyed.filter import Hashes, KeyFilter
from streammerge.runtime.spool import Ticket
from streammerge.structs import cached_property, dataclass

Found = Iterator[tuple[Ints, Batch]]  # places among the wanted keys, with their entries
_FOR_A_KEY = 56  # bytes beside an entry, in a hash table or in a sort


class Wanted:
    """Keys that are being looked up."""

    def __init__(self, keys: Keys) -> None:
        self.keys, self.is_open = keys, np.ones(len(keys), np.bool_)  # until a layer has it

    @cached_property
    def order(self) -> Ints:
        return np.asarray(self.keys.order(), np.int64)

    @cached_property
    def in_order(self) -> Keys:
        return self.keys.take(self.order)

    @cached_property
    def hashes(self) -> Hashes:
        """Of those `in_order`."""
        return cast(ArrayKeys, self.in_order).hashes()


@dataclass(eq=False)
class InMemory:
    whole: Batch
    is_sorted: bool = False  # and then it has each key once
    taken: int = 0  # entries at its front, which have left the store

    def __len__(self) -> int:
        return len(self.whole) - self.taken

    @cached_property
    def size(self) -> int:
        return self.whole.nbytes + _FOR_A_KEY * len(self.whole)

    @property
    def rest(self) -> Batch:
        return self.whole.slice(self.taken)

    def front(self, room: int) -> Batch:
        """About so many bytes of its entries."""
        return self.whole.slice(self.taken, self.taken + 1 + room * len(self.whole) // self.size)

    def look_up(self, wanted: Wanted) -> Found:
        order, find = self._finder
        starts, stops = find(wanted.keys)
        if len(places := np.flatnonzero(wanted.is_open & (starts < stops))):
            yield places, self.whole.take(starts[places] if order is None else order[stops[places] - 1])

    @cached_property
    def _finder(self) -> tuple[Ints | None, Finder]:
        return grouped(keys_in(self.whole))

    def snapshot(self) -> dict[str, Any]:
        return {"entries": self.whole, "sorted": self.is_sorted, "taken": self.taken}


@dataclass(eq=False)
class OnDisk:
    """It is in key order, and has each key once."""

    pieces: Sequence[Ticket]
    bounds: Batch  # its first key, and then the last of each piece
    size: int  # that it would take in memory
    taken: int = 0
    _read: tuple[int, Batch] | None = None  # where the entries start that `front` has read, and those
    _filter: KeyFilter | None = None

    @staticmethod
    def of(pieces: Sequence[Ticket], bounds: Sequence[Keys], size: int) -> "OnDisk":
        return OnDisk(pieces, entries(bounds[0].joined(bounds), {}), size)

    def __len__(self) -> int:
        return self._starts[-1] - self.taken

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((piece.count for piece in self.pieces), initial=0))

    def front(self, room: int) -> Batch:
        """About so many bytes of its entries. It reads on when half of them are left."""
        wanted = min(1 + room * self._starts[-1] // self.size, len(self))
        if not self._read or 2 * (self._read[0] + len(self._read[1]) - self.taken) < wanted:
            first, last = (bisect_right(self._starts, at) - 1 for at in (self.taken, self.taken + wanted - 1))
            self._read = self._starts[first], Batch.concat(list(map(_entries_of, self.pieces[first : last + 1])))
        return self._read[1].slice(self.taken - self._read[0])

    def look_up(self, wanted: Wanted, bytes_a_key: float) -> Found:
        """`bytes_a_key` are for its filter, which is made when it is first needed."""
        bounds, keys = keys_in(self.bounds), wanted.in_order
        start, stop = keys.count_below(bounds.at(0)), keys.count_below(bounds.at(-1), inclusive=True)
        ranks = np.arange(start, stop)
        if len(ranks) and isinstance(keys, ArrayKeys):
            ranks = start + self._filtered(bytes_a_key).passing(wanted.hashes[start:stop])
        if not len(ranks := ranks[wanted.is_open[wanted.order[ranks]]]):
            return
        keys = keys.take(ranks)
        numbers = finder(bounds.slice(1, len(bounds)))(keys)[0]
        for first, past in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(numbers)]):
            piece = _entries_of(self.pieces[numbers[first]])
            starts, stops = finder(keys_in(piece))(keys.slice(first, past))
            if len(hits := np.flatnonzero(starts < stops)):
                yield wanted.order[ranks[first + hits]], piece.take(starts[hits]).compact()

    def _filtered(self, bytes_a_key: float) -> KeyFilter:
        if not self._filter:
            self._filter = KeyFilter(int(bytes_a_key * self._starts[-1]))
            for piece in self.pieces:
                self._filter.add(cast(ArrayKeys, keys_in(_entries_of(piece))).hashes())
        return self._filter

    def release(self) -> None:
        for piece in self.pieces:
            piece.spool.release(piece)

    def snapshot(self) -> dict[str, Any]:
        return {"pieces": list(self.pieces), "bounds": self.bounds, "size": self.size, "taken": self.taken}


Layer = InMemory | OnDisk


def restored(saved: Mapping[str, Any]) -> Layer:
    if "entries" in saved:
        return InMemory(saved["entries"], saved["sorted"], saved["taken"])
    return OnDisk(saved["pieces"], saved["bounds"], saved["size"], saved["taken"])


def _entries_of(piece: Ticket) -> Batch:
    return piece.spool.read(piece)
