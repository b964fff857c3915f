"""Many strings of bytes, each as an address and a size."""

from __future__ import annotations

import ctypes
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from streammerge.kernel.binding import Bytes, Ints, Mask, address, as_bytes, call

T = TypeVar("T")
SEED = random.getrandbits(62)  # so that no sender can choose names that collide


class Texts:
    """A column of values, or a run of lines. Each is a span of some buffer, or is null.

    Picking, cutting and concatenating texts rearranges only their spans, so a record's bytes stay in the block that
    they were read in until `joined` gathers the output. Texts never change.

    This is safe because a span is only ever made inside one of the `owners`, or in a buffer that one of those holds,
    and afterwards only shrinks. No code outside this package touches a span.
    """

    __slots__ = ("_known", "_start", "owners", "spans")

    def __init__(self, spans: Ints, owners: tuple[Bytes, ...], start: int | None = None) -> None:
        self.spans = spans  # [text, address or size]; a null has the address 0
        self.owners = owners
        self._start = start  # the address of the first owner, if the texts lie end to end in it and none is null
        self._known: dict[Callable[[Texts], Any], Any] = {}

    @staticmethod
    def between(data: Any, offsets: Ints) -> Texts:
        """A buffer cut at rising offsets."""
        owner, spans = as_bytes(data), new_spans(len(offsets) - 1)
        start = address(owner)
        np.add(offsets[:-1], start, out=spans[:, 0])
        np.subtract(offsets[1:], offsets[:-1], out=spans[:, 1])
        if offsets[0] < 0 or offsets[-1] > len(owner) or spans[:, 1].min(initial=0) < 0:
            raise ValueError("the offsets do not rise within the buffer")
        return Texts(spans, (owner,), start)

    @staticmethod
    def of(values: Iterable[str | bytes | None]) -> Texts:
        given = list(values)
        encoded = [value.encode() if isinstance(value, str) else value or b"" for value in given]
        texts = Texts.between(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))
        return texts.nulled(np.array([value is None for value in given])) if None in given else texts

    @staticmethod
    def repeat(value: str | bytes | None, count: int) -> Texts:
        if value is None:
            return Texts(np.zeros((count, 2), np.int64), ())
        owner = as_bytes(value.encode() if isinstance(value, str) else value)
        return Texts(np.array([[address(owner), len(owner)]]).repeat(count, axis=0), (owner,))

    @staticmethod
    def concat(parts: Sequence[Texts]) -> Texts:
        return parts[0] if len(parts) == 1 else Texts(np.concatenate([part.spans for part in parts]), _owners(parts))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> bytes | None:
        at, size = self.spans[index].tolist()
        return ctypes.string_at(at, size) if at else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (bytes(self.buffer()), self.offsets(), self.nulls())

    def once(self, function: Callable[[Texts], T]) -> T:
        """`function` of these texts, which is kept with them."""
        if function not in self._known:
            self._known[function] = function(self)
        result: T = self._known[function]
        return result

    def if_known(self, function: Callable[[Texts], T]) -> T | None:
        """What `once` has kept."""
        return self._known.get(function)

    def knowing(self, function: Callable[[Texts], T], result: T) -> Texts:
        """Give `once` its answer in advance."""
        self._known[function] = result
        return self

    # Measuring

    @property
    def sizes(self) -> Ints:
        return self.spans[:, 1]

    @property
    def size(self) -> int:
        """Of all the texts together."""
        if self._start is None or not len(self):
            return self.once(_total)
        return self.spans.item(-2) + self.spans.item(-1) - self.spans.item(0)

    @property
    def nbytes(self) -> int:
        return self.size + self.spans.nbytes

    def is_null(self) -> Mask:
        found: Mask = self.spans[:, 0] == 0
        return found

    def nulls(self) -> Mask | None:
        """As `is_null`, but None if there is no null."""
        return None if self._start is not None or not (found := self.is_null()).any() else found

    def first_bytes(self) -> Bytes:
        """0 for a text that has none."""
        call("end_bytes", len(self), self.spans, len(self), False, found := np.empty(len(self), np.uint8))
        return found

    def last_bytes(self) -> Bytes:
        call("end_bytes", len(self), self.spans, len(self), True, found := np.empty(len(self), np.uint8))
        return found

    def hold_any(self, characters: str) -> Mask:
        """Which texts have any of up to four ASCII characters."""
        wanted, found = as_bytes((characters * 4).encode()), np.empty(len(self), np.bool_)
        call("hold_any", len(self), self.spans, len(self), wanted, found)
        return found

    def differ(self, other: Texts | str) -> Mask:
        """From their partners, or from one text. Null equals only null."""
        partners, step = (Texts.repeat(other, 1), 0) if isinstance(other, str) else (other, 1)
        assert not step or len(partners) == len(self)
        call("differ", len(self), self.spans, partners.spans, step, len(self), found := np.empty(len(self), np.bool_))
        return found

    def numbered(self) -> tuple[Ints, Texts]:
        """The distinct texts as they turn up, after each text's place among them. Null counts as empty."""
        count = len(self)
        table = np.zeros(2 << count.bit_length(), np.int64)
        numbers, firsts = np.empty(count, np.int64), np.empty(count, np.int64)
        distinct = call("number_distinct", count, self.spans, count, SEED, table, len(table), numbers, firsts)
        return numbers, self.take(firsts[:distinct])

    def checksums(self) -> Ints:
        call("checksums", len(self), self.spans, len(self), sums := np.empty(len(self), np.int64))
        return sums

    # Rearranging, which copies no text

    def slice(self, start: int, stop: int) -> Texts:
        return self if (start, stop) == (0, len(self)) else Texts(self.spans[start:stop], self.owners, self._start)

    def take(self, indices: Sequence[int] | Ints) -> Texts:
        return Texts(self.spans.take(np.asarray(indices, np.int64), axis=0), self.owners)

    def filter(self, mask: Mask) -> Texts:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def cut(self, front: int, back: int) -> Texts:
        """Without so many bytes at each end. A text that is shorter becomes empty."""
        assert min(front, back) >= 0
        call("trim", 0, self.spans, len(self), front, back, spans := new_spans(len(self)))
        return Texts(spans, self.owners)

    def around(self, parts: Texts) -> tuple[Texts, Texts]:
        """What each text has before and after its part, which lies in it. Where that is null, all of it is before."""
        starts = np.where(parts.is_null(), self.sizes, parts.spans[:, 0] - self.spans[:, 0])
        if not ((starts >= 0) & (starts + parts.sizes <= self.sizes)).all():
            raise ValueError("a part does not lie in its text")
        before = np.stack([self.spans[:, 0], starts], axis=1)
        after = np.stack([self.spans[:, 0] + starts + parts.sizes, self.sizes - starts - parts.sizes], axis=1)
        return Texts(before, self.owners), Texts(after, self.owners)

    def patched(self, places: Ints | Mask, new: Texts | str | bytes | None) -> Texts:
        """With others in these places: one for each, or the same in all."""
        new = new if isinstance(new, Texts) else Texts.repeat(new, 1)
        spans = self.spans.copy()
        _whole(spans)[places] = _whole(new.spans)
        return Texts(spans, _owners([self, new]))

    def nulled(self, mask: Mask | None) -> Texts:
        return self if mask is None or not mask.any() else self.patched(mask, None)

    def fill_null(self, value: str | bytes) -> Texts:
        return self if (nulls := self.nulls()) is None else self.patched(nulls, value)

    def empty_to_null(self) -> Texts:
        return self.nulled(self.sizes == 0)

    # Copying

    def packed(self) -> Texts:
        """The texts end to end in one buffer, with empty ones for nulls."""
        return self if self._start is not None else joined(self)

    def compact(self) -> Texts:
        """The same texts, in one buffer that holds nothing else."""
        if len(self.owners) == 1 and self.owners[0].dtype == np.uint8 and len(self.owners[0]) <= self.size:
            return Texts(self.spans.copy(), self.owners, self._start)
        return joined(self).nulled(self.nulls())

    def buffer(self) -> Bytes:
        """All the bytes, end to end."""
        packed = self.packed()
        assert packed._start is not None
        first = packed.spans.item(0) - packed._start if len(packed) else 0
        return packed.owners[0][first : first + packed.size]

    def offsets(self) -> Ints:
        """Where each text starts in `buffer`, and where the last one stops."""
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.sizes, out=offsets[1:])
        return offsets

    def starts(self) -> Ints:
        """Where each text starts in the one buffer that a scan has found them all in."""
        (owner,) = self.owners
        return self.spans[:, 0] - address(owner)

    def grouped(self, firsts: Ints) -> Texts:
        """Each run of texts as one. `firsts` says where each run starts, and then where the last one stops."""
        return Texts.between(self.buffer(), self.offsets()[firsts])

    def to_list(self) -> list[Any]:
        """As `bytes`, or None."""
        data, offsets = self.buffer().tobytes(), self.offsets().tolist()
        values: list[Any] = list(map(data.__getitem__, map(slice, offsets, offsets[1:])))
        for index in np.flatnonzero(self.is_null()).tolist():
            values[index] = None
        return values

    def to_strings(self) -> list[Any]:
        return [None if value is None else value.decode() for value in self.to_list()]


