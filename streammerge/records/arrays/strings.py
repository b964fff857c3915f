"""Arrow string arrays, for expressions and for values that are not spelt plainly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from streammerge.kernel.binding import Bytes, Ints, Mask, NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.arrow import pa, pc

Array: TypeAlias = Any  # a pyarrow array; the library ships no usable types

# Arrow takes these in the place of its own objects, which could not be made without loading it.
STRING, BINARY, NULL = "large_string", "large_binary", None
_FAR = 1 << 40


def as_array(values: Texts | Array) -> Array:
    return values.once(_array) if isinstance(values, Texts) else values


def _array(texts: Texts, arrow: pa.DataType | None = None, offsets: NDArray[Any] | None = None) -> Array:
    nulls = texts.nulls()
    validity = None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    parts = [validity, pa.py_buffer(texts.offsets() if offsets is None else offsets), pa.py_buffer(texts.buffer())]
    return pa.Array.from_buffers(arrow or pa.large_string(), len(texts), parts)


def as_type(texts: Texts, arrow: pa.DataType) -> Array:
    """As an array of strings or of binaries, large or not."""
    if (offsets := texts.offsets())[-1] >= 1 << 31 or str(arrow).startswith("large"):
        return _array(texts).view(BINARY if "binary" in str(arrow) else STRING).cast(arrow)
    return _array(texts, arrow, offsets.astype(np.int32))


def as_texts(values: Texts | Array) -> Texts:
    """An array must be of large strings or large binaries."""
    if isinstance(values, Texts):
        return values
    nulls = to_mask(values.is_null()) if values.null_count else None
    return Texts.between(*buffers(values)).nulled(nulls).knowing(_array, values.view(STRING))


def literal(text: str) -> Any:
    return pa.scalar(text, STRING)


def array(values: Sequence[str | None]) -> Array:
    return pa.array(values, STRING)


def from_offsets(data: Any, offsets: Ints) -> Array:
    """View a buffer of valid UTF-8 as strings."""
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def from_spans(data: Any, starts: Ints, stops: Ints) -> Array:
    """Copy ascending, disjoint spans out of a buffer."""
    if not len(starts):
        return pa.array([], STRING)
    offsets = np.empty(2 * len(starts), np.int64)
    offsets[0::2], offsets[1::2] = starts, stops
    return from_offsets(data, offsets).take(np.arange(0, len(offsets), 2))


def buffers(array: Array) -> tuple[Bytes, Ints]:
    """The bytes of all the strings, and each one's offset into them."""
    _, raw_offsets, data = array.buffers()
    if not len(array) or data is None:
        return np.empty(0, np.uint8), np.zeros(len(array) + 1, np.int64)
    offsets = np.frombuffer(raw_offsets, np.int64, len(array) + 1, 8 * array.offset)
    start = int(offsets[0])
    return np.frombuffer(data, np.uint8, int(offsets[-1]) - start, start), offsets - start if start else offsets


def has_any(array: Array, characters: bytes) -> bool:
    """Whether any string may hold one of these ASCII characters."""
    data, _ = buffers(array)
    return any((data == character).any() for character in characters)


def fullmatch(array: Array, pattern: str) -> Array:
    return pc.match_substring_regex(array.view(BINARY), f"^(?:{pattern})$")


def cut(array: Array, start: int, stop: int = _FAR) -> Array:
    """Slice each string by bytes."""
    return pc.binary_slice(array.view(BINARY), start, stop).view(STRING)


def with_end(array: Array, drop: int, end: str) -> Array:
    """Replace the last `drop` bytes of each string."""
    return pc.binary_replace_slice(array.view(BINARY), -drop or _FAR, _FAR, end).view(STRING)


def joined(*pieces: Array | str, separator: str = "") -> Array:
    """Concatenate strings across arrays; null wherever a piece is null."""
    operands = [literal(piece) if isinstance(piece, str) else piece for piece in pieces]
    return pc.binary_join_element_wise(*operands, literal(separator))


def ascii_upper(array: Array) -> Array:
    return pc.ascii_upper(_from_its_first_byte(array))


def ascii_lower(array: Array) -> Array:
    return pc.ascii_lower(_from_its_first_byte(array))


def _from_its_first_byte(array: Array) -> Array:
    """Arrow's changes of case give the wrong bytes if the first offset is not 0, as after a cast of a slice."""
    return pa.concat_arrays([array])


def patched(array: Array, mask: Array, change: Callable[[Array], Array]) -> Array:
    """Apply a costly change only to the values that need it."""
    mask = mask.fill_null(False)
    if not mask.true_count:
        return array
    if mask.true_count == len(array):
        return change(array)
    return pc.replace_with_mask(array, mask, change(array.filter(mask)))


def each(function: Callable[[Any], str | bytes | None]) -> Callable[[Array], Array]:
    """Lift a Python function to an array, for what Arrow has no kernel for."""
    return lambda array: pa.array([None if v is None else function(v) for v in array.to_pylist()], STRING)


def empty_to_null(array: Array) -> Array:
    _, offsets = buffers(array)
    empty = offsets[1:] == offsets[:-1]
    return pc.if_else(empty, NULL, array) if empty.any() else array


def to_mask(array: Array) -> Mask:
    """A boolean array as numpy's, with null as false."""
    mask: Mask = array.fill_null(False).to_numpy(zero_copy_only=False)
    return mask


def concat(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
