"""The one loop that moves a feed's records into a sink."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from streammerge.connectors.adapter import Adapter
from streammerge.connectors.sink import OutputContext, Sink, TooLarge
from streammerge.errors import DataError, ResourceError, UnfitValue
from streammerge.messages import say
from streammerge.plan.description import Pace
from streammerge.records.batch import Batch
from streammerge.runtime.channel import any_ready
from streammerge.runtime.feed import Feed
from streammerge.runtime.obstacles import Obstacle, Obstacles, held_by
from streammerge.wiring.wiring import StartAgain

T = TypeVar("T")
_BUSY = Obstacle("blocked", "it has not finished with what it was given", "Check the disk or the server that it is on.")
_QUIET = 0.1  # seconds without a record, after which a sink is idle


class Pump:
    """Records leave the feed and enter the sink in one `turn`, so whoever has the turn sees the two agree."""

    def __init__(self, feed: Feed, sink: Sink, format: str | None) -> None:
        """Without a `format`, the output takes that of its first input."""
        self.feed, self.sink = feed, sink
        self.adapter = Adapter(feed, sink, format)
        self.turn = asyncio.Lock()
        self.written = 0  # what the sink has taken for good
        self.in_hand = 0  # what has left the feed, and is not yet that
        self.obstacles = Obstacles()
        self.calls = 0  # of the sink, that are under way
        self._context, self._run = sink.context, sink.context.run
        self._ended = self.has_published = False

    async def pump(self) -> None:
        env, channel = self._context.env, self.feed.channel
        layout, format = await self.adapter.settle()
        if env.stopped and not (layout.fields or len(channel)):
            return
        await self._run.compute(partial(self.sink.check, layout, format))
        if not self.sink.appears_at_end:
            if self.feed.schema.pace == Pace.STORED:  # until it has a record, the run may yet start again
                await channel.peek()
                if isinstance(self._run.failure, StartAgain):
                    raise self._run.failure
            self.has_published = True
        async with self.turn:
            await self.call(self.sink.begin(layout, format))
        patience: float | None = _QUIET
        while not channel.done:
            if not channel.ready:
                await any_ready([channel], timeout=patience if channel.live else None)
            if batch := await channel.peek() if channel.ready else None:
                batch = await self.sink.admit(batch)
            async with self.turn:
                if not channel.ready:
                    patience = await self.call(self.sink.idle()) if channel.live else None
                elif batch:
                    patience, batch = _QUIET, batch.slice(0, min(len(batch), self.sink.takes(batch)))
                    channel.drop(len(batch))
                    self.in_hand = len(batch)
                    await self._adapt_and_write(batch, format)
                    del batch
            if self.sink.due:
                env.checkpoint_wanted.set()
        async with self.turn:
            await self.end()

    async def _adapt_and_write(self, batch: Batch, format: str) -> None:
        adapter, rejects, error = self.adapter, self._context.rejects, None
        if adapter.may_refuse(format) and (
            bad := await self._run.compute(partial(adapter.refusals, batch, format), batch.nbytes // 16)
        ):
            rejected, error = rejects.add(list(bad.values()))
            batch = batch.slice(0, list(bad)[rejected] if error else None).without(list(bad)[:rejected])
            self._count(0, rejected)
            await rejects.flush()
        if batch and adapter.levels(format):
            batch = await self._run.compute(partial(adapter.with_values, batch, format), batch.nbytes)
        if batch:
            await self._write(batch)
        if error:
            raise error

    async def call(self, call: Awaitable[T]) -> T:
        """Await a method of the sink. If that takes long, the output shows as held up."""
        self.calls += 1
        try:
            with self._run.busy(), self.obstacles.collecting(), held_by(_BUSY):
                return await call
        finally:
            self.calls -= 1

    async def end(self) -> None:
        if not self._ended:
            self._ended = True
            await self.call(self.sink.end())
            self._count(0, 0)

    async def _write(self, batch: Batch) -> None:
        if self.sink.set_aside is None:
            return await write_or_reject(
                self._context, lambda some: self.call(self.sink.write(some)), batch, self._count
            )
        await self.call(self.sink.write(batch))
        return self._count(len(batch), 0)

    def _count(self, written: int, rejected: int) -> None:
        self.in_hand -= written + rejected
        self.written += written - self.sink.take_set_aside()

    def snapshot(self) -> int:
        return self.written

    def restore(self, saved: int) -> None:
        self.written = saved


async def write_or_reject(
    context: OutputContext, write: Callable[[Batch], Awaitable[None]], batch: Batch, count: Callable[[int, int], None]
) -> None:
    """A record that the output cannot hold is found by halving. A sender's is set aside; an unfit one may be.

    `count` is told of those that have been written, and of those that have been rejected.
    """
    try:
        await write(batch)
        count(len(batch), 0)
    except (DataError, TooLarge) as error:
        fatal = not isinstance(error, UnfitValue)
        may_reject = context.has_senders or (bool(context.env.rejects.files) and not fatal)
        if isinstance(error, DataError) and not may_reject:
            raise
        if sent := getattr(error, "sent", 0):
            count(sent, 0)
            await write_or_reject(context, write, batch.slice(sent), count)
        elif half := len(batch) // 2:
            await write_or_reject(context, write, batch.slice(0, half), count)
            await write_or_reject(context, write, batch.slice(half), count)
        elif not may_reject:
            raise ResourceError(say("{}: {}", batch.place(0), error.problem), error.remedy) from None
        else:
            bad = batch.bad(
                0, error.problem, error.remedy, fatal=fatal, kind="unwritable", part=getattr(error, "at_fault", 0)
            )
            if refusal := context.rejects.add([bad])[1]:
                raise refusal from None
            count(0, 1)
            await context.rejects.flush()
