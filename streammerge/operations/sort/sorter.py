"""The external sort, which is also behind diff and join on unsorted input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from streammerge.operations.merge.sorted import OrderFilter, merge_sorted
from streammerge.operations.sort.sorted_run import SortedRun
from streammerge.records.batch import Batch
from streammerge.records.pieces import cuts
from streammerge.records.rows.rows import Indices
from streammerge.records.slabs import Slabs
from streammerge.runtime.channel import Channel
from streammerge.runtime.run import Run

_SLABS = 8

Piece = tuple[int, Callable[[], Batch]]  # its length, and a way to gather it


class Sorter:
    """A stable sort in `memory` bytes. Past that, sorted runs go to disk and are merged at the end."""

    def __init__(self, run: Run, memory: int) -> None:
        self._run = run
        self._capacity = memory * 2 // 3  # the rest is for the order, and for the copies on their way out
        # A piece of Arrow's columns costs Python's time for each of those, which is worth a further pass on disk.
        of_columns = min(memory // 48, max(memory // 128, 1 << 20), 8 << 20)
        chunk = of_columns if run.budget.columnar else min(memory // 256, 2 << 20)
        self._chunk = max(chunk, least := min(run.budget.block, 16 << 10))
        # A merge shows a piece of each run, and makes copies of them.
        in_view = min(memory // 4, 16 * self._chunk) if run.budget.columnar else memory // 4
        self._in_view = max(in_view, 16 * least)  # to merge fewer runs at once would take pass after pass
        self.held = Slabs(min(self._capacity // _SLABS, 32 << 20))
        self._runs: list[SortedRun] = []
        self._last: Batch | None = None  # of the last run

    async def add(self, batch: Batch) -> None:
        if self.held.add(batch):
            await self._run.compute(self.held.pack, self.held.size)
        if self.held.size >= self._capacity:
            await self._spill()

    @property
    def has_spilled(self) -> bool:
        return bool(self._runs)

    async def drain(self, output: Channel, checks: OrderFilter | None = None) -> None:
        """Put out everything that was added, in order."""
        if self._runs:
            await self._spill()
            runs, self._runs = self._runs, []
        else:
            runs = [SortedRun(self._run, self._chunk)]
            for piece in await self._sorted_pieces(self._run.budget.block):
                runs[0].add(*piece)
        while len(groups := self._groups(runs)) > 1:
            runs = [await self._merged(group) for group in groups]
        await self._merge(runs, output, checks)

    def _groups(self, runs: Sequence[SortedRun]) -> list[list[SortedRun]]:
        """Neighbouring runs, as many together as can be merged at once."""
        groups: list[list[SortedRun]] = [[]]
        for each in runs:
            if len(groups[-1]) > 1 and sum(run.largest for run in (*groups[-1], each)) > self._in_view:
                groups.append([])
            groups[-1].append(each)
        return groups

    async def _merged(self, runs: Sequence[SortedRun]) -> SortedRun:
        if len(runs) == 1:
            return runs[0]
        merged = SortedRun(self._run, self._chunk)
        await self._merge(runs, merged, None)
        return merged

    async def _merge(self, runs: Sequence[SortedRun], output: Channel, checks: OrderFilter | None) -> None:
        for each in runs:
            each.end()
        await merge_sorted(runs, output, self._run, checks)

    async def _spill(self) -> None:
        pieces = await self._sorted_pieces(self._chunk)
        if not pieces:
            return
        # Input that is in order already makes one long run, which needs no merging.
        if not (self._runs and self._last) or pieces[0][1]().keys.at(0) < self._last.keys.at(0):
            self._runs.append(SortedRun(self._run, self._chunk))
        self._last = pieces[-1][1]().record(pieces[-1][0] - 1)
        for piece in pieces:
            await self._runs[-1].spill(*piece)

    async def _sorted_pieces(self, size: int) -> list[Piece]:
        """What is in memory, in order."""
        return await self._run.compute(partial(_in_pieces, self.held, size), total) if (total := self.held.size) else []


def _in_pieces(held: Slabs, size: int) -> list[Piece]:
    whole = held.take_all()
    order = None if whole.keys.first_disorder() is None else whole.keys.order()
    return [(stop - start, partial(_gathered, whole, order, start, stop)) for start, stop in cuts(whole, size, order)]


def _gathered(whole: Batch, order: Indices | None, start: int, stop: int) -> Batch:
    piece = whole.slice(start, stop) if order is None else whole.take(order[start:stop])
    return Batch(piece.rows.defragmented(), piece.origin, piece.keys.joined([piece.keys]))


async def sort(inputs: Sequence[Channel], output: Channel, sorter: Sorter, checks: OrderFilter | None = None) -> None:
    """Put the records of all inputs in key order. Ties keep the order of a left-to-right merge.

    Emits   once every input has ended.
    Holds   up to the sorter's memory; the rest is on disk.
    """
    for channel in inputs:
        while batch := await channel.next():
            await sorter.add(batch)
    await sorter.drain(output, checks)


def drained(run: Run, sorter: Sorter) -> Channel:
    """All that a sorter has been given, in order."""
    channel = run.channel("sorted")
    run.spawn(sorter.drain(channel), channel)
    return channel
