"""The options that only a job has: its own, and those of its file inputs and outputs."""

import re
from dataclasses import dataclass
from typing import Any

from streammerge.errors import UsageError
from streammerge.options import values
from streammerge.options.declare import option

NUMBER_MARK = "{n}"


@dataclass(frozen=True)
class StateOptions:
    state: str | None = option(
        None,
        values.Value("DIR", "a path", values.PATH.read, values.PATH.schema),
        "Keep checkpoints in this folder, and go on from them.",
    )
    checkpoint_interval: float = option(1.0, values.DURATION, "The time between checkpoints. Default: 1s.", flag="")
    max_rejects_size: int = option(
        100 << 20, values.SIZE, "Hold a network input back once it has this much in rejects. Default: 100M.", flag=""
    )


@dataclass(frozen=True)
class Roll:
    """When a part is complete."""

    size: int | None = None
    seconds: float | None = None
    records: int | None = None


def _roll(value: Any) -> Roll:
    # 5m is minutes and 5M is megabytes.
    if isinstance(value, str) and re.search(r"[0-9.] *(?:ms|s|m|min|h|d)$", value):
        return Roll(seconds=values.DURATION.read(value))
    return Roll(size=values.SIZE.read(value))


@dataclass(frozen=True)
class FileInput:
    path: str = option("", values.PATH, "A file, a glob or a URL.")

    def __post_init__(self) -> None:
        if not self.path:
            raise UsageError("a file input has no path.", 'Add path = "...".')


@dataclass(frozen=True)
class FileOutput:
    path: str = option("", values.PATH, "A file. With roll, or in a split, {n} stands for the part's number.")
    roll: Roll | None = option(
        None,
        values.Value("SIZE|TIME", "a size such as 100M, or a time such as 1h", _roll, values.SIZE.schema),
        "Write parts of this size or age, each of which appears when it is complete.",
    )

    def __post_init__(self) -> None:
        if not self.path:
            raise UsageError("a file output has no path.", 'Add path = "...".')
        if self.roll and NUMBER_MARK not in self.path:
            raise UsageError("roll needs {n} in the path.", 'Write it as path = "part-{n}.jsonl".')


@dataclass(frozen=True)
class StdioOutput:
    pass
