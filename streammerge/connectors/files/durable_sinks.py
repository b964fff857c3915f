"""The files of a job with checkpoints: one that is appended to, or numbered parts that appear when complete."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from streammerge.connectors.files.encoded import EncodedSink, existing, writing
from streammerge.connectors.files.growing_file import GrowingFile, through_a_full_disk
from streammerge.connectors.files.settings import Roll
from streammerge.connectors.files.widening import fitting, with_growth
from streammerge.connectors.sink import OutputContext, records_in
from streammerge.errors import DataError, ResourceError, UsageError, listed, shown
from streammerge.formats.names import FORMATS
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Field, Layout, layout_from_json, layout_to_json
from streammerge.runtime.places import numbered
from streammerge.runtime.threads import in_thread

if TYPE_CHECKING:
    from streammerge.connectors.files.part_log import PartLog


class _DurableSink(EncodedSink):
    def __init__(self, path: str, context: OutputContext) -> None:
        super().__init__(path, context)
        self._file: GrowingFile | None = None
        self._header: list[str] | None = context.saved and context.saved["header"]  # of the file that is continued

    def _lacking(self, layout: Layout, format: str) -> list[str]:
        """The fields that the file's header has no place for."""
        return layout.without(self._header).names if self._header and format in ("csv", "tsv") else []

    def _under_header(self, layout: Layout, format: str) -> Layout:
        """The fields in the order that the file has them in already."""
        if self._header and format in ("csv", "tsv"):
            layout = replace(layout, fields=tuple(layout.by_name.get(name, Field(name)) for name in self._header))
        self._header = layout.names
        return layout

    async def put(self, chunks: Sequence[Any]) -> None:
        assert self._file
        await self._file.append(self.run, chunks)

    async def _make_whole(self) -> None:
        """So that the file can be cut here."""
        await (EncodedSink.end(self) if self.compression else self.flush())


class Appended(_DurableSink):
    def __init__(self, path: str, context: OutputContext) -> None:
        super().__init__(path, context)
        self._has_ended = False
        self.continues = (
            self._header is None and not context.saved and bool((status := existing(path)) and status.st_size)
        )

    async def open(self, saved: Any) -> None:
        if saved and saved.get("ended"):
            self._refuse_additions(saved["file"]["length"])
        self._file = await in_thread(partial(GrowingFile, self.context.env.disk, self.path, saved and saved["file"]))
        self.has_header = bool(self._file.length)
        self.continues = self.has_header and self._header is None

    def _refuse_additions(self, length: int) -> None:
        """The job has written nothing since its last checkpoint, so what is past that is not for it to cut off."""
        if (status := existing(self.path)) and status.st_size > length:
            raise ResourceError(
                f"the output {shown(self.path, 400)} has been added to or changed since the job stopped.",
                f"Move what follows its first {length} bytes to another file, or use the state that belongs to it.",
            )

    def check(self, layout: Layout, format: str) -> None:
        if not FORMATS[format].appendable:
            raise UsageError(f"{format} cannot be appended to.", "Name the format: JSON Lines or CSV.")
        if new := self._lacking(layout, format):
            raise UsageError(f"the header of {shown(self.path, 400)} has no {listed(new)}.", "Write to a new file.")
        super().check(layout, format)

    async def begin(self, layout: Layout, format: str) -> None:
        await super().begin(self._under_header(layout, format), format)

    async def end(self) -> None:
        await super().end()
        self._has_ended = True

    async def prepare(self) -> Any:
        assert self._file
        await self._make_whole()
        header = self._header if self._file.length else None
        return {"file": self._file.state(), "header": header, "ended": self._has_ended}

    async def sync(self) -> None:
        assert self._file
        await self._file.sync()


