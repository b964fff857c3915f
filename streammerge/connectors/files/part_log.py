"""The records of an open part whose format cannot be continued, so that checkpoints need not wait for its end.

It is a file in the state folder. Each frame is its length in 8 bytes, little-endian, and its bytes. The first is the
JSON of `[format, layout]`, and the others are batches, both as `records/serial.py` has them.
"""

import hashlib
import json
import os
from collections.abc import Generator, Mapping
from typing import Any

from streammerge.connectors.files.growing_file import GrowingFile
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
        self.file, self._run = GrowingFile(env.disk, path, saved and saved["file"], 0o600), env.run

    def state(self) -> dict[str, Any]:
        return {"name": os.path.basename(self.file.path), "file": self.file.state()}

    async def add(self, batch: Batch, layout: Layout, format: str) -> None:
        frames = [] if self.file.length else [json.dumps([format, dump_layout(layout)]).encode()]
        frames.append(await self._run.compute(lambda: dump_batch(Batch(batch.rows, batch.origin)), batch.nbytes))
        await self.file.append(self._run, [part for each in frames for part in (len(each).to_bytes(8, "little"), each)])

    def read(self) -> Generator[tuple[Batch, Layout, str], None, None]:
        """Each batch, with the layout and the format of the part. This blocks."""
        with open(self.file.path, "rb") as file:
            frames = iter(lambda: file.read(int.from_bytes(file.read(8), "little")), b"")
            format, saved = json.loads(next(frames))
            layout = load_layout(saved)
            yield from ((load_batch(frame), layout, format) for frame in frames)
