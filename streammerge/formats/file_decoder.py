"""The decoder of a binary format, which reads a whole file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from typing import IO, Any

from streammerge.errors import DataError
from streammerge.formats.batches import BatchCutter, layout_of
from streammerge.formats.exploding import exploded
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.messages import say
from streammerge.records.arrays.arrow import pa
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId, Span
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.schema.layout import Layout
from streammerge.structs import dataclass


@dataclass
class FileDecoder:
    """Reads one file of a binary format. It is used off the event loop where reading may block."""

    file: IO[bytes]  # buffered, at its start, and never empty; it can seek if the format says `seeks`
    block: int  # the size in bytes that suits a batch
    options: InputOptions = field(default_factory=InputOptions)  # for `names` and `skip_rows`, if those can apply
    part: str | None = None  # what follows a # in the input's path, such as the name of a sheet
    share: tuple[int, int] = (0, 1)  # (i, n) asks for only the ith of n stretches of the file, and only of Parquet
    threads: int = 1  # that it may keep busy
    room: int = 0  # the bytes of records that it may read ahead with those
    is_wanted: Callable[[str], bool] | None = None  # if it is given, the other fields may be left out of the batches
    done: int = 0  # the number of records before the next batch

    def batches(self) -> Iterable[pa.RecordBatch | list[Mapping[str, Any]]]:
        """Called once. Yield the records in order: as Arrow batches of one schema, or as lists of dicts.

        The next batch is asked for only when there is room for it, so the usual mistake is to read the whole
        file first. Raise ValueError if the file is damaged, which ends the run with your message.
        """
        raise NotImplementedError

    def validate(self, batch: pa.RecordBatch) -> None:
        batch.validate(full=True)

    def parsed(self, input: InputId, format: str) -> Iterator[Parsed]:
        if not self.file.peek(1):  # type: ignore[attr-defined]
            return
        cutter = BatchCutter(self.block)
        try:
            for index, batch in enumerate(self.batches()):
                arrow: Any = batch if isinstance(batch, pa.RecordBatch) else None
                if index == 0:
                    layout = Layout(open=True) if arrow is None else layout_of(arrow.schema, input)
                    yield exploded(Parsed(layout=layout, format=format), self.options)
                if arrow is not None:
                    self.validate(arrow)
                for rows in [JsonRows.of(batch)] if arrow is None else cutter.pieces(arrow):
                    numbers = range(self.done + 1, self.done + 1 + len(rows))
                    yield exploded(Parsed(Batch(rows, Span(input, numbers))), self.options)
                    self.done += len(rows)
        except pa.ArrowException:  # the source words these, since one may come from decompression
            raise
        except ValueError as error:
            raise DataError(str(error), say("Copy or export it again, or check {--from}."), input=input.name) from error
