"""Picking one column's values out of many Arrow arrays, which are never joined for that."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from streammerge.kernel.arrays import CHUNK_SHIFT, VIEW, Buffers
from streammerge.kernel.binding import Ints, Mask, NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.arrow import is_, pa, pc
from streammerge.records.arrays.strings import Array, as_type, concat
from streammerge.structs import cached_property, dataclass

_OFFSET_WIDTHS = {
    "string": 4,
    "binary": 4,
    "large_string": 8,
    "large_binary": 8,
    "string_view": VIEW,
    "binary_view": VIEW,
}


def decoded(values: Array) -> Array:
    """The values without the encodings that few of Arrow's kernels take."""
    if is_.is_dictionary(values.type):
        return decoded(values.dictionary).take(values.indices)
    if is_.is_run_end_encoded(values.type):
        plain = pa.RunEndEncodedArray.from_arrays(values.run_ends, decoded(values.values))
        return pc.run_end_decode(plain.slice(values.offset, len(values)))
    return values if (plain := decoded_type(values.type)) == values.type else values.cast(plain)


@lru_cache(1024)
def decoded_type(arrow: pa.DataType) -> pa.DataType:
    if is_.is_dictionary(arrow) or is_.is_run_end_encoded(arrow):
        return decoded_type(arrow.value_type)
    return _without_views(arrow)


def _without_views(arrow: pa.DataType) -> pa.DataType:
    def member(field: pa.Field) -> pa.Field:
        return field.with_type(_without_views(field.type))

    if is_.is_struct(arrow):
        return pa.struct(map(member, arrow))
    if is_.is_map(arrow):
        return pa.map_(member(arrow.key_field), member(arrow.item_field), arrow.keys_sorted)
    if is_.is_fixed_size_list(arrow):
        return pa.list_(member(arrow.value_field), arrow.list_size)
    if is_.is_list(arrow) or is_.is_large_list(arrow):
        return (pa.list_ if is_.is_list(arrow) else pa.large_list)(member(arrow.value_field))
    if is_.is_dictionary(arrow):
        return pa.dictionary(arrow.index_type, _without_views(arrow.value_type), arrow.ordered)
    return pa.string() if is_.is_string_view(arrow) else pa.binary() if is_.is_binary_view(arrow) else arrow


@lru_cache(1024)
def offset_width(arrow: pa.DataType) -> int | None:
    """Of a type of strings or binaries."""
    return _OFFSET_WIDTHS.get(str(arrow))


@lru_cache(1024)
def bit_width(arrow: pa.DataType) -> int | None:
    """Of a type whose values lie side by side in one buffer."""
    is_flat = is_.is_primitive(arrow) or is_.is_decimal(arrow) or is_.is_fixed_size_binary(arrow)
    return int(arrow.bit_width) if is_flat and not is_.is_null(arrow) else None


def with_validity(arrow: pa.DataType, values: NDArray[Any], length: int, valid: Mask | None) -> Array:
    """An array of a type that has a `bit_width`."""
    bits = None if valid is None or valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(arrow, length, [bits, pa.py_buffer(values)])


def concat_alike(arrays: Sequence[Array]) -> Array:
    """Of the same values in any encodings."""
    if len(arrays) > 1 and (chunked := Chunked(arrays)).is_dictionary and all(a.type == chunked.type for a in arrays):
        return chunked.whole()
    return arrays[0] if len(arrays) == 1 else concat(list(map(decoded, arrays)))


def every_pick(lengths: Sequence[int]) -> Ints:
    """Of all the values in chunks that are so long."""
    each = [np.arange(number << CHUNK_SHIFT, (number << CHUNK_SHIFT) + length) for number, length in enumerate(lengths)]
    return each[0] if len(each) == 1 else np.concatenate(each)


