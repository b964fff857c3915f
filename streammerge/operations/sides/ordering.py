"""Bringing the two sides of a diff or a join into the order that its operator matches by."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.merge.duplicates import Distinct
from streammerge.operations.merge.sorted import OrderFilter
from streammerge.operations.sides.partitions import Partitions
from streammerge.operations.sides.ties import Ties
from streammerge.operations.sort.sorter import Sorter
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys, HashFinder
from streammerge.runtime.channel import Channel
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Sieve:
    # Is given all that both sides have of some keys, and gives the places of the records that the operator has to see.
    sift: Callable[[Batch, Batch], Awaitable[Sequence[Ints]]]
    drops_most: bool  # so it is worth a pass of its own over records that do not fit in memory


def in_key_order(
    inputs: Sequence[StepInput],
    rejects: Rejects,
    distincts: Sequence[Distinct | None],
    *,
    promised: bool,
    sieve: Sieve | None = None,
) -> list[Channel]:
    """Start the stages that sort the sides, or that settle the ties of sides that are `promised` to be sorted."""
    run = inputs[0].run
    outputs, sorting = [run.channel_after(input.channel) for input in inputs], _Sorting(run, sieve)
    for side, (input, output, distinct) in enumerate(zip(inputs, outputs, distincts, strict=True)):
        if promised:
            run.starvation.watch(output)
            run.spawn(input.scope.keep("ties", Ties(input, output, run, rejects, distinct)).settle(), output)
        else:
            checks = OrderFilter(distinct.keyer, rejects, distinct) if distinct else None
            run.spawn(sorting.sort(side, input.channel, output, checks), output)
    return outputs


class _Sorting:
    """The sieve first takes out what would never be written: from both sides whole, or a partition at a time."""

    def __init__(self, run: Run, sieve: Sieve | None) -> None:
        self._run, self._sieve, self._memory = run, sieve, run.budget.sort_memory
        self._sorters = [Sorter(run, self._memory) for _ in range(2)]
        self._partitions = [Partitions(run, self._memory * 2 // 3) for _ in range(2) if sieve and sieve.drops_most]
        self._loading, self._sifted = 2, asyncio.Event()

    async def sort(self, side: int, input: Channel, output: Channel, checks: OrderFilter | None) -> None:
        try:
            while batch := await input.next():
                await (self._partitions or self._sorters)[side].add(batch)
            self._loading -= 1
            if not self._loading:
                await self._sift()
            elif self._sieve:
                await self._sifted.wait()
        finally:
            self._sifted.set()  # also after an error, which the operator may meet only behind the other side's records
        await self._sorters[side].drain(output, checks)

    async def _sift(self) -> None:
        holders: Sequence[Partitions | Sorter] = self._partitions or self._sorters
        if self._sieve and not any(each.has_spilled for each in holders):
            for sorter, rest in zip(self._sorters, await self._rests_of(holders), strict=True):
                sorter.held.put_back(rest)
        elif self._partitions:
            self._sorters = [Sorter(self._run, self._memory // 4) for _ in range(2)]
            await self._sift_partitions(self._partitions)

    async def _rests_of(self, sides: Sequence[Partitions | Sorter]) -> list[Batch | None]:
        """What the sieve leaves of the records that two sides have in memory."""
        a, b = await self._run.compute_each([side.held.take_all if side.held.size else lambda: None for side in sides])
        if not (a and b and self._sieve):
            return [a, b]
        pairs = zip((a, b), await self._sieve.sift(a, b), strict=True)
        return [whole if len(kept) == len(whole) else whole.take(kept) for whole, kept in pairs]

    async def _sift_partitions(self, sides: Sequence[Partitions]) -> None:
        for side in sides:
            await side.spill()
        sizes = [sum(side.size_of(partition) for side in sides) for partition in range(sides[0].count)]
        # To cut a small partition again would cost far more time than the memory that it saves is worth.
        capacity = max(self._memory // 2, min(64 * self._run.budget.block, 1 << 20))
        for partition, size in enumerate(sizes):
            if 2 * size > sum(sizes):  # it has a hot key, which no hash would part
                await self._move(sides, partition, self._sorters)
                continue
            parts = [Partitions(self._run, capacity, side.level + 1) for side in sides]
            await self._move(sides, partition, parts)
            if any(part.has_spilled for part in parts):
                await self._sift_partitions(parts)
                continue
            for sorter, rest in zip(self._sorters, await self._rests_of(parts), strict=True):
                if rest:
                    await sorter.add(await self._run.compute(rest.compact, rest.nbytes))

    async def _move(self, sides: Sequence[Partitions], partition: int, to: Sequence[Partitions | Sorter]) -> None:
        await self._run.gather([side.move(partition, each.add) for side, each in zip(sides, to, strict=True)])


async def partners_of(run: Run, known: Batch, wanted: Batch) -> tuple[Ints, Ints]:
    """For each record of both, the place of the first `known` one that has its key, or -1."""
    table, keys = await run.compute(partial(HashFinder, cast(ArrayKeys, known.keys)), known.keys.work), wanted.keys

    def look_up(start: int, stop: int) -> Ints:
        return table.look_up(cast(ArrayKeys, keys.slice(start, stop)))

    await run.compute(partial(look_up, 0, 0), known.keys.work)  # which makes a wider table, if these keys need one
    return table.firsts, np.concatenate(await run.compute_spans(look_up, len(keys), 1 << 16))
