"""One side of a diff or a join, cut by a hash of the key, so that partners can be found in little memory."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.slabs import Slabs
from streammerge.runtime.run import Run
from streammerge.runtime.spool import Ticket

_MOST_PARTITIONS = 64
_PIECE = 1 << 20  # bytes, below which Python's cost for each piece shows


class Partitions:
    """Records stay in memory up to `capacity` bytes. Past that they are dealt to partitions on disk.

    A key's records are all in one partition, in the order in which they came. Two sides that have the same `capacity`
    and `level` give a key the same partition.
    """

    def __init__(self, run: Run, capacity: int, level: int = 0) -> None:
        self.held = Slabs(min(capacity // 8, 32 << 20))
        self.count = min(max(capacity // _PIECE, 8), _MOST_PARTITIONS)
        self._run, self._capacity, self.level = run, capacity, level
        self._pieces: list[list[tuple[Ticket, int]]] = [[] for _ in range(self.count)]  # each with its size in memory

    @property
    def has_spilled(self) -> bool:
        return any(self._pieces)

    def size_of(self, partition: int) -> int:
        return sum(size for _, size in self._pieces[partition])

    async def add(self, batch: Batch) -> None:
        if self.held.add(batch):
            await self._run.compute(self.held.pack, self.held.size)
        if self.held.size >= self._capacity:
            await self.spill()

    async def spill(self) -> None:
        if size := self.held.size:
            whole, places = await self._run.compute(self._dealt, size)
            await self._run.compute_each([partial(self._write, whole, *each) for each in enumerate(places)])

    def _dealt(self) -> tuple[Batch, Sequence[Ints]]:
        whole = self.held.take_all()
        partitions = (cast(ArrayKeys, whole.keys).hashes(self.level) % self.count).astype(np.uint8)
        order, ends = np.argsort(partitions, kind="stable"), np.cumsum(np.bincount(partitions, minlength=self.count))
        return whole, [order[start:stop] for start, stop in pairwise([0, *ends])]

    def _write(self, whole: Batch, partition: int, places: Ints) -> None:
        if len(places):
            piece = whole.take(places)
            self._pieces[partition].append((self._run.spool.write(piece), piece.nbytes))

    async def move(self, partition: int, add: Callable[[Batch], Awaitable[None]]) -> None:
        """Hand over the records of one partition, which then leave the disk."""
        pieces, self._pieces[partition] = self._pieces[partition], []
        for ticket, size in pieces:
            await add(await self._run.compute(partial(self._run.spool.read, ticket), size))
            self._run.spool.release(ticket)
