"""One HTTP/1.1 connection: h11 reads and writes its messages, and an ASGI application answers them.

The public API of a ready-made server such as uvicorn has no deadline for a request's head, and no way to make
connections past a limit wait or idle ones give way to them.
"""

import asyncio
import logging
import re
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import unquote

import h11
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Scope

from streammerge.connectors.network.listener import Listener
from streammerge.runtime.threads import to_the_end

log = logging.getLogger("streammerge.http")
_CHUNK = 256 << 10
_ABSOLUTE = re.compile(rb"(?i)https?://([^/?]*)(.*)")
_END = h11.EndOfMessage()


class HttpConnection(asyncio.StreamReaderProtocol):
    """Requests are answered one at a time. The application sets the deadline for a body that it reads."""

    def __init__(self, app: ASGIApp, listener: Listener, timeout: float) -> None:
        self._app, self._listener, self._timeout = app, listener, timeout
        self._reader = asyncio.StreamReader(_CHUNK // 2)
        self._http = h11.Connection(h11.SERVER)
        self._unsent = b""  # an answer's head, which goes out in one packet with its body
        self._wants_body = True
        super().__init__(self._reader, self._connected)

    def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer

    async def serve(self) -> None:
        """Cancelling this cuts the sender off, but lets the application finish what it is writing to disk."""
        await to_the_end(self._answer_requests(), on_cancel=self._writer.transport.abort)

    async def _answer_requests(self) -> None:
        scheme = "https" if self._writer.get_extra_info("sslcontext") else "http"
        with suppress(OSError):  # the sender has gone, or its time is up
            while request := await self._next_request():
                self._wants_body = request.method != b"HEAD"
                try:
                    await self._app(_scope(request, scheme), self._receive, self._send)
                except Exception:
                    log.exception("a request could not be answered")
                    await self._refuse(500, "This is a fault in streammerge. Its log says more.")

    async def _next_request(self) -> h11.Request | None:
        """See the last request out, and wait for the head of the next. Close if none is to come."""
        with self._listener.idle(self._writer.transport):
            async with asyncio.timeout(self._timeout):
                await self._writer.drain()
                if self._http.our_state is h11.MUST_CLOSE and self._writer.can_write_eof():
                    self._writer.write_eof()
                # Closing on the unread rest of a refused body would reset the connection, and lose the answer.
                while self._http.their_state is h11.SEND_BODY:
                    await self._next_event()
                if self._http.our_state is self._http.their_state is h11.DONE:
                    self._http.start_next_cycle()
                    if self._http.trailing_data[0]:
                        await asyncio.sleep(0)  # or a sender of many requests at once would keep the loop to itself
                self._wants_body = True
                event = await self._next_head() if self._http.our_state is h11.IDLE else None
                if isinstance(event, h11.Request) and not self._writer.is_closing():
                    return event
                self._writer.close()
                await self._writer.wait_closed()
                return None

    async def _next_head(self) -> object:
        """Blank lines may come before it, which h11 would refuse."""
        data, has_ended = self._http.trailing_data
        if not has_ended and data[:1] in b"\r\n":
            while not (data := data.lstrip(b"\r\n")) and (data := await self._reader.read(_CHUNK)):
                pass
            self._http = h11.Connection(h11.SERVER) if self._http.trailing_data[0] else self._http
            self._http.receive_data(data)
        return await self._next_event()

    async def _next_event(self) -> object:
        """Gives None for what is not HTTP, having told its sender so."""
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._reader.read(_CHUNK))
        except h11.RemoteProtocolError as error:
            await self._refuse(error.error_status_hint, "This is not a whole, valid HTTP/1.1 request.")
            return None
        return event

    async def _refuse(self, status: int, reason: str) -> None:
        await PlainTextResponse(f"{reason}\n", status)({"type": "http"}, self._receive, self._send)

    async def _receive(self) -> Message:
        if self._http.they_are_waiting_for_100_continue:
            self._write(self._http.send(h11.InformationalResponse(status_code=100, headers=[], reason="Continue")))
        with suppress(OSError):
            match await self._next_event():
                case h11.Data(data=data):
                    return {"type": "http.request", "body": bytes(data), "more_body": True}
                case h11.EndOfMessage():
                    return {"type": "http.request"}
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        """A request that turns out to be malformed can be refused twice. Only the first answer is sent."""
        http = self._http
        if message["type"] == "http.response.start" and http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            # A sender that was never told to go on may or may not send its body, so what follows cannot be read.
            last = self._listener.wants_room or http.they_are_waiting_for_100_continue or http.their_state is h11.ERROR
            self._unsent = http.send(_head(message["status"], tuple(message["headers"]), last))
        elif message["type"] == "http.response.body" and http.our_state is h11.SEND_BODY:
            body = http.send(h11.Data(message.get("body", b""))) if self._wants_body else b""
            end = b"" if message.get("more_body") else http.send(_END)
            self._write(self._unsent + body + end)
            self._unsent = b""
            if message.get("more_body"):  # or a page that has stopped reading its events would fill the memory
                with suppress(OSError):
                    await self._writer.drain()

    def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)


@lru_cache(64)  # h11 checks every header, and most answers have the same ones
def _head(status: int, headers: tuple[tuple[bytes, bytes], ...], last: bool) -> h11.Response:
    closing = [(b"connection", b"close")] if last else []
    return h11.Response(status_code=status, headers=[*headers, *closing], reason=HTTPStatus(status).phrase)


def _scope(request: h11.Request, scheme: str) -> Scope:
    target, headers = request.target, list(request.headers)
    if whole := _ABSOLUTE.fullmatch(target):  # its host then counts in the place of the header's
        target, headers = whole[2] or b"/", [(b"host", whole[1]), *(each for each in headers if each[0] != b"host")]
    path, _, query = target.partition(b"?")
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": request.http_version.decode(),
        "method": request.method.decode(),
        "scheme": scheme,
        "path": unquote(path),
        "raw_path": path,
        "query_string": query,
        "headers": headers,
    }
