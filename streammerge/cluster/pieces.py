"""Reading one piece of a file with the readers of a local run.

A text piece holds the records that end within its share of the bytes. Where the first of them starts
cannot be known without the bytes before it: a line break may be inside quotes. So a piece may guess,
and it tells where it began and ended, for the client to check that the pieces meet.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from streammerge.cluster.shared import Shared
from streammerge.connectors.files.file_bytes import InputFile, path_status, replaced
from streammerge.connectors.files.source import FileSource
from streammerge.describing.input import ReadContext, Urgency
from streammerge.errors import DataError, ResourceError, UsageError
from streammerge.formats.decoding import Ahead
from streammerge.formats.names import FORMATS
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.formats.text_reader import TextPosition, TextReader
from streammerge.options.values import locate_path
from streammerge.plan.description import Pace
from streammerge.plan.uses import Uses
from streammerge.records.origin import InputId
from streammerge.records.survey import Survey
from streammerge.runtime.counts import Counts
from streammerge.runtime.environment import Environment
from streammerge.runtime.options import RunOptions
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.state import Scope
from streammerge.structs import dataclass

_RUN_UP = 64 << 10  # the bytes before a piece that a guess is tried on
_GUESSES = 40


@dataclass(frozen=True)
class File:
    """An input, as the client saw it."""

    id: InputId
    seen: InputFile
    options: InputOptions
    limits: RunOptions
    divisible: bool

    @property
    def size(self) -> int:
        return self.seen.status.st_size


@dataclass(frozen=True)
class Piece:
    file: File
    index: int
    count: int
    start: TextPosition | None = None  # if it is known

    @property
    def offsets(self) -> range:
        return range(*(self.file.size * index // self.count for index in (self.index, self.index + 1)))


@dataclass
class Extent:
    """Where the reading of a piece began and ended. A guessed start has an arbitrary line number."""

    start: TextPosition | None = None
    end: TextPosition | None = None
    complete: bool = False
    unquoted: bool = False  # it is TSV without quoting


def _can_divide(source: FileSource) -> bool:
    """A position counts bytes of UTF-8, an Arrow stream has no index, and a footer is known only from the end."""
    if source.options.skip_footer:
        return False
    is_utf8 = source.options.encoding in ("utf-8", "utf-8-sig")
    return not (source.is_packed or source.format == "arrow") and (is_utf8 or source.format == "parquet")


def file_of(source: FileSource) -> File:
    """A log without years is read under the one that its sample was given."""
    seen, options = replace(source.file, path=locate_path(source.file.path, os.getcwd())), source.options
    if answer := source.dating.answer:
        options = replace(options, year=answer[1])
    return File(source.id, seen, options, source.context.options, _can_divide(source))


def lone_context(env: Environment, options: RunOptions, uses: Uses | None = None) -> ReadContext:
    """For one node on a worker, which has no state and no other node."""

    async def survey() -> None:
        """The client has had every file surveyed."""

    counts, urgency = Counts(), Urgency(streamed=True, watched=True, can_wait=True)
    shared = env, options, Scope(), counts, Rejects(env.rejects, counts), lambda: uses or Uses(whole=True), survey
    return ReadContext(*shared, (), lambda: urgency, None, 1024, (), lambda input: None)


class PieceSource(FileSource):
    def __init__(self, env: Environment, shared: Shared, piece: Piece) -> None:
        file, seen = piece.file, piece.file.seen
        try:
            status = seen.status if seen.fetch else path_status(seen.path)
        except UsageError:
            raise ResourceError(
                f"a worker cannot see {seen.path}.", "Put it on storage that every worker has under the same name."
            ) from None
        if (status.st_size, status.st_mtime) != (file.size, seen.status.st_mtime):
            raise replaced(file.id.name)
        super().__init__(lone_context(env, file.limits), replace(seen, status=status), file.options, Pace.STORED)
        self.id = file.id
        self.extent = Extent()
        self._piece = piece
        self._shared = shared

    def parsed(self) -> Iterator[Parsed]:
        with self._explained(), self._open() as file, closing(self._parse(file)) as results:  # type: ignore[type-var]
            yield from results
        self.extent.complete = True

    async def scan(self, survey: Survey) -> None:
        await super().scan(survey)
        self.extent.complete = True

    def _parse(self, raw: Any, *, counted: bool = False) -> Iterator[Parsed]:
        for parsed in super()._parse(raw):
            self._shared.check_running()
            self.extent.unquoted |= parsed.unquoted
            yield parsed

    def _parse_binary(self, source: Any) -> Iterator[Parsed]:

        piece = self._piece
        if piece.count == 1:
            return super()._parse_binary(source)
        share = piece.index, piece.count
        return FORMATS["parquet"].read(io.BufferedReader(source), piece.file.id, self.run.budget.block, share=share)

    def _parse_text(self, source: IO[bytes], resumed: bool = False) -> Iterator[Parsed]:
        piece, reader = self._piece, self.text_reader()
        if piece.count == 1:
            yield from super()._parse_text(source)
            return
        if piece.index:
            self.extent.start = piece.start or self._guess(source)
            if not self.extent.start:
                return
            reader.resume(self.extent.start)
        yield from _pushed(source, reader, piece.offsets.stop, self.run.budget.block)
        if piece.index == piece.count - 1:
            yield from reader.push(b"", Ahead.END)
        self.extent.end = reader.position

    def _guess(self, source: IO[bytes]) -> TextPosition | None:
        """Read up to the piece from each of some line ends before it, and trust the one that parses best."""
        reader, stop = self.text_reader(), self._piece.offsets.start
        if not any(parsed.batch for parsed in _pushed(source, reader, min(stop, 16 * _RUN_UP), _RUN_UP // 16)):
            return None
        head = reader.position  # past the header, so it has the dialect
        source.seek(first := max(head.offset, stop - _RUN_UP))
        data = source.read(stop - first)
        ends = (found.end() for found in re.finditer(rb"\}" if head.decoder == "json" else rb"\r\n?|\n", data))
        tried = []
        for skipped in [0] if first == head.offset else islice(ends, _GUESSES):
            reader = self.text_reader()
            reader.resume(replace(head, offset=first + skipped))
            try:
                bad = [record for parsed in reader.push(data[skipped:]) for record in parsed.bad]
            except DataError:
                continue
            if not any(record.fatal for record in bad):
                tried.append((len(bad), reader.position))
            if not bad:
                break
        return min(tried, key=lambda pair: pair[0])[1] if tried else None


def _pushed(source: IO[bytes], reader: TextReader, stop: int, block: int) -> Iterator[Parsed]:
    source.seek(offset := reader.position.offset)
    while offset < stop and (chunk := source.read(min(block, stop - offset))):
        offset += len(chunk)
        yield from reader.push(chunk)
