"""The state folder: its lock and its checkpoint.

    lock          held with flock while a job runs
    checkpoint    a line "streammerge state FORMAT SHA256", then the JSON that the digest is of
    records/      the larger batches that the checkpoint lists
    journals/     one folder for each input that cannot be read twice
    rejects.jsonl unless the job names another place

The checkpoint is made before anything else is, so a folder that has journals and no checkpoint is damaged.
"""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from streammerge.errors import ResourceError, shown
from streammerge.jobs.job import REJECTS
from streammerge.runtime.disk import Disk, attempt

FORMAT = 3
_HEAD = re.compile(rb"streammerge state ([0-9]+) ([0-9a-f]{64})\n")


class StateFolder:
    """All its calls block."""

    def __init__(self, folder: str, disk: Disk) -> None:
        self.folder = Path(folder)
        self._path = self.folder / "checkpoint"
        self._disk = disk
        self._lock: int | None = None

    def __enter__(self) -> Self:
        self._disk.ensure_folder(self.folder)
        with attempt(f"lock {self.folder}"):
            lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                raise ResourceError(
                    f"the state {shown(self.folder, 400)} is locked: it is in use by another job that is running.",
                    "Stop that one, or give this one a state of its own.",
                ) from None
        self._lock = lock
        return self

    def __exit__(self, *exception: object) -> None:
        if self._lock is not None:
            os.close(self._lock)

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def read(self) -> tuple[int, dict[str, Any]] | None:
        """The format, and the checkpoint."""
        if self.folder.is_file():
            raise ResourceError(f"the state {shown(self.folder, 400)} is a file.", "Give the name of a folder.")
        if not self.exists:
            if any((self.folder / name).exists() for name in ("records", "journals", REJECTS)):
                raise self.damaged("its checkpoint is missing")
            return None
        # A killed run may have renamed it into place without syncing, and this run is about to act on it.
        self._disk.sync_folder(self.folder)
        with attempt(f"read {self._path}"):
            data = self._path.read_bytes()
        if not (head := _HEAD.match(data)):
            raise self.damaged("its checkpoint does not start as one does")
        if int(head[1]) not in range(1, FORMAT + 1):
            raise ResourceError(
                f"the state {shown(self.folder, 400)} has format version {int(head[1])}, "
                f"and this release reads up to {FORMAT}.",
                "Run it with the release that wrote it, or a later one.",
            )
        body = data[head.end() :]
        if hashlib.sha256(body).hexdigest().encode() != head[2]:
            raise self.damaged("its checkpoint does not match its checksum")
        return int(head[1]), json.loads(body)

    def write(self, checkpoint: Mapping[str, Any], format: int = FORMAT) -> None:
        body = json.dumps(checkpoint).encode() + b"\n"
        head = f"streammerge state {format} {hashlib.sha256(body).hexdigest()}\n"
        self._disk.write_whole(self._path, head.encode() + body)

    def damaged(self, why: str) -> ResourceError:
        return ResourceError(
            f"the state {shown(self.folder, 400)} is damaged: {why}.",
            "Restore the folder from a backup. Removing it starts the job afresh, without the records in its journals.",
        )
