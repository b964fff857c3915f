"""One connection to Redis, which runs pipelines and sorts their failures into passing and lasting."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from redis import exceptions
from redis.asyncio.connection import Connection, parse_url

from streammerge.connectors.network import failures
from streammerge.connectors.network.remote import client_context, refuse_untrusted
from streammerge.connectors.network.retry import Full, Outage
from streammerge.connectors.redis.settings import Redis
from streammerge.errors import UsageError

Command = Sequence[bytes | str | int]

ANSWER_TIMEOUT = 20.0
_DENIED = (exceptions.AuthenticationError, exceptions.NoPermissionError)
_PASSING = (
    *(OSError, exceptions.ConnectionError, exceptions.TimeoutError),
    *(exceptions.OutOfMemoryError, exceptions.ReadOnlyError, exceptions.MasterDownError),
)
_PASSING_CODES = ("BUSY", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "OOM", "READONLY", "UNBLOCKED")
_ABORTED = "Transaction discarded because of: "  # then the error that EXEC itself met, with its code


class RedisLink:
    """Uses the client's bare connection in RESP2, where replies have one shape in every release."""

    def __init__(self, options: Redis) -> None:
        self._options = options
        self.address = options.address
        settings: dict[str, Any] = {**parse_url(options.url), "protocol": 2, "socket_timeout": None}
        settings |= {name: str(value) for name, value in options.client.items()}
        if options.url.startswith("rediss:"):
            client_context(options)  # the client would report a bad file as a failure to connect
            settings |= {"ssl_ca_certs": options.tls_ca, "ssl_check_hostname": True}
            settings |= {"ssl_certfile": options.tls_cert, "ssl_keyfile": options.tls_key}
        self._connection = settings.pop("connection_class", Connection)(**settings)

    async def pipeline(self, *commands: Command) -> list[Any]:
        """Send the commands together. One that the server refuses has its error as its reply: see `check`."""
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT):
                await self._connection.send_packed_command(self._connection.pack_commands(commands))
                return [await self._reply() for _ in commands]
        except BaseException as error:
            await self.close()  # replies that are still to come would be taken for the next command's
            if isinstance(error, OSError | exceptions.RedisError):
                raise self._sorted(error) from None
            raise

    async def _reply(self) -> Any:
        try:
            return await self._connection.read_response()
        except exceptions.ResponseError as error:
            return error

    async def run(self, *commands: Command) -> Any:
        """Send the commands together, and give the last one's reply."""
        replies = await self.pipeline(*commands)
        await self.check(replies)
        return replies[-1]

    async def atomically(self, *commands: Command) -> None:
        await self.check(await self.run(["MULTI"], *commands, ["EXEC"]))

    async def check(self, replies: Sequence[Any]) -> None:
        """Raise the first error among the replies."""
        for reply in replies:
            if isinstance(reply, Exception):
                await self.close()  # after a failover, the same name may lead to another server
                raise self._sorted(reply)

    def _sorted(self, error: Exception) -> Exception:
        refuse_untrusted(error, self.address)
        # The server quotes the arguments of a command that it does not know, and they may be secret.
        reason = str(error).partition(", with args")[0].removeprefix(_ABORTED)
        if isinstance(error, _DENIED):
            return failures.denied(self.address, reason)
        if isinstance(error, _PASSING) or reason.startswith(_PASSING_CODES):
            return Full(reason) if "maxmemory" in reason else Outage(reason or "no answer")
        if reason.startswith("WRONGTYPE"):
            return UsageError(f"{self.address} holds something that is not a stream.", "Choose another key.")
        return failures.refused(self.address, reason)

    async def close(self) -> None:
        # A plain close keeps the socket until the server has read all that we wrote, which may be never.
        if writer := self._connection._writer:
            writer.transport.abort()
        await self._connection.disconnect(nowait=True)
        await asyncio.sleep(0)


@asynccontextmanager
async def redis_link(options: Redis) -> AsyncIterator[RedisLink]:
    link = RedisLink(options)
    try:
        yield link
    finally:
        await link.close()
