"""The fate of bad records: the rejects file, or the end of the run."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from streammerge.errors import DataError, UsageError, system_error
from streammerge.records.origin import BadRecord, InputId
from streammerge.runtime.counters import Counters
from streammerge.runtime.threads import to_the_end

if TYPE_CHECKING:
    from aiofiles.threadpool.binary import AsyncBufferedIOBase

log = logging.getLogger("streammerge")


class Rejects:
    """The file is opened at the first reject, so that a run which cannot start leaves the last one's alone."""

    def __init__(self, path: str | None, limit: int | None, counters: Counters) -> None:
        if path == "-":
            raise UsageError("--rejects cannot be standard output.", "Give the name of a file.")
        self.path = path
        self.limit = limit
        self.count = 0
        self.upload: Callable[[Sequence[bytes]], Awaitable[None]] | None = None  # takes the place of the file
        self._counters = counters
        self._file: AsyncBufferedIOBase | None = None
        self._lock = asyncio.Lock()

    def verdict(self, records: Sequence[BadRecord]) -> tuple[int, DataError | None]:
        """How many of these can be rejected, and the error for the next, if one cannot."""
        for index, record in enumerate(records):
            if error := self._refusal(record, self.count + index):
                return index, error
        return len(records), None

    async def submit(self, records: Sequence[BadRecord], *, counted: bool = True) -> tuple[int, DataError | None]:
        """Act on the verdict, and give it. `counted` says that the records have been counted as read."""
        accepted, error = self.verdict(records)
        if accepted:
            self.count += accepted
            for record in records[:accepted]:
                counts = self._counters.inputs[record.place.input.number]
                counts.rejected += 1
                counts.read -= counted
            await self._write(records[:accepted])
        return accepted, error

    async def room(self, input: InputId) -> None:
        """Wait while an input may reject no more. Only a daemon's rejects have a quota."""

    async def finish(self) -> None:
        """After a run that succeeded, the file holds this run's rejects, even if there are none."""
        if self.path:
            await self._write([])
        if self.count:
            log.warning(
                "%s rejected; see %s.", f"{self.count:,} record{'s were' if self.count > 1 else ' was'}", self.path
            )

    async def close(self) -> None:
        if file := self._file:
            self._file = None
            await file.close()

    def accepts(self, record: BadRecord) -> bool:
        return self.path is not None and (not record.fatal or record.place.input.forgiving)

    def _refusal(self, record: BadRecord, before: int) -> DataError | None:
        if not self.accepts(record):
            advice = "" if record.fatal else " To set bad records aside and go on, use --rejects FILE."
            return record.place.error(record.problem, record.remedy + advice)
        if before >= (sys.maxsize if self.limit is None else self.limit):
            return record.place.error(
                record.problem, f"{record.remedy} No more than {self.limit} may be rejected; --max-rejects sets that."
            )
        return None

    async def _write(self, records: Sequence[BadRecord]) -> None:
        async with self._lock:
            try:
                await to_the_end(self._append(as_lines(records)))
            except OSError as error:
                raise system_error(f"write {self.path}", error) from error

    async def _append(self, data: bytes) -> None:
        import aiofiles

        if self.upload:
            await self.upload([data])
            return
        assert self.path
        self._file = self._file or await aiofiles.open(self.path, "wb", buffering=0)  # type: ignore[assignment]
        assert self._file
        while data:
            data = data[await self._file.write(data) :]


def as_lines(records: Sequence[BadRecord]) -> bytes:
    import orjson

    def clean(text: str) -> str:
        return text.encode(errors="backslashreplace").decode()

    entries = (
        {
            "input": clean(r.place.input.name),
            "line": r.place.number,
            "reason": clean(r.problem),
            "record": clean(r.text),
        }
        for r in records
    )
    return b"".join(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE) for entry in entries)
