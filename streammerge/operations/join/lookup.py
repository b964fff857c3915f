"""The join that holds B in memory and streams A past it."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streammerge.errors import ResourceError, UsageError
from streammerge.kernel.binding import Ints, Mask
from streammerge.messages import say
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.join.pairs import Pairing, Pairs, Sizes, in_runs
from streammerge.operations.merge.duplicates import Distinct
from streammerge.operations.merge.sorted import OrderFilter
from streammerge.operations.sides.ties import refuse_rekeying
from streammerge.operations.sort.sorter import Sorter
from streammerge.options.values import size_text
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.matching import Finder, grouped
from streammerge.records.keys.time_keys import are_void
from streammerge.records.slabs import Slabs
from streammerge.runtime.channel import Channel
from streammerge.runtime.pile import Pile
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run
from streammerge.structs import cached_property, dataclass

_SLAB = 8 << 20
_INDEX = 56  # bytes for each record


@dataclass
class Table:
    """B in its own order, and a way to find its keys."""

    records: Batch
    keys: Keys
    sizes: Sizes
    order: Ints | None  # of its records, in which `find` gives runs
    find: Finder
    matched: Mask  # the records whose key A has had

    @cached_property
    def by_key(self) -> Ints:
        return np.asarray(self.keys.order(), np.int64)

    @cached_property
    def checksum(self) -> int | None:
        """Of its keys in their order, but for the null ones, which are numbered as they come."""
        if not isinstance(keys := self.keys.take(self.by_key), ArrayKeys):
            return None
        return zlib.crc32(keys.widened().filter(~are_void(keys)).buffer().data)

    def mark(self, starts: Ints, stops: Ints) -> None:
        """These runs of equal keys have been matched."""
        if self.order is None:
            self.matched[starts] = True
            return
        is_new = ~self.matched[self.order[starts]]
        firsts, places = np.unique(starts[is_new], return_index=True)
        self.matched[self.order[in_runs(firsts, stops[is_new][places])]] = True


async def load(input: Channel, run: Run, rejects: Rejects, distinct: Distinct | None) -> Table | None:
    held, count = Slabs(_SLAB), 0
    while batch := await input.next():
        if held.add(batch):
            await run.compute(held.pack)
        if held.size + _INDEX * (count := count + len(batch)) > run.budget.memory:
            raise ResourceError(
                say(
                    "{} does not fit in the {} of memory that {--lookup} may use.",
                    input.name,
                    size_text(run.budget.memory),
                ),
                say("Raise {--memory}, make the smaller input B, or leave out {--lookup}."),
            )
    if not count:
        return None
    whole = await run.compute(held.take_all, held.size)
    table = await run.compute(partial(_index, whole), whole.nbytes)
    if distinct and table.order is not None and (repeats := distinct(whole.take(table.by_key))[1]):
        await rejects.emit(run.channel(input.name), [], repeats)
        firsts = table.by_key[np.asarray(whole.keys.take(table.by_key).starts())]
        table = await run.compute(partial(_index, whole.take(np.sort(firsts)).compact()))
    return table


def _index(whole: Batch) -> Table:
    records = Batch(whole.rows.held(), whole.origin)
    return Table(records, whole.keys, Sizes(records), *grouped(whole.keys), np.zeros(len(whole), np.bool_))


class LookupJoin:
    """Pair each record of A with those of B that have its key.

    Emits   as A's records come; at the end, B's unpaired records in their order.
    Holds   all of B, which is read again after a crash, and so may have changed.
    """

    def __init__(self, a: StepInput, table: Table | None, pairing: Pairing, run: Run, unique: Distinct | None) -> None:
        self._a, self._table, self._pairing, self._run, self._unique = a, table, pairing, run, unique
        self._seen = Pile(run, run.budget.sort_memory // 2)  # all of A, if it must have no repeated key
        self._batch: Batch | None = None  # of A, whose pairs are going out
        self._pairs: Pairs | None = None
        self._matched: bytes | None = None  # as it was last saved
        self._next: tuple[Table | None, Callable[[], None]] | None = None

    def __len__(self) -> int:
        return len(self._table.records) if self._table else 0

    def adopt(self, table: Table | None, then: Callable[[], None]) -> None:
        """Another B, from A's next batch on."""
        self._next = table, then

    async def join(self) -> None:
        channel, table, pairing = self._a.channel, self._table, self._pairing
        if self._batch:
            await self._emit()
        while batch := await channel.peek():
            if self._next:
                table, then = self._next
                self._table, self._matched, self._next = table, None, None
                then()
            self._pairs, starts, stops = await self._run.compute(partial(self._pair, batch), batch.keys.work * 8)
            self._batch, found = channel.take(len(batch)), starts < stops
            pairing.emitted = 0
            if table:
                table.mark(starts[found], stops[found])
                self._matched = None
            pairing.count_unpaired("a", batch, np.flatnonzero(~found))
            if self._unique:
                await self._seen.add(batch)
            await self._emit()
        if self._unique:
            await self._refuse_repeats(self._unique)
        if table:
            lone = np.flatnonzero(~table.matched)
            await pairing.emit(None, table.records, pairing.choose(lone[:0], lone[:0], lone), table.sizes)
            pairing.count_unpaired("b", table.records, lone)
            table.matched[:], self._matched = True, None

    def _pair(self, batch: Batch) -> tuple[Pairs, Ints, Ints]:
        table = self._table
        starts, stops = table.find(batch.keys) if table else (np.zeros(len(batch), np.int64),) * 2
        return replace(self._pairing.choose(starts, stops), order=table.order if table else None), starts, stops

    async def _emit(self) -> None:
        table = self._table
        assert self._pairs is not None
        await self._pairing.emit(
            self._batch, table.records if table else None, self._pairs, table.sizes if table else None
        )
        self._batch = self._pairs = None

    async def _refuse_repeats(self, unique: Distinct) -> None:
        sorter, nowhere = Sorter(self._run, self._run.budget.sort_memory), self._run.channel("nowhere")
        nowhere.end()
        for index in range(len(self._seen)):
            await sorter.add(await self._seen.read(index))
        await sorter.drain(nowhere, OrderFilter(unique.keyer, self._pairing.rejects, unique))
        self._seen.clear()

    def snapshot(self) -> dict[str, Any]:
        batch, pairs, emitted = self._batch, self._pairs, self._pairing.emitted
        if batch and pairs is not None and emitted:
            # Progress is counted in A's records, so that it holds whatever B has become.
            entry = int(np.searchsorted(pairs.ends, emitted, "right"))
            batch = batch.slice(int(pairs.a[entry])) if entry < len(pairs.a) else None
            emitted -= int(pairs.ends[entry - 1]) if entry else 0
        if self._table and self._matched is None:
            self._matched = zlib.compress(np.packbits(self._table.matched[self._table.by_key]).tobytes(), 1)
        return {
            "batch": batch,
            "emitted": emitted,
            "seen": self._seen.snapshot(),
            "matched": self._matched,
            "size": len(self),
            "checksum": self._checksum,
        }

    @property
    def _checksum(self) -> int | None:
        """Only a join that gives B's unpaired records at its end needs B to stay the same."""
        return self._table.checksum if self._table and self._pairing.how in ("right", "outer") else None

    def restore(self, saved: Mapping[str, Any]) -> None:
        table, pairing = self._table, self._pairing
        if saved["size"] == len(self) and saved.get("checksum") in (None, self._checksum):
            if table:
                bits = np.unpackbits(np.frombuffer(zlib.decompress(saved["matched"]), np.uint8), count=saved["size"])
                table.matched[table.by_key] = bits
        elif pairing.how in ("right", "outer"):
            raise UsageError("B has changed since the job's last checkpoint.", "Restore it, or use a new state.")
        elif not table:
            raise ResourceError(
                "B has no records, as a failed export leaves it, though it had some at the job's last checkpoint.",
                "Export it again. If it is meant to be empty, give it one record whose key matches nothing.",
            )
        if self._unique:
            refuse_rekeying(self._a, saved["seen"])
            self._seen.restore(saved["seen"])
        self._batch, pairing.emitted = self._a.restored(saved["batch"]), saved["emitted"]
        if self._batch:
            self._pairs = pairs = self._pair(self._batch)[0]
            pairing.emitted = min(pairing.emitted, int(pairs.counts[0]) if len(pairs) and not pairs.a[0] else 0)
