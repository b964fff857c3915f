"""The reader that `async with` gives: the records of a running stream."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from operator import length_hint
from typing import Any, Generic, Self, TypeVar

from streammerge.connectors.python.objects import Objects, as_objects
from streammerge.errors import Error, ResourceError, UsageError
from streammerge.jobs.execution import Execution
from streammerge.options.wording import speaking
from streammerge.plan.nodes import Port
from streammerge.records.batch import Batch
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.runtime.counts import Summary
from streammerge.runtime.threads import to_the_end

T = TypeVar("T")
_OBJECTS_AT_ONCE = 4096  # making Python objects holds the GIL, and so the loop


class Reader(Generic[T]):
    """An async iterator of records.

    It is a class, not a generator, so that a read that times out loses nothing and can be repeated.
    """

    def __init__(self, execution: Execution, output: int, as_port: Callable[[Any], Port], *, finishes: bool) -> None:
        """If it `finishes`, the run's reports are written when it has been read to its end."""
        run, feed = execution.run, execution.feeds[output]
        self._execution, self._run, self._feed, self._as_port = execution, run, feed, as_port
        self._node = execution.wiring.plan.outputs[output].node
        self._records: Iterator[T] = iter(())
        self._batch: Batch | None = None
        self._tags: list[int] | None = None
        self._finishes = finishes
        self._converting: tuple[int, asyncio.Task[Objects]] | None = None  # and its place in the channel
        self._left_over: list[Batch] | Error | None = None
        run.last_looks.append(self._collect_left_over)
        # Another task may still be waiting in a read.
        run.cleanup.callback(feed.channel.fail, _closed())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        for record in self._records:
            return record
        while await self._refill():
            for record in self._records:
                return record
        raise StopAsyncIteration

    def batches(self) -> AsyncIterator[list[T]]:
        """Lists of the records that are ready. None is empty."""
        return _View(self, lambda: list(self._records))

    def tagged(self) -> AsyncIterator[tuple[int, T]]:
        """Pairs of an input's index and its record."""
        return _View(self, lambda: (self._tag(), next(self._records)))

    def stats(self) -> Summary:
        """The counts so far. `written` counts the records that this reader has given."""
        return self._execution.summarizer.summary(self._execution.taken - length_hint(self._records))

    def add(self, input: Any) -> None:
        """Give a greedy merge one more input."""
        self._check_open()
        self._execution.add_input(self._node, self._as_port(input))

    def unconsumed(self) -> list[T]:
        """After an early exit, the records that were read ahead: each input's in order, objects as they came."""
        if self._left_over is None:
            raise UsageError("the inputs are still being read.", "Call unconsumed() after the async with block.")
        if isinstance(self._left_over, Error):
            raise self._left_over
        count = length_hint(self._records)
        unread = [self._batch.slice(len(self._batch) - count)] if self._batch and count else []
        parts = (batch.rows for batch in (*unread, *self._left_over))
        return [
            each for rows in parts for each in (rows.unshaped() if isinstance(rows, ObjectRows) else rows).objects()
        ]

    def _collect_left_over(self) -> None:
        """Called when the run has stopped, while what it spilled can still be read."""
        try:
            if self._run.spool.size > self._run.budget.memory:
                raise ResourceError("more was read ahead than fits in memory.", "Raise memory=, or do not spool.")
            self._left_over = list(self._feed.unconsumed())
        except Error as error:
            self._left_over = error

    async def _refill(self) -> bool:
        with speaking(self._execution.env.wording):  # the caller may catch an error before it leaves the run
            return await self._take_batch()

    async def _take_batch(self) -> bool:
        channel = self._feed.channel
        while not length_hint(self._records):  # another task may be reading too
            self._check_open()
            before = channel.taken
            if not (batch := await channel.peek()):
                if self._finishes:
                    self._finishes = False
                    await to_the_end(self._execution.finish())
                return False
            if isinstance(batch.rows, ObjectRows):
                records, count = batch.rows.items, len(batch)
            else:
                batch, records, count = await self._converted(batch.slice(0, _OBJECTS_AT_ONCE))
            if channel.taken == before:
                channel.drop(count)
                self._records, self._batch, self._tags = iter(records), batch, None
        return True

    async def _converted(self, batch: Batch) -> Objects:
        """The work outlives a read that times out, or reads that all time out would begin it again for ever."""
        if not self._converting or self._converting[0] != self._feed.channel.taken:
            task = self._run.spawn(as_objects(self._run, self._feed, batch, self._execution.rejects))
            self._converting = self._feed.channel.taken, task
        _, task = self._converting
        await asyncio.wait([task])
        self._check_open()
        return task.result()

    def _tag(self) -> int:
        """The index of the input that the next record is from."""
        if self._tags is None:
            assert self._batch
            indices = self._feed.tags()
            self._tags = [indices[input.number] for input in self._batch.origin.inputs()]
        return self._tags[-length_hint(self._records)]

    def _check_open(self) -> None:
        if self._run.closing:
            raise _closed()


def _closed() -> UsageError:
    return UsageError("this stream has been closed.", "Read it inside its async with block.")


class _View(AsyncIterator[T]):
    def __init__(self, reader: Reader[Any], take: Callable[[], T]) -> None:
        self._reader, self._take = reader, take

    async def __anext__(self) -> T:
        if await self._reader._refill():
            return self._take()
        raise StopAsyncIteration
