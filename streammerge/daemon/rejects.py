"""A daemon's rejects file: each record once through crashes, and a quota for each input.

The file may be moved or removed at any time. A new one is then begun, and the quotas are free again. It may hold the
only copy of a record, so it is cut back only after a crash, and only if it is as the checkpoint has left it.
"""

import asyncio
import logging
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from streammerge.connectors.files.growing_file import CHECKED, bytes_before, through_a_full_disk
from streammerge.errors import shown
from streammerge.options.values import size_text
from streammerge.records.faults import FAULTS
from streammerge.records.origin import BadRecord, InputId
from streammerge.runtime.disk import DiskFull, attempt
from streammerge.runtime.environment import Environment
from streammerge.runtime.obstacles import Obstacle, held_by
from streammerge.runtime.rejects import as_line
from streammerge.runtime.threads import in_thread

log = logging.getLogger("streammerge")
_LOGGED_AT_ONCE = 3


class DurableRejects:
    def __init__(self, env: Environment, path: str, quota: int, *, resumes: bool) -> None:
        self._resumes = resumes
        self._env, self._path, self._disk, self._quota = env, path, env.disk, quota
        self._lock = asyncio.Lock()
        self._lines: list[bytes] = []
        self._sizes: Counter[str] = Counter()  # by input; these count what is on its way to the file
        self._start = 0  # the file's length before those
        self._on_disk = 0
        self._tail = b""  # the last bytes of the file, with what is on its way
        self._is_closed = False  # the next run will meet any further rejects again
        self._unsynced = False
        # The input, line and checksum of rejects that a restart meets again, as those of a lookup's table:
        self._repeats: set[tuple[str, int, int]] = set()

    @property
    def _paths(self) -> list[str]:
        """One of them stays, whether the state folder is moved with the file or alone."""
        return [os.path.relpath(self._path, self._env.folder), os.path.abspath(self._path)]

    def recover(self, saved: Any) -> None:
        """Take back what was rejected after the checkpoint, since it will be read again. This blocks."""
        length = saved["start"] + sum(saved["sizes"].values()) if saved else 0
        if saved and self._size() >= length and saved.get("checksum") in (None, zlib.crc32(self._bytes_before(length))):
            self._sizes = Counter(saved["sizes"])
            is_same_file = any(path in self._paths for path in saved.get("paths", self._paths))
            if self._size() > length and is_same_file and not saved.get("closed"):
                self._use(lambda file: self._disk.truncate(file, length))
        self._go_on_from(self._size())
        self._repeats = set(map(tuple, saved["repeats"])) if saved else set()

    def snapshot(self, *, is_last: bool) -> Any:
        """Nothing is written after the last, so whatever the file gains then is someone else's."""
        self._is_closed = is_last
        return {
            "start": self._start,
            "sizes": dict(self._sizes),
            "checksum": zlib.crc32(self._tail),
            "paths": self._paths,
            "closed": is_last,
            "repeats": sorted(self._repeats),
        }

    def add(self, records: Sequence[BadRecord]) -> None:
        for index, record in enumerate(records):
            input = record.place.input
            mark = input.name, record.place.number, zlib.crc32(record.text.encode(errors="replace"))
            if mark in self._repeats or self._is_closed:
                continue
            if self._resumes and not self._env.inputs.of(input).resumes:
                self._repeats.add(mark)
            self._lines.append(line := as_line(record))
            self._sizes[input.name] += len(line)
            self._tail = (self._tail + line)[-CHECKED:]
            if index < _LOGGED_AT_ONCE:  # not the reason, which may quote the record
                log.warning(
                    "%s: the record was rejected, as %s; see %s.", record.place, FAULTS[record.kind].meaning, self._path
                )

    async def flush(self) -> None:
        if not self._lines:
            return
        async with self._lock:
            self._notice_change()
            lines = list(self._lines)
            if data := b"".join(lines):
                write = partial(self._use, partial(self._add, data))
                await through_a_full_disk(partial(in_thread, write), self._env.obstacles)
                del self._lines[: len(lines)]
                self._on_disk += len(data)
                self._unsynced = True

    async def finish(self) -> None:
        await self.flush()

    async def room(self, input: InputId) -> None:
        if self._sizes[input.name] < self._quota:
            return
        reason = f"its rejects have reached their quota ({size_text(self._quota)}), so it waits until they are moved"
        remedy = f"Correct their cause and move {shown(self._path, 400)}, or raise max_rejects_size."
        log.error("cannot read %s: %s. %s", input.name, reason, remedy)
        with held_by(Obstacle("rejects_full", reason, remedy, logged=False)):
            while self._sizes[input.name] >= self._quota:
                await asyncio.sleep(0.5)
                async with self._lock:
                    self._notice_change()

    async def sync(self) -> None:
        await self.flush()
        async with self._lock:
            if self._unsynced and os.path.exists(self._path):
                await in_thread(partial(self._use, self._disk.sync))
                await in_thread(partial(self._disk.sync_folder, os.path.dirname(self._path) or "."))
            self._unsynced = False

    def _notice_change(self) -> None:
        if (size := self._size()) < self._on_disk:
            self._sizes = Counter()
        if size != self._on_disk:
            self._go_on_from(size)

    def _go_on_from(self, size: int) -> None:
        tail = self._bytes_before(size)
        if tail and not tail.endswith(b"\n") and self._lines[:1] != [b"\n"]:
            self._lines.insert(0, b"\n")
        on_their_way = b"".join(self._lines)
        self._on_disk, self._start = size, size + len(on_their_way) - self._sizes.total()
        self._tail = (tail + on_their_way)[-CHECKED:]

    def _bytes_before(self, offset: int) -> bytes:
        with attempt(f"read {self._path}"), suppress(FileNotFoundError):
            return bytes_before(self._path, offset) if offset else b""
        return b""

    def _size(self) -> int:
        return os.path.getsize(self._path) if os.path.exists(self._path) else 0

    def _add(self, data: bytes, file: Any) -> None:
        before = file.size
        try:
            self._disk.write(file, data)
        except DiskFull:  # which may have taken a part of it
            self._disk.truncate(file, before)
            raise

    def _use(self, action: Any) -> None:
        file = self._disk.open(self._path)
        try:
            action(file)
        finally:
            self._disk.close(file)
