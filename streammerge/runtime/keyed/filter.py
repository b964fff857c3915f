"""A Bloom filter of keys, which spares a read of the disk for nearly every key that is not there."""

import numpy as np

from streammerge.kernel.binding import Ints, NDArray

Hashes = NDArray[np.uint64]

_PROBES = 2  # words for each key, which each have four of its bits
_STIR = 0x9E3779B97F4A7C15


class KeyFilter:
    def __init__(self, size: int) -> None:
        """With two bytes of `size` for each key, about one in a thousand others passes."""
        self._words = np.zeros(size // 8 + 1, np.uint64)

    def add(self, hashes: Hashes) -> None:
        for _ in range(_PROBES):
            np.bitwise_or.at(self._words, *self._bits(hashes))
            hashes = hashes * np.uint64(_STIR)

    def passing(self, hashes: Hashes) -> Ints:
        """The places of those that may have been added."""
        places = np.arange(len(hashes))
        for _ in range(_PROBES):
            words, bits = self._bits(hashes)
            passes = self._words[words] & bits == bits
            places, hashes = places[passes], hashes[passes] * np.uint64(_STIR)
        return places

    def _bits(self, hashes: Hashes) -> tuple[Ints, Hashes]:
        words = ((hashes >> 32) * len(self._words) >> 32).astype(np.int64)
        return words, np.bitwise_or.reduce([np.uint64(1) << (hashes >> shift & 63) for shift in (0, 6, 12, 18)])
