"""Finding held records by key and time.

The index is a few segments, each of which is sorted once. Small ones are merged, as in a log-structured tree. It is
not saved: after a restart it is built again from the records.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streammerge.kernel import order
from streammerge.kernel.binding import Ints
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.matching import Finder, finder
from streammerge.records.keys.time_keys import Times, are_void
from streammerge.structs import dataclass

_HALF, _RANK = 32, (1 << 32) - 1
_MOST_SEGMENTS = 6
_LARGEST_MERGE = 1 << 19  # records, which bounds the pause and the memory that a merge takes


class Entries(NamedTuple):
    """Some records of one side."""

    times: Times
    serials: Ints

    @staticmethod
    def concat(parts: Sequence["Entries"]) -> "Entries":
        none = Entries(*np.empty((2, 0), np.int64))
        return Entries(*(np.concatenate(each) for each in zip(none, *parts, strict=True)))

    def take(self, indices: Ints | slice) -> "Entries":
        return Entries(self.times[indices], self.serials[indices])


@dataclass(frozen=True, eq=False)
class Segment:
    """A record's *rank* is its place in time order. Those below `closed` can pair no more."""

    entries: Entries  # by rank
    keys: Keys  # sorted
    slots: Ints  # beside the keys, and rising: where that key's run starts, and in the low half the rank
    find: Finder
    closed: int = 0

    @staticmethod
    def of(keys: Keys, entries: Entries) -> "Segment | None":
        """Of the records that are not void. Their serial numbers must rise."""
        if (void := are_void(keys)).any():
            keys, entries = keys.take(good := np.flatnonzero(~void)), entries.take(good)
        if not len(keys):
            return None
        if (entries.times[1:] < entries.times[:-1]).any():
            keys, entries = keys.take(by_time := np.argsort(entries.times, kind="stable")), entries.take(by_time)
        ranks = np.asarray(keys.order(), np.int64)
        keys = keys.take(ranks)
        starts = np.asarray(keys.starts(), np.int64)
        return Segment(
            entries, keys, np.repeat(starts << _HALF, np.diff(starts, append=len(keys))) + ranks, finder(keys)
        )

    def __len__(self) -> int:
        return len(self.slots) - self.closed

    def between(self, keys: Keys, lows: Times | None, highs: Times | None) -> tuple[Ints, Ints, Ints]:
        """Which of these keys have records from `lows` to `highs`, and for each where their slots start and stop."""
        times = self.entries.times
        firsts = np.full(len(keys), self.closed) if lows is None else np.maximum(times.searchsorted(lows), self.closed)
        pasts = np.full(len(keys), len(times)) if highs is None else times.searchsorted(highs, "right")
        hits = np.flatnonzero(firsts < pasts)
        starts, stops = self.find(keys if len(hits) == len(keys) else keys.take(hits))
        hits, bases = hits[known := starts < stops], starts[known] << _HALF
        starts = starts[known] if lows is None and not self.closed else self._first_from(bases + firsts[hits])
        stops = self._first_from(bases + pasts[hits])
        return hits[found := starts < stops], starts[found], stops[found]

    def _first_from(self, slots: Ints) -> Ints:
        """Sorting them first is quicker than a binary search for each."""
        return order.find(self.slots, slots, order.sort(slots))[0]

    def at(self, places: Ints) -> Entries:
        return self.entries.take(self.slots[places] & _RANK)

    def open_entries(self) -> tuple[Keys, Entries]:
        """In the order of their keys, and then of their times."""
        if not self.closed:
            return self.keys, self.entries.take(self.slots & _RANK)
        places = np.flatnonzero(self.slots & _RANK >= self.closed)
        return self.keys.take(places), self.at(places)


Index = Sequence[Segment]  # the later a segment, the higher its serial numbers


def closed_below(index: Index, time: float) -> tuple[Index, Entries]:
    """Without the records that are earlier than this, and those records."""
    left, gone = [], []
    for segment in index:
        times = segment.entries.times
        count = len(times) if time > times[-1] else max(int(times.searchsorted(max(time, times[0]))), segment.closed)
        gone.append(segment.entries.take(slice(segment.closed, count)))
        left += [replace(segment, closed=count)] if count < len(times) else []
    return left, Entries.concat(gone)


def merged(segments: Index) -> Segment | None:
    keys, parts = zip(*(segment.open_entries() for segment in segments), strict=True)
    entries = Entries.concat(parts)
    by_serial = order.sort(entries.serials)
    return Segment.of(keys[0].joined(keys).take(by_serial), entries.take(by_serial))


def with_few_segments(index: Index) -> Index:
    """A search goes through each, so neighbours are merged, the smallest first."""
    segments = list(index)
    while sum(2 * len(each) < _LARGEST_MERGE for each in segments) > _MOST_SEGMENTS:
        place = min(range(len(segments) - 1), key=lambda at: len(segments[at]) + len(segments[at + 1]))
        segments[place : place + 2] = filter(None, [merged(segments[place : place + 2])])
    return segments
