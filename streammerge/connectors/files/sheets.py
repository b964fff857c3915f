"""Several outputs that are the sheets of one workbook, as those of a set of tables are."""

import asyncio
import tempfile
from functools import partial
from typing import Any

from streammerge.connectors.connector import Connector, OutputSettings
from streammerge.connectors.files.choice import sink_at
from streammerge.connectors.sink import OutputContext, Sink
from streammerge.formats.options import OutputOptions
from streammerge.formats.workbook.book import Book, refuse_too_wide
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.structs import dataclass

_CHUNK = 4 << 20


@dataclass(frozen=True, kw_only=True, repr=False)
class SheetOutput(OutputSettings):
    path: str  # which has been reserved
    sheet: str

    def format(self, options: OutputOptions) -> str:
        return "xlsx"


class _Workbook:
    """What the sheets share."""

    def __init__(self, path: str, context: OutputContext) -> None:
        self.file = sink_at(path, context)
        self.packed = tempfile.TemporaryFile(dir=context.env.options.temp_dir)  # noqa: SIM115
        context.run.cleanup.callback(self.packed.close)
        self.book, self.turn = Book(self.packed), asyncio.Lock()
        self.sheets: list[SheetSink] = []


class SheetSink(Sink):
    """The first one opens and publishes the file, and the last to end packs it."""

    settings: SheetOutput
    appears_at_end = True

    def __init__(self, settings: SheetOutput, context: OutputContext) -> None:
        super().__init__(settings, context)
        workbooks = context.env.shared(dict[str, _Workbook])
        if settings.path not in workbooks:
            workbooks[settings.path] = _Workbook(settings.path, context)
        self._workbook, self.has_ended = workbooks[settings.path], False
        self._file = None if self._workbook.sheets else self._workbook.file
        self._workbook.sheets.append(self)

    async def open(self, saved: Any) -> None:
        if self._file:
            await self._file.open(None)
        self._workbook.book.add_sheet(self.settings.sheet)  # so that they are in the order of the outputs

    async def begin(self, layout: Layout, format: str) -> None:
        refuse_too_wide(layout)
        async with self._workbook.turn:
            self._sheet = self._workbook.book.sheet(self.settings.sheet, layout)

    async def write(self, batch: Batch) -> None:
        async with self._workbook.turn:
            await self.context.run.compute(partial(self._sheet.write, batch))

    async def end(self) -> None:
        workbook, run, self.has_ended = self._workbook, self.context.run, True
        if all(sheet.has_ended for sheet in workbook.sheets):
            await run.compute(partial(workbook.book.finish, self.context.findings()))
            workbook.packed.seek(0)
            while chunk := await run.compute(partial(workbook.packed.read, _CHUNK)):
                await workbook.file.put([chunk])
            await workbook.file.end()

    async def commit(self) -> None:
        if self._file:
            await self._file.commit()

    async def abort(self) -> None:
        if self._file:
            self._workbook.book.discard()
            await self._file.abort()


SHEET = Connector("sheet", output=SheetOutput, sink=SheetSink)
