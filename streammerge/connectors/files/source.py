"""An input that is a file, an object, standard input or a named pipe, and is read to its end."""

import asyncio
import io
import logging
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, count, islice
from typing import IO, Any

from streammerge.connectors.dating import text_excerpts
from streammerge.connectors.files.file_bytes import FileBytes, InputFile, is_zip
from streammerge.connectors.files.odd_ends import OddEnds, Told
from streammerge.connectors.files.partitions import with_partition
from streammerge.connectors.files.pipe import BlockingPipe, PipeReader
from streammerge.connectors.source import Source
from streammerge.describing.input import ReadContext
from streammerge.describing.wanted import Wanted
from streammerge.errors import DataError, shown, system_error
from streammerge.formats.compression import decompressed
from streammerge.formats.decoding import Ahead
from streammerge.formats.names import FORMATS, from_name
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.formats.text_reader import TextPosition, TextReader
from streammerge.messages import for_shell, say
from streammerge.options.urls import public
from streammerge.plan.description import Pace
from streammerge.records.arrays.arrow import pa
from streammerge.records.batch import Batch
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import loose, steps_of
from streammerge.records.schema.types import SAMPLE_SIZE
from streammerge.records.survey import Survey
from streammerge.runtime.budget import core_count
from streammerge.runtime.threads import in_thread

log = logging.getLogger("streammerge")
_MOST_KEPT_OPEN = 64
_BLOCKS_A_STEP = 4  # of a scan, which can be cancelled between two steps


