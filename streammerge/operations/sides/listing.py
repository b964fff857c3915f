"""The records that a report lists. It shows no more of them than the step's own selection lets out."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streammerge.expressions.columns import ColumnSpec
from streammerge.expressions.errors import BadValue
from streammerge.kernel.binding import Mask
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.columns.selecting import BoundSelection, bind_selection
from streammerge.operations.columns.specs import bare_name, is_star, owner_of_members, specs_of
from streammerge.operations.diff.members import Path
from streammerge.options.selection import Selection
from streammerge.plan.schema import Schema
from streammerge.records.batch import Batch
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout, locate, steps_of
from streammerge.report.findings import MOST_FIELDS, MOST_RECORDS, Listing, excerpt
from streammerge.structs import dataclass

Record = dict[str, str]  # without its nulls


class Listed(NamedTuple):
    kind: str
    total: int
    records: list[Record]  # the first of them, as far as there was room


@dataclass(frozen=True)
class _View:
    """A selection, as it is bound to one schema."""

    schema: Schema
    bound: BoundSelection
    passed_on: Sequence[Path]  # the fields and members that it has as they are
    dropped: Sequence[Path]


class Lister:
    def __init__(
        self, selection: Selection, schema: Callable[[], Schema], own: Collection[str | None], most: int = MOST_RECORDS
    ) -> None:
        """`schema` is that of the step's result. Its `own` fields tell what the report says in other ways."""
        self._selection, self._schema, self._own = selection, schema, own
        self.most = most  # of each kind
        self._bound: _View | None = None
        self.keys: Sequence[Path] = ()  # which come first
        self.counts = Counter[str]()  # by kind
        self.records: dict[str, list[Record]] = {}

    @property
    def _view(self) -> _View:
        if not (self._bound and self._bound.schema is self._schema()):
            self._bound = _view_of(self._selection, self._schema())
        return self._bound

    def shows(self, path: Path) -> bool:
        """Whether the output has all of this field or member, as it is."""
        view = self._view
        is_passed_on = self._selection.columns is None or any(map(path.is_within, view.passed_on))
        return is_passed_on and not any(path.is_within(each) or each.is_within(path) for each in view.dropped)

    @property
    def filters(self) -> bool:
        return bool(self._selection.where)

    def meets(self, rows: Rows) -> Mask:
        """Which of the step's records meet the conditions. One that these cannot judge does not. This blocks."""
        places = np.arange(len(rows))
        try:
            for condition in self._view.bound.assembler.conditions:
                some = rows if len(places) == len(rows) else rows.take(places)
                places = places[condition.holds(some, some)] if len(places) else places
        except BadValue:
            half = len(rows) // 2
            return np.concatenate(
                [self.meets(rows.slice(0, half)), self.meets(rows.slice(half, len(rows)))] if half else [[False]]
            )
        return np.bincount(places, minlength=len(rows)) > 0

    def room(self, kind: str) -> int:
        return self.most - len(self.records.get(kind, ()))

    def listed(self, kind: str, batch: Batch) -> Listed:
        """Of some of the step's records. This blocks, and changes nothing."""
        places = np.flatnonzero(self.meets(batch.rows))
        return Listed(kind, len(places), self.as_shown(batch.take(places[: self.room(kind)])))

    def as_shown(self, batch: Batch) -> list[Record]:
        """This blocks."""
        if not batch:
            return []
        bound, count = self._view.bound, len(batch)
        chosen, bad = replace(bound.assembler, conditions=())(batch, np.arange(count), None, np.full(count, ABSENT))
        if bad:  # the run ends on it, unless it is not written
            return (
                [*self.as_shown(batch.slice(0, count // 2)), *self.as_shown(batch.slice(count // 2))]
                if count > 1
                else [{}]
            )
        rows = bound.dropping(chosen.rows) if bound.dropping else chosen.rows
        names = dict.fromkeys(name for name in (*self._layout.names, *rows.fields()) if name not in self._own)
        columns = {str(path): texts_of(batch.rows, path) for path in self._shown_keys}
        columns |= {name: texts_of(rows, Path(name)) for name in list(names)[:MOST_FIELDS] if name not in columns}
        return [
            {name: excerpt(value) for name, value in zip(columns, values, strict=True) if value is not None}
            for values in zip(*columns.values(), strict=True)
        ] or [{} for _ in range(count)]

    def add(self, listed: Listed) -> None:
        self.counts[listed.kind] += listed.total
        self.records[listed.kind] = self.records.get(listed.kind, []) + listed.records

    @property
    def fields(self) -> list[Field]:
        """Those of the step's own records that are shown as they are."""
        layout = self._schema().layout or Layout()
        return [field for field in layout if field.name not in self._own and self.shows(Path(field.name))]

    @property
    def _layout(self) -> Layout:
        return self._view.bound.outputs[0].layout or Layout()

    @property
    def _shown_keys(self) -> list[Path]:
        return list(filter(self.shows, self.keys))

    @property
    def heading(self) -> list[str]:
        """The columns that tell a record from the others: its key as far as that is shown, or else the first."""
        return list(map(str, self._shown_keys)) or [name for name in self._layout.names if name not in self._own][:1]

    def is_number(self, name: str) -> bool:
        field = self._layout.by_name.get(name)
        return bool(field and field.type and field.type.family == "number")

    def listing(self, kind: str, title: str, *, is_written: bool, note: str = "") -> Listing:
        records, heading = self.records[kind], self.heading
        names = [*self._layout.names, *(name for record in records for name in record)]
        names = [name for name in dict.fromkeys(names) if name not in self._own and name not in heading]
        if len(names) >= MOST_FIELDS:
            names, note = names[: MOST_FIELDS - 1], f"{note} Only the first {MOST_FIELDS} fields are shown.".strip()
        rows = [[self.key_of(record), *map(record.get, names)] for record in records]
        header, numbers = [", ".join(heading), *names], list(filter(self.is_number, names))
        return Listing(kind, title, header, rows, len(rows), self.counts[kind], is_written, numbers, note)

    def key_of(self, record: Record) -> str | None:
        """All its parts are one column, so that they stay in view."""
        parts = list(map(record.get, self.heading))
        return ", ".join(part or "" for part in parts) if len(parts) > 1 else next(iter(parts), None)

    def notes(self, what: str) -> list[str]:
        """`what` is done with the records that meet the conditions."""
        notes = [f"Only the records where {condition} are {what}." for condition in self._selection.where]
        if self._selection.columns is not None or self._selection.drop:
            notes.append("Only a choice of the fields is shown.")
        return notes


def texts_of(rows: Rows, path: Path) -> list[str | None]:
    values: list[str | None] = path.values(rows, Column.cells).to_strings()
    return values


def _view_of(selection: Selection, schema: Schema) -> _View:
    def path_of(name: str) -> Path:
        field, steps = locate(name, layout)
        return Path(field.name, steps) if field else Path(steps_of(name)[0], steps_of(name)[1:])

    layout, specs = schema.layout or Layout(), specs_of(selection) or ()
    dropped, named = list(map(path_of, selection.drop)), {spec.name for spec in specs}
    passed_on = [Path(name) for spec in specs if is_star(spec) for name in layout.names if name not in named]
    for spec in specs:
        if isinstance(spec, ColumnSpec) and not any(spec.name == each.field for each in dropped):
            passed_on.append(path_of(bare_name(owner_of_members(spec) or spec.expression)))
    return _View(schema, bind_selection(selection, schema), passed_on, dropped)
