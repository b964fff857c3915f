"""The counts of a sequence that has one for each value of a field."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from streammerge.errors import UsageError
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.keys import entries
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.keys import Keys, ListKeys
from streammerge.records.keys.matching import TwoKeys
from streammerge.runtime.keyed.store import KeyedStore
from streammerge.runtime.run import Run

UNDO = "Undo the change, or give the job a new state."
_FOR_A_VALUE = 200  # bytes


class NextNumbers:
    """The next number of each value. Those in use are in `next`, and all are in a keyed store once they are saved."""

    def __init__(self, run: Run, *, are_objects: bool) -> None:
        self.next: dict[Any, int] = {}
        self._run, self._are_objects = run, are_objects
        self._store = KeyedStore(run, run.budget.keyed_memory // 2)
        self._changed: set[Any] = set()
        self._only_stored = 0  # how many values are not in `next`

    def __len__(self) -> int:
        return len(self.next) + self._only_stored

    def note(self, values: Iterable[Any]) -> None:
        """The counts of these may have changed."""
        self._changed.update(values)

    def fetch(self, values: Iterable[Any]) -> None:
        """See that `next` has the counts of these, if they have any. This blocks."""
        self._take(self._stored(values))

    async def make_ready(self, values: Iterable[Any], in_use: Collection[Any]) -> None:
        """As `fetch`. To make room, `next` may lose the counts that are not `in_use`."""
        if (len(self.next) - len(in_use)) * _FOR_A_VALUE > self._run.budget.keyed_memory:
            self._save()
            kept = {value: self.next[value] for value in in_use if value in self.next}
            self.next, self._only_stored = kept, len(self) - len(kept)
        await self._store.tidy()
        if self._only_stored:
            self._take(await self._run.compute(partial(self._stored, values), self._store.work))

    def _stored(self, values: Iterable[Any]) -> dict[Any, int]:
        if not (wanted := list(set(values).difference(self.next))):
            return {}
        places, found = self._store.look_up(self._keys(wanted))
        numbers = entries.state_in(found)["next"].tolist() if found else []
        return dict(zip(map(wanted.__getitem__, places.tolist()), numbers, strict=True))

    def _take(self, stored: Mapping[Any, int]) -> None:
        self.next.update(stored)
        self._only_stored -= len(stored)

    def _keys(self, values: list[Any]) -> Keys:
        return ListKeys(values) if self._are_objects else ArrayKeys(Texts.of(values))

    def _save(self) -> None:
        values, self._changed = [value for value in self._changed if value in self.next], set()
        self._store.add(entries.entries(self._keys(values), {"next": np.array([self.next[v] for v in values])}))

    def move(self, moves: Mapping[Any, Any]) -> None:
        """Keep the counts of some values under other keys. This blocks."""
        every: dict[Any, int] = {}
        for some in self._store.take_all():
            every.update(zip(values_of(entries.keys_in(some)), entries.state_in(some)["next"].tolist(), strict=True))
        moved = {moves.get(value, value): number for value, number in every.items()}
        if len(moved) < len(every):
            raise UsageError(say("the new type of {--per} makes one value of two that each have a count."), UNDO)
        self.next, self._changed, self._only_stored = moved, set(moved), 0

    def snapshot(self) -> dict[str, Any]:
        self._save()
        return {"values": len(self), "store": self._store.snapshot()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._store.restore(saved["store"])
        self._only_stored = saved["values"]


def keys_in(batch: Batch) -> tuple[Keys, Keys]:
    """The numbers, and the values that they are counted for."""
    assert isinstance(batch.keys, TwoKeys)
    return batch.keys.ordering, batch.keys.matching


def values_of(keys: Keys, *, as_numbers: bool = False) -> list[Any]:
    if isinstance(keys, ListKeys):
        return keys.values
    assert isinstance(keys, ArrayKeys)
    return list(keys.values.tolist()) if as_numbers and not isinstance(keys.values, Texts) else keys.widened().to_list()
