"""Repairing bounded disorder within one input.

The held records are in a store, which spills. Only their keys and times stay in memory, in a few sorted runs, so the
cost of a batch is that of the records which come and go, however many are held.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from streammerge.errors import UsageError
from streammerge.kernel.binding import Ints
from streammerge.operations.inputs.input import StepInput
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.keys import Keys
from streammerge.records.schema.scalars import SECOND
from streammerge.runtime.spool import Ticket
from streammerge.runtime.store import Store, as_bytes, from_bytes
from streammerge.runtime.watermark import Watermarks
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class _Entries:
    """Some held records."""

    keys: Keys
    times: NDArray[Any]  # in the window's unit
    serials: Ints  # in the store

    @staticmethod
    def concat(parts: Sequence[_Entries]) -> _Entries:
        keys = parts[0].keys.joined([part.keys for part in parts])
        return _Entries(
            keys, *(np.concatenate([getattr(part, name) for part in parts]) for name in ("times", "serials"))
        )

    def __len__(self) -> int:
        return len(self.serials)

    def slice(self, start: int, stop: int | None = None) -> _Entries:
        stop = len(self) if stop is None else min(stop, len(self))
        return _Entries(self.keys.slice(start, stop), self.times[start:stop], self.serials[start:stop])

    def take(self, indices: Ints) -> _Entries:
        return _Entries(self.keys.take(indices), self.times[indices], self.serials[indices])

    def in_order(self) -> _Entries:
        return self.take(np.asarray(self.keys.order(), np.int64))


class Window:
    """A record leaves when more than `size` are held and it is `lateness` behind the newest.

    That is decided record by record, so the result does not depend on where batches are cut. A record
    that comes later than that leaves at once, and the merge finds it late.
    """

    def __init__(
        self,
        input: StepInput,
        keyer: Keyer,
        size: int,
        lateness: int | None,
        *,
        has_senders: bool = False,
        nulls_last: bool = False,
    ) -> None:
        """`lateness` is in nanoseconds. If the step `has_senders`, the first key of one may have made it text."""
        self.input, self.output = input, input.run.channel_after(input.channel, reorders=True)
        self._keyer, self._size, self._lateness, self._has_senders = keyer, size, lateness, has_senders
        self._store = Store(input.run, input.run.budget.memory // (4 * max(input.run.budget.readers, 1)))
        self._runs: list[_Entries] = []  # each in key order, and the oldest first
        self._leaving: _Entries | None = None  # in the order in which they go out
        self._time_of_null = math.inf if nulls_last else -math.inf  # which keeps the times in the order of the keys
        self._unit = SECOND  # of the times, in nanoseconds

    def __len__(self) -> int:
        return sum(map(len, self._runs)) + len(self._leaving or ())

    def lowest(self) -> Batch | None:
        """The held record that is first in order."""
        first = min(self._runs, key=lambda run: run.keys.at(0), default=None)
        return self._records(first.slice(0, 1)) if first else None

    @property
    def keys(self) -> list[Keys]:
        """Of the held records, in runs that are each in order."""
        return [run.keys for run in self._runs]

    def take_lowest(self) -> None:
        """Forget the `lowest`."""
        first = min(self._runs, key=lambda run: run.keys.at(0))
        self._runs = [rest for run in self._runs if (rest := run.slice(1) if run is first else run)]

    def release_below(self, key: Any) -> None:
        """Put out at once those whose keys are below this."""
        self._let_go([run.keys.count_below(key) for run in self._runs])
        self._put_out(len(self._leaving or ()))

    def remaining(self) -> Iterable[Batch]:
        yield from self.output.remaining()
        held = [_Entries.concat(self._runs).in_order()] if self._runs else []
        yield from (self._records(entries) for entries in (self._leaving, *held) if entries)

    async def reorder(self, idle_timeout: float | None) -> None:
        """Pass on the records of the input.

        Emits   as later records push earlier ones out; everything once the input is idle or ends.
        Holds   the window, on disk past its share of the memory budget.
        """
        input, watermarks = self.input.channel, Watermarks(idle_timeout)
        await self._drain()
        while not input.done:
            (mark,) = await watermarks.look([input])
            if mark.head:
                await self._take_in(mark.head)
            elif mark.is_idle and self._runs:
                self._let_go(list(map(len, self._runs)))
            elif mark.is_empty:
                await watermarks.wait([mark])
            await self._drain()
        self._let_go(list(map(len, self._runs)))
        await self._drain()

    async def _take_in(self, batch: Batch) -> None:
        run = self.input.run
        before, times = self._in_one_unit(*await run.compute(partial(self._times, batch), batch.keys.work))
        new = _Entries(batch.keys, times, np.arange(self._store.end, self._store.end + len(batch)))
        leaving, staying = await run.compute(partial(self._sift, before, new), batch.keys.work * 4)
        if before is self._runs:  # else a sequence has asked for some meanwhile
            self._store.add(self.input.channel.take(len(batch)))
            self._leaving, self._runs = leaving, staying
            self.output.set_working(True)

    def _sift(self, runs: Sequence[_Entries], new: _Entries) -> tuple[_Entries, list[_Entries]]:
        """The records that leave as the `new` ones arrive, and the runs that stay."""
        lateness = -(-(self._lateness or 0) // self._unit)
        lasts = [times[-1:] for run in runs if len(times := _finite(run.times))]
        arrivals = np.where(new.times == math.inf, -math.inf, new.times) if new.times.dtype == object else new.times
        newest = np.maximum.accumulate(np.concatenate([*lasts, arrivals]))[len(lasts) :]
        marks, held = newest - lateness, sum(map(len, runs))
        most = max(held - self._size, 0) + len(new)
        fronts = [run.slice(0, min(int(run.times.searchsorted(marks[-1], "right")), most)) for run in runs]
        whole, old = _Entries.concat([*fronts, new]), sum(map(len, fronts))
        by_key = np.asarray(whole.keys.order(), np.int64)
        if self._size:
            leaving = _leaving_one_by_one(by_key, whole.times, marks, self._size - (held - old))
        else:  # each leaves with the first record that brings the mark up to its time
            turns = np.maximum(marks.searchsorted(whole.times[by_key]), by_key - old)
            leaving = by_key[np.argsort(turns, kind="stable")[: np.count_nonzero(turns < len(new))]]
        has_left = np.zeros(len(whole), np.bool_)
        has_left[leaving] = True
        starts = list(accumulate(map(len, fronts), initial=0))
        staying = [
            run.slice(int(has_left[start:stop].sum()))
            for run, (start, stop) in zip(runs, pairwise(starts), strict=True)
        ]
        staying = [*filter(None, [*staying, whole.take(by_key[(by_key >= old) & ~has_left[by_key]])])]
        while len(staying) > 1 and len(staying[-2]) <= 2 * len(staying[-1]):
            staying[-2:] = [_Entries.concat(staying[-2:]).in_order()]
        return whole.take(leaving), staying

    def _times(self, batch: Batch) -> tuple[NDArray[Any], int]:
        """And their unit."""
        if not self._lateness:
            return np.zeros(len(batch), np.int64), self._unit
        if measured := getattr(self._keyer, "measured_times", lambda rows: None)(batch.rows):
            return cast("tuple[NDArray[Any], int]", measured)
        try:
            times = np.array(self._keyer.times(batch.rows), object)
            return np.where(times == -math.inf, self._time_of_null, times), 1
        except UsageError:
            if not self._has_senders:
                raise
            return np.full(len(batch), -math.inf, object), 1  # that must not stop a daemon

    def _in_one_unit(self, times: NDArray[Any], unit: int) -> tuple[list[_Entries], NDArray[Any]]:
        """Bring the runs and new times to the finer of their units."""
        if not self._runs:
            self._unit = unit
        elif unit < self._unit:
            self._runs = [replace(run, times=run.times.astype(object) * (self._unit // unit)) for run in self._runs]
            self._unit = unit
        return self._runs, times if unit == self._unit else times.astype(object) * (unit // self._unit)

    def _let_go(self, counts: Sequence[int]) -> None:
        """So many of each run's first records leave."""
        if any(counts):
            pairs = list(zip(self._runs, counts, strict=True))
            leaving = _Entries.concat([run.slice(0, count) for run, count in pairs]).in_order()
            self._leaving = _Entries.concat([self._leaving, leaving]) if self._leaving else leaving
            self._runs = [run.slice(count) for run, count in pairs if count < len(run)]

    async def _drain(self) -> None:
        run, store = self.input.run, self._store
        while leaving := self._leaving:
            some = leaving.slice(0, max(2 * run.budget.block // store.record_size, 1))
            batch = await run.compute(partial(self._records, some), None if store.is_spilling else 0)
            if leaving is self._leaving:
                self._put_out(len(some), batch)
                await self.output.room()
        self.output.set_working(bool(self._runs))
        self.output.nudge()
        # Runs are in the order of their records' coming, so the first has the oldest.
        oldest = int(self._runs[0].serials.min()) if self._runs else store.end
        store.drop(lambda piece: piece.stop <= oldest)
        await store.tidy()

    def _put_out(self, count: int, batch: Batch | None = None) -> None:
        if count and self._leaving:
            self.output.push(batch or self._records(self._leaving.slice(0, count)))
            self._leaving = self._leaving.slice(count)
            self.output.set_working(bool(len(self)))

    def _records(self, entries: _Entries) -> Batch:
        """This blocks if they are on disk."""
        batch, places = self._store.take(entries.serials)
        return Batch(batch.rows, batch.origin).take(places).with_keys(entries.keys)

    def snapshot(self) -> dict[str, Any]:
        held = np.concatenate([run.serials for run in self._runs] or [np.zeros(0, np.int64)])
        leaving = as_bytes(self._leaving.serials) if self._leaving else b""
        return {
            "released": self.output.snapshot(),
            "store": self._store.snapshot(),
            "held": as_bytes(held),
            "leaving": leaving,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Under a new key the records are judged again, in the order in which they came."""
        self.output.restore(filter(None, map(self.input.restored, saved["released"])))
        (store := Store(self.input.run, 0)).restore(saved["store"])
        if len(leaving := from_bytes(saved["leaving"])):
            order = np.argsort(np.argsort(leaving))
            self.output.restore(filter(None, [self.input.restored(store.copy(np.sort(leaving)).take(order))]))
        held = np.sort(from_bytes(saved["held"]))
        for piece in store.pieces:
            serials = held[slice(*held.searchsorted([piece.first, piece.stop]))]
            if len(serials) and (batch := self.input.restored(store.copy(serials))):
                runs, times = self._in_one_unit(*self._times(batch))
                entries = _Entries(batch.keys, times, np.arange(self._store.end, self._store.end + len(batch)))
                self._runs = [*runs, entries.in_order()]
                self._store.add(batch, spilled=isinstance(piece.records, Ticket))
        store.drop(lambda piece: True)
        self.output.set_working(bool(self._runs))


def _finite(times: NDArray[Any]) -> NDArray[Any]:
    """Without those of the null keys that are last, which say nothing of how far the input has come."""
    return times[: times.searchsorted(math.inf)] if times.dtype == object else times


def _leaving_one_by_one(by_key: Ints, times: NDArray[Any], marks: NDArray[Any], room: int) -> Ints:
    """The last records are new, and each has a mark. Those before them are held, and there is `room` for so many."""
    ranks, old = np.empty_like(by_key), len(by_key) - len(marks)
    ranks[by_key] = np.arange(len(by_key))
    heap, in_order, leaving = sorted(ranks[:old].tolist()), times[by_key].tolist(), []
    for rank, mark in zip(ranks[old:].tolist(), marks.tolist(), strict=True):
        heapq.heappush(heap, rank)
        while heap and len(heap) > room and in_order[heap[0]] <= mark:
            leaving.append(heapq.heappop(heap))
    found: Ints = by_key[np.array(leaving, np.int64)]
    return found
