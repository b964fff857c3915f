"""Post to a server and print seconds and megabytes: python -m benchmarks.http_load SERVER FOLDER TRIAL NUMBER...

The clock starts once a first body is in the output, so it leaves out the start-up and lazy imports.
"""

import asyncio
import os
import socket
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from itertools import repeat

from benchmarks.job import US
from benchmarks.watched import OUTPUT, Watched, id_of, lines_in, merging, tally, watching

_RATE = 1000


class Load:
    def __init__(self, server: Watched, port: int, lines: list[bytes]) -> None:
        self.server, self.port, self.lines = server, port, lines
        self.body = b"\n".join([*lines, b""])

    async def post(self, bodies: Iterable[tuple[float, bytes]], connections: int) -> None:
        """Each body goes at its time, or as soon after as a connection is free. HTTP clients are too slow for this."""
        queue = iter(bodies)

        async def sender() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for due, body in queue:
                await asyncio.sleep(max(due - time.perf_counter(), 0))
                writer.write(
                    b"POST /inputs/in HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
                )
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                answer = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                assert head.startswith(b"http/1.1 200"), head + answer
            writer.close()

        await asyncio.gather(*(sender() for _ in range(connections)))

    async def warm_up(self) -> None:
        await self.post([(0, self.body)], 1)
        self.server.until_written(len(self.body))

    async def stalled(self, bodies: int) -> float:
        started = time.perf_counter()
        await self.post(repeat((0, self.body), bodies), 4)
        return time.perf_counter() - started

    async def flood(self, bodies: int) -> float:
        await self.warm_up()
        started = time.perf_counter()
        await self.post(repeat((0, self.body), bodies), 4)
        self.server.until_written((1 + bodies) * len(self.body))
        return time.perf_counter() - started

    async def steady(self, seconds: int, size: int) -> float:
        """A delay counts from when the record was due to be sent, so a server that falls behind cannot hide it."""
        await self.warm_up()
        count, started = seconds * _RATE, time.perf_counter() + 0.2
        rests = [line.partition(b",")[2] for line in self.lines]
        records = [b'{"id":%d,%b\n' % (id, rests[id % len(rests)]) for id in range(count)]
        bodies = [(started + id / _RATE, b"".join(records[id : id + size])) for id in range(0, count, size)]
        delays: list[float] = []

        async def watch() -> None:
            with OUTPUT.open("rb") as output:
                output.seek(0, os.SEEK_END)
                rest = b""
                while len(delays) < count and self.server.poll() is None:
                    await asyncio.sleep(0.001)
                    *lines, rest = (rest + output.read()).split(b"\n")
                    now = time.perf_counter()
                    delays.extend(now - bodies[id_of(line) // size][0] for line in lines)

        await asyncio.gather(watch(), self.post(bodies, 32))
        return statistics.quantiles(delays, n=100)[-1]

    async def idle(self, seconds: int) -> float:
        await self.warm_up()
        await asyncio.sleep(2)  # for the checkpoint of that body
        before = self.server.cpu_seconds
        await asyncio.sleep(seconds)
        return self.server.cpu_seconds - before


async def main(who: str, folder: str, trial: str, *numbers: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    daemon = merging({"name": "in", "connector": "http"}, "-" if trial == "stalled" else OUTPUT, port)
    with daemon if who == US else watching(["benchmarks.bare_http", port], "Uvicorn running") as server:
        run: Callable[..., Awaitable[float]] = getattr(Load(server, port, lines_in(folder)), trial)
        server.report(await run(*map(int, numbers)))
    if OUTPUT.exists():
        tally()


asyncio.run(main(*sys.argv[1:]))
