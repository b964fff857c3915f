"""The diff of two streams that are in key order."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.operations.diff.comparing import Comparer, describe_changes
from streammerge.operations.diff.marks import change_rows
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.diff.report import Report, Seen
from streammerge.operations.diff.sparing import Sparing
from streammerge.operations.diff.stretch import CHANGED, DELETED, IDENTICAL, NEW, Stretch
from streammerge.operations.sides.near_misses import NearMisses
from streammerge.operations.sides.ties import matching
from streammerge.options.changes import FLAGS, Quota
from streammerge.records.batch import Batch, beside
from streammerge.records.keys.matching import paired
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.rows.views import Mixed
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import DiffFields
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.shape import Shape
from streammerge.records.schema.types import TEXT
from streammerge.records.values import levelled
from streammerge.runtime.channel import Channel
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")

_FLAG_TEXTS = Texts.of(FLAGS)


@dataclass(frozen=True)
class Outcome:
    """What a stretch of the diff has shown, beside its records."""

    flags: dict[str, int]
    changes: dict[str, int]  # by field
    notes: dict[str, str]  # of near misses, by field
    sides: Sequence[tuple[Batch, Ints]]  # the records of OLD and of NEW, and which have no partner
    seen: Seen | None  # by the report


@dataclass(frozen=True)
class Flagger:
    """Makes the output for stretches of OLD and NEW that have the same keys' records."""

    comparer: Comparer
    options: DiffOptions
    fields: DiffFields
    layout: Layout  # of the output
    report: Report | None
    said: Collection[str]  # the fields whose near misses the user knows of
    tells_changes: bool  # some output shows or applies them
    # Most pairs are the same text or plainly differ, so a file's fields are surveyed only when a pair depends on them.
    types_are_guessed: bool
    sparing: Sparing | None
    padding: Shape | None  # for Python objects, which have been left without the fields that they lack

    def __call__(self, old: Batch | None, new: Batch | None) -> tuple[Batch, Outcome] | None:
        """None if the types are guessed, and a flag depends on them."""
        some = old or new
        assert some
        old, new = old or some.slice(0, 0), new or some.slice(0, 0)
        of_old, of_new = paired(old.keys, new.keys)
        pairs, deleted, added = map(np.flatnonzero, ((of_old | of_new) >= 0, of_new < 0, of_old < 0))
        before, after = self.comparer.aligned(_chosen(old.rows, of_old[pairs]), _chosen(new.rows, of_new[pairs]))
        if not (compared := self.comparer(before, after, self.said, by_any_type=self.types_are_guessed)):
            return None
        changes, notes = compared
        if self.sparing and not self.options.flags_what_is_left_alone:
            changes = self.sparing.without(changes, before, after)
        flags = np.full(len(of_old), IDENTICAL)
        flags[deleted], flags[added] = DELETED, NEW
        for indices in changes.values():
            flags[pairs[indices]] = CHANGED
        stretch = Stretch(
            *self.comparer.aligned(old.rows, new.rows), of_old, of_new, flags, pairs, before, after, changes
        )
        sides = (old, of_old[deleted]), (new, of_new[added])
        newest = Batch.concat([Batch(new.rows, new.origin), Batch(old.rows, old.origin).take(sides[0][1])])
        in_newest = of_new.copy()
        in_newest[deleted] = np.arange(len(new), len(new) + len(deleted))

        def records_at(places: Ints | slice) -> Batch:
            return self._finished(stretch, newest.take(in_newest[places]), places)

        wanted = np.array([flag in self.options.only for flag in FLAGS])
        changed = int(np.count_nonzero(flags == CHANGED))
        counts = dict(zip(FLAGS, (len(added), len(deleted), changed, len(pairs) - changed), strict=True))
        by_field = {str(name): len(indices) for name, indices in changes.items()}
        outcome = Outcome(
            counts, by_field, notes, sides, self.report.examine(stretch, records_at) if self.report else None
        )
        return records_at(slice(None) if wanted.all() else np.flatnonzero(wanted[flags])), outcome

    def _finished(self, stretch: Stretch, records: Batch, places: Ints | slice) -> Batch:
        """The newest records at these places, with what the diff adds to them."""
        before, after, changes, flags = stretch.before, stretch.after, stretch.changes, stretch.flags[places]
        objects = isinstance(records.rows, ObjectRows)
        parts, marks = [_padded(records.rows, self.padding) if self.padding else records.rows], None
        if self.options.changes or self.tells_changes:
            numbers = np.full(len(stretch.flags), len(stretch.pairs))
            numbers[stretch.pairs] = np.arange(len(stretch.pairs))
            numbers = numbers[places]
            if name := self.options.changes:
                values = (rows if objects else levelled(rows, self.layout) for rows in (before, after))
                parts.append(describe_changes(name, changes, *values, objects=objects).take(numbers))
            if self.tells_changes:
                spared = None
                if self.sparing and self.fields.fields:
                    is_older = np.append(self.sparing.older(before, after), False)[numbers]
                    spared = self.sparing.matrix(records.rows, self.fields.fields) | is_older[:, None]
                texts = _FLAG_TEXTS.take(flags)
                marks = change_rows(self.fields, self.comparer.names, changes, before, numbers, texts, spared)
        if self.fields.flag:
            parts.append(_flag_rows(self.fields.flag, flags, objects))
        return Batch(beside(parts), records.origin, changes=marks)


