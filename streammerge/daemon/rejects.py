"""A daemon's rejects file: each record once through crashes, and a quota for each input.

The file may be moved or removed at any time. A new one is then begun, and the quotas are free again.
"""

import asyncio
import logging
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from streammerge.connectors.files.growing_file import through_a_full_disk
from streammerge.errors import shown
from streammerge.options.values import size_text
from streammerge.records.faults import FAULTS
from streammerge.records.origin import BadRecord, InputId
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
        self._unsynced = False
        # The input, line and checksum of rejects that a restart meets again, as those of a lookup's table:
        self._repeats: set[tuple[str, int, int]] = set()

    def recover(self, saved: Any) -> None:
        """Take back what was rejected after the checkpoint, since it will be read again. This blocks."""
        self._on_disk = self._start = self._size()
        if saved and self._on_disk >= (length := saved["start"] + sum(saved["sizes"].values())):
            self._start, self._sizes = saved["start"], Counter(saved["sizes"])
            if self._on_disk > length:
                self._on_disk = length
                self._use(lambda file: self._disk.truncate(file, length))
        self._repeats = set(map(tuple, saved["repeats"])) if saved else set()

    def snapshot(self) -> Any:
        return {"start": self._start, "sizes": dict(self._sizes), "repeats": sorted(self._repeats)}

    def add(self, records: Sequence[BadRecord]) -> None:
        for index, record in enumerate(records):
            input = record.place.input
            mark = input.name, record.place.number, zlib.crc32(record.text.encode(errors="replace"))
            if mark in self._repeats:
                continue
            if self._resumes and not self._env.inputs.of(input).resumes:
                self._repeats.add(mark)
            self._lines.append(line := as_line(record))
            self._sizes[input.name] += len(line)
            if index < _LOGGED_AT_ONCE:  # not the reason, which may quote the record
                log.warning(
                    "%s: the record was rejected, as %s; see %s.", record.place, FAULTS[record.kind].meaning, self._path
                )

    async def flush(self) -> None:
        if not self._lines:
            return
        async with self._lock:
            self._notice_removal()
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
                    self._notice_removal()

    async def sync(self) -> None:
        await self.flush()
        async with self._lock:
            if self._unsynced and os.path.exists(self._path):
                await in_thread(partial(self._use, self._disk.sync))
                await in_thread(partial(self._disk.sync_folder, os.path.dirname(self._path) or "."))
            self._unsynced = False

    def _notice_removal(self) -> None:
        if (size := self._size()) < self._on_disk:
            on_their_way = self._start + self._sizes.total() - self._on_disk
            self._start, self._sizes, self._on_disk = size + on_their_way, Counter(), size

    def _size(self) -> int:
        return os.path.getsize(self._path) if os.path.exists(self._path) else 0

    def _add(self, data: bytes, file: Any) -> None:
        if file.size > self._on_disk:  # a full disk took a part of it
            self._disk.truncate(file, self._on_disk)
        self._disk.write(file, data)

    def _use(self, action: Any) -> None:
        file = self._disk.open(self._path)
        try:
            action(file)
        finally:
            self._disk.close(file)
