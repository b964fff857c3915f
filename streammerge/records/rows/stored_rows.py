"""Records held as Arrow batches, as they come from Parquet or a frame.

Picking and concatenating them only works out where each record is. A column is gathered when it is asked for, once.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import field
from itertools import accumulate
from typing import Any

import numpy as np

from streammerge.kernel.arrays import CHUNK_SHIFT, VIEW
from streammerge.kernel.binding import Ints, NDArray
from streammerge.records.arrays.arrow import is_, pa
from streammerge.records.arrays.chunks import Chunked, Picked, bit_width, decoded, every_pick, offset_width
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.rows.table_rows import constant_rows
from streammerge.records.schema import stored
from streammerge.records.schema.column import Column
from streammerge.records.schema.shape import Shape
from streammerge.records.schema.types import Type
from streammerge.structs import cached_property, dataclass

_SMALL = 1024  # records, of a chunk that costs more to keep apart than to copy
_SHARED = 32  # bytes of a dictionary's value, up to which its repeats count as taking no memory


@dataclass(eq=False)
class Chunk:
    """One Arrow batch."""

    batch: pa.RecordBatch
    sizes: NDArray[np.int32]  # the memory that each record takes
    is_whole: bool = True  # it keeps no records alive but its own, or those that are kept anyway
    is_borrowed: bool = False  # its memory is a caller's, who keeps it

    @staticmethod
    def of(batch: pa.RecordBatch, *, is_borrowed: bool = False) -> Chunk:
        each = [_sizes(values) for values in batch.columns] if len(batch) else []
        sizes = np.full(len(batch), sum(own for own in each if isinstance(own, int)), np.int32)
        for own in each:
            if not isinstance(own, int):
                np.add(sizes, own, out=sizes, casting="unsafe")
        return Chunk(batch, sizes, is_borrowed=is_borrowed)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def nbytes(self) -> int:
        return int(self.sizes.sum(dtype=np.int64)) + self.sizes.nbytes

    def slice(self, start: int, stop: int, *, is_whole: bool = False) -> Chunk:
        if (start, stop) == (0, len(self)):
            return self
        return Chunk(self.batch.slice(start, stop - start), self.sizes[start:stop], is_whole, self.is_borrowed)


class Fields:
    """The names and types that chunks share."""

    def __init__(self, schema: pa.Schema, types: Sequence[Type | None] | None = None) -> None:
        self.schema, self.names = schema, list[str](schema.names)
        self.types = list(map(stored.type_of, schema)) if types is None else types
        self.places = {name: place for place, name in enumerate(self.names)}

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Fields) and self.types == other.types and self.schema == other.schema
        )

    def __hash__(self) -> int:
        return len(self.names)


class ChunkList:
    """Some chunks with the same fields, from which many rows may be picked."""

    def __init__(self, fields: Fields, parts: Sequence[Chunk]) -> None:
        self.fields, self.parts = fields, parts
        self.length, self.nbytes = sum(map(len, parts)), sum(part.nbytes for part in parts)
        self._columns: dict[int, Chunked] = {}

    def column(self, place: int) -> Chunked:
        if place not in self._columns:
            self._columns[place] = Chunked([part.batch.column(place) for part in self.parts])
        return self._columns[place]

    @cached_property
    def every(self) -> Ints:
        return every_pick(list(map(len, self.parts)))

    @cached_property
    def sizes(self) -> Chunked:
        return Chunked([pa.array(part.sizes) for part in self.parts])


@dataclass(eq=False, slots=True)
class StoredRows(Rows):
    chunks: ChunkList
    picks: Ints | None = None  # None for all the records in turn
    is_held: bool = False  # its chunks are kept in any case, so a few records that are taken need no copy
    _picked: dict[int, Picked] = field(default_factory=dict, repr=False)

    @staticmethod
    def of(batch: pa.RecordBatch, types: Sequence[Type | None] | None = None) -> StoredRows:
        return StoredRows(ChunkList(Fields(batch.schema, types), [Chunk.of(batch)]))

    def __len__(self) -> int:
        return self.chunks.length if self.picks is None else len(self.picks)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredRows.of, (self.as_batch(), self.chunks.fields.types)

    @property
    def nbytes(self) -> int:
        return self.chunks.nbytes * len(self) // max(self.chunks.length, 1)

    @property
    def borrowed(self) -> int:
        return self.nbytes if all(part.is_borrowed for part in self.chunks.parts) else 0

    @property
    def kin(self) -> Hashable:
        return StoredRows, self.chunks.fields

    @property
    def joins_freely(self) -> bool:
        return True

    def joined(self, parts: Sequence[StoredRows], *, copy: bool = True) -> StoredRows:
        whole = parts[0] if len(parts) == 1 else self._end_to_end(parts)
        own = whole.chunks.parts
        is_compact = whole.picks is None and all(part.is_whole for part in own) and len(own) <= 1 + len(whole) // _SMALL
        return StoredRows.of(whole.as_batch(), self.chunks.fields.types) if copy and not is_compact else whole

    def _end_to_end(self, parts: Sequence[StoredRows]) -> StoredRows:
        fields = self.chunks.fields
        if all(part.picks is None for part in parts):
            return StoredRows(ChunkList(fields, [chunk for part in parts for chunk in part.chunks.parts]))
        distinct = list(dict.fromkeys(part.chunks for part in parts))
        firsts = dict(zip(distinct, accumulate((len(each.parts) for each in distinct), initial=0), strict=False))
        chunks = distinct[0] if len(distinct) == 1 else ChunkList(fields, [c for each in distinct for c in each.parts])
        return StoredRows(
            chunks, np.concatenate([part._every() + (firsts[part.chunks] << CHUNK_SHIFT) for part in parts])
        )

    def slice(self, start: int, stop: int) -> StoredRows:
        if (start, stop) == (0, len(self)):
            return self
        if self.picks is not None:
            return StoredRows(self.chunks, self.picks[start:stop], self.is_held)
        own = self.chunks.parts
        parts = [
            part.slice(max(start - first, 0), min(stop - first, len(part)))
            for part, first in zip(own, accumulate(map(len, own), initial=0), strict=False)
            if first < stop and start < first + len(part)
        ]
        return StoredRows(ChunkList(self.chunks.fields, parts or [own[0].slice(0, 0)]), is_held=self.is_held)

    def take(self, indices: Indices) -> StoredRows:
        """A few records are copied, so that they do not keep all the others alive."""
        taken = StoredRows(self.chunks, self._every().take(np.asarray(indices, np.int64)), self.is_held)
        return taken if self.is_held or 2 * len(taken) >= len(self) else taken.joined([taken])

    def held(self) -> StoredRows:
        return StoredRows(self.chunks, self.picks, is_held=True)

    def lean(self) -> StoredRows:
        return StoredRows(self.chunks, self.picks, self.is_held)

    def sizes(self) -> Ints:
        if self.picks is None:
            return np.concatenate([part.sizes for part in self.chunks.parts], dtype=np.int64)
        return np.asarray(self.chunks.sizes.picked(self.picks), np.int64)

    def fields(self) -> Sequence[str]:
        return self.chunks.fields.names

    def column(self, name: str) -> Column:
        fields = self.chunks.fields
        if (place := fields.places.get(name)) is None:
            return Column.absent(len(self))
        if place not in self._picked:
            self._picked[place] = Picked(self.chunks.column(place), self.picks)
        return Column(self._picked[place], "stored", fields.types[place])

    def as_batch(self) -> pa.RecordBatch:
        """A copy that has nothing but these records."""
        picks, names = self._every(), self.fields()
        columns = [_with_own_dictionary(self.chunks.column(place).picked(picks)) for place in range(len(names))]
        return pa.record_batch(columns, names) if names else pa.record_batch([pa.nulls(len(self))], [""]).select([])

    def shaped(self, shape: Shape) -> Rows:
        return Shaped(self, shape)

    def constant(self, name: str, text: str) -> Rows:
        return constant_rows(name, text, len(self))

    def _every(self) -> Ints:
        return self.chunks.every if self.picks is None else self.picks


def _with_own_dictionary(values: Array) -> Array:
    """One that is larger than its array would be copied with every piece of that."""
    is_large = is_.is_dictionary(values.type) and len(values.dictionary) > max(len(values), _SMALL)
    return decoded(values) if is_large else values


def _sizes(values: Array) -> int | NDArray[Any]:
    """Of each value, or one for them all."""
    if bits := bit_width(values.type):
        return -(-bits // 8)
    if is_.is_dictionary(values.type):
        own = _sizes(values.dictionary) if len(values.dictionary) else 0
        if np.max(own) <= _SHARED:
            return 4
        return own if isinstance(own, int) else own.take(values.indices.fill_null(0).to_numpy())
    if not (width := offset_width(values.type)):
        return int(decoded(values).nbytes // len(values))
    if width == VIEW:
        return np.frombuffer(values.buffers()[1], np.int32)[4 * values.offset :: 4][: len(values)] + VIEW
    return np.diff(np.frombuffer(values.buffers()[1], f"i{width}", len(values) + 1, width * values.offset)) + width
