"""What a cluster costs over one process. Both workers share this machine, so this shows overhead, not scaling.

The peak memory is that of the largest process, which is a worker or the client.
"""

import shlex
from collections.abc import Iterator

from benchmarks.job import Data, Job, ours
from benchmarks.limits import LARGE

_MEMORY = 256
_ALLOWANCE = 350  # for Python, Arrow and Dask themselves


def jobs(data: Data) -> Iterator[Job]:
    shuffled, memory = data.set("shuffled", LARGE), max(data.scaled(_MEMORY), 4)
    paths = shlex.join(shuffled.paths("old.csv", "new.csv"))
    command = f"diff -k id {paths} --temp-dir . -o out.csv --memory {memory}M"
    yield Job(
        f"diff, 1.5 GB shuffled, --cluster local:2 --memory {_MEMORY}M",
        [ours(f"{command} --cluster local:2"), ours(command, "one process")],
        [shuffled],
        agreement="bytes",
        against=["one process"],
        most_megabytes=memory + _ALLOWANCE,
        large=True,
    )
