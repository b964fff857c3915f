"""The sequence merge.

It is not a sorted merge with a check: that would stall on a quiet input while the next number is ready.
"""

import asyncio
import logging
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streammerge.errors import DataError
from streammerge.operators.late import Lateness
from streammerge.operators.window import Window
from streammerge.options.operations import MergeOptions
from streammerge.records.batch import Batch
from streammerge.records.keys import Keys
from streammerge.records.origin import BadRecord
from streammerge.runtime.channel import Channel, any_ready
from streammerge.runtime.run import Run

log = logging.getLogger("streammerge")
_GAPS_REMEMBERED = 10_000
_GAPS_REPORTED = 10


@dataclass
class Count:
    """How far a sequence has come."""

    next: int
    written: int = 0
    skipped: list[list[int]] = field(default_factory=list)  # [first, past] of numbers that may still come late

    def claim(self, number: int) -> bool:
        """Whether `number` was skipped. It is then no longer, so that a second one is a repeat."""
        index = bisect_right(self.skipped, number, key=lambda span: span[0]) - 1
        if index < 0 or number >= self.skipped[index][1]:
            return False
        first, past = self.skipped[index]
        self.skipped[index : index + 1] = [span for span in ([first, number], [number + 1, past]) if span[0] < span[1]]
        return True


