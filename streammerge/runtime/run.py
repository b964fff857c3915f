"""The run: the owner of every task, channel, spool and open file of one operation and those nested in it.

Workers are plain asyncio tasks, cancelled once, so that an `await` in a user's `finally` can finish.
A worker's error does not cancel the caller: it fails the worker's channels and travels downstream.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Literal, TypeVar

from streammerge.options.common import RunOptions
from streammerge.records.origin import InputId
from streammerge.runtime.budget import Budget, worker_count
from streammerge.runtime.channel import Channel, Overflow
from streammerge.runtime.counters import Counters, InputCounts
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.spool import Spool
from streammerge.runtime.threads import in_thread, to_the_end

T = TypeVar("T")
log = logging.getLogger("streammerge")

_INLINE_BYTES = 48 << 10  # less work than the trip to a thread
_SPILL_AFTER = 0.1  # two busy pipes starve a merge by turns, for moments; that is no reason to spill
_REPORT_AFTER = 10.0


class Run:
    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.budget = Budget(options.memory)
        self.counters = Counters()
        self.spool = Spool(options.temp_dir, options.max_spool)
        self.rejects = Rejects(options.rejects, options.max_rejects, self.counters)
        self.cleanup = AsyncExitStack()  # unwound after every task has stopped
        self.files_read: dict[tuple[int, int], str] = {}  # by device and inode
        self.files_written: set[object] = set()
        self.closing = False
        self._tasks: dict[asyncio.Task[Any], Callable[[], bool] | None] = {}
        self._watched: list[Channel] = []
        self._workers = asyncio.Semaphore(worker_count())
        self._late_error: BaseException | None = None
        self.cleanup.callback(self.spool.close)
        self.cleanup.push_async_callback(lambda: self.rejects.close())

    def add_input(self, name: str, unit: Literal["line", "record"], *, forgiving: bool = False) -> InputCounts:
        counts = InputCounts(InputId(len(self.counters.inputs), name, unit, forgiving))
        self.counters.inputs.append(counts)
        return counts

    def channel(self, name: str, buffer: int = 1024, *, live: bool = False) -> Channel:
        return Channel(name, self.budget, buffer, live=live)

    def spawn(
        self, work: Coroutine[Any, Any, T], *outputs: Channel, tidying: Callable[[], bool] | None = None
    ) -> asyncio.Task[T]:
        """Start a worker whose result ends or fails `outputs`. It is not cancelled while it is `tidying`."""

        def finished(task: asyncio.Task[T]) -> None:
            del self._tasks[task]
            error = None if task.cancelled() else task.exception()
            if self.closing:
                self._late_error = self._late_error or (error if tidying else None)
                return
            if task.cancelled():
                error = RuntimeError("a worker was cancelled from outside its run")
            for channel in outputs:
                channel.fail(error) if error else channel.end()

        task = asyncio.create_task(work)
        self._tasks[task] = tidying
        task.add_done_callback(finished)
        if self.closing:
            task.cancel()
        return task

    async def compute(self, function: Callable[[], T], size: int | None = None) -> T:
        """Do work on `size` bytes of records, off the event loop unless it is slight."""
        if size is not None and size < _INLINE_BYTES:
            return function()
        async with self._workers:
            return await in_thread(function)

    # Spilling to keep one writer from deadlocking several inputs

    def watch(self, channel: Channel) -> None:
        """Count waiting for this channel as starvation."""
        if channel.live:
            if not self._watched:
                self.spawn(self._report_starvation())
            self._watched.append(channel)

    def starved_by(self, seconds: float = _SPILL_AFTER) -> list[Channel]:
        since = asyncio.get_running_loop().time() - seconds
        return [c for c in self._watched if c.awaited_since is not None and c.awaited_since <= since]

    def let_spill(self, channel: Channel, always: Callable[[], bool] = lambda: False) -> None:
        """Let a full channel spill while the run is starved by another, and whenever `always` says so."""

        def wanted() -> bool:
            return always() or bool(self.starved_by(0 if self.spool.size else _SPILL_AFTER))

        channel.overflow = Overflow(self.spool, self.compute, wanted)

    async def _report_starvation(self) -> None:
        reported: set[Channel] = set()
        while True:
            await asyncio.sleep(_REPORT_AFTER / 10)
            starving = self.starved_by(_REPORT_AFTER)
            if (news := [c for c in starving if c not in reported]) and self.holding_up(starving):
                names = ", ".join(channel.name for channel in news)
                log.warning("waiting for %s, silent for %.0f s while other inputs have data.", names, _REPORT_AFTER)
                reported.update(news)

    def holding_up(self, channels: list[Channel]) -> bool:
        return any(len(peer) for channel in channels for peer in channel.peers if peer.name != channel.name)

    async def close(self, last_look: Callable[[], None] | None = None) -> None:
        """Stop everything. `last_look` is called when all is still, before the spool goes."""
        await to_the_end(self._close(last_look))
        if self._late_error:
            raise self._late_error

    async def _close(self, last_look: Callable[[], None] | None) -> None:
        self.closing = True
        async with self.cleanup:
            spared = dict(self._tasks)
            while self._tasks:
                for task, tidying in list(spared.items()):
                    if task.done() or not (tidying and tidying()):
                        task.cancel()
                        del spared[task]
                await asyncio.wait(self._tasks, timeout=0.005 if spared else None)
            if last_look:
                await self.compute(last_look, self.spool.size)
