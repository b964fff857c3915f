"""One look at the files of a followed input: what is there, and what each file holds."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from streammerge.connectors.files.file_bytes import matches
from streammerge.connectors.follow.contents import Contents, Mark, Unreadable
from streammerge.connectors.follow.listing import File, FileKey, Folders, file_at, oldest_first, rotation_of


class Site:
    """Where an input's files are, and what is worth keeping from one look to the next."""

    def __init__(self, path: str, is_glob: bool, unit: int, is_output: Callable[[str], object]) -> None:
        self.path, self.is_glob, self.unit, self.is_output = path, is_glob, unit, is_output
        self.folders = Folders()
        self.marks: dict[object, Mark] = {}  # by stamp
        self.open: set[Contents] = set()
        self.irregular: set[str] = set()  # matches such as pipes
        self.search_is_due = True
        self._matched: dict[str, FileKey] = {}

    def matched(self, names: Iterable[str]) -> dict[str, File]:
        """`names` have matched before. The search is made again when it is due, and when a file has moved."""
        found = _files({*self._matched, *names} if self.is_glob else [self.path])
        if self.is_glob and (self.search_is_due or self._matched != _keys(found)):
            found = _files(paths := matches(self.path))
            self.irregular = {path for path in paths if path not in found and _is_irregular(path)}
            self._matched, self.search_is_due = _keys(found), False
        return {path: found[path] for path in self._matched} if self.is_glob else found


def _files(paths: Iterable[str]) -> dict[str, File]:
    return {path: file for path in paths if (file := file_at(path))}


def _by_inode(files: Iterable[File]) -> dict[int, list[File]]:
    index: dict[int, list[File]] = {}
    for file in files:
        index.setdefault(file.status.st_ino, []).append(file)
    return index


def _keys(files: Mapping[str, File]) -> dict[str, FileKey]:
    return {path: file.key for path, file in files.items()}


class View:
    """Every method blocks. Files move while it looks, so what follows from it counts only if `has_changed` is false."""

    def __init__(self, site: Site, homes: Mapping[str, set[str]], known: set[FileKey]) -> None:
        """`homes` has the real paths that each name has led to, and `known` the files that the last look found."""
        site.folders.refresh()
        self.site, self._homes, self._known = site, homes, known
        self.matched = site.matched(homes)
        self.by_inode = _by_inode(self.matched.values())
        self._families: dict[str, list[File]] = {}
        self._indexes: dict[str, dict[int, list[File]]] = {}
        self._changed: dict[str, bool] = {}
        self._marks, site.marks = site.marks, {}

    def family(self, name: str) -> list[File]:
        """The files that were once at `name`, going by their own names, oldest first."""
        if name not in self._families:
            self._families[name] = self._family(name, self.matched.get(name))
        return self._families[name]

    def _family(self, name: str, live: File | None) -> list[File]:
        homes = self._homes.get(name, set())
        if not (live and live.key in self._known):
            homes = homes | {os.path.realpath(name)}
        former = filter(None, map(file_at, homes - {(path := os.path.abspath(name))}))  # a link led there once
        files = {file.key: file for file in (*former, *self.site.folders.rotated(homes | {path}))}
        return oldest_first(file for file in files.values() if not (live and file.key == live.key))

    def base_of(self, name: str) -> str | None:
        """The followed name that this one is a rotation of."""
        rotation = rotation_of(name)
        return rotation.base if rotation and (rotation.base in self.matched or rotation.base in self._homes) else None

    def in_family(self, name: str, inode: int) -> list[File]:
        if name not in self._indexes:
            self._indexes[name] = _by_inode(self.family(name))
        return self._indexes[name].get(inode, [])

    def matches(self, file: File) -> list[str]:
        """The followed names that it has."""
        return [each.path for each in self.by_inode.get(file.status.st_ino, ()) if each.key == file.key]

    def is_followed(self, file: File) -> bool:
        """Whether it has a followed name, and can be read under that."""
        return not file.compressed and bool(self.matches(file))

    def has_changed(self, name: str) -> bool:
        """Whether a file has come, gone or moved among those of `name` since they were listed."""
        if name not in self._changed:
            before = self.matched.get(name), *self.family(name)
            if not self._changed:
                self.site.folders.refresh()
            live = file_at(name)
            now = live, *self._family(name, live)
            places = ({file and (file.path, file.key) for file in files} for files in (before, now))
            self._changed[name] = next(places) != next(places)
        return self._changed[name] or bool((base := self.base_of(name)) and self.has_changed(base))

    @contextmanager
    def opened(self, file: File) -> Iterator[Contents]:
        with closing(Contents(file, self.site.unit)) as contents:
            yield contents

    def keep_open(self, file: File) -> Contents:
        self.site.open.add(contents := Contents(file, self.site.unit))
        return contents

    def holds(self, file: File, mark: Mark) -> bool:
        with passing_over(), self.opened(file) as contents:
            return contents.holds(mark)
        return False

    def begins_with(self, file: File, other: File) -> bool:
        """Whether `other` has lines, and `file` begins with all of them."""
        mark = self.mark(other)
        return bool(mark and mark.size and self.holds(file, mark))

    def mark(self, file: File) -> Mark | None:
        """Of all that it holds; None if it cannot be read."""
        if not (mark := self._marks.get(file.stamp)):
            with passing_over(), self.opened(file) as contents:
                mark = contents.mark()
        if mark:
            self._marks[file.stamp] = self.site.marks[file.stamp] = mark
        return mark


def passing_over() -> suppress:
    """For a file that is only being compared. If its lines are needed, they will be missed."""
    return suppress(FileNotFoundError, PermissionError, Unreadable)


def _is_irregular(path: str) -> bool:
    """By one look, since a rotation may take a file away and put another in its place between two."""
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False
