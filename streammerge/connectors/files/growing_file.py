"""A file that is only added to, and is cut back to its checkpoint after a crash."""

import asyncio
import logging
import os
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any

from streammerge.errors import ResourceError, shown
from streammerge.runtime.disk import Disk, DiskFull, attempt
from streammerge.runtime.obstacles import Obstacle, Obstacles, held_by
from streammerge.runtime.run import Run
from streammerge.runtime.threads import in_thread

log = logging.getLogger("streammerge")
CHECKED = 256  # bytes before the saved length
_MOVABLE = "Only the complete parts of an output with roll can be moved."
_RETRY = 0.25  # a full disk does not say when it has room


async def through_a_full_disk(action: Callable[[], Awaitable[object]], obstacles: Obstacles | None = None) -> None:
    """Repeat `action` until the disk has room for it."""
    with ExitStack() as waiting:
        for attempts in count():
            try:
                await action()
                return
            except DiskFull as error:
                if not attempts:
                    log.error("%s Waiting for room.", error.problem)
                    remedy = "Free some space. The job then goes on, and has lost nothing."
                    waiting.enter_context(held_by(Obstacle("disk_full", error.problem.rstrip("."), remedy), obstacles))
            await asyncio.sleep(_RETRY)


class GrowingFile:
    """Opening it blocks. It holds a descriptor only during a call, since a split may have thousands."""

    def __init__(self, disk: Disk, path: str, saved: Mapping[str, int] | None, mode: int = 0o666) -> None:
        self.path = path
        self._disk, self._mode = disk, mode
        size = os.path.getsize(path) if os.path.exists(path) else 0
        self.length = saved["length"] if saved else size
        with attempt(f"read {path}"):
            self._tail = bytes_before(path, self.length) if 0 < self.length <= size else b""
        if saved and saved != self.state():
            raise ResourceError(
                f"the output {shown(path, 400)} is shorter than the job's last checkpoint says, or has been changed.",
                f"Put it back as it was, or to start afresh, remove the state and the outputs. {_MOVABLE}",
            )
        self._use(lambda file: disk.truncate(file, self.length) if size > self.length else None)
        self._synced = -1

    def state(self) -> dict[str, int]:
        return {"length": self.length, "checksum": zlib.crc32(self._tail)}

    async def append(self, run: Run, chunks: Sequence[Any]) -> None:
        if size := sum(map(len, chunks)):
            await through_a_full_disk(partial(run.compute, partial(self._use, partial(self._write, chunks)), size))
            self.length += size
            self._tail = (self._tail + b"".join(bytes(chunk[-CHECKED:]) for chunk in chunks[-CHECKED:]))[-CHECKED:]

    async def sync(self) -> None:
        length = self.length
        if length != self._synced:
            await in_thread(partial(self._use, self._disk.sync))
        if self._synced < 0:
            await in_thread(partial(self._disk.sync_folder, os.path.dirname(self.path) or "."))
        self._synced = length

    def _write(self, chunks: Sequence[Any], file: Any) -> None:
        if file.size != self.length:
            raise ResourceError(
                f"the output {shown(self.path, 400)} was moved, truncated or written to by something else.",
                f"Put it back as it was. {_MOVABLE}",
            )
        try:
            for chunk in chunks:
                self._disk.write(file, chunk)
        except DiskFull:
            self._disk.truncate(file, self.length)
            raise

    def _use(self, action: Callable[[Any], object]) -> None:
        file = self._disk.open(self.path, self._mode)
        try:
            action(file)
        finally:
            self._disk.close(file)


def bytes_before(path: str, offset: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(max(offset - CHECKED, 0))
        return file.read(min(offset, CHECKED))
