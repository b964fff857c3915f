"""What an execution asks of the keeper of its checkpoints."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from streammerge.runtime.counts import Summary

Save = Callable[[list[Any], Summary | None], Awaitable[None]]


class Store(Protocol):
    """Where a job with state keeps its checkpoints."""

    @property
    def stale(self) -> bool:
        """Whether anything has changed since the last checkpoint."""

    def cut(self, *, has_moved: bool, is_last: bool) -> AbstractContextManager[Save]:
        """Take a snapshot now. Gives what stores it, with the outputs' states and the summary of a finished job."""

    async def intend(self, summary: Summary) -> None:
        """A job that starts again after a crash is about to publish its outputs."""

    async def release(self) -> None:
        """The outputs have been committed, so let go of what only the checkpoint before needed."""
