"""Turning input that is in `sort`'s order into the finer order that a diff or a join matches by."""

from collections.abc import Mapping, Sequence
from typing import Any

from streammerge.errors import UsageError
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.merge.duplicates import Distinct, resume_distinct
from streammerge.operations.sort.sorted_run import SortedRun
from streammerge.operations.sort.sorter import Sorter
from streammerge.records.batch import Batch
from streammerge.records.keys.matching import TwoKeys
from streammerge.runtime.channel import Channel
from streammerge.runtime.pile import Pile
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

_BLOCKS_HELD = 4


@dataclass
class Ties:
    """Sort the records that tie in order by their matching keys, and apply `distinct`.

    Emits   at once a record whose key is spelt plainly, which is first among its ties; others when
            their key has passed.
    Holds   those others, on disk if they are many.
    """

    input: StepInput
    output: Channel
    run: Run
    rejects: Rejects
    distinct: Distinct | None = None
    held: Batch | None = None  # with both its keys
    passed: int = 0  # of the records in the pile, in their order

    def __post_init__(self) -> None:
        self._pile = Pile(self.run, self.run.budget.memory // 16)  # takes the place of `held` for a large tie

    async def settle(self) -> None:
        input = self.input.channel
        await self._sort_large_tie()
        while batch := await input.peek():
            whole = Batch.concat([self.held, batch]) if self.held else batch
            keys = both_keys(whole)
            if keys.matching is not keys.ordering and keys.matching.first_disorder() is not None:
                whole = whole.take(await self.run.compute(keys.matching.order, keys.matching.work))
            settled = both_keys(whole).matching.count_below(keys.at(-1), inclusive=True)
            input.drop(len(batch))
            self.held = whole.slice(settled).compact() if settled < len(whole) else None
            await self._emit(whole.slice(0, settled))
            if (held := self.held) and held.nbytes > _BLOCKS_HELD * self.run.budget.block:
                self.held = None
                await self._pile.add(held)
                await self._sort_large_tie()
        held, self.held = self.held, None
        if held:
            await self._emit(held)
        if self.distinct and (last := self.distinct.rest()):
            await self.output.put(last)

    async def _emit(self, batch: Batch) -> None:
        passed, bad = self.distinct(matching(batch)) if self.distinct else (matching(batch), [])
        await self.rejects.emit(self.output, [passed], bad)

    async def _sort_large_tie(self) -> None:
        """The pile stays whole until its last record has gone out, so after a crash it is just sorted again."""
        if not self._pile:
            return
        run, input, key = self.run, self.input.channel, (await self._pile.read(0)).keys.at(-1)
        while (batch := await input.peek()) and (count := batch.keys.count_below(key, inclusive=True)):
            await self._pile.add(input.take(count))
        sorter, ordered = Sorter(run, run.budget.sort_memory), SortedRun(run, run.budget.block)
        for index in range(len(self._pile)):
            await sorter.add(matching(await self._pile.read(index)))
        await sorter.drain(ordered)
        ordered.end()
        while batch := await ordered.next():
            if new := batch.slice(min(max(self.passed - (ordered.taken - len(batch)), 0), len(batch))):
                self.passed = ordered.taken
                await self._emit(new)
        self._pile.clear()
        self.passed = 0

    def snapshot(self) -> dict[str, Any]:
        return {
            "output": self.output.snapshot(),
            "distinct": self.distinct and self.distinct.snapshot(),
            "pile": self._pile.snapshot(),
            "passed": self.passed,
            "held": self.held,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        def rekeyed(batch: Batch | None, pending: bool = True) -> Batch | None:
            batch = self.input.restored(batch) if pending else self.input.remembered(batch)
            return batch and matching(batch)

        self.output.restore(filter(None, map(rekeyed, saved["output"])))
        self.output.restore(filter(None, [resume_distinct(self.distinct, saved["distinct"], rekeyed)]))
        refuse_rekeying(self.input, saved["pile"])
        self._pile.restore(saved["pile"])
        self.passed, self.held = saved["passed"], self.input.restored(saved["held"])


def refuse_rekeying(input: StepInput, pile: Sequence[object]) -> None:
    if pile and input.rekeys:
        raise UsageError(
            f"the key's type has changed while the job is in the middle of one large key of {input.feed.name}.",
            "Undo the change, let that key go out, and then make it again.",
        )


def both_keys(batch: Batch) -> TwoKeys:
    assert isinstance(batch.keys, TwoKeys)
    return batch.keys


def matching(batch: Batch) -> Batch:
    return batch.with_keys(batch.keys.matching) if isinstance(batch.keys, TwoKeys) else batch
