"""An HTTP receiver on a loopback port that answers from a script, and an output that writes to it."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from streammerge.formats.decoding import Ahead
from streammerge.formats.options import InputOptions
from streammerge.formats.text_reader import TextReader
from streammerge.records.origin import InputId
from streammerge.records.schema.layout import Field, Layout
from streammerge.runtime.environment import new_environment
from streammerge.runtime.options import RunOptions
from tests.brokers.clients import opened_sink

HANG_UP, SILENCE = "hang up", "silence"


class Receiver:
    """Gives each of `answers` (a status, and any headers) in turn, and then 200. A body over `limit` gets 413."""

    def __init__(self, answers: tuple[str, ...], limit: int) -> None:
        self.answers, self.limit = list(answers), limit
        self.url = ""
        self.heads: list[dict[str, str]] = []
        self.bodies: list[bytes] = []
        self.taken: list[bytes] = []
        self.connections: list[asyncio.Task[Any] | None] = []
        self.asked = asyncio.Event()

    @property
    def values(self) -> list[str]:
        """Of every request, whatever its answer."""
        return values_in(self.bodies)

    @property
    def keys(self) -> list[str]:
        return [head["idempotency-key"] for head in self.heads]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections.append(asyncio.current_task())
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                head = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
                self.heads.append(head | {"request": request})
                self.bodies.append(body := await reader.readexactly(int(head["content-length"])))
                self.asked.set()
                usual = "413 Large" if len(body) > self.limit else "200 OK"
                answer = self.answers.pop(0) if self.answers else usual
                if answer == HANG_UP:
                    break
                if answer == "200 OK":
                    self.taken.append(body)
                if answer != SILENCE:
                    echo = body[:100_000] * 10
                    writer.write(f"HTTP/1.1 {answer}\r\nContent-Length: {len(echo)}\r\n\r\n".encode() + echo)
        writer.transport.abort()


@asynccontextmanager
async def receiving(*answers: str, tls: ssl.SSLContext | None = None, limit: int = 1 << 30) -> AsyncIterator[Receiver]:
    receiver = Receiver(answers, limit)
    async with await asyncio.start_server(receiver.serve, "127.0.0.1", 0, ssl=tls) as server:
        receiver.url = f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}/in"
        yield receiver
        await asyncio.gather(*filter(None, receiver.connections))


def values_in(bodies: list[bytes]) -> list[str]:
    return [json.loads(line)["v"] for body in bodies for line in body.splitlines()]


async def post(url: str, *batches: str | list[str], **options: Any) -> None:
    """Write a record {"v": VALUE} for each value, as the pump would."""
    keys = {"connector": "http", "url": url, **options}
    async with new_environment(RunOptions()) as env, opened_sink(keys, env) as sink:
        for given in batches:
            values = [given] if isinstance(given, str) else given
            text = "".join(json.dumps({"v": value}) + "\n" for value in values)
            (parsed,) = TextReader(InputId(0, "in"), InputOptions(), "jsonl", 1 << 30).push(text.encode(), Ahead.END)
            await sink.begin(Layout((Field("v", json=True),)), options.get("format", "jsonl"))
            batch = parsed.batch
            while batch:
                count = min(len(batch), sink.takes(batch))
                await sink.write(batch.slice(0, count))
                batch = batch.slice(count)
