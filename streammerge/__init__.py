"""Merge, split, sort, diff and join record streams.

import streammerge as sm

async with sm.merge_sorted(orders(), refunds(), key="time") as records:
    async for record in records:
        ...
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streammerge.errors import DataError, Error, ResourceError, UsageError

if TYPE_CHECKING:
    from streammerge.api.merges import (
        merge_greedy,
        merge_left_to_right,
        merge_round_robin,
        merge_sequence,
        merge_sorted,
    )
    from streammerge.api.sources import from_batches, read
    from streammerge.reader import Reader
    from streammerge.runtime.counters import Summary
    from streammerge.stream import Stream

__all__ = [
    "DataError",
    "Error",
    "Reader",
    "ResourceError",
    "Stream",
    "Summary",
    "UsageError",
    "from_batches",
    "merge_greedy",
    "merge_left_to_right",
    "merge_round_robin",
    "merge_sequence",
    "merge_sorted",
    "read",
]

# Lightest first. Nothing is loaded until it is asked for, so that `streammerge --help` is quick.
_HOMES = ("runtime.counters", "reader", "stream", "api.merges", "api.sources")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"streammerge.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'streammerge' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
