"""The splits: dealing one stream's records to several outputs."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise

from streammerge.operations.split.grouping import part_numbers
from streammerge.records.batch import Batch, beside
from streammerge.records.keys.keyer import Keyer
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.schema.types import Type
from streammerge.runtime.channel import Channel, any_emptied
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

_PROMPT = 0.01  # an output that comes back for more this soon gets more at a time
_RECORDS_A_PART = 512

Shares = Mapping[int, Batch]  # by part, for those that get something
Deal = Callable[[Batch, int], Shares]  # takes a batch, and how many records came before it


@dataclass
class Dealer:
    input: Channel
    outputs: Sequence[Channel]
    run: Run
    number: tuple[str, int] | None = None  # a field, and the first number
    dealt: int = 0

    def snapshot(self) -> int:
        return self.dealt

    def restore(self, saved: int) -> None:
        self.dealt = saved

    async def deal(self, share_out: Deal) -> None:
        """Give each output its share of each batch.

        Emits   when the input has records and the outputs that were last given some have room.
        Holds   nothing.
        """
        while batch := await self._enough():
            size = 0 if isinstance(batch.rows, ObjectRows) else batch.nbytes
            shares = await self.run.compute(partial(self._shares, share_out, batch), size)
            self.input.drop(len(batch))
            self.dealt += len(batch)
            for part, share in shares.items():
                self.outputs[part].push(share)
            for part in shares:
                await self.outputs[part].room()

    async def deal_blocks(self, size: int) -> None:
        """Give `size` records to each output in turn and end it. The last takes the rest.

        Emits   when the input has records.
        Holds   nothing.
        """
        for count, output in enumerate(self.outputs, 1):
            stop = count * size if count < len(self.outputs) else sys.maxsize
            while self.dealt < stop and (head := await self.input.peek()):
                batch = self._numbered(self.input.take(min(len(head), stop - self.dealt)))
                self.dealt += len(batch)
                await output.put(batch)
            output.end()

    async def deal_greedily(self) -> None:
        """Give records to whichever output has taken all that it was given.

        Emits   when the input has records and an output is empty: one record at first, more to a quick output.
        Holds   nothing.
        """
        clock = asyncio.get_running_loop().time
        turns = dict.fromkeys(self.outputs, (1, -1.0))  # the size and time of each one's last, longest ago first
        while await self.input.peek():
            await any_emptied(self.outputs)
            output = next(output for output in turns if not len(output))
            size, given_at = turns.pop(output)
            size = 2 * size if clock() - given_at < _PROMPT else max(size // 2, 1)
            batch = self._numbered(self.input.take(min(size, len(await self.input.peek() or ()))))
            turns[output] = len(batch), clock()
            self.dealt += len(batch)
            output.push(batch)

    async def _enough(self) -> Batch | None:
        """A file is dealt in batches that give each of many parts a share worth writing."""
        wanted = 0 if self.input.live else _RECORDS_A_PART * len(self.outputs)
        self.input.want(wanted)
        while len(self.input) < wanted and not (self.input.full or self.input.ended or self.input.error):
            await self.input.news(None)
        return await self.input.peek()

    def _shares(self, share_out: Deal, batch: Batch) -> Shares:
        batch = batch.with_rows(batch.rows.joined([batch.rows])) if len(self.outputs) > 4 else batch
        return share_out(self._numbered(batch), self.dealt)

    def _numbered(self, batch: Batch) -> Batch:
        if not self.number:
            return batch
        name, first = self.number[0], self.number[1] + self.dealt
        return batch.with_rows(beside([batch.rows, _numbers(name, range(first, first + len(batch)), batch.rows)]))


def _numbers(name: str, numbers: range, like: Rows) -> Rows:
    if isinstance(like, ObjectRows):
        return ObjectRows([{name: number} for number in numbers], {name: Type("int")})
    import numpy as np
    import pyarrow as pa

    from streammerge.records.rows.stored_rows import StoredRows

    return StoredRows.of(pa.record_batch({name: np.arange(numbers.start, numbers.stop)}))


def in_turn(parts: int, batch: Batch, before: int) -> Shares:
    """One record to each part in turn."""
    if parts == 1:
        return {0: batch}
    every: Indices = range(len(batch))
    if not isinstance(batch.rows, ObjectRows):
        import numpy as np

        every = np.arange(len(batch))
    return {(before + first) % parts: batch.take(every[first::parts]) for first in range(min(parts, len(batch)))}


def by_key(keyer: Keyer, parts: int, batch: Batch, before: int) -> Shares:
    """Equal keys to one part."""
    numbers = part_numbers(keyer, batch.rows, batch.keys, parts)
    if not isinstance(numbers, Sequence):
        from streammerge.kernel.order import sort

        order = sort(numbers)
        bounds = numbers[order].searchsorted(range(parts + 1)).tolist()
        return {
            part: batch.take(order[start:stop]) for part, (start, stop) in enumerate(pairwise(bounds)) if start < stop
        }
    shares: defaultdict[int, list[int]] = defaultdict(list)
    for index, part in enumerate(numbers):
        shares[part].append(index)
    return {part: batch.take(share) for part, share in shares.items()}
