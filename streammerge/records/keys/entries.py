"""Entries: keys that each have a little state, and perhaps a record. They are batches, so they spill as those do."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from streammerge.kernel.binding import Ints, NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys, HashFinder
from streammerge.records.keys.keys import AccompaniedKeys, Keys
from streammerge.records.origin import InputId, Span
from streammerge.records.rows.rows import Indices
from streammerge.records.rows.table_rows import TableRows
from streammerge.structs import dataclass

# By name, a value for each entry. An array of objects has integers that do not fit 64 bits.
KeyState: TypeAlias = Mapping[str, NDArray[Any]]
_NOWHERE = InputId(0, "")


@dataclass(eq=False, slots=True)
class KeysWithState(AccompaniedKeys):
    ordering: Keys
    state: KeyState

    @property
    def nbytes(self) -> int:
        sizes = (values.nbytes * (6 if values.dtype == object else 1) for values in self.state.values())
        return self.ordering.nbytes + sum(sizes)

    def joined(self, parts: Sequence["KeysWithState"]) -> "KeysWithState":
        state = {name: np.concatenate([part.state[name] for part in parts]) for name in self.state}
        return KeysWithState(self.ordering.joined([part.ordering for part in parts]), state)

    def slice(self, start: int, stop: int) -> "KeysWithState":
        state = {name: values[start:stop] for name, values in self.state.items()}
        return KeysWithState(self.ordering.slice(start, stop), state)

    def take(self, indices: Indices) -> "KeysWithState":
        state = {name: values.take(np.asarray(indices, np.int64)) for name, values in self.state.items()}
        return KeysWithState(self.ordering.take(indices), state)


def entries(keys: Keys, state: KeyState, records: Batch | None = None) -> Batch:
    if records is None:
        records = Batch(TableRows({}, len(keys)), Span(_NOWHERE, range(len(keys))))
    return records.with_keys(KeysWithState(keys, state))


def keys_in(entries: Batch) -> Keys:
    return cast(KeysWithState, entries.keys).ordering


def state_in(entries: Batch) -> KeyState:
    return cast(KeysWithState, entries.keys).state


class Groups(NamedTuple):
    """Which of some keys are equal. Groups are numbered in the order in which they turn up."""

    numbers: Ints  # for each key
    firsts: Ints  # for each group, the place of its first key

    @staticmethod
    def of(keys: Keys) -> "Groups":
        if isinstance(keys, ArrayKeys):
            firsts_of_each = _firsts_of_each(keys)
        else:
            _, firsts, ranks = np.unique(keys.ranks(), return_index=True, return_inverse=True)
            firsts_of_each = firsts[ranks]
        is_first = firsts_of_each == np.arange(len(keys))
        return Groups((np.cumsum(is_first) - 1).take(firsts_of_each), np.flatnonzero(is_first))

    @property
    def size(self) -> int:
        return len(self.firsts)

    @property
    def lasts(self) -> Ints:
        lasts = self.firsts.copy()
        np.maximum.at(lasts, self.numbers, np.arange(len(self.numbers)))
        return lasts


def _firsts_of_each(keys: ArrayKeys) -> Ints:
    """Integers that lie close together are their own places in a table, which is several times quicker than hashing."""
    values = keys.values
    if isinstance(values, Texts) or not len(values) or int(values.max()) - int(values.min()) > 2 * len(values):
        return HashFinder(keys).firsts
    places = values - values.min()
    np.minimum.at(firsts := np.full(places.max() + 1, len(values)), places, np.arange(len(values)))
    found: Ints = firsts.take(places)
    return found


def newest(entries: Batch) -> Batch:
    """Each key's last entry."""
    groups = Groups.of(keys_in(entries))
    return entries if groups.size == len(entries) else entries.take(groups.lasts)
