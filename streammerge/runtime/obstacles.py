"""What is in the way of an input or an output just now, as told by the code that has run into it.

That code lies deep in a connector, and does not know whom it works for. So an input or an output collects the
obstacles that are met while it is running, and the code only puts up a `Sign`.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from streammerge.structs import dataclass

# The gravest comes first.
Cause = Literal[
    "disk_full",
    "rejects_full",
    "unavailable",
    "blocked",
    "rejecting",
    "gap",
    "waiting",
    "silent",
    "journal_full",
    "stale",
    "unseen",
    "idle",
]


@dataclass(frozen=True)
class Obstacle:
    """Its texts are logged and served, so they hold no secret and nothing of a record."""

    cause: Cause
    reason: str  # a clause, without a full stop
    remedy: str
    logged: bool = True  # false if it has been logged already, or if the log is what cannot be written to


class Obstacles:
    """Those of one input, one output or a whole run. It also has those of what it is a part of."""

    def __init__(self) -> None:
        self.now = asyncio.get_running_loop().time
        self.signs: dict[Sign, tuple[Obstacle, float]] = {}  # with the time at which each was put up
        self._part_of: Obstacles | None = None

    def join(self, whole: "Obstacles") -> None:
        self._part_of = whole

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Signs that are made in this block, or in a task that it starts, go up here."""
        token = _collector.set(self)
        try:
            yield
        finally:
            _collector.reset(token)

    def latest(self) -> tuple[Obstacle, float] | None:
        """The obstacle that was met last, which is the most exact, and the seconds that it has lasted."""
        if shown := list(self.signs.values()):  # a copy, since a client's thread may put one up
            obstacle, since = shown[-1]
            return obstacle, self.now() - since
        return self._part_of.latest() if self._part_of else None


_collector = ContextVar[Obstacles | None]("obstacles", default=None)


class Sign:
    """Shows one obstacle at a time. Its clock runs from the first `show` to `clear`."""

    def __init__(self, obstacles: Obstacles | None = None) -> None:
        self._obstacles = obstacles or _collector.get()

    def show(self, obstacle: Obstacle) -> None:
        self._obstacles = obstacles = self._obstacles or _collector.get()
        if obstacles:
            _, since = obstacles.signs.get(self, (None, obstacles.now()))
            obstacles.signs[self] = obstacle, since

    def clear(self) -> None:
        if self._obstacles:
            self._obstacles.signs.pop(self, None)


@contextmanager
def held_by(obstacle: Obstacle, obstacles: Obstacles | None = None) -> Iterator[None]:
    """Show an obstacle for as long as the block takes."""
    sign = Sign(obstacles)
    sign.show(obstacle)
    try:
        yield
    finally:
        sign.clear()
