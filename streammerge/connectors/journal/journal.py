"""The durable log that gives a cursor to an input that cannot be read twice.

One task writes. Whatever arrives during an fsync is synced together by the next, so nothing waits for a
timer. The reader sees only what has been synced, and reads it from the disk, so nothing piles up in memory.
"""

import asyncio
import hashlib
import logging
import re
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import field
from functools import partial
from pathlib import Path
from typing import Self

from streammerge.connectors.journal.backlog import Backlog, RecordCounter
from streammerge.connectors.journal.folder import JournalFiles
from streammerge.connectors.journal.frames import NO_KEY, Frame, digest
from streammerge.connectors.journal.settings import Journalled
from streammerge.connectors.messages import Cursor, InputContext, Messages
from streammerge.errors import Error, ResourceError, shown
from streammerge.options.values import size_text
from streammerge.runtime.disk import AnyPath, Disk, DiskFull
from streammerge.runtime.threads import in_thread, to_the_end
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")
_LARGEST_SEGMENT = 16 << 20
_STILL_FULL = 2.0  # seconds after a refusal, so that a journal that fills as it is trimmed is shown as full throughout
_RETRY = 0.25  # seconds between looks at a full disk, which does not say when it has room


class JournalFull(ResourceError):
    """The quota or the disk is full. Nothing was taken, and the same may be offered again."""


class JournalEnded(Error):
    """The input has ended, and takes no more."""


@dataclass
class _Group:
    """Frames that are synced together."""

    frames: list[Frame] = field(default_factory=list)
    size: int = 0
    records: int = 0
    done: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None

    async def synced(self) -> None:
        await self.done.wait()
        if self.error:
            raise self.error


