"""Telling which records of a batch are repeats. All of this blocks, and changes no store."""

from typing import NamedTuple

import numpy as np

from streammerge.kernel import order
from streammerge.kernel.binding import Ints, Mask
from streammerge.records.batch import Batch
from streammerge.records.keys.entries import Groups, entries, state_in
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.time_keys import Times, as_times
from streammerge.runtime.keyed.store import KeyedStore

_NEVER = int(np.iinfo(np.int64).min)  # the time of a key that has not been seen
NO_FLOOR = _NEVER + 1
_LARGEST = int(np.iinfo(np.int64).max)


class Verdict(NamedTuple):
    passed: Ints  # the places of the records that are no repeats, in any order
    entries: Batch  # for the store


def first_of_each(store: KeyedStore, keys: Keys) -> Verdict:
    firsts = store.unseen(keys)
    return Verdict(firsts, entries(keys.take(firsts), {}).compact())


def apart_in_time(store: KeyedStore, keys: Keys, times: Times, within: int, floors: Times) -> Verdict:
    """For each record, a key is forgotten if its last passed record is before the floor."""
    groups = Groups.of(keys)
    places, known = store.look_up(distinct := keys.take(groups.firsts))
    before = state_in(known)["time"] if known else np.empty(0, np.int64)
    if object in (times.dtype, before.dtype, floors.dtype) or within > _LARGEST:
        passes, lasts = _one_by_one(groups, times, floors, within, dict(zip(places, before.tolist(), strict=True)))
    else:
        lasts = np.full(groups.size, _NEVER)
        lasts[places] = before
        passes = order.pass_apart(groups.numbers, times, floors, within, lasts)
    changed = np.flatnonzero(np.bincount(groups.numbers[passes]))
    # An entry has to last as long as an earlier one of its key, whose time may be later, or that would count again.
    earlier = state_in(known)["latest"] if known else before
    latest = lasts.astype(np.result_type(lasts, earlier))
    latest[places] = np.maximum(latest[places], earlier)
    state = {"time": lasts[changed], "latest": latest[changed]}
    return Verdict(np.flatnonzero(passes), entries(distinct.take(changed), state).compact())


def _one_by_one(groups: Groups, times: Times, floors: Times, within: int, lasts: dict[int, int]) -> tuple[Mask, Times]:
    """As the kernel does it, for times that do not fit 64 bits."""
    passes = np.zeros(len(times), np.bool_)
    for index, (group, time, floor) in enumerate(np.array([groups.numbers, times, floors], object).T.tolist()):
        last = lasts.get(group)
        if last is None or (floor != NO_FLOOR and last < floor) or abs(time - last) > within:
            passes[index], lasts[group] = True, time
    return passes, as_times([lasts[group] for group in range(groups.size)])
