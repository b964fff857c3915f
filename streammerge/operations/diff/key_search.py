"""Looking for the key of a diff that has none: fields that are unique on both sides, and pair the most records."""

import threading
from collections.abc import Mapping
from itertools import combinations, islice

import numpy as np

from streammerge.kernel import order
from streammerge.kernel.binding import NDArray
from streammerge.kernel.texts import Texts

Fields = tuple[str, ...]
Hashes = NDArray[np.uint64]

_SAMPLE, _FIELDS_TRIED, _MOST_PARTS = 2000, 24, 3
_MOST_COMPOSITE = 4  # keys of each number of fields
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class KeySearch:
    """The first records show which keys may do. For each of those it keeps a hash of every record.

    Past its `room` it keeps only the hashes that are below a bound, which are of the same keys on both sides.
    """

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, threading.Lock()
        self._hashes: dict[Fields, list[list[Hashes]]] | None = None  # for each side
        self._bound = 2**64 - 1

    def see(self, side: int, identities: Mapping[str, Texts]) -> None:
        """Of each field of some records. This blocks."""
        with self._lock:
            if self._hashes is None:
                self._hashes = {key: [[], []] for key in _unique_keys(identities)}
            keys = list(self._hashes)
        of_fields = {name: order.hashes(identities[name]) for key in keys for name in key}
        found = {key: _hashes_of(key, of_fields) for key in keys if not any(identities[n].is_null().any() for n in key)}
        with self._lock:
            self._hashes = {key: sides for key, sides in self._hashes.items() if key in found}
            for key, sides in self._hashes.items():
                sides[side].append(found[key][found[key] <= self._bound])
            every = [own for sides in self._hashes.values() for own in sides]
            if sum(each.nbytes for own in every for each in own) > self._room:
                self._bound //= 2
                for own in every:
                    own[:] = [each[each <= self._bound] for each in own]

    def best(self) -> Fields | None:
        """This blocks."""
        pairs = {}
        for key, sides in (self._hashes or {}).items():
            old, new = (np.concatenate([np.empty(0, np.uint64), *own]) for own in sides)
            if _are_unique(old) and _are_unique(new):
                pairs[key] = len(np.intersect1d(old, new, assume_unique=True))
        return max(filter(pairs.get, pairs), key=pairs.__getitem__, default=None)


def _unique_keys(identities: Mapping[str, Texts]) -> list[Fields]:
    """Those of fewest fields first. None has another in it."""
    sample = {name: own.slice(0, min(len(own), _SAMPLE)) for name, own in islice(identities.items(), _FIELDS_TRIED)}
    hashes = {name: order.hashes(own) for name, own in sample.items() if not own.is_null().any()}
    found: list[Fields] = []
    for size in range(1, _MOST_PARTS + 1):
        untried = (key for key in combinations(hashes, size) if not any(set(each) <= set(key) for each in found))
        unique = (key for key in untried if _are_unique(_hashes_of(key, hashes)))
        found += list(islice(unique, _MOST_COMPOSITE if size > 1 else None))
    return found


def _hashes_of(key: Fields, of_fields: Mapping[str, Hashes]) -> Hashes:
    hashes = of_fields[key[0]]
    for name in key[1:]:
        hashes = hashes * _MIXER + of_fields[name]
    return hashes


def _are_unique(hashes: Hashes) -> bool:
    ordered = np.sort(hashes)
    return bool((ordered[1:] != ordered[:-1]).all())