class Journal:
    """A `MessageLog` in a folder of its own, under `folder`."""

    def __init__(self, folder: AnyPath, name: str, disk: Disk, quota: int, count: RecordCounter | None = None) -> None:
        self.name = name
        self.quota = quota
        self.folder = Path(folder, _folder_name(name))
        self.backlog = Backlog(count or RecordCounter())
        self.disk_full = False  # at the last write
        self.wanted_release: Callable[[], None] = lambda: None
        self._files = JournalFiles(self.folder, name, disk, max(1, min(quota // 8, _LARGEST_SEGMENT)))
        self._position = self._released = 0
        self._refused: tuple[int, float] | None = None  # the size of the last frame that found no room, and when
        self._groups: deque[_Group] = deque()  # not yet being written
        self._unsynced = 0  # bytes
        self._unsynced_keys: dict[bytes, _Group] = {}
        self._writing = asyncio.Lock()
        self._queue_for_room = asyncio.Lock()  # so that small payloads do not starve a large one
        self._work = asyncio.Event()
        self._changed = asyncio.Event()
        self._ending = 0  # calls of `end` that are under way
        self._closing = self._asked_for_release = False
        self._error: Exception | None = None

    async def __aenter__(self) -> Self:
        try:
            await in_thread(self._files.open)
        except BaseException:
            self._files.close()
            raise
        self._position = self._released = self._files.starts[0]
        self._writer = asyncio.create_task(self._write_groups())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._closing = True
        self._work.set()
        await to_the_end(self._writer)

    @property
    def size(self) -> int:
        """The bytes in its segments."""
        return self._files.synced - self._files.starts[0]

    @property
    def unread(self) -> int:
        """The bytes that `read` has yet to give."""
        return self._files.synced - self._position

    @property
    def full(self) -> bool:
        """Whether a sender was held back by the quota a moment ago, or would be again if it came back."""
        if not self._refused or self.ended:
            return False
        size, when = self._refused
        return time.monotonic() - when < _STILL_FULL or not self._fits(size)

    @property
    def ended(self) -> bool:
        return self._files.ended

    async def append(self, payload: bytes, idempotency_key: str | None = None) -> bool:
        """Return once the payload is synced: True, or False for a repeat of a key. Raises `JournalFull`."""
        frame = Frame(payload, NO_KEY if idempotency_key is None else digest(idempotency_key))
        if first := self._unsynced_keys.get(frame.key):
            await first.synced()
            return False
        if frame.key in self._files.keys:
            return False
        if not self._has_room(frame):
            raise JournalFull(
                f"the journal of input {shown(self.name)} is full ({size_text(self.quota)}).",
                "Try again when the job has caught up, or raise max_journal.",
            )
        await self._submit(frame).synced()
        return True

    async def put(self, payload: bytes) -> None:
        """Append, waiting for room. A cancelled wait still takes the payload, as its sender has let it go."""
        frame, refused = Frame(payload, NO_KEY), False
        while True:
            group = None
            try:
                if refused:
                    await asyncio.sleep(_RETRY)
                async with self._queue_for_room:
                    while not self._has_room(frame):
                        with suppress(TimeoutError):
                            async with asyncio.timeout(_RETRY):
                                await self._changed.wait()
                    group = self._submit(frame)
                return await group.synced()
            except JournalFull:
                refused = True
            except asyncio.CancelledError:
                if group is None:
                    self.put_nowait(payload)
                raise

    def put_nowait(self, payload: bytes) -> None:
        """Take a sender's last words, even past the quota. They are synced before the journal closes."""
        with suppress(Error):
            self._check_open()
            self._submit(Frame(payload, NO_KEY))

    async def end(self, *, wait: bool = False) -> None:
        """Durably end the input after what has been appended. Raises `JournalFull`, unless told to wait."""
        self._ending += 1
        try:
            while self._unsynced:
                await self._changed.wait()
            while not self.ended:
                try:
                    await self._write(partial(self._files.set_ended, True))
                except JournalFull:
                    if not wait:
                        raise
                    await asyncio.sleep(_RETRY)
        finally:
            self._ending -= 1

    async def reopen(self) -> None:
        """Take back the end. Call this before the first read."""
        if self.ended:
            await self._write(partial(self._files.set_ended, False))

    def fail(self, error: Exception) -> None:
        """Stop for good. The reader gets `error`, so a failed intake is never taken for a quiet one."""
        self._error = self._error or error
        self._announce()

    async def seek(self, cursor: Cursor | None) -> Cursor:
        offset = 0 if cursor is None else self._offset(cursor)
        if offset < self._files.starts[0]:
            raise self._files.damaged("it has been trimmed past the checkpoint, which must be old or missing")
        self._position = offset
        await self.backlog.start(self._files, offset)
        return self._cursor()

    async def read(self, size: int) -> Messages | None:
        while not self._error:
            ended = self.ended  # looked at first, since the writer's thread may move on meanwhile
            if self.unread:
                payloads, self._position = await self.backlog.read(self._files, self._position, size)
                return Messages(payloads, self._cursor())
            if ended:
                return None
            await self._changed.wait()
        raise self._error

    async def release(self, cursor: Cursor) -> None:
        if (offset := self._offset(cursor)) > self._released:
            self._released, self._asked_for_release = offset, False
        await self._trim()
        self._announce()

    def _cursor(self) -> Cursor:
        return {"journal": self._files.id.hex(), "offset": self._position}

    def _offset(self, cursor: Cursor) -> int:
        if cursor["journal"] != self._files.id.hex():
            raise self._files.damaged("it was removed or replaced after the checkpoint was made")
        if cursor["offset"] > self._files.synced:
            raise self._files.damaged("it ends before the place that the checkpoint gives")
        return int(cursor["offset"])

    def _announce(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    def _check_open(self) -> None:
        if self._error:
            raise self._error
        if self.ended or self._ending:
            raise JournalEnded(f"input {shown(self.name)} has ended.", "Send the records to another job.")
        if self._closing:
            raise ResourceError(f"the journal of input {shown(self.name)} is closed.")

    def _has_room(self, frame: Frame) -> bool:
        self._check_open()
        if self._fits(frame.size):
            return True
        self._refused = frame.size, time.monotonic()
        self._work.set()  # a full disk may have put off a trim
        self.wanted_release()
        return False

    def _fits(self, size: int) -> bool:
        # A payload that is larger than the quota goes in alone, or it would wait for ever.
        alone = not self._unsynced and self._released == self._files.synced
        return alone or self.size + self._unsynced + size <= self.quota

    def _submit(self, frame: Frame) -> _Group:
        if not self._groups or self._groups[-1].size >= self._files.segment_size:
            self._groups.append(_Group())
        group = self._groups[-1]
        group.frames.append(frame)
        group.size += frame.size
        self._unsynced += frame.size
        if frame.key != NO_KEY:
            self._unsynced_keys[frame.key] = group
        self._work.set()
        return group

    async def _write_groups(self) -> None:
        try:
            while self._groups or not self._closing:
                if self._groups:
                    await self._commit(self._groups.popleft())
                    continue
                await self._work.wait()
                self._work.clear()
                with suppress(Exception):  # `_write` has kept it for the reader
                    await self._trim()
            with suppress(Exception):
                await self._write(self._files.seal)
        finally:
            self._files.close()

    async def _commit(self, group: _Group) -> None:
        def append() -> None:
            group.records = self.backlog.count(frame.payload for frame in group.frames)
            self._files.append(group.frames)

        try:
            await self._write(append)
            self.backlog.accept(group.records, self._files.synced)
            if self.disk_full:
                log.info("input %s: the disk has room again", shown(self.name))
            self.disk_full = False
        except Exception as error:
            group.error = error
        self._unsynced -= group.size
        for frame in group.frames:
            self._unsynced_keys.pop(frame.key, None)
        group.done.set()
        self._announce()
        if self.disk_full or (2 * self.size > self.quota and not self._asked_for_release):
            self._asked_for_release = True
            asyncio.get_running_loop().call_soon(self.wanted_release)

    async def _trim(self) -> None:
        files = self._files
        spent = self._released == files.synced and self.size >= (1 if self.disk_full else files.segment_size)
        if not self._closing and (spent or any(start <= self._released for start in files.starts[1:2])):
            with suppress(JournalFull):  # it is tried again when room is wanted
                await self._write(lambda: files.trim(max(self._released, files.starts[0])))

    async def _write(self, call: Callable[[], None]) -> None:
        await to_the_end(self._write_in_turn(call))  # or a cancelled caller would hide a failure

    async def _write_in_turn(self, call: Callable[[], None]) -> None:
        async with self._writing:
            if self._error:
                raise self._error
            try:
                await in_thread(call)
            except DiskFull as error:
                if not self.disk_full:
                    log.warning("input %s is held back: %s", shown(self.name), error.problem)
                self.disk_full = True
                raise JournalFull("the disk is full.", "Try again when it has room.") from error
            except Exception as error:
                self.fail(error)
                raise
            finally:
                self._announce()


def _folder_name(name: str) -> str:
    """Recognisable, safe whatever the name holds, and distinct where letter case is ignored."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name)[:40]
    return f"{readable}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"


@asynccontextmanager
async def journal_for(settings: Journalled, context: InputContext) -> AsyncIterator[Journal]:
    """An input's journal. A run without state has it in a temporary folder."""
    env = context.env
    with ExitStack() as stack:
        folder = env.folder or stack.enter_context(tempfile.TemporaryDirectory(dir=env.run.spool.folder))
        count = RecordCounter.of(context.options)
        async with Journal(Path(folder, "journals"), context.name, env.disk, settings.max_journal, count) as journal:
            journal.wanted_release = env.checkpoint_wanted.set
            yield journal
