"""The life of a job: its start from a checkpoint, its server, and its stop. `check` goes through the same start."""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from streammerge.connectors.connector import DeclaredInput
from streammerge.connectors.files.encoded import existing, refuse_foreign_file
from streammerge.connectors.files.growing_file import through_a_full_disk
from streammerge.connectors.reports import DiscardedRejects, report_sink
from streammerge.daemon.rejects import DurableRejects
from streammerge.daemon.status import Status
from streammerge.errors import DataError, UsageError
from streammerge.formats.options import OutputOptions
from streammerge.jobs.execution import Execution, guessing_once, reserve_outputs, rewritten
from streammerge.jobs.job import REJECTS, Job
from streammerge.jobs.planning import outputs_of
from streammerge.options.wording import Wording, speaking
from streammerge.plan.binding import BoundPlan
from streammerge.runtime.counts import Summary, as_summary
from streammerge.runtime.disk import Disk
from streammerge.runtime.environment import Environment, new_environment
from streammerge.runtime.state import Scope
from streammerge.runtime.threads import in_thread
from streammerge.wiring.wiring import Surveys

if TYPE_CHECKING:
    from streammerge.daemon.folder import StateFolder

log = logging.getLogger("streammerge")
_DRAIN = 2.0  # how long a stop waits for what has come in to go out
Watch = Callable[[Execution], AbstractAsyncContextManager[object]]  # shows a run's progress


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

    async def attempt(surveys: Surveys | None) -> Summary:
        async with new_environment(job.run, job.keeping.state, disk) as env:
            return await Service(job, env, folder).serve(stop, watch, surveys)

    disk = disk or Disk()
    with _folder(job.keeping.state, disk) if job.keeping.state else nullcontext() as folder:
        return await guessing_once(attempt)


async def check_job(job: Job) -> BoundPlan:
    """Refuse what a run would before its first record. Gives the schemas, as far as the files show them."""
    options, state = replace(job.run, temp_dir=job.run.temp_dir or tempfile.gettempdir()), job.keeping.state
    async with new_environment(options, state) as env:
        return await Service(job, env, _folder(state, env.disk) if state else None).check()


def _folder(path: str, disk: Disk) -> StateFolder:
    from streammerge.daemon.folder import StateFolder  # a command without state starts sooner for not loading this

    return StateFolder(path, disk)


