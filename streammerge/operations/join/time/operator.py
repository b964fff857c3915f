"""What the two time joins share: going through both inputs in time order, a stretch at a time.

A stretch is worked out in a thread, from state that it does not change. It is then applied in one step, which leaves
its output as pairs of serial numbers. So a checkpoint may fall anywhere, even among the pairs of a hot key.
"""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.join.pairs import Pairing, Pairs
from streammerge.operations.join.time.index import Index
from streammerge.operations.join.time.side import Side
from streammerge.operations.merge.late import Lateness
from streammerge.records.batch import Batch
from streammerge.records.keys.time_keys import NO_TIMES, Times, are_void, as_times, keys_of, times_of
from streammerge.records.origin import BadRecord
from streammerge.records.schema.scalars import SECOND
from streammerge.runtime import store
from streammerge.runtime.channel import any_ready, start_awaiting
from streammerge.runtime.watermark import Watermark, Watermarks
from streammerge.structs import dataclass

NONE = np.empty(0, np.int64)
_LONGEST_STRETCH = 1 << 16  # records of each side
_UNPAIRED_SHOWN = 50_000  # to the watch for near misses
_SHORTEST_WAIT = 0.02


@dataclass
class View:
    """A side's watermark, in nanoseconds."""

    mark: Watermark
    times: Times  # of the head. None is earlier than one that the side has given before.
    reached: float  # no record that follows the head is earlier than this, unless it is late

    @staticmethod
    def of(mark: Watermark, highest: float) -> "View":
        if not mark.head:
            return View(mark, NONE, highest)
        times = times_of(mark.head.with_keys(mark.keys))
        times = np.maximum(times, as_times([int(highest)])) if highest > times[0] else times
        return View(mark, times, int(times[-1]))

    @property
    def head(self) -> Batch | None:
        return self.mark.head

    def first_after(self, count: int) -> float:
        """The earliest time that may still come when so many records have been taken."""
        return int(self.times[count]) if count < len(self.times) else math.inf if self.mark.is_all else self.reached

    def count_below(self, time: float, *, inclusive: bool) -> int:
        if not len(self.times) or time < self.times[0]:
            return 0
        return (
            len(self.times)
            if time > self.times[-1]
            else int(self.times.searchsorted(time, "right" if inclusive else "left"))
        )


@dataclass
class Change:
    """What a stretch does to one side. The arrays have serial numbers."""

    index: Index
    closed: float
    written: Ints  # for each record of the output; ABSENT where the side is
    paired: Ints = field(default_factory=lambda: NONE)
    unpaired: Ints = field(default_factory=lambda: NONE)  # for good
    last_gone: float = -math.inf


