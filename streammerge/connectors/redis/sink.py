"""A Redis stream as an output."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from streammerge.connectors.message_sink import MessageSink
from streammerge.connectors.network import failures
from streammerge.connectors.network.batching import windows
from streammerge.connectors.network.retry import Outage, persist
from streammerge.connectors.redis.link import RedisLink
from streammerge.connectors.redis.settings import RedisOutput
from streammerge.connectors.sink import OutputContext
from streammerge.errors import ResourceError

_LIMITS = ("proto-max-bulk-len", "client-query-buffer-limit")
_LEAST_LIMIT = 1 << 20  # neither can be set lower


class RedisSink(MessageSink):
    def __init__(self, options: RedisOutput, context: OutputContext) -> None:
        super().__init__(options, context)
        self._link = RedisLink(options)
        self._add = (b"XADD", options.stream.encode(), b"*", options.record_field.encode())
        self._most = 0  # entries in one transaction

    async def open(self, saved: Any) -> None:
        # XLEN accepts a key that does not exist yet, and refuses one of another type.
        probe = partial(self._link.run, ["XLEN", self.settings.stream])
        await persist(probe, self._link.address, self.settings.connect_timeout)

    async def abort(self) -> None:
        await self._link.close()

    async def send(self, payloads: Sequence[bytes], keys: Sequence[bytes | None] | None) -> None:
        sent = 0
        for window in windows(payloads):
            await persist(partial(self._refuse_too_large, len(window[0]), sent), self._link.address)
            unsent, self._most = list(window), len(window)
            while unsent:
                await persist(partial(self._append, unsent), self._link.address)
            sent += len(window)

    async def _refuse_too_large(self, size: int, sent: int) -> None:
        """The server would just close the connection, as in an outage. So large a payload is alone in its window."""
        for setting in _LIMITS if size > _LEAST_LIMIT else ():
            reply = []
            with suppress(ResourceError):  # CONFIG is often forbidden
                reply = await self._link.run(["CONFIG", "GET", setting])
            if reply and size > int(reply[1]):
                raise failures.too_large(self._link.address, f"the server's {setting}", sent)

    async def _append(self, unsent: list[bytes]) -> None:
        """Add some, and remove them from `unsent`."""
        some = unsent[: self._most]
        try:
            # In a bare pipeline, a server short of memory could refuse one entry and take the next.
            await self._link.atomically(*[(*self._add, payload) for payload in some])
        except Outage:
            # A queued transaction counts against maxmemory, so a large one may never fit where a small one does.
            self._most = max(1, len(some) // 4)
            raise
        del unsent[: len(some)]
