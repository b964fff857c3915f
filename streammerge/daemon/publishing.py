"""The files of a job that ends, from just before its tables commit until those files are in their places.

A run that is killed in between cannot be made again, since a diff would now find its table changed.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from streammerge.runtime.disk import Disk

Noted = Sequence[Sequence[Any]]  # for each file its draft and its place, from the state folder, and its mark


def noted(drafts: Mapping[str, str], folder: Path) -> Noted:
    start = os.path.realpath(folder)
    return [[*(os.path.relpath(path, start) for path in both), _mark(both[0])] for both in drafts.items()]


def drafts_in(files: Noted, folder: Path) -> dict[str, str]:
    return {os.path.realpath(folder / draft): os.path.realpath(folder / place) for draft, place, _ in files}


def publish(files: Noted, folder: Path, disk: Disk) -> bool:
    """Those that are still drafts. Gives whether all are in their places then. This blocks."""
    are_all = all((folder / draft).exists() or mark == _mark(folder / place) for draft, place, mark in files)
    for draft, place in drafts_in(files, folder).items():
        if os.path.exists(draft):
            disk.replace(draft, place)
            disk.sync_folder(os.path.dirname(place))
    return are_all


def _mark(path: str | Path) -> list[int] | None:
    """Renaming keeps it."""
    return [(status := os.stat(path)).st_size, status.st_mtime_ns] if os.path.exists(path) else None
