"""The files that a run writes beside its outputs: its rejects and its summary."""

import asyncio
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from streammerge.connectors.sink import OutputContext
from streammerge.errors import system_error
from streammerge.formats.options import OutputOptions
from streammerge.options.urls import is_url, plain_path
from streammerge.records.origin import BadRecord, InputId
from streammerge.runtime.environment import Environment
from streammerge.runtime.rejects import as_line
from streammerge.runtime.threads import to_the_end

if TYPE_CHECKING:
    from streammerge.connectors.files.encoded import EncodedSink


def report_sink(env: Environment, path: str, format: str | None = None, *, is_reserved: bool = False) -> "EncodedSink":
    from streammerge.connectors.files.choice import sink_at

    if not is_reserved:
        env.places.reserve(path)
    return sink_at(plain_path(path), OutputContext(env, path, OutputOptions(format=format)))


def keep_rejects(env: Environment, path: str | None) -> None:
    """Give the run a rejects file at `path`, unless it has one there."""
    if path and path not in env.rejects.files:
        sink = report_sink(env, path)  # which refuses a path that cannot be written
        file = env.rejects.files[path] = _UploadedRejects(sink) if is_url(path) else _LocalRejects(path)
        env.run.cleanup.push_async_callback(file.close)


class DiscardedRejects:
    """For a run that only looks at samples. The real run meets their bad records again."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._lock = asyncio.Lock()

    def add(self, records: Sequence[BadRecord]) -> None:
        self._lines += map(as_line, records)

    async def flush(self) -> None:
        if self._lines:
            async with self._lock:
                lines, self._lines = self._lines, []
                await to_the_end(self._write(b"".join(lines)))

    async def room(self, input: InputId) -> None:
        """Only a daemon's rejects have a quota."""

    async def finish(self) -> None:
        """The file then holds this run's rejects, even if there are none."""
        async with self._lock:
            await self._write(b"".join(self._lines))
            self._lines = []

    async def close(self) -> None:
        await self.flush()

    async def _write(self, data: bytes) -> None:
        pass


class _Opener:
    """Runs that overlap, as a split and a stream over its branch do, add to one file. Only the first empties it."""

    def __init__(self) -> None:
        self._lock, self._has_emptied = threading.Lock(), False

    def __call__(self, path: str, flags: int) -> int:
        with self._lock:
            flags, self._has_emptied = flags | (0 if self._has_emptied else os.O_TRUNC), True
            return os.open(path, flags, 0o666)


_OPENERS = WeakValueDictionary[str, _Opener]()


class _LocalRejects(DiscardedRejects):
    """The file is opened at the first reject, so that a run which cannot start leaves the last one's alone."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = plain_path(path)
        self._file: Any = None
        self._opener: _Opener | None = _OPENERS.setdefault(os.path.realpath(self._path), _Opener())

    async def _write(self, data: bytes) -> None:
        import aiofiles

        try:
            self._file = self._file or await aiofiles.open(self._path, "ab", buffering=0, opener=self._opener)
            while data:
                data = data[await self._file.write(data) :]
        except OSError as error:
            raise system_error(f"write {self._path}", error) from error

    async def close(self) -> None:
        try:
            await self.flush()
        finally:
            self._opener = None
            if self._file:
                await self._file.close()


class _UploadedRejects(DiscardedRejects):
    def __init__(self, sink: "EncodedSink") -> None:
        super().__init__()
        self._sink = sink

    async def _write(self, data: bytes) -> None:
        await self._sink.put([data])

    async def finish(self) -> None:
        await super().finish()
        await self._sink.end()
        await self._sink.commit()

    async def close(self) -> None:
        await self._sink.abort()
