"""The workers of one run: giving them tasks, noticing when they are gone, and leaving nothing behind."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError as TaskCancelled
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import KilledWorker

from streammerge.cluster.calls import Call, Task
from streammerge.cluster.connection import check_versions, connect
from streammerge.cluster.shared import Ref, Shared
from streammerge.errors import Error, ResourceError
from streammerge.messages import say
from streammerge.options.urls import is_url, plain_path, public
from streammerge.runtime.environment import Environment
from streammerge.runtime.threads import in_thread

_POLL = 0.25
_GRACE = 10.0  # for tasks to see that the run has ended


class Workers:
    """The cluster is not reached until it is needed, so that mistakes in the options are quick."""

    def __init__(self, env: Environment) -> None:
        run = env.run
        assert env.options.cluster
        self.shared = Shared(env.options.temp_dir or tempfile.gettempdir())
        self.slots = 1  # how many tasks run at once
        self.memory = run.budget.memory  # for each
        self._run, self._options = run, env.options
        self._address = public(env.options.cluster)
        self._client: Any = None
        self._folders: list[Shared] = []
        self._connection = AsyncExitStack()
        self._starting: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._running: set[asyncio.Future[Any]] = set()
        self._numbers, self._tag = count(), secrets.token_hex(4)
        run.cleanup.push_async_callback(self._close)

    async def start(self) -> None:
        self._starting = self._starting or self._run.spawn(self._start())
        await asyncio.shield(self._starting)

    async def create(self, folder: Shared) -> None:
        """It is removed when the run ends, once no task can write to it."""
        self._folders.append(folder)
        await in_thread(folder.create)

    def submit(self, task: Task, *arguments: object) -> Callable[[], Awaitable[Any]]:
        """Start a task. Gives the way to wait for its result, which raises the task's error."""
        options, number = self._options, next(self._numbers)
        own = replace(options, memory=self.memory, rejects=None, summary=None, temp_dir=None, cluster=None)
        key = f"{task.__name__}-{self._tag}{number:08x}"
        with suppress(Exception):  # a closed client refuses, and the watcher says why
            future = self._client.submit(Call(task, arguments, self.shared, own), key=key, priority=-number)
            self._running.add(answer := asyncio.ensure_future(self._answer(future)))
            answer.add_done_callback(self._running.discard)
            return partial(self._result, answer)
        raise self._lost()

    async def load(self, ref: Ref) -> Any:
        return await in_thread(partial(self.shared.load, ref))

    async def _start(self) -> None:
        options = self._options
        assert options.cluster
        await self.create(self.shared)
        scratch = options.temp_dir and not is_url(options.temp_dir) and os.path.abspath(plain_path(options.temp_dir))
        self._client = await connect(self._connection, options.cluster, scratch or None)
        threads = await self._present()
        await check_versions(self._client)
        self.slots, self.memory = sum(threads), self.memory // max(threads)
        self._watching = self._run.spawn(self._watch())

    async def _present(self) -> list[int]:
        """The threads of each worker, once there is one. Dask's timeout for connecting is the patience."""
        patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        for _ in range(int(patience / _POLL) + 1):
            try:
                if threads := await self._client.nthreads():
                    return list(threads.values())
            except Exception:
                raise self._lost() from None
            await asyncio.sleep(_POLL)
        raise ResourceError(
            f"the scheduler {self._address} has had no worker for {patience:g} s.",
            f"Start one: dask worker {self._address}",
        )

    async def _watch(self) -> None:
        """Dask would wait for ever for a worker."""
        while await self._present():
            await asyncio.sleep(4 * _POLL)

    async def _answer(self, future: Any) -> Ref | BaseException:
        try:
            answer: Ref | Error = await future
        except KilledWorker:
            return ResourceError(
                f"one task was running each time that several workers of {self._address} died.",
                say("Lower {--memory} or give the workers more, and read their logs."),
            )
        except (TaskCancelled, asyncio.CancelledError):
            return self._lost()
        except Exception as error:
            return error
        return answer

    async def _result(self, answer: asyncio.Future[Ref | BaseException]) -> Any:
        assert self._watching
        either: list[asyncio.Future[Any]] = [answer, self._watching]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        outcome = answer.result() if answer.done() else self._watching.result()
        value = await self.load(outcome) if isinstance(outcome, Ref) else outcome
        if isinstance(value, BaseException):
            raise value
        return value

    def _lost(self) -> ResourceError:
        return ResourceError(f"the connection to the scheduler {self._address} was lost.", "Run again when it is back.")

    async def _close(self) -> None:
        for folder in self._folders:
            await in_thread(folder.stop)
        # Dask cannot interrupt a task, and one that is still writing would outlive the removal.
        workers_gone = self._watching and not self._watching.cancelled()
        if self._running and not workers_gone:
            await asyncio.wait(self._running, timeout=_GRACE)
        for answer in self._running:
            answer.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._connection.aclose()
        for folder in self._folders:
            await in_thread(folder.remove)
