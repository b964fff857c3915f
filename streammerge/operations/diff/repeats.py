"""The diff under `--duplicates pair`. A key's identical records pair first, and then its others in their order."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from streammerge.kernel import order
from streammerge.kernel.binding import Ints
from streammerge.operations.diff.flagging import Differ
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.sides.ties import matching, refuse_rekeying
from streammerge.operations.sort.sorter import Sorter, drained
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.matching import TwoKeys
from streammerge.records.rows.rows import Rows
from streammerge.runtime.channel import Channel
from streammerge.runtime.pile import Pile


class Repeats:
    """Emits   a key when both inputs have passed it.
    Holds   the records of one key, on disk if they are many, and 8 bytes for each of those in memory.
    """

    def __init__(self, differ: Differ, inputs: Sequence[StepInput], hashes: Callable[[int, Rows], Ints]) -> None:
        """`hashes` is given a side and some of its records, and gives numbers that are equal for identical ones."""
        self._differ, self._inputs, self._hashes, self._run = differ, inputs, hashes, differ.run
        self._piles = [Pile(self._run, self._run.budget.memory // 16) for _ in inputs]  # with the key at the front
        self._passed = 0  # of that key's places in the result, before the last restart
        self._arranged: Sequence[Channel] = ()

    async def diff(self, *sides: Channel) -> None:
        await self._put_the_piled_key(sides)
        while any(heads := await self._differ.heads(*sides)):
            lasts = [h.keys.at(-1) for side, h in zip(sides, heads, strict=True) if h and not side.all_shown(len(h))]
            bound = min(lasts, default=None)
            counts = [0 if not head else head.keys.count_below(bound) if lasts else len(head) for head in heads]
            if any(counts):
                await self._differ.put(sides, heads, counts, self._identical_first)
            else:
                await self._pile_up(sides, bound)
                await self._put_the_piled_key(sides)

    def _identical_first(self, parts: Sequence[Batch | None]) -> Sequence[Batch | None]:
        """Of whole keys. This blocks."""
        old, new = parts
        if not (old and new) or all(len(part.keys.starts()) == len(part) for part in (old, new)):
            return parts
        keys = np.split(old.keys.joined([old.keys, new.keys]).ranks(), [len(old)])
        orders = _orders(keys, [self._hashes(0, old.rows), self._hashes(1, new.rows)])
        return old.take(orders[0]), new.take(orders[1])

    async def _pile_up(self, sides: Sequence[Channel], key: Any) -> None:
        for side, pile in zip(sides, self._piles, strict=True):
            while (head := await side.peek()) and (count := head.keys.count_below(key, inclusive=True)):
                await pile.add(side.take(count).compact())

    async def _put_the_piled_key(self, sides: Sequence[Channel]) -> None:
        """The piles stay whole until its last record has gone out, so after a crash it is just arranged again."""
        if not (some := next(filter(None, self._piles), None)):
            return
        await self._pile_up(sides, (await some.read(0)).keys.at(0))
        whole = [await self._hashes_of(side) for side in (0, 1)]
        orders = await self._run.compute(partial(_orders, list(map(np.zeros_like, whole)), whole), 8 * len(whole[0]))
        self._arranged = [await self._in_order(pile, own) for pile, own in zip(self._piles, orders, strict=True)]
        await self._differ.diff(*self._arranged)
        for pile in self._piles:
            pile.clear()
        self._passed, self._arranged = 0, ()

    async def _hashes_of(self, side: int) -> Ints:
        found = [np.empty(0, np.int64)]
        for index in range(len(self._piles[side])):
            batch = await self._piles[side].read(index)
            size = 0 if batch.has_objects else batch.nbytes
            found.append(await self._run.compute(partial(self._hashes, side, batch.rows), size))
        return np.concatenate(found)

    async def _in_order(self, pile: Pile, places: Ints) -> Channel:
        """Without those that went out before the last restart."""
        sorter, ranks, start = Sorter(self._run, self._run.budget.sort_memory // 2), np.argsort(places), 0
        for index in range(len(pile)):
            batch = await pile.read(index)
            own, start = ranks[start : start + len(batch)], start + len(batch)
            if len(wanted := np.flatnonzero(own >= self._passed)):
                await sorter.add(batch.with_keys(TwoKeys(ArrayKeys(own), batch.keys)).take(wanted))
        return drained(self._run, sorter)

    def snapshot(self) -> dict[str, Any]:
        passed = self._passed + max((side.taken for side in self._arranged), default=0)
        return {"piles": [pile.snapshot() for pile in self._piles], "passed": passed}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._passed = saved["passed"]
        for pile, input, pieces in zip(self._piles, self._inputs, saved["piles"], strict=True):
            if self._passed or not all(isinstance(piece, Batch) for piece in pieces):
                refuse_rekeying(input, pieces)
            rekeyed = [matching(each) for each in map(input.restored, pieces) if each] if input.rekeys else pieces
            pile.restore(rekeyed)


def _orders(keys: Sequence[Ints], hashes: Sequence[Ints]) -> list[Ints]:
    """For each side, an order by key in which the records that have a twin come first, as NEW has them."""
    kinds = np.unique(np.concatenate(hashes), return_inverse=True)[1]
    identities = np.split(np.concatenate(keys) * len(kinds) + kinds, [len(keys[0])])
    by_identity = list(map(order.sort, identities))
    of_old, of_new = order.pair(identities[0][by_identity[0]], identities[1][by_identity[1]])
    twins = [by_identity[side][own[(of_old | of_new) >= 0]] for side, own in enumerate((of_old, of_new))]
    orders = []
    for own, places in zip(keys, twins, strict=True):
        ranks = len(keys[1]) + np.arange(len(own))
        ranks[places] = twins[1]
        orders.append(np.lexsort([ranks, own]))
    return orders
