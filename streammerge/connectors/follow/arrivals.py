"""The files that have come to match a glob since the last checkpoint.

A restart undoes what was read of them, so it must find them again. They are noted in a file of their own, since no
checkpoint is taken while an output is down.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.settings import name_in
from streammerge.connectors.follow.contents import Mark
from streammerge.connectors.follow.track import Track
from streammerge.runtime.disk import Disk, DiskFull, attempt
from streammerge.runtime.threads import in_thread

_TELLING = 1 << 16  # bytes, past which a file that grows is told from others without a further note


class Arrivals:
    def __init__(self, state: str, disk: Disk, spec: InputSpec, pattern: str) -> None:
        digest = hashlib.sha256(repr((spec.name, pattern)).encode()).hexdigest()
        self._path, self._disk, self._folder = Path(state) / f"arrivals-{digest[:16]}", disk, spec.folder
        self._noted: dict[Track, tuple[str, Mark]] | None = None  # each with its name
        self.known = 0  # the inputs below this number are in the last checkpoint

    def gone(self, tracks: Iterable[Track]) -> dict[str, bool]:
        """Of those that the last run noted, each with whether that failed on it. This blocks."""
        new = {track.location.name: track.location.contents for track in tracks if track.input >= self.known}

        def is_there(path: str, mark: Mark) -> bool:
            """It may have grown, or have another name by now."""
            return any(contents and contents.holds(mark) for contents in chain([new.get(path)], new.values()))

        with attempt(f"read {self._path}"):
            noted = json.loads(self._path.read_bytes()) if self._path.exists() else []
            return {
                path: is_bad
                for input, name, size, checksum, is_bad in noted
                if input >= self.known and not is_there(path := os.path.join(self._folder, name), Mark(size, checksum))
            }

    async def note(self, tracks: Iterable[Track]) -> None:
        noted = {track: each for track, each in (self._noted or {}).items() if track.input >= self.known}
        for track in tracks:
            is_new = track.input >= self.known and track.role == "open" and track.location.mark.size
            if is_new and not (track in noted and noted[track][1].size > _TELLING):
                noted[track] = name_in(self._folder, track.location.name), track.location.mark
        if noted != self._noted:
            await in_thread(partial(self._write, noted))

    def note_failure(self, failure: BaseException | None) -> None:
        if failure and self._noted:
            self._write(self._noted, str(failure))

    def _write(self, noted: dict[Track, tuple[str, Mark]], failure: str = "") -> None:
        def is_named(name: str) -> bool:
            return bool(failure and re.search(rf"(?:^|[\s'\"]){re.escape(name)}[\s'\":,]", failure))

        with suppress(DiskFull):
            if noted:
                entries = [
                    [t.input, name, mark.size, mark.checksum, is_named(name)] for t, (name, mark) in noted.items()
                ]
                self._disk.write_whole(self._path, json.dumps(entries).encode())
            else:
                self._disk.unlink(self._path)
            self._noted = noted
