"""A survey of a followed input: where its tracks are, which files are new, and whether any between them are missing."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from itertools import pairwise

from streammerge.connectors.follow.listing import AMBIGUOUS, File, FileKey, oldest_first, rotation_of
from streammerge.connectors.follow.placement import HISTORY, Placement, located
from streammerge.connectors.follow.track import LINGER, Location, Role, Track
from streammerge.connectors.follow.view import Site, View, passing_over
from streammerge.errors import shown
from streammerge.formats.names import FORMATS, from_name
from streammerge.structs import dataclass

_OVERTAKEN = "rotated files that are older than those left may have been removed unread"


@dataclass
class Sightings:
    """About one followed name."""

    tracks: dict[Track, Location | None] = field(default_factory=dict)  # None if nothing holds it
    new: list[Location] = field(default_factory=list)  # to be read, oldest first
    history: list[Location] = field(default_factory=list)
    cut: set[Track] = field(default_factory=set)  # the file that holds them lacks their last lines
    gap: str | None = None  # why lines may be missing between the old tracks and the new
    guesses: list[str] = field(default_factory=list)  # warnings of what the files leave open


class Survey:
    """It blocks, and changes no track. The names whose files moved meanwhile are `unsure`, and have no `findings`.

    A file that no track is in is new if it has a followed name, or was rotated from one after that name's last
    track was. For a name that has no track, it must have been written `since` the input began.
    """

    def __init__(
        self,
        site: Site,
        tracks: Mapping[Track, tuple[Role, Location]],
        watched: set[Track],
        since: int | None,
        format: str | None,
    ) -> None:
        self._began = time.time()
        homes: dict[str, set[str]] = {}
        for _, old in tracks.values():
            homes.setdefault(old.name, set()).add(old.home)
        self._view = view = View(site, homes, {old.file.key for _, old in tracks.values() if old.file})
        self._placed, self._tracks, self._since, self._format = Placement(view, tracks), tracks, since, format
        self._watched = watched
        self._settled: set[FileKey] = set()  # files without a track that have been dealt with
        self.left_out: set[str] = set(site.irregular)  # files that match, and cannot grow
        self.copies: dict[FileKey, tuple[str, str]] = {}  # those that no truncation has followed, and their originals
        self.findings = {name: Sightings() for name in (*view.matched, *homes)}
        self.unsure: set[str] = set()
        self._last: dict[str, Track] = {}
        for track, (role, old) in tracks.items():
            if role != "history":
                self._last[(self._placed.found.get(track) or old).name] = track
        for name in sorted(self.findings, key=len):  # a base before its rotations
            self._look_at(name, self.findings[name])
        for track, (_, old) in tracks.items():
            self.findings[old.name].tracks[track] = self._placed.found.get(track)
        for track in self._placed.cut:
            self.findings[tracks[track][1].name].cut.add(track)
        self.unsure |= {name for name, found in self.findings.items() if not self._stands(name, found)}
        self.findings = {name: found for name, found in self.findings.items() if name not in self.unsure}

    def _stands(self, name: str, found: Sightings) -> bool:
        same = all(now == self._tracks[track][1] for track, now in found.tracks.items())
        return (same and not found.new and not found.history) or not self._view.has_changed(name)

    def _free(self, file: File) -> bool:
        return file.key not in self._settled and self._placed.free(file)

    def _look_at(self, name: str, found: Sightings) -> None:
        view, live = self._view, self._view.matched.get(name)
        if name not in self._last and live and not self._follows(live):
            return
        family = view.family(name)
        if live and self._free(live) and any(self._is_being_copied(live, file) for file in family[-1:]):
            self.unsure.add(name)
            self._settled |= {file.key for file in (live, *family)}
        try:
            later = self._later(name, family, found)
            copies = self._copies_among(later, name, found)
            self._settled |= {file.key for file in later}
            for file in (file for file in later if file not in copies):
                if file.compressed and not view.mark(file):
                    found.gap = f"{file.path} cannot be read"
                else:
                    found.new.append(self._admit(file, name))
            if live and self._free(live):
                self._settled.add(live.key)
                found.new.append(replace(self._admit(live, name), where="name"))
                if not all(view.begins_with(live, copy) for copy in copies):  # it has just been truncated after all
                    self.unsure.add(name)
        except FileNotFoundError:
            self.unsure.add(name)
        for file in (file for file in family if file.rotation and self._free(file)):
            if self._is_copy_of_live(file, name):
                self._settled.add(file.key)
                if live and self._began - file.status.st_mtime >= LINGER and view.begins_with(live, file):
                    self.copies[file.key] = file.path, name
            elif not view.is_followed(file):
                self._remember(file, name, found)

    def _copies_among(self, later: list[File], name: str, found: Sightings) -> list[File]:
        """The newest rotated files may be copies of a new file at `name`, which has not been truncated since.

        That is so if it has not been written since either. Otherwise it may be another file that begins alike.
        """
        live, copies = self._view.matched.get(name), []
        for file in reversed(later) if name in self._last else ():
            if not (live and self._view.begins_with(live, file)):
                break
            if file.compressed or file.times <= live.times:
                found.guesses.append(
                    f"{shown(name, 400)} begins with all of {shown(file.path, 400)}. "
                    "Both are read, so if that is a copy, its lines come twice."
                )
                break
            copies.append(file)
        return copies

    def _is_being_copied(self, live: File, file: File) -> bool:
        """Only time can tell a copy whose original is about to be truncated from a file with the same lines."""
        if abs(self._began - file.status.st_mtime) >= LINGER or not self._free(file):
            return False
        mark = self._view.mark(file)
        return bool(mark and self._view.holds(live, mark))

    def _follows(self, file: File) -> bool:
        """Whether a file that a glob matches has a name to follow."""
        view, draft = self._view, file.path.removesuffix(".tmp")
        if view.site.is_output(file.path) or ((base := view.base_of(file.path)) and view.site.is_output(base)):
            return False
        if draft != file.path and rotation_of(draft):  # the kubelet is compressing into it
            return False
        if file.compressed or FORMATS[self._format or from_name(file.path)[0] or "csv"].binary:
            if file.key not in self._placed.taken and not (base and self._since):
                self.left_out.add(file.path)
            return False
        return file.key not in self._settled

    def _later(self, name: str, family: Sequence[File], found: Sightings) -> list[File]:
        """The files that have had `name` since its last track did, and have lost it again."""
        placed, live = self._placed, self._view.matched.get(name)
        if live and (owner := placed.taken.get(live.key)) and placed.found[owner].name == name:
            return []
        if not (last := self._last.get(name)):
            return self._written_since(self._since, family)
        old, now = self._tracks[last][1], placed.found.get(last)
        keys, anchor = [file.key for file in family], now and now.file
        if anchor and anchor.key in keys:
            return self._after(keys.index(anchor.key), family, last, found)
        # A file whose compression we do not read may be the track's own.
        later = [f for f in self._written_since(old.modified, family) if self._view.mark(f) or not _is_of(f, now)]
        if later and old.where != "nowhere" and not _outlived(now, later):
            found.gap = _OVERTAKEN
        return later

    def _written_since(self, then: int | None, family: Sequence[File]) -> list[File]:
        return [f for f in family if then is not None and f.rotation and f.modified >= then and self._free(f)]

    def _after(self, index: int, family: Sequence[File], last: Track, found: Sightings) -> list[File]:
        placed, old, anchor = self._placed, self._tracks[last][1], family[index]

        def is_newer(file: File) -> bool:
            return old.modified is not None and file.modified > old.modified and self._has_lines(file)

        for file in family[index + 1 :] if old.where == "name" else ():
            # It is new, and only has the same lines as an older one that has been removed.
            other = placed.taken.get(file.key)
            if other and other in placed.found and self._tracks[other][0] != "open" and self._is_twin(other, file):
                placed.release(other)
        if not index and self._may_be_any_file(last):
            if self._has_been_overtaken(last, anchor):
                found.gap = _OVERTAKEN
            else:
                found.guesses.append(
                    f"{shown(old.name, 400)} was empty when it was last read, and has been rotated since. "
                    f"If a rotated file older than {shown(anchor.path, 400)} has been removed, its lines are lost."
                )
        before, after = (
            [file for file in part if file.style != AMBIGUOUS or anchor.style == AMBIGUOUS]
            for part in (family[:index], family[index + 1 :])
        )
        later = [file for file in (*filter(is_newer, before), *after) if self._free(file)]
        if later != after:  # numbers may count up instead of down, but dates can be trusted
            return oldest_first(later, by_name=anchor.number is None)
        numbers = [file.number for file in (anchor, *later) if file.style == anchor.style and file.number is not None]
        if old.where == "name" and (later or last not in self._watched):  # else we saw what number it was given
            for older, newer in pairwise([*numbers, 0]):
                if older - newer > 1:
                    found.gap = f"its rotated file number {older - 1} is missing"
        return later

    def _has_lines(self, file: File) -> bool:
        return self._free(file) and bool((mark := self._view.mark(file)) and mark.size)

    def _may_be_any_file(self, track: Track) -> bool:
        """An empty track was taken to be in the oldest new file. With no older one left, that is only a guess."""
        old, now = self._tracks[track][1], self._placed.found[track]
        return not (old.mark.size or old.where != "name" or track in self._watched or old.is_in_file_of(now))

    def _has_been_overtaken(self, track: Track, oldest: File) -> bool:
        """Whether a file has gone that would be there if `oldest` were the track's: an earlier one, or its own."""
        old, found = self._tracks[track][1], self._placed.found
        if any(other not in found for other, (_, at) in self._tracks.items() if at.name == old.name):
            return True
        if oldest.compressed:
            return False
        # Only copytruncate puts lines in another plain file, and it leaves the first where it was.
        if live := self._view.matched.get(old.name):
            with passing_over(), self._view.opened(live) as contents:
                return not old.is_in_file_of(located(contents, old.name, old.mark))
        return True

    def _is_twin(self, track: Track, file: File) -> bool:
        old, now = self._tracks[track][1], self._placed.found[track]
        return file.modified != old.modified and not old.is_in_file_of(now)

    def _is_copy_of_live(self, file: File, name: str) -> bool:
        """Whether it is a copy that has been made, or is being made, before a truncation that is still to come."""
        view, live = self._view, self._view.matched.get(name)
        if not (live and (owner := self._placed.taken.get(live.key))):
            return False
        mark = view.mark(file)
        return not (mark and not view.holds(live, mark) and view.holds(live, self._placed.found[owner].mark))

    def _admit(self, file: File, name: str) -> Location:
        contents = self._view.keep_open(file)
        mark = (file.compressed and self._view.mark(file)) or contents.mark()
        return replace(located(contents, name, mark), home=os.path.realpath(name), contents=contents)

    def _remember(self, file: File, name: str, found: Sightings) -> None:
        with passing_over(), self._view.opened(file) as contents:
            found.history.append(replace(located(contents, name, contents.mark(HISTORY)), home=os.path.realpath(name)))
            self._settled.add(file.key)


def _is_of(file: File, track: Location | None) -> bool:
    return bool(track and file.modified == track.modified)


def _outlived(track: Location | None, later: Sequence[File]) -> bool:
    """Whether a removed file that is still open went after the last rotation. Then no newer one has gone."""
    return bool(track and track.contents and track.contents.status().st_ctime_ns > later[-1].modified)
