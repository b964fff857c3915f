"""Batches to Parquet and Arrow IPC."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from streammerge.errors import UsageError, shown
from streammerge.formats.columnar.footer import MAGIC, Footer
from streammerge.formats.encoder import ArrowEncoder
from streammerge.messages import say
from streammerge.records.arrays.arrow import is_, pa
from streammerge.records.arrays.chunks import concat_alike, decoded
from streammerge.records.arrays.strings import Array
from streammerge.records.schema.stored import is_string

_GROUP_RECORDS = 128 << 10
_GROUP_BYTES = 32 << 20
_DICTIONARY_BYTES = 64 << 10  # past which a column is written plainly, as hashing its values would no longer pay


class _GroupingEncoder(ArrowEncoder):
    """Gathers small batches into groups."""

    def __post_init__(self) -> None:
        self._held: list[pa.RecordBatch] = []
        self._records = self._bytes = 0
        self._most_bytes = min(_GROUP_BYTES, max(self.memory // 8 // (self.threads + 1), 1 << 20))

    def write_group(self, batches: Sequence[pa.RecordBatch]) -> None:
        raise NotImplementedError

    def write_arrow(self, records: pa.RecordBatch) -> None:
        while len(records):
            some, records = (
                records.slice(0, room := _GROUP_RECORDS - self._records),
                records.slice(min(room, len(records))),
            )
            self._held.append(some)
            self._records, self._bytes = self._records + len(some), self._bytes + some.nbytes
            if self._records >= _GROUP_RECORDS or self._bytes >= self._most_bytes:
                self._end_group()

    def _end_group(self) -> None:
        held, self._held, self._records, self._bytes = self._held, [], 0, 0
        if held:
            self.write_group(held)


class ParquetEncoder(_GroupingEncoder):
    """Its row groups are compressed in threads of its own, while the next ones are gathered."""

    keeps_encodings = True

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self._footer = Footer(self._as_file(pa.Table.from_batches([], self.schema)))
        except pa.ArrowNotImplementedError as error:
            remedy = say("Declare that field as text with {--type}, or write Arrow.")
            raise UsageError(f"Parquet cannot hold the type of a field: {shown(error, 200)}.", remedy) from None
        self._pool = ThreadPoolExecutor(self.threads, "streammerge")
        self._groups = deque[Future[memoryview]]()
        self._has_begun = False

    def write_group(self, batches: Sequence[pa.RecordBatch]) -> None:
        self._groups.append(self._pool.submit(self._of_group, batches))
        self._write_those_done(leaving=self.threads)

    def finish(self) -> None:
        held, self._held = self._held, []
        last = self._of_group(held) if held else None
        self._write_those_done(leaving=0)
        if last:
            self.out.write(self._footer.add(last))
        self.out.write(self._footer.end())
        self.discard()

    def discard(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _write_those_done(self, *, leaving: int) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.out.write(MAGIC)
        while self._groups and (len(self._groups) > leaving or self._groups[0].done()):
            self.out.write(self._footer.add(self._groups.popleft().result()))

    def _of_group(self, batches: Sequence[pa.RecordBatch]) -> memoryview:
        columns = [_as_one([batch.column(place) for batch in batches]) for place in range(len(self.schema))]
        return self._as_file(pa.table(columns, self.schema.names))

    def _as_file(self, table: pa.Table) -> memoryview:
        from pyarrow.parquet import ParquetWriter

        options = {"store_decimal_as_integer": True, "dictionary_pagesize_limit": _DICTIONARY_BYTES}
        with ParquetWriter(file := pa.BufferOutputStream(), table.schema, **options) as writer:
            if len(table):
                writer.write_table(table, len(table))
        return memoryview(file.getvalue()).cast("B")


def _as_one(arrays: Sequence[Array]) -> Any:
    """Parquet takes a dictionary as it is only if all of a group's values are in one."""
    if all(
        is_.is_dictionary(each.type) and not each.dictionary.null_count and is_string(each.type.value_type)
        for each in arrays
    ):
        return concat_alike(arrays)
    plain = list(map(decoded, arrays))
    return pa.chunked_array(plain) if len(plain) < 64 else pa.concat_arrays(plain)


class IpcEncoder(_GroupingEncoder):
    """Arrow is written in its file format where that can be read back, and as a stream to a pipe."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._writer = (pa.ipc.new_file if self.seekable else pa.ipc.new_stream)(self.out, self.schema)

    def write_group(self, batches: Sequence[pa.RecordBatch]) -> None:
        self._writer.write_table(pa.Table.from_batches(batches, self.schema).combine_chunks())

    def release(self) -> None:
        if not self.seekable:
            self._end_group()

    def finish(self) -> None:
        self._end_group()
        self._writer.close()
