"""The records of an open part whose format cannot be continued, so that checkpoints need not wait for its end.

It is a file in the state folder. Each frame is the length of its rest in 8 bytes, its data, and their CRC-32 in 4,
all little-endian. The first is the JSON of `[format, layout]`, and the others are batches. Both are as
`records/serial.py` has them.
"""

import hashlib
import json
import os
from collections.abc import Generator, Iterator, Mapping
from typing import Any, BinaryIO

from streammerge.connectors.files.growing_file import GrowingFile
from streammerge.connectors.journal.frames import sealed, unsealed
from streammerge.errors import ResourceError, shown
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.records.serial import dump_batch, dump_layout, load_batch, load_layout
from streammerge.runtime.environment import Environment


def _path_for(env: Environment, draft: str) -> str:
    folder = os.fspath(env.folder or "")
    return os.path.join(folder, f"part-{hashlib.sha256(os.fsencode(os.path.relpath(draft, folder))).hexdigest()[:16]}")


class PartLog:
    """Opening it blocks."""

    def __init__(self, env: Environment, draft: str, saved: Mapping[str, Any] | None = None) -> None:
        path = os.path.join(env.folder or "", saved["name"]) if saved else _path_for(env, draft)
        if not saved:
            env.disk.unlink(path)
        elif not os.path.exists(path) or os.path.getsize(path) < saved["file"]["length"]:
            raise _damaged(path)
        self.file, self._run = GrowingFile(env.disk, path, saved and saved["file"], 0o600), env.run

    def state(self) -> dict[str, Any]:
        return {"name": os.path.basename(self.file.path), "file": self.file.state()}

    async def add(self, batch: Batch, layout: Layout, format: str) -> None:
        frames = [] if self.file.length else [sealed(json.dumps([format, dump_layout(layout)]).encode())]
        frames.append(
            await self._run.compute(lambda: sealed(dump_batch(Batch(batch.rows, batch.origin))), batch.nbytes)
        )
        await self.file.append(self._run, [part for each in frames for part in (len(each).to_bytes(8, "little"), each)])

    def read(self) -> Generator[tuple[Batch, Layout, str], None, None]:
        """Each batch, with the layout and the format of the part. This blocks."""
        with open(self.file.path, "rb") as file:
            frames = self._frames(file)
            format, saved = json.loads(next(frames))
            layout = load_layout(saved)
            yield from ((load_batch(frame), layout, format) for frame in frames)

    def _frames(self, file: BinaryIO) -> Iterator[bytes]:
        while size := file.read(8):
            if not (frame := unsealed(file.read(min(int.from_bytes(size, "little"), self.file.length)))):
                raise _damaged(self.file.path)
            yield frame


def _damaged(path: str) -> ResourceError:
    problem = f"the state is damaged: {shown(path, 400)}, which has the records of an open part, is not as it was."
    return ResourceError(problem, "Restore the folder.")
