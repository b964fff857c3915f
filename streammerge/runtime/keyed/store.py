"""A map from keys to a little state, which spills, and whose checkpoint costs what has changed.

It is a log-structured tree. Entries are added as *layers*, which never change, so a checkpoint writes each once. When
there are several of like size, they are folded into one. Past its room, those in memory become one layer on disk, in
key order. A key may so have entries in several layers, and the user's `fold` says what they come to.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.records.batch import Batch
from streammerge.records.keys.entries import Groups, keys_in, newest
from streammerge.records.keys.keys import Keys
from streammerge.runtime.keyed.layers import InMemory, Layer, OnDisk, Wanted, restored
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

# Is given entries, oldest first, and gives one for each key. It may leave out a key that is of no more use.
Fold = Callable[[Batch], Batch]
L = TypeVar("L", InMemory, OnDisk)

_FOLDED_AT_ONCE = 8  # layers, at least
_PIECE = 256 << 10  # bytes; one entry is read from disk with all of its piece
_LARGEST_FRONT = 32 << 20


@dataclass(frozen=True)
class Front:
    """The entries of the lowest keys."""

    entries: Batch  # folded, and in key order
    counts: Sequence[tuple[Layer, int]]  # of those that they were made of


class KeyedStore:
    """It takes about `room` bytes, and twice that while it folds.

    A user either looks keys up, and then its `fold` must keep a key's newest entry, or takes entries from the front.
    """

    def __init__(self, run: Run, room: int, fold: Fold = newest) -> None:
        self._run, self._room, self._fold = run, room, fold
        self._on_disk: list[OnDisk] = []  # oldest first, and all older than those in memory
        self._in_memory: list[InMemory] = []

    def __len__(self) -> int:
        """Of entries, which may be more than the keys."""
        return sum(map(len, self._layers))

    @property
    def _layers(self) -> list[Layer]:
        return [*self._on_disk, *self._in_memory]

    @property
    def work(self) -> int:
        """The size to add for `Run.compute`, for a look-up."""
        return self._room if self._on_disk else sum(layer.size for layer in self._in_memory) // 16

    def add(self, entries: Batch) -> None:
        """They must keep no other records alive."""
        if entries:
            self._in_memory.append(InMemory(entries))

    def look_up(self, keys: Keys) -> tuple[Ints, Batch | None]:
        """The places of the keys that it has, and beside those their entries. This blocks."""
        wanted, found = Wanted(keys), []
        # The filters may take half as much again as the room.
        bytes_a_key = min(2, self._room / 2 / max(sum(map(len, self._on_disk)), 1))
        for layer in reversed(self._layers):
            hits = layer.look_up(wanted) if isinstance(layer, InMemory) else layer.look_up(wanted, bytes_a_key)
            for places, entries in hits:
                wanted.is_open[places] = False
                found.append((places, entries))
        if not found:
            return np.empty(0, np.int64), None
        return np.concatenate([places for places, _ in found]), Batch.concat([entries for _, entries in found])

    def unseen(self, keys: Keys) -> Ints:
        """The place of the first of each of these keys that it does not have. This blocks."""
        firsts = Groups.of(keys).firsts
        return np.delete(firsts, self.look_up(keys if len(firsts) == len(keys) else keys.take(firsts))[0])

    async def tidy(self) -> None:
        """Fold layers, and spill what does not fit. Call this after `add`."""
        if sum(layer.size for layer in self._in_memory) > self._room:
            await self._fold_last(len(self._in_memory))
            if 2 * sum(layer.size for layer in self._in_memory) > self._room:
                await self._spill()
        elif count := _ripe(self._in_memory):
            await self._fold_last(count)

    async def _fold_last(self, count: int, *, sort: bool = False) -> None:
        def folded() -> list[InMemory]:
            entries = self._fold(Batch.concat([layer.rest for layer in layers]))
            return [InMemory((_sorted(entries) if sort else entries).compact(), sort)] if entries else []

        layers = self._in_memory[-count:]
        made = await self._run.compute(folded, sum(layer.size for layer in layers))
        start = self._in_memory.index(layers[0])  # a checkpoint may have had its user add more
        self._in_memory[start : start + count] = made

    async def _spill(self) -> None:
        self._on_disk += await self._run.compute(lambda: self._written(iter([_sorted(self._in_memory[0].rest)])))
        del self._in_memory[0]
        if count := _ripe(self._on_disk):
            old = self._on_disk[-count:]
            self._on_disk[-count:] = await self._run.compute(lambda: self._written(self._merged(old)))
            for each in old:
                each.release()

    def _merged(self, layers: Sequence[OnDisk]) -> Iterator[Batch]:
        copies = [replace(layer) for layer in layers]  # a checkpoint must still find the layers whole
        while front := self._front_of([layer for layer in copies if len(layer)], None):
            yield front.entries
            for layer, count in front.counts:
                layer.taken += count

    def _written(self, stretches: Iterator[Batch]) -> list[OnDisk]:
        pieces, bounds, size = [], list[Keys](), 0
        for entries in filter(None, stretches):
            step = max(_PIECE * len(entries) // entries.nbytes, 1)
            starts = range(0, len(entries), step)
            pieces += [self._run.spool.write(entries.slice(start, start + step)) for start in starts]
            ends = keys_in(entries).take([0] * (not bounds) + [min(start + step, len(entries)) - 1 for start in starts])
            bounds, size = [*bounds, ends.joined([ends])], size + InMemory(entries).size
        return [OnDisk.of(pieces, bounds, size)] if pieces else []

    async def front(self, below: Any = None) -> Front | None:
        """Some of the lowest keys, which are all `below` that one if it is given. They stay until they are dropped."""
        unsorted = (index for index, layer in enumerate(self._in_memory) if not layer.is_sorted)
        if (first := next(unsorted, None)) is not None:
            await self._fold_last(len(self._in_memory) - first, sort=True)
        return await self._run.compute(partial(self._front_of, self._layers, below), 16 * self.work)

    def _front_of(self, layers: Sequence[Layer], below: Any) -> Front | None:
        views = [layer.front(min(self._room // 4, _LARGEST_FRONT) // len(layers)) for layer in layers]
        lasts = [view.keys.at(-1) for layer, view in zip(layers, views, strict=True) if len(view) < len(layer)]
        if lasts and (below is None or min(lasts) < below):
            counts = [view.keys.count_below(min(lasts), inclusive=True) for view in views]
        else:
            counts = [len(view) if below is None else view.keys.count_below(below) for view in views]
        if not (parts := [view.slice(0, count) for view, count in zip(views, counts, strict=True) if count]):
            return None
        entries = parts[0] if len(parts) == 1 else _sorted(self._fold(Batch.concat(parts)))
        return Front(entries, list(zip(layers, counts, strict=True)))

    def drop(self, front: Front) -> None:
        for layer, count in front.counts:
            layer.taken += count
            if isinstance(layer, OnDisk) and not len(layer):
                layer.release()
        self._on_disk, self._in_memory = list(filter(None, self._on_disk)), list(filter(None, self._in_memory))

    def take_all(self) -> Iterator[Batch]:
        """Every entry, oldest first. This blocks, and leaves the store empty."""
        on_disk, in_memory, self._on_disk, self._in_memory = self._on_disk, self._in_memory, [], []
        for layer in on_disk:
            yield from self._merged([layer])
            layer.release()
        yield from (layer.rest for layer in in_memory)

    def clear(self) -> None:
        for layer in self._on_disk:
            layer.release()
        self._on_disk, self._in_memory = [], []

    def snapshot(self) -> list[dict[str, Any]]:
        return [layer.snapshot() for layer in self._layers]

    def restore(self, saved: Sequence[Mapping[str, Any]]) -> None:
        layers = list(map(restored, saved))
        self._on_disk = [layer for layer in layers if isinstance(layer, OnDisk)]
        self._in_memory = [layer for layer in layers if isinstance(layer, InMemory)]


def _ripe(layers: Sequence[L]) -> int:
    """How many of the last layers to fold, if any. None of them is larger than those after it together.

    So an entry is rewritten only as often as the store doubles.
    """
    count = total = 0
    for layer in reversed(layers):
        if count > 1 and len(layer) > total:
            break
        count, total = count + 1, total + len(layer)
    return count if count >= _FOLDED_AT_ONCE else 0


def _sorted(entries: Batch) -> Batch:
    return entries if entries.keys.first_disorder() is None else entries.take(entries.keys.order())
