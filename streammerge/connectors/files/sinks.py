"""The outputs of a run without checkpoints: a file that appears whole or not at all, and a pipe or growing file."""

import glob
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from streammerge.connectors.files import pipe
from streammerge.connectors.files.encoded import EncodedSink, existing, writing
from streammerge.connectors.sink import OutputContext, never_complete
from streammerge.errors import UsageError, shown
from streammerge.formats.names import FORMATS
from streammerge.messages import say
from streammerge.options.wording import current
from streammerge.records.schema.layout import Layout

_DRAFT_STEM = 60  # characters of an output's name that its draft's has


class Drafts(dict[str, str]):
    """The place of each of a run's drafts that is complete."""


class WholeFile(EncodedSink):
    """Written beside its place and renamed into it. It holds no descriptor between writes."""

    appears_at_end = True

    def __init__(self, path: str, context: OutputContext) -> None:
        super().__init__(path, context)
        self._old = existing(path)
        self._place = os.path.realpath(path)  # a link stays a link
        folder, name = os.path.split(self._place)
        self._stem = os.path.join(folder, f".{name[:_DRAFT_STEM]}")
        self.draft = f"{self._stem}.{os.urandom(4).hex()}.tmp"
        if self._old:
            with writing(path):
                os.close(os.open(self._place, os.O_WRONLY))  # renaming would replace even a read-only file

    async def open(self, saved: Any) -> None:
        with writing(self.path):
            for left in (
                glob.glob(f"{glob.escape(self._stem)}.{'[0-9a-f]' * 8}.tmp") if self.context.env.resumed else ()
            ):
                if left not in self.context.env.shared(Drafts):
                    os.unlink(left)  # by a run of this job that was killed
            os.close(os.open(self.draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if self._old else 0o666))

    async def put(self, chunks: Sequence[Any]) -> None:
        await self.run.compute(lambda: self._append(chunks), sum(map(len, chunks)))

    async def end(self) -> None:
        await super().end()
        await self._sync(self.draft)
        self.context.env.shared(Drafts)[self.draft] = self._place
        if old := self._old:
            with suppress(OSError):  # only root can give a file away
                os.chown(self.draft, -1, old.st_gid)
                os.chown(self.draft, old.st_uid, -1)
            with writing(self.path):
                os.chmod(self.draft, stat.S_IMODE(old.st_mode))

    async def commit(self) -> None:
        with writing(self.path):
            # To replace a file, ext4 first finds blocks for all of the new one.
            await self.run.compute(lambda: os.replace(self.draft, self._place), None if self._old else 0)
        await self._sync(os.path.dirname(self._place))

    async def abort(self) -> None:
        await super().abort()
        if os.path.lexists(self.draft):
            await self.run.compute(lambda: Path(self.draft).unlink(missing_ok=True))

    async def _sync(self, path: str) -> None:
        """A job with state is about to record that this output is done."""

        def sync() -> None:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

        if self.context.env.folder:
            with writing(self.path):
                await self.run.compute(sync)

    def _append(self, chunks: Sequence[Any]) -> None:
        with writing(self.path):
            descriptor = os.open(self.draft, os.O_WRONLY | os.O_APPEND)
            try:
                _write_chunks(descriptor, chunks)
            finally:
                os.close(descriptor)


class Direct(EncodedSink):
    """Standard output, a pipe, a device, or a file that is written as a live input's records come."""

    def __init__(self, path: str, context: OutputContext) -> None:
        super().__init__(path, context)
        status = existing(path)
        self.seekable = status is None or stat.S_ISREG(status.st_mode)
        self._is_file = not is_stream(path)
        self.continues = self._is_file and bool(status and status.st_size)
        self._descriptor: int | None = None
        if self.continues and not context.options.append:
            state = "" if current().face == "library" else say(" or {--state}")  # only a job or a command has it
            raise UsageError(f"{shown(path, 400)} already has data.", say("Remove it, or add {--append}{}.", state))

    async def open(self, saved: Any) -> None:
        if self._is_file:
            with writing(self.path):
                os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666))

    def check(self, layout: Layout, format: str) -> None:
        if self.context.endless and self.seekable and not (FORMATS[format].appendable or self.context.env.folder):
            raise never_complete(self.context.name)
        super().check(layout, format)

    async def put(self, chunks: Sequence[Any]) -> None:
        with writing(self.path):
            if self._descriptor is None:
                self._descriptor = os.dup(1) if self.path == "-" else await pipe.open_for_writing(self.path)
                pipe.enlarge(self._descriptor)
            if self.seekable:
                return await self.run.compute(partial(_write_chunks, self._descriptor, chunks), sum(map(len, chunks)))
            for chunk in chunks:
                await pipe.write_all(self._descriptor, chunk)
        return None

    async def idle(self) -> None:
        if self.context.endless or not self.seekable:
            await self.flush()

    async def prepare(self) -> None:
        await self.flush()

    async def end(self) -> None:
        await super().end()
        await self.abort()  # a pipe's reader may be waiting for its end before it opens the next

    async def abort(self) -> None:
        await super().abort()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def is_stream(path: str) -> bool:
    """Whether it is a pipe, a device, or a name for a descriptor that the shell has opened."""
    if path == "-" or os.path.abspath(path).startswith(("/dev/fd/", "/dev/std", "/proc/")):
        return True
    return (status := existing(path)) is not None and not stat.S_ISREG(status.st_mode)


def _write_chunks(descriptor: int, chunks: Sequence[Any]) -> None:
    for chunk in chunks:
        view = memoryview(chunk)
        while view:
            view = view[os.write(descriptor, view) :]
