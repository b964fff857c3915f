"""The page that `--report` writes: the totals, the changes by field, and the first records that differ."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import field
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.diff.comparing import Changes
from streammerge.operations.diff.members import Path
from streammerge.records.batch import Batch
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.structs import dataclass

MOST_RECORDS = 1000  # of each kind
_MOST_FIELDS = 100  # of a record
_LONGEST_VALUE = 500  # characters
Examples = Mapping[str, list[Any]]  # by flag


@dataclass
class Report:
    """A new or deleted record is a list of values. A changed one is its key, and each field with its two values."""

    inputs: Sequence[str]
    flags: Counter[str]
    changes: Counter[str]
    note: str = ""
    keys: Sequence[str] = ()
    names: Sequence[str] = ()
    shown: dict[str, list[Any]] = field(default_factory=lambda: {"changed": [], "new": [], "deleted": []})

    def examples(self, unpaired: Sequence[tuple[Batch, Ints]], old: Rows, new: Rows, changes: Changes) -> Examples:
        """Those of a stretch that there is still room for. This runs in a thread, and changes nothing."""
        found: dict[str, list[Any]] = {}
        for flag, (batch, indices) in zip(("deleted", "new"), unpaired, strict=True):
            if len(indices := indices[: self._room(flag)]):
                found[flag] = _records(batch.rows.take(indices), self.names[:_MOST_FIELDS])
        if changes and self._room("changed"):
            pairs = np.unique(np.concatenate(list(changes.values())))[: self._room("changed")]
            by_pair: dict[int, list[Any]] = {pair: [] for pair in pairs.tolist()}
            for name, indices in changes.items():
                if len(some := indices[indices <= pairs[-1]]):
                    values = zip(some.tolist(), *(_values(rows.take(some), name) for rows in (old, new)), strict=True)
                    for pair, before, after in values:
                        by_pair[pair] += [[str(name), *_excerpts(before, after)]] * (len(by_pair[pair]) < _MOST_FIELDS)
            keys = _records(new.take(pairs), self.keys or self.names[:1])
            found["changed"] = [list(each) for each in zip(keys, by_pair.values(), strict=True)]
        return found

    def add(self, examples: Examples) -> None:
        self.shown = {flag: records + examples.get(flag, []) for flag, records in self.shown.items()}

    def _room(self, flag: str) -> int:
        return MOST_RECORDS - len(self.shown[flag])

    def page(self, summary: object) -> bytes:
        import jinja2

        pages = jinja2.Environment(
            loader=jinja2.FileSystemLoader(os.path.dirname(__file__)),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters["count"] = "{:,}".format
        made = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
        page = pages.get_template("report.html").render(report=self, made=made, most_fields=_MOST_FIELDS)
        return page.encode(errors="backslashreplace")

    def snapshot(self) -> Examples:
        return self.shown

    def restore(self, saved: Examples) -> None:
        self.add(saved)


def _values(rows: Rows, path: Path) -> list[str | None]:
    values: list[str | None] = path.values(rows, Column.cells).to_strings()
    return values


def _records(rows: Rows, names: Sequence[str]) -> list[Any]:
    return [
        [_cut(value) for value in record] for record in zip(*(_values(rows, Path(name)) for name in names), strict=True)
    ]


def _excerpts(old: str | None, new: str | None) -> list[str | None]:
    """Of long values, the part in which they begin to differ."""
    start = sum(takewhile(bool, map(str.__eq__, old or "", new or ""))) - _LONGEST_VALUE // 10
    is_far = start > _LONGEST_VALUE // 2 and max(len(old or ""), len(new or "")) > _LONGEST_VALUE
    return [_cut(f"…{value[start:]}" if value and is_far else value) for value in (old, new)]


def _cut(value: str | None) -> str | None:
    return f"{value[:_LONGEST_VALUE]}…" if value and len(value) > _LONGEST_VALUE else value
