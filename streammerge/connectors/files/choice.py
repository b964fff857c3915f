"""Choosing the sink for a path, and the sink that cuts a stream into several files of one run."""

import logging
import os
from functools import partial
from typing import Any

from streammerge.connectors.files.durable_sinks import Appended, Rolled
from streammerge.connectors.files.encoded import EncodedSink, refuse_foreign_file
from streammerge.connectors.files.guards import refuse_unfilled_marks
from streammerge.connectors.files.settings import FileOutput, Roll
from streammerge.connectors.files.sinks import Direct, WholeFile, is_stream
from streammerge.connectors.sink import OutputContext, Sink, never_complete
from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.options.urls import is_url, public
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.runtime.places import field_marks, numbered

log = logging.getLogger("streammerge")


def file_sink(settings: FileOutput, context: OutputContext) -> Sink:
    path, roll = settings.path_in(context.folder), settings.roll
    is_numbered = roll or context.env.options.cluster
    fields = [name for name in field_marks(path) if not (name == "n" and is_numbered)]
    if context.saved and _was_rolled(context.saved) not in (None, bool(roll)):
        raise UsageError(
            say("the job has changed, and its state no longer applies: {} has gained or lost its roll.", context.name),
            "Undo the change, or give the job a new state, with which it starts from the beginning.",
        )
    if fields:
        from streammerge.connectors.files.routed import Routed

        return Routed(path, fields, context, partial(_sink_for, roll=roll), rolls=bool(roll))
    return _sink_for(path, context, roll)


def _was_rolled(saved: Any) -> bool | None:
    """By the form of an output's state. None if that does not tell."""
    files = saved if isinstance(saved, list) else saved.get("files")
    if files is not None:
        return _was_rolled(files[0][1]) if files and files[0][1] else None
    return True if "complete" in saved else False if "header" in saved else None


def _sink_for(path: str, context: OutputContext, roll: Roll | None) -> Sink:
    if roll and roll.records and not context.resumes:
        return Blocks(path, context, roll.records)
    if roll:
        refuse_unfilled_marks(numbered(path, 0))
        return Rolled(path, context, roll)
    return sink_at(numbered(path, 0) if context.env.options.cluster else path, context)  # a preview of its parts


def sink_at(path: str, context: OutputContext) -> EncodedSink:
    """`-` is standard output."""
    refuse_unfilled_marks(path)
    growing = context.endless and not context.env.folder  # a job with state can publish at its end instead
    if is_url(path):
        from streammerge.connectors.object_store.sink import ObjectSink

        if growing or context.options.append:
            raise never_complete(public(path))
        return ObjectSink(path, context)
    if is_stream(path):
        return Direct(path, context)
    if not (context.resumes and context.env.resumed):  # else it is the job's own, perhaps as a crash left it
        refuse_foreign_file(path, context.options)
    if growing:
        return Direct(path, context)
    if context.resumes:
        return Appended(path, context)
    if context.options.append:
        raise UsageError(say("{--append} needs {--follow}."), "Without it, the output is replaced whole or not at all.")
    return WholeFile(path, context)


class NumberedFiles(Sink):
    """Files that are named by a pattern, and appear together."""

    appears_at_end = True

    def __init__(self, pattern: str, context: OutputContext) -> None:
        super().__init__(None, context)
        self._pattern = pattern
        self.files = [sink_at(numbered(pattern, 0), context)]

    async def open(self, saved: Any) -> None:
        await self.files[0].open(None)

    def check(self, layout: Layout, format: str) -> None:
        self.files[0].check(layout, format)

    async def add_file(self) -> EncodedSink:
        self.files.append(file := sink_at(numbered(self._pattern, len(self.files)), self.context))
        await file.open(None)
        return file

    async def end(self) -> None:
        if await self.context.run.compute(partial(_exists, stale := numbered(self._pattern, len(self.files)))):
            log.warning("%s is left from an earlier run, and is not a part of this one.", public(stale))

    async def commit(self) -> None:
        for file in self.files:
            await file.commit()

    async def abort(self) -> None:
        for file in self.files:
            await file.abort()


class Blocks(NumberedFiles):
    """`size` records to each file."""

    def __init__(self, pattern: str, context: OutputContext, size: int) -> None:
        super().__init__(pattern, context)
        self._size = self._room = size

    async def begin(self, layout: Layout, format: str) -> None:
        await super().begin(layout, format)
        await self.files[0].begin(layout, format)

    def takes(self, batch: Batch) -> int:
        return min(self._room or self._size, self.files[-1].takes(batch))

    async def write(self, batch: Batch) -> None:
        if not self._room:
            await (await self.add_file()).begin(self.layout, self.format)
        await self.files[-1].write(batch)
        self._room = (self._room or self._size) - len(batch)
        if not self._room:
            await self.files[-1].end()

    async def idle(self) -> float | None:
        return await self.files[-1].idle()

    async def end(self) -> None:
        if self._room:
            await self.files[-1].end()
        await super().end()


def _exists(path: str) -> bool:
    if is_url(path):
        from streammerge.connectors.object_store.storage import object_exists

        return object_exists(path)
    return os.path.exists(path)
