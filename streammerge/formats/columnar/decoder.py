"""Parquet and Arrow IPC files to Arrow batches."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, filterfalse
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from streammerge.formats.batches import block_for
from streammerge.formats.columnar.int96 import int96_columns, needs_nanoseconds
from streammerge.formats.file_decoder import FileDecoder
from streammerge.kernel.binding import as_bytes
from streammerge.records.arrays.strings import Array
from streammerge.records.pieces import spans
from streammerge.records.rows.stored_rows import Chunk

T = TypeVar("T")
_BUFFER = 128 << 10  # for each column. With none, all that a row group has of it is read at once
_PROBE = 16  # records
_SMALL_DICTIONARY = 16 << 10  # bytes
_FILE_MAGIC = b"ARROW1\x00\x00"


class ParquetDecoder(FileDecoder):
    def batches(self) -> Iterator[pa.RecordBatch]:
        self._source = pa.PythonFile(getattr(self.file, "raw", self.file), "r")  # which several threads may share
        declared = self._opened("us")
        self._metadata, schema = declared.metadata, declared.schema_arrow
        in_nanos = self._opened("ns") if (int96 := int96_columns(declared)) else declared
        self._fine = [name for name in int96 if needs_nanoseconds(name, declared, in_nanos)]
        # A dictionary ends a batch at each row group, so two readings would not be cut alike.
        self._dictionaries = [] if self._fine else _of_few_values(self._metadata)
        groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
        self._columns = None if self._fine else self._wanted_among(schema.names)
        width = len(self._columns or schema)
        sizes = [_size_of(group, self._columns) / max(group.num_rows, 1) for group in groups]
        first = next(self._read(range(len(groups)), _PROBE), None)
        record_size = max(*sizes, Chunk.of(first).nbytes / len(first) if first else 0, 8 * width, 1)
        count = max(int(block_for(schema, self.block) / record_size), _PROBE)
        if (most := max((group.num_rows for group in groups), default=0)) > count:  # which is cut into equal batches
            count = -(-most // round(most / count))
        start, stop = (len(groups) * index // self.share[1] for index in (self.share[0], self.share[0] + 1))
        self.done = sum(group.num_rows for group in groups[:start])
        yield _with_columns(_empty(schema), _empty(in_nanos.schema_arrow), self._fine)
        stretches = spans(np.array([group.num_rows for group in groups[start:stop]], np.int64), count)
        longest = most * record_size
        if self.threads < 2 or len(stretches) < 2 or longest * (self.threads + 1) > self.room:
            yield from self._read(range(start, stop), count, use_threads=self.threads > 1)
            return
        readings = (self._read(range(start + first, start + past), count, buffer=0) for first, past in stretches)
        yield from chain.from_iterable(_in_order(readings, self.threads))

    def _wanted_among(self, names: list[str]) -> list[str] | None:
        """None for all. Arrow would take a name with a dot for a path."""
        wanted = list(filter(self.is_wanted, names)) or names[:1] if self.is_wanted else None
        return None if any("." in name for name in names) else wanted

    def validate(self, batch: pa.RecordBatch) -> None:
        """`_read` has."""

    def _opened(self, unit: str, buffer: int = _BUFFER, **options: Any) -> Any:
        from pyarrow.parquet import ParquetFile

        options |= {"buffer_size": buffer, "pre_buffer": False, "page_checksum_verification": True}
        return ParquetFile(self._source, coerce_int96_timestamp_unit=unit, **options)

    def _read(
        self, groups: range, count: int, *, use_threads: bool = False, buffer: int = _BUFFER
    ) -> Iterator[pa.RecordBatch]:
        """The unit of time is set for a whole file, so the columns that need the other are read beside the rest."""
        file, fine = self._opened("us", buffer, metadata=self._metadata, read_dictionary=self._dictionaries), self._fine
        others = self._opened("ns", metadata=self._metadata).iter_batches(count, groups, fine, False) if fine else None
        for batch in file.iter_batches(count, groups, self._columns, use_threads=use_threads):
            batch = _with_columns(batch, next(others), fine) if others else batch
            columns = [
                values.cast(pa.string()) if values.type == pa.string_view() else values for values in batch.columns
            ]
            for values in filterfalse(_is_plainly_valid, columns):
                values.validate(full=True)
            fields = (field.with_type(values.type) for field, values in zip(batch.schema, columns, strict=True))
            yield pa.record_batch(columns, pa.schema(fields)) if pa.string_view() in batch.schema.types else batch


def _size_of(group: Any, names: list[str] | None) -> int:
    if names is None:
        return int(group.total_byte_size)
    chunks = map(group.column, range(group.num_columns))
    return sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema.partition(".")[0] in names)


def _in_order(readings: Iterable[Iterator[T]], threads: int) -> Iterator[list[T]]:
    """All that each gives. So many are read ahead of the one that is asked for."""
    with ThreadPoolExecutor(threads, "streammerge") as pool:
        ahead = deque[Future[list[T]]]()
        for reading in readings:
            ahead.append(pool.submit(list, reading))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _is_plainly_valid(values: Array) -> bool:
    """Any bits are a decimal. To see that text is ASCII is far quicker than Arrow's check that each value is UTF-8."""
    if pa.types.is_decimal(values.type):
        return True
    data = values.buffers()[2] if pa.types.is_string(values.type) else None
    return bool(data and as_bytes(data).max() < 128)


def _of_few_values(metadata: Any) -> list[str]:
    """The columns of text that the file has as small dictionaries, and that are best kept so."""

    def is_small(chunk: Any) -> bool:
        size = chunk.data_page_offset - (chunk.dictionary_page_offset or 0)
        has_only_codes = chunk.total_uncompressed_size <= 4 * size + 2 * chunk.num_values + 1024
        return bool(chunk.has_dictionary_page and size <= _SMALL_DICTIONARY and has_only_codes)

    columns, groups = map(metadata.schema.column, range(metadata.num_columns)), range(metadata.num_row_groups)
    some = [metadata.row_group(index) for index in groups[:: len(groups) // 8 + 1]]
    return [
        column.path
        for place, column in enumerate(columns)
        if column.logical_type.type == "STRING" and column.path == column.name and column.max_repetition_level == 0
        if all(is_small(group.column(place)) for group in some)
    ]


class IpcDecoder(FileDecoder):
    def batches(self) -> Iterator[pa.RecordBatch]:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        is_file = self.file.peek(1)[:1] == _FILE_MAGIC[:1]  # type: ignore[attr-defined]
        if is_file and self.file.seekable():
            reader = pa.ipc.open_file(self.file, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            if is_file:  # the file format is the stream format between a mark and an index
                self.file.read(len(_FILE_MAGIC))
            batches = reader = pa.ipc.open_stream(self.file, options=options)
        yield _empty(reader.schema)
        yield from batches


def _with_columns(batch: pa.RecordBatch, other: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    for name in names:
        batch = batch.set_column(batch.schema.get_field_index(name), other.schema.field(name), other[name])
    return batch


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    """A first batch, which declares the fields even of a file that has no records."""
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
