"""The life of a job: its start from a checkpoint, its server, and its stop. `check` goes through the same start."""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from streammerge.connectors.connector import OutputSpec
from streammerge.connectors.files.encoded import existing, refuse_foreign_file
from streammerge.connectors.files.growing_file import through_a_full_disk
from streammerge.connectors.reports import DiscardedRejects, keep_rejects
from streammerge.connectors.sink import OutputContext
from streammerge.daemon.rejects import DurableRejects
from streammerge.daemon.status import Status
from streammerge.errors import DataError, ResourceError, UsageError
from streammerge.formats.options import OutputOptions
from streammerge.jobs.execution import Execution
from streammerge.jobs.job import REJECTS, Job
from streammerge.jobs.wiring import plan_of
from streammerge.options.wording import Wording, speaking
from streammerge.records.schema.layout import Layout
from streammerge.runtime.counters import Summary
from streammerge.runtime.disk import Disk
from streammerge.runtime.run import Run
from streammerge.runtime.state import Scope
from streammerge.runtime.threads import in_thread

if TYPE_CHECKING:
    from streammerge.daemon.folder import StateFolder

log = logging.getLogger("streammerge")
_DRAIN = 2.0  # how long a stop waits for what has come in to go out
Watch = Callable[[Run], AbstractAsyncContextManager[object]]  # shows a run's progress


class Checked(NamedTuple):
    steps: dict[str, Layout]  # by name
    outputs: list[Layout]


async def run_job(path: str | os.PathLike[str], *, stop: asyncio.Event | None = None) -> Summary:
    """Run a job file until its inputs end.

    Setting `stop` ends a job that has state as SIGTERM does: it flushes, takes a checkpoint and returns.
    Cancelling it is like a crash, which loses nothing either.
    """
    from streammerge.jobs.file import read_job

    with speaking(Wording("job")):
        return await serve_job(read_job(os.fspath(path)), stop or asyncio.Event())


async def serve_job(job: Job, stop: asyncio.Event, watch: Watch = nullcontext, disk: Disk | None = None) -> Summary:
    """Run until the inputs end, or until `stop` is set and what is under way has been saved."""
    async with AsyncExitStack() as stack:
        disk = disk or Disk()
        folder = stack.enter_context(_folder(job.keeping.state, disk)) if job.keeping.state else None
        run = await stack.enter_async_context(Run(job.run, job.keeping.state, disk))
        return await Service(job, run, folder).serve(stop, watch)


async def check_job(job: Job) -> Checked:
    """Refuse what a run would before its first record. Gives the layouts, as far as the files show them."""
    async with Run(replace(job.run, temp_dir=job.run.temp_dir or tempfile.gettempdir()), job.keeping.state) as run:
        return await Service(job, run, _folder(job.keeping.state, run.disk) if job.keeping.state else None).check()


def _folder(path: str, disk: Disk) -> StateFolder:
    from streammerge.daemon.folder import StateFolder  # a command without state starts sooner for not loading this

    return StateFolder(path, disk)


