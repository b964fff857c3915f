"""The join of each record with all those of the other side that are within a range of its time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.join.pairs import Pairing, in_runs
from streammerge.operations.join.time.index import Entries, Index, Segment, closed_below
from streammerge.operations.join.time.operator import NONE, Change, TimeJoin, View
from streammerge.operations.join.time.side import Side
from streammerge.operations.merge.late import Lateness
from streammerge.options.ranges import Range
from streammerge.records.batch import Batch
from streammerge.records.keys.time_keys import Times, are_void, keys_of

_MOST_PAIRS = 1 << 18  # of a stretch, unless it is one record of each side


class _Found(NamedTuple):
    """The partners of some new records in one segment of the other side."""

    own: Entries
    segment: Segment
    starts: Ints
    stops: Ints

    def each_once(self) -> "_Found":
        """Each record keeps its first partner, and those that no earlier one has. That shows who has any."""
        by_start = np.argsort(self.starts, kind="stable")
        own, starts, stops = self.own.take(by_start), self.starts[by_start], self.stops[by_start]
        unseen = np.maximum(starts + 1, np.append(0, np.maximum.accumulate(stops)[:-1])[: len(starts)])
        ends = np.append(starts, np.minimum(unseen, stops)), np.append(starts + 1, stops)
        return _Found(Entries.concat([own, own]), self.segment, *ends)

    def pairs(self) -> tuple[Entries, Entries]:
        owners = np.repeat(np.arange(len(self.starts)), self.stops - self.starts)
        return self.own.take(owners), self.segment.at(in_runs(self.starts, self.stops))


class _Events(NamedTuple):
    """Records of the output. They are ordered as if the two inputs were merged, A first among equal times."""

    times: Times
    kinds: Ints  # 0 and 1 for the coming of a record of A or B, 2 and 3 for the closing of one
    a: Ints
    b: Ints

    def in_order(self) -> tuple[Ints, Ints]:
        of_b = self.kinds % 2 == 1
        times = np.unique(self.times, return_inverse=True)[1] if self.times.dtype == object else self.times
        order = np.lexsort((np.where(of_b, self.a, self.b), np.where(of_b, self.b, self.a), self.kinds, times))
        return self.a[order], self.b[order]


class WithinJoin(TimeJoin):
    def __init__(
        self, sides: Sequence[Side], pairing: Pairing, lateness: Lateness, idle_timeout: float | None, within: Range
    ) -> None:
        super().__init__(sides, pairing, lateness, idle_timeout)
        self._ranges = within, Range(-within.high, -within.low)  # of each side's partners, from its own time
        # In a merge of files, a record is not closed before it has come.
        self._lives = [each.high if self.is_prompt else max(each.high, 0) for each in self._ranges]

    def due(self, a: View, b: View) -> tuple[int, int]:
        def count(own: View, other: View, index: int) -> int:
            side = self.sides[index]
            may_run_ahead = side.input.feed.schema.endless or not side.store.is_spilling
            if other.mark.is_all or (not other.head and may_run_ahead):
                return len(own.times)
            return own.count_below(other.reached, inclusive=index == 0 or not other.head)

        return count(a, b, 0), count(b, a, 1)

    def closes_at(self, side: int) -> float:
        earliest = (int(each.entries.times[each.closed]) for each in self.sides[side].index)
        return min(earliest, default=math.inf) + self._lives[side]

    def reaches_back(self, side: int) -> float:
        return -self._ranges[side].low

    def stretch(self, batches: Sequence[Batch | None], marks: Sequence[float]) -> list[Change] | None:
        indexes: list[Index] = [side.index for side in self.sides]
        found: list[list[_Found]] = [[], []]
        voids = [Entries.concat([])] * 2
        for side, batch in enumerate(batches):  # B's new records meet A's new ones too
            if batch:
                keys, entries = keys_of(batch), self.sides[side].entries_of(batch)
                void = are_void(keys)
                voids[side], good = entries.take(np.flatnonzero(void)), np.flatnonzero(~void)
                keys, entries = (keys.take(good), entries.take(good)) if void.any() else (keys, entries)
                lows, highs = (entries.times + end for end in self._ranges[side])
                for segment in indexes[1 - side] if len(keys) else ():
                    hits, starts, stops = segment.between(keys, lows, highs)
                    found[side].append(_Found(entries.take(hits), segment, starts, stops))
                indexes[side] = [*indexes[side], *filter(None, [Segment.of(keys, entries)])]
        if self.pairing.how in ("semi", "anti"):
            found = [[each.each_once() for each in own] for own in found]
        total = sum(int((each.stops - each.starts).sum()) for own in found for each in own)
        if total > _MOST_PAIRS and any(len(batch or ()) > 1 for batch in batches):
            return None
        pairs = [*(each.pairs() for each in found[0]), *(each.pairs()[::-1] for each in found[1])]
        return self._changes([Entries.concat([pair[side] for pair in pairs]) for side in (0, 1)], indexes, voids, marks)

    def _changes(
        self, pairs: Sequence[Entries], indexes: Sequence[Index], voids: Sequence[Entries], marks: Sequence[float]
    ) -> list[Change]:
        how, (a, b), changes = self.pairing.how, pairs, []
        events = [_Events(np.maximum(a.times, b.times), (b.times >= a.times).astype(np.int64), a.serials, b.serials)]
        events = [] if how == "anti" else events
        for number, (side, bound) in enumerate(zip(self.sides, self.bounds(marks), strict=True)):
            closed = max(side.closed, bound - self._lives[number])
            index, gone = closed_below(indexes[number], closed)
            is_lone = ~side.are_paired(gone.serials)
            is_lone[is_lone] = np.isin(gone.serials[is_lone], pairs[number].serials, invert=True, kind="table")
            lone, void = gone.take(np.flatnonzero(is_lone)), voids[number]
            unpaired = np.append(void.serials, lone.serials)
            if how in (("left", "outer", "anti"), ("right", "outer"))[number]:
                times = np.append(void.times, lone.times + self._lives[number])
                kinds = np.repeat([number, number + 2], [len(void.times), len(lone.times)])
                events.append(
                    _Events(times, kinds, *(unpaired, np.full(len(unpaired), ABSENT))[:: -1 if number else 1])
                )
            last = int(gone.times.max()) if len(gone.times) else -math.inf
            changes.append(Change(index, closed, NONE, pairs[number].serials, unpaired, last))
        of_a, of_b = _Events(*map(np.concatenate, zip(*events, strict=True))).in_order()
        if how == "semi":
            firsts = np.sort(np.unique(of_a, return_index=True)[1])
            firsts = firsts[~self.sides[0].are_paired(of_a[firsts])]
            of_a, of_b = of_a[firsts], of_b[firsts]
        changes[0].written, changes[1].written = of_a, of_b
        return changes