class FileSource(Source):
    def __init__(self, context: ReadContext, file: InputFile, options: InputOptions, pace: Pace) -> None:
        self.file, run = file, context.run
        name, live = (
            public(file.path).partition("::")[0] if file.fetch else file.path,
            not stat.S_ISREG(file.status.st_mode),
        )
        self.run, self.is_zipped = run, is_zip(name) and not live
        by_name, self.compression = from_name(name)
        if self.is_zipped:
            from streammerge.connectors.files.archive import name_of_member

            try:
                by_name, self.compression = from_name(name_of_member(self._open(), file.name))
            except OSError as error:
                raise system_error(f"read {file.name}", error) from error
        work = None if self.is_zipped else file.status.st_size
        self._compute = partial(run.compute, size=work, remote=bool(file.fetch))
        format = options.format or by_name
        super().__init__(
            context, file.key, file.name, options, format, max(pace, Pace.PIPED) if live else pace, live=live
        )
        self.path, self.has_writer = "" if live else file.path, live
        self.counts.progress(0, None if live else file.status.st_size)
        self._position: TextPosition | None = None  # after the last block that was parsed, if it can be sought
        self.deferred = not live and run.budget.readers > run.budget.most_readers
        self.count_as_reader(not self.deferred)
        self._turn = asyncio.Event()
        self._only_record: Rows | None = None  # of a JSON file, so far
        self._ends = OddEnds(options, context.env.shared(Told), self.counts.doubts)

    @property
    def is_packed(self) -> bool:
        """A place in its data cannot be reached without reading up to it."""
        return self.is_zipped or bool(self.compression)

    async def sample_apart(self) -> tuple[Rows | None, bool]:
        batches, is_all = list[Batch](), True
        with self._explained(), self._open() as file, closing(self._parse(file)) as results:  # type: ignore[type-var]
            while is_all and (parsed := await self._compute(lambda: next(results, None))):
                self.learn_from(parsed)
                await self.give_year(parsed)
                batches += [parsed.batch] if parsed.batch else []
                is_all = sum(map(len, batches)) <= SAMPLE_SIZE
        self._has_format = True
        return Batch.concat(batches).slice(0, SAMPLE_SIZE).rows.defragmented() if batches else None, is_all

    def begin_reading(self) -> None:
        self.count_as_reader(not self.exhausted)
        self._turn.set()

    async def read(self) -> None:
        if self.deferred:
            await self._turn.wait()
        with self._explained():
            if not self.channel.live:
                with self._open() as file:
                    await self._drain(self._parse(file, counted=True), self._compute)
                    self._refuse_if_unfinished(file)
                self.exhausted = True
                self._tell_of_envelope()
                self._ends.end()
                self.count_as_reader(False)
                return
            with closing(PipeReader(self.file.path)) as pipe:
                if self.compression or self.binary:
                    with BlockingPipe(pipe) as blocking:
                        await self._drain(self._parse(blocking), partial(in_thread, on_cancel=blocking.abort))
                else:
                    await self._read_text(pipe)
            self._ends.end()

    def _refuse_if_unfinished(self, file: io.RawIOBase) -> None:
        """A log may grow while it is merged, but in a diff what a copy still lacks would count as deleted."""
        if self.context.uses().compared and isinstance(file, FileBytes) and file.has_grown():
            problem = "the file has grown while it was being read, so it may not be complete."
            remedy = "Run again when it is. Have it written under another name, and renamed at the end."
            raise DataError(problem, remedy, input=self.name)

    def deliver(self, parsed: Parsed) -> None:
        if parsed.batch:
            is_first = self.format == "json" and not self.counts.read and len(parsed.batch) == 1
            self._only_record = parsed.batch.rows if is_first else None
        super().deliver(parsed)
        format = FORMATS[self.format or "csv"]
        if parsed.batch and (format.cells or (format.header and format.takes_names)):
            self._ends.see(parsed.batch)
            if self.counts.bytes_read == self.counts.size and not (self.is_packed or self.binary):
                self._ends.look_at_last()  # before that record can end the run

    def _tell_of_envelope(self) -> None:
        record, told = self._only_record, self.context.env.shared(Told)
        if record and not (self.file.part or self.options.explode) and (self.id.key[0], "envelope") not in told:
            from streammerge.formats.json.envelope import path_to_records

            if path := path_to_records(record.json()):
                told.add((self.id.key[0], "envelope"))
                log.warning(
                    "%s is one record. For the objects in it, read %s.", self.name, for_shell(f"{self.name}#{path}")
                )
        self._only_record = None

    async def _drain(self, results: Iterator[Parsed], call: Callable[[Callable[[], Parsed | None]], Any]) -> None:
        with closing(results):  # type: ignore[type-var]
            while parsed := await call(lambda: next(results, None)):
                self.deliver(parsed)
                if self._position:
                    self.move_to(asdict(self._position))
                await self.give_year(parsed)
                del parsed
                await self.room()

    async def _read_text(self, pipe: PipeReader) -> None:
        reader, ahead = self.text_reader(), Ahead.MORE
        while ahead is not Ahead.END:
            waits = ahead is Ahead.QUIET or (reader.looking_ahead and not self.context.urgency().streamed)
            chunk = await pipe.read(self.run.budget.block, None if waits else reader.patience)
            ahead = Ahead.MORE if chunk else Ahead.QUIET if chunk is None else Ahead.END
            self.counts.progress(self.counts.bytes_read + len(chunk or b""))
            with self.channel.busy():
                size = reader.pending + len(chunk or b"")
                await self.parse_and_deliver(partial(reader.push, chunk or b"", ahead), size)
                await self.room()

    def excerpts(self, options: InputOptions, thorough: bool) -> Iterator[Parsed]:
        with self._open() as raw, self._unzipped(raw) as inner:
            source = decompressed(inner, self.compression)
            if self.binary:
                yield from islice(self._parse_binary(source), None if thorough else 2)
            else:
                yield from text_excerpts(source, self.text_reader(options), thorough)

    def text_reader(self, options: InputOptions | None = None, modified: float | None = None) -> TextReader:
        options = replace(options or self.options, envelope=self.file.part)
        return super().text_reader(options, None if self.channel.live else self.file.status.st_mtime)

    def _open(self) -> io.RawIOBase:
        if self.file.fetch:
            return self.file.fetch(self.run.budget.block)
        return FileBytes(self.file.path, self.file.status, keep_open=self.run.budget.readers <= _MOST_KEPT_OPEN)

    def _parse(self, raw: Any, *, counted: bool = False) -> Iterator[Parsed]:
        """Blocks, so each step belongs in a thread."""
        with self._unzipped(raw) as inner:
            source = decompressed(inner, self.compression)
            for parsed in self._parse_binary(source) if self.binary else self._parse_text(source, counted):
                if counted:
                    self.counts.progress(min(raw.tell(), self.file.status.st_size))
                yield with_partition(parsed, self.file.partition) if self.binary and self.file.partition else parsed

    def _unzipped(self, raw: Any) -> AbstractContextManager[Any]:
        if not self.is_zipped:
            return nullcontext(raw)
        from streammerge.connectors.files.archive import member_bytes

        return member_bytes(raw, self.name)

    def _parse_text(self, source: IO[bytes], resumed: bool = False) -> Iterator[Parsed]:
        reader = self.text_reader()
        seeks = resumed and self.scope and not self.is_packed and self.options.encoding in ("utf-8", "utf-8-sig")
        if resumed and self.cursor:
            source.seek(self.cursor["offset"])
            reader.resume(TextPosition(**self.cursor))
        ahead = Ahead.MORE
        while ahead is Ahead.MORE:
            # To read an unfinished record again is quicker than to join it to the next block.
            again = reader.give_back(self.run.budget.block // 8) if isinstance(source, FileBytes) else 0
            if again:
                source.seek(-again, io.SEEK_CUR)
            chunk = source.read(self.run.budget.block)
            ahead = Ahead.MORE if len(chunk) > again else Ahead.END
            for parsed in reader.push(chunk, ahead):
                if seeks:
                    self._position = reader.position
                yield parsed

    def _parse_binary(self, source: Any) -> Iterator[Parsed]:
        assert self.format
        with ExitStack() as stack:
            if FORMATS[self.format].seeks and (self.is_zipped or not source.seekable()):  # its index is at its end
                copy = stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=self.run.spool.folder))
                shutil.copyfileobj(source, copy)
                copy.seek(0)
                source = copy
            buffered = stack.enter_context(io.BufferedReader(source))
            budget = self.run.budget
            readers = max(budget.readers, 1)
            shares = {"threads": core_count() if readers <= core_count() else 1, "room": budget.memory // 4 // readers}
            yield from FORMATS[self.format].read(
                buffered,
                self.id,
                budget.block,
                options=self.options,
                part=self.file.part,
                **shares,
                is_wanted=self._wanted(),
            )

    def _wanted(self) -> Callable[[str], bool] | None:
        """Which fields to read, if not all. A record that is rejected or saved must be whole."""
        uses = self.context.uses()
        if not uses.are_all_named or self.scope or self.counts.options.rejects:
            return None
        named = Wanted.of(uses, self.declared()).named
        roots = {loose(each) for name in named for each in (name, steps_of(name)[0])}
        return lambda name: loose(name) in roots

    @property
    def rereadable(self) -> bool:
        return not self.channel.live

    async def scan(self, survey: Survey) -> None:
        """Each thread takes the next block in its turn, and then counts it while the others go on."""

        def next_part(results: Iterator[Parsed]) -> tuple[Rows | None, Survey]:
            """A block has few records if they are wide, so several are counted at once."""
            held: list[Batch] = []
            for parsed in results:
                held += [parsed.batch] if parsed.batch else []
                if sum(map(len, held)) >= SAMPLE_SIZE or sum(each.nbytes for each in held) > most:
                    break
            return Batch.concat(held).rows.for_picking() if held else None, survey.part()

        def step(results: Iterator[Parsed]) -> list[tuple[int, Survey]]:
            parts = []
            for _ in range(_BLOCKS_A_STEP):
                with turn:
                    number, (rows, part) = next(numbers), next_part(results)
                if rows:
                    part.add(rows)
                    parts.append((number, part))
            return parts

        most, turn, numbers = (
            self.run.budget.memory // (16 * max(self.run.budget.readers, 1)),
            threading.Lock(),
            count(),
        )
        threads = core_count() if self.file.status.st_size > self.run.budget.block else 1
        with self._explained(), self._open() as file, closing(self._parse(file)) as results:  # type: ignore[type-var]
            while parts := sorted(chain(*await self.run.compute_each([partial(step, results)] * threads))):
                for _, part in parts:
                    survey.merge(part)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            if isinstance(error, OSError) and error.errno:
                raise system_error(f"read {self.name}", error) from error
            raise DataError(
                f"the file is damaged, cut short or not {self.compression or self.format}: {shown(error, 200)}",
                say("Copy or export it again, or check its name and {--from}."),
                input=self.name,
            ) from error
