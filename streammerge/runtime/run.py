"""The run: the owner of every task, channel, spool and open file of one operation and those nested in it.

Workers are plain asyncio tasks, cancelled once, so that an `await` in a user's `finally` can finish.
A worker's error does not cancel the caller: it fails the worker's channels and travels downstream.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from itertools import count
from typing import Any, Literal, Self, TypeVar, cast
from weakref import WeakSet

from streammerge.errors import Error
from streammerge.options.wording import Wording, current, speaking
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord, InputId
from streammerge.runtime.blame import blame
from streammerge.runtime.budget import Budget, core_count
from streammerge.runtime.channel import Channel, Overflow
from streammerge.runtime.counters import Counters, Document, InputCounts
from streammerge.runtime.disk import Disk
from streammerge.runtime.obstacles import Obstacles
from streammerge.runtime.options import RunOptions
from streammerge.runtime.places import Places
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.spool import Spool
from streammerge.runtime.starvation import Starvation
from streammerge.runtime.state import PartName
from streammerge.runtime.threads import in_pool, to_the_end

T = TypeVar("T")
log = logging.getLogger("streammerge")

_INLINE_BYTES = 128 << 10  # less work than the trip to a thread
_SPILL_AFTER = 0.1  # two busy pipes starve a merge by turns, for moments; that is no reason to spill
_EVENTS = {
    "late": "late records",
    "duplicates": "repeats dropped",
    "gaps": "numbers skipped",
    "not_deleted": "rows not deleted",
}


_FAILURE_LOOK = 0.05  # seconds between looks at whether a failure is on its way to the outputs
_FAILURE_LOOKS = 2, 40  # how many find it stuck before it is sent there: while no thread works, and while one does


class Run:
    """One execution of a plan, used as `async with Run(options) as run`.

    Plans are started on it, which spawns their workers; `begin` then lets the inputs deliver. Leaving the block
    stops every worker, and then unwinds `cleanup`.
    """

    def __init__(self, options: RunOptions, folder: str | None = None, disk: Disk | None = None) -> None:
        self.options = options
        self.folder = folder  # of its state, if it has one
        self.resumed = False  # that folder shows that an earlier run has opened the same outputs
        self.disk = disk or Disk()
        self.budget = Budget(options.memory)
        self.counters = Counters()
        self.spool = Spool(options.temp_dir or folder, options.max_spool)
        self.rejects = Rejects(self.counters)
        self.places = Places()
        self.pages: list[tuple[str, Document]] = []  # the paths of its steps' reports, and what makes each
        self.shared: dict[Hashable, Any] = {}  # what several of its outputs use together, such as a transaction
        self.starvation = Starvation()
        self.obstacles = Obstacles()  # that are no single input's or output's
        self.notices = Obstacles()  # that hold nothing up, but that an operator should know of
        self.cleanup = AsyncExitStack()  # unwound after every task has stopped
        self.listeners = AsyncExitStack()  # what takes records from senders, which a stop closes first
        self.endpoints: dict[str, Any] = {}  # the inputs that its server takes records for, by name
        self.steps: dict[str, Any] = {}  # a job's, by name: the feeds of each of its inputs, and its own
        self.datings = WeakSet[Any]()  # for a log without years to ask the other inputs for theirs
        self.last_looks: list[Callable[[], None]] = []  # called when all is still, before the spool goes
        self.sampling = asyncio.Semaphore(2 * core_count())  # bounds the samples of deferred inputs that are in memory
        self.checkpoint_wanted = asyncio.Event()
        self.outputs: Sequence[Channel] = ()
        self.begun = asyncio.Event()
        self.watched = True  # its records can be seen before it ends
        self.moved = False  # a record has gone into an operation
        self.writing = 0  # calls of sinks that are under way
        self.stopped = False
        self.closing = False
        self.failure: BaseException | None = None  # the latest, which is the furthest downstream
        self.wording = Wording(current().face, self._input_names, self.places.paths, self._owner)
        self._speaking = ExitStack()
        self._failed: list[Channel] = []
        self._numbers = count()
        self._computing = 0
        self._tasks: dict[asyncio.Task[Any], Callable[[], bool] | None] = {}
        # A thread more than there are cores only takes one from the event loop, unless it mostly waits.
        self._workers = ThreadPoolExecutor(max(core_count(), 2), "streammerge")
        self._waiters = ThreadPoolExecutor(2 * core_count() + 2, "streammerge")
        self._late_error: BaseException | None = None
        self.cleanup.callback(self._workers.shutdown)
        self.cleanup.callback(self._waiters.shutdown)
        self.cleanup.callback(self.spool.close)

    def add_input(
        self,
        name: str,
        unit: Literal["line", "record"],
        options: RunOptions,
        *,
        key: PartName = (),
        forgiving: bool = False,
    ) -> InputCounts:
        """Without state, two inputs may have one name, and each gets a key of its own."""
        number = next(self._numbers)
        key = key if key and key not in self.counters.inputs else ("", str(number))
        counts = self.counters.inputs[key] = InputCounts(InputId(number, name, unit, forgiving, key), options)
        return counts

    def _input_names(self) -> list[str]:
        return [counts.id.name for counts in self.counters.inputs.values()]

    def _owner(self, field: str, input: str) -> str:
        """A joined record counts as A's, though the field may be B's."""
        fields = {counts.id.name: counts.fields for counts in self.counters.inputs.values()}
        owners = [name for name, own in fields.items() if field in own]
        return owners[0] if len(owners) == 1 and fields.get(input) else input

    def channel(self, name: str, buffer: int = 1024, *, live: bool = False, keyed: bool = True) -> Channel:
        return Channel(name, self.budget, buffer, live=live, keyed=keyed)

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

    async def emit(self, output: Channel, pieces: Sequence[Batch], bad: Sequence[BadRecord]) -> None:
        """Put records out and reject others, unless one of those ends the run. It waits only after doing both."""
        if bad and (error := self.rejects.verdict(bad)[1]):
            raise error
        for piece in pieces:
            output.push(piece)
        if bad:
            self.rejects.add(bad)
            await self.rejects.flush()
        await output.room()

    def let_spill(self, channel: Channel, always: Callable[[], bool] = lambda: False) -> None:
        """Let a full channel spill while the run is starved by another, and whenever `always` says so."""

        def wanted() -> bool:
            return (
                always()
                or bool(earlier and earlier.wanted())
                or bool(self.starvation.lasting(0 if self.spool.size else _SPILL_AFTER))
            )

        earlier, channel.overflow = channel.overflow, Overflow(self.spool, self.compute, wanted)

    @property
    def is_still(self) -> bool:
        """No thread is at work, and no output is writing or is being waited for."""
        return not (self._computing or self.writing)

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
        for channel in self.outputs:
            channel.fail(self.failure)

    def report(self) -> None:
        """Every record has gone out. Say what the user should know."""
        self.rejects.report()
        for event, number in self.counters.events.items():
            log.warning("%s: %s.", _EVENTS[event], f"{number:,}")

    async def __aenter__(self) -> Self:
        self._speaking.enter_context(speaking(self.wording))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._speaking:
            await to_the_end(self._close())
            if self._late_error and not error:
                raise self._late_error
            if isinstance(error, Error):
                self.wording.reword(error)

    async def _close(self) -> None:
        self.closing = True
        async with self.cleanup, self.listeners:
            spared = dict(self._tasks)
            while self._tasks:
                for task, tidying in list(spared.items()):
                    if task.done() or not (tidying and tidying()):
                        task.cancel()
                        del spared[task]
                await asyncio.wait(self._tasks, timeout=0.005 if spared else None)
            for look in self.last_looks:
                await self.compute(look, self.spool.size)
