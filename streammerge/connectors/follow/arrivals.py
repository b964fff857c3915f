"""The files that have come to match a glob since the last checkpoint.

A restart undoes what was read of them, so it must find them again. They are noted in a file of their own, since no
checkpoint is taken while an output is down.
"""

import hashlib
import json
import os
from bisect import bisect_left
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
        self._noted: dict[Track, tuple[str, str]] | None = None  # each one's name, and its first bytes in hex
        self.known = 0  # the inputs below this number are in the last checkpoint

    def gone(self, tracks: Iterable[Track]) -> dict[str, bool]:
        """Of those that the last run noted, each with whether that failed on it. One may have another name by now."""
        with attempt(f"read {self._path}"):
            noted = json.loads(self._path.read_bytes()) if self._path.exists() else []
        heads = sorted(track.location.mark.head.hex() for track in tracks)

        def is_there(head: str) -> bool:
            return (at := bisect_left(heads, head)) < len(heads) and heads[at].startswith(head)

        return {
            os.path.join(self._folder, name): is_bad
            for input, name, head, is_bad in noted
            if input >= self.known and not is_there(head)
        }

    async def note(self, tracks: Iterable[Track]) -> None:
        noted = {track: each for track, each in (self._noted or {}).items() if track.input >= self.known}
        for track in tracks:
            if track.input >= self.known and track.role == "open" and (at := track.location).mark.size:
                noted[track] = name_in(self._folder, at.name), at.mark.head.hex()
        if noted != self._noted:
            await in_thread(partial(self._write, noted))

    def note_failure(self, failure: BaseException | None) -> None:
        if failure and self._noted:
            self._write(self._noted, str(failure))

    def _write(self, noted: dict[Track, tuple[str, str]], failure: str = "") -> None:
        with suppress(DiskFull):
            if noted:
                entries = [[track.input, name, head, name in failure] for track, (name, head) in noted.items()]
                self._disk.write_whole(self._path, json.dumps(entries).encode())
            else:
                self._disk.unlink(self._path)
            self._noted = noted
