"""The library's way to run a job file."""

import asyncio
import os

from streammerge.jobs.job import Watch, unwatched
from streammerge.jobs.spec import JobSpec
from streammerge.runtime.counters import Summary


async def run_job(path: str | os.PathLike[str], *, stop: asyncio.Event | None = None) -> Summary:
    """Run a job file until its inputs end.

    Setting `stop` ends a job that has state as SIGTERM does: it flushes, takes a checkpoint and returns.
    Cancelling it is like a crash, which loses nothing either.
    """
    from streammerge.jobs.file import read_job

    return await run_spec(read_job(os.fspath(path)), stop or asyncio.Event())


async def run_spec(spec: JobSpec, stop: asyncio.Event, watch: Watch = unwatched) -> Summary:
    if spec.is_plain:
        return await spec.plain_job().run(stop if spec.follows else None, watch)
    from streammerge.daemon.service import serve_job

    return await serve_job(spec, stop, watch)
