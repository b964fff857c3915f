"""The sequence merge.

It is not a sorted merge with a check: that would stall on a quiet input while the next number is ready.
"""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from streammerge.errors import DataError
from streammerge.messages import say
from streammerge.operations.merge.numbers import Count, Judge, Naming, too_far
from streammerge.operations.merge.options import MergeOptions
from streammerge.records.batch import Batch
from streammerge.records.keys.keys import Keys
from streammerge.records.origin import BadRecord
from streammerge.runtime.channel import Channel, any_ready, stop_awaiting
from streammerge.runtime.nodes import Gap, NodeContext
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.operations.merge.window import Window


@dataclass
class Sequencer:
    """Merge inputs by an integer key that counts up without gaps or repeats.

    Emits   as soon as any input has the next number. Files, which are never quiet, are waited for.
    Ends    when every input has ended.
    Holds   nothing.
    """

    inputs: Sequence[Channel]
    output: Channel
    context: NodeContext
    options: MergeOptions
    count: Count
    name: str  # of the key
    windows: Collection["Window"] = ()
    patient: bool = False  # it has a network input, so a proven gap is waited out, and is no error
    max_jump: int = 1 << 62  # how far ahead of the next a network input's number may be
    _missing: tuple[int, int, float] | None = None  # a number, the highest in sight when it was missed, and when

    def __post_init__(self) -> None:
        self._judge = Judge(self.options, self.context.counts)
        self.gap: Gap | None = None  # that it is waiting for

    async def merge(self) -> None:
        while open_inputs := [channel for channel in self.inputs if not channel.done]:
            heads = {c: head for c in open_inputs if (c.ready or not c.live) and (head := await c.peek())}
            rising = {channel: head.slice(0, head.keys.first_disorder()) for channel, head in heads.items()}
            if stale := next((c for c, head in rising.items() if head.keys.at(0) < self.count.next), None):
                await self._pass_stale(stale.take(rising[stale].keys.count_below(self.count.next)))
            elif any(head.keys.at(0) == self.count.next for head in rising.values()):
                stop_awaiting(open_inputs)
                await self._pass_run(rising)
            elif self._call_windows(rising):
                continue
            elif far := self._take_far(heads):
                await self.context.rejects.emit(self.output, [], far)
            else:
                await self._wait(heads)

    def check_total(self) -> None:
        if self.options.expect not in (None, self.count.written):
            raise DataError(
                say("the sequence has {:,} records, but {--expect} is {:,}.", self.count.written, self.options.expect),
                f"It ends before {self.name} {self.count.next}. Check that no input is missing or cut short.",
            )

    async def _pass_run(self, rising: Mapping[Channel, Batch]) -> None:
        passed = self._passed_by_all(rising)
        # A file may hold a repeat just past what it shows, so the run stops where that does.
        lasts = [h.keys.at(-1) + 1 for c, h in rising.items() if not c.live and not c.all_shown(len(h))]
        limit = min([max(self.count.next + sum(map(len, rising.values())), passed), *lasts])
        merged = Batch.concat([head.slice(0, head.keys.count_below(limit)) for head in rising.values()])
        merged = merged.take(merged.keys.order())
        starts = merged.keys.starts()
        length = self._count_off(merged.keys if len(starts) == len(merged) else merged.keys.take(starts), passed)
        for channel, head in rising.items():
            channel.drop(head.keys.count_below(self.count.next))
        total = merged.keys.count_below(self.count.next)
        if total == length:
            return await self.context.rejects.emit(self.output, [merged.slice(0, length)], [])
        firsts = set(map(int, starts[:length]))
        repeats = self._judge.repeats(
            merged, [index for index in range(total) if index not in firsts], self._naming(merged)
        )
        return await self.context.rejects.emit(self.output, [merged.take(starts[:length])], repeats)

    def _passed_by_all(self, rising: Mapping[Channel, Batch]) -> int:
        """A gap below this number is proven, and may be skipped without a pause."""
        if not self._skips or any(not (channel.done or channel in rising) for channel in self.inputs):
            return self.count.next
        passed = int(min(head.keys.at(-1) for head in rising.values())) + 1
        return min(passed, self.count.next + self.max_jump + 1) if self.patient else passed

    def _count_off(self, numbers: Keys, passed: int) -> int:
        """Move on over these distinct, rising numbers as far as the gaps allow. Gives how many those are."""
        length = numbers.counted_from(self.count.next)
        self.count.next += length
        beyond = [numbers.at(index) for index in range(length, numbers.count_below(passed))]
        self._skip([[a + 1, b] for a, b in pairwise([self.count.next - 1, *beyond]) if b > a + 1])
        self.count.next = beyond[-1] + 1 if beyond else self.count.next
        self.count.written += length + len(beyond)
        return length + len(beyond)

    @property
    def _skips(self) -> bool:
        """Whether a proven gap is skipped at once."""
        return self.options.gaps == "skip" or bool(self.options.gap_timeout and not self.patient)

    async def _pass_stale(self, batch: Batch) -> None:
        numbers = {index: batch.keys.at(index) for index in range(len(batch))}
        late, bad = self._judge.stale(
            batch, numbers, self._naming(batch), lambda index: self.count.claim(numbers[index])
        )
        self.count.written += len(late)
        await self.context.rejects.emit(self.output, [batch.take(late)], bad)

    def _naming(self, batch: Batch) -> Naming:
        return lambda index: f"{self.name} {batch.keys.at(index)}"

    def _take_far(self, heads: Mapping[Channel, Batch]) -> list[BadRecord]:
        """A sender's absurd number would block its input for ever, or make every other one late."""

        def is_far(batch: Batch, index: int) -> bool:
            return batch.keys.at(index) > self.count.next + self.max_jump and batch.place(index).input.sender

        if not self.patient:
            return []
        far = [channel.take(1) for channel, head in heads.items() if is_far(head, 0)]
        for window in self.windows:  # one that has nearer numbers may yet lead up to the others
            if not len(window.output) and (lowest := window.lowest()) and is_far(lowest, 0):
                far.append(lowest)
                window.take_lowest()
        return [
            too_far(each, 0, f"{self._naming(each)(0)} is too far ahead of the next, {self.count.next}.")
            for each in far
        ]

    def _call_windows(self, rising: Mapping[Channel, Batch]) -> bool:
        """Have the windows of live inputs give up the numbers that are due. Tells whether they had any."""
        holding = [window for window in self.windows if window.keys and window.output.live]
        held = [keys for window in holding for keys in window.keys]
        if not any(keys.at(0) <= self.count.next for keys in held):
            return False
        parts = held + [head.keys for head in rising.values()]
        keys = parts[0].joined(parts)
        keys = keys.take(keys.order())
        keys = keys.take(keys.starts())
        due = self.count.next + keys.slice(keys.count_below(self.count.next), len(keys)).counted_from(self.count.next)
        for window in holding:
            window.release_below(due)
        # What a window gave up may be queued behind a higher number.
        return any(window.output not in rising and len(window.output) for window in holding)

    async def _wait(self, heads: Mapping[Channel, Batch]) -> None:
        """The next number is not there: wait for it, skip it, or fail."""
        empty = [channel for channel in self.inputs if channel not in heads and not channel.done]
        ahead = [*heads.values(), *filter(None, (window.lowest() for window in self.windows))]
        if not ahead:
            return await any_ready(empty) if empty else None
        after = min(ahead, key=lambda head: head.keys.at(0))
        left = self._time_left(ahead, empty)
        if (left is not None and left <= 0) or (not empty and self._skips):
            self._skip([[self.count.next, after.keys.at(0)]])
            self.count.next = after.keys.at(0)
            return None
        if not empty and not self.patient:
            raise self._gap_error(after, heads)
        self.gap = Gap(self.count.next, after.keys.at(0) - 1)
        await (any_ready(empty, starving=True, timeout=left) if empty else asyncio.sleep(left or 1))
        self.gap = None
        return None

    def _time_left(self, ahead: Sequence[Batch], empty: Sequence[Channel]) -> float | None:
        """Numbers that were missing together time out together, if the inputs that may have them stay silent."""
        if self.options.gap_timeout is None:
            return None
        now = asyncio.get_running_loop().time()
        number, highest, since = self._missing or (None, self.count.next, now)
        silent = all(channel.silent_since is not None and channel.silent_since <= since for channel in empty)
        if number != self.count.next and not (self.count.next < highest and silent):
            in_sight = [*(head.keys for head in ahead), *(keys for window in self.windows for keys in window.keys)]
            highest, since = max(keys.at(-1) for keys in in_sight), now
        self._missing = self.count.next, highest, since
        return since + self.options.gap_timeout - now

    def _skip(self, spans: Sequence[list[int]]) -> None:
        if spans:
            self._judge.skip(lambda: self.name, spans)
            self.count.skip(spans)

    def _gap_error(self, after: Batch, heads: Mapping[Channel, Batch]) -> DataError:
        error = self._judge.gap_error(after.place(0), self.name, self.count.next, after.keys.at(0))
        if any(head.keys.first_disorder() for head in heads.values()):
            remedy = say("An input is out of order: sort it first, or repair that with {--window:N}.")
            return after.place(0).error(error.problem, remedy)
        return error
