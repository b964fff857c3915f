"""The server's connections: how they share their places, and the parts of HTTP/1.1 that senders rely on."""

import asyncio
import re
from contextlib import AsyncExitStack

import pytest

from streammerge.connectors.http.settings import HttpInput, ServerOptions
from tests.daemon.network_rig import Certificates, connected, contents, dropped, served

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /inputs/web HTTP/1.1\r\nHost: localhost\r\n"
CLOSE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


async def answer(reader):
    async with asyncio.timeout(20):
        head = await reader.readuntil(b"\r\n\r\n")
        return head + await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))


def statuses(answers):
    return [int(code) for code in re.findall(rb"HTTP/1.1 (\d+) ", answers)]


@pytest.mark.parametrize("tls", [False, True])
async def test_the_longest_idle_connection_gives_way_to_a_health_check(tmp_path, tls):
    certificates = Certificates(tmp_path) if tls else None
    options = ServerOptions(
        listen="0", max_connections=3, read_timeout=3600, tls=certificates and certificates.server(clients=False)
    )
    async with served(tmp_path, options) as server, AsyncExitStack() as stack:
        client = certificates and certificates.client(None)
        senders = [await stack.enter_async_context(connected(server.url, client)) for _ in range(3)]
        (busy, busy_writer), (oldest, _), (newest, newest_writer) = senders
        busy_writer.write(POST + b"Content-Length: 3\r\n\r\n{")
        for reader, writer in senders[1:]:
            writer.write(HEALTH)
            await answer(reader)
        assert (await server.client.get("/healthz")).status_code == 200
        assert await dropped(oldest) == b""
        busy_writer.write(b"}\n")
        newest_writer.write(HEALTH)
        assert statuses(await answer(busy) + await answer(newest)) == [200, 200]


async def test_a_busy_sender_is_answered_and_told_to_close_when_another_waits(tmp_path, monkeypatch):
    monkeypatch.setattr("streammerge.connectors.network.listener._SPARED", 3600, raising=False)
    async with (
        served(tmp_path, ServerOptions(listen="0", max_connections=1)) as server,
        connected(server.url) as (reader, writer),
        connected(server.url) as (waiting, waiting_writer),
    ):
        waiting_writer.write(HEALTH)
        last, sent = b"", 0
        while b"connection: close" not in last:
            assert sent < 500
            writer.write(POST + b"Content-Length: 3\r\n\r\n{}\n")
            last, sent = await answer(reader), sent + 1
        assert statuses(await answer(waiting)) == [200]
        assert await contents(server.journal) == [b"{}\n"] * sent


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (HEALTH * 2 + POST + b"Content-Length: 2\r\n\r\n{}" + CLOSE + HEALTH, [200] * 4),
        (b"GET /healthz HTTP/1.0\r\n\r\n", [200]),
        (b"GET /%68ealthz?x HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n" + CLOSE, [200, 200]),
        (POST + b"Content-Length: 900000\r\n\r\n" + b"x" * 900_000 + CLOSE, [413, 200]),
        (POST + b"Connection: close\r\nContent-Length: 900000\r\n\r\n" + b"x" * 900_000, [413]),
        (POST + b"Expect: 100-continue\r\nContent-Length: 900000\r\n\r\n", [413]),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n3\r\n{}\n\r\nzz\r\n", [400]),
        (b'{"a":1}\n\n', [400]),
        (POST + b"Cookie: " + b"x" * 20_000, [431]),
    ],
    ids=range(9),
)
async def test_requests_are_answered_in_turn_until_the_connection_must_close(tmp_path, requests, expected, caplog):
    async with served(tmp_path, http=HttpInput(max_body=1000)) as server, connected(server.url) as (reader, writer):
        writer.write(requests)
        assert statuses(await dropped(reader)) == expected
        assert len(await contents(server.journal)) == requests.count(b"\r\n\r\n{}")
    assert "Traceback" not in caplog.text


async def test_a_sender_that_asks_first_is_told_to_go_on_and_may_then_close_its_side(tmp_path):
    async with served(tmp_path) as server, connected(server.url) as (reader, writer):
        writer.write(POST + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert statuses(await reader.readuntil(b"\r\n\r\n")) == [100]
        writer.write(b"{}")
        writer.write_eof()
        assert statuses(await dropped(reader)) == [200]


async def test_head_gets_no_body_and_a_fault_gets_500(tmp_path, caplog):
    async with served(tmp_path) as server:
        response = await server.client.head("/healthz")
        assert (response.headers["content-length"], response.content) == ("3", b"")
        server.status.clear()
        assert (await server.client.get("/readyz")).status_code == 500
        assert (await server.client.get("/healthz")).text == "ok\n"
    assert "KeyError" in caplog.text


async def test_a_sender_that_reads_no_answer_is_dropped(tmp_path):
    options = ServerOptions(listen="0", max_connections=1, read_timeout=0.3)
    async with served(tmp_path, options) as server, connected(server.url) as (reader, writer):
        server.status["job"] = "x" * (1 << 20)
        writer.write(b"GET /status HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100)
        await reader.readline()
        await asyncio.sleep(0.4)
        assert (await server.client.get("/healthz")).status_code == 200
        assert len(statuses(await dropped(reader))) < 50


async def test_blank_lines_a_whole_url_and_a_body_without_a_length(tmp_path):
    whole = b"GET http://localhost/healthz HTTP/1.1\r\nHost: other\r\n\r\n"
    async with served(tmp_path, ServerOptions(listen="0")) as server, connected(server.url) as (reader, writer):
        writer.write(b"\r\n" + HEALTH + b"\r\n\r\n" + whole + b"\r\n")
        assert statuses(await answer(reader) + await answer(reader)) == [200, 200]
        writer.write(POST + b"\r\n{}\n")
        assert statuses(await answer(reader)) == [411]
