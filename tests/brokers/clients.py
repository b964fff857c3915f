"""Opening the connectors under test from a broker's job-file keys, and checking that they clean up."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from streammerge.connectors.connector import input_spec, output_spec
from streammerge.connectors.message_sink import MessageSink
from streammerge.connectors.messages import Cursor, InputContext, MessageLog
from streammerge.connectors.sink import OutputContext
from tests.brokers.servers import Broker

_THREADS = Path("/proc/self/task")


def records(start: int, stop: int, padding: int = 0) -> list[bytes]:
    return [b'{"n": %d, "pad": "%b"}' % (n, b"x" * padding) for n in range(start, stop)]


def options_from(keys: dict[str, Any], role: str) -> Any:
    return (input_spec if role == "Input" else output_spec)(keys).settings


async def eventually(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def _leaving_no_task() -> AsyncIterator[None]:
    before = asyncio.all_tasks()
    try:
        yield
    finally:
        assert asyncio.all_tasks() <= before


def _kafka_threads(besides: set[Path]) -> list[str]:
    names = []
    for thread in set(_THREADS.iterdir()) - besides:
        with suppress(OSError):
            names.append((thread / "comm").read_text())
    return [name for name in names if name.startswith("rdk:")]


@asynccontextmanager
async def leaving_no_thread_or_descriptor() -> AsyncIterator[None]:
    threads, descriptors = set(_THREADS.iterdir()), len(os.listdir("/dev/fd"))
    yield
    await eventually(lambda: not _kafka_threads(besides=threads))
    # The mock cluster's ends of our connections are in this process too, and close a moment later.
    await eventually(lambda: len(os.listdir("/dev/fd")) <= descriptors)


@asynccontextmanager
async def logs_of(broker: Broker, stream: str = "events", **keys: Any) -> AsyncIterator[Sequence[MessageLog]]:
    async with _leaving_no_task(), opened_source(broker.keys(stream) | keys) as logs:
        yield logs


def opened_source(keys: dict[str, Any]) -> AbstractAsyncContextManager[Sequence[MessageLog]]:
    spec = input_spec(keys)
    return spec.connector.load("source")(spec.settings, InputContext(None, "in", spec.options, 1 << 26))


@asynccontextmanager
async def reading(broker: Broker, cursor: Cursor = None, **keys: Any) -> AsyncIterator[MessageLog]:
    """The one log of "events", at a cursor that has been through JSON, as in a checkpoint."""
    async with logs_of(broker, **keys) as (log,):
        await log.seek(json.loads(json.dumps(cursor)))
        yield log


@asynccontextmanager
async def sending(broker: Broker, stream: str = "events", **keys: Any) -> AsyncIterator[MessageSink]:
    async with _leaving_no_task(), opened_sink(broker.keys(stream, output=True) | keys) as sink:
        yield sink


@asynccontextmanager
async def opened_sink(keys: dict[str, Any], env: Any = None) -> AsyncIterator[MessageSink]:
    spec = output_spec(keys)
    sink = spec.connector.load("sink")(spec.settings, OutputContext(env, "out", spec.options))
    try:
        await sink.open(None)
        yield sink
    finally:
        await sink.abort()


async def take(log: MessageLog, count: int, size: int = 1 << 20) -> tuple[list[bytes], Cursor]:
    """Read at least `count` messages."""
    payloads: list[bytes] = []
    while True:
        batch = await log.read(size)
        assert batch, "the log ended early"
        payloads += batch.payloads
        if len(payloads) >= count:
            return payloads, batch.cursor


async def rest(log: MessageLog, size: int = 1 << 20) -> list[bytes]:
    payloads: list[bytes] = []
    while batch := await log.read(size):
        payloads += batch.payloads
    return payloads


async def first_cursor(broker: Broker, **keys: Any) -> Cursor:
    async with logs_of(broker, **keys) as (log,):
        return await log.seek(None)
