"""Collecting many batches into one, in little more memory than their records take."""

import ctypes
from contextlib import suppress

from streammerge.records.batch import Batch, stacked
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.origin import Gathered, Span

_LARGE = 128 << 20


class Slabs:
    """Batches are joined into a few large ones as they come, since picking from many small ones is slow."""

    def __init__(self, slab: int) -> None:
        self.size = 0  # of all that it holds
        self._slab = slab
        self._slabs: list[Batch] = []
        self._loose: list[Batch] = []
        self._loose_size = 0

    def add(self, batch: Batch) -> bool:
        """Tells whether it is time to `pack`."""
        self._loose.append(batch)
        size = batch.nbytes - batch.rows.borrowed
        self._loose_size, self.size = self._loose_size + size, self.size + size
        return self._loose_size >= self._slab

    def put_back(self, some: Batch | None) -> None:
        """Of the records that `take_all` gave."""
        if some:
            self._slabs.append(some)
            self.size += some.nbytes

    def pack(self) -> None:
        """Blocks."""
        loose, self._loose, self._loose_size = self._loose, [], 0
        whole = _end_to_end(loose)
        # The places of a file's blocks take no memory as they are.
        origin = whole.origin if all(isinstance(each.origin, Span) for each in loose) else whole.origin.resolved()
        self._slabs.append(Batch(whole.rows.joined([whole.rows]), origin, whole.keys.joined([whole.keys])))

    def take_all(self) -> Batch:
        """Blocks. It must not be empty, and is afterwards."""
        is_large = self.size > _LARGE
        if self._loose and not all(each.rows.joins_freely for each in self._loose):
            self.pack()
        whole = _end_to_end([*self._slabs, *self._loose])
        self._slabs, self._loose, self.size, self._loose_size = [], [], 0, 0
        whole = whole.with_rows(whole.rows.held())
        if is_large:  # the gaps between the slabs would count as memory in use, and no large array fits in them
            with suppress(AttributeError):
                ctypes.CDLL(None).malloc_trim(0)
        return whole


def _end_to_end(batches: list[Batch]) -> Batch:
    """As `Batch.concat`, but the bytes of text keys are not copied."""
    keys = [each.keys for each in batches if isinstance(each.keys, ArrayKeys)]
    if len(keys) < len(batches):
        return Batch.concat(batches)
    rows = stacked([each.rows for each in batches])
    return Batch(rows, Gathered.of([each.origin for each in batches]), ArrayKeys.end_to_end(keys))
