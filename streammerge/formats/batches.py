"""Arrow batches from a file or a frame, as a layout and as rows of a size that suits a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from streammerge.errors import DataError, shown
from streammerge.records.arrays.arrow import pa
from streammerge.records.origin import InputId
from streammerge.records.pieces import spans
from streammerge.records.rows.stored_rows import Chunk, ChunkList, Fields, StoredRows
from streammerge.records.schema.layout import Field, Layout, check_field_count
from streammerge.records.schema.stored import type_of
from streammerge.structs import dataclass


def layout_of(schema: pa.Schema, input: InputId) -> Layout:
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise DataError(f"two columns are named {shown(repeated[0])}.", "Rename one.", input=input.name)
    check_field_count(len(schema), input.name)
    return Layout(tuple(Field(field.name, type_of(field)) for field in schema))


def block_for(schema: pa.Schema, block: int) -> int:
    """Each column of each batch has a fixed cost, so a wide input needs larger batches."""
    return block * min(1 + len(schema) // 256, 16)


@dataclass
class BatchCutter:
    """Of one input, whose batches all have the same fields."""

    block: int  # bytes
    is_borrowed: bool = False  # the batches are parts of a frame that the caller keeps
    _fields: Fields | None = None

    def pieces(self, batch: pa.RecordBatch) -> Iterator[StoredRows]:
        if not len(batch):
            return
        if not (self._fields and self._fields.schema == batch.schema):
            self._fields = Fields(batch.schema)
        chunk, block = Chunk.of(batch, is_borrowed=self.is_borrowed), block_for(batch.schema, self.block)
        for start, stop in spans(chunk.sizes, block) if chunk.nbytes > 3 * block // 2 else [(0, len(chunk))]:
            yield StoredRows(ChunkList(self._fields, [chunk.slice(start, stop, is_whole=True)]))
