"""The binding of `order.c`. Texts are compared as if they went on with zero bytes for ever."""

from typing import TypeVar

import numpy as np

from streammerge.kernel.binding import Ints, Mask, NDArray, call
from streammerge.kernel.texts import SEED, Texts

Values = TypeVar("Values", Ints, Texts)


def _either(keys: Ints | Texts) -> tuple[Ints | None, Ints | None]:
    return (None, keys.spans) if isinstance(keys, Texts) else (np.ascontiguousarray(keys, np.int64), None)


def sort(keys: Ints | Texts) -> Ints:
    """The indices that sort the keys, with ties in their present order."""
    order, room = np.empty(len(keys), np.int64), np.empty(4 * len(keys), np.int64)
    call("sort_keys", len(keys), *_either(keys), len(keys), room, order)
    return order


def steps(keys: Texts) -> NDArray[np.int8]:
    """For each key but the last, -1, 0 or 1 as it is below, equal to or above the next."""
    found = np.empty(max(len(keys) - 1, 0), np.int8)
    call("compare_neighbours", len(keys), keys.spans, len(keys), found)
    return found


def find(known: Values, wanted: Values, order: Ints | None) -> tuple[Ints, Ints]:
    """For each wanted key, the start and the stop of the run of equal ones among the known keys, which are sorted.

    `order` is what `sort` gives for the wanted keys, or None if they are in order.
    """
    starts, stops = np.empty(len(wanted), np.int64), np.empty(len(wanted), np.int64)
    call("find_keys", len(wanted), *_either(known), len(known), *_either(wanted), order, len(wanted), starts, stops)
    return starts, stops


def pair(a: Values, b: Values) -> tuple[Ints, Ints]:
    """Merge sorted keys, so that the nth of a key on one side stands beside the nth on the other.

    Gives each side's indices in that order, with -1 beside a key that has no partner.
    """
    of_a, of_b = np.empty((2, len(a) + len(b)), np.int64)
    count = call("pair_keys", len(of_a), *_either(a), len(a), *_either(b), len(b), of_a, of_b)
    return of_a[:count], of_b[:count]


def pass_apart(groups: Ints, times: Ints, floors: Ints, within: int, lasts: Ints) -> Mask:
    """Which records are further than `within` from the last of their group that was, or find that below their floor.

    `lasts` has that time for each group, and is changed.
    """
    assert len(groups) == len(times) == len(floors) and 0 <= groups.min(initial=0) <= groups.max(initial=0) < len(lasts)
    given, passes = map(np.ascontiguousarray, (groups, times, floors)), np.empty(len(groups), np.bool_)
    call("pass_apart", len(groups), *given, len(groups), within, lasts, passes)
    return passes


def hashes(keys: Texts, salt: int = 0) -> NDArray[np.uint64]:
    """They hold for this process alone. Those under another `salt` have nothing to do with them."""
    found = np.empty(len(keys), np.uint64)
    call("hash_texts", len(keys), keys.spans, len(keys), SEED + (salt << 32), found)
    return found


class Hashed:
    """Keys in a hash table."""

    def __init__(self, keys: Ints | Texts) -> None:
        self._known = keys if isinstance(keys, Texts) else None
        self._slots = np.zeros((1 << (len(keys) * 3 // 2).bit_length(), 2), np.int64)
        self.firsts = np.empty(len(keys), np.int64)  # for each key, the index of the first that equals it
        call("hash_keys", len(keys), self._slots, len(self._slots), SEED, *_either(keys), len(keys), self.firsts)

    def look_up(self, wanted: Ints | Texts) -> Ints:
        """For each, the index of the first key that equals it, or -1. They must be integers if the keys are."""
        assert isinstance(wanted, Texts) == (self._known is not None)
        known, firsts = None if self._known is None else self._known.spans, np.empty(len(wanted), np.int64)
        call(
            "look_up_keys",
            len(wanted),
            self._slots,
            len(self._slots),
            SEED,
            known,
            *_either(wanted),
            len(wanted),
            firsts,
        )
        return firsts
