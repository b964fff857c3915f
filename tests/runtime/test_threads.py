"""A thread call is never left running."""

import asyncio
import threading

import pytest

from streammerge.runtime.threads import in_thread


async def test_repeated_cancellation_waits_for_the_call():
    started, may_end, ended, asked = threading.Event(), threading.Event(), [], []

    def work():
        started.set()
        ended.append(may_end.wait())

    task = asyncio.create_task(in_thread(work, on_cancel=lambda: asked.append(True)))
    await in_thread(started.wait)
    for _ in range(3):
        task.cancel()
        await asyncio.sleep(0)
    assert not task.done()
    may_end.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ended == asked == [True]