def _padded(rows: Rows, padding: Shape) -> Rows:
    """Only Python's objects. The deleted records among them keep the types of their own input."""
    if isinstance(rows, Mixed):
        return Mixed([_padded(part, padding) for part in rows.parts], rows.order)
    return rows.shaped(padding) if isinstance(rows, ObjectRows) else rows


def _chosen(rows: Rows, indices: Ints) -> Rows:
    return rows if len(indices) == len(rows) else rows.take(indices)


def _flag_rows(name: str, flags: Ints, objects: bool) -> Rows:
    if objects:
        return ObjectRows([{name: flag} for flag in FLAGS], {name: TEXT}).take(flags)
    return TableRows({name: Column(_FLAG_TEXTS.take(flags), "text", TEXT)}, len(flags))


@dataclass(frozen=True)
class Differ:
    output: Channel
    run: Run
    current: Callable[[], Flagger]
    survey: Callable[[], Awaitable[None]]
    count: Callable[[Outcome], None]

    async def diff(self, old: Channel, new: Channel) -> None:
        """Flag each key as new, deleted, changed or identical. The records of a repeated key pair in their order.

        Emits   when both inputs have records or have ended.
        Ends    when both have ended.
        Holds   nothing.
        """
        while any(heads := await self.heads(old, new)):
            await self.put([old, new], heads, _pairable(old, new, *heads))

    async def heads(self, old: Channel, new: Channel) -> list[Batch | None]:
        """No more than can be compared at once."""
        heads = await old.peek(), await new.peek()
        return [head and matching(head.slice(0, self.current().comparer.most_pairs)) for head in heads]

    async def put(
        self,
        sides: Sequence[Channel],
        heads: Sequence[Batch | None],
        counts: Sequence[int],
        arrange: Callable[[Sequence[Batch | None]], Sequence[Batch | None]] = list,
    ) -> None:
        """Flag so many records at the front of each side. They stay there if the types have to be found out first."""
        flagger = self.current()
        parts = [head and head.slice(0, count) for head, count in zip(heads, counts, strict=True)]
        size = 0 if flagger.comparer.objects else sum(part.nbytes for part in parts if part)
        if not (result := await self.run.compute(lambda: flagger(*arrange(parts)), size)):
            return await self.survey()
        self.count(result[1])
        flagged = result[0]
        del result
        for side, count in zip(sides, counts, strict=True):
            side.drop(count)
        return await self.output.put(flagged)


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
    # At the bound, a record waits if the other side may yet bring its partner.
    more_old, more_new = (last is not None and not bound < last for last in lasts)
    return below[0] + (min(sizes) if more_new else sizes[0]), below[1] + (min(sizes) if more_old else sizes[1])


def check_deletions(flags: Counter[str], limit: Quota | None, name: str, *, at_end: bool) -> None:
    if limit:
        limit.check(
            flags["deleted"], flags["deleted"] + flags["changed"] + flags["identical"] if at_end else None, name
        )


def report_no_matches(flags: Counter[str], names: Sequence[str], near_misses: NearMisses) -> None:
    if flags["new"] and flags["deleted"] and not (flags["changed"] or flags["identical"]):
        old, new = map(near_misses.example, (0, 1))
        examples = f": {names[0]} has keys such as {old}, and {names[1]} has keys such as {new}" if old and new else ""
        log.warning("no key matches, so every record is new or deleted%s.", examples)
