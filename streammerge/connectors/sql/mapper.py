"""Which column each of an output's fields goes to, and the records as those columns take them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.failures import no_column, no_history
from streammerge.connectors.sql.fitting import fitted, for_field, given, misfit
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.table import Table
from streammerge.connectors.sql.target import Target, rows_of, value_of
from streammerge.errors import DataError, UsageError, shown
from streammerge.kernel.binding import Mask, NDArray
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.options.changes import FLAGS
from streammerge.options.table_writing import PERIOD
from streammerge.records.arrays.strings import as_texts
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import (
    CHANGED,
    FLAG,
    LEFT_ALONE,
    MARKS,
    NOT_COMPARED,
    SAME,
    DiffFields,
    old_key,
)
from streammerge.records.schema.layout import Field, Layout, match
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.shape import places_of
from streammerge.records.schema.types import TEXT, Type
from streammerge.records.values import levelled

_INSTANT = Type("datetime", measures=Measures(zoned=True))
Misfit = tuple[int, str, str]


class Mapped(NamedTuple):
    rows: Batch  # to write
    records: Batch  # that those are made from
    bad: list[BadRecord]  # the records that cannot be written
    keyless: bool = False  # some of a diff's new ones among those have no key that could find a row


class Mapper:
    def __init__(self, database: Database, settings: SqlOutput, layout: Layout, *, may_exist: bool) -> None:
        """This blocks, and refuses fields that the table cannot take."""
        self._name, self._diff = shown(database.name, 400), None
        self._is_sparse = layout.tentative  # as live JSON is, whose records each have their own fields
        if settings.write in ("apply", "sync"):
            self._diff = diff = layout.diff or self._plain_diff(layout)
            layout = layout.only(diff.fields)
            if diff.is_keyless and settings.write == "apply":
                problem = f"a diff without a key cannot be applied to {self._name}, as it tells no record's row."
                raise UsageError(problem, say("Give the diff its key with {-k}."))
            self._diff = None if diff.is_keyless else diff  # a sync then has only new records
        name, exists = database.locate(settings.table)
        if exists and settings.write == "create" and not may_exist:
            raise exists_already(database.name)
        if not layout.fields:
            problem = f"there are no fields to write to {self._name}, as when an export has failed."
            raise DataError(problem, "Check the inputs.")
        table = database.describe(name) if exists else Table(name, [])
        if exists:
            database.check_writable(table)
        keys = self._keys_among(layout, settings, table)
        existing = self._existing(table, layout, settings) if exists else {}
        if new := layout.without(existing).names:
            for twin in filter(None, map(table.column_named, new)):
                raise UsageError(f"two fields would go to the column {shown(twin.name)}.", say("Use {--rename}."))
            database.check_new(settings.table, [*new, *(() if exists else settings.period)])
        self._fields = [f for f in layout if f.name in keys or not (f.name in existing and existing[f.name].generated)]
        if not self._fields:
            raise UsageError(f"{self._name} computes every column that the records have.", "Check the table.")
        columns = {
            f.name: for_field(
                existing.get(f.name) or database.column_for(f.name, f.type or TEXT, is_key=f.name in keys), f.type
            )
            for f in self._fields
        }
        period = [
            self._period_column(table, each) if exists else database.column_for(each, _INSTANT, is_key=True)
            for each in settings.period
        ]
        by_column, clears = [columns[key].name for key in keys], settings.write == "replace"
        self.target = Target(name, list(columns.values()), by_column, not exists, clears, new if exists else (), period)
        clocks = {name for name, column in columns.items() if column.kind == "datetime" and not column.zoned}
        self._on_one_clock = Layout(tuple(_on_one_clock(field) for field in layout if field.name in clocks))
        self.is_limited = bool(self._diff and self._diff.is_limited)

    def _plain_diff(self, layout: Layout) -> DiffFields:
        """Of records that only have a flag, as when a diff has been through a file."""
        if field := layout.find("flag"):
            return DiffFields(tuple(layout.without([field.name]).names), (), field.name)
        raise UsageError(
            say("{--write:apply} takes a diff, and these records have no field named flag."),
            say("To make a table equal to them, use {--write:sync}."),
        )

    def _keys_among(self, layout: Layout, settings: SqlOutput, table: Table) -> list[str]:
        if not self._diff:
            return []
        start, end = map(table.column_named, PERIOD)
        if start and end and start.name in table.primary_key and not (settings.history or layout.find(start.name)):
            problem = f"{self._name} keeps a history, whose versions would be overwritten and deleted."
            raise UsageError(problem, say("Sync it with {--history}."))
        own = settings.key if settings.write == "apply" else ()
        if not (keys := own or self._diff.keys or table.key_without(settings.period)):
            raise UsageError(f"{self._name} has no primary key to apply the diff by.", say("Give the key with {-k}."))
        return [layout.require(name, "the key", "the records").name for name in keys]

    def _existing(self, table: Table, layout: Layout, settings: SqlOutput) -> dict[str, TableColumn]:
        """By field."""
        found = match(Layout(tuple(map(Field, table.by_name))), layout)
        for name in () if settings.add_columns else layout.without(found).names:
            raise UsageError(f"{self._name} has no column for the field {shown(name)}.", no_column(name, table.by_name))
        return {name: table.by_name[own] for name, own in found.items()}

    def _period_column(self, table: Table, name: str) -> TableColumn:
        if not (column := table.column_named(name)):
            raise no_history(self._name, name)
        return column

    def __call__(self, batch: Batch) -> Mapped:
        """A diff's identical records are left out.

        A new record that cannot be written may still claim its row, so it stays among them, but without a flag.
        """
        diff, misfits, texts = self._diff, list[Misfit](), dict[str, Texts]()
        parts: dict[int, int] = {}  # by index, the part of a joined record that is at fault
        if diff:
            batch = batch.take(np.flatnonzero(_flags(batch, diff).differ("identical")))
            if not batch:
                return Mapped(batch, batch, [])
            marks = self._marks(batch, diff)
            marks[is_left := marks == ord(LEFT_ALONE)] = ord(SAME)
            texts = {FLAG: _flags(batch, diff)}
            unknown = np.logical_and.reduce([texts[FLAG].differ(flag) for flag in FLAGS])
            misfits += _each(unknown, f"the flag is not one of {', '.join(FLAGS)}.", "Correct the record.")
        rows = levelled(batch.rows, self._on_one_clock)
        for at, (field, column) in enumerate(zip(self._fields, self.target.columns, strict=True)):
            name, is_key = field.name, column.name in self.target.keys
            texts[value_of(column.name)] = values = rows.convert(name, partial(fitted, target=column))
            if diff and column.stamps:  # so it must be named to keep the value that the record gives it
                marks[~values.is_null() & ~is_left[:, at], at] = ord(CHANGED)
            if (nulls := values.nulls()) is not None:
                unfit = nulls & ~batch.rows.convert(name, partial(given, target=column)).is_null()
                if diff:  # a value that is the same as the table's stays as the table has it
                    unfit &= (marks[:, at] != ord(SAME)) & (texts[FLAG].differ("deleted") | is_key)
                for index in np.flatnonzero(unfit).tolist():
                    parts.setdefault(index, field.part)
                    misfits.append((index, *misfit(batch.rows.slice(index, index + 1).column(name), name, column)))
            if diff and is_key:
                texts[old_key(column.name)] = key = self._old_key(batch, diff, name, column, values)
                misfits += _each(
                    key.is_null(), f"the key {shown(name)} is null, so it finds no row.", "Give it a value."
                )
        if diff or (self._is_sparse and any(column.has_default for column in self.target.columns)):
            marks = marks if diff else self._marks_of_absent(batch)
            texts[MARKS] = Texts.between(marks.ravel(), np.arange(len(batch) + 1) * len(self._fields))
        firsts = {index: why for index, *why in reversed(misfits)}
        bad = [
            batch.bad(index, *firsts[index], kind="unwritable", part=parts.get(index, 0)) for index in sorted(firsts)
        ]
        claims = [index for index in firsts if diff and texts[FLAG][index] == b"new"]
        if claims:
            texts[FLAG] = texts[FLAG].patched(np.array(claims), "")
        unwritten = list(firsts.keys() - claims)
        keyless = bool(claims) and any(texts[old_key(key)].is_null()[claims].any() for key in self.target.keys)
        written = Batch(rows_of(texts), batch.origin).without(unwritten).compact()
        return Mapped(written, batch.without(unwritten), bad, keyless)

    def _marks(self, batch: Batch, diff: DiffFields) -> NDArray[np.uint8]:
        """By record and column."""
        if not batch.changes:
            return self._marks_of_all(batch)
        places = places_of(diff.fields)
        marks = as_texts(batch.changes.convert(MARKS, Column.cells)).buffer().reshape(len(batch), -1)
        return np.ascontiguousarray(marks[:, [places[field.name] for field in self._fields]])

    def _marks_of_absent(self, batch: Batch) -> NDArray[np.uint8]:
        """A column gets its default for a record that lacks its field, whether or not an earlier record had that."""
        marks, rows = self._marks_of_all(batch), batch.rows.sparse()
        for at, (field, column) in enumerate(zip(self._fields, self.target.columns, strict=True)):
            if column.has_default:
                marks[:, at] = ord(SAME)
                marks[rows.having(field.name) if field.name in rows.fields() else [], at] = ord(NOT_COMPARED)
        return marks

    def _marks_of_all(self, batch: Batch) -> NDArray[np.uint8]:
        return np.full((len(batch), len(self._fields)), ord(NOT_COMPARED), np.uint8)

    def _old_key(self, batch: Batch, diff: DiffFields, name: str, column: TableColumn, own: Texts) -> Texts:
        """The table may spell a key otherwise than the record that it was paired with."""
        if not (batch.changes and name in diff.keys and (column.kind == "text" or column.floats)):
            return own
        old = batch.changes.convert(old_key(name), partial(fitted, target=column))
        return own.patched(known := ~old.is_null(), old.filter(known))


def _on_one_clock(field: Field) -> Field:
    """A column without a zone gets times in the zone of their field, even beside words such as infinity."""
    type = field.type
    return replace(field, type=type and replace(type, is_levelled=type.spelling.mixed and type.measures.zoned))


def _flags(batch: Batch, diff: DiffFields) -> Texts:
    rows, name = (batch.changes, FLAG) if batch.changes else (batch.rows, diff.flag or FLAG)
    return as_texts(rows.convert(name, Column.cells))


def exists_already(name: str) -> UsageError:
    remedy = say("Use {--write:append} or {--write:replace}, or choose another name.")
    return UsageError(f"the table {shown(name, 400)} exists already.", remedy)


def _each(mask: Mask, problem: str, remedy: str) -> Iterator[Misfit]:
    return ((index, problem, remedy) for index in np.flatnonzero(mask).tolist())
