"""Bringing together the records that may be candidates for each other in one pass.

Those share a *block*: the pass's key, and if amounts must be equal, the amount too. Each side is sorted by that.
"""

from collections.abc import AsyncIterator, Sequence
from typing import cast

import numpy as np

from streammerge.expressions import exact
from streammerge.kernel.binding import Ints, Mask
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.match.facts import Facts, facts_of
from streammerge.operations.match.options import EXACT, Pass
from streammerge.operations.sort.sorter import Sorter, drained
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import KeysWithState
from streammerge.records.keys.time_keys import NO_TIME, are_void
from streammerge.runtime.channel import Channel
from streammerge.runtime.pile import Pile
from streammerge.runtime.run import Run

_LARGEST = 2**62


def blocks_of(rule: Pass, side: int, keys: ArrayKeys, facts: Facts) -> tuple[ArrayKeys, Mask]:
    """Each record's block, and whether it takes part in the pass."""
    takes_part = ~are_void(keys) & (facts.scale >= 0)
    if rule.within and not rule.sums(side):
        takes_part &= facts.time != NO_TIME
    if rule.tolerance != EXACT or rule.sum:
        return keys, takes_part
    cents = exact.rounded(facts.amounts, "floor", 2).units if (facts.scale != 2).any() else facts.units
    by_amount = ArrayKeys(cents.clip(-_LARGEST, _LARGEST).astype(np.int64))
    if not rule.keys:
        return by_amount, takes_part
    return (keys if keys.parts == 1 else ArrayKeys(keys.widened())).followed_by(by_amount), takes_part


class Part:
    """What one side has of some whole blocks. Its keys and facts are in memory, but its records need not be."""

    def __init__(self, run: Run, room: int) -> None:
        self._run, self._room, self._pile = run, room, Pile(run, room)
        self._keys: list[KeysWithState] = []
        self._arranged: Channel | None = None

    def __bool__(self) -> bool:
        return bool(self._keys)

    async def add(self, batch: Batch) -> None:
        if batch:
            self._keys.append(cast(KeysWithState, batch.keys))
            await self._pile.add(Batch(batch.rows, batch.origin))

    def keys_and_facts(self) -> tuple[ArrayKeys, Facts]:
        """This blocks."""
        whole = self._keys[0] if len(self._keys) == 1 else self._keys[0].joined(self._keys)
        return cast(ArrayKeys, whole.ordering), facts_of(whole)

    async def pieces(self) -> AsyncIterator[tuple[slice, Batch]]:
        """Its records, each piece with the places that they have."""
        start = 0
        for index, keys in enumerate(self._keys):
            yield slice(start, start := start + len(keys)), (await self._pile.read(index)).with_keys(keys)

    @property
    def record_size(self) -> int:
        return self._pile.size // sum(map(len, self._keys))

    async def arrange(self, places: Ints) -> None:
        """The records at these places are about to be fetched, in this order."""
        if len(self._pile) == 1:
            return
        ranks, sorter = np.full(sum(map(len, self._keys)), ABSENT), Sorter(self._run, 2 * self._room)
        ranks[places[places != ABSENT]] = np.flatnonzero(places != ABSENT)
        async for own, batch in self.pieces():
            if len(wanted := np.flatnonzero(ranks[own] != ABSENT)):
                await sorter.add(batch.with_keys(ArrayKeys(ranks[own])).take(wanted))
        self._arranged = drained(self._run, sorter)

    async def fetch(self, places: Ints) -> tuple[Batch | None, Ints]:
        """A batch that has the next of the arranged records, and where each is in that. Some may be ABSENT."""
        if not self._arranged:
            return await self._pile.read(0), places
        is_there, parts = places != ABSENT, list[Batch]()
        while missing := int(is_there.sum()) - sum(map(len, parts)):
            parts.append(self._arranged.take(min(missing, len(cast(Batch, await self._arranged.peek())))))
        return Batch.concat(parts) if parts else None, np.where(is_there, np.cumsum(is_there) - 1, ABSENT)

    def clear(self) -> None:
        self._pile.clear()


async def next_parts(run: Run, sides: Sequence[Channel], room: int) -> list[Part] | None:
    """All the whole blocks that are in view, or else the one at the front, however long that is."""
    heads = [await side.peek() for side in sides]
    if not any(heads):
        return None
    bound, parts = min(head.keys.at(-1) for head in heads if head), [Part(run, room) for _ in sides]
    counts = [head.keys.count_below(bound) if head else 0 for head in heads]
    for side, part, count in zip(sides, parts, counts, strict=True):
        if count:
            await part.add(side.take(count))
        while not any(counts) and (head := await side.peek()) and (own := head.keys.count_below(bound, inclusive=True)):
            await part.add(side.take(own))
    return parts
