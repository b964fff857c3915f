"""Keys as an array, and the byte encoding that makes any key comparable with any other.

A batch's keys are int64 when they can be, as one integer or a few small ones are, and else byte strings that sort as
the keys do. Such a key is the encodings of its parts, end to end.
No part's encoding begins another's, so zero bytes at a key's end change no comparison:

    null      00 if nulls come first, else 05
    number    03, then floor(value * 10^18) + 2^127 as 16 big-endian bytes,
              then 01 if that is exact, else 02 and the exact value (see `number_bytes`)
    text      04 (02 descending), then UTF-8 with 00 and 01 escaped, then 00; inverted if descending

A descending number is negated first. Batches of one run may differ in representation, as when a
null or a fraction turns up among integers, and are widened when they meet.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from streammerge.kernel import order
from streammerge.kernel.binding import Ints, Mask, NDArray
from streammerge.kernel.texts import Texts, joined
from streammerge.kernel.values import encode_integers
from streammerge.records.keys.keys import Keys
from streammerge.records.rows.rows import Indices
from streammerge.structs import dataclass

_SCALE = 18
_BIAS = 1 << 127
_INVERTED = bytes(range(255, -1, -1))


@dataclass(eq=False, slots=True)
class ArrayKeys(Keys):
    values: Ints | Texts
    counting: bool = False  # these are sequence numbers: always int64, and `at` gives an int
    parts: int = 1  # of each int64, which are small integers with an equal share of its bits

    @staticmethod
    def packed(parts: Sequence[Ints]) -> "ArrayKeys | None":
        """Of a key of several integers, if they are small enough."""
        half, values = 1 << 63 // len(parts) >> 1, np.zeros(len(parts[0]), np.int64)
        for part in parts:
            if part.min(initial=0) < -half or part.max(initial=0) >= half:
                return None
            values *= 2 * half
            values += part + half
        return ArrayKeys(values, parts=len(parts))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    @property
    def work(self) -> int:
        return 8 * len(self)

    def joined(self, parts: Sequence["ArrayKeys"]) -> "ArrayKeys":
        whole = ArrayKeys.end_to_end(parts)
        return ArrayKeys(whole.values.compact()) if isinstance(whole.values, Texts) else whole

    @staticmethod
    def end_to_end(parts: Sequence["ArrayKeys"]) -> "ArrayKeys":
        """As `joined`, but texts stay where they are, and keep their neighbours alive."""
        integers = [part.values for part in parts if not isinstance(part.values, Texts)]
        if len(integers) == len(parts):
            return ArrayKeys(np.concatenate(integers), parts[0].counting, max(part.parts for part in parts))
        return ArrayKeys(Texts.concat([part.widened() for part in parts]))

    def widened(self) -> Texts:
        if isinstance(self.values, Texts):
            return self.values
        return (
            encode_integers(self.values)
            if self.parts == 1
            else joined(*map(encode_integers, self._unpacked(self.values)))
        )

    def followed_by(self, others: "ArrayKeys") -> "ArrayKeys":
        """Each of these, which have one part, with the key beside it as its further parts."""
        a, b = self.values, others.values
        packed = None if isinstance(a, Texts) or isinstance(b, Texts) or others.parts > 1 else ArrayKeys.packed([a, b])
        return ArrayKeys(joined(self.widened(), others.widened())) if packed is None else packed

    def hashes(self, salt: int = 0) -> NDArray[np.uint64]:
        """Equal keys have one hash, however they are held."""
        return order.hashes(self.widened(), salt)

    def _unpacked(self, values: Any) -> list[Any]:
        bits = 63 // self.parts
        return [(values >> bits * place) % (1 << bits) - (1 << bits >> 1) for place in reversed(range(self.parts))]

    def slice(self, start: int, stop: int) -> "ArrayKeys":
        values = self.values
        values = values.slice(start, stop) if isinstance(values, Texts) else values[start:stop]
        return ArrayKeys(values, self.counting, self.parts)

    def take(self, indices: Indices) -> "ArrayKeys":
        return ArrayKeys(self.values.take(np.asarray(indices, np.int64)), self.counting, self.parts)

    def at(self, index: int) -> int | bytes:
        if isinstance(self.values, Texts):
            return (self.values[index] or b"").rstrip(b"\0")
        key: int = self.values.item(index)
        if self.counting:
            return key
        parts = [key] if self.parts == 1 else self._unpacked(key)
        return b"".join(b"\x03%b\x01" % (part * 10**_SCALE + _BIAS).to_bytes(16) for part in parts)

    def count_below(self, key: int | bytes, *, inclusive: bool = False) -> int:
        if isinstance(self.values, Texts) or self.parts > 1:
            return Keys.count_below(self, key, inclusive=inclusive)
        if isinstance(key, bytes):
            whole, fraction = divmod(int.from_bytes(key[1:17]) - _BIAS, 10**_SCALE)
            if key[:1] != b"\x03" or key[17:] != b"\x01" or fraction or abs(whole) >= 1 << 63:
                return Keys.count_below(self, key, inclusive=inclusive)
            key = whole
        if key >= 1 << 63:  # which numpy would compare as a float
            return len(self)
        return int(self.values.searchsorted(key, "right" if inclusive else "left"))

    def order(self) -> Ints:
        return order.sort(self.values)

    def first_disorder(self) -> int | None:
        values = self.values
        drops = order.steps(values) > 0 if isinstance(values, Texts) else values[1:] < values[:-1]
        return int(drops.argmax()) + 1 if drops.any() else None

    def highest_so_far(self) -> Ints:
        ranks = self.ranks() if isinstance(self.values, Texts) else self.values
        leading = ranks == np.maximum.accumulate(ranks)
        return np.maximum.accumulate(np.where(leading, np.arange(len(self)), 0))

    def behind(self) -> list[int]:
        indices: list[int] = np.flatnonzero(self.highest_so_far() != np.arange(len(self))).tolist()
        return indices

    def starts(self) -> Ints:
        values = self.values
        changes: Mask = order.steps(values) != 0 if isinstance(values, Texts) else values[1:] != values[:-1]
        return np.arange(len(self)) if changes.all() else np.flatnonzero(np.append(True, changes))

    def counted_from(self, first: int) -> int:
        assert not isinstance(self.values, Texts)
        off = self.values - np.arange(len(self)) != first
        return int(off.argmax()) if off.any() else len(self)


@dataclass
class ArrayFinder:
    """Looks keys up among sorted ones."""

    known: ArrayKeys
    _widened: Texts | None = None

    def __call__(self, wanted: Keys) -> tuple[Ints, Ints]:
        assert isinstance(wanted, ArrayKeys)
        sorting = None if wanted.first_disorder() is None else wanted.order()
        if not (isinstance(self.known.values, Texts) or isinstance(wanted.values, Texts)):
            return order.find(self.known.values, wanted.values, sorting)
        if self._widened is None:
            self._widened = self.known.widened()
        return order.find(self._widened, wanted.widened(), sorting)


class HashFinder:
    """Looks keys up among others that are in any order."""

    def __init__(self, known: ArrayKeys) -> None:
        self._known, self._tables = known, dict[bool, order.Hashed]()
        self.firsts = self._table(known).firsts  # for each, the place of the first that equals it

    def look_up(self, wanted: ArrayKeys) -> Ints:
        """For each, the place of the first that equals it, or -1."""
        return self._table(wanted).look_up(wanted.values if self._are_integers(wanted) else wanted.widened())

    def _are_integers(self, wanted: ArrayKeys) -> bool:
        return not (isinstance(self._known.values, Texts) or isinstance(wanted.values, Texts))

    def _table(self, wanted: ArrayKeys) -> order.Hashed:
        if (are_integers := self._are_integers(wanted)) not in self._tables:
            self._tables[are_integers] = order.Hashed(self._known.values if are_integers else self._known.widened())
        return self._tables[are_integers]


def number_bytes(number: Decimal) -> bytes:
    """The encoding of any finite number."""
    if not number:
        return b"\x03%b\x01" % _BIAS.to_bytes(16)
    negative, magnitude = number.is_signed(), number.adjusted() + 1  # the value is 0.digits * 10^magnitude
    digits = format(number.copy_abs(), "e").partition("e")[0].replace(".", "").rstrip("0")
    kept = magnitude + _SCALE
    if kept > 38:
        exact, floor = False, -_BIAS if negative else _BIAS - 1
    else:
        exact, floor = len(digits) <= kept, int(digits[: max(kept, 0)].ljust(kept, "0") or 0)
        floor = -floor - (not exact) if negative else floor
    head = b"\x03" + (floor + _BIAS).to_bytes(16)
    if exact:
        return head + b"\x01"
    tail = (magnitude + (1 << 63)).to_bytes(8) + digits.encode() + b"\x01"
    return head + b"\x02" + (tail.translate(_INVERTED) if negative else tail)


def number_of(key: bytes) -> Decimal:
    """The inverse of `number_bytes`."""
    floor = int.from_bytes(key[1:17]) - _BIAS
    if key[17] == 1:
        return Decimal(f"{floor}e-{_SCALE}")
    tail = key[18:].translate(_INVERTED) if floor < 0 else key[18:]
    return Decimal(f"{'-' * (floor < 0)}0.{tail[8:-1].decode()}e{int.from_bytes(tail[:8]) - (1 << 63)}")
