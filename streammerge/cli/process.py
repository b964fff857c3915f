"""Settings for a process that is ours alone. The library leaves its host's process as it is."""

import atexit
import ctypes
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # of glibc's mallopt


class _NoPandas:
    """Arrow imports pandas, if it is installed, only to ask whether a list is a Series. That doubles our start-up."""

    def find_spec(self, name: str, *where: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not use pandas", name=name)


def tune() -> None:
    """Call this before numpy and Arrow are imported."""
    # numpy would start a thread for each core, for linear algebra that is never used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A heap that keeps what is freed spares the kernel from clearing the same pages again.
    if _set_for_malloc(_MMAP_THRESHOLD, 16 << 20) and _set_for_malloc(_TRIM_THRESHOLD, 64 << 20):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    sys.meta_path.insert(0, _NoPandas())
    # Imports make many objects and no garbage; records are in buffers, which the collector never sees.
    gc.set_threshold(100_000)


def share_one_heap() -> None:
    """Blocks are made in one thread and freed in another, so this takes up to a third less memory than a heap for each.

    Call it before any thread starts. It does not suit a `threaded` input, which would wait for the heap's lock at every
    message.
    """
    _set_for_malloc(_ARENA_MAX, 1)


def _set_for_malloc(setting: int, value: int) -> bool:
    with suppress(AttributeError, OSError):
        return bool(ctypes.CDLL(None).mallopt(setting, value))
    return False


def prepare_to_leave() -> Callable[[int], NoReturn]:
    """Gives the way out. It waits for threads and runs exit handlers as usual, but does not take every module apart."""
    codes: list[int] = []

    @atexit.register  # first, so it is run last
    def last() -> None:
        with suppress(OSError, ValueError):  # then the interpreter tries again, and says what is wrong
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            for code in codes:
                os._exit(code)

    def leave(code: int) -> NoReturn:
        codes.append(code)
        sys.exit(code)

    return leave
