"""How a run's memory is shared out."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass
class Budget:
    given: int | None = None
    readers: int = 0  # the inputs that are read in blocks
    sorters: int = 0

    @cached_property
    def memory(self) -> int:
        return self.given or min(1 << 30, _container_limit() // 2)

    @property
    def sort_memory(self) -> int:
        return self.memory // max(self.sorters, 1)

    @property
    def block(self) -> int:
        """The bytes to read at once. Each input has several blocks on their way through."""
        share = min(self.memory // 12, 28 << 20) // max(self.readers, 1)
        return max(16 << 10, min(share, 2 << 20))


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores + 1, 8)


def _container_limit() -> int:
    for name in _LIMIT_FILES:
        try:
            return int(Path(name).read_text())
        except (OSError, ValueError):
            continue
    return 1 << 62
