"""The progress bar and the closing line, on a terminal."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from streammerge.jobs.execution import Execution
from streammerge.jobs.job import Job
from streammerge.options.values import size_text
from streammerge.runtime.counts import Summary

_LONG_WORK = 0.7


@asynccontextmanager
async def showing_progress(job: Job, execution: Execution) -> AsyncIterator[None]:
    started = time.monotonic()
    # Records on the same terminal are progress enough, and a bar would tear them.
    shares_terminal = sys.stdout.isatty() and any(output.settings.path_in("") == "-" for output in job.outputs)
    bar = None if shares_terminal else asyncio.create_task(_draw(execution))
    try:
        yield
    finally:
        if bar:
            bar.cancel()
            await asyncio.wait([bar])
    seconds = time.monotonic() - started
    if not shares_terminal or seconds > _LONG_WORK:
        print(f"{_counts(execution.summary())} in {seconds:.1f} s", file=sys.stderr)


async def _draw(execution: Execution) -> None:
    await asyncio.sleep(_LONG_WORK)
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False) as progress:
        task = progress.add_task("", total=None)
        while True:
            run, inputs = execution.run, list(execution.env.inputs)
            sizes = [counts.size for counts in inputs if counts.size is not None]
            spilled = f", {size_text(run.spool.size)} on disk" if run.spool.size else ""
            progress.update(
                task,
                total=sum(sizes) if len(sizes) == len(inputs) else None,
                completed=sum(counts.bytes_read for counts in inputs),
                description=_counts(execution.summary()) + spilled,
                refresh=True,
            )
            await asyncio.sleep(0.2)


def _counts(summary: Summary) -> str:
    counts = {
        "read": sum(each.read for each in summary.inputs),
        "written": summary.written,
        **{name: n for name in ("skipped", "rejected") if (n := sum(getattr(each, name) for each in summary.inputs))},
        **summary.get("flags", {}),
        **{f"unpaired in {side.upper()}": count for side, count in summary.get("unpaired", {}).items()},
    }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
