"""Running a job in the foreground: signals, logs and progress."""

import asyncio
import json
import logging
import signal
import sys
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial

from streammerge.cli.process import share_one_heap
from streammerge.daemon.service import serve_job
from streammerge.jobs.job import Job
from streammerge.runtime.counts import Summary

_GRACE = 8.0  # for a stop to flush, before it is forced


class _Plain(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar redirects it.
        print(f"{record.levelname.lower()}: {record.getMessage()}", file=sys.stderr)


class _JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        print(
            json.dumps({"time": time, "level": record.levelname.lower(), "message": record.getMessage()}),
            file=sys.stderr,
        )


def show_log(*, quiet: bool, daemon: bool = False) -> None:
    """A command shows warnings. A daemon says more, and in JSON unless a person is watching."""
    log = logging.getLogger("streammerge")
    log.propagate = False
    log.setLevel(logging.INFO if daemon else logging.WARNING)
    log.handlers = [
        logging.NullHandler() if quiet else _JsonLines() if daemon and not sys.stderr.isatty() else _Plain()
    ]


def run_in_foreground(job: Job, *, progress: bool) -> Summary | int:
    """The summary, or the exit code of a run that a signal ended."""
    if not any(input.settings.threaded for input in job.inputs):
        share_one_heap()
    outcome = asyncio.run(_until_signalled(job, progress and sys.stderr.isatty()))
    if progress and isinstance(outcome, Summary):
        _print_closing_lines(job, outcome)
    return outcome


def _print_closing_lines(job: Job, summary: Summary) -> None:
    for step, own in job.by_step(summary):
        if lines := step.operation.closing(own):
            print(lines, file=sys.stderr)


async def _until_signalled(job: Job, progress: bool) -> Summary | int:
    loop, received = asyncio.get_running_loop(), []
    stop, deadline = asyncio.Event(), asyncio.timeout(None)
    graceful = bool(job.is_endless or job.keeping.state)

    def on_signal(number: signal.Signals) -> None:
        received.append(number)
        if graceful:
            stop.set()
        with suppress(RuntimeError):  # the time is up already, or the run has just ended
            deadline.reschedule(loop.time() + (_GRACE if graceful and len(received) == 1 else 0))

    if progress:
        from streammerge.cli.progress import showing_progress
    signals = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    try:
        async with deadline:
            for number in signals:
                loop.add_signal_handler(number, on_signal, number)
            summary = await serve_job(job, stop, partial(showing_progress, job) if progress else nullcontext)
    except TimeoutError:
        if not received:
            raise
    if not received:
        return summary
    is_a_check = not job.is_endless and any(getattr(step.options, "exit_code", False) for step in job.steps)
    return 0 if graceful and received[0] == signal.SIGTERM and not is_a_check else 128 + received[0]