@dataclass
class Sequencer:
    """Merge inputs by an integer key that counts up without gaps or repeats.

    Emits   as soon as any input has the next number. Files, which are never quiet, are waited for.
    Ends    when every input has ended.
    Holds   nothing.
    """

    inputs: Sequence[Channel]
    output: Channel
    run: Run
    options: MergeOptions
    count: Count
    name: str  # of the key
    windows: Sequence[Window] = ()
    patient: bool = False  # a proven gap is waited out, not an error
    _missing: tuple[int, float] | None = None  # a number, and since when

    async def merge(self) -> None:
        while open_inputs := [channel for channel in self.inputs if not channel.done]:
            heads = {c: head for c in open_inputs if (c.ready or not c.live) and (head := await c.peek())}
            rising = {channel: head.slice(0, head.keys.first_disorder()) for channel, head in heads.items()}
            if stale := next((c for c, head in rising.items() if head.keys.at(0) < self.count.next), None):
                await self._pass_stale(stale.take(rising[stale].keys.count_below(self.count.next)))
            elif any(head.keys.at(0) == self.count.next for head in rising.values()):
                await self._pass_run(rising)
            elif not self._call_windows(rising):
                await self._wait(heads)
        if self.options.expect not in (None, self.count.written):
            raise DataError(
                f"the sequence has {self.count.written:,} records, but --expect is {self.options.expect:,}.",
                f"It ends before {self.name} {self.count.next}. Check that no input is missing or cut short.",
            )

    async def _pass_run(self, rising: Mapping[Channel, Batch]) -> None:
        # A file may hold a repeat just past what it shows, so the run stops where that does.
        lasts = [h.keys.at(-1) + 1 for c, h in rising.items() if not c.live and not c.all_shown(len(h))]
        limit = min([self.count.next + sum(map(len, rising.values())), *lasts])
        merged = Batch.concat([head.slice(0, head.keys.count_below(limit)) for head in rising.values()])
        merged = merged.take(merged.keys.order())
        starts = merged.keys.starts()
        length = (merged.keys if len(starts) == len(merged) else merged.keys.take(starts)).counted_from(self.count.next)
        self.count.next += length
        self.count.written += length
        for channel, head in rising.items():
            channel.drop(head.keys.count_below(self.count.next))
        total = merged.keys.count_below(self.count.next)
        if total == length:
            return await self.run.emit(self.output, [merged.slice(0, length)], [])
        firsts = set(map(int, starts[:length]))
        repeats = self._repeats(merged, [index for index in range(total) if index not in firsts])
        return await self.run.emit(self.output, [merged.take(starts[:length])], repeats)

    async def _pass_stale(self, batch: Batch) -> None:
        numbers = [batch.keys.at(index) for index in range(len(batch))]
        early = [index for index, number in enumerate(numbers) if number < self.options.start]
        late = [index for index, number in enumerate(numbers) if self.count.claim(number)]
        others = sorted(set(range(len(batch))).difference(early, late))
        problem = "{} {} is below the start, {}."
        bad = [
            batch.bad(i, problem.format(self.name, numbers[i], self.options.start), "Set --start.", fatal=True)
            for i in early
        ]
        lateness = Lateness(self.options.late, self.run.counters)
        refused = lateness.refusals(batch, late, lambda index: f"{self.name} {numbers[index]}")
        self.count.written += len(late) - len(refused)
        await self.run.emit(
            self.output, [] if refused else [batch.take(late)], bad + refused + self._repeats(batch, others)
        )

    def _repeats(self, batch: Batch, indices: Sequence[int]) -> list[BadRecord]:
        if self.options.duplicates == "first":
            self.run.counters.events.update({"duplicates": len(indices)} if indices else {})
            return []
        remedy = "To keep the first of each number, use --duplicates first."
        return [batch.bad(i, f"{self.name} {batch.keys.at(i)} is repeated.", remedy, fatal=True) for i in indices]

    def _call_windows(self, rising: Mapping[Channel, Batch]) -> bool:
        """Have the windows of live inputs give up the numbers that are due. Tells whether they had any."""
        holding = [(window, window.held.keys) for window in self.windows if window.held and window.output.live]
        if not any(keys.at(0) <= self.count.next for _, keys in holding):
            return False
        parts: list[Keys] = [keys for _, keys in holding] + [head.keys for head in rising.values()]
        keys = parts[0].joined(parts)
        keys = keys.take(keys.order())
        keys = keys.take(keys.starts())
        due = self.count.next + keys.slice(keys.count_below(self.count.next), len(keys)).counted_from(self.count.next)
        for window, held in holding:
            window.release(held.count_below(due))
        # What a window gave up may be queued behind a higher number.
        return any(window.output not in rising and len(window.output) for window, _ in holding)

    async def _wait(self, heads: Mapping[Channel, Batch]) -> None:
        """The next number is not there: wait for it, skip it, or fail."""
        empty = [channel for channel in self.inputs if channel not in heads and not channel.done]
        ahead = [*heads.values(), *(window.held for window in self.windows if window.held)]
        if not ahead:
            return await any_ready(empty) if empty else None
        after = min(ahead, key=lambda head: head.keys.at(0))
        now, timeout = asyncio.get_running_loop().time(), self.options.gap_timeout
        if not self._missing or self._missing[0] != self.count.next:
            self._missing = self.count.next, now
        left = None if timeout is None else self._missing[1] + timeout - now
        proven = not empty
        if (left is not None and left <= 0) or (
            proven and (self.options.gaps == "skip" or (timeout and not self.patient))
        ):
            return self._skip_to(after.keys.at(0))
        if proven and not self.patient:
            raise self._gap_error(after, heads)
        self.run.counters.gap = self.count.next, after.keys.at(0) - 1
        await (any_ready(empty, starving=True, timeout=left) if empty else asyncio.sleep(left or 1))
        self.run.counters.gap = None
        return None

    def _skip_to(self, number: int) -> None:
        if len(self.count.skipped) < _GAPS_REPORTED:
            log.warning("%s missing; going on from %d.", self._numbers_before(number), number)
        self.run.counters.events["gaps"] += number - self.count.next
        self.count.skipped = [*self.count.skipped[-_GAPS_REMEMBERED:], [self.count.next, number]]
        self.count.next = number

    def _gap_error(self, after: Batch, heads: Mapping[Channel, Batch]) -> DataError:
        number = after.keys.at(0)
        remedy = "Look for a lost record or input, or go on past gaps with --gaps skip."
        if self.count.next == self.options.start:
            remedy = f"If the sequence starts at {number}, use --start {number}. To go on past gaps, use --gaps skip."
        if any(head.keys.first_disorder() for head in heads.values()):
            remedy = "An input is out of order: sort it first, or repair that with --window N."
        return after.place(0).error(f"{self._numbers_before(number)} missing: the next is {number}.", remedy)

    def _numbers_before(self, number: int) -> str:
        first = self.count.next
        return f"{self.name} {first} is" if number == first + 1 else f"{self.name} {first} to {number - 1} are"
