"""Diff, sync, join and match."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

from streammerge.api.keywords import (
    DiffKeywords,
    JoinKeywords,
    KeySpec,
    MatchKeywords,
    Path,
    SyncKeywords,
    read_keywords,
    stream_of,
)
from streammerge.api.stream import Source, Stream, as_port, settings_of, written
from streammerge.operations.diff import DIFF
from streammerge.operations.diff.options import SyncOptions
from streammerge.operations.join import JOIN
from streammerge.operations.match import MATCH
from streammerge.options.declare import declared, read_values
from streammerge.options.table_writing import TableWriting
from streammerge.options.wording import LIBRARY, speaking
from streammerge.runtime.counts import Summary


def diff(
    old: Source[Any], new: Source[Any], *, key: KeySpec[Any] | None = None, **options: Unpack[DiffKeywords]
) -> Stream[dict[str, Any]]:
    """One record for each key, flagged new, deleted, changed or identical, with its newest values."""
    return stream_of(DIFF, [old, new], {**options, "key": key})


async def sync(
    source: Source[Any], table: Path, *, key: str | Sequence[str] | None = None, **options: Unpack[SyncKeywords]
) -> Summary:
    """Make a table such as "shop.db#orders" equal to the source, in one transaction. `flags` has the counts."""
    from streammerge.connectors.sql.sync import synced, table_to_sync

    given: dict[str, Any] = {**options, "key": key}
    of_table = {name: given.pop(name, None) for name in declared(TableWriting) if name not in declared(SyncOptions)}
    own, settings = read_keywords(SyncOptions, given)
    with speaking(LIBRARY):
        output = table_to_sync(os.fspath(table), own, read_values(declared(TableWriting), of_table))
    port, output = synced(as_port(source), output, own)
    return await written(port, settings_of([source]) | settings, output)


def join(
    a: Source[Any], b: Source[Any], *, key: KeySpec[Any] | None = None, **options: Unpack[JoinKeywords]
) -> Stream[Any]:
    """The records of `a` and `b` that have equal keys, and with `time` are near in time. A null matches nothing."""
    return stream_of(JOIN, [a, b], {**options, "key": key})


def match(a: Source[Any], b: Source[Any], **options: Unpack[MatchKeywords]) -> Stream[dict[str, Any]]:
    """Every record of `a` and of `b` once, paired in `passes` by key, amount and time, and flagged."""
    return stream_of(MATCH, [a, b], options)
