"""The tracks of a followed path or glob, kept up to date by one survey after another.

Surveys go on while the readers are held back, and each open track has a descriptor. So a running job loses nothing
to a file's removal. A reader goes no further than a survey has marked, and so never takes the lines that follow a
truncation for those that came before it.
"""

import asyncio
import logging
import os
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.file_bytes import is_glob
from streammerge.connectors.files.settings import FileInput, name_in
from streammerge.connectors.follow.arrivals import Arrivals
from streammerge.connectors.follow.listing import FileKey
from streammerge.connectors.follow.survey import Sightings, Survey
from streammerge.connectors.follow.track import LINGER, Location, Track
from streammerge.connectors.follow.view import Site
from streammerge.errors import ResourceError, shown, system_error
from streammerge.messages import say
from streammerge.options.values import locate_path
from streammerge.runtime.environment import Environment
from streammerge.runtime.threads import in_thread

log = logging.getLogger("streammerge")

_WATCHING = 1.0  # the most seconds between two looks at a file that counts as being watched
_RESCAN = 0.5  # seconds between searches for new matches of a glob
_BRISK, _LAZY = 0.02, 0.25  # seconds between surveys, just after a change and after a while without


class Tracker:
    def __init__(self, env: Environment, spec: InputSpec, path: str) -> None:
        self._tracks: list[Track] = []  # those of one name are in the order in which they were written
        self._env, self._spec, self._now = env, spec, asyncio.get_running_loop().time
        unit = len("\n\n".encode(spec.options.encoding)) - len("\n".encode(spec.options.encoding))
        self._site = Site(path, is_glob(path), unit, env.places.output_at)
        self._folders = {"name": spec.folder, "home": os.path.realpath(spec.folder)}  # saved paths are within these
        self._inputs = 0  # how many have been numbered
        self._since: int | None = None  # when the input began, in nanoseconds
        self._doubts: dict[str, float] = {}  # since when something has been missing, by name
        self._open: dict[int, list[Track]] = {}  # by input, as of the last survey
        self._left_out: set[str] = set()
        self._copies: set[FileKey] = set()  # that have been warned of
        self._surveyed = asyncio.Event()
        self._began = self._changed_at = self._searched_at = self._now()
        self._cost = 0.0  # of the last survey, in seconds of work
        state = env.folder if self._site.is_glob else None
        self._arrivals = Arrivals(state, env.disk, spec, self._path_as_given) if state else None
        env.run.cleanup.callback(self._close_unused, everything=True)

    async def settle(self) -> None:
        """Find every track, or say which is lost, before anything is read."""
        while not await self._survey() or self._doubts:
            await asyncio.sleep(_BRISK)
        self._since = self._since or time.time_ns()
        gone = await in_thread(partial(self._arrivals.gone, self._tracks)) if self._arrivals else {}
        for name, is_bad in gone.items():
            if is_bad:  # so to take it away was a remedy
                log.warning("%s has gone since the job failed on it, and its records are left out.", shown(name, 400))
            else:
                self._report(name, "it came after the job's last checkpoint, and has gone")

    async def watch(self) -> None:
        if arrivals := self._arrivals:
            self._env.run.cleanup.callback(lambda: arrivals.note_failure(self._env.run.failure))
        while True:
            quiet = self._now() - self._changed_at
            await asyncio.sleep(min(max(quiet / 8, _BRISK, 8 * self._cost), _LAZY))
            await self._survey(self._arrivals)

    async def committed(self, saved: Mapping[str, Any]) -> None:
        if self._arrivals:
            self._arrivals.known = saved["inputs"]

    async def next_survey(self) -> None:
        await self._surveyed.wait()

    def open_tracks(self, input: int) -> list[Track]:
        return [track for track in self._open.get(input, ()) if track.role == "open"]

    def inputs(self) -> list[int]:
        """The numbers of those that have something to follow."""
        return [input for input in self._open if self.open_tracks(input)]

    def is_over(self, track: Track) -> bool:
        """Whether no more is to be expected of an input's first open track, which has been read to its end."""
        at, quiet = track.location, self._now() - track.changed_at
        if track.gone or at.name in self._doubts:
            return track.gone
        if not any(later.location.mark.size for later in self.open_tracks(track.input)[1:]):
            return self._site.is_glob and at.where != "name" and quiet >= 5 * LINGER
        # A rename counts as a change, so a file that was rotated long ago is not waited for.
        unchanged = time.time() - at.file.status.st_ctime if at.file else 0
        return max(quiet, unchanged) >= LINGER or bool(at.contents and at.contents.file.compressed)

    def finish(self, track: Track) -> None:
        track.role, track.pending = "finished", 0
        if track.gone:
            self._tracks.remove(track)

    async def _survey(self, arrivals: Arrivals | None = None) -> bool:
        """False if it must be repeated for some name. New files are noted in `arrivals` before anyone hears of them."""

        def survey() -> Survey:
            before = time.thread_time()
            result = Survey(self._site, tracks, watched, self._since, self._spec.options.format)
            self._cost = time.thread_time() - before
            return result

        self._began = self._now()
        tracks = {track: (track.role, track.location) for track in self._tracks if not track.gone}
        watched = {track for track in tracks if self._was_watched(track, self._began)}
        if self._began - self._searched_at >= _RESCAN:
            self._site.search_is_due, self._searched_at = True, self._began
        try:
            result = await in_thread(survey)  # not on the workers, where it might wait behind a long sort
        except OSError as error:
            raise system_error(f"follow {error.filename or self._site.path}", error) from error
        doubts, self._doubts = self._doubts, {name: at for name, at in self._doubts.items() if name in result.unsure}
        for name, found in result.findings.items():
            self._apply(name, found, doubts.get(name, self._now()))
        self._warn_of_unread(result)
        self._open = {}
        for track in self._tracks:
            if track.role == "open":
                self._open.setdefault(track.input, []).append(track)
        self._close_unused()
        if arrivals:
            await arrivals.note(self._tracks)
        self._surveyed.set()
        self._surveyed = asyncio.Event()
        return self._since is not None or not result.unsure

    def _warn_of_unread(self, result: Survey) -> None:
        for path in sorted(result.left_out - self._left_out):
            log.warning("%s cannot be followed, and is left out.", shown(path, 400))
        for copy, name in sorted(paths for key, paths in result.copies.items() if key not in self._copies):
            log.warning(
                "%s begins with all of %s, which is taken for a copy of it. If it is not, those lines are read "
                "once instead of twice.",
                shown(name, 400),
                shown(copy, 400),
            )
        self._left_out, self._copies = result.left_out, set(result.copies)

    def _apply(self, name: str, found: Sightings, doubted: float) -> None:
        """What is missing must stay so for a while, since a rotation takes several steps."""
        missing = [
            track for track, at in found.tracks.items() if track.role == "open" and (not at or track in found.cut)
        ]
        loss = next(filter(None, (self._loss(track, found, doubted) for track in missing)), found.gap)
        if (loss or missing) and self._now() - doubted < (LINGER if loss else LINGER / 4):
            self._doubts[name] = doubted
            for track, at in found.tracks.items():  # what only a descriptor holds must be saved before the job stops
                if at and not at.file:
                    track.location = replace(at, where=track.location.where)
                    self._env.checkpoint_wanted.set()
            return
        if loss:
            self._report(name, loss)
        for guess in found.guesses:
            log.warning("%s", guess)
        in_place = any(track.location.is_in_file_of(found.new[-1]) for track in found.tracks if found.new)
        for track, at in found.tracks.items():
            if at:
                self._move(track, at)
            elif track in missing:
                if not loss and track.location.where == "name":
                    then = "was truncated; reading it from its start" if found.new else "is gone; it had been read"
                    log.warning("%s %s.", shown(name, 400), then)
                track.gone, track.location = True, replace(track.location, where="nowhere", file=None, contents=None)
            elif track.seen_at is None:
                track.seen_at = self._began
            elif self._began - track.seen_at >= LINGER:  # not at once, since a listing can miss a file on the move
                self._tracks.remove(track)
        self._tracks += [Track(0, "history", at, seen_at=self._began) for at in found.history]
        if found.new:
            before = [track for track in found.tracks if track.role == "open" and track.location.name == name]
            input, self._changed_at = before[-1].input if before else self._new_input(), self._now()
            for at in found.new:
                self._tracks.append(track := Track(input, "open", at, continues=in_place))
                track.seen_at = track.changed_at = self._began

    def _loss(self, track: Track, found: Sightings, doubted: float) -> str | None:
        """The reason to think that a missing track had lines that were not read, if there is one."""
        if self._was_watched(track, doubted) and (track.kept_up or not track.behind):
            return None
        if track.behind:
            return "it was truncated or removed before its last lines were read"
        if found.new and track.location.where == "name":
            return "it was truncated or replaced while the job was not reading it"
        if not (self._site.is_glob or os.path.isdir(os.path.dirname(self._site.path) or ".")):
            return "its folder is gone"
        return None

    def _was_watched(self, track: Track, until: float) -> bool:
        return track.seen_at is not None and until - track.seen_at <= _WATCHING + 2 * self._cost

    def _report(self, name: str, reason: str) -> None:
        problem = f"{shown(name, 400)} may have lost lines that no rotated file holds: {reason}."
        if self._spec.options_of(input := name_in(self._spec.folder, name)).lost != "skip":
            remedy = say(
                "Put the file that has them back in its folder, or go on without them with {--lost:skip}.", about=input
            )
            raise ResourceError(problem, remedy)
        log.warning("%s Going on, and skipping them.", problem)

    def _move(self, track: Track, at: Location) -> None:
        old = track.location
        track.kept_up, track.location, track.seen_at = not track.behind, at, self._began
        if (at.mark.size, at.where == "name") != (old.mark.size, old.where == "name") or not track.changed_at:
            self._changed_at = track.changed_at = self._now()
        if track.role == "finished" and track.behind:  # its writer has come back to it
            track.role, track.input = "open", self._new_input()

    def _new_input(self) -> int:
        self._inputs += 1
        return self._inputs - 1 if self._site.is_glob else 0

    def _close_unused(self, *, everything: bool = False) -> None:
        for track in self._tracks:
            if track.role != "open" and track.location.contents:
                track.location = replace(track.location, contents=None)
        used = set() if everything else {track.location.contents for track in self._tracks}
        for contents in self._site.open - used:
            contents.close()
            self._site.open.remove(contents)

    def snapshot(self) -> dict[str, Any]:
        tracks = [track.snapshot() for track in self._tracks]
        for at in (track["location"] for track in tracks):
            at |= {key: name_in(folder, at[key]) for key, folder in self._folders.items()}
        return {"tracks": tracks, "inputs": self._inputs, "since": self._since, "path": self._path_as_given}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._inputs, self._since = saved["inputs"], saved["since"]
        if self._arrivals:
            self._arrivals.known = self._inputs
        is_respelt = saved.get("path", self._path_as_given) != self._path_as_given
        for track in map(Track.restored, saved["tracks"]):
            paths = {key: os.path.join(folder, getattr(track.location, key)) for key, folder in self._folders.items()}
            name = self._respelt(paths["name"]) if is_respelt else paths["name"]
            track.location = replace(track.location, name=name, home=paths["home"])
            self._tracks.append(track)

    @property
    def _path_as_given(self) -> str:
        return cast(FileInput, self._spec.settings).path

    def _respelt(self, name: str) -> str:
        """As the path gives it now. That may have been changed to another for the same place, such as ./a.log."""
        before_wildcards = re.split(r"[*?\[]", self._path_as_given)[0] if self._site.is_glob else self._path_as_given
        folder = locate_path(os.path.dirname(before_wildcards), self._spec.folder)
        return os.path.join(folder, os.path.relpath(name, folder or "."))
