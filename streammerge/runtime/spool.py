"""The disk that batches spill to. It knows nothing of their order.

Batches are written to a few shared segment files that have no name, so that no other user can read
them and even a killed process leaves nothing behind. A segment goes when its last batch is released.
"""

import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Sequence
from typing import IO, cast

from streammerge.errors import DataError, ResourceError, system_error
from streammerge.messages import say
from streammerge.options.values import size_text
from streammerge.records.batch import Batch
from streammerge.structs import dataclass


@dataclass(eq=False)
class _Segment:
    file: IO[bytes]
    size: int = 0
    holders: int = 0


@dataclass(frozen=True, slots=True)
class Ticket:
    """Where one batch lies in the spool."""

    spool: "Spool"
    segment: _Segment
    offset: int
    size: int
    count: int  # of its records
    shared: Sequence[object] | None  # its shapes, types and inputs, which stay in memory. None if it is pickled


def _serialised(batch: Batch) -> tuple[bytes, Sequence[object] | None]:
    """Only a caller's own objects are pickled, as nothing else could keep them as they are."""
    if not batch.has_objects:
        from streammerge.records.serial import dump_batch  # which loads numpy

        shared: list[object] = []
        return dump_batch(batch.with_rows(batch.rows.joined([batch.rows], copy=False)), shared), shared
    try:
        return pickle.dumps(batch.compact(), pickle.HIGHEST_PROTOCOL), None
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise DataError(
            f"records must be pickled to spill to disk, and one cannot be: {error}.",
            "Use records that can be pickled, or give a larger memory= or buffer=.",
        ) from error


class Spool:
    """`write` and `read` block, and may be called from any thread."""

    def __init__(self, folder: str | None, quota: int | None) -> None:
        self._folder = folder
        self._quota = quota
        self._segments: list[_Segment] = []
        self._lock = threading.Lock()
        self.size = 0

    @property
    def folder(self) -> str:
        return self._folder or tempfile.gettempdir()

    def write(self, batch: Batch) -> Ticket:
        data, shared = _serialised(batch)
        try:
            ticket = self._reserve(len(data), len(batch), shared)
            done = 0
            while done < len(data):
                done += os.pwrite(ticket.segment.file.fileno(), memoryview(data)[done:], ticket.offset + done)
        except OSError as error:
            raise system_error(f"spill to {self.folder}", error, say("Make room, or choose a {--temp-dir}.")) from error
        return ticket

    def read(self, ticket: Ticket) -> Batch:
        try:
            data = os.pread(ticket.segment.file.fileno(), ticket.size, ticket.offset)
        except OSError as error:
            raise system_error(f"read what was spilled to {self.folder}", error) from error
        if ticket.shared is None:
            return cast(Batch, pickle.loads(data))
        from streammerge.records.serial import load_batch

        return load_batch(data, ticket.shared)

    def retain(self, ticket: Ticket) -> None:
        """Keep a batch readable until one more `release`."""
        with self._lock:
            ticket.segment.holders += 1

    def release(self, ticket: Ticket) -> None:
        with self._lock:
            segment = ticket.segment
            segment.holders -= 1
            if not segment.holders:
                self._segments.remove(segment)
                self.size -= segment.size
                segment.file.close()

    def close(self) -> None:
        while self._segments:
            self._segments.pop().file.close()
        self.size = 0

    def _reserve(self, size: int, count: int, shared: Sequence[object] | None) -> Ticket:
        with self._lock:
            if self._quota is None:
                self._quota = shutil.disk_usage(self.folder).free // 2
            if self.size + size > self._quota:
                raise ResourceError(
                    f"the records spilled to {self.folder} have reached the limit of {size_text(self._quota)}.",
                    say("Raise {--max-spool}, or choose a {--temp-dir} with more room."),
                )
            # Segments grow with the spool, so that there are never more than a few hundred.
            full = max(min(64 << 20, self._quota // 16), self.size // 32)
            if not self._segments or self._segments[-1].size >= full:
                self._segments.append(_Segment(tempfile.TemporaryFile(buffering=0, dir=self.folder)))  # noqa: SIM115
            segment = self._segments[-1]
            ticket = Ticket(self, segment, segment.size, size, count, shared)
            segment.size += size
            segment.holders += 1
            self.size += size
            return ticket
