"""What a diff tells the reader of its report or its workbook."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.diff.stretch import CHANGED, DELETED, NEW, Stretch
from streammerge.operations.diff.totals import Sums, Totals, sums_of
from streammerge.operations.sides.listing import Listed, Lister, Record, texts_of
from streammerge.options.changes import FLAGS
from streammerge.records.batch import Batch
from streammerge.records.schema.column import Column
from streammerge.report.findings import LONGEST_VALUE, MOST_FIELDS, Listing, Table, common_start, excerpt

_NOT_SHOWN = "(not shown)"
Change = list[Any]  # the key, and each field with its old and its new value


class Seen(NamedTuple):
    """What one stretch adds to a report."""

    flags: dict[str, int]
    changes: dict[str, int]
    listed: Sequence[Listed]
    changed: list[Change]
    sums: Sums


class Report:
    """It has only the records that meet the diff's conditions, and of those only the fields that are written."""

    def __init__(self, lister: Lister, *, lists: bool) -> None:
        """Unless it `lists` records and adds their numbers up, it only counts them."""
        self.lister, self._lists = lister, lists
        self.flags, self.changes = Counter[str](), Counter[str]()
        self._changed: list[Change] = []
        self._totals = Totals()

    def examine(self, stretch: Stretch, records_at: Callable[[Ints], Batch]) -> Seen:
        """`records_at` makes the diff's records for some places of the stretch. This blocks, and changes nothing."""
        lister, flags = self.lister, stretch.flags
        meets = (
            lister.meets(records_at(np.arange(len(flags))).rows) if lister.filters else np.ones(len(flags), np.bool_)
        )
        counts = dict(zip(FLAGS, np.bincount(flags[meets], minlength=len(FLAGS)).tolist(), strict=True))
        changes = {str(path): int(meets[stretch.pairs[pairs]].sum()) for path, pairs in stretch.changes.items()}
        changes = {name: count for name, count in changes.items() if count}
        if not self._lists:
            return Seen(counts, changes, [], [], {})
        listed = []
        for flag in (NEW, DELETED):
            if len(places := np.flatnonzero(meets & (flags == flag))[: lister.room(FLAGS[flag])]):
                listed.append(Listed(FLAGS[flag], 0, lister.as_shown(records_at(places))))
        places = np.flatnonzero(meets & (flags == CHANGED))[: lister.most - len(self._changed)]
        changed = self._changes_at(stretch, places, lister.as_shown(records_at(places))) if len(places) else []
        numbers = [field for field in lister.fields if field.name not in lister.keys]
        return Seen(counts, changes, listed, changed, sums_of(stretch, meets, numbers))

    def _changes_at(self, stretch: Stretch, places: Ints, records: Sequence[Record]) -> list[Change]:
        by_pair: dict[int, list[Any]] = {pair: [] for pair in stretch.pairs.searchsorted(places).tolist()}
        for path, pairs in stretch.changes.items():
            if self.lister.shows(path) and len(some := pairs[np.isin(pairs, list(by_pair))]):
                sides = stretch.before.take(some), stretch.after.take(some)
                texts = zip(*(texts_of(rows, path) for rows in sides), strict=True)
                values = zip(*(path.values(rows, Column.json_cells).to_strings() for rows in sides), strict=True)
                for pair, text, value in zip(some.tolist(), texts, values, strict=True):
                    if len(by_pair[pair]) < MOST_FIELDS:  # "1" and 1 differ only as JSON
                        by_pair[pair].append([str(path), *_excerpts(*(value if text[0] == text[1] else text))])
        return [[[self.lister.key_of(record)], own] for record, own in zip(records, by_pair.values(), strict=True)]

    def add(self, seen: Seen) -> None:
        self.flags.update(seen.flags)
        self.changes.update(seen.changes)
        for listed in seen.listed:
            self.lister.add(listed)
        self._changed = self._changed + seen.changed
        self._totals.add(seen.sums)

    @property
    def is_partial(self) -> bool:
        """Its job has compared records while it had none."""
        return self._lists and not self._totals.are_complete

    def totals(self) -> list[Table]:
        return self._totals.table()

    def listings(self, titles: Mapping[str, tuple[str, str]], written: Sequence[str]) -> list[Listing]:
        """`titles` have each flag's title and note."""
        lister, found = self.lister, []
        if self._changed:
            rows = [
                [", ".join(part or "" for part in key), *change]
                for key, changes in self._changed
                for change in changes or [[_NOT_SHOWN, None, None]]
            ]
            header, (title, note) = [", ".join(lister.heading), "Field", "Old", "New"], titles["changed"]
            shown = len(self._changed), self.flags["changed"]
            found.append(Listing("changed", title, header, rows, *shown, "changed" in written, note=note))
        for flag in ("new", "deleted"):
            if lister.records.get(flag):
                listing = lister.listing(flag, titles[flag][0], is_written=flag in written, note=titles[flag][1])
                found.append(replace(listing, count=self.flags[flag]))
        return found

    def snapshot(self) -> dict[str, Any]:
        counts = {"flags": dict(self.flags), "changes": dict(self.changes), "totals": self._totals.snapshot()}
        return {"changed": self._changed, **self.lister.records, **counts}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._changed, self.lister.records = (
            saved["changed"],
            {flag: saved.get(flag, []) for flag in ("new", "deleted")},
        )
        self.flags.update(saved.get("flags", {}))
        self.changes.update(saved.get("changes", {}))
        self._totals.restore(saved.get("totals"))

    def catch_up(self, flags: Counter[str], changes: Counter[str], names: Sequence[str]) -> None:
        """With a diff that has counted records before it was given a report, or whose state has them as lists."""
        if flags.total() and not self.flags:
            self.flags, self.changes = flags.copy(), changes.copy()
            self._totals.restore(None)
        for records in self.lister.records.values():
            records[:] = [dict(zip(names, each, strict=False)) if isinstance(each, list) else each for each in records]


def _excerpts(old: str | None, new: str | None) -> list[str | None]:
    """Of long values, the part in which they begin to differ."""
    start = common_start(old or "", new or "") - LONGEST_VALUE // 10
    is_far = start > LONGEST_VALUE // 2 and max(len(old or ""), len(new or "")) > LONGEST_VALUE
    return [value and excerpt(f"…{value[start:]}" if is_far else value) for value in (old, new)]
