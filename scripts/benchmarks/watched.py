"""A process that a load is put on, seen from outside: its log, its output, its CPU time and its peak memory.

The figures come from /proc, since the system's own count would include the load and the broker.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

OUTPUT, LOG = Path("out.jsonl"), Path("log")
_PATIENCE = 600


class Watched(subprocess.Popen[bytes]):
    def until(self, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not holds():
            if self.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"it stopped or is stuck:\n{LOG.read_text()}")
            time.sleep(0.002)

    def until_written(self, size: int) -> None:
        self.until(lambda: OUTPUT.exists() and OUTPUT.stat().st_size >= size)

    @property
    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def report(self, seconds: float) -> None:
        kibibytes = Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        print(seconds, int(kibibytes) * 1024 / 1e6)


@contextmanager
def watching(arguments: Sequence[object], ready: str) -> Iterator[Watched]:
    """Run a Python module until the block ends. Nothing reads its standard output."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with LOG.open("w") as log, Watched(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as process:
        try:
            process.until(lambda: ready in LOG.read_text())
            yield process
        finally:
            process.kill()


@contextmanager
def merging(input: dict[str, object], output: object = OUTPUT, port: int | None = None) -> Iterator[Watched]:
    """The daemon, with its defaults, passing on one input."""
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in input.items())
    server = f"[server]\nlisten = {port}\n" if port else ""
    Path("job.toml").write_text(f'{server}[merge]\n[[inputs]]\n{keys}[[outputs]]\npath = "{output}"\n')
    with watching(["streammerge", "run", "job.toml"], "the job is running") as process:
        yield process


def lines_in(folder: str) -> list[bytes]:
    return [line for path in sorted(Path(folder).iterdir()) for line in path.read_bytes().splitlines()]


def id_of(line: bytes) -> int:
    return int(line[len(b'{"id":') : line.index(b",")])


def write_tally(records: int, sum_of_ids: int) -> None:
    """What contenders must agree on."""
    Path("out.txt").write_text(f"{records} {sum_of_ids}")


def tally() -> None:
    with OUTPUT.open("rb") as file:
        ids = list(map(id_of, file))
    write_tally(len(ids), sum(ids))
