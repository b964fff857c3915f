"""TCP and Unix socket inputs: each connection's whole records go to the journal."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from streammerge.connectors.journal.cutter import Cutter
from streammerge.connectors.journal.journal import Journal, JournalEnded, journal_for
from streammerge.connectors.messages import InputContext, MessageLog
from streammerge.connectors.network.listener import Listener, bound_path, bound_port
from streammerge.connectors.sockets.settings import TcpInput, UnixInput
from streammerge.errors import shown
from streammerge.formats.options import InputOptions
from streammerge.runtime.threads import to_the_end

log = logging.getLogger("streammerge")
_CHUNK = 256 << 10
_LARGE_RECORDS = 2  # connections that may hold more than a chunk of one record at once
_QUIET, _GRACE = 0.03, 0.3  # on a stop, what is arriving is read until a pause of the one, for the other
_OPENING = 8 << 10
# A request line, one too long to see the end of, or the TLS greeting that an https URL sends.
_FROM_A_BROWSER = re.compile(rb"[A-Z]+ (?:\S+ HTTP/\d\.\d[\r\n]|/\S{%d})|\x16\x03" % (_OPENING - 100))


class _Dropped(Exception):
    """Why a connection is not read to its end."""


class _Connection(asyncio.StreamReaderProtocol):
    def __init__(self) -> None:
        self.reader = asyncio.StreamReader(_CHUNK // 2)
        self.broken = False
        super().__init__(self.reader)

    def connection_lost(self, error: Exception | None) -> None:
        # Told of an error, the reader would throw away what it has received.
        self.broken = error is not None
        super().connection_lost(None)


@asynccontextmanager
async def open_logs(settings: TcpInput | UnixInput, context: InputContext) -> AsyncIterator[Sequence[MessageLog]]:
    async with journal_for(settings, context) as journal:
        listening = serve_socket(settings, context.options, journal, context.max_record_size)
        log.info(
            "input %s is listening on %s", context.name, await context.env.listeners.enter_async_context(listening)
        )
        yield [journal]


@asynccontextmanager
async def serve_socket(
    options: TcpInput | UnixInput, input: InputOptions, journal: Journal, max_record_size: int
) -> AsyncIterator[str]:
    """Listen, and give the address. Leaving the block does not end the input."""
    if options.follow:
        await journal.reopen()
    with bound_path(options.listen, options) if isinstance(options, UnixInput) else bound_port(options.listen) as bound:
        server, address = bound
        receiver = _Receiver(options, input, journal, max_record_size)
        listener = Listener(server, options, options.max_connections)
        listener.start(_Connection, receiver.serve)
        try:
            yield address
        finally:
            await to_the_end(receiver.stop(listener))


class _Receiver:
    def __init__(
        self, options: TcpInput | UnixInput, input: InputOptions, journal: Journal, max_record_size: int
    ) -> None:
        self._options, self._input, self._journal, self._limit = options, input, journal, max_record_size
        self._chunk = max(1, min(_CHUNK, journal.quota // 4))
        self._senders = asyncio.Semaphore(options.max_connections if options.follow else 1)
        self._large_records = asyncio.Semaphore(_LARGE_RECORDS)
        self._waiting = 0  # connections that wait for their sender
        self._chunks = 0

    async def serve(self, connection: _Connection) -> None:
        try:
            self._drop_if_ended()
            opening = await self._first_text(connection)
            if not opening:
                return
            async with self._senders:
                self._drop_if_ended()
                cutter = Cutter(self._input, self._limit)
                await self._copy(connection, opening, cutter)
                if last := cutter.finish(whole=False):
                    await self._journal.put(last)
                if not self._options.follow and not connection.broken:
                    await self._journal.end(wait=True)
        except (_Dropped, JournalEnded, UnicodeError) as reason:  # the last for UTF-16 without its mark
            log.warning("input %s dropped a connection: %s", shown(self._journal.name), reason)
        except Exception as error:
            self._journal.fail(error)

    async def stop(self, listener: Listener) -> None:
        for _ in range(round(_GRACE / _QUIET)):
            chunks = self._chunks
            await asyncio.sleep(_QUIET)
            if chunks == self._chunks and self._waiting == len(listener.connections):
                break
        await listener.stop_accepting()
        await listener.drop_connections()

    def _drop_if_ended(self) -> None:
        if self._journal.ended:
            raise _Dropped("the input has ended")

    async def _first_text(self, connection: _Connection) -> bytes:
        """What has come once more than blank lines has. A port check, which sends no more than that, gives nothing."""
        opening, deadline = b"", asyncio.get_running_loop().time() + self._options.max_idle
        while len(opening) < _OPENING and not opening.strip():
            if not (chunk := await self._read(connection, deadline)):
                log.debug("input %s passed over a connection that sent nothing", shown(self._journal.name))
                return b""
            opening += chunk
        return opening

    async def _copy(self, connection: _Connection, opening: bytes, cutter: Cutter) -> None:
        """Until the sender closes. Cut off before that, it leaves what it holds in the journal."""
        clock = asyncio.get_running_loop().time
        deadline, large = clock() + self._options.max_idle, False
        try:
            async with AsyncExitStack() as turn:
                while len(opening) < _OPENING and b"\n" not in opening and b"\r" not in opening:
                    if not (chunk := await self._read(connection, deadline)):
                        break
                    opening += chunk
                chunk, opening = opening, b""
                if _FROM_A_BROWSER.match(chunk):
                    raise _Dropped("it opened with an HTTP request or a TLS greeting, not with records")
                while chunk:
                    if payload := cutter.push(chunk):
                        await self._journal.put(payload)
                        await turn.aclose()
                        deadline, large = clock() + self._options.max_idle, False
                    if cutter.pending > _CHUNK and not large:
                        await turn.enter_async_context(self._large_records)
                        deadline, large = clock() + self._options.read_timeout, True
                    chunk = await self._read(connection, deadline)
        except (_Dropped, asyncio.CancelledError):
            for last in filter(None, (cutter.push(opening), cutter.finish(whole=False))):
                self._journal.put_nowait(last)
            raise

    async def _read(self, connection: _Connection, deadline: float) -> bytes:
        self._waiting += 1
        try:
            async with asyncio.timeout_at(deadline):
                return await connection.reader.read(self._chunk)
        except TimeoutError:
            raise _Dropped("no whole record came in time (max_idle, read_timeout)") from None
        finally:
            self._waiting -= 1
            self._chunks += 1
