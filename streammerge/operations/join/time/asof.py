"""The join of each record of A with the one of B that is nearest before its time, or after it."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from streammerge.kernel.binding import Ints, Mask
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.join.pairs import Pairing
from streammerge.operations.join.time.archive import Archive
from streammerge.operations.join.time.index import Entries, Index, Segment, merged, with_few_segments
from streammerge.operations.join.time.operator import NONE, Change, TimeJoin, View
from streammerge.operations.join.time.reach import Reach
from streammerge.operations.join.time.side import Side, segments_of
from streammerge.operations.merge.late import Lateness
from streammerge.records.batch import Batch
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.time_keys import are_void, keys_of
from streammerge.runtime.state import Scope

_FEW = 64  # records of B that are not worth sorting out
_FOR_A_RECORD = 100  # bytes of the index
_COPIED_AT_ONCE = 1 << 14


class AsofJoin(TimeJoin):
    """B's records are taken only as far as A needs them. Of those before A's time it needs each key's last.

    The others are weeded out. If the last ones are too many for the index, they go to the archive.
    """

    def __init__(
        self,
        sides: Sequence[Side],
        pairing: Pairing,
        lateness: Lateness,
        idle_timeout: float | None,
        reach: Reach,
        scope: Scope,
    ) -> None:
        super().__init__(sides, pairing, lateness, idle_timeout)
        self._reach = reach
        self._archive = scope.keep("archive", Archive(sides[1]))
        self._weeded = 0  # how many records of B the last weeding left
        self._from: float = -math.inf  # no record of A is to come before this

    def due(self, a: View, b: View) -> tuple[int, int]:
        in_b = len(b.times) if a.mark.is_all and not a.head else b.count_below(a.reached, inclusive=True)
        if self._reach.looks_ahead and a.head:
            return (in_a, 0) if (in_a := self._settled(a, b)) else (0, len(b.times))
        is_b_past = b.mark.is_all or b.mark.is_idle
        return len(a.times) if is_b_past else a.count_below(b.reached - self._reach.high, inclusive=False), in_b

    def _settled(self, a: View, b: View) -> int:
        """How many of A's next records have no better partner to come than the records of B that have been taken."""
        coming, reach = b.first_after(0), self._reach
        if coming == math.inf:
            return len(a.times)
        sure = a.count_below(coming - reach.high, inclusive=False)
        if sure or not (most := a.count_below(coming - reach.turn, inclusive=False)):
            return sure
        assert a.head
        for count in dict.fromkeys((1, most)):  # the first alone, as B may have to be read far for it
            keys, times = keys_of(a.head.slice(0, count)), a.times[:count]
            found = reach.partners(self.sides[1].index, keys, times)
            is_open = ~are_void(keys) & ((found.serials == ABSENT) | (abs(found.times - times) > coming - times))
            if is_open.any():
                return int(is_open.argmax())
        return most

    def closes_at(self, side: int) -> float:
        return math.inf

    def reaches_back(self, side: int) -> float:
        """A late record of B is the only kind that misses a partner."""
        return self._reach.high if side else -math.inf

    async def prepare(self, batches: Sequence[Batch | None]) -> None:
        archive, side = self._archive, self.sides[1]
        for batch in filter(None, batches) if len(archive.store) else ():
            recall = partial(archive.recall, keys_of(batch), self._from + self._reach.low)
            if recalled := await self.run.compute(recall, archive.store.work):
                side.take_back(*recalled)
                archive.unpaired -= int(np.count_nonzero(~recalled[1]))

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
        partners = self._reach.partners(index, keys_of(a), own.times).serials if a else NONE
        is_paired = partners != ABSENT
        kept = slice(None) if self.pairing.how == "left" else is_paired ^ (self.pairing.how == "anti")
        last = int(own.times.max()) if a else -math.inf
        return [
            Change([], of_a.closed, own.serials[kept], own.serials[is_paired], own.serials[~is_paired], last),
            Change(index, of_b.closed, partners[kept], partners[is_paired], void),
        ]

    async def join(self) -> None:
        await super().join()
        self._from = math.inf
        await self._weed(self.sides[1])
        self.pairing.unpaired["b"] += self._archive.unpaired
        self._archive.unpaired = 0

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
        kept, last, gone = await run.compute(partial(self._needed, side.index), 64 * len(side))
        is_crowded = len(last) * (_FOR_A_RECORD + side.store.record_size) > run.budget.keyed_memory // 2
        kept, last = (kept, last) if is_crowded else (np.union1d(kept, last), NONE)
        archived = await run.compute(partial(side.store.copy, last), side.store.size) if len(last) else None
        for start in range(0, len(kept), _COPIED_AT_ONCE):
            store.add(
                await run.compute(partial(side.store.copy, kept[start : start + _COPIED_AT_ONCE]), side.store.size)
            )
            index = list(with_few_segments([*index, *segments_of(store.pieces[-1])]))
            await store.tidy()
        self.pairing.unpaired["b"] += int(np.count_nonzero(~side.are_paired(gone)))
        if len(gone) and not self.pairing.paired:
            self.pairing.examples["b"] = side.store.copy(gone[:1])
        if archived:
            self._archive.add(archived, side.are_paired(last))
        side.replace_store(store, index, side.are_paired(kept))
        self._weeded = len(kept)
        await self._archive.store.tidy()

    def _needed(self, index: Index) -> tuple[Ints, Ints, Ints]:
        """The serial numbers of the records that one of A may yet pair with, in two parts, and those of the others.

        The second part has those that are before A's time, and are all that is left of their keys.
        """
        kept, gone = list[Segment](), [NONE]
        for segment in index:
            keys, entries = segment.open_entries()
            needed = self._is_needed(np.asarray(keys.starts(), np.int64), entries)
            kept += filter(None, [Segment.of(*_by_serial(keys, entries, np.flatnonzero(needed)))])
            gone.append(entries.serials[~needed])
        if not (whole := merged(kept) if kept else None):
            return NONE, NONE, np.concatenate(gone)
        keys, entries = whole.open_entries()
        needed = self._is_needed(starts := np.asarray(keys.starts(), np.int64), entries)
        ends, is_last = np.append(starts[1:], len(needed)) - 1, np.zeros_like(needed)
        is_last[ends] = needed[ends] & (entries.times[ends] < self._from + self._reach.turn)
        kept_serials, last = (np.sort(entries.serials[mask]) for mask in (needed & ~is_last, is_last))
        return kept_serials, last, np.concatenate([*gone, entries.serials[~needed]])

    def _is_needed(self, starts: Ints, entries: Entries) -> Mask:
        """Of records in the order of their keys and times."""
        if self._from == math.inf:
            return np.zeros(len(entries.times), np.bool_)
        reach, earliest = self._reach, int(entries.times.min()) - 1
        needed: Mask = entries.times >= int(max(self._from + reach.low, earliest))
        if reach.looks_back:
            has_no_successor = np.append(entries.times[1:] > int(max(self._from + reach.turn, earliest)), True)
            has_no_successor[starts - 1] = True
            needed &= has_no_successor
        return needed


def _by_serial(keys: Keys, entries: Entries, places: Ints) -> tuple[Keys, Entries]:
    places = places[np.argsort(entries.serials[places])]
    return keys.take(places), entries.take(places)