class Rolled(_DurableSink):
    """A part is a hidden draft until a checkpoint lists it as complete. Only then is it renamed."""

    def __init__(self, pattern: str, context: OutputContext, roll: Roll) -> None:
        super().__init__(pattern, context)
        self._roll = roll
        self.widens = context.endless
        self._grown = Layout()  # the fields that records have added or widened
        self._number = 0  # of the open part, or the next
        self._records = 0
        self._since = 0.0
        self._complete: dict[int, GrowingFile] = {}
        self._prepared: list[int] = []
        self._logs: dict[int, PartLog] = {}  # by the number of their parts, until those have been renamed
        self.format = "csv"  # until it is known: a part that was left open can be continued
        existing(self._name(0))
        if not context.saved:
            self._refuse_existing()

    @property
    def due(self) -> bool:
        return bool(self._complete)

    @property
    def defers(self) -> bool:
        return self._file is not None and not (FORMATS[self.format].appendable or self._number in self._logs)

    @property
    def _needs_log(self) -> bool:
        """A live job's other outputs, and its rejects, are not to wait for the end of this part."""
        format, context = FORMATS[self.format], self.context
        return context.endless and context.resumes and not (format.appendable or format.marks or self._roll.records)

    async def open(self, saved: Any) -> None:
        await in_thread(partial(self._recover, saved))
        self._refuse_existing()
        if saved and saved.get("log"):
            await self._complete_from_log(saved["log"])

    async def _complete_from_log(self, saved: Any) -> None:
        from streammerge.connectors.files.part_log import PartLog

        log = self._logs[self._number] = await in_thread(
            partial(PartLog, self.context.env, self._draft(self._number), saved)
        )
        await through_a_full_disk(partial(in_thread, self._open_draft))
        with closing(log.read()) as batches:
            while found := await self.run.compute(partial(next, batches, None)):
                batch, self.layout, self.format = found
                await super().write(batch)
        await self._complete_part()

    async def begin(self, layout: Layout, format: str) -> None:
        self.format, layout = format, with_growth(layout, self._grown)
        if not self._file or self._lacking(layout, format):  # as when the job has been corrected
            await self._complete_part()
            self._header = None
        self.layout = self._under_header(layout, format)

    def takes(self, batch: Batch) -> int:
        if self._roll.records:
            return self._roll.records - self._records
        size = self._file.length if self._file else 0
        return records_in(max(self._roll.size - size, self._roll.size // 16), batch) if self._roll.size else len(batch)

    async def write(self, batch: Batch) -> None:
        """A record with a new field, or with a value that its column cannot hold, begins a new part."""
        format, written = FORMATS[self.format], 0
        while self.widens and format.header and written < len(batch):
            rest = batch.slice(written)
            try:
                work = partial(fitting, self.layout, rest.rows, self.context.name, typed=format.binary)
                count, layout = await self.run.compute(work, rest.nbytes)
                if not count:
                    await self._complete_part()
                    self._header = layout.names
                changed = {each.name: each for each in layout if each != self.layout.by_name.get(each.name)}
                self.layout, self._grown = layout, Layout(tuple((self._grown.by_name | changed).values()))
                if count:
                    await self._write(rest.slice(0, count))
            except DataError as error:
                error.sent = written  # type: ignore[attr-defined]
                raise
            written += count
        if not written:
            await self._write(batch)

    async def _write(self, batch: Batch) -> None:
        if not self._file:
            self._refuse_existing()
            await through_a_full_disk(partial(in_thread, self._open_draft))
        await super().write(batch)
        if self._needs_log:
            await (await self._log()).add(batch, self.layout, self.format)
        self._records += len(batch)
        await self.idle()

    async def _log(self) -> "PartLog":
        from streammerge.connectors.files.part_log import PartLog

        def open_log() -> None:
            self._logs[self._number] = PartLog(self.context.env, self._draft(self._number))

        if self._number not in self._logs:
            await through_a_full_disk(partial(in_thread, open_log))
        return self._logs[self._number]

    async def idle(self) -> float | None:
        if not self._file:
            return None
        roll = self._roll
        left = self._since + roll.seconds - time.time() if roll.seconds else None
        is_full = self._records == roll.records or (roll.size and self._file.length >= roll.size)
        if is_full or (left is not None and left <= 0):
            await self._complete_part()
            return None
        return left

    async def end(self) -> None:
        if not (self._roll.records and self.context.env.stopped):  # a stop must not make a block short
            await self._complete_part()

    async def prepare(self) -> Any:
        if not (log := self._logs.get(self._number)):
            await (self._complete_part() if self.defers else self._make_whole())
        self._prepared = list(self._complete)
        return {
            "number": self._number,
            "records": self._records,
            "since": self._since,
            "complete": self._prepared,
            "spent": [self._logs[number].state()["name"] for number in self._prepared if number in self._logs],
            "file": None if log else self._file and self._file.state(),
            "log": log and log.state(),
            "header": self._header,
            "grown": layout_to_json(self._grown),
        }

    async def sync(self) -> None:
        open = [self._file] if self._file and self._number not in self._logs else []
        for file in [*self._complete.values(), *(log.file for log in self._logs.values()), *open]:
            await file.sync()

    async def commit(self) -> None:
        if self._prepared:
            await in_thread(partial(self._rename, self._prepared))
        for number in self._prepared:
            del self._complete[number]
            if log := self._logs.pop(number, None):
                await in_thread(partial(self.context.env.disk.unlink, log.file.path))

    async def abort(self) -> None:
        await super().abort()
        for file in () if self.context.env.folder else [*self._complete.values(), *filter(None, [self._file])]:
            self.context.env.disk.unlink(file.path)  # no later run would finish it

    async def _complete_part(self) -> None:
        if self._file:
            await EncodedSink.end(self)
            self._complete[self._number], self._file, self.has_header = self._file, None, False
            self._number, self._records = self._number + 1, 0

    def _recover(self, saved: Any) -> None:
        if saved:
            self._rename(saved["complete"])
            for name in saved.get("spent", ()):
                self.context.env.disk.unlink(os.path.join(self.context.env.folder or "", name))
            self._number, self._records, self._since = saved["number"], saved["records"], saved["since"]
            self._grown = layout_from_json(saved["grown"]) if "grown" in saved else Layout()
            if saved["file"]:
                self._file = GrowingFile(self.context.env.disk, self._draft(self._number), saved["file"])
                self.has_header = bool(self._file.length)
        elif self.context.resumes and not self.context.env.resumed:
            self._refuse_foreign_draft()
        stale = self._number + bool(self._file)
        while os.path.exists(self._draft(stale)):
            self.context.env.disk.unlink(self._draft(stale))
            stale += 1

    def _open_draft(self) -> None:
        with writing(self.path):  # a folder may have been moved with its finished parts
            os.makedirs(os.path.dirname(self._draft(self._number)) or ".", exist_ok=True)
        self._refuse_foreign_draft()
        self._file, self._since = GrowingFile(self.context.env.disk, self._draft(self._number), None), time.time()

    def _rename(self, numbers: list[int]) -> None:
        for number in numbers:
            if os.path.exists(self._draft(number)):
                self.context.env.disk.replace(self._draft(number), self._name(number))
        for folder in {os.path.dirname(self._name(number)) or "." for number in numbers}:
            self.context.env.disk.sync_folder(folder)

    def _refuse_existing(self) -> None:
        if os.path.lexists(path := self._name(self._number)):
            raise UsageError(
                f"the part {shown(path, 400)} is there already, from another run.", "Move it, or change the path."
            )

    def _refuse_foreign_draft(self) -> None:
        if os.path.exists(path := self._draft(self._number)) and os.path.getsize(path):
            raise ResourceError(
                f"the open part {shown(path, 400)} is there already, from another job or an earlier state.",
                "Give each job its own path. If no job has it open, move or remove it.",
            )

    def _name(self, number: int) -> str:
        return numbered(self.path, number)

    def _draft(self, number: int) -> str:
        folder, name = os.path.split(self._name(number))
        return os.path.join(folder, f".{name}.draft")
