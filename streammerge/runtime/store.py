"""Records that an operator holds for a while, and picks by their serial numbers."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streammerge.kernel import order
from streammerge.kernel.binding import Ints
from streammerge.records.batch import Batch
from streammerge.records.keys.keys import Keys
from streammerge.runtime.run import Run
from streammerge.runtime.spool import Ticket
from streammerge.structs import dataclass

_PIECE = 1 << 20  # bytes; one record is read from disk with all of its piece


@dataclass(eq=False, slots=True)
class Piece:
    first: int
    count: int
    size: int
    records: Batch | Ticket

    @property
    def stop(self) -> int:
        return self.first + self.count

    def read(self) -> Batch:
        """This blocks if it is on disk."""
        return self.records if isinstance(self.records, Batch) else self.records.spool.read(self.records)


class Store:
    """In pieces, of which the oldest go to the spool past `room` bytes. A checkpoint writes each piece once.

    Small pieces are joined when they are of like size, so a record is rewritten only a few times.
    """

    def __init__(self, run: Run, room: int) -> None:
        self.pieces: list[Piece] = []
        self.end = 0  # the next serial number
        self._run, self._room = run, room

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def record_size(self) -> int:
        """The mean."""
        return max(self.size // max(sum(piece.count for piece in self.pieces), 1), 1)

    @property
    def is_spilling(self) -> bool:
        return bool(self.pieces) and isinstance(self.pieces[0].records, Ticket)

    def add(self, batch: Batch, *, spilled: bool = False) -> None:
        """Its records get the numbers from `end` on. If they are to be `spilled` at once, this blocks."""
        if batch:
            records = self._run.spool.write(batch) if spilled else batch
            self.pieces.append(Piece(self.end, len(batch), batch.nbytes, records))
            self.end += len(batch)

    def take(self, serials: Ints) -> tuple[Batch, Ints]:
        """A batch that has these records, and where each is in it. This blocks."""
        firsts = np.array([piece.first for piece in self.pieces])
        low, high = firsts.searchsorted([serials.min(), serials.max()], "right") - 1
        if low == high:
            return self.pieces[low].read(), serials - firsts[low]
        by_serial = order.sort(serials)
        wanted = serials[by_serial]
        is_new = np.diff(wanted, prepend=-1) != 0
        places, wanted = np.empty_like(serials), wanted[is_new]
        places[by_serial] = np.cumsum(is_new) - 1
        cuts = [*wanted.searchsorted(firsts[low : high + 1]).tolist(), len(wanted)]
        parts = [
            _picked(piece.read(), wanted[start:stop] - piece.first)
            for piece, (start, stop) in zip(self.pieces[low:], pairwise(cuts), strict=False)
            if start < stop
        ]
        return Batch.concat(parts), places

    def copy(self, serials: Ints) -> Batch:
        """These records with their keys. The numbers must rise. This blocks."""
        parts = ((piece, serials[slice(*serials.searchsorted([piece.first, piece.stop]))]) for piece in self.pieces)
        return Batch.concat(
            [piece.read().take(own - piece.first).compact() for piece, own in parts if len(own)]
        ).compact()

    def drop(self, is_done: Callable[[Piece], bool]) -> None:
        done = {piece for piece in self.pieces if is_done(piece)}
        self.pieces = [piece for piece in self.pieces if piece not in done]
        for piece in done:
            if isinstance(piece.records, Ticket):
                self._run.spool.release(piece.records)

    def rekey(self, keys_of: Callable[[Piece, Batch], Keys]) -> None:
        """Give the records other keys. They keep their serial numbers. This blocks."""
        for piece in self.pieces:
            old, batch = piece.records, piece.read()
            piece.records = batch = batch.with_keys(keys_of(piece, batch))
            if isinstance(old, Ticket):
                piece.records = self._run.spool.write(batch)
                self._run.spool.release(old)

    async def tidy(self) -> None:
        """Join the last small pieces, and spill what does not fit."""
        pieces = self.pieces
        while len(pieces) > 1 and _should_join(a := pieces[-2], b := pieces[-1]):
            whole = await self._run.compute(Batch.concat([a.read(), b.read()]).compact, a.size + b.size)
            pieces[-2:] = [Piece(a.first, len(whole), whole.nbytes, whole)]
        in_memory = [piece for piece in pieces if isinstance(piece.records, Batch)]
        excess = sum(piece.size for piece in in_memory) - self._room
        for piece in in_memory[:-1]:
            if excess <= 0:
                return
            parts = await self._run.compute(partial(self._spilled, piece))
            place, excess = pieces.index(piece), excess - piece.size
            pieces[place : place + 1] = parts

    def _spilled(self, piece: Piece) -> list[Piece]:
        step, batch = max(piece.count * _PIECE // max(piece.size, 1), 1), piece.read()
        parts = ((start, batch.slice(start, start + step)) for start in range(0, piece.count, step))
        return [
            Piece(piece.first + start, len(part), part.nbytes, self._run.spool.write(part)) for start, part in parts
        ]

    def snapshot(self) -> dict[str, Any]:
        return {"end": self.end, "pieces": [[each.first, each.count, each.size, each.records] for each in self.pieces]}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.end, self.pieces = saved["end"], [Piece(*each) for each in saved["pieces"]]


def _should_join(a: Piece, b: Piece) -> bool:
    return isinstance(a.records, Batch) and a.stop == b.first and a.size + b.size < _PIECE and a.count <= 2 * b.count


def _picked(batch: Batch, indices: Ints) -> Batch:
    """`indices` rise. The keys are left behind."""
    records, first = Batch(batch.rows, batch.origin), int(indices[0])
    return (
        records.slice(first, first + len(indices)) if indices[-1] - first + 1 == len(indices) else records.take(indices)
    )


def as_bytes(serials: Ints) -> bytes:
    return serials.astype("<i8").tobytes()


def from_bytes(data: bytes) -> Ints:
    return np.frombuffer(data, "<i8")
