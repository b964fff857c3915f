"""The join of each record of A with the latest of B at or before its time."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from streammerge.kernel.binding import Ints, Mask
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.join.pairs import Pairing
from streammerge.operations.join.time.index import Entries, Index, Segment, merged, with_few_segments
from streammerge.operations.join.time.operator import NONE, Change, TimeJoin, View
from streammerge.operations.join.time.side import Side, segments_of
from streammerge.operations.merge.late import Lateness
from streammerge.records.batch import Batch
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.time_keys import are_void, keys_of

_FEW = 64  # records of B that are not worth sorting out
_COPIED_AT_ONCE = 1 << 14


class AsofJoin(TimeJoin):
    """B's records are taken only up to A's time. Of those it needs each key's last, and the others are weeded out."""

    def __init__(
        self, sides: Sequence[Side], pairing: Pairing, lateness: Lateness, idle_timeout: float | None, age: int | None
    ) -> None:
        super().__init__(sides, pairing, lateness, idle_timeout)
        self._age = age  # the greatest that a partner may have
        self._weeded = 0  # how many records of B the last weeding left
        self._from: float = -math.inf  # no record of A is to come before this

    def due(self, a: View, b: View) -> tuple[int, int]:
        is_b_past = b.mark.is_all or b.mark.is_idle
        in_a = len(a.times) if is_b_past else a.count_below(b.reached, inclusive=False)
        return in_a, len(b.times) if a.mark.is_all and not a.head else b.count_below(a.reached, inclusive=True)

    def closes_at(self, side: int) -> float:
        return math.inf

    def reaches_back(self, side: int) -> float:
        """A late record of B is the only kind that misses a partner, which is any record of A from its time on."""
        return 0 if side else -math.inf

    def stretch(self, batches: Sequence[Batch | None], marks: Sequence[float]) -> list[Change]:
        (a, b), (of_a, of_b), void = batches, self.sides, NONE
        index, self._from = of_b.index, marks[0]
        if b:
            entries = of_b.entries_of(b)
            index, void = (
                [*index, *filter(None, [Segment.of(keys_of(b), entries)])],
                entries.serials[are_void(keys_of(b))],
            )
        own = of_a.entries_of(a) if a else Entries.concat([])
        partners = self._partners(a, own, index) if a else NONE
        is_paired = partners != ABSENT
        kept = slice(None) if self.pairing.how == "left" else is_paired ^ (self.pairing.how == "anti")
        last = int(own.times.max()) if a else -math.inf
        return [
            Change([], of_a.closed, own.serials[kept], own.serials[is_paired], own.serials[~is_paired], last),
            Change(index, of_b.closed, partners[kept], partners[is_paired], void),
        ]

    def _partners(self, a: Batch, own: Entries, index: Index) -> Ints:
        """A later segment has later records, but for one that came late."""
        keys, lows = keys_of(a), None if self._age is None else own.times - self._age
        partners, times = np.full(len(a), ABSENT), np.zeros(len(a), np.int64)
        waiting = np.flatnonzero(~are_void(keys))
        for segment in reversed(index):
            waiting = waiting[(partners[waiting] == ABSENT) | (times[waiting] < segment.entries.times[-1])]
            some = slice(None) if len(waiting) == len(a) else waiting
            wanted = keys if len(waiting) == len(a) else keys.take(waiting)
            hits, _, stops = segment.between(wanted, None if lows is None else lows[some], own.times[some])
            found, places = segment.at(stops - 1), waiting[hits]
            better = (partners[places] == ABSENT) | (found.times > times[places])
            times = times.astype(np.result_type(times, found.times), copy=False)
            partners[places[better]], times[places[better]] = found.serials[better], found.times[better]
        return partners

    async def join(self) -> None:
        await super().join()
        self._from = math.inf
        await self._weed(self.sides[1])

    async def tidy(self) -> None:
        a, b = self.sides
        if b.store.end > 2 * self._weeded + _FEW:
            await self._weed(b)
        await a.tidy()
        await b.store.tidy()
        b.index = with_few_segments(b.index)

    async def _weed(self, side: Side) -> None:
        """Copy what is still needed to a new store, which then takes the place of the old in one step."""
        run, store, index = self.run, side.new_store(), list[Segment]()
        kept, gone = await run.compute(partial(self._needed, side.index), 64 * len(side))
        for start in range(0, len(kept), _COPIED_AT_ONCE):
            store.add(
                await run.compute(partial(side.store.copy, kept[start : start + _COPIED_AT_ONCE]), side.store.size)
            )
            index = list(with_few_segments([*index, *segments_of(store.pieces[-1])]))
            await store.tidy()
        self.pairing.unpaired["b"] += int(np.count_nonzero(~side.are_paired(gone)))
        if len(gone) and not self.pairing.paired:
            self.pairing.examples["b"] = side.store.copy(gone[:1])
        side.replace_store(store, index, side.are_paired(kept))
        self._weeded = len(kept)

    def _needed(self, index: Index) -> tuple[Ints, Ints]:
        """The serial numbers of the records that one of A may yet pair with, and those of the others."""
        kept, gone = list[Segment](), [NONE]
        for segment in index:
            keys, entries = segment.open_entries()
            needed = self._is_needed(np.asarray(keys.starts(), np.int64), entries)
            kept += filter(None, [Segment.of(*_by_serial(keys, entries, np.flatnonzero(needed)))])
            gone.append(entries.serials[~needed])
        if not (whole := merged(kept) if kept else None):
            return NONE, np.concatenate(gone)
        keys, entries = whole.open_entries()
        needed = self._is_needed(np.asarray(keys.starts(), np.int64), entries)
        return np.sort(entries.serials[needed]), np.concatenate([*gone, entries.serials[~needed]])

    def _is_needed(self, starts: Ints, entries: Entries) -> Mask:
        """Of records in the order of their keys and times."""
        if self._from == math.inf:
            return np.zeros(len(entries.times), np.bool_)
        since = int(max(self._from, entries.times.min() - 1))
        needed: Mask = np.append(entries.times[1:] > since, True)
        needed[starts - 1] = True
        return needed if self._age is None else needed & (entries.times >= since - self._age)


def _by_serial(keys: Keys, entries: Entries, places: Ints) -> tuple[Keys, Entries]:
    places = places[np.argsort(entries.serials[places])]
    return keys.take(places), entries.take(places)