class Chunked:
    """The arrays of one column, which all have one type. What it works out of them is kept."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self.arrays, self.type = arrays, arrays[0].type
        self.is_dictionary = is_.is_dictionary(self.type) and offset_width(self.type.value_type) is not None

    def whole(self) -> Array:
        """In its own encoding if it is one array."""
        if len(self.arrays) == 1:
            return self.arrays[0]
        return self.picked(self._every) if self.is_dictionary else self._joined

    def picked(self, picks: Ints) -> Array:
        """A dictionary of texts stays one. Any other encoding is undone."""
        if self.is_dictionary:
            codes = with_validity(pa.int32(), self._codes(picks), len(picks), self._buffers.validity(picks))
            return pa.DictionaryArray.from_arrays(codes, self._dictionary[0], safe=False)
        if offset_width(self.type):
            return as_type(self.texts(picks), decoded_type(self.type))
        if not (bits := bit_width(self.type)):
            return self._joined.take(self._starts[picks >> CHUNK_SHIFT] + (picks & (1 << CHUNK_SHIFT) - 1))
        buffers = self._buffers
        values = (
            np.packbits(buffers.booleans(picks), bitorder="little") if bits == 1 else buffers.values(picks, bits // 8)
        )
        return with_validity(self.type, values, len(picks), buffers.validity(picks))

    def texts(self, picks: Ints | None) -> Texts:
        """Of strings or binaries, or a dictionary of them. None is copied."""
        picks = self._every if picks is None else picks
        if not self.is_dictionary:
            return self._buffers.texts(picks, offset_width(self.type) or 0)
        valid = self._buffers.validity(picks)
        return self._dictionary_texts.take(self._codes(picks).astype(np.int64)).nulled(
            None if valid is None else ~valid
        )

    @cached_property
    def _every(self) -> Ints:
        return every_pick(list(map(len, self.arrays)))

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.arrays)])

    @cached_property
    def _joined(self) -> Array:
        return concat(list(map(decoded, self.arrays)))

    @cached_property
    def _buffers(self) -> Buffers:
        if not self.is_dictionary:
            return Buffers.concat(list(map(Buffers.of, self.arrays)))
        return Buffers.concat(list(map(Buffers.of, (each.indices for each in self.arrays), self._dictionary[1])))

    def _codes(self, picks: Ints) -> NDArray[np.int32]:
        """Places in the one dictionary that stands for those of all the chunks."""
        return self._buffers.codes(picks, self.type.index_type.bit_width // 8)

    @cached_property
    def _dictionary(self) -> tuple[Array, list[pa.Buffer]]:
        """The one, and for each chunk the places in it of its own dictionary's values."""
        distinct, spans = [self.arrays[0].dictionary], []
        first = 0
        for each in self.arrays:
            if not (own := each.dictionary).equals(distinct[-1]):
                first += len(distinct[-1])
                distinct.append(own)
            spans.append(slice(first, first + len(own)))
        if len(distinct) == 1:
            values, places = decoded(distinct[0]), np.arange(len(distinct[0]), dtype=np.int32)
        else:
            united = concat(list(map(decoded, distinct))).dictionary_encode("encode")
            values, places = united.dictionary, united.indices.to_numpy()
        return values, [pa.py_buffer(places[span]) for span in spans]

    @cached_property
    def _dictionary_texts(self) -> Texts:
        """With one more, as even the nulls of an empty dictionary have a place."""
        return Texts.concat([Chunked([self._dictionary[0]]).texts(None), Texts.repeat(None, 1)])


@dataclass(eq=False)
class Picked:
    """Some values of a column. They are gathered only when they are asked for, in the form that is asked for."""

    chunked: Chunked
    picks: Ints | None = None  # None for all of them

    def __len__(self) -> int:
        return sum(map(len, self.chunked.arrays)) if self.picks is None else len(self.picks)

    @property
    def type(self) -> pa.DataType:
        """That of `plain`."""
        return decoded_type(self.chunked.type)

    @cached_property
    def encoded(self) -> Array:
        """Values that are all there in one array stay as they are."""
        return self.chunked.whole() if self.picks is None else self.chunked.picked(self.picks)

    @cached_property
    def plain(self) -> Array:
        return decoded(self.encoded)

    @cached_property
    def texts(self) -> Texts:
        """Of strings."""
        is_direct = self.chunked.is_dictionary or offset_width(self.chunked.type)
        return self.chunked.texts(self.picks) if is_direct else Chunked([self.plain]).texts(None)
