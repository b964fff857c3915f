"""What the sinks that write one stream of bytes share: encoding records in the output's format."""

import os
import stat
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from streammerge.connectors.files.guards import refuse_foreign
from streammerge.connectors.sink import OutputContext, Sink
from streammerge.errors import OutputClosed, UsageError, shown, system_error
from streammerge.formats.compression import decompressed
from streammerge.formats.encoding import Encoding
from streammerge.formats.names import FORMATS, from_name
from streammerge.formats.options import OutputOptions
from streammerge.options.urls import public
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.runtime.budget import core_count


class EncodedSink(Sink):
    """A subclass gives `put`, which writes the bytes."""

    overlaps = True
    seekable = True  # it is a file, not a stream that someone is reading
    continues = False  # it adds to a file that was there before the job

    def __init__(self, path: str, context: OutputContext) -> None:
        super().__init__(None, context)
        self.path, self.run = path, context.run
        self.compression = from_name(public(path))[1]
        self.has_header = False
        self._encoding: Encoding | None = None

    @abstractmethod
    async def put(self, chunks: Sequence[Any]) -> None: ...

    def header(self, layout: Layout, format: str) -> bytes:
        context = self.context
        return b"".join(Encoding(format, layout, delimiter=context.options.delimiter, quoting=context.quoting).begin())

    def check(self, layout: Layout, format: str) -> None:
        header = self.header(layout, format)
        if self.continues:
            with writing(self.path), open(self.path, "rb") as file:
                start = decompressed(file, self.compression).read(len(header)) if header else b""
            if start.rstrip(b"\r\n") != header.rstrip(b"\n"):
                names = shown(header.decode().strip(), 200)
                problem = f"{shown(self.path, 400)} does not start with this output's header, {names}."
                raise UsageError(problem, "Write to another file.")

    async def begin(self, layout: Layout, format: str) -> None:
        await super().begin(layout, format)
        if self.continues and not self.compression and await self.run.compute(self._has_open_line):
            await self.put([b"\n"])
        await self.encoding()

    def takes(self, batch: Batch) -> int:
        return self._encoding.most_records if self._encoding else len(batch)

    async def write(self, batch: Batch) -> None:
        run, encoding = self.run, await self.encoding()
        encode, size = partial(encoding.encode, batch), batch.nbytes
        if len(shares := run.shares_of(batch)) > 1 and (convert := encoding.conversion(batch.rows)):
            encode = partial(
                encoding.encode_converted, await run.compute_each([partial(convert, each) for each in shares])
            )
            size = size if self.compression or FORMATS[self.format].binary else 0
        await self.put(await run.compute(encode, size))

    async def flush(self) -> None:
        if self._encoding:
            await self.put(self._encoding.flush())

    async def end(self) -> None:
        """Compressed text can be continued after this, as a new member."""
        if encoding := self._encoding:
            self._encoding = None
            await self.put(await self.run.compute(encoding.finish, None if FORMATS[self.format].binary else 0))

    async def abort(self) -> None:
        if self._encoding:
            self._encoding.discard()

    async def encoding(self) -> Encoding:
        if not self._encoding:
            self._encoding = Encoding(
                self.format,
                self.layout,
                compression=self.compression,
                delimiter=self.context.options.delimiter,
                seekable=self.seekable,
                colour=self.path == "-" and os.isatty(1) and not os.environ.get("NO_COLOR"),
                quoting=self.context.quoting,
                memory=self.run.budget.memory,
                threads=core_count(),
                findings=self.context.findings,
            )
            if not (self.has_header or self.continues):
                await self.put(self._encoding.begin())
            self.has_header = True
        return self._encoding

    def _has_open_line(self) -> bool:
        with writing(self.path), open(self.path, "rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() != b"\n"


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, ConnectionResetError) as error:
        raise OutputClosed(f"the reader of {'standard output' if path == '-' else path} has gone.") from error
    except OSError as error:
        raise system_error(f"write {'to standard output' if path == '-' else path}", error) from error


def refuse_foreign_file(path: str, options: OutputOptions) -> None:
    with writing(path), suppress(FileNotFoundError), open(path, "rb") as file:
        refuse_foreign(file, path, options)


def existing(path: str) -> os.stat_result | None:
    """What is at an output's path now. Refuses a path that no file can be written at."""
    with writing(path), suppress(FileNotFoundError):
        if stat.S_ISDIR((status := os.fstat(1) if path == "-" else os.stat(path)).st_mode):
            raise UsageError(f"{shown(path, 400)} is a folder.", "Give the name of a file.")
        return status
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise UsageError(f"there is no folder {shown(folder, 400)} to write {shown(path, 400)} in.", "Create it first.")
    return None