def new_spans(count: int) -> Ints:
    return np.empty((count, 2), np.int64)


def joined(*pieces: Texts | str | bytes) -> Texts:
    """For each place, the text that each piece has there, end to end. A null counts as empty."""
    return gathered("join", [(piece, 0) if isinstance(piece, Texts) else piece for piece in pieces], 0)


def gathered(name: str, pieces: Sequence[tuple[Texts, int] | str | bytes], growth: int) -> Texts:
    """Call a function that takes pieces. Each text has its spelling, which may add about `growth` bytes to it."""
    befores: list[bytes] = [b""]
    columns: list[tuple[Texts, int]] = []
    for piece in pieces:
        if isinstance(piece, tuple):
            befores.append(b"")
            columns.append(piece)
        else:
            befores[-1] += piece.encode() if isinstance(piece, str) else piece
    (count,) = {len(texts) for texts, _ in columns}
    at = address(constants := as_bytes(b"".join(befores)))
    table: list[int] = []
    for before, (texts, spelling) in zip(befores, columns, strict=False):
        table += at, len(before), address(texts.spans), spelling
        at += len(before)
    table += [at, len(befores[-1]), 0, 0] * bool(befores[-1])
    guess = count * (len(constants) + growth * len(columns)) + sum(texts.size for texts, _ in columns)
    spans, data = _filled(name, count, guess, np.array(table, np.int64), len(table) // 4, count)
    return Texts(spans, (data,), address(data))


def written(name: str, given: Texts | Ints, *options: Any, guess: int, whole: bool = False) -> Texts:
    """Call a function that makes a text for each of those given, and may need about `guess` bytes to write them in.

    With `whole`, it writes every one anew and none is null. Else a result may be a part of what was given.
    """
    source, owners = (given.spans, given.owners) if isinstance(given, Texts) else (np.ascontiguousarray(given), ())
    spans, data = _filled(name, len(given), guess, source, len(given), *options)
    return Texts(spans, (data,), address(data)) if whole else Texts(spans, (*owners, data))


def _filled(name: str, count: int, guess: int, *arguments: Any) -> tuple[Ints, Bytes]:
    spans, data = new_spans(count), np.empty(guess, np.uint8)
    while (needed := call(name, count + guess // 64, *arguments, spans, data, len(data))) > len(data):
        data = np.empty(needed, np.uint8)
    return spans, data


def survey(data: Bytes) -> tuple[int, int]:
    """The most lines that the data can have, and how many bytes at its front are UTF-8."""
    valid = call("survey_bytes", len(data) // 64, data, len(data), breaks := np.empty(1, np.int64))
    return breaks.item() + 1, valid


def lines_of(data: Any) -> Texts:
    """Each without its end, which is LF, CRLF or CR."""
    owner = as_bytes(data)
    spans = new_spans(survey(owner)[0])
    return Texts(spans[: call("split_lines", len(spans), owner, len(owner), spans, len(spans))], (owner,))


def _whole(spans: Ints) -> Any:
    """With one item for each span, which numpy assigns far sooner than a row."""
    return spans.view("V16").ravel()


def _total(texts: Texts) -> int:
    return call("total_size", 0, texts.spans, len(texts))


def _owners(parts: Sequence[Texts]) -> tuple[Bytes, ...]:
    return tuple({id(owner): owner for part in parts for owner in part.owners}.values())


def _unpickled(data: bytes, offsets: Ints, nulls: Mask | None) -> Texts:
    return Texts.between(data, offsets).nulled(nulls)
