"""What Dask is given to run, and what surrounds each task on a worker."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from distributed import get_worker

from streammerge.cluster.shared import Ref, Shared
from streammerge.errors import Error
from streammerge.runtime.environment import new_environment
from streammerge.runtime.options import RunOptions
from streammerge.structs import dataclass

Task = Callable[..., Coroutine[Any, Any, Any]]  # takes an environment, the shared folder, and its own arguments

# The client gives each warning once, for the whole run.
_in_task = ContextVar("in_task", default=False)
logging.getLogger("streammerge").addFilter(lambda record: not _in_task.get())


@dataclass(frozen=True, repr=False)  # Dask logs the calls that fail, and a URL may hold a secret
class Call:
    task: Task
    arguments: tuple[Any, ...]
    shared: Shared
    options: RunOptions

    def __call__(self) -> Ref | Error:
        """A reference to the task's result or error. Only a failure of the storage itself is given directly."""
        try:
            self.shared.check_running()
            return self.shared.save(asyncio.run(self._outcome()))
        except Error as error:
            return error

    async def _outcome(self) -> object:
        _in_task.set(True)
        try:
            async with new_environment(replace(self.options, temp_dir=get_worker().local_directory)) as env:
                return await self.task(env, self.shared, *self.arguments)
        except Error as error:
            return error


def dask_setup(worker: object) -> None:
    """Dask calls this in each worker of `local:N`. A terminal signals them too, but the client decides."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
