"""Print the longest time for which a sorted merge of these files keeps its host's event loop from a timer."""

import asyncio
import sys
import time

import streammerge as sm

TICK = 0.001


async def merge(paths: list[str]) -> None:
    await sm.merge_sorted(*map(sm.read, paths), key="id").write("out.csv")


async def main(paths: list[str]) -> None:
    with open("small.csv", "w") as file:
        file.write("id\n1\n")
    await merge(["small.csv"] * 2)  # a service pays for the imports once
    merging, longest = asyncio.create_task(merge(paths)), 0.0
    while not merging.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK)
        longest = max(longest, time.perf_counter() - before - TICK)
    await merging
    print(longest)


asyncio.run(main(sys.argv[1:]))
