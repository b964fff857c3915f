"""The sequence merge that keeps a count for each value of a field."""

import asyncio
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from streammerge.errors import DataError, ResourceError, UsageError
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.operations.merge.next_numbers import UNDO, NextNumbers, keys_in, values_of
from streammerge.operations.merge.numbers import Count, Judge, too_far
from streammerge.operations.merge.options import MergeOptions
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.matching import TwoKeys
from streammerge.records.origin import BadRecord
from streammerge.runtime import store
from streammerge.runtime.channel import Channel, any_ready
from streammerge.runtime.nodes import Gap, NodeContext

if TYPE_CHECKING:
    from streammerge.operations.merge.first_values import FirstValues

_AT_ONCE = 8192  # records; the loop stands still while they are counted
_VALUES_WITH_GAPS = 10_000  # that are remembered
_FOR_A_WAITING_RECORD = 200  # bytes, beside the record itself


class SequencerPer:
    """Merge inputs in any order by a number that counts up for each value of a field.

    Emits   a record as soon as those before it of its own value have gone out.
    Ends    when every input has ended. Only then is a gap proven.
    Holds   a count for each value, and the records that wait. Both go to disk past their share of the memory budget.
    """

    def __init__(
        self,
        inputs: Sequence[Channel],
        output: Channel,
        context: NodeContext,
        options: MergeOptions,
        name: str,
        per: Keyer,
        counts: NextNumbers,
        max_jump: int,
        firsts: "FirstValues | None" = None,
    ) -> None:
        self._context, run = context, context.run
        self._inputs, self._output, self._run, self._options = inputs, output, run, options
        self.gap: Gap | None = None  # that has been waited for longest
        self._name, self._per, self._counts, self._max_jump = name, per, counts, max_jump
        self._firsts = firsts  # only in a job with state
        self._store = store.Store(run, run.budget.memory // 2)
        self._waiting: dict[Any, dict[int, int]] = {}  # by value and number, the serial numbers in the store
        self._in_order: dict[Any, list[int]] = {}  # those numbers as a heap, for the values that have had a timeout
        self._held = 0
        self._pending: list[int] = []  # serial numbers of what is to go out
        self._deadlines = deque[tuple[float, Any, int]]()
        self._skipped: dict[Any, Count] = {}
        self._has_forgotten = False
        self._judge = Judge(options, context.counts)
        self._written = 0
        self._since_sweep = 0

    def holdings(self) -> dict[str, Any]:
        return {"held": self._held, "counts": len(self._counts)}

    async def merge(self) -> None:
        clock = asyncio.get_running_loop().time
        await self._put_out()
        while open_inputs := [channel for channel in self._inputs if not channel.done]:
            if all(channel.live for channel in open_inputs):
                await any_ready(
                    open_inputs, timeout=max(self._deadlines[0][0] - clock(), 0) if self._deadlines else None
                )
            for channel in open_inputs:
                if (channel.ready or not channel.live) and (head := await channel.peek()):
                    await self._take(channel, head.slice(0, _AT_ONCE))
            while self._deadlines and self._deadlines[0][0] <= clock() and len(self._pending) < _AT_ONCE:
                _, value, number = self._deadlines.popleft()
                self._skip_to(value, number)
            await self._put_out()

    async def end(self) -> None:
        """Every gap that is left is proven."""
        options = self._options
        if self._waiting and not (options.gaps == "skip" or options.gap_timeout):
            value, waiting = min(self._waiting.items(), key=lambda item: min(item[1].values()))
            record, missing = self._record(waiting[after := min(waiting)]), self._counts.next.get(value, options.start)
            others = f" {len(self._waiting) - 1:,} other values have a gap too." if len(self._waiting) > 1 else ""
            raise self._judge.gap_error(record.place(0), self._label(record), missing, after, others)
        while self._waiting:
            for value in sorted(self._waiting, key=lambda value: min(self._waiting[value].values())):
                self._skip_to(value, max(self._waiting[value]))
                if len(self._pending) > _AT_ONCE:
                    await self._put_out()
        await self._put_out()
        if options.expect not in (None, self._written):
            problem = say("the sequences have {:,} records, but {--expect} is {:,}.", self._written, options.expect)
            raise DataError(problem, "Check that no input is missing or cut short.")

    async def _take(self, channel: Channel, batch: Batch) -> None:
        values, misfits = await self._run.compute(partial(self._per.keys, batch.rows), batch.keys.work * 8)
        count, batch = len(batch), batch.with_keys(TwoKeys(batch.keys, values))
        bad = [batch.bad(index, *why, kind="bad_key") for index, *why in misfits]
        batch = batch.without([index for index, *_ in misfits])
        each_value = values_of(keys_in(batch)[1])
        await self._counts.make_ready(each_value, self._waiting)
        channel.drop(count)
        unseen = set(each_value if self._firsts else ()).difference(self._counts.next).difference(self._waiting)
        due, behind, stored, stale, far = self._count(batch, each_value)
        if self._firsts and unseen:
            firsts = {
                each_value[index]: index for index in sorted(due + behind + stored)[::-1] if each_value[index] in unseen
            }
            self._firsts.add(channel, batch.take(sorted(firsts.values())))
        late, refused = self._judged(batch, stale, far)
        for some in filter(None, (stored, behind)):  # apart, so that one that waits does not keep the others stored
            self._store.add(batch.take(some).compact())
        self._written += len(due) + len(behind) + len(late)
        await self._context.rejects.emit(self._output, [batch.take(sorted(due + late) if late else due)], bad + refused)
        if self._held * _FOR_A_WAITING_RECORD > max(self._run.budget.memory, 64 << 20):
            raise ResourceError(
                f"{self._held:,} records are waiting for their turn, and the list of them does not fit in memory.",
                say("Raise {--memory}, add {--gap-timeout}, or sort the input by its value and number first."),
            )
        await self._put_out()

    def _count(self, batch: Batch, values: list[Any]) -> tuple[list[int], ...]:
        """The records that go out at once, those behind others, those that wait, repeats or late ones, and absurd ones.

        What a record lets out is `pending`. So are all later ones, so that the order does not depend on the batches.
        """
        numbers = values_of(keys_in(batch)[0], as_numbers=True)
        counts, waiting, start, timeout = (
            self._counts.next,
            self._waiting,
            self._options.start,
            self._options.gap_timeout,
        )
        due: list[int] = []
        stored: list[int] = []
        stale: list[int] = []
        far: list[int] = []
        behind: list[int] = []
        deadline = asyncio.get_running_loop().time() + (timeout or 0)
        for index, (value, number) in enumerate(zip(values, numbers, strict=True)):
            expected = counts.get(value, start)
            if number == expected and value not in waiting:
                counts[value] = number + 1
                if self._pending:
                    self._pending.append(~len(behind))
                (behind if self._pending else due).append(index)
            elif number < expected or number in waiting.get(value, ()):
                stale.append(index)
            elif number > expected + self._max_jump and batch.place(index).input.sender:
                far.append(index)
            else:
                waiting.setdefault(value, {})[number] = self._store.end + len(stored)
                if value in self._in_order:
                    heappush(self._in_order[value], number)
                stored.append(index)
                self._held += 1
                if number == expected:
                    self._let_out(value, number)
                elif timeout:
                    self._deadlines.append((deadline, value, number))
        self._counts.note(values)
        first = self._store.end + len(stored)
        self._pending = [serial if serial >= 0 else first + ~serial for serial in self._pending]
        return due, behind, stored, stale, far

    def _let_out(self, value: Any, number: int) -> None:
        waiting, first = self._waiting[value], number
        while number in waiting:
            self._pending.append(waiting.pop(number))
            number += 1
        self._counts.next[value] = number
        self._held, self._written = self._held - (number - first), self._written + number - first
        if not waiting:
            del self._waiting[value]
            self._in_order.pop(value, None)

    def _skip_to(self, value: Any, number: int) -> None:
        """Go past the gaps before a record, if it still waits."""
        waiting = self._waiting.get(value, {})
        if number in waiting and value not in self._in_order:
            self._in_order[value] = sorted(waiting)
        while number in waiting:
            if (after := heappop(self._in_order[value])) in waiting:
                span = [self._counts.next.get(value, self._options.start), after]
                self._judge.skip(lambda: self._label(self._record(waiting[span[1]])), [span])  # noqa: B023
                self._skipped[value] = self._skipped.pop(value, Count(0))
                self._skipped[value].skip([span])
                self._let_out(value, after)
                self._counts.note([value])
        if len(self._skipped) > 2 * _VALUES_WITH_GAPS:
            self._skipped, self._has_forgotten = dict(islice(self._skipped.items(), _VALUES_WITH_GAPS, None)), True

    def _judged(self, batch: Batch, stale: list[int], far: list[int]) -> tuple[list[int], list[BadRecord]]:
        """The late records to write, and the bad ones."""

        def named(index: int) -> str:
            return f"{self._label(batch.slice(index, index + 1))} {numbers.at(index)}"

        def claim(index: int) -> bool | None:
            value, number = values_of(values.slice(index, index + 1))[0], numbers.at(index)
            if number in self._waiting.get(value, ()):
                return False
            if value in self._skipped:
                return self._skipped[value].claim(number)
            return None if self._has_forgotten else False

        numbers, values = keys_in(batch)
        late, bad = self._judge.stale(batch, {index: numbers.at(index) for index in stale}, named, claim)
        return late, bad + [too_far(batch, index, f"{named(index)} is too far ahead.") for index in far]

    def _label(self, record: Batch) -> str:
        return f"{self._per.name} {self._per.show(record.rows, 0)}: {self._name}"

    def _record(self, serial: int) -> Batch:
        return self._store.copy(np.array([serial]))

    async def _put_out(self) -> None:
        while self._pending:
            serials = np.array(self._pending[:_AT_ONCE])
            batch, places = await self._run.compute(partial(self._store.take, serials), self._store.size)
            del self._pending[:_AT_ONCE]
            self._since_sweep += len(serials)
            await self._output.put(Batch(batch.rows, batch.origin).take(places))
        if self._since_sweep > self._held:  # so that looking through them all costs little for each
            serials = np.sort([serial for waiting in self._waiting.values() for serial in waiting.values()])
            self._store.drop(lambda piece: not np.diff(serials.searchsorted([piece.first, piece.stop]))[0])
            self._since_sweep, self._in_order = 0, {}
        self._show_oldest_gap()
        await self._store.tidy()
        if self._firsts:
            await self._firsts.store.tidy()
        await asyncio.sleep(0)

    def _show_oldest_gap(self) -> None:
        oldest = next(iter(self._waiting), None) if any(channel.live for channel in self._inputs) else None
        number = self._counts.next.get(oldest, self._options.start)
        self.gap = Gap(number, number, of_one_value=True) if oldest in self._waiting else None

    def snapshot(self) -> dict[str, Any]:
        return {
            "store": self._store.snapshot(),
            "pending": store.as_bytes(np.array(self._pending, np.int64)),
            "skipped": [[value, list(count.skipped), count.forgotten] for value, count in self._skipped.items()],
            "forgotten": self._has_forgotten,
            "written": self._written,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """A stored record still waits if its value's count has not passed it."""
        moves = self._firsts.moves if self._firsts else {}
        self._store.restore(saved["store"])
        self._pending, self._written = store.from_bytes(saved["pending"]).tolist(), saved["written"]
        self._skipped = {
            moves.get(value, value): Count(0, 0, list(spans), forgotten) for value, spans, forgotten in saved["skipped"]
        }
        self._has_forgotten = saved["forgotten"]
        for piece in self._store.pieces:
            self._counts.fetch(values_of(keys_in(piece.read())[1]))
        passed = self._counts.next
        if moves:
            self._counts.move(moves)
        for piece in self._store.pieces:
            numbers, values = keys_in(piece.read())
            for serial, value, number in zip(
                range(piece.first, piece.stop), values_of(values), values_of(numbers, as_numbers=True), strict=True
            ):
                if number >= passed.get(value, number):
                    self._wait_again(serial, moves.get(value, value), number)
        if moves:
            self._store.rekey(lambda _, batch: _moved(batch, moves))
        for value in list(self._waiting):  # a change to the job may have closed its gap
            if (number := self._counts.next.get(value, self._options.start)) in self._waiting[value]:
                self._let_out(value, number)
                self._counts.note([value])

    def _wait_again(self, serial: int, value: Any, number: int) -> None:
        waiting, timeout = self._waiting.setdefault(value, {}), self._options.gap_timeout
        if number in waiting or number < self._counts.next.get(value, self._options.start):
            raise UsageError(
                f"{self._label(self._record(serial))} {number} waits for its turn, "
                "but in the changed job that turn has gone by, or is another record's.",
                UNDO,
            )
        waiting[number] = serial
        self._held += 1
        if timeout:
            self._deadlines.append((asyncio.get_running_loop().time() + timeout, value, number))


def _moved(batch: Batch, moves: Mapping[Any, Any]) -> TwoKeys:
    numbers, values = keys_in(batch)
    return TwoKeys(numbers, ArrayKeys(Texts.of([moves.get(value, value) for value in values_of(values)])))
