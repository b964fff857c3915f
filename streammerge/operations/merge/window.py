"""Repairing bounded disorder within one input."""

import heapq
import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from streammerge.errors import ResourceError, UsageError
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.merge.idle import IdleClock
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer, Time
from streammerge.runtime.channel import any_ready
from streammerge.runtime.run import Run
from streammerge.structs import dataclass


@dataclass
class Window:
    """A record leaves when more than `size` are held and it is `lateness` behind the newest.

    That is decided record by record, so the result does not depend on where batches are cut. A record
    that comes later than that leaves at once, and the merge finds it late.
    """

    input: StepInput
    keyer: Keyer
    size: int = 0
    lateness: int | None = None  # nanoseconds
    has_senders: bool = False  # the merge has a network input, whose first key may have decided the type
    held: Batch | None = None  # in key order

    def __post_init__(self) -> None:
        self.output = self.input.run.channel_after(self.input.channel, reorders=True)

    def __len__(self) -> int:
        return len(self.held or ())

    def remaining(self) -> Iterable[Batch]:
        yield from self.output.remaining()
        yield from [self.held] if self.held else []

    def hold(self, batch: Batch | None) -> None:
        self.held = batch or None
        self.output.set_working(bool(batch))

    def release(self, count: int) -> None:
        if self.held and count:
            self.output.push(self.held.slice(0, count))
            self.hold(self.held.slice(count))

    def snapshot(self) -> dict[str, Any]:
        return {"released": self.output.snapshot(), "held": self.held}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.output.restore(filter(None, map(self.input.restored, saved["released"])))
        held = self.input.restored(saved["held"])
        self.hold(held and held.take(held.keys.order()))

    def _times(self, batch: Batch) -> list[Time]:
        try:
            return self.keyer.times(batch.rows) if self.lateness else [0] * len(batch)
        except UsageError:
            if not self.has_senders:
                raise
            return [-math.inf] * len(batch)  # a sender's first key made it text; that must not stop a daemon

    def sift(self, held: Batch | None, batch: Batch) -> tuple[Batch, Batch]:
        """The records that leave as `batch` arrives, and those that stay."""
        whole = Batch.concat([held, batch]) if held else batch
        count, kept = len(whole), len(whole) - len(batch)
        times = self._times(whole)
        entries = (whole.keys.ranks() * count).tolist()
        heap = [entries[index] + index for index in range(kept)]
        newest, leaving = max(times[:kept], default=-math.inf), []
        for index in range(kept, count):
            heapq.heappush(heap, entries[index] + index)
            newest = max(newest, times[index])
            while len(heap) > self.size and times[heap[0] % count] <= newest - (self.lateness or 0):
                leaving.append(heapq.heappop(heap) % count)
        return whole.take(leaving), whole.take([entry % count for entry in sorted(heap)]).compact()


async def reorder(window: Window, run: Run, idle_timeout: float | None) -> None:
    """Pass on the records of one input through a window.

    Emits   as later records push earlier ones out; everything once the input is idle or ends.
    Holds   the window, up to half of the memory budget.
    """
    input, clock = window.input.channel, IdleClock(idle_timeout)
    while not input.done:
        if window.held and idle_timeout and not input.ready:
            if left := clock.left(input):
                await any_ready([input], timeout=left)
            else:
                window.release(len(window.held))
        elif batch := await input.peek():
            held = window.held
            leaving, staying = await run.compute(partial(window.sift, held, batch), batch.keys.work * 64)
            if window.held is held:  # else a sequence has asked for some meanwhile
                input.drop(len(batch))
                window.output.push(leaving)
                window.hold(staying)
                window.output.nudge()
                _bound(window, run)
                await window.output.room()
    window.release(len(window.held or ()))


def _bound(window: Window, run: Run) -> None:
    if window.held and window.held.nbytes > run.budget.memory // 2:
        if not window.held.place(0).input.sender:
            raise ResourceError(
                f"{window.output.name}: the records held to repair disorder do not fit in memory.",
                "Raise --memory, or lower --window or --lateness.",
            )
        window.release(len(window.held) // 2 + 1)
