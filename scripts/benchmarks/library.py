"""Merges of four async generators of dicts, beside asyncio.Queue, aiostream and asyncstdlib."""

from collections.abc import Iterator

from benchmarks.job import US, Data, Job, program

_PEERS: dict[str, dict[str, str | None]] = {
    "greedy": {"asyncio.Queue": None, "aiostream": "aiostream"},
    "sorted": {"asyncstdlib": "asyncstdlib"},
}


def jobs(data: Data) -> Iterator[Job]:
    for strategy, peers in _PEERS.items():
        contenders = [
            program(name, "generators", name, strategy, data.scaled(1_000_000), needs=needs)
            for name, needs in {US: None, **peers}.items()
        ]
        name = f"library, {strategy} merge"
        yield Job(name, contenders, (), "out.txt", "bytes", list(peers), most_ratio=0.5, self_timed=True)
