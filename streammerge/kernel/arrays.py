"""The binding of `arrays.c`. An array is anything that lays its values out as Arrow does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from streammerge.kernel.binding import Bytes, Ints, Mask, NDArray, address, call
from streammerge.kernel.texts import Texts, new_spans, written

CHUNK_SHIFT = 32  # a pick has a chunk's number above so many bits of a place in that chunk
VIEW = 16  # bytes


class Buffers:
    """One column's buffers in each of several chunks. Its values are bits, of a fixed width, or texts."""

    def __init__(self, table: Ints, owners: tuple[Bytes, ...]) -> None:
        self._table, self._owners = table, owners
        self._has_nulls = any(table[:, 0].tolist())

    @staticmethod
    def of(array: Any, *more: Any) -> Buffers:
        """Of one chunk. The indices of a dictionary have one `more` buffer, which `codes` looks them up in."""
        buffers = [*array.buffers(), *more]
        places = [(0, 0) if each is None else (each.address, each.size) for each in buffers]
        data = np.array(places[2:], np.int64)
        validity = places[0][0] if array.null_count else 0
        row = [validity, places[1][0], address(data), len(data), array.offset, len(array)]
        holder = np.array([*buffers, data, None], object)  # one owner, however many buffers there are
        return Buffers(np.array([row], np.int64), (holder,))

    @staticmethod
    def concat(parts: Sequence[Buffers]) -> Buffers:
        if len(parts) == 1:
            return parts[0]
        holder = np.array([*parts, None], object)
        return Buffers(np.concatenate([part._table for part in parts]), (holder,))

    def values(self, picks: Ints, width: int) -> Bytes:
        self._pick("pick_values", picks, width, found := np.empty(len(picks) * width, np.uint8))
        return found

    def codes(self, picks: Ints, width: int) -> NDArray[np.int32]:
        self._pick("pick_codes", picks, width, found := np.empty(len(picks), np.int32))
        return found

    def booleans(self, picks: Ints) -> Mask:
        self._pick("pick_bits", picks, True, found := np.empty(len(picks), np.bool_))
        return found

    def validity(self, picks: Ints) -> Mask | None:
        """None if no chunk has a null."""
        if not self._has_nulls:
            return None
        self._pick("pick_bits", picks, False, found := np.empty(len(picks), np.bool_))
        return found

    def texts(self, picks: Ints, width: int) -> Texts:
        """`width` is that of an offset, or `VIEW`."""
        self._pick("pick_texts", picks, width, spans := new_spans(len(picks)))
        return Texts(spans, self._owners)

    def _pick(self, name: str, picks: Ints, option: int, out: NDArray[Any]) -> None:
        if (
            call(name, len(picks), self._table, len(self._table), np.ascontiguousarray(picks), len(picks), option, out)
            < 0
        ):
            raise ValueError("an array points outside its buffers")


def spelt_numbers(values: Ints, scale: int = 0, keep: int = 0) -> Texts:
    """Of integers, or of pairs of words, that count in units of `scale` decimals. At least `keep` are shown."""
    guess = (12 + keep) * len(values)
    return written("spell_numbers", values, values.ndim, scale, keep, guess=guess, whole=True)


def spelt_days(days: Ints) -> Texts:
    """Of days since 1970. One that is not in the years 1 to 9999 becomes null."""
    return written("spell_days", days, guess=10 * len(days))
