"""A file for each value of a field.

Each file is an ordinary output of its own kind. Where they appear only at the end, just the first few are written as
records come. The records of the others are sorted by file, and then written one file at a time, so that neither
memory nor time depends much on how many there are.
"""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, cast

import numpy as np

from streammerge.connectors.files.encoded import existing, writing
from streammerge.connectors.files.routes import Routes
from streammerge.connectors.files.sinks import Direct
from streammerge.connectors.pump import write_or_reject
from streammerge.connectors.sink import OutputContext, Sink, never_complete
from streammerge.errors import ResourceError, UnfitValue, UsageError, listed, shown
from streammerge.formats.encoding import Encoding
from streammerge.formats.names import FORMATS
from streammerge.kernel.binding import Ints
from streammerge.messages import say
from streammerge.operations.sort.sorter import Sorter, drained
from streammerge.options.urls import is_url, public
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.shape import Shape

log = logging.getLogger("streammerge")
MOST_FILES = 100_000
_OPEN_AT_ONCE = 32, 2  # text files; and those that gather large groups or uploads in memory
_SORT_MEMORY = 96 << 20
_LONGEST_NAME = 240  # bytes, which leaves room for the name of its draft
_REMEDY = say("Route by another field, or compute one with {--column}.")


class _UnfitName(UsageError):
    """One record's value cannot name a file, so the others may go on."""


def _numbers_of(batch: Batch) -> Ints:
    return cast(Ints, cast(ArrayKeys, batch.keys).values)


