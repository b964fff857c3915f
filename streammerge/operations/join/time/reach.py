"""Where an as-of join looks for a record's partner."""

import math
from typing import NamedTuple

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.join.time.index import Entries, Index
from streammerge.options.ranges import Range
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.time_keys import Times, are_void


class Reach(NamedTuple):
    """B's time less A's, in nanoseconds, ends included."""

    low: float
    high: float
    looks_back: bool
    looks_ahead: bool

    @staticmethod
    def of(direction: str, within: Range | None) -> "Reach":
        low, high = within or (-math.inf, math.inf)
        looks_back, looks_ahead = direction != "forward" and low <= 0, direction != "backward" and high >= 0
        return Reach(low if looks_back else max(low, 0), high if looks_ahead else min(high, 0), looks_back, looks_ahead)

    @property
    def turn(self) -> int:
        """The place in it that is nearest to A's time. It looks back from there, or ahead."""
        return int(min(max(self.low, 0), self.high))

    def partners(self, index: Index, keys: Keys, times: Times) -> Entries:
        """For each of some records of A. The serial number is ABSENT where it has none."""
        before = _nearest(index, keys, times, self.low, self.turn, ahead=False) if self.looks_back else None
        after = _nearest(index, keys, times, self.turn, self.high, ahead=True) if self.looks_ahead else None
        if before is None or after is None:
            return after or before or Entries.concat([])
        is_nearer = (after.serials != ABSENT) & (
            (before.serials == ABSENT) | (after.times - times < times - before.times)
        )
        return Entries(*(np.where(is_nearer, *pair) for pair in zip(after, before, strict=True)))


def _nearest(index: Index, keys: Keys, times: Times, low: float, high: float, *, ahead: bool) -> Entries:
    """The first in the range if it looks `ahead`, and else the last.

    A later segment has later records, but for one that came late.
    """
    serials, found = np.full(len(keys), ABSENT), np.zeros(len(keys), np.int64)
    waiting: Ints = np.flatnonzero(~are_void(keys))
    for segment in index if ahead else reversed(index):
        own = segment.entries.times
        may_improve = found[waiting] > own[0] if ahead else found[waiting] < own[-1]
        if not len(asked := waiting[(serials[waiting] == ABSENT) | may_improve]):
            continue
        lows, highs = (None if math.isinf(end) else times[asked] + end for end in (low, high))
        hits, starts, stops = segment.between(keys if len(asked) == len(keys) else keys.take(asked), lows, highs)
        met, places = segment.at(starts if ahead else stops - 1), asked[hits]
        better = (serials[places] == ABSENT) | (met.times < found[places] if ahead else met.times > found[places])
        found = found.astype(np.result_type(found, met.times), copy=False)
        serials[places[better]], found[places[better]] = met.serials[better], met.times[better]
    return Entries(found, serials)
