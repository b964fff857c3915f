"""The bytes of a regular file, and the files that a path or a glob stands for."""

import glob
import io
import os
import re
import stat
from collections.abc import Callable, Mapping
from dataclasses import field
from itertools import islice
from pathlib import PurePath
from typing import Any

from streammerge.errors import DataError, UsageError, shown, suggest, system_error
from streammerge.formats.names import from_name
from streammerge.messages import say
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass

_UNCOMMITTED = "_temporary"


@dataclass(frozen=True)
class InputFile:
    """A file, a pipe or an object, as it was when the run began."""

    path: str = field(repr=False)  # a URL may hold a secret
    name: str
    status: os.stat_result
    key: PartName = ()
    fetch: Callable[[int], io.RawIOBase] | None = None  # opens an object, to be read in blocks of this size
    partition: Mapping[str, str | None] = field(default_factory=dict)  # the fields that its folders give
    part: str | None = None  # the sheet that is asked for, or in JSON the path to the records

    @property
    def is_stream(self) -> bool:
        """It can be read only once."""
        return self.path == "-" or not (stat.S_ISREG(self.status.st_mode) or stat.S_ISCHR(self.status.st_mode))


class RawBytes(io.RawIOBase):
    """The rest of a raw file, for a class that has `read`."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._release()
        super().close()

    def _release(self) -> None:
        raise NotImplementedError


class FileBytes(RawBytes):
    """A file read by position. Unless `keep_open`, it holds a descriptor only during a read."""

    def __init__(self, path: str, status: os.stat_result, *, keep_open: bool) -> None:
        self._path = path
        self._status = status
        self._keep_open = keep_open
        self._descriptor: int | None = None
        self._position = 0
        # Standard input may be a file that the shell has read a part of.
        self._start = os.lseek(0, 0, os.SEEK_CUR) if path == "-" else 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._status.st_size - self._start)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        if self._descriptor is None:
            self._descriptor = os.dup(0) if self._path == "-" else os.open(self._path, os.O_RDONLY)
        try:
            now = os.fstat(self._descriptor)
            if not os.path.samestat(now, self._status) or now.st_size < self._status.st_size:
                raise replaced(self._path)
            data = os.pread(self._descriptor, size, self._start + self._position)
        finally:
            if not self._keep_open:
                self._release()
        self._position += len(data)
        return data

    def has_grown(self) -> bool:
        """Since it was found. One that has been renamed or removed meanwhile has not."""
        try:
            now = os.fstat(0) if self._path == "-" else os.stat(self._path)
        except OSError:
            return False
        return os.path.samestat(now, self._status) and now.st_size > self._status.st_size

    def _release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def replaced(name: str) -> DataError:
    return DataError(
        "the file was replaced or cut short while it was being read.",
        say("Run again when it is complete, or use {--follow}."),
        input=name,
    )


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def is_glob(path: str) -> bool:
    return not os.path.lexists(path) and re.search(r"[*?]|\[.+\]", path) is not None


def natural_order(path: str) -> list[Any]:
    """part-2 before part-10."""
    pieces = re.split("([0-9]+)", path)
    return [[int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path]


def matches(pattern: str) -> list[str]:
    found = (path for path in glob.glob(pattern, recursive=True) if not is_uncommitted(path, pattern))
    return sorted((path for path in found if not os.path.isdir(path)), key=natural_order)


def is_uncommitted(path: str, pattern: str) -> bool:
    """Spark and Hadoop keep the files of running and failed tasks in a folder that no wildcard means."""
    return _UNCOMMITTED in path.split("/")[:-1] and _UNCOMMITTED not in pattern.split("/")


def missing(path: str) -> UsageError:
    folder, name = os.path.split(path)
    try:
        close = suggest(name, os.listdir(folder or "."), "files there")
    except OSError:
        close = f"There is no folder {shown(folder, 400)}."
    return UsageError(f"there is no file {shown(path, 400)}.", close)


def path_status(path: str) -> os.stat_result:
    try:
        status = os.fstat(0) if path == "-" else os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise missing(path) from None
    except OSError as error:
        raise system_error(f"read {shown(path, 400)}", error) from error
    if stat.S_ISDIR(status.st_mode):
        raise UsageError(f"{shown(path)} is a folder.", f"Give a glob, such as '{glob_within(path)}'.")
    return status


def glob_within(folder: str) -> str:
    """One that matches its first file of a known format, and those like it."""
    for place, _, names in islice(os.walk(folder), 100):
        for name in sorted(names):
            if from_name(name)[0] and not name.startswith((".", "_")):
                extension = "".join(PurePath(name).suffixes[-2 if from_name(name)[1] else -1 :])
                return os.path.join(glob.escape(folder), *["**"] * (place != folder), f"*{extension}")
    return os.path.join(folder, "*.csv")
