"""Merge, split, sort, diff, join, match and group record streams.

import streammerge as sm

async with sm.merge_sorted(orders(), refunds(), key="time") as records:
    async for record in records:
        ...
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streammerge.errors import DataError, Error, ResourceError, UsageError

if TYPE_CHECKING:
    from streammerge.api.groups import dedupe, group
    from streammerge.api.merges import (
        merge_greedy,
        merge_left_to_right,
        merge_round_robin,
        merge_sequence,
        merge_sorted,
        sort,
    )
    from streammerge.api.pairing import diff, join, match, sync
    from streammerge.api.reader import Reader
    from streammerge.api.sources import from_batches, read
    from streammerge.api.splits import Branch, Split, split_greedy, split_grouped, split_round_robin
    from streammerge.api.stream import Stream, map
    from streammerge.daemon.service import run_job
    from streammerge.runtime.counts import Summary

__all__ = [
    "Branch",
    "DataError",
    "Error",
    "Reader",
    "ResourceError",
    "Split",
    "Stream",
    "Summary",
    "UsageError",
    "dedupe",
    "diff",
    "from_batches",
    "group",
    "join",
    "map",
    "match",
    "merge_greedy",
    "merge_left_to_right",
    "merge_round_robin",
    "merge_sequence",
    "merge_sorted",
    "read",
    "run_job",
    "sort",
    "split_greedy",
    "split_grouped",
    "split_round_robin",
    "sync",
]

# Lightest first. Nothing is loaded until it is asked for, so that `streammerge --help` is quick.
_HOMES = (
    "runtime.counts",
    "api.reader",
    "api.stream",
    "api.merges",
    "api.sources",
    "api.splits",
    "api.pairing",
    "api.groups",
    "daemon.service",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"streammerge.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'streammerge' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
