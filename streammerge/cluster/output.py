"""Putting the workers' parts into the output: end to end, or each in place as a file of its own."""

import os
import shutil
from functools import partial
from typing import Any

from streammerge.cluster.coordinator import Coordinator
from streammerge.cluster.ranges import PartForm
from streammerge.cluster.shared import Shared
from streammerge.connectors.adapter import format_of
from streammerge.connectors.connector import OutputSpec
from streammerge.connectors.files.choice import NumberedFiles, sink_at
from streammerge.connectors.files.encoded import writing
from streammerge.connectors.files.sinks import WholeFile
from streammerge.connectors.object_store.sink import ObjectSink
from streammerge.connectors.sink import OutputContext, Sink
from streammerge.errors import UsageError, shown
from streammerge.formats.names import FORMATS
from streammerge.options.urls import public
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.runtime.places import NUMBER_MARK
from streammerge.runtime.threads import in_thread


def sink_for(coordinator: Coordinator, output: OutputSpec, context: OutputContext) -> Sink:
    async def work() -> None:
        await coordinator.settle()
        format = format_of(coordinator.feed.schema, output.settings.format(output.options))
        if not (isinstance(sink, _InPlace) or (isinstance(sink, _Joined) and sink.joins(format))):
            await coordinator.bring()

    path = output.settings.path_in(output.folder)
    if path is None or getattr(output.settings, "roll", None):
        sink: Sink = output.connector.load("sink")(output.settings, context)
    else:
        sink = (_InPlace if NUMBER_MARK in path else _Joined)(path, context, coordinator)
    coordinator.when_started(work)
    return sink


class _Joined(Sink):
    """One file. Where parts cannot be laid end to end, the client encodes the records, as a local run would."""

    def __init__(self, path: str, context: OutputContext, coordinator: Coordinator) -> None:
        super().__init__(None, context)
        self._file, self._coordinator = sink_at(path, context), coordinator

    def joins(self, format: str | None) -> bool:
        return bool(format and FORMATS[format].concatenable and not self._file.compression)

    async def open(self, saved: Any) -> None:
        await self._file.open(saved)

    def check(self, layout: Layout, format: str) -> None:
        self._file.check(layout, format)

    async def begin(self, layout: Layout, format: str) -> None:
        if not self.joins(format):
            return await self._file.begin(layout, format)
        header = len(self._file.header(layout, format))
        for number, part in enumerate(await self._coordinator.parts(PartForm(format, self.context.options))):
            for index, ref in enumerate(part.refs):
                data = memoryview(await self._coordinator.workers.load(ref))
                await self._file.put([data[header:] if number and not index else data])
        return None

    def takes(self, batch: Batch) -> int:
        return self._file.takes(batch)

    async def write(self, batch: Batch) -> None:
        await self._file.write(batch)

    async def end(self) -> None:
        await self._file.end()

    async def commit(self) -> None:
        await self._file.commit()

    async def abort(self) -> None:
        await self._file.abort()


class _InPlace(NumberedFiles):
    """The workers write drafts in a hidden folder beside the parts, and the client renames them."""

    def __init__(self, pattern: str, context: OutputContext, coordinator: Coordinator) -> None:
        super().__init__(pattern, context)
        self._coordinator = coordinator

    async def begin(self, layout: Layout, format: str) -> None:
        drafts = Shared(os.path.dirname(self._pattern.partition(NUMBER_MARK)[0]) or ".")
        await self._coordinator.workers.create(drafts)
        form = PartForm(format, self.context.options, public(self.files[0].path))
        for number, part in enumerate(await self._coordinator.parts(form, drafts)):
            file = await self.add_file() if number else self.files[0]
            if isinstance(file, ObjectSink):
                file.adopt(drafts.path(part.file))
            elif isinstance(file, WholeFile):
                with writing(file.path):
                    await in_thread(partial(shutil.move, drafts.path(part.file), file.draft))
                await file.end()
            else:
                raise UsageError(f"the part {shown(file.path, 400)} is not a plain file.", "Give another pattern.")

    async def write(self, batch: Batch) -> None:
        raise NotImplementedError("the workers write the records")
