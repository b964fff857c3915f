"""Diff, sync and join."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from streammerge.api.keywords import DiffKeywords, JoinKeywords, KeySpec, Path, SyncKeywords, read_keywords, stream_of
from streammerge.api.stream import Source, Stream, as_port, settings_of, specs_behind, written
from streammerge.connectors.sql.settings import table_to_sync
from streammerge.operations.building import operation_on
from streammerge.operations.diff import DIFF, SYNC
from streammerge.operations.diff.options import SyncOptions
from streammerge.operations.join import JOIN
from streammerge.options.wording import LIBRARY, speaking
from streammerge.runtime.counts import Summary


def diff(
    old: Source[Any], new: Source[Any], *, key: KeySpec[Any], **options: Unpack[DiffKeywords]
) -> Stream[dict[str, Any]]:
    """One record for each key, flagged new, deleted, changed or identical, with its newest values."""
    return stream_of(DIFF, [old, new], {**options, "key": key})


async def sync(
    source: Source[Any], table: Path, *, key: str | Sequence[str], **options: Unpack[SyncKeywords]
) -> Summary:
    """Make a table such as "shop.db#orders" equal to the source, in one transaction. `flags` has the counts."""
    own, settings = read_keywords(SyncOptions, {**options, "key": key})
    with speaking(LIBRARY):
        old, output = table_to_sync(os.fspath(table), dry_run=own.dry_run)
    if specs := specs_behind(new := as_port(source)):  # the table gets times in the source's zone
        old = replace(old, options=replace(old.options, timezone=specs[0].options.timezone))
    (port,) = operation_on(SYNC, own.without_flag(), [old.port(), new])
    return await written(port, settings_of([source]) | settings, output)


def join(
    a: Source[Any], b: Source[Any], *, key: KeySpec[Any] | None = None, **options: Unpack[JoinKeywords]
) -> Stream[Any]:
    """The records of `a` and `b` that have equal keys, and with `time` are near in time. A null matches nothing."""
    return stream_of(JOIN, [a, b], {**options, "key": key})
