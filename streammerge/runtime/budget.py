"""How a run's memory is shared out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from streammerge.structs import cached_property, dataclass

FEWEST_READERS = 32
SHARE = 512 << 10  # bytes of records, which are worth a thread of their own
_OF_COLUMNS = 16 << 20
_OF_PAGES = 28 << 20
_FOR_A_READER = 512 << 10  # its sample, and a few small blocks
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass
class Budget:
    given: int | None = None
    readers: int = 0  # the inputs that are being read in blocks
    sorters: int = 0
    holds_all: bool = False  # some step keeps its whole input, so small blocks would save neither memory nor cache
    has_text: bool = False  # some input is, which is best worked on in blocks that fit the cache
    columnar: int = 0  # the inputs that are Arrow batches

    def add_readers(self, count: int) -> None:
        self.readers += count

    def add_input(self, *, is_columnar: bool) -> None:
        self.columnar, self.has_text = self.columnar + is_columnar, self.has_text or not is_columnar

    def add_sorters(self, count: int, *, hold_all: bool = True) -> None:
        self.sorters, self.holds_all = self.sorters + count, self.holds_all or hold_all

    @contextmanager
    def lent(self) -> Iterator[None]:
        """To the nodes that start and end within the block."""
        before = dict(vars(self))
        try:
            yield
        finally:
            vars(self).update(before)

    @cached_property
    def memory(self) -> int:
        return self.given or min(1 << 30, _container_limit() // 2)

    @property
    def sort_memory(self) -> int:
        """A reader of Parquet holds a page and a dictionary of each column, and those count too."""
        return max(self.memory - _OF_PAGES * self.columnar, self.memory // 2) // max(self.sorters, 1)

    @property
    def keyed_memory(self) -> int:
        """The room of a step's keyed store, which takes more while it folds its layers."""
        return self.sort_memory // 3

    @property
    def most_readers(self) -> int:
        """Of files that are read side by side. Any more are deferred."""
        return max(self.memory // _FOR_A_READER, FEWEST_READERS)

    @property
    def overlaps(self) -> bool:
        """Whether there are too few inputs to keep the cores busy, unless each has a block in every stage."""
        return self.readers <= core_count()

    @property
    def block(self) -> int:
        """The bytes to read at once. Each input has several blocks on their way through."""
        readers = max(self.readers, 1)
        # Python's cost for each block shows below 2 MB, but several inputs with more would crowd out the cache.
        best = min(max(2 << 20, (8 << 20) // readers), 3 << 20, max((28 << 20) // readers, 320 << 10))
        if self.holds_all and readers <= 2:
            best = max(best, min(6 << 20, self.memory // 128))
        if self.columnar and not self.has_text:  # that cost is then for each column
            best = max(best, min(_OF_COLUMNS, self.memory // 32 // self.columnar))
        return max(16 << 10, min(self.memory // 12 // readers, max(best, core_count() * SHARE // readers)))


@cache
def core_count() -> int:
    """Of those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _container_limit() -> int:
    for name in _LIMIT_FILES:
        try:
            return int(Path(name).read_text())
        except (OSError, ValueError):
            continue
    return 1 << 62
