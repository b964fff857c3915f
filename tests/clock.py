"""An event loop whose clock jumps to the next timer, for tests of timeouts. It suits Python inputs only."""

import asyncio
import functools
import selectors
from unittest.mock import patch

_AN_HOUR = 3600


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None and self.now < _AN_HOUR, "every task is waiting, for ever"
        self.now += timeout
        return super().select(0)


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Jumping()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def block(self, seconds):
        """What `time.sleep` does to a real loop."""
        self._clock.now += seconds


def run_virtually(coroutine):
    async def inline(pool, function):  # the clock would run on during a thread's work
        return function()

    with patch("streammerge.runtime.run.in_pool", inline), asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def virtual_time(test):
    """Run an async test on the virtual clock, which starts at 0."""

    @functools.wraps(test)
    def run(*arguments, **keywords):
        run_virtually(test(*arguments, **keywords))

    return run


def now():
    return round(asyncio.get_running_loop().time(), 3)


async def timed(*events, end=None):
    """An input that gives each `(time, record)` at its time, and ends at `end`."""
    for time, record in events:
        if time > now():
            await asyncio.sleep(time - now())
        yield record
    if end:
        await asyncio.sleep(end - now())


async def timeline(stream):
    """Each record of a stream, as `(time, record)`."""
    async with stream as records:
        return [(now(), record) async for record in records]
