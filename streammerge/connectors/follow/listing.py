"""Which files have the names that rotation gives to a followed file, and in what order."""

import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress

from streammerge.structs import dataclass

_COMPRESSED = (".gz", ".zst", ".bz2", ".xz", ".lzma", ".lz4", ".lzo", ".lz", ".br", ".zip", ".Z")
_DATE = r"(?:[0-9]{8}|[0-9]{4}[-._][0-9]{2}|[0-9]{2}[-._][0-9]{2}[-._][0-9]{2})[-._:0-9T]*"
_NUMBER = "[0-9]{1,5}"
_EXTENSION = r"(?P<extension>\.[A-Za-z][A-Za-z0-9]*)"
_STYLES = {
    "app.log-20240301": re.compile(rf"(?P<stem>.+?)[-._](?P<date>{_DATE})"),
    "app-20240301.log": re.compile(rf"(?P<stem>.+?)[-._](?P<date>{_DATE}){_EXTENSION}"),
    "app.log.1": re.compile(rf"(?P<stem>.+)\.(?P<number>{_NUMBER})"),
    "app.log-1": re.compile(rf"(?P<stem>.+\.[A-Za-z]+)[-_](?P<number>{_NUMBER})"),
    "app.1.log": re.compile(rf"(?P<stem>.+)\.(?P<number>{_NUMBER}){_EXTENSION}"),
}
AMBIGUOUS = "app.1.log"  # logrotate's `extension` names files so, but so do programs that number their workers
_TICK = 0.05  # a file system's clock may not show a change that comes sooner than this after another

FileKey = tuple[int, int]  # the device and the inode


@dataclass(frozen=True)
class Rotation:
    """What a rotated file's name says."""

    base: str  # the name that it was written under
    style: str
    number: int | None
    rank: tuple[int, ...]  # the oldest is the lowest; empty for a date that does not start with its year


class File:
    """A regular file as it was a moment ago."""

    def __init__(self, path: str, status: os.stat_result, rotation: Rotation | None = None) -> None:
        self.path, self.status, self.rotation = path, status, rotation
        self.key: FileKey = status.st_dev, status.st_ino
        self.compressed = path.endswith(_COMPRESSED)
        self.stamp = _stamp(status)

    @property
    def modified(self) -> int:
        return self.status.st_mtime_ns

    @property
    def times(self) -> tuple[int, int]:
        """In the order of writing, also for a copy that was given its original's time of modification."""
        return self.status.st_mtime_ns, self.status.st_ctime_ns

    @property
    def number(self) -> int | None:
        return self.rotation.number if self.rotation else None

    @property
    def style(self) -> str | None:
        return self.rotation.style if self.rotation else None


def _stamp(status: os.stat_result) -> object:
    """While this stays the same, so does the file."""
    if abs(time.time() - status.st_ctime) < _TICK:
        return object()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_at(path: str, rotation: Rotation | None = None) -> File | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return File(path, status, rotation) if stat.S_ISREG(status.st_mode) else None


def uncompressed(path: str) -> str:
    return path.rpartition(".")[0] if path.endswith(_COMPRESSED) else path


def rotation_of(path: str) -> Rotation | None:
    folder, name = os.path.split(uncompressed(path))
    for style, pattern in _STYLES.items():
        if found := pattern.fullmatch(name):
            parts = found.groupdict()
            base = os.path.join(folder, parts["stem"] + parts.get("extension", ""))
            if "number" in parts:
                return Rotation(base, style, int(parts["number"]), (-int(parts["number"]),))
            sortable = re.match("(?:19|20)[0-9]{2}[-._]?[01][0-9]|1[0-9]{9}", parts["date"])
            return Rotation(base, style, None, tuple(map(int, re.findall("[0-9]+", parts["date"]))) if sortable else ())
    return None


def oldest_first(files: Iterable[File], *, by_name: bool = True) -> list[File]:
    """Names come before times where they can be compared, since a copy of a folder keeps only the names."""
    files = sorted(files, key=lambda file: file.rotation.rank if file.rotation else ())
    if by_name and len({file.style for file in files}) == 1 and all(f.rotation and f.rotation.rank for f in files):
        return files
    return sorted(files, key=lambda file: file.modified)


class Folders:
    """The names in some folders. A folder is listed again only when it has changed."""

    def __init__(self) -> None:
        self._listed: dict[str, tuple[object, dict[str, dict[str, Rotation | None]]]] = {}
        self._checked: set[str] = set()

    def refresh(self) -> None:
        """Until the next call, each folder is taken to stay as it is when it is first asked about."""
        self._listed = {folder: self._listed[folder] for folder in self._checked}
        self._checked = set()

    def rotated(self, bases: Iterable[str]) -> list[File]:
        """The files that were written under any of these absolute paths, in no order."""
        found: dict[FileKey, File] = {}
        for base in bases:
            names = self._names(os.path.dirname(base)).get(base, {})
            files = [file for path, kind in names.items() if (file := file_at(path, kind))]
            if not any(file.style == AMBIGUOUS and file.number in (0, 1) for file in files):
                files = [file for file in files if file.style != AMBIGUOUS]
            plain = {file.path for file in files if not file.compressed}
            # A compressed file is not complete until the one that it is made from has gone.
            found |= {file.key: file for file in files if not (file.compressed and uncompressed(file.path) in plain)}
        return list(found.values())

    def _names(self, folder: str) -> dict[str, dict[str, Rotation | None]]:
        """By base. `app.log.gz` is under `app.log` too, without a `Rotation`."""
        if folder not in self._checked:
            self._checked.add(folder)
            try:
                stamp = _stamp(os.stat(folder))
                if folder not in self._listed or self._listed[folder][0] != stamp:
                    self._listed[folder] = stamp, _by_base(folder)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                self._listed[folder] = None, {}
        return self._listed[folder][1]


def _by_base(folder: str) -> dict[str, dict[str, Rotation | None]]:
    names: dict[str, dict[str, Rotation | None]] = {}
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if rotation := rotation_of(path):
            names.setdefault(rotation.base, {})[path] = rotation
        if (plain := uncompressed(path)) != path:
            names.setdefault(plain, {})[path] = None
    return names


def with_inode(folder: str, inode: int) -> File | None:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for name in os.listdir(folder):
            with suppress(OSError):
                if (file := file_at(os.path.join(folder, name))) and file.status.st_ino == inode:
                    return file
    return None
