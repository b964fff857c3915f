"""One connection to NATS, with an inbox for replies. After any failure it is dropped and made anew."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from streammerge.connectors.nats.settings import Nats
from streammerge.connectors.network import failures
from streammerge.connectors.network.remote import client_context, refuse_untrusted
from streammerge.connectors.network.retry import Full, Outage
from streammerge.errors import UsageError
from streammerge.runtime.threads import to_the_end

SILENCE = 10.0
_DENIED = ("authorization violation", "authorization failed", "permissions violation")
_CALL = "call"
_NO_JETSTREAM = 10039
_ACCOUNT_FULL = 10002
TOO_MANY_CONSUMERS = 10026
_PASSING_STATUSES = (429, 503)


class _Client(Client):
    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # The client would first write out what is pending. On a stalled socket that never returns, and on
        # a broken one it raises and leaves tasks running. Whatever is unacknowledged is sent again anyway.
        self._pending, self._pending_data_size = [], 0
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()
        await super()._close(status, do_cbs)


def _login(url: str) -> dict[str, str]:
    """The client would use the login in a URL without undoing its percent-encoding."""
    parts = urlsplit(url)
    if parts.password is not None:
        return {"user": unquote(parts.username or ""), "password": unquote(parts.password)}
    return {"token": unquote(parts.username)} if parts.username else {}


def error_code(answer: dict[str, Any]) -> int | None:
    code: int | None = answer.get("error", {}).get("err_code")
    return code


class Session:
    """A connection's lifetime. The client does not reconnect by itself, as that would hide lost replies."""

    def __init__(self, options: Nats) -> None:
        self._options = options
        self._address = options.address
        self._error: Exception | None = None
        self._changed = asyncio.Event()
        self._calls = 0
        self._answers: dict[str, bytes] = {}  # by inbox, as one to a cancelled call may still come
        self.client = _Client()
        self.inbox = ""
        self.replies: list[Msg] = []
        self.heartbeat: dict[str, str] | None = None  # the headers of a consumer's latest

    async def connect(self) -> None:
        options = self._options
        try:
            await self.client.connect(
                options.servers,
                error_cb=self._on_error,
                closed_cb=self._on_close,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=int(SILENCE),
                pending_size=0,  # senders bound what is pending; the client's wait swallows cancellation
                tls=client_context(options) if options.has_tls_files else None,
                **{"name": "streammerge", **_login(options.servers[0]), **options.client},  # type: ignore[arg-type]
            )
        except ModuleNotFoundError:
            raise UsageError(f"{self._address}: this login needs nkeys.", "Run: pip install nkeys") from None
        except (FileNotFoundError, PermissionError) as error:
            raise UsageError(f"{self._address}: {error}.", "Check the paths in client.") from None
        self.inbox = self.client.new_inbox()
        # No limit, as the client drops messages past one. Only what was asked for arrives here.
        await self.client.subscribe(f"{self.inbox}.*", cb=self._on_reply, pending_msgs_limit=0, pending_bytes_limit=0)

    async def _on_reply(self, message: Msg) -> None:
        if message.reply:  # a stored message
            self.replies.append(message)
        elif message.subject.startswith(f"{self.inbox}.{_CALL}"):
            self._answers.setdefault(message.subject, message.data)
        elif message.headers and message.headers.get("Status") == "100":
            self.heartbeat = message.headers
        else:
            self.replies.append(message)
        self._changed.set()

    async def _on_error(self, error: Exception) -> None:
        self._error = error
        self._changed.set()

    async def _on_close(self) -> None:
        self._changed.set()

    async def until(self, answered: Callable[[], bool]) -> None:
        """Wait for replies. Silence is a TimeoutError."""
        while not answered():
            if self.client.is_closed or self.was_denied:
                raise errors.ConnectionClosedError
            self._changed.clear()
            async with asyncio.timeout(SILENCE):
                await self._changed.wait()

    async def call(self, api: str, request: dict[str, Any] | None = None) -> dict[str, Any]:
        """Call the JetStream API. The client's own request would wait on after a denial or a lost connection."""
        self._calls += 1
        inbox = f"{self.inbox}.{_CALL}{self._calls}"
        await self.client.publish(f"$JS.API.{api}", orjson.dumps(request) if request else b"", inbox)
        await self.until(lambda: inbox in self._answers)
        reply, self._answers = self._answers[inbox], {}
        if not reply:
            raise errors.NoRespondersError
        answer: dict[str, Any] = orjson.loads(reply)
        return answer

    @property
    def was_denied(self) -> bool:
        return self._is_denied(self._error)

    def check(self, answer: dict[str, Any]) -> dict[str, Any]:
        if not (error := answer.get("error")):
            return answer
        code = error_code(answer)
        is_full = code in (_ACCOUNT_FULL, TOO_MANY_CONSUMERS)  # both come as 400, like a bad request
        if is_full or (error["code"] in _PASSING_STATUSES and code != _NO_JETSTREAM):
            reason = str(error.get("description"))
            raise Full(reason) if is_full or reason.startswith(("maximum", "insufficient")) else Outage(reason)
        raise failures.refused(self._address, error.get("description"))

    @staticmethod
    def _is_denied(error: Exception | None) -> bool:
        return any(text in str(error).lower() for text in _DENIED)

    def sorted(self, error: Exception) -> Exception:
        """What a client error means. The first sign of trouble often says more than what it led to."""
        cause = self._error or self.client.last_error or error
        refuse_untrusted(cause, self._address)
        if self._is_denied(cause):
            return failures.denied(self._address, cause)
        if isinstance(error, errors.NoRespondersError):
            return Outage("JetStream is not running")
        return Outage("no answer" if isinstance(cause, TimeoutError) else cause)


class NatsLink:
    def __init__(self, options: Nats) -> None:
        self._options = options
        self.address = options.address
        self.current: Session | None = None

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """One attempt's use of the connection, which is made if there is none."""
        session = self.current or Session(self._options)
        try:
            if not self.current:
                try:
                    await session.connect()
                except BaseException:
                    await _close(session)
                    raise
                self.current = session
            yield session
        except Outage:
            await self.drop()
            raise
        except (OSError, errors.Error) as error:
            await self.drop()
            raise session.sorted(error) from None

    async def drop(self) -> None:
        session, self.current = self.current, None
        if session:
            await _close(session)


async def _close(session: Session) -> None:
    await to_the_end(session.client.close())
