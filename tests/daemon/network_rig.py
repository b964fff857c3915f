"""Real journals, servers and certificates for the tests of the network inputs."""

import asyncio
import os
import shutil
import ssl
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import httpx
import pytest

from streammerge.connectors.http.posts import PostedInput
from streammerge.connectors.http.settings import HttpInput, ServerOptions
from streammerge.connectors.journal.journal import Journal
from streammerge.connectors.network.listening import Tls, host_and_port
from streammerge.daemon.server import serve
from streammerge.formats.options import InputOptions
from streammerge.runtime.disk import Disk

HOSTILE_NAME = '<img src=x onerror="document.title=1">\\'


def program(name: str) -> str:
    return shutil.which(name) or missing(f"{name} is not on PATH")


def missing(reason: str) -> NoReturn:
    if os.environ.get("STREAMMERGE_REQUIRE_ALL") == "1":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


async def read_to_end(journal: Journal, *, release: bool = False) -> list[bytes]:
    payloads = []
    while messages := await journal.read(1 << 20):
        payloads += messages.payloads
        if release:
            await journal.release(messages.cursor)
    return payloads


async def contents(journal: Journal) -> list[bytes]:
    """End the journal, and give what has not been read."""
    await journal.end()
    return await read_to_end(journal)


@asynccontextmanager
async def connected(
    address: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    if address.startswith("/"):
        reader, writer = await asyncio.open_unix_connection(address)
    else:
        reader, writer = await asyncio.open_connection(*host_and_port(address.split("//")[-1]), ssl=tls)
    try:
        yield reader, writer
    finally:
        writer.close()
        with suppress(OSError):
            await writer.wait_closed()


async def dropped(reader: asyncio.StreamReader) -> bytes:
    """Wait for the other side to close, and give what it said."""
    try:
        return await asyncio.wait_for(reader.read(), 20)
    except (ConnectionError, ssl.SSLError):
        return b""


def sample_status() -> dict[str, Any]:
    def input(name: str, connector: str, **facts: object) -> dict[str, Any]:
        counts = {"read": 0, "skipped": 0, "rejected": 0, "queued": 0, "fill": 0.0}
        rest = {"journal_bytes": None, "ended": False, "waiting_seconds": None}
        rest |= {"unread": None, "journal_fill": None, "idle": False}
        return {"name": name, "connector": connector, **counts, **rest, **facts}

    output = {"name": "merged.jsonl", "connector": "file", "written": 900, "queued": 5, "fill": 0.1}
    waiting = {"cause": "waiting", "input": HOSTILE_NAME, "output": None}
    return {
        "job": "orders",
        "operation": "merge",
        "strategy": "sorted",
        "state": "running",
        "uptime_seconds": 75.0,
        "inputs": [
            input("web", "http", read=1200, rejected=3, queued=300, fill=0.75, journal_bytes=2048),
            input(HOSTILE_NAME, "tcp", journal_bytes=0, waiting_seconds=12.5),
            input("archive", "file", read=7, ended=True),
        ],
        "outputs": [{**output, "unconfirmed": 0, "blocked": None}],
        "hold_ups": [{**waiting, "step": None, "problem": "waiting.", "remedy": "Wait.", "seconds": 12.5}],
        "rejects": {"count": 3, "kinds": {"web": {"late": 3}}, "latest": []},
        "spool_bytes": 3 << 20,
        "events": {"late": 2},
        "gap": None,
        "checkpoint": {"count": 0, "age_seconds": None},
    }


@dataclass
class Served:
    url: str
    client: httpx.AsyncClient
    journal: Journal
    status: dict[str, Any]

    async def post(self, body: bytes, key: str | None = None) -> httpx.Response:
        headers = {"Idempotency-Key": key} if key else {}
        return await self.client.post("/inputs/web", content=body, headers=headers)


@asynccontextmanager
async def served(
    folder: Path,
    options: ServerOptions | None = None,
    http: HttpInput | None = None,
    input: InputOptions | None = None,
    disk: Disk | None = None,
    max_record_size: int = 1 << 20,
) -> AsyncIterator[Served]:
    """A server with one input, named web."""
    http, status = http or HttpInput(), sample_status()
    async with (
        Journal(folder, "web", disk or Disk(), http.max_journal) as journal,
        serve(
            options or ServerOptions(listen="0"),
            {"web": PostedInput(http, input or InputOptions(), journal, max_record_size)},
            lambda: status,
        ) as url,
        httpx.AsyncClient(base_url=url, trust_env=False, verify=False, timeout=20) as client,
    ):
        yield Served(url, client, journal, status)


class Certificates:
    """Self-signed: one for the server, one for a client that it trusts, and one for a stranger."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for name in ("server", "client", "stranger"):
            command = (
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
                f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -out {name}.pem -keyout {name}.key"
            )
            subprocess.run([program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True)

    def server(self, *, clients: bool) -> Tls:
        return Tls("server.pem", "server.key", client_ca="client.pem" if clients else None).relative_to(self._folder)

    def client(self, name: str | None) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self._folder / "server.pem")
        if name:
            context.load_cert_chain(self._folder / f"{name}.pem", self._folder / f"{name}.key")
        return context
