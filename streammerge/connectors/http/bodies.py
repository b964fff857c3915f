"""Request bodies, read and expanded within the limits on their size, their time and their total."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from streammerge.connectors.http.guards import Refusal
from streammerge.connectors.http.settings import ServerOptions
from streammerge.errors import shown
from streammerge.options.values import size_text

_GZIP = ("gzip", "x-gzip")
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_PIECE = 256 << 10  # the most that is expanded between two looks at the limits
_SLICE = 8 << 10  # zlib copies the input that it has not used, so it is given little at a time


class Bodies:
    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self._held: dict[int, int] = {}  # the bytes of each body in flight, oldest first
        self._in_flight = 0

    @asynccontextmanager
    async def holding(self, request: Request, most: int) -> AsyncIterator[bytes]:
        """The whole body, which counts as in flight until the block is left."""
        try:
            yield await self._read(request, most)
        finally:
            self._in_flight -= self._held.pop(id(request), 0)

    async def _read(self, request: Request, most: int) -> bytes:
        if not ("content-length" in request.headers or "transfer-encoding" in request.headers):
            raise Refusal(411, "the request does not say how long its body is.", "Give a Content-Length.")
        compressed = _is_gzip(request)
        if int(request.headers.get("content-length", 0)) > most:
            raise _too_large(most)
        chunks = _expanded(request.stream(), most) if compressed else request.stream()
        body, key = bytearray(), id(request)
        try:
            async with asyncio.timeout(self._options.read_timeout), aclosing(chunks):
                async for chunk in chunks:
                    body += chunk
                    self._held[key] = len(body)
                    self._in_flight += len(chunk)
                    if len(body) > most:
                        raise _too_large(most, " once it is expanded" if compressed else "")
                    # The oldest always goes on, so that bodies cannot crowd each other out for ever.
                    if self._in_flight > self._options.max_in_flight and key != next(iter(self._held)):
                        raise Refusal(503, "too many bodies are on their way in.", "Try again.")
        except (TimeoutError, ClientDisconnect):
            remedy = "Send smaller bodies, or raise read_timeout."
            raise Refusal(408, "the body did not arrive in time.", remedy) from None
        return bytes(body)


def _is_gzip(request: Request) -> bool:
    named = ",".join(request.headers.getlist("content-encoding")).lower().replace(",", " ").split()
    coding = ", ".join(name for name in named if name != "identity")
    if coding and coding not in _GZIP:
        raise Refusal(415, f"a body cannot be encoded as {shown(coding)}.", "Send it as gzip, or as it is.")
    return bool(coding)


async def _expanded(chunks: AsyncGenerator[bytes, None], most: int) -> AsyncGenerator[bytes, None]:
    """The content of one or more gzip members. `most` bounds what is read, since a member may hold nothing."""
    member, received = zlib.decompressobj(_GZIP_WINDOW), 0
    async with aclosing(chunks):
        async for chunk in chunks:
            received += len(chunk)
            if received > most:
                raise _too_large(most)
            for start in range(0, len(chunk), _SLICE):
                data = chunk[start : start + _SLICE]
                while data:
                    if member.eof:
                        member = zlib.decompressobj(_GZIP_WINDOW)
                    try:
                        piece = member.decompress(data, _PIECE)
                    except zlib.error:
                        raise _not_gzip() from None
                    data = member.unused_data if member.eof else member.unconsumed_tail
                    yield piece
                await asyncio.sleep(0)  # a chunk can hold a thousand times its size, and others are waiting
    if received and not member.eof:
        raise _not_gzip()


def _not_gzip() -> Refusal:
    remedy = "Send all of it, and name a Content-Encoding only for a compressed body."
    return Refusal(400, "the body is not whole, undamaged gzip data.", remedy)


def _too_large(most: int, when: str = "") -> Refusal:
    return Refusal(413, f"the body is larger than {size_text(most)}{when}.", "Send smaller bodies, or raise max_body.")
