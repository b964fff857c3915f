"""The files that have come to match a glob since the last checkpoint.

A restart undoes what was read of them, so it must find them again. They are noted in a file of their own, since no
checkpoint is taken while an output is down.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.settings import name_in
from streammerge.connectors.follow.track import Track
from streammerge.runtime.disk import Disk, DiskFull, attempt
from streammerge.runtime.threads import in_thread


class Arrivals:
    def __init__(self, state: str, disk: Disk, spec: InputSpec, pattern: str) -> None:
        digest = hashlib.sha256(repr((spec.name, pattern)).encode()).hexdigest()
        self._path, self._disk, self._folder = Path(state) / f"arrivals-{digest[:16]}", disk, spec.folder
        self._noted: dict[int, tuple[str, str]] | None = None  # by input, its name and its file
        self.known = 0  # the inputs below this number are in the last checkpoint

    def gone(self, tracks: Iterable[Track]) -> list[str]:
        """Of those that the last run noted."""
        with attempt(f"read {self._path}"):
            noted = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        files = set(map(_file_of, tracks))
        names = (name for input, (name, file) in noted.items() if int(input) >= self.known and file not in files)
        return [path for name in names if not os.path.exists(path := os.path.join(self._folder, name))]

    async def note(self, tracks: Iterable[Track]) -> None:
        noted = {input: each for input, each in (self._noted or {}).items() if input >= self.known}
        for track in tracks:
            if track.input >= self.known and track.role == "open" and track.location.mark.size:
                noted[track.input] = name_in(self._folder, track.location.name), _file_of(track)
        if noted != self._noted:
            with suppress(DiskFull):
                write = partial(self._disk.write_whole, self._path, json.dumps(noted).encode())
                await in_thread(write if noted else self.forget)
                self._noted = noted

    def forget(self) -> None:
        self._disk.unlink(self._path)


def _file_of(track: Track) -> str:
    return f"{track.location.inode} {track.location.generation.hex()}"
