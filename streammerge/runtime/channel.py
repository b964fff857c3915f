"""The bounded queue of batches between a producer and an operator.

A channel is open, ended or failed. `peek` waits and consumes nothing, and `take` does not wait, so a
cancelled wait loses nothing. Records lie in three stretches, oldest first: `_front` in memory,
`_spilled` on disk, and `_back` in memory.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

from streammerge.records.batch import Batch
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.runtime.budget import Budget
from streammerge.runtime.spool import Spool, Ticket
from streammerge.structs import dataclass

_BATCH_OVERHEAD = 2048
_LARGEST_SAMPLE = 16 << 20
_RECHECK = 0.05


@dataclass
class Overflow:
    """Where a full channel may spill, and whether it should now."""

    spool: Spool
    compute: Callable[[Callable[[], Any]], Awaitable[Any]]
    wanted: Callable[[], bool]


@dataclass(eq=False)
class _Spilled:
    batch: Batch | None  # until it is on disk
    ticket: Ticket | None = None

    def read(self) -> Batch:
        batch, ticket = self.batch, self.ticket
        return ticket.spool.read(ticket) if ticket else cast(Batch, batch)


class Channel:
    """A queue with one producer and one consumer, bounded in bytes, or for Python objects in records.

    A producer pushes without waiting, and then awaits `room`. So it can hand over records in the same step in
    which it gives them up, and a checkpoint finds each record in exactly one place. Where a core would otherwise be
    idle, the block that the consumer has peeked at leaves room for the producer to make the next.
    """

    def __init__(
        self,
        name: str,
        budget: Budget,
        buffer: int = 1024,
        *,
        live: bool = False,
        keyed: bool = True,
        upstream: "Channel | None" = None,
        reorders: bool = False,
    ) -> None:
        self.name = name
        self.live = live
        self.buffer = buffer
        self.overflow: Overflow | None = None
        self.upstream = upstream  # whose records come here through a stage
        self.reorders = reorders  # that stage holds records back
        self.working = False  # the producer has records in hand, or is held back
        self.ended = False
        self.error: BaseException | None = None
        self.pushed = 0  # records, since the start
        self.taken = 0
        self.visited = False  # its consumer has come to it
        self.awaited_since: float | None = None  # its consumer can do nothing until this channel has records
        self.passed_over = False  # its consumer takes it for idle, until it has records again
        self.on_demand: Callable[[], None] | None = None
        self._on_taken: Callable[[int], None] | None = None
        self._budget = budget
        self._keyed = keyed  # else it leads out of a step, whose keys mean nothing to the next
        self._now = asyncio.get_running_loop().time
        self._active_at = self._now()
        self._front: list[Batch] = []
        self._spilled: deque[_Spilled] = deque()
        self._back: list[Batch] = []
        self._front_load = self._back_load = 0.0  # 1 is full
        self._in_hand = 0.0  # the part of the load that the consumer is at work on
        self._wanted = self._wanted_bytes = 0  # the records that a sample asks for, and its size so far
        self._readers: set[asyncio.Future[None]] = set()
        self._writers: set[asyncio.Future[None]] = set()

    def __len__(self) -> int:
        return self.pushed - self.taken

    def __bool__(self) -> bool:
        return True

    # The producer's side

    @property
    def full(self) -> bool:
        if len(self) < self._wanted and self._wanted_bytes < _LARGEST_SAMPLE:
            return False
        return bool(self._spilled) or self._front_load + self._back_load - self._in_hand >= 1

    @property
    def has_spilled(self) -> bool:
        return bool(self._spilled)

    @property
    def fill(self) -> float:
        return min(self._front_load + self._back_load + len(self._spilled), 1.0)

    def push(self, batch: Batch) -> None:
        """Add a batch without waiting for room."""
        if not batch or self.ended or self.error:
            return
        batch = batch if self._keyed else Batch(batch.rows, batch.origin, changes=batch.changes)
        if self._back or self._spilled or (self.overflow and self.full):
            self._back.append(batch)
            self._back_load += self._load(batch)
        else:
            self._front.append(batch)
            self._front_load += self._load(batch)
        self.pushed += len(batch)
        self._wanted_bytes += batch.nbytes if self._wanted else 0
        self._active_at, self.awaited_since, self.passed_over = self._now(), None, False
        _wake(self._readers)

    async def put(self, batch: Batch) -> None:
        """Add a batch at once, then wait until there is room for another."""
        self.push(batch)
        await self.room()

    async def room(self) -> None:
        while self.full:
            if self.overflow and self.overflow.wanted():
                return await self._spill(self.overflow)
            await _signalled([self._writers], _RECHECK if self.overflow else None)
        return None

    @contextmanager
    def busy(self) -> Iterator[None]:
        """The producer has something in hand, so its input does not count as silent."""
        self.working = True
        try:
            yield
        finally:
            self.working = False
            self.stir()

    def set_working(self, working: bool) -> None:
        """As `busy`, for a producer that has something in hand across its calls."""
        self.working = working

    def count_with(self, on_taken: Callable[[int], None]) -> None:
        """It is told how many records the consumer takes."""
        self._on_taken = on_taken

    def stir(self) -> None:
        """Its input's silence counts from now."""
        self._active_at = self._now()

    def end(self) -> None:
        """Whatever is pushed after this is not passed on."""
        self.ended, self.awaited_since, self.passed_over = self.error is None, None, False
        self.nudge()

    def reopen(self) -> None:
        self.ended = False

    def fail(self, error: BaseException) -> None:
        """The consumer gets `error` after the records before it."""
        if self.error is None and not self.ended:
            self.error = error
            self.nudge()

    def nudge(self) -> None:
        _wake(self._readers)

    # The consumer's side

    @property
    def ready(self) -> bool:
        """Whether `peek` can answer without waiting for the producer."""
        return self.pushed > self.taken or self.ended or self.error is not None

    @property
    def done(self) -> bool:
        return self.ended and self.pushed == self.taken

    def all_shown(self, count: int) -> bool:
        """Whether these `count` records at the front are all that there will be."""
        return self.ended and count == len(self)

    @property
    def silent_since(self) -> float | None:
        """Since when the input has been empty and being read, if it is."""
        if len(self) or self.working or not self.live:
            return None
        since = self.upstream.silent_since if self.upstream else self._active_at
        return since if since is None or self.reorders else max(since, self._active_at)

    async def peek(self, least: int = 1) -> Batch | None:
        """The records at the front, which are at `least` so many if the channel has them; None at the end."""
        self.visited = True
        while not self._front or (least > 1 and sum(map(len, self._front)) < min(least, len(self))):
            if self._spilled:
                await self._load_spilled()
            elif self._back:
                self._front, self._back = self._front + self._back, []
                self._front_load, self._back_load = self._front_load + self._back_load, 0
            elif self.error is not None:
                raise self.error
            elif self.ended:
                return None
            else:
                await any_ready([self], starving=True)
        if len(self._front) > 1:
            self._front = [Batch.concat(self._front)]
        if self._budget.overlaps and not (self.live or self._in_hand or isinstance(self._front[0].rows, ObjectRows)):
            self._in_hand = min(self._front_load, 1.5)
            _wake(self._writers)
        return self._front[0]

    def take(self, count: int) -> Batch:
        """Consume the first `count` of the records that `peek` showed."""
        head = self._front[0]
        self.drop(count)
        return head.slice(0, count)

    def drop(self, count: int) -> None:
        """Like `take`, for a consumer that has the records from `peek`."""
        if not count:
            return
        head = self._front[0]
        if count == len(head):
            del self._front[0]
            self._front_load = sum(map(self._load, self._front))
        else:
            self._front_load *= 1 - count / sum(map(len, self._front))
            self._front[0] = head.slice(count)
        self.taken, self._in_hand = self.taken + count, 0
        if self._on_taken:
            self._on_taken(count)
        self._active_at = self._now()
        _wake(self._writers)

    async def next(self) -> Batch | None:
        """Consume whatever is at the front."""
        return self.take(len(batch)) if (batch := await self.peek()) else None

    def want(self, count: int) -> None:
        """Let the producer bring `count` records, however little room there is."""
        spilled = (each.ticket.size for each in self._spilled if each.ticket)
        self._wanted, self._wanted_bytes = count, sum(batch.nbytes for batch in self._front) + sum(spilled)
        _wake(self._writers)

    async def news(self, timeout: float | None) -> None:
        """Wait for more records, the end, or a nudge."""
        await _signalled([self._readers], timeout)

    async def until_done(self) -> None:
        while not self.done:
            await _signalled([self._writers if len(self) else self._readers], None)

    def remaining(self) -> Iterable[Batch]:
        """What has not been taken. This blocks to read what was spilled."""
        yield from self._front
        for spilled in self._spilled:
            yield spilled.read()
        yield from self._back

    def pass_over(self, is_idle: bool) -> None:
        """Say whether it has been empty for so long that its consumer goes on without it."""
        self.passed_over, self.awaited_since = is_idle, None if is_idle else self.awaited_since

    def when_awaited(self, call: Callable[[], None] | None) -> None:
        self.on_demand = call

    def snapshot(self) -> list[Any]:
        return [*self._front, *(each.batch or each.ticket for each in self._spilled), *self._back]

    def restore(self, saved: Iterable[Batch | Ticket]) -> None:
        for records in saved:
            if isinstance(records, Batch):
                self.push(records)
            else:
                self._spilled += [*map(_Spilled, self._back), _Spilled(None, records)]
                self._back, self._back_load = [], 0
                self.pushed += records.count

    def put_back(self, saved: Iterable[Batch | Ticket]) -> None:
        """Restore records in front of those that have been restored already."""
        later = self.snapshot()
        self._front, self._back, self._spilled = [], [], deque()
        self._front_load = self._back_load = self.pushed = 0
        self.restore([*saved, *later])

    def _load(self, batch: Batch) -> float:
        if isinstance(batch.rows, ObjectRows):
            return len(batch) / self.buffer * 1.000001  # so that `buffer` single records add up to full
        return (batch.nbytes + _BATCH_OVERHEAD) / self._budget.block

    async def _spill(self, overflow: Overflow) -> None:
        if self._back_load < 0.5:
            return
        batch = Batch.concat(self._back)
        spilled = _Spilled(batch)
        self._spilled.append(spilled)
        self._back, self._back_load = [], 0
        ticket = await overflow.compute(partial(overflow.spool.write, batch))
        if self._spilled and self._spilled[-1] is spilled:
            spilled.ticket, spilled.batch = ticket, None
        else:  # the consumer caught up meanwhile
            overflow.spool.release(ticket)

    async def _load_spilled(self) -> None:
        spilled = self._spilled[0]
        batch = await self.overflow.compute(spilled.read) if self.overflow and spilled.ticket else spilled.read()
        if self._spilled and self._spilled[0] is spilled:
            self._spilled.popleft()
            self._front.append(batch)
            self._front_load += self._load(batch)
            if spilled.ticket:
                spilled.ticket.spool.release(spilled.ticket)


