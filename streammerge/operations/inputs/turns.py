"""Reading a step's deferred inputs a few at a time, so that memory does not grow with their number."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from streammerge.runtime.channel import Channel, any_emptied


class Turns:
    """They are given in order. An input that its operator cannot do without goes out of turn, so none is stuck."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: dict[Channel, asyncio.Event] = {}

    @asynccontextmanager
    async def of(self, channel: Channel) -> AsyncIterator[None]:
        """A turn lasts until the operator has taken the input's last record from this channel."""
        self._waiting[channel] = given = asyncio.Event()
        channel.when_awaited(partial(self._give, channel))
        if self._free > 0 or channel.awaited_since is not None:
            self._give(channel)
        await given.wait()
        yield
        await any_emptied([channel])
        self._free += 1
        if self._free > 0 and self._waiting:
            self._give(next(iter(self._waiting)))

    def _give(self, channel: Channel) -> None:
        self._free -= 1
        channel.when_awaited(None)
        self._waiting.pop(channel).set()
