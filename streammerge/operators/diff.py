"""The diff of two streams that are in key order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from streammerge.errors import DataError
from streammerge.options.pairing import FLAGS, DiffOptions
from streammerge.records.batch import Batch, beside, stacked
from streammerge.records.column import Column
from streammerge.records.comparing import Comparer, describe_changes
from streammerge.records.keys import ListKeys
from streammerge.records.matching import finder
from streammerge.records.rows import ObjectRows, Rows
from streammerge.records.strings import STRING, Ints
from streammerge.records.table_rows import TableRows
from streammerge.records.types import TEXT
from streammerge.runtime.channel import Channel
from streammerge.runtime.run import Run

NEW, DELETED, CHANGED, IDENTICAL = range(len(FLAGS))


@dataclass(frozen=True)
class Flagger:
    """Makes the output for stretches of OLD and NEW that have the same keys' records."""

    comparer: Comparer
    options: DiffOptions
    changes: str | None

    def __call__(self, old: Batch | None, new: Batch | None) -> tuple[Batch, list[int]]:
        """The flagged records, and how many there are of each flag."""
        some = old or new
        assert some
        old, new = old or some.slice(0, 0), new or some.slice(0, 0)
        starts, stops = finder(new.keys)(old.keys)
        # The nth record of a key pairs with the nth on the other side.
        firsts = np.asarray(old.keys.starts(), np.int64)
        places = np.minimum(starts + np.arange(len(old)) - np.repeat(firsts, np.diff(firsts, append=len(old))), stops)
        paired = places < stops
        deleted, partners = np.flatnonzero(~paired), places[paired]
        before, after = _chosen(old.rows, np.flatnonzero(paired)), _chosen(new.rows, partners)
        changes = self.comparer(before, after)
        flags = np.full(len(new) + len(deleted), NEW)
        flags[len(new) :], flags[partners] = DELETED, IDENTICAL
        for indices in changes.values():
            flags[partners[indices]] = CHANGED
        order = np.insert(np.arange(len(new)), places[deleted], np.arange(len(new), len(flags)))
        if len(set(self.options.only)) < len(FLAGS):
            order = order[np.isin(flags[order], [FLAGS.index(flag) for flag in self.options.only])]
        records = Batch.concat([new.with_keys(ListKeys([])), old.take(deleted).with_keys(ListKeys([]))]).take(order)
        added = [_flag_rows(self.options.flag_field, flags[order], isinstance(records.rows, ObjectRows))]
        if self.changes:
            pairs = np.full(len(flags), len(partners))
            pairs[partners] = np.arange(len(partners))
            described = describe_changes(self.changes, changes, before, after)
            none = describe_changes(self.changes, {}, *[some.rows.slice(0, 1)] * 2)
            added.insert(0, stacked([described, none]).take(pairs[order]))
        return records.with_rows(beside([records.rows, *added])), np.bincount(flags, minlength=len(FLAGS)).tolist()


def _chosen(rows: Rows, indices: Ints) -> Rows:
    return rows if len(indices) == len(rows) else rows.take(indices)


def _flag_rows(name: str, flags: Ints, objects: bool) -> Rows:
    if objects:
        return ObjectRows([{name: flag} for flag in FLAGS], {name: TEXT}).take(flags)
    return TableRows({name: Column(pa.array(FLAGS, STRING).take(flags), "text", TEXT)}, len(flags))


async def diff(
    old: Channel, new: Channel, output: Channel, run: Run, flagger: Flagger, guard: Callable[[], None]
) -> None:
    """Flag each key as new, deleted, changed or identical.

    Emits   when both inputs have records or have ended.
    Ends    when both have ended.
    Holds   nothing.
    """
    while True:
        heads = await old.peek(), await new.peek()
        if not any(heads):
            return
        counts = _pairable(old, new, *heads)
        parts = [head and head.slice(0, count) for head, count in zip(heads, counts, strict=True)]
        size = 0 if flagger.comparer.form == "objects" else sum(part.nbytes for part in parts if part)
        flagged, tally = await run.compute(partial(flagger, *parts), size)
        run.counters.flags.update(dict(zip(FLAGS, tally, strict=True)))
        guard()
        old.drop(counts[0])
        new.drop(counts[1])
        await output.put(flagged)


def _pairable(old: Channel, new: Channel, a: Batch | None, b: Batch | None) -> tuple[int, int]:
    """How many records of each side have their partner in view, or can have none."""
    if not (a and b):
        return len(a or ()), len(b or ())
    lasts = [None if side.all_shown(len(head)) else head.keys.at(-1) for side, head in ((old, a), (new, b))]
    if not (known := [last for last in lasts if last is not None]):
        return len(a), len(b)
    bound = min(known)
    below = a.keys.count_below(bound), b.keys.count_below(bound)
    sizes = [head.keys.count_below(bound, inclusive=True) - n for head, n in zip((a, b), below, strict=True)]
    unfinished = [last is not None and not bound < last for last in lasts]
    return below[0] + (min(sizes) if unfinished[1] else sizes[0]), below[1] + (
        min(sizes) if unfinished[0] else sizes[1]
    )


def check_deletions(run: Run, options: DiffOptions, name: str, *, at_end: bool) -> None:
    flags, limit = run.counters.flags, options.max_deleted
    if limit is None or (limit.percent and not at_end):
        return
    total = flags["deleted"] + flags["changed"] + flags["identical"]
    if flags["deleted"] > (limit.amount * total / 100 if limit.percent else limit.amount):
        count = f"{flags['deleted']:,} of {total:,}" if at_end else f"at least {flags['deleted']:,}"
        raise DataError(
            f"{count} records are deleted, which is more than --max-deleted {limit}.",
            "Check that the export is complete, or raise --max-deleted.",
            input=name,
        )