async def any_ready(channels: Sequence[Channel], *, starving: bool = False, timeout: float | None = None) -> None:
    """Wait until one of the channels is ready, is nudged, or the time is up.

    `starving` says that other inputs have records which must wait for these, and may need to spill.
    """
    if any(channel.ready for channel in channels):
        return
    start_awaiting(channels if starving else ())
    await _signalled([channel._readers for channel in channels], timeout)


async def any_news(channels: Sequence[Channel], timeout: float | None) -> None:
    """Wait for more records in one of the channels, its end, or a nudge."""
    await _signalled([channel._readers for channel in channels], timeout)


def start_awaiting(channels: Iterable[Channel]) -> None:
    """Other inputs have records which must wait for these."""
    for channel in channels:
        if channel.awaited_since is None and not channel.passed_over:
            channel.awaited_since = asyncio.get_running_loop().time()
            if channel.on_demand:
                channel.on_demand()


def stop_awaiting(channels: Iterable[Channel]) -> None:
    """Their consumer is going on without them, so nothing has to spill on their account."""
    for channel in channels:
        channel.awaited_since = None


async def any_emptied(channels: Sequence[Channel]) -> None:
    while all(map(len, channels)):
        await _signalled([channel._writers for channel in channels], None)


async def _signalled(waiting_lists: Sequence[set[asyncio.Future[None]]], timeout: float | None) -> None:
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    timer = None if timeout is None else loop.call_later(timeout, _wake, [future])
    for waiters in waiting_lists:
        waiters.add(future)
    try:
        await future
    finally:
        if timer:
            timer.cancel()
        for waiters in waiting_lists:
            waiters.discard(future)


def _wake(waiters: Iterable[asyncio.Future[None]]) -> None:
    for future in waiters:
        if not future.done():
            future.set_result(None)
