"""The run: the owner of every task, channel and spool of one execution of a plan.

Workers are plain asyncio tasks, cancelled once, so that an `await` in a user's `finally` can finish.
A worker's error does not cancel the caller: it fails the worker's channels and travels downstream.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import Any, Self, TypeVar, cast

from streammerge.plan.blame import blame
from streammerge.records.batch import Batch
from streammerge.runtime.budget import SHARE, Budget, core_count
from streammerge.runtime.channel import Channel, Overflow
from streammerge.runtime.options import RunOptions
from streammerge.runtime.spool import Spool
from streammerge.runtime.starvation import Starvation
from streammerge.runtime.threads import in_pool, to_the_end

T = TypeVar("T")

_INLINE_BYTES = 128 << 10  # less work than the trip to a thread
_SPILL_AFTER = 0.1  # two busy pipes starve a merge by turns, for moments; that is no reason to spill
_FAILURE_LOOK = 0.05  # seconds between looks at whether a failure is on its way to the outputs
_FAILURE_LOOKS = 2, 40  # how many find it stuck before it is sent there: while no thread works, and while one does


class Run:
    """One execution of a plan, used as `async with Run(options) as run`.

    Nodes are started on it, which spawns their workers; `begin` then lets the inputs deliver. Leaving the block
    stops every worker, and then unwinds `cleanup`.
    """

    def __init__(self, options: RunOptions, folder: str | None = None) -> None:
        """It spills to `folder`, unless the options name another."""
        self.budget = Budget(options.memory)
        self.spool = Spool(options.temp_dir or folder, options.max_spool)
        self.starvation = Starvation()
        self.cleanup = AsyncExitStack()  # unwound after every task has stopped
        self.last_looks: list[Callable[[], None]] = []  # called when all is still, before the spool goes
        self.outputs: Sequence[Channel] = ()
        self.begun = asyncio.Event()
        self.closing = False
        self.failed = asyncio.Event()
        self.failure: BaseException | None = None  # the latest, which is the furthest downstream
        self._failed: list[Channel] = []
        self._computing = self._busy = 0
        self._tasks: dict[asyncio.Task[Any], Callable[[], bool] | None] = {}
        # A thread more than there are cores only takes one from the event loop, unless it mostly waits.
        self._workers = ThreadPoolExecutor(max(core_count(), 2), "streammerge")
        self._waiters = ThreadPoolExecutor(2 * core_count() + 2, "streammerge")
        self._late_error: BaseException | None = None
        self.cleanup.callback(self._workers.shutdown)
        self.cleanup.callback(self._waiters.shutdown)
        self.cleanup.callback(self.spool.close)

    def channel(self, name: str, buffer: int = 1024, *, live: bool = False, keyed: bool = True) -> Channel:
        return Channel(name, self.budget, buffer, live=live, keyed=keyed)

    def channel_after(self, upstream: Channel, *, reorders: bool = False) -> Channel:
        """For a stage that passes on the records of one input."""
        channel = Channel(
            upstream.name, self.budget, upstream.buffer, live=upstream.live, upstream=upstream, reorders=reorders
        )
        self.starvation.inputs.add(channel)
        return channel

    def begin(self, outputs: Sequence[Channel]) -> None:
        """Everything is wired and has been checked, so let the records flow. `outputs` are where they leave the run."""
        self.outputs = outputs
        self.begun.set()

    def spawn(
        self, work: Coroutine[Any, Any, T], *outputs: Channel, tidying: Callable[[], bool] | None = None
    ) -> asyncio.Task[T]:
        """Start a worker whose result ends or fails `outputs`. It is not cancelled while it is `tidying`."""
        return self._start(work, outputs, outputs, tidying)

    def spawn_beside(self, work: Coroutine[Any, Any, T], *outputs: Channel) -> asyncio.Task[T]:
        """Start a worker that can fail `outputs`, but does not end them."""
        return self._start(work, (), outputs, None)

    def _start(
        self,
        work: Coroutine[Any, Any, T],
        ends: Sequence[Channel],
        fails: Sequence[Channel],
        tidying: Callable[[], bool] | None,
    ) -> asyncio.Task[T]:
        def finished(task: asyncio.Task[T]) -> None:
            del self._tasks[task]
            error = None if task.cancelled() else task.exception()
            blame(error)
            if self.closing:
                self._late_error = self._late_error or (error if tidying else None)
                return
            if task.cancelled():
                error = RuntimeError("a worker was cancelled from outside its run")
            elif isinstance(error, StopAsyncIteration):  # the reader's loop would take it for the end
                error, cause = RuntimeError("StopAsyncIteration was raised outside an input's iteration"), error
                error.__cause__ = cause
            for channel in fails if error else ends:
                channel.fail(error) if error else channel.end()
            if error:
                if not self.failure:
                    self.spawn(self._deliver_failure())
                self.failure = error
                self.failed.set()
                self._failed += fails

        task = asyncio.create_task(work)
        self._tasks[task] = tidying
        task.add_done_callback(finished)
        if self.closing:
            task.cancel()
        return task

    async def race(self, *works: Coroutine[Any, Any, object]) -> None:
        """Wait for the first of these to end, and raise its error. The others go on until the run closes."""
        for task in (await asyncio.wait(list(map(self.spawn, works)), return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()

    async def gather(self, works: Sequence[Coroutine[Any, Any, None]]) -> None:
        """Do these at once, and raise the error of the first that fails."""
        if tasks := list(map(self.spawn, works)):
            await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in tasks:
            if task.done():
                task.result()

    async def compute(self, function: Callable[[], T], size: int | None = None, *, remote: bool = False) -> T:
        """Do work on `size` bytes of records, off the event loop unless it is slight and waits for nothing `remote`."""
        if size is not None and size < _INLINE_BYTES and not remote:
            return function()
        self._computing += 1
        try:
            return await in_pool(self._waiters if remote else self._workers, function)
        finally:
            self._computing -= 1

    async def compute_each(self, functions: Sequence[Callable[[], T]]) -> list[T]:
        """Do these at once. If any fails, the error is that of the first, when all have ended."""
        results = await asyncio.gather(*map(self.compute, functions), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return cast(list[T], results)

    async def compute_spans(self, function: Callable[[int, int], T], count: int, step: int) -> list[T]:
        """Do the work from a start to a stop, for each `step` of `count` records, on every core."""
        if count <= step:
            return [await self.compute(partial(function, 0, count), 64 * count)]
        return await self.compute_each([partial(function, at, min(at + step, count)) for at in range(0, count, step)])

    def shares_of(self, batch: Batch) -> list[Batch]:
        """For work that is the same on every record: a part for each thread that is free."""
        count = max(min(core_count() - self._computing, batch.nbytes // SHARE, len(batch)), 1)
        return [batch.slice(len(batch) * index // count, len(batch) * (index + 1) // count) for index in range(count)]

    def let_spill(
        self, channel: Channel, always: Callable[[], bool] = lambda: False, starved: Callable[[], bool] = lambda: True
    ) -> None:
        """Let a full channel spill whenever `always` says so, and while the run is starved if `starved` does."""

        def wanted() -> bool:
            if always() or (earlier and earlier.wanted()):
                return True
            return starved() and bool(self.starvation.lasting(0 if self.spool.size else _SPILL_AFTER))

        earlier = channel.overflow
        channel.overflow = Overflow(self.spool, self.compute, wanted)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Something is at work outside the run's threads."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    def fail(self, error: BaseException) -> None:
        """Give the outputs an error at once, behind only the records that they have."""
        self.failure = error
        self.failed.set()
        for channel in self.outputs:
            channel.fail(error)

    @property
    def is_still(self) -> bool:
        """No thread is at work, and no output is writing or is being waited for."""
        return not (self._computing or self._busy)

    async def _deliver_failure(self) -> None:
        """See that a failure ends the run, whatever the operators are waiting for.

        It travels behind the records that came before it. But those may be stuck, as in a merge that waits for a
        quiet input. So when they have stopped moving, though an output has room, the outputs get it directly.
        """
        progress, looks = None, 0
        while looks < _FAILURE_LOOKS[self._computing > 0]:
            await asyncio.sleep(_FAILURE_LOOK)
            before, progress = progress, [channel.taken for channel in self._failed]
            looks = looks + 1 if progress == before and not all(map(len, self.outputs)) else 0
        assert self.failure
        self.fail(self.failure)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await to_the_end(self._close())
        if self._late_error and not error:
            raise self._late_error

    async def _close(self) -> None:
        self.closing = True
        async with self.cleanup:
            spared = dict(self._tasks)
            while self._tasks:
                for task, tidying in list(spared.items()):
                    if task.done() or not (tidying and tidying()):
                        task.cancel()
                        del spared[task]
                await asyncio.wait(self._tasks, timeout=0.005 if spared else None)
            for look in self.last_looks:
                await self.compute(look, self.spool.size)
