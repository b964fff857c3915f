"""Records that an operator must hold, however many they are."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import takewhile
from typing import cast

from streammerge.records.batch import Batch
from streammerge.runtime.run import Run
from streammerge.runtime.spool import Ticket


class Pile:
    """Batches in order: in memory up to `room` bytes, and then in the spool.

    A checkpoint writes each piece once, so it costs what was added since the last one.
    """

    def __init__(self, run: Run, room: int) -> None:
        self.pieces: list[Batch | Ticket] = []
        self._run, self._room = run, room
        self.size = 0

    def __len__(self) -> int:
        return len(self.pieces)

    async def add(self, batch: Batch) -> None:
        """The batch is in the pile before this waits."""
        self.pieces.append(batch)
        self.size += batch.nbytes
        if self.size > self._room:
            self.pieces[-1] = await self._run.compute(partial(self._run.spool.write, batch))

    async def compact(self) -> None:
        """Make one piece of the first ones, which are in memory."""
        if len(first := list(takewhile(lambda piece: isinstance(piece, Batch), self.pieces))) > 1:
            self.pieces[: len(first)] = [await self._run.compute(Batch.concat(cast(list[Batch], first)).compact)]

    async def read(self, index: int) -> Batch:
        piece = self.pieces[index]
        return piece if isinstance(piece, Batch) else await self._run.compute(partial(self._run.spool.read, piece))

    async def hand_over(self, add: Callable[[Batch], Awaitable[None]]) -> None:
        """Each piece in turn, which leaves it empty."""
        self.pieces.reverse()
        while self.pieces:
            await add(await self.read(-1))
            if isinstance(piece := self.pieces.pop(), Ticket):
                self._run.spool.release(piece)
        self.size = 0

    def clear(self) -> None:
        for piece in self.pieces:
            if isinstance(piece, Ticket):
                self._run.spool.release(piece)
        self.pieces, self.size = [], 0

    def snapshot(self) -> list[Batch | Ticket]:
        return list(self.pieces)

    def restore(self, saved: list[Batch | Ticket]) -> None:
        self.pieces = saved
        self.size = sum(piece.nbytes if isinstance(piece, Batch) else piece.size for piece in saved)
