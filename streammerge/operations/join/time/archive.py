"""The records of B that an as-of join keeps for ever, when they are too many for its index."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streammerge.kernel.binding import Mask
from streammerge.operations.join.time.side import Side
from streammerge.records.batch import Batch
from streammerge.records.keys.entries import Groups, entries, keys_in, state_in
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.matching import TwoKeys
from streammerge.records.keys.time_keys import as_keys, keys_of, times_of
from streammerge.runtime.keyed.store import KeyedStore


class Archive:
    """It has the last record of some keys. That comes back to the side before a record of its key is taken.

    So an entry counts only while the side has no record of its key, and has not passed its time.
    """

    def __init__(self, side: Side) -> None:
        run = side.input.run
        self.store = KeyedStore(run, run.budget.keyed_memory)
        self.unpaired = 0  # of its records
        self._side = side

    def add(self, records: Batch, are_paired: Mask) -> None:
        self.store.add(entries(keys_of(records), {"time": times_of(records), "paired": are_paired}, records))
        self.unpaired += int(np.count_nonzero(~are_paired))

    def recall(self, keys: Keys, since: float) -> tuple[Batch, Mask] | None:
        """The records of these keys that are no earlier than `since`, and which have paired. This blocks."""
        keys = keys.take(Groups.of(keys).firsts)
        places, found = self.store.look_up(keys)
        if not found:
            return None
        is_wanted = state_in(found)["time"] >= since
        for segment in self._side.index:
            starts, stops = segment.find(keys.take(places))
            is_wanted &= starts == stops
        if not (found := found.take(np.flatnonzero(is_wanted))):
            return None
        return _as_records(found).compact(), state_in(found)["paired"]

    def snapshot(self) -> dict[str, Any]:
        return {"store": self.store.snapshot(), "unpaired": self.unpaired}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.store.restore(saved["store"])
        self.unpaired = saved["unpaired"]
        for some in self.store.take_all() if self._side.input.rekeys else ():
            self._give_back(_as_records(some))

    def _give_back(self, records: Batch) -> None:
        """Under new keys, to be weeded again. Those that have not paired are counted as if they never will."""
        side = self._side
        records = records.with_keys(side.keys_anew(records))
        is_wanted = np.ones(len(records), np.bool_)
        for segment in side.index:
            is_wanted[segment.between(keys_of(records), times_of(records), None)[0]] = False
        side.take_back(records.take(np.flatnonzero(is_wanted)), is_wanted[is_wanted])


def _as_records(entries: Batch) -> Batch:
    return entries.with_keys(TwoKeys(as_keys(state_in(entries)["time"]), keys_in(entries)))
