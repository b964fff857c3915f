"""The operator of a match."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from streammerge.expressions import exact
from streammerge.kernel.binding import Ints, Mask
from streammerge.operations.match.blocks import Part, blocks_of, next_parts
from streammerge.operations.match.cautions import Cautions
from streammerge.operations.match.facts import NO_DOUBT, FactKeyer, Facts, facts_of
from streammerge.operations.match.options import Pass
from streammerge.operations.match.pairing import pair
from streammerge.operations.match.results import Results
from streammerge.operations.sort.sorter import Sorter, drained
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import entries, keys_in
from streammerge.runtime.channel import Channel
from streammerge.runtime.pile import Pile
from streammerge.runtime.run import Run


class Passes:
    """Pair the records of A and B in each pass, and then put out those that are left.

    Emits   once both inputs have ended.
    Holds   the free records, on disk past the memory budget; and the facts of one block, in memory.
    """

    def __init__(
        self, run: Run, rules: Sequence[Pass], keyers: Sequence[FactKeyer], results: Results, cautions: Cautions
    ) -> None:
        self._cautions = cautions
        self._run, self._rules, self._keyers, self._results = run, rules, keyers, results
        self._room = run.budget.sort_memory // 8
        self._left: list[Pile] = []  # by side, the records that the present pass has done with and left free
        self._ties = 0

    async def match(self, inputs: Sequence[Channel]) -> None:
        for index in range(len(self._rules)):
            earlier, self._left = self._left, [Pile(self._run, self._room) for _ in inputs]
            sorters = [Sorter(self._run, 6 * self._room) for _ in inputs]
            adds = [partial(self._add, index, side, sorter) for side, sorter in enumerate(sorters)]
            if earlier:
                await self._run.gather([pile.hand_over(add) for pile, add in zip(earlier, adds, strict=True)])
            else:
                await self._run.gather([self._load(side, input, adds[side]) for side, input in enumerate(inputs)])
            sides = [drained(self._run, sorter) for sorter in sorters]
            while parts := await next_parts(self._run, sides, self._room):
                await self._pair(index, parts)
            self._results.end_pass(self._ties)
        await self._results.put_the_rest(self._left)

    async def _load(self, side: int, input: Channel, add: Callable[[Batch], Awaitable[None]]) -> None:
        while batch := await input.next():
            facts = facts_of(batch.keys)._replace(serial=np.arange(input.taken - len(batch), input.taken))
            self._results.proof.count_input(side, len(batch), exact.total(facts.amounts))
            self._cautions.see(side, batch)
            await add(entries(keys_in(batch), facts.state, batch))

    async def _add(self, index: int, side: int, sorter: Sorter, batch: Batch) -> None:
        def keyed() -> tuple[Batch, Mask]:
            keyer = self._keyers[side].keyers[index]
            keys = keys_in(batch) if index == 0 else keyer.keys(batch.rows)[0] if keyer else _no_keys(len(batch))
            blocks, takes_part = blocks_of(self._rules[index], side, cast(ArrayKeys, keys), facts_of(batch.keys))
            return entries(blocks, facts_of(batch.keys).state, batch), takes_part

        whole, takes_part = await self._run.compute(keyed, batch.nbytes // 16)
        await self._leave(side, whole, ~takes_part)
        if takes_part.any():
            await sorter.add(whole if takes_part.all() else _compacted(whole, takes_part))

    async def _leave(self, side: int, batch: Batch, chosen: Mask) -> None:
        if chosen.any():
            free = entries(_no_keys(len(batch)), facts_of(batch.keys).state, batch)
            await self._left[side].add(await self._run.compute(partial(_compacted, free, chosen), batch.nbytes))

    async def _pair(self, index: int, parts: Sequence[Part]) -> None:
        if not all(parts):
            for side, part in enumerate(parts):
                async for _, batch in part.pieces():
                    self._cautions.see_left(index, side, batch, every := np.ones(len(batch), np.bool_))
                    await self._leave(side, batch, every)
                part.clear()
            return
        keys, facts = zip(*(part.keys_and_facts() for part in parts), strict=True)
        verdict = await self._run.compute(partial(pair, self._rules[index], keys, facts), 256 * sum(map(len, keys)))
        await self._results.put_matches(verdict.matches, parts, facts)
        for side, part in enumerate(parts):
            is_free = np.ones(len(keys[side]) + 1, np.bool_)  # the last is for ABSENT
            is_free[verdict.matches[side]] = False
            doubts = self._doubts(facts[side], verdict.doubts[side])
            async for own, batch in part.pieces():
                self._cautions.see_left(index, side, batch, is_free[own])
                state = facts_of(batch.keys)._replace(doubt=doubts[own]).state
                await self._leave(side, entries(keys_in(batch), state, batch), is_free[own])
            part.clear()
        self._ties += verdict.ties

    def _doubts(self, facts: Facts, new: Ints) -> Ints:
        """A record keeps the number of its last tie."""
        return np.where(new > 0, self._ties + new, np.where(facts.doubt == NO_DOUBT, new, facts.doubt))


def _no_keys(count: int) -> ArrayKeys:
    return ArrayKeys(np.zeros(count, np.int64))


def _compacted(batch: Batch, chosen: Mask) -> Batch:
    return batch.take(np.flatnonzero(chosen)).compact()
