"""Joining Parquet files that each have one row group, so that the groups can be made at the same time.

Arrow's writer works in one thread, and cannot be told where in a file its pages will lie. So each group is written as a
file of its own, and the offsets in its footer are moved. A footer is in Thrift's compact protocol. Here a struct is a
dict from each field's number to its kind and value, and a list is its items' kind and the items.
"""

import io
from collections.abc import Iterable
from typing import Any

MAGIC = b"PAR1"
Struct = dict[int, tuple[int, Any]]

_TRUE, _FALSE, _BYTE, _SHORT, _INT, _LONG, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12
_FIXED_SIZES = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}
# The numbers of fields, as parquet.thrift has them.
_RECORDS, _GROUPS = 3, 4  # of the file
_CHUNKS, _GROUP_OFFSETS, _ORDINAL = 1, (5,), 7  # of a row group
_METADATA, _CHUNK_OFFSETS = 3, (2, 4, 6)  # of a column chunk
_PAGE_OFFSETS = 9, 10, 11, 14  # of its metadata


class Footer:
    """That of the joined file, whose first bytes are `MAGIC`."""

    def __init__(self, empty: memoryview) -> None:
        """`empty` is a file without records, which has the schema."""
        self._file = _parts(empty)[1]
        self._groups: list[bytes] = []
        self._records, self._length = 0, len(MAGIC)

    def add(self, file: memoryview) -> memoryview:
        """Gives the bytes to write next."""
        pages, footer = _parts(file)
        for group in footer[_GROUPS][1][1]:
            self._move(group, _GROUP_OFFSETS)
            for chunk in group[_CHUNKS][1][1]:
                self._move(chunk, _CHUNK_OFFSETS)
                self._move(chunk[_METADATA][1], _PAGE_OFFSETS)
            group.pop(_ORDINAL, None)
            self._groups.append(_written(_STRUCT, group))
        self._records, self._length = self._records + footer[_RECORDS][1], self._length + len(pages)
        return pages

    def end(self) -> bytes:
        """Gives the last bytes of the file."""
        footer = _written(
            _STRUCT, self._file | {_RECORDS: (_LONG, self._records), _GROUPS: (_LIST, (_STRUCT, self._groups))}
        )
        return footer + len(footer).to_bytes(4, "little") + MAGIC

    def _move(self, struct: Struct, offsets: Iterable[int]) -> None:
        for number in offsets:
            if struct.get(number, (_LONG, 0))[1]:
                struct[number] = _LONG, struct[number][1] + self._length - len(MAGIC)


def _parts(file: memoryview) -> tuple[memoryview, Struct]:
    start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    return file[len(MAGIC) : start], _read(_STRUCT, io.BytesIO(file[start:]))


def _read(kind: int, source: io.BytesIO) -> Any:
    if kind in (_SHORT, _INT, _LONG):
        folded = _read_size(source)
        return folded >> 1 ^ -(folded & 1)
    if kind == _LIST:
        count, items = divmod(source.read(1)[0], 16)
        return items, [_read(items, source) for _ in range(_read_size(source) if count == 15 else count)]
    if kind != _STRUCT:
        return source.read(_read_size(source) if kind == _BINARY else _FIXED_SIZES[kind])
    struct, number = Struct(), 0
    while head := source.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _read(_SHORT, source)
        struct[number] = kind, b"" if kind in (_TRUE, _FALSE) else _read(kind, source)  # a boolean field is its kind
    return struct


def _read_size(source: io.BytesIO) -> int:
    size = shift = 0
    while (byte := source.read(1)[0]) > 127:
        size, shift = size | (byte & 127) << shift, shift + 7
    return size | byte << shift


def _written(kind: int, value: Any) -> bytes:
    """A value that is bytes already stays as it is."""
    if isinstance(value, bytes):
        return _written_size(len(value)) + value if kind == _BINARY else value
    if kind == _LIST:
        kind, items = value
        head = bytes([min(len(items), 15) << 4 | kind]) + (_written_size(len(items)) if len(items) >= 15 else b"")
        return head + b"".join(_written(kind, item) for item in items)
    if kind != _STRUCT:
        return _written_size(value << 1 ^ value >> 63)
    pieces, last = list[bytes](), 0
    for number, (kind, item) in sorted(value.items()):
        head = bytes([number - last << 4 | kind]) if number - last < 16 else bytes([kind]) + _written(_SHORT, number)
        pieces += head, _written(kind, item)
        last = number
    return b"".join([*pieces, b"\0"])


def _written_size(size: int) -> bytes:
    data = bytearray()
    while size > 127:
        data.append(size & 127 | 128)
        size >>= 7
    return bytes([*data, size])
