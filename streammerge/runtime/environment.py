"""What the inputs and outputs of a run have in common: its files, its state folder and its connections."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from typing import Any, TypeVar

from streammerge.options.wording import Wording, current, speaking
from streammerge.runtime.counts import InputRegistry
from streammerge.runtime.disk import Disk
from streammerge.runtime.obstacles import Obstacles
from streammerge.runtime.options import RunOptions
from streammerge.runtime.places import Places
from streammerge.runtime.rejects import RejectFiles
from streammerge.runtime.run import Run

T = TypeVar("T")


class Environment:
    def __init__(self, run: Run, options: RunOptions, folder: str | None = None, disk: Disk | None = None) -> None:
        self.run, self.options = run, options
        self.folder = folder  # of its state, if it has one
        self.disk = disk or Disk()
        self.places = Places()
        self.inputs = InputRegistry()
        self.rejects = RejectFiles(self.inputs)
        self.obstacles = Obstacles()  # that are no single input's or output's
        self.notices = Obstacles()  # that hold nothing up, but that an operator should know of
        self.listeners = AsyncExitStack()  # what takes records from senders, which a stop closes first
        self.checkpoint_wanted = asyncio.Event()
        self.resumed = False  # the state shows that an earlier run has opened the same outputs
        self.stopped = False  # on request, before its inputs have ended
        self.wording = Wording(
            current().face, lambda: [each.id.name for each in self.inputs], lambda: self.inputs.tables
        )
        self._shared: dict[Callable[[], Any], Any] = {}

    def without_reservations(self) -> "Environment":
        """The same, but the paths that are reserved through it stay free in this one."""
        other = copy(self)
        other.places = Places()
        return other

    def shared(self, make: Callable[[], T]) -> T:
        """The one thing of a kind that several inputs or outputs use together, such as their transactions."""
        if make not in self._shared:
            self._shared[make] = make()
        found: T = self._shared[make]
        return found

    def resume(self) -> None:
        self.resumed = True

    def stop(self) -> None:
        self.stopped = True


@asynccontextmanager
async def new_environment(
    options: RunOptions, folder: str | None = None, disk: Disk | None = None
) -> AsyncIterator[Environment]:
    """With a run of its own. Leaving the block closes the listeners, and then all that the run owns."""
    env = Environment(Run(options, folder), options, folder, disk)
    with speaking(env.wording):
        async with env.run, env.listeners:
            yield env
