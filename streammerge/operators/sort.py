"""The external sort, which is also behind diff and join on unsorted input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from streammerge.operators.sorted import Release, merge_sorted
from streammerge.records.batch import Batch
from streammerge.records.rows import Indices
from streammerge.runtime.channel import Channel
from streammerge.runtime.run import Run
from streammerge.runtime.stored import Stored, records_in

_SLABS = 8  # blocks are joined into this many, since gathering from many small parts is slow


class Sorter:
    """A stable sort in `memory` bytes. Past that, sorted runs go to disk and are merged at the end."""

    def __init__(self, run: Run, memory: int) -> None:
        self._run = run
        self._capacity = memory * 2 // 3  # the rest is for the order, and for the copies on their way out
        self._chunk = max(min(memory // 256, 2 << 20), 16 << 10)
        self._fan_in = max(memory // (4 * self._chunk), 4)
        self._slabs: list[Batch] = []
        self._loose: list[Batch] = []
        self._size = self._loose_size = 0
        self._runs: list[Stored] = []
        self._last: Batch | None = None  # of the last run

    async def add(self, batch: Batch) -> None:
        self._loose.append(batch)
        self._loose_size += batch.nbytes
        if self._loose_size >= min(self._capacity // _SLABS, 32 << 20):
            slab = await self._run.compute(Batch.concat(self._loose).compact, self._loose_size)
            self._slabs.append(slab)
            self._size += slab.nbytes
            self._loose, self._loose_size = [], 0
        if self._size + self._loose_size >= self._capacity:
            await self._spill()

    async def drain(self, output: Channel, release: Release | None = None) -> None:
        """Put out everything that was added, in order."""
        if self._runs:
            await self._spill()
            runs, self._runs = self._runs, []
        else:
            runs = [Stored(self._run, self._chunk)]
            for piece in await self._sorted_pieces(self._run.budget.block):
                runs[0].add(*piece)
        while len(runs) > self._fan_in:
            groups = [runs[start : start + self._fan_in] for start in range(0, len(runs), self._fan_in)]
            runs = [Stored(self._run, self._chunk) for _ in groups]
            for group, merged in zip(groups, runs, strict=True):
                await self._merge(group, merged, None)
        await self._merge(runs, output, release)

    async def _merge(self, runs: Sequence[Stored], output: Channel, release: Release | None) -> None:
        for each in runs:
            each.end()
        await merge_sorted(runs, output, self._run, release)

    async def _spill(self) -> None:
        pieces = await self._sorted_pieces(self._chunk)
        if not pieces:
            return
        # Input that is in order already makes one long run, which needs no merging.
        if not (self._runs and self._last) or pieces[0][1]().keys.at(0) < self._last.keys.at(0):
            self._runs.append(Stored(self._run, self._chunk))
        self._last = pieces[-1][1]().record(pieces[-1][0] - 1)
        for piece in pieces:
            await self._runs[-1].spill(*piece)

    async def _sorted_pieces(self, size: int) -> list[tuple[int, Callable[[], Batch]]]:
        """What is in memory, as the length of each piece in order and a way to gather it."""
        parts, self._slabs, self._loose = [*self._slabs, *self._loose], [], []
        total, self._size, self._loose_size = self._size + self._loose_size, 0, 0
        if not parts:
            return []
        whole, order = await self._run.compute(partial(_ordered, parts), total)
        step = records_in(size, whole)
        spans = [(start, min(start + step, len(whole))) for start in range(0, len(whole), step)]
        return [(stop - start, partial(_gathered, whole, order, start, stop)) for start, stop in spans]


def _ordered(parts: list[Batch]) -> tuple[Batch, Indices | None]:
    whole = Batch.concat(parts)
    whole = Batch(whole.rows, whole.origin.resolved(), whole.keys) if len(parts) > 1 else whole
    parts.clear()
    return whole, None if whole.keys.first_disorder() is None else whole.keys.order()


def _gathered(whole: Batch, order: Indices | None, start: int, stop: int) -> Batch:
    return (whole.slice(start, stop) if order is None else whole.take(order[start:stop])).compact()


async def sort(inputs: Sequence[Channel], output: Channel, sorter: Sorter, release: Release | None = None) -> None:
    """Put the records of all inputs in key order. Ties keep the order of a left-to-right merge.

    Emits   once every input has ended.
    Holds   up to the sorter's memory; the rest is on disk.
    """
    for channel in inputs:
        while batch := await channel.next():
            await sorter.add(batch)
    await sorter.drain(output, release)
