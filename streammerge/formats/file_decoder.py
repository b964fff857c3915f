"""The decoder of a binary format, which reads a whole file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field
from typing import IO, Any

from streammerge.errors import DataError, shown
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.messages import say
from streammerge.records.arrays.arrow import pa
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId, Span
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.layout import Field, Layout, check_field_count
from streammerge.structs import dataclass

PROBE = 16  # records


@dataclass
class FileDecoder:
    """Reads one file of a binary format. It is used off the event loop where reading may block."""

    file: IO[bytes]  # buffered, at its start, and never empty; it can seek if the format says `seeks`
    block: int  # the size in bytes that suits a batch
    options: InputOptions = field(default_factory=InputOptions)  # for `names` and `skip_rows`, if those can apply
    part: str | None = None  # what follows a # in the input's path, such as the name of a sheet
    share: tuple[int, int] = (0, 1)  # (i, n) asks for only the ith of n stretches of the file, and only of Parquet
    done: int = 0  # the number of records before the next batch

    def batches(self) -> Iterable[pa.RecordBatch | list[Mapping[str, Any]]]:
        """Called once. Yield the records in order: as Arrow batches of one schema, or as lists of dicts.

        The next batch is asked for only when there is room for it, so the usual mistake is to read the whole
        file first. Raise ValueError if the file is damaged, which ends the run with your message.
        """
        raise NotImplementedError

    def parsed(self, input: InputId, format: str) -> Iterator[Parsed]:
        if not self.file.peek(1):  # type: ignore[attr-defined]
            return
        try:
            for index, batch in enumerate(self.batches()):
                is_arrow = isinstance(batch, pa.RecordBatch)
                if index == 0:
                    yield Parsed(layout=_layout(batch, input) if is_arrow else Layout(open=True), format=format)
                for rows in _pieces(batch, self.block) if is_arrow else [JsonRows.of(batch)]:
                    yield Parsed(Batch(rows, Span(input, range(self.done + 1, self.done + 1 + len(rows)))))
                    self.done += len(rows)
        except pa.ArrowException:  # the source words these, since one may come from decompression
            raise
        except ValueError as error:
            raise DataError(str(error), say("Copy or export it again, or check {--from}."), input=input.name) from error


def _layout(batch: pa.RecordBatch, input: InputId) -> Layout:
    if repeated := [name for name, count in Counter(batch.schema.names).items() if count > 1]:
        raise DataError(f"two columns are named {shown(repeated[0])}.", "Rename one.", input=input.name)
    check_field_count(len(batch.schema), input.name)
    return Layout(tuple(Field(name, column.type) for name, column in TableRows.of(batch).columns.items()))


def _pieces(batch: pa.RecordBatch, block: int) -> Iterator[Rows]:
    if batch.num_rows:
        batch.validate(full=True)
        record_size = max(batch.get_total_buffer_size() / batch.num_rows, decoded_size(batch), 1)
        step = max(1, int(block_for(batch.schema, block) / record_size))
        yield from (TableRows.of(batch.slice(start, step)) for start in range(0, batch.num_rows, step))


def block_for(schema: pa.Schema, block: int) -> int:
    """Each column of each batch has a fixed cost, so a wide file needs larger batches."""
    return block * min(1 + len(schema) // 256, 16)


def decoded_size(batch: pa.RecordBatch) -> float:
    """The mean size of the first records. A dictionary-encoded value is small in the file and whole in memory."""
    rows = TableRows.of(batch.slice(0, PROBE))
    return rows.nbytes / max(len(rows), 1)
