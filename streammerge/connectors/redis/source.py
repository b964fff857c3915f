"""A Redis stream as an input.

The cursor is the last entry's `id`, the `end` to stop at if there is one, and `passed`: the stream's
`entries-added` less the entries that are still to be read. Redis trims in silence, so each fetch reads
the stream's counters too and checks them against `passed`.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from streammerge.connectors.messages import Cursor, InputContext, MessageLog, Messages
from streammerge.connectors.network import failures
from streammerge.connectors.network.batching import FetchCount, fitting
from streammerge.connectors.network.retry import logger, persist
from streammerge.connectors.redis.entries import payload_of
from streammerge.connectors.redis.link import Command, RedisLink, redis_link
from streammerge.connectors.redis.settings import RedisInput
from streammerge.errors import ResourceError, shown

_BEFORE_ALL = "0-0"
_BLOCK_MS = 2000


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))


class _Counters:
    """A reply to XINFO STREAM."""

    def __init__(self, reply: list[Any], address: str) -> None:
        info = dict(zip(reply[::2], reply[1::2], strict=True))
        if b"entries-added" not in info:
            raise ResourceError(f"{address} is too old to tell what was trimmed.", "Use Redis 7.0 or later.")
        self.added: int = info[b"entries-added"]
        self.length: int = info[b"length"]
        self.newest: str = info[b"last-generated-id"].decode()
        self.deleted: str = info[b"max-deleted-entry-id"].decode()
        self.first: str | None = info[b"first-entry"][0].decode() if self.length else None
        self.last: str | None = info[b"last-entry"][0].decode() if self.length else None
        self.removed = self.added - self.length


@asynccontextmanager
async def open_logs(options: RedisInput, context: InputContext) -> AsyncIterator[Sequence[MessageLog]]:
    async with redis_link(options) as link:
        log = _Log(context, link, options)
        await persist(log.first_cursor, link.address, options.connect_timeout)
        yield [log]


class _Log:
    def __init__(self, context: InputContext, link: RedisLink, options: RedisInput) -> None:
        self.name = context.name
        self._as_json = context.options.format in (None, "jsonl", "json")
        self._link = link
        self._options = options
        self._warned = False  # of fields that are not read
        self._field = options.record_field.encode()
        self._info: Command = ["XINFO", "STREAM", options.stream]
        self._count = FetchCount()
        self._cursor: Cursor = None
        self._caught_up = False

    async def seek(self, cursor: Cursor | None) -> Cursor:
        self._cursor = cursor or await persist(self.first_cursor, self._link.address)
        self._caught_up = False
        return self._cursor

    async def first_cursor(self) -> Cursor:
        (info,) = await self._inspect(self._info)
        stream = _Counters(info, self._link.address)
        if self._options.start == "end":
            at, passed = stream.newest, stream.added
        else:
            at, passed = _BEFORE_ALL, stream.removed
        return {"id": at, "passed": passed, "end": None if self._options.follow else stream.last or at}

    async def read(self, size: int) -> Messages | None:
        while (end := self._cursor["end"]) is None or _order(self._cursor["id"]) < _order(end):
            batch = await persist(partial(self._fetch, size), self._link.address)
            if batch.cursor != self._cursor:
                self._cursor = batch.cursor
                return batch
        return None

    async def release(self, cursor: Cursor) -> None:
        """The stream is not ours to trim."""

    async def _inspect(self, *commands: Command) -> list[Any]:
        key, address = self._options.stream, self._link.address
        *replies, exists = await self._link.pipeline(*commands, ["EXISTS", key])
        if not exists and self._cursor:
            raise failures.replaced(address, "the key is gone")
        if not exists:
            remedy = f"Add an entry first, or create it empty: XGROUP CREATE {key} any $ MKSTREAM"
            raise failures.missing(address, "stream", remedy)
        await self._link.check([*replies, exists])
        return replies

    async def _range(self, command: Command) -> tuple[_Counters, list[Any]]:
        """Entries, and counters that fit them.

        A transaction would do, but a full Redis 7.0 refuses even reads in one. So the counters are read on both
        sides, and it is all done again in the rare case that entries were removed in between.
        """
        while True:
            earlier, entries, later = await self._inspect(self._info, command, self._info)
            before, after = _Counters(earlier, self._link.address), _Counters(later, self._link.address)
            if before.removed == after.removed:
                return after, entries

    async def _fetch(self, size: int) -> Messages:
        key, at, end = self._options.stream, self._cursor["id"], self._cursor["end"]
        if self._caught_up and end is None:
            # This only waits. What it gives is read again, with the counters.
            self._caught_up = False
            await self._link.run(["XREAD", "COUNT", 1, "BLOCK", _BLOCK_MS, "STREAMS", key, at])
        # The range includes the entry at the cursor, to show that it is still there.
        count = self._count.within(size) + 1
        stream, entries = await self._range(["XRANGE", key, at, end or "+", "COUNT", count])
        anchored = bool(entries) and entries[0][0].decode() == at
        lost = self._verify(stream, anchored)
        del entries[:anchored]

        field, is_given = self._field, self._options.field is not None
        payloads = [
            pairs[1]
            if len(pairs) == 2 and pairs[0] == field
            else payload_of(id, pairs, field, as_json=self._as_json, keeps_others=not is_given)
            for id, pairs in entries
        ]
        if is_given and not self._warned and any(len(pairs) > 2 and field in pairs[::2] for _, pairs in entries):
            self._warned = True
            logger.warning(
                "%s has entries with other fields beside %s, and only that one is read. To read all of an entry's "
                "fields as its record, leave field out.",
                self._link.address,
                shown(field.decode()),
            )
        self._count.learn(payloads)
        del payloads[fitting(payloads, size) :]
        passed = self._cursor["passed"] + lost + len(payloads)
        at = entries[len(payloads) - 1][0].decode() if payloads else end or at
        self._caught_up = stream.last is None or _order(at) >= _order(stream.last)
        if self._caught_up and passed < stream.added and end is None:
            logger.warning("%s: %d unread entries were deleted", self._link.address, stream.added - passed)
            passed = stream.added
        return Messages(payloads, {"id": at, "passed": passed, "end": end})

    def _verify(self, stream: _Counters, anchored: bool) -> int:
        """Gives the number of unread entries that were trimmed, if the input is to go on without them."""
        address, at = self._link.address, self._cursor["id"]
        unread: int = stream.added - self._cursor["passed"]
        if unread < 0 or _order(stream.newest) < _order(at):
            raise failures.replaced(address, f"it ends before entry {at}")
        if stream.first is None or _order(stream.first) > _order(at):
            # All that is left is ahead of the cursor, so it must be exactly what is unread.
            if stream.length < unread:
                failures.report_loss(address, f"{unread - stream.length} after entry {at}", self._options.lost)
            if stream.length > unread:
                raise failures.replaced(address, f"its entries do not follow from entry {at}")
            return unread - stream.length
        if not anchored and _order(stream.deleted) < _order(at):
            raise failures.replaced(address, f"it never had entry {at}")
        return 0