class Service:
    def __init__(self, job: Job, run: Run, folder: StateFolder | None) -> None:
        self._job, self._run = job, run
        self._keeper = keeper = None
        if folder:
            from streammerge.daemon.keeper import Keeper

            self._keeper = keeper = Keeper(job, run, folder)
        self._execution = Execution(run, job.outputs, Scope(keeper.state if keeper and job.resumes else None))
        self._execution.store = keeper
        if job.path:
            run.places.read(job.path)
        if folder and any(input.settings.live for input in job.inputs):
            run.rejects.fallback = job.run.rejects or os.path.join(folder.folder, REJECTS)

    async def check(self) -> Checked:
        run, execution = self._run, self._execution
        for path in (self._job.run.rejects, run.rejects.fallback) if self._keeper else ():
            if path and os.path.dirname(path) == run.folder:  # which may not have been made yet
                run.rejects.files[path] = DiscardedRejects()
            elif path:
                existing(path)
        keep_rejects(run, self._job.run.rejects, preview=True)
        if self._keeper:
            await in_thread(self._keeper.load)
        await execution.wire(plan_of(self._job), self._keeper.last["outputs"] if self._keeper else (), preview=True)
        for pump, format in zip(execution.pumps, await execution.formats(), strict=True):
            layout = await pump.feed.planned()
            if all(source.layout or not source.traits.forgiving for source in pump.feed.sources()):  # else it may grow
                pump.sink.check(layout, format)
        steps = {name: await feeds[0].planned() for name, (_, feeds) in run.steps.items()}
        return Checked(steps, [feed.layout or Layout() for feed in execution.feeds])

    async def serve(self, stop: asyncio.Event, watch: Watch) -> Summary:
        job, run, keeper = self._job, self._run, self._keeper
        if keeper:
            if path := job.run.rejects or run.rejects.fallback:
                run.places.reserve(path)
                if existing(path) and os.path.isfile(path) and os.path.dirname(path) != run.folder:
                    refuse_foreign_file(path, OutputOptions())
                keeper.rejects = DurableRejects(run, path, job.keeping.max_rejects_size, resumes=job.resumes)
                run.rejects.files[path] = keeper.rejects
            await in_thread(keeper.load)
            if keeper.last["finished"]:
                log.info("the job finished in an earlier run. To run it again, remove %s.", job.keeping.state)
                return Summary(keeper.last["finished"])
        try:
            await self._start()
            async with watch(run):
                return await self._operate(stop)
        except (DataError, UsageError):
            if keeper and run.begun.is_set():
                await keeper.note_failure()
            raise

    async def _start(self) -> None:
        keeper, execution = self._keeper, self._execution
        if keeper:
            await through_a_full_disk(partial(in_thread, keeper.create), self._run.obstacles)
        await execution.wire(plan_of(self._job), keeper.last["outputs"] if keeper else ())
        if keeper and keeper.rejects:
            await in_thread(partial(keeper.rejects.recover, keeper.last["rejects"]))
        for output, state in keeper.replaced if keeper else ():
            await _close(self._run, output, state)
        await execution.open()
        if keeper:
            await (
                execution.checkpoint()
            )  # where the outputs stand, and a broker's start and end, are fixed only by this

    async def _operate(self, stop: asyncio.Event) -> Summary:
        job, run, execution = self._job, self._run, self._execution
        status = Status(run, execution.hold_ups, job, self._keeper, "running")
        if job.server:
            from streammerge.daemon.server import serve

            log.info("serving on %s", await run.listeners.enter_async_context(serve(job.server, run.endpoints, status)))
        log.info("the job is running.")
        try:
            await run.race(execution.drain(job.keeping.checkpoint_interval), self._obey(stop, status))
            if run.stopped and self._keeper and not job.resumes:
                return run.counters.summary()
            summary = await execution.finish()
        except Exception:
            status.stage = "failed"
            raise
        status.stage = "finished"
        return summary

    async def _obey(self, stop: asyncio.Event, status: Status) -> None:
        """Returns when the last checkpoint may be taken. A job without state goes on until its outputs have ended."""
        run, keeper = self._run, self._keeper
        await stop.wait()
        if keeper or self._execution.endless:
            status.stage = "stopping"
            log.info("stopping.")
            await run.listeners.aclose()
        if not keeper:
            if self._execution.endless:
                self._execution.end_outputs()
            await asyncio.Event().wait()
        assert keeper
        deadline, seen = time.monotonic() + _DRAIN, None
        while seen != (seen := keeper.state.snapshot()) and time.monotonic() < deadline:
            await asyncio.sleep(0.15)
        run.stopped = True


async def _close(run: Run, output: OutputSpec, saved: Any) -> None:
    """End a file that the job no longer writes at its last checkpoint, where the new output begins."""
    with suppress(ResourceError, UsageError):  # it may have been removed, or closed by an earlier start
        context = OutputContext(run, output.name, output.options, output.folder, resumes=True, saved=saved)
        sink = output.connector.load("sink")(output.settings, context)
        await sink.open(saved)
        await sink.end()
        await sink.prepare()
        await sink.sync()
        await sink.commit()
