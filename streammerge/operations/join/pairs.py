"""Which records of a join go together, and putting those pairs out in pieces of bounded size."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.join.options import How
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.pieces import record_sizes, spans
from streammerge.runtime.channel import Channel
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run
from streammerge.structs import cached_property, dataclass

Assemble = Callable[[Batch | None, Ints, Batch | None, Ints], tuple[Batch, list[BadRecord]]]


@dataclass(frozen=True)
class Pairs:
    """Each entry is a record of A with `counts` records of B from `starts` on. Either side may be ABSENT."""

    a: Ints
    starts: Ints
    counts: Ints
    order: Ints | None = None  # where B's records are, if not in key order

    @cached_property
    def ends(self) -> Ints:
        """Of each entry, in the output."""
        return np.cumsum(self.counts)

    @cached_property
    def _length(self) -> int:
        return int(self.counts.sum())

    def __len__(self) -> int:
        return self._length

    def between(self, start: int, stop: int) -> tuple[Ints, Ints]:
        """The indices into A and into B of a stretch of the output."""
        a, b = self.a[start:stop], self.starts[start:stop]
        if len(self) > len(self.a):
            positions = np.arange(start, min(stop, len(self)))
            entries = np.searchsorted(self.ends, positions, "right")
            a, b = self.a[entries], self.starts[entries] + positions - self.ends[entries] + self.counts[entries]
        return a, b if self.order is None else np.where(b == ABSENT, ABSENT, self.order.take(b))


class Sizes:
    """The memory that one side's records take."""

    def __init__(self, batch: Batch | None) -> None:
        self._batch = batch
        self.mean = batch.nbytes // len(batch) if batch else 0
        self.largest = max(int(batch.rows.sizes().max()), self.mean) if batch else 0

    @cached_property
    def _each(self) -> Ints:
        return np.append(record_sizes(self._batch), 0) if self._batch else np.zeros(1, np.int64)

    def of(self, indices: Ints) -> Ints:
        """0 for one that is ABSENT."""
        return self._each[indices]


@dataclass
class Pairing:
    """What a join of type `how` puts out, whatever its mode."""

    how: How
    assemble: Assemble
    output: Channel
    run: Run
    rejects: Rejects
    inline: bool  # assembling calls the user's code, or makes Python objects
    unpaired: Counter[str]  # by side
    see: Callable[[int, Batch | None, Ints], None]  # is shown each side's records, and which are unpaired
    paired: bool = False
    emitted: int = 0  # of the pairs that `emit` is at; a caller that resumes gives it the same pairs again
    examples: dict[str, Batch] = field(default_factory=dict)  # of each side's unpaired records

    def choose(self, starts: Ints, stops: Ints, lone_b: Ints | None = None) -> Pairs:
        """`starts` and `stops` give each A record's run in B. `lone_b` go among them in key order."""
        counts = stops - starts
        lone = counts == 0
        firsts = starts | -lone.view(np.int8)  # ABSENT has every bit set
        sizes = np.ones_like(counts) if self.how in ("semi", "anti") else np.maximum(counts, 1)
        a = np.arange(len(counts))
        if self.how not in ("left", "outer"):
            a = np.flatnonzero(lone if self.how == "anti" else ~lone)
            firsts, sizes = firsts[a], sizes[a]
        if lone_b is None or self.how not in ("right", "outer"):
            return Pairs(a, firsts, sizes)
        places = np.searchsorted(starts[a], lone_b, "right")
        return Pairs(np.insert(a, places, ABSENT), np.insert(firsts, places, lone_b), np.insert(sizes, places, 1))

    def count_unpaired(self, side: str, batch: Batch | None, indices: Ints) -> None:
        self.unpaired[side] += len(indices)
        self.see("ab".index(side), batch, indices)
        self.paired |= len(indices) < len(batch or ())
        if batch and len(indices) and not self.paired:
            self.examples[side] = batch.record(int(indices[-1]))

    async def emit(self, a: Batch | None, b: Batch | None, pairs: Pairs, b_sizes: Sizes | None = None) -> None:
        """A caller that comes with the same `b` again and again gives its `Sizes`."""
        if self.emitted >= len(pairs):
            self.emitted = 0
            return
        a_sizes, b_sizes = Sizes(a), b_sizes or Sizes(b)
        limit, usual = 2 * self.run.budget.block, a_sizes.mean + b_sizes.mean
        step = self.output.buffer if self.inline else max(1, limit // usual)
        for first in range(self.emitted, len(pairs), step):
            in_a, in_b = pairs.between(first, first + step)
            pieces = [(0, len(in_a))]
            if len(in_a) * (a_sizes.largest + b_sizes.largest) > 2 * limit:
                pieces = spans(a_sizes.of(in_a) + b_sizes.of(in_b), 2 * limit)
            for start, stop in pieces:
                size = 0 if self.inline else (stop - start) * (a_sizes.largest + b_sizes.largest)
                batch, bad = await self.run.compute(
                    partial(self.assemble, a, in_a[start:stop], b, in_b[start:stop]), size
                )
                self.emitted = first + stop
                await self.rejects.emit(self.output, [batch], bad)
            await asyncio.sleep(0)  # a reader that keeps up never makes a large product wait
        self.emitted = 0

    def snapshot(self) -> dict[str, Any]:
        return {"paired": self.paired}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.paired = saved["paired"]


def uncovered(starts: Ints, stops: Ints, length: int) -> Ints:
    """The indices below `length` that are in none of these runs, which are in order."""
    gap_starts, gap_stops = np.append(0, stops), np.append(starts, length)
    gaps = np.flatnonzero(gap_starts < gap_stops)
    return in_runs(gap_starts[gaps], gap_stops[gaps])


def in_runs(starts: Ints, stops: Ints) -> Ints:
    """The indices of each run in turn."""
    sizes = stops - starts
    found: Ints = np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
    return found
