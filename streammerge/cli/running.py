"""Running a job in the foreground: signals, warnings and progress."""

import asyncio
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from streammerge.jobs.job import Job
from streammerge.runtime.counters import Summary
from streammerge.runtime.run import Run

_GRACE = 8.0  # for a stop to flush, before it is forced


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar redirects it.
        print(f"warning: {record.getMessage()}", file=sys.stderr)


def show_warnings(*, quiet: bool) -> None:
    log = logging.getLogger("streammerge")
    log.propagate = False
    log.handlers = [logging.NullHandler() if quiet else _Warnings(logging.WARNING)]


def run_in_foreground(job: Job, *, quiet: bool, graceful: bool) -> Summary | int:
    """The summary, or the exit code of a run that a signal ended."""

    async def execute(run: Run) -> Summary:
        async with AsyncExitStack() as stack:
            if not quiet and sys.stderr.isatty():
                from streammerge.cli.progress import showing_progress

                await stack.enter_async_context(showing_progress(run, job))
            return await job.execute(run)

    show_warnings(quiet=quiet)
    return asyncio.run(_until_signalled(job, execute, graceful))


async def _until_signalled(job: Job, execute: Callable[[Run], Awaitable[Summary]], graceful: bool) -> Summary | int:
    loop, received = asyncio.get_running_loop(), []
    run, deadline = Run(job.options), asyncio.timeout(None)

    def on_signal(number: signal.Signals) -> None:
        received.append(number)
        if graceful:
            run.stop()
        if not deadline.expired():
            deadline.reschedule(loop.time() + (_GRACE if graceful and len(received) == 1 else 0))

    signals = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    try:
        async with deadline, run:
            for number in signals:
                loop.add_signal_handler(number, on_signal, number)
            summary = await execute(run)
    except TimeoutError:
        if not received:
            raise
    if not received:
        return summary
    return 0 if graceful and received[0] == signal.SIGTERM else 128 + received[0]
