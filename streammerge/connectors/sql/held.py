"""One output's rows, which a run that ends holds until it writes them all."""

from collections.abc import Iterator

import numpy as np

from streammerge.connectors.sql.share import Share
from streammerge.connectors.sql.target import texts_of
from streammerge.connectors.sql.writer import IN_ORDER, Writer
from streammerge.kernel.binding import Ints
from streammerge.kernel.order import hashes
from streammerge.records.arrays.lines import csv_lines
from streammerge.records.batch import Batch
from streammerge.records.schema.diff_fields import FLAG
from streammerge.runtime.run import Run
from streammerge.runtime.store import Store

AT_ONCE = 8 << 20  # bytes of rows, in one statement or one checkpoint
DELETED, CHANGED, NEW, LEFT_OUT = range(len(IN_ORDER) + 1)


class Held:
    """Each row is a *change*, which has a serial number here, and that plus `first` in the whole transaction."""

    def __init__(self, run: Run, share: Share, among: int) -> None:
        """The run has so many outputs to its database."""
        self.share, self.first = share, 0
        self.flags = np.empty(0, np.uint8)
        self._store, self._flags = Store(run, run.budget.memory // max(8, 2 * among)), [self.flags]

    @property
    def writer(self) -> Writer:
        assert self.share.writer
        return self.share.writer

    @property
    def at_once(self) -> int:
        """How many rows."""
        return max(AT_ONCE // self._store.record_size, 1)

    async def add(self, batch: Batch) -> None:
        flags = np.full(len(batch), LEFT_OUT if self.writer.target.keys else NEW, np.uint8)
        for code, flag in enumerate(IN_ORDER if self.writer.target.keys else ()):
            flags[~texts_of(batch.rows, FLAG).differ(flag)] = code
        self._flags.append(flags)
        self._store.add(batch)
        await self._store.tidy()

    def close(self, first: int) -> None:
        """No more will be added."""
        self.flags, self._flags, self.first = np.concatenate(self._flags), [], first

    def count(self, flag: int) -> int:
        return int(np.count_nonzero(self.flags == flag))

    def among(self, changes: Ints) -> Ints:
        return changes[(changes >= self.first) & (changes < self.first + len(self.flags))]

    def take(self, serials: Ints) -> Batch:
        """This blocks, like the rest."""
        batch, places = self._store.take(serials)
        return batch if np.array_equal(places, np.arange(len(batch))) else batch.take(places)

    def pair_by_the_table(self) -> None:
        """A new record whose key finds the row of a deleted one is a change of that row, however it is spelt.

        So is one that could not be written, which then leaves the row alone.
        """
        claims = dict(self.rows_found(NEW, LEFT_OUT)) if self.count(DELETED) else {}
        for key, serial in self.rows_found(DELETED) if claims else ():
            if (claim := claims.pop(key, None)) is not None:
                self.flags[serial], self.flags[claim] = LEFT_OUT, CHANGED if self.flags[claim] == NEW else LEFT_OUT

    def has_refused_keys(self) -> bool:
        """Whether the database takes the key of some new record for no value of its column."""
        keys = (self.writer.keys_of(self.take(some).rows) for some in self.in_batches(NEW))
        return any(map(self.writer.judge.refuses_any, keys))

    def keep_last_changes(self) -> None:
        """Of whole records that change one row, only the last counts, in whatever order they come to be written."""
        lasts: dict[object, int] = {}
        for key, serial in self.rows_found(CHANGED):
            earlier, lasts[key] = sorted((lasts.get(key, -1), serial))
            if earlier >= 0:
                self.flags[earlier] = LEFT_OUT

    def unlike_twin(self) -> Batch | None:
        """A change whose key an earlier one has with another flag. Those would not be written in their order."""
        serials = np.flatnonzero(self.flags != LEFT_OUT)
        if len(np.unique(self.flags[serials])) < 2:
            return None
        keys = (csv_lines(self.writer.keys_of(self.take(some).rows)) for some in self.in_batches(DELETED, CHANGED, NEW))
        found = np.concatenate(list(map(hashes, keys)))
        order = np.argsort(found, kind="stable")
        twins = np.flatnonzero((np.diff(found[order]) == 0) & (np.diff(self.flags[serials[order]]) != 0))
        return self.take(serials[order[twins[:1] + 1]]) if len(twins) else None

    def rows_found(self, *flags: int) -> Iterator[tuple[object, int]]:
        """The key of each row that a change with such a flag finds, and that change's serial number."""
        writer = self.writer
        for some in self.in_batches(*flags):
            for index, key in writer.judge.rows_of(writer.keys_of(self.take(some).rows)).items():
                yield key, int(some[index])

    def in_batches(self, *flags: int) -> Iterator[Ints]:
        """The serial numbers of the changes with such a flag."""
        serials, step = np.flatnonzero(np.isin(self.flags, flags)), self.at_once
        return (serials[start : start + step] for start in range(0, len(serials), step))