class Routed(Sink):
    overlaps = True

    def __init__(
        self,
        pattern: str,
        marks: Sequence[str],
        context: OutputContext,
        make: Callable[[str, OutputContext], Sink],
        *,
        rolls: bool,
    ) -> None:
        super().__init__(None, context)
        self._run, self._routes, self._make, self._is_url = context.run, Routes(pattern, marks), make, is_url(pattern)
        self.appears_at_end = not (context.resumes or (context.endless and not context.env.folder))
        self.widens, self.set_aside = rolls and context.endless, 0
        if not self._is_url:
            existing(os.path.join(self._routes.folder, os.path.basename(pattern)))
        elif not self.appears_at_end:
            raise never_complete(public(pattern))
        self._files: list[Sink] = []
        self._numbers: dict[str, int] = {}  # by path, each one's place among those
        self._begun: set[Sink] = set()
        self._folders: list[Path] = []  # that it has made
        self._sorter = Sorter(self._run, min(self._run.budget.memory // 2, _SORT_MEMORY))
        self._rolls = rolls
        self._direct = MOST_FILES  # how many of the files are written as records come
        self._refusals: list[UsageError] = []  # why records have no file. Their keys count down from -1
        self._prepared = self._saved = 0  # how many of the files the coming checkpoint lists, and the last did
        self._checkpointed = asyncio.Event()

    async def open(self, saved: Any) -> None:
        if not isinstance(saved, dict):  # there is no state, or one of format 2
            saved = {"since": time.time_ns(), "files": saved or []}
        self._since = saved["since"]
        for path, state in saved["files"]:
            await self._add(self._normal(os.path.join(self._routes.folder, path)), state)
        self._saved = len(self._files)

    def check(self, layout: Layout, format: str) -> None:
        self._routes.bind(layout)
        Encoding(format, layout, delimiter=self.context.options.delimiter, quoting=self.context.quoting).begin()
        if not (self.appears_at_end or self._rolls or FORMATS[format].appendable):
            raise never_complete(self.context.name)

    async def begin(self, layout: Layout, format: str) -> None:
        in_folders = self._routes.follow_hive() if FORMATS[format].columnar else []
        if in_folders and len(in_folders) >= len(layout.fields) > 0:
            raise UsageError("the folders would have every field, and the files none.", "Partition by fewer fields.")
        self.untyped = in_folders
        self._in_files = Shape((), extras=True, dropped=frozenset(in_folders)) if in_folders else None
        await super().begin(layout.without(in_folders), format)
        if self.appears_at_end:
            self._direct = _OPEN_AT_ONCE[FORMATS[format].binary or self._is_url]
        for file in self._files:
            await self._begin(file)

    async def admit(self, batch: Batch) -> Batch:
        """Key each record by the number of its file.

        A checkpoint must list a file before it gets a record. Else a restart would not know to cut it back.
        """
        numbers, paths = await self._run.compute(partial(self._routes.of, batch.rows), batch.nbytes)
        self._refusals, of_paths = [], {}
        for path in dict.fromkeys(paths):
            try:
                await self._number(path)
                of_paths[path] = self._numbers[self._normal(path)]
            except UsageError as error:
                self._refusals.append(error)
                of_paths[path] = -len(self._refusals)
        keys = ArrayKeys(np.array([of_paths[path] for path in paths])[numbers])
        while self.awaits_checkpoint:
            self._checkpointed.clear()
            self.context.env.checkpoint_wanted.set()
            await self._checkpointed.wait()
        return Batch(batch.rows, batch.origin, keys, batch.changes)

    async def write(self, batch: Batch) -> None:
        numbers = _numbers_of(batch)
        for index in np.flatnonzero(numbers < 0).tolist():
            await self._write(self._refuse, batch.slice(index, index + 1))
        keyed = batch.with_keys(ArrayKeys(numbers))
        if len(later := np.flatnonzero(numbers >= self._direct)):
            await self._sorter.add(keyed if len(later) == len(batch) else keyed.take(later))
        now = np.flatnonzero((numbers >= 0) & (numbers < self._direct))
        now = now[ArrayKeys(numbers[now]).order()]
        for start, stop in pairwise([*ArrayKeys(numbers[now]).starts().tolist(), len(now)]):
            file = self._files[numbers[now[start]]]
            await self._fill(file, batch if stop - start == len(batch) else batch.take(now[start:stop]))
            if isinstance(file, Direct) and len(self._files) > _OPEN_AT_ONCE[0]:
                await file.end()  # which lets go of its descriptor until it has more

    async def idle(self) -> float | None:
        return min(filter(None, [await file.idle() for file in list(self._files) if file in self._begun]), default=None)

    async def end(self) -> None:
        for file in self._files[: self._direct]:
            await file.end()
        if len(self._files) > self._direct:
            await self._write_the_others()
        if (
            self.appears_at_end
            and not self._is_url
            and (others := await self._run.compute(partial(self._routes.others, self._numbers)))
        ):
            log.warning(
                "files of an earlier run match %s, and are not replaced: %s.", self.context.name, listed(others, 3)
            )

    async def prepare(self) -> Any:
        files = list(zip(self._numbers, self._files, strict=True))
        self._prepared = len(files)
        states = [(path, await file.prepare()) for path, file in files]
        kept = [[os.path.relpath(path, self._routes.folder), state] for path, state in states if self.context.resumes]
        return {"since": self._since, "files": kept}

    async def sync(self) -> None:
        for file in self._files[: self._prepared]:
            await file.sync()

    async def commit(self) -> None:
        for file in self._files[: self._prepared]:
            await file.commit()
        self._saved = self._prepared
        self._checkpointed.set()

    async def abort(self) -> None:
        for file in self._files:
            await file.abort()
        for folder in reversed(self._folders):
            with suppress(OSError):  # it has files
                folder.rmdir()

    @property
    def due(self) -> bool:
        return self.awaits_checkpoint or self._any("due")

    @property
    def awaits_checkpoint(self) -> bool:
        return self.context.resumes and not self._rolls and self._saved < len(self._files)

    @property
    def defers(self) -> bool:
        return self._any("defers")

    def _any(self, ability: str) -> bool:
        return self._rolls and any(getattr(file, ability) for file in self._files)

    def _normal(self, path: str) -> str:
        path = path if self._is_url else os.path.normpath(path)
        return "./-" if path == "-" else path  # which would be standard output

    async def _number(self, path: str) -> None:
        if (path := self._normal(path)) in self._numbers:
            return
        if len(self._files) >= MOST_FILES:
            raise UsageError(f"the output would have more than {MOST_FILES:,} files.", _REMEDY)
        if not self._is_url and len(name := max(os.fsencode(path).split(b"/"), key=len)) > _LONGEST_NAME:
            raise _UnfitName(f"the name {shown(os.fsdecode(name))} is too long for a file.", _REMEDY)
        if not self._is_url and (file := next((each for each in Path(path).parents if each.is_file()), None)):
            raise _UnfitName(f"{shown(str(file), 400)} is a file, where this record needs a folder.", _REMEDY)
        if self.context.resumes and not self._rolls:
            self._refuse_if_newer(path)
        await self._add(path, None)

    def _refuse_if_newer(self, path: str) -> None:
        """A state lists each file before it gets a record. So one that has been put back would write these again."""
        if os.path.isfile(path) and (status := os.stat(path)).st_size and status.st_mtime_ns > self._since:
            raise ResourceError(
                f"the output {shown(path, 400)} was written after the job began, and its state does not know of it.",
                "Move that file away, or use the state that belongs to it.",
            )

    async def _add(self, path: str, saved: Any) -> None:
        self.context.env.places.reserve(path)
        with writing(path):
            for folder in () if self._is_url else reversed([*takewhile(lambda p: not p.exists(), Path(path).parents)]):
                folder.mkdir()
                self._folders.append(folder)
        file = self._make(path, replace(self.context, name=public(path), saved=saved, findings=list))
        await file.open(saved)
        self._numbers[path] = len(self._files)
        self._files.append(file)

    async def _refuse(self, record: Batch) -> None:
        """Raise the reason why a record has no file."""
        error = self._refusals[-1 - int(_numbers_of(record)[0])]
        refusal = record.place(0).error(error.problem, error.remedy)
        raise UnfitValue.of(refusal, 0) if isinstance(error, _UnfitName) else refusal

    async def _begin(self, file: Sink) -> None:
        if file not in self._begun:
            if not self.appears_at_end:
                file.check(self.layout, self.format)
            await file.begin(self.layout, self.format)
            self._begun.add(file)

    async def _fill(self, file: Sink, batch: Batch) -> None:
        await self._begin(file)
        batch = batch.with_rows(batch.rows.shaped(self._in_files)) if self._in_files else batch
        while batch:
            count = min(file.takes(batch), len(batch))
            await self._write(file.write, batch.slice(0, count))
            batch = batch.slice(count)

    async def _write(self, write: Callable[[Batch], Awaitable[None]], batch: Batch) -> None:
        def count(written: int, rejected: int) -> None:
            self.set_aside = (self.set_aside or 0) + rejected

        await write_or_reject(self.context, write, batch, count)

    async def _write_the_others(self) -> None:
        channel, last = drained(self._run, self._sorter), None
        while batch := await channel.next():
            for start, stop in pairwise([*ArrayKeys(numbers := _numbers_of(batch)).starts().tolist(), len(batch)]):
                file = self._files[numbers[start]]
                if last and last is not file:
                    await last.end()
                await self._fill(last := file, batch.slice(start, stop))
        if last:
            await last.end()
