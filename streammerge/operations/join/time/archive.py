"""The records of B that an as-of join keeps for ever, when they are too many for its index."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streammerge.errors import UsageError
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
        state = state_in(found)
        return found.with_keys(TwoKeys(as_keys(state["time"]), keys_in(found))).compact(), state["paired"]

    def snapshot(self) -> dict[str, Any]:
        return {"store": self.store.snapshot(), "unpaired": self.unpaired}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.store.restore(saved["store"])
        self.unpaired = saved["unpaired"]
        if len(self.store) and self._side.input.rekeys:
            raise UsageError(
                "the join has put records on disk under their keys, and the way in which those are read has changed.",
                "Undo the change, or give the job a new state.",
            )
