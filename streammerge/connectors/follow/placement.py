"""Finding the file that holds each track now.

A file holds a track if it has the bytes of the track's mark. That is always checked, but it is not enough, since two
files may begin alike. So a track's file is, of those that hold it and are not another track's:

1. the one that it was in before, under any name;
2. else the oldest that is named as a rotation of it;
3. else the one that has taken its name, as when rsync replaces a file or the folder is a copy.

The file at the followed name may have been emptied and filled again since, with the same beginning. So it gives way
to a newer rotated file that holds the track, unless it still begins with that file and with each one after it.

History never has a file that is followed under its own name.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace

from streammerge.connectors.follow.contents import Contents, Mark
from streammerge.connectors.follow.listing import File, FileKey, with_inode
from streammerge.connectors.follow.track import Location, Role, Track, Where
from streammerge.connectors.follow.view import View, passing_over

HISTORY = 64 << 10  # the bytes that are marked of a file that is never read
_LARGE = 1 << 20


class Placement:
    """`found` has a new location for each track that a file or a descriptor still holds."""

    def __init__(self, view: View, tracks: Mapping[Track, tuple[Role, Location]]) -> None:
        self.view, self.tracks = view, tracks
        self.found: dict[Track, Location] = {}
        self.taken: dict[FileKey, Track] = {}
        self.cut: set[Track] = set()  # found only in a copy that was made before its last lines were written
        for track in sorted(tracks, key=lambda track: tracks[track][0] != "open"):
            self._in_its_own_file(track)
        # The longest mark chooses first, since a file that holds it may hold a shorter one as well.
        for track in sorted((track for track in tracks if track not in self.found), key=self._precedence):
            self._in_another_file(track)
        for track, location in list(self.found.items()):
            if location.where == "name" and location.modified != tracks[track][1].modified:
                self._in_a_newer_copy(track)

    def free(self, file: File) -> bool:
        return file.key not in self.taken and not self.view.site.is_output(file.path)

    def release(self, track: Track) -> None:
        if file := self.found.pop(track).file:
            del self.taken[file.key]

    def _precedence(self, track: Track) -> tuple[int, bool]:
        role, old = self.tracks[track]
        return -old.mark.size, role != "open"

    def _names(self, old: Location) -> Iterator[str]:
        """Whose rotated files may hold it. A glob may have first met it in app.log.1, which goes with app.log."""
        yield old.name
        yield from filter(None, [self.view.base_of(old.name)])

    def _in_its_own_file(self, track: Track) -> None:
        old, view = self.tracks[track][1], self.view

        def files() -> Iterator[File]:
            yield from filter(None, [view.matched.get(old.name)])
            for name in self._names(old):
                yield from view.in_family(name, old.inode)
            # A device may get another number when it is mounted again, so a saved one counts only for other folders.
            for file in view.by_inode.get(old.inode, ()):
                if old.device in (None, file.status.st_dev) or os.path.dirname(file.path) == os.path.dirname(old.name):
                    yield file

        for file in files():
            is_elsewhere = old.file is not None and file.status.st_dev != old.device
            if file.status.st_ino != old.inode or is_elsewhere or file.key in self.taken:
                continue
            if self._take(track, file, old.mark, same=True):
                return

    def _in_another_file(self, track: Track) -> None:
        (role, old), view = self.tracks[track], self.view
        own = self._unlisted(old) if role == "open" else None
        mark = own.mark if own else old.mark
        files = [
            file for name in self._names(old) for file in view.family(name) if file.rotation or _is_as_new(file, old)
        ]
        if old.where == "name" and (live := view.matched.get(old.name)):
            files.append(live)
        # Every file holds an empty mark, so that can only show where a file has gone that is nowhere else.
        if mark.size or (role == "open" and not (own and own.contents and own.contents.status().st_nlink)):
            for file in filter(self.free, files):
                if own and file.compressed:
                    if self._is_compressed_from(file, own):
                        return self._beside(track, own, file)
                elif self._take(track, file, mark, same=False):
                    return None
        for file in filter(self.free, files if role != "history" else ()):
            if short := self._shorter_copy(file, own or old):
                if own:
                    return self._beside(track, own, file)
                if self._take(track, file, short, same=False):
                    return self.cut.add(track)
        if own:
            self.found[track] = own
        return None

    def _beside(self, track: Track, own: Location, copy: File) -> None:
        """The descriptor is still read, since the writer may not have let go of it. The copy is not a new file."""
        self.found[track], self.taken[copy.key] = replace(own, where="aside", file=copy), track

    def _is_compressed_from(self, file: File, own: Location) -> bool:
        with passing_over(), self.view.opened(file) as contents:
            return _is_evidently(contents, own) or self.view.mark(file) == own.mark
        return False

    def _unlisted(self, old: Location) -> Location | None:
        """Its own file, if that has been removed while it was open, or has a name that is not followed."""
        with passing_over():
            contents = old.contents
            if not contents and (file := with_inode(os.path.dirname(old.home), old.inode)) and self.free(file):
                contents = self.view.keep_open(file)
            if contents and contents.file.compressed:
                return replace(old, where="nowhere", file=None) if old.contents else None
            if contents and _is_same(contents, old) and (mark := _grown(contents, old.mark)):
                modified = contents.status().st_mtime_ns
                return replace(old, where="nowhere", mark=mark, modified=modified, file=None, contents=contents)
        return None

    def _shorter_copy(self, file: File, track: Location) -> Mark | None:
        if not (track.mark.head and file.rotation) or track.modified is None or file.modified > track.modified:
            return None
        mark = self.view.mark(file)
        return mark if mark and 0 < mark.size < track.mark.size and mark.begins_as(track.mark) else None

    def _in_a_newer_copy(self, track: Track) -> None:
        old, now, view = self.tracks[track][1], self.found[track], self.view
        assert now.file
        family = view.family(old.name) if old.modified is not None else ()
        newer = [file for file in family if file.rotation and file.modified >= (old.modified or 0) and self.free(file)]
        # While the followed file still has all of them, the copies are only that.
        last_to_differ = {
            file.style: index
            for index, file in enumerate(newer)
            if (mark := view.mark(file)) and not view.holds(now.file, mark)
        }
        for index, file in enumerate(newer):
            if index <= last_to_differ.get(file.style, -1) and view.mark(file) and view.holds(file, old.mark):
                self.release(track)
                self._take(track, file, old.mark, same=False)
                return

    def _take(self, track: Track, file: File, mark: Mark, *, same: bool) -> bool:
        """Place the track in this file, if that holds `mark`. With `same`, it must be the file that had it before."""
        role, old = self.tracks[track]
        if role == "history" and self.view.is_followed(file):  # it was listed before the glob's search found it
            return False
        name, where = self._naming(old, file, role)
        kept = old.contents if same else None
        is_unchanged = same and old.file and old.file.stamp == file.stamp and (kept or role != "open")
        if is_unchanged and (name, where) == (old.name, old.where):
            self.found[track], self.taken[file.key] = old, track
            return True
        with passing_over():
            with nullcontext(kept) if kept and not file.compressed else self.view.opened(file) as contents:
                if (same and not _is_same(contents, old)) or not (grown := _verified(contents, mark, role, old)):
                    return False
                new = located(contents, name, grown)
            kept = (kept or self.view.keep_open(file)) if role == "open" else None
            home = old.home if name == old.name and (same or where != "name") else os.path.realpath(name)
            self.found[track] = replace(new, name=name, home=home, where=where, file=file, contents=kept)
            self.taken[file.key] = track
            return True
        return False

    def _naming(self, old: Location, file: File, role: Role) -> tuple[str, Where]:
        """A file that is renamed within a glob is followed under its new name, unless it has been rotated."""
        names = self.view.matches(file)
        if old.name in names:
            return old.name, "name"
        is_rotated = old.where == "aside" or file.compressed or self.view.in_family(old.name, file.key[1])
        return (names[0], "name") if names and not is_rotated else (old.name, "aside")


def located(contents: Contents, name: str, mark: Mark) -> Location:
    status = contents.status()
    inode, device = status.st_ino, status.st_dev
    return Location(name, name, "aside", mark, status.st_mtime_ns, inode, device, contents.generation(), contents.file)


def _is_same(contents: Contents, old: Location) -> bool:
    return not old.generation or contents.generation() in (old.generation, b"")


def _verified(contents: Contents, mark: Mark, role: Role, old: Location) -> Mark | None:
    """The track's mark from now on, if this file holds it."""
    if role == "history":
        return mark if contents.mark(HISTORY) == mark else None
    return mark if mark == old.mark and _is_evidently(contents, old) else _grown(contents, mark)


def _is_evidently(contents: Contents, track: Location) -> bool:
    """Compression keeps a file's time. That and its start spare us from expanding a large one at each rotation."""
    file, mark = contents.file, track.mark
    is_large = file.compressed and mark.size > _LARGE
    return is_large and file.modified == track.modified and contents.read(0, len(mark.head)) == mark.head


def _is_as_new(file: File, track: Location) -> bool:
    return file.modified > (track.modified or 0) - 10**9  # some compressors keep only whole seconds


def _grown(contents: Contents, mark: Mark) -> Mark | None:
    if not contents.holds(mark):
        return None
    grown = contents.mark()
    # Unless the old mark still holds, the new one may be of what was written after a truncation.
    return grown if contents.file.compressed or (grown.size >= mark.size and contents.holds(mark)) else None