class TimeJoin(ABC):
    """Pair the records of two inputs that are in time order.

    Emits   a pair as soon as it is certain, and an unpaired record when the other side's time has passed its range.
    Ends    when both inputs have ended.
    Holds   the records that can still pair, on disk past the memory budget, and an index of them in memory.
    """

    def __init__(self, sides: Sequence[Side], pairing: Pairing, lateness: Lateness, idle_timeout: float | None) -> None:
        self.sides, self.pairing, self.run = sides, pairing, pairing.run
        self.is_prompt = any(side.channel.live for side in sides)  # else the output's order must not depend on timing
        self.reached: list[float] = [side.highest for side in sides]
        self._lateness, self._watermarks = lateness, Watermarks(idle_timeout)
        self._most = _LONGEST_STRETCH
        self._pending = [NONE, NONE]

    @abstractmethod
    def due(self, a: View, b: View) -> tuple[int, int]:
        """How many records of each side to take now."""

    @abstractmethod
    def stretch(self, batches: Sequence[Batch | None], marks: Sequence[float]) -> list[Change] | None:
        """`marks` are the earliest times that may follow. None asks for fewer records. This runs in a thread."""

    @abstractmethod
    def closes_at(self, side: int) -> float:
        """The time of the other side past which one of this side's records is closed."""

    @abstractmethod
    def reaches_back(self, side: int) -> float:
        """How much earlier than one of this side's records its partner may be."""

    async def prepare(self, batches: Sequence[Batch | None]) -> None:
        """These records are to be the next stretch."""
        return

    async def tidy(self) -> None:
        for side in self.sides:
            await side.tidy()

    async def join(self) -> None:
        await self._put_out()
        while True:
            views = await self._look()
            counts = self.due(*views)
            marks = [view.first_after(count) for view, count in zip(views, counts, strict=True)]
            if any(counts) or self._may_close(marks):
                if not await self._set_late_aside(views, counts):
                    await self._advance(views, counts, marks)
            elif all(side.channel.done for side in self.sides):
                return
            else:
                await self._wait(views)

    def _may_close(self, marks: Sequence[float]) -> bool:
        bounds = self.bounds(marks)
        return any(self.closes_at(side) < bounds[side] for side in (0, 1))

    def bounds(self, marks: Sequence[float]) -> Sequence[float]:
        """For each side, the time by which its records are closed. Files go by the slower, as in a merge of the two."""
        return marks[::-1] if self.is_prompt else [min(marks)] * 2

    async def _look(self) -> list[View]:
        marks = await self._watermarks.look([side.channel for side in self.sides], self._most)
        views = [View.of(mark, side.highest) for mark, side in zip(marks, self.sides, strict=True)]
        idle = [view for view in views if view.mark.is_idle]
        for view in idle:
            view.reached += int(view.mark.silence * SECOND)
        for view in idle:  # as a merge goes on without it
            view.reached = max(each.reached for each in views)
        self.reached = [view.reached for view in views]
        return views

    async def _wait(self, views: Sequence[View]) -> None:
        """For records, for an input to become idle, or for an idle one's time to reach what is waiting for it."""
        empty = [index for index, view in enumerate(views) if view.mark.is_empty]
        waits = []
        for index in empty:
            other = views[1 - index]
            goal = min(self.closes_at(1 - index), int(other.times[0]) if other.head else math.inf)
            waits.append(views[index].mark.patience or (goal - views[index].reached) / SECOND)
            is_held_up = other.head or goal < other.first_after(0)
            start_awaiting([self.sides[index].channel] if is_held_up and not self.sides[index].channel.ready else [])
        timeout = max(min(waits), _SHORTEST_WAIT) if waits and min(waits) < math.inf else None
        await any_ready([self.sides[index].channel for index in empty], timeout=timeout)

    async def _set_late_aside(self, views: Sequence[View], counts: Sequence[int]) -> bool:
        """Tells whether the stretch has any that must not be joined. It is then cut short, or they are rejected."""
        for index, (side, view, count) in enumerate(zip(self.sides, views, counts, strict=True)):
            if view.head and self._lateness.policy != "emit" and len(late := self._late(index, view, count)):
                if late[0]:
                    self._most = int(late[0])
                else:
                    run = int(np.count_nonzero(late == np.arange(len(late))))
                    await self.pairing.rejects.emit(
                        self.pairing.output, [], self._refusals(side, side.channel.take(run), late[:run])
                    )
                return True
        return False

    def _late(self, index: int, view: View, count: int) -> Ints:
        """Those that are out of order, or that came after their input's time had run on past a partner."""
        if not (view.head and count):
            return NONE
        head, other = view.head.slice(0, count), self.sides[1 - index]
        times = times_of(head)
        late = times < view.times[:count]
        if self._watermarks.idle_timeout and (missed := other.last_gone + self.reaches_back(index)) >= times.min():
            late |= times <= min(missed, times.max())
        return np.flatnonzero(late & ~are_void(keys_of(head))) if late.any() else NONE

    def _refusals(self, side: Side, batch: Batch, late: Ints) -> list[BadRecord]:
        keyer = side.input.intake.keyer
        assert keyer
        return self._lateness.refusals(batch, late.tolist(), lambda at: f"{keyer.name} {keyer.show(batch.rows, at)}")

    async def _advance(self, views: Sequence[View], counts: Sequence[int], marks: Sequence[float]) -> None:
        batches = [
            view.head.slice(0, count) if view.head and count else None
            for view, count in zip(views, counts, strict=True)
        ]
        await self.prepare(batches)
        changes = await self.run.compute(
            partial(self.stretch, batches, marks), 64 * sum(counts) if any(counts) else None
        )
        if changes is None:
            self._most = max(counts) // 2
            return
        lates = [self._late(index, views[index], counts[index]) for index in (0, 1)]
        for side, view, batch, change, late in zip(self.sides, views, batches, changes, lates, strict=True):
            if batch:
                self._refusals(side, batch, late)
                side.channel.drop(len(batch))
                side.add(batch)
                if (last := int(view.times[len(batch) - 1])) not in NO_TIMES:
                    side.highest = max(side.highest, last)
            side.mark(change.paired)
            side.index, side.closed, side.last_gone = change.index, change.closed, max(side.last_gone, change.last_gone)
        self._pending, self._most = [change.written for change in changes], min(2 * self._most, _LONGEST_STRETCH)
        self.pairing.paired |= bool(len(changes[0].paired))
        await self.count_unpaired([change.unpaired for change in changes], batches)
        await self._put_out()
        await self.tidy()

    async def count_unpaired(self, serials: Sequence[Ints], seen: Sequence[Batch | None] = (None, None)) -> None:
        """They are counted before this waits."""
        pairing = self.pairing
        shown = [
            each[: max(_UNPAIRED_SHOWN - pairing.unpaired[name], 0)] for name, each in zip("ab", serials, strict=True)
        ]
        pairing.unpaired.update(a=len(serials[0]), b=len(serials[1]))
        for index, (side, some) in enumerate(zip(self.sides, shown, strict=True)):
            pairing.see(index, seen[index], NONE)
            if len(some):
                batch, places = await self.run.compute(partial(side.store.take, some), side.store.size)
                pairing.see(index, Batch(batch.rows, batch.origin).take(places), np.arange(len(places)))
                if not pairing.paired:
                    pairing.examples["ab"[index]] = batch.record(int(places[0]))

    async def _put_out(self) -> None:
        while len(self._pending[0]):
            size = sum(side.store.record_size for side in self.sides)
            count = max(4 * self.run.budget.block // size, 1)
            chosen = [serials[:count] for serials in self._pending]
            (a, in_a), (b, in_b) = await self.run.compute(partial(self._fetched, chosen), size * len(chosen[0]))
            await self.pairing.emit(a, b, Pairs(in_a, in_b, np.ones_like(in_a)))
            self._pending = [serials[count:] for serials in self._pending]
        await asyncio.sleep(0)

    def _fetched(self, chosen: Sequence[Ints]) -> list[tuple[Batch | None, Ints]]:
        found: list[tuple[Batch | None, Ints]] = []
        for side, serials in zip(self.sides, chosen, strict=True):
            batch, places, present = None, np.full(len(serials), ABSENT), serials != ABSENT
            if present.any():
                batch, places[present] = side.store.take(serials[present])
            found.append((batch, places))
        return found

    def snapshot(self) -> dict[str, Any]:
        return {"pending": [store.as_bytes(serials[self.pairing.emitted :]) for serials in self._pending]}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._pending = list(map(store.from_bytes, saved["pending"]))
