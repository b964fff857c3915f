"""A snapshot as JSON, with its larger batches in files of their own.

What JSON has no form for is an object with one key, which starts with a dollar sign:

    $type, $layout   as `records/serial.py` gives them
    $bytes           in Base64
    $dict            the pairs of a dict that might be mistaken for one of these
    $batch           in Base64, or `[file, offset, size, CRC-32]` in the folder `records`
    $spilled         the same, for a batch that goes back to the spool

Batches never change, so one that an earlier checkpoint wrote is only listed again. A file is removed once no
checkpoint lists it.
"""

import base64
import os
import zlib
from pathlib import Path
from typing import Any

from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.types import Type
from streammerge.records.serial import dump_batch, dump_layout, dump_type, load_batch, load_layout, load_type
from streammerge.runtime.disk import Disk, DiskFull, File
from streammerge.runtime.spool import Spool, Ticket

_INLINE = 4096  # bytes


class RecordFiles:
    """All its calls block."""

    def __init__(self, folder: Path, disk: Disk, spool: Spool) -> None:
        self._folder, self._disk, self._spool = folder, disk, spool
        self._listed: dict[int, tuple[Batch | Ticket, Any]] = {}  # by id, what the last checkpoint has, and where
        self._listing: dict[int, tuple[Batch | Ticket, Any]] = {}  # the same for the one that is being made
        self._number = max(self._numbers(), default=0)
        self._file: File | None = None

    def dump(self, snapshot: Any) -> Any:
        """Make its new batches durable."""
        self._listing, self._number = {}, self._number + 1
        try:
            plain = self._dump(snapshot)
            if self._file:
                self._disk.sync(self._file)
                self._disk.sync_folder(self._folder)
        except DiskFull:
            self._disk.unlink(self._folder / str(self._number))
            raise
        finally:
            if file := self._file:
                self._file = None
                self._disk.close(file)
        return plain

    def tidy(self) -> None:
        """The checkpoint of the last `dump` is durable."""
        self._listed = self._listing
        for number in set(self._numbers()) - {place[0] for _, place in self._listed.values()}:
            self._disk.unlink(self._folder / str(number))

    def load(self, plain: Any) -> Any:
        """Raises `OSError` or `ValueError` if a file is damaged."""
        match plain:
            case list():
                return list(map(self.load, plain))
            case {"$type": type}:
                return load_type(type)
            case {"$layout": layout}:
                return load_layout(layout)
            case {"$bytes": text}:
                return base64.b64decode(text)
            case {"$dict": pairs}:
                return {key: self.load(value) for key, value in pairs}
            case {"$batch": place} | {"$spilled": place}:
                batch = load_batch(base64.b64decode(place) if isinstance(place, str) else self.read(*place))
                records = batch if "$batch" in plain else self._spool.write(batch)
                self._listed[id(records)] = records, place
                return records
            case dict():
                return {key: self.load(value) for key, value in plain.items()}
        return plain

    def _dump(self, value: Any) -> Any:
        match value:
            case list() | tuple():
                return list(map(self._dump, value))
            case dict() if any(str(key).startswith("$") for key in value):
                return {"$dict": [[key, self._dump(item)] for key, item in value.items()]}
            case dict():
                return {key: self._dump(item) for key, item in value.items()}
            case Type():
                return {"$type": dump_type(value)}
            case Layout():
                return {"$layout": dump_layout(value)}
            case bytes():
                return {"$bytes": base64.b64encode(value).decode()}
            case Batch() | Ticket():
                known = self._listing.get(id(value)) or self._listed.get(id(value))
                self._listing[id(value)] = _, place = known or (value, self._write(value))
                return {"$batch" if isinstance(value, Batch) else "$spilled": place}
        return value

    def _write(self, records: Batch | Ticket) -> Any:
        data = dump_batch(records if isinstance(records, Batch) else self._spool.read(records))
        if len(data) <= _INLINE:
            return base64.b64encode(data).decode()
        if not self._file:
            self._disk.ensure_folder(self._folder)
            self._file = self._disk.open(self._folder / str(self._number), empty=True)
        place = [self._number, self._file.size, len(data), zlib.crc32(data)]
        self._disk.write(self._file, data)
        return place

    def read(self, number: int, offset: int, size: int, checksum: int) -> bytes:
        with (self._folder / str(number)).open("rb") as file:
            data = os.pread(file.fileno(), size, offset)
        if zlib.crc32(data) != checksum:
            raise ValueError(f"records/{number} is cut short or altered")
        return data

    def _numbers(self) -> list[int]:
        return [int(path.name) for path in self._folder.glob("*") if path.name.isdecimal()]