class Service:
    def __init__(self, job: Job, env: Environment, folder: StateFolder | None) -> None:
        self._job, self._env = job, env
        self._keeper = None
        if folder:
            from streammerge.daemon.keeper import Keeper

            self._keeper = Keeper(job, env, folder)
        reserve_outputs(env, job.outputs)
        if job.path:
            env.places.read(job.path)
        self._rejects = job.run.rejects
        if folder and any(input.settings.live for input in job.inputs):
            self._rejects = self._rejects or os.path.join(folder.folder, REJECTS)
            env.rejects.use_for_senders(self._rejects)

    async def _execution(self, kind: type[DeclaredInput], surveys: Surveys | None = None) -> Execution:
        job, keeper = self._job, self._keeper
        state = Scope(keeper.state if keeper and job.resumes else None)
        ports = outputs_of(job, state, kind)
        ports, outputs = await rewritten(self._env, ports, job.outputs, is_checked=kind is not DeclaredInput)
        return Execution(self._env, ports, outputs, state, keeper, surveys, has_steps=not job.is_short)

    async def check(self) -> BoundPlan:
        from streammerge.connectors.unopened import CheckedInput

        env, keeper = self._env, self._keeper
        if path := self._rejects:
            if os.path.dirname(path) != env.folder:  # which may not have been made yet
                report_sink(env, path)
            env.rejects.files[path] = DiscardedRejects()
        if keeper:
            await in_thread(keeper.load)
        return await (await self._execution(CheckedInput)).check(keeper.last["outputs"] if keeper else ())

    async def serve(self, stop: asyncio.Event, watch: Watch, surveys: Surveys | None) -> Summary:
        job, env, keeper = self._job, self._env, self._keeper
        if keeper:
            if path := self._rejects:
                env.places.reserve(path)
                if existing(path) and os.path.isfile(path) and os.path.dirname(path) != env.folder:
                    refuse_foreign_file(path, OutputOptions())
                env.rejects.files[path] = keeper.rejects = DurableRejects(
                    env, path, job.keeping.max_rejects_size, resumes=job.resumes
                )
            await in_thread(keeper.load)
            if keeper.last["finished"]:
                log.warning("the job finished in an earlier run. To run it again, remove %s.", job.keeping.state)
                return Summary(as_summary(keeper.last["finished"]))
        try:
            if earlier := await self._start(execution := await self._execution(DeclaredInput, surveys)):
                return earlier
            async with watch(execution):
                return await self._operate(execution, stop)
        except (DataError, UsageError):
            if keeper and env.run.begun.is_set():
                await keeper.note_failure()
            raise

    async def _start(self, execution: Execution) -> Summary | None:
        """Gives the summary of an earlier run, if it has only had to publish the rest of that."""
        keeper = self._keeper
        if keeper:
            await through_a_full_disk(partial(in_thread, keeper.create), self._env.obstacles)
        await execution.wire(keeper.last["outputs"] if keeper else (), may_start_again=not self._job.is_daemon)
        if self._job.resumes:
            await self._recover_rejects()
        if keeper:
            await keeper.close_replaced()
        await execution.open()
        if keeper and not self._job.resumes:
            outputs = zip(self._job.outputs, execution.pumps, strict=False)
            if earlier := await keeper.settle(
                [each for each, pump in outputs if pump.sink.is_published(committed=False)]
            ):
                return earlier
            await self._recover_rejects()
        if keeper:  # where the outputs stand, and a broker's start and end, are fixed only by a checkpoint
            await execution.checkpoint()
        return None

    async def _recover_rejects(self) -> None:
        if (keeper := self._keeper) and keeper.rejects:
            await in_thread(partial(keeper.rejects.recover, keeper.last["rejects"]))

    async def _operate(self, execution: Execution, stop: asyncio.Event) -> Summary:
        job, env = self._job, self._env
        status = Status(env, execution.hold_ups, execution, job, self._keeper, "running")
        async with self._serving(status):
            log.info("the job is running.")
            try:
                await env.run.race(
                    execution.drain(job.keeping.checkpoint_interval), self._obey(execution, stop, status)
                )
                if env.stopped and self._keeper and not job.resumes:
                    return execution.summary()
                summary = await execution.finish()
            except Exception:
                status.stage = "failed"
                raise
            status.stage = "stopping" if env.stopped else "finished"
            return summary

    @asynccontextmanager
    async def _serving(self, status: Status) -> AsyncIterator[None]:
        """To the very end, so that the last status which the page gets has the final counts."""
        if not (options := self._job.server):
            yield
            return
        from streammerge.connectors.http.posts import Endpoints
        from streammerge.daemon.server import serve

        async with serve(options, self._env.shared(Endpoints), status, lambda: status.stage != "running") as url:
            log.info("serving on %s", url)
            yield

    async def _obey(self, execution: Execution, stop: asyncio.Event, status: Status) -> None:
        """Returns when the last checkpoint may be taken. A job without state goes on until its outputs have ended."""
        env, keeper = self._env, self._keeper
        await stop.wait()
        if keeper or execution.endless:
            status.stage = "stopping"
            log.info("stopping.")
            await env.listeners.aclose()
        if not keeper:
            if execution.endless:
                execution.end_outputs()
            await asyncio.Event().wait()
        assert keeper
        deadline, seen = time.monotonic() + _DRAIN, None
        while (seen != (seen := keeper.state.snapshot()) or not env.run.is_still) and time.monotonic() < deadline:
            await asyncio.sleep(0.15)
        env.stop()
