"""Merge four async generators and print the seconds: python -m benchmarks.generators NAME STRATEGY COUNT."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib import import_module
from operator import itemgetter
from pathlib import Path
from typing import Any

Inputs = list[AsyncIterator[dict[str, Any]]]


async def records(ids: range) -> AsyncIterator[dict[str, Any]]:
    for id in ids:
        yield {"id": id, "city": "Oslo", "qty": 3}


async def with_streammerge(sm: Any, inputs: Inputs, ordered: bool) -> list[int]:
    async with sm.merge_sorted(*inputs, key="id") if ordered else sm.merge_greedy(*inputs) as merged:
        return [record["id"] async for record in merged]


async def with_queue(_: Any, inputs: Inputs, ordered: bool) -> list[int]:
    queue: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue(1024 * len(inputs))

    async def pump(input: AsyncIterator[dict[str, Any]]) -> None:
        async for record in input:
            await queue.put(record)
        await queue.put(None)

    ids = []
    async with asyncio.TaskGroup() as group:
        for input in inputs:
            group.create_task(pump(input))
        for _ in inputs:
            while (record := await queue.get()) is not None:
                ids.append(record["id"])
    return ids


async def with_aiostream(aiostream: Any, inputs: Inputs, ordered: bool) -> list[int]:
    async with aiostream.stream.merge(*inputs).stream() as merged:
        return [record["id"] async for record in merged]


async def with_asyncstdlib(asyncstdlib: Any, inputs: Inputs, ordered: bool) -> list[int]:
    return [record["id"] async for record in asyncstdlib.heapq.merge(*inputs, key=itemgetter("id"))]


MERGES: dict[str, Callable[[Any, Inputs, bool], Awaitable[list[int]]]] = {
    "streammerge": with_streammerge,
    "asyncio.Queue": with_queue,
    "aiostream": with_aiostream,
    "asyncstdlib": with_asyncstdlib,
}


async def main(name: str, strategy: str, count: str) -> None:
    module, ordered = import_module(name.split(".")[0]), strategy == "sorted"
    for size in (4, int(count)):  # the first round pays for lazy imports
        started = time.perf_counter()
        ids = await MERGES[name](module, [records(range(first, size, 4)) for first in range(4)], ordered)
    print(time.perf_counter() - started)
    Path("out.txt").write_text(str(hash(tuple(ids if ordered else sorted(ids)))))


asyncio.run(main(*sys.argv[1:]))
