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
from streammerge.operations.sides.ties import Ties
from streammerge.operations.sort.sorter import Sorter
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys, HashFinder
from streammerge.runtime.channel import Channel
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run

# Is given all of both sides, and gives the places of those records of each that the operator still has to see.
Sieve = Callable[[Batch, Batch], Awaitable[Sequence[Ints]]]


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
    """If both sides fit in memory, the sieve first takes out what would never be written."""

    def __init__(self, run: Run, sieve: Sieve | None) -> None:
        self._run, self._sieve = run, sieve
        self._sorters = [Sorter(run, run.budget.sort_memory) for _ in range(2)]
        self._loading, self._sifted = 2, asyncio.Event()

    async def sort(self, side: int, input: Channel, output: Channel, checks: OrderFilter | None) -> None:
        try:
            while batch := await input.next():
                await self._sorters[side].add(batch)
            self._loading -= 1
            if not self._loading:
                await self._sift()
            elif self._sieve:
                await self._sifted.wait()
        finally:
            self._sifted.set()  # also after an error, which the operator may meet only behind the other side's records
        await self._sorters[side].drain(output, checks)

    async def _sift(self) -> None:
        if self._sieve and all(sorter.has_all_in_memory for sorter in self._sorters):
            sides = await self._run.compute_each([sorter.take_all for sorter in self._sorters])
            for sorter, whole, kept in zip(self._sorters, sides, await self._sieve(*sides), strict=True):
                sorter.put_back(whole if len(kept) == len(whole) else whole.take(kept))


async def partners_of(run: Run, known: Batch, wanted: Batch) -> tuple[Ints, Ints]:
    """For each record of both, the place of the first `known` one that has its key, or -1."""
    table, keys = await run.compute(partial(HashFinder, cast(ArrayKeys, known.keys)), known.keys.work), wanted.keys

    def look_up(start: int, stop: int) -> Ints:
        return table.look_up(cast(ArrayKeys, keys.slice(start, stop)))

    await run.compute(partial(look_up, 0, 0), known.keys.work)  # which makes a wider table, if these keys need one
    return table.firsts, np.concatenate(await run.compute_spans(look_up, len(keys), 1 << 16))
