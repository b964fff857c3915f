"""Which columns of which table an output's fields go to, and the records as those columns take them."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.fitting import fitted, for_field, given, misfit
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.errors import DataError, UsageError, shown, suggest
from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.operations.diff.options import FLAGS
from streammerge.records.arrays.strings import as_texts
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import FLAG, MARKS, NOT_COMPARED, SAME, DiffFields, old_key
from streammerge.records.schema.layout import Field, Layout, match
from streammerge.records.schema.types import TEXT, Spelling, Type
from streammerge.structs import dataclass

_AS_IT_IS = Type("text", Spelling(nulls=()))
Misfit = tuple[int, str, str]


@dataclass(frozen=True)
class Target:
    """Its *rows* have a text for each column, under its `value_of`.

    Those of a diff also have `FLAG`, `MARKS` and each key's `old_key`.
    """

    table: str  # its name in SQL
    columns: Sequence[TableColumn]
    keys: Sequence[str]  # of the columns that a diff is applied by
    is_new: bool
    clears: bool  # the rows that it has are deleted first


def value_of(column: str) -> str:
    return f"value {column}"


def rows_of(columns: dict[str, Texts]) -> TableRows:
    length = len(next(iter(columns.values())))
    return TableRows({name: Column(texts, "text", _AS_IT_IS) for name, texts in columns.items()}, length)


class Mapper:
    def __init__(self, database: Database, settings: SqlOutput, layout: Layout, *, may_exist: bool) -> None:
        """This blocks, and refuses fields that the table cannot take."""
        self._name, self._diff = shown(database.name, 400), None
        if settings.write == "apply":
            self._diff = diff = layout.diff or self._plain_diff(layout)
            layout = layout.only(diff.fields)
        table, exists = database.locate(settings.table)
        if exists and settings.write == "create" and not may_exist:
            raise exists_already(database.name)
        if not layout.fields:
            problem = f"there are no fields to write to {self._name}, as when an export has failed."
            raise DataError(problem, "Check the inputs.")
        keys: Sequence[str] = settings.key or (self._diff.keys if self._diff else ())
        keys = keys or (database.primary_key(settings.table) if exists and self._diff else [])
        if self._diff and not keys:
            raise UsageError(f"{self._name} has no primary key to apply the diff by.", say("Give the key with {-k}."))
        keys = [layout.require(name, "the key", "the records").name for name in keys] if self._diff else []
        self._fields, self._parts = layout.names, [field.part for field in layout]
        if exists:
            columns = self._existing(database.columns(table), layout)
            database.check_writable(table, columns)
        else:
            database.check_new(settings.table, layout.names)
            columns = [database.column_for(f.name, f.type or TEXT, is_key=f.name in keys) for f in layout]
        columns = [for_field(column, field.type) for column, field in zip(columns, layout, strict=True)]
        self._keys = [self._fields.index(name) for name in keys]
        by_column = [columns[at].name for at in self._keys]
        self.target = Target(table, columns, by_column, not exists, settings.write == "replace")

    def _plain_diff(self, layout: Layout) -> DiffFields:
        """Of records that only have a flag, as when a diff has been through a file."""
        if field := layout.find("flag"):
            return DiffFields(tuple(layout.without([field.name]).names), (), field.name)
        raise UsageError(
            say("{--write:apply} takes a diff, and these records have no field named flag."),
            "To make a table equal to them, use streammerge sync.",
        )

    def _existing(self, columns: Sequence[TableColumn], layout: Layout) -> list[TableColumn]:
        by_name = {column.name: column for column in columns}
        found = match(Layout(tuple(map(Field, by_name))), layout)
        for name in layout.without(found).names:
            remedy = say("{} Add the column, or use {--rename} or {-c}.", suggest(name, by_name, "columns"))
            raise UsageError(f"{self._name} has no column for the field {shown(name)}.", remedy)
        return [by_name[found[name]] for name in layout.names]

    def __call__(self, batch: Batch) -> tuple[Batch, list[BadRecord]]:
        """The rows to write, and the records that cannot be written. A diff's identical records are left out."""
        diff, misfits, texts = self._diff, list[Misfit](), dict[str, Texts]()
        parts: dict[int, int] = {}  # by index, the part of a joined record that is at fault
        if diff:
            batch = batch.take(np.flatnonzero(_flags(batch, diff).differ("identical")))
            if not batch:
                return batch, []
            texts = {FLAG: _flags(batch, diff), MARKS: self._marks(batch)}
            unknown = np.logical_and.reduce([texts[FLAG].differ(flag) for flag in FLAGS])
            misfits += _each(unknown, f"the flag is not one of {', '.join(FLAGS)}.", "Correct the record.")
        for at, (name, column) in enumerate(zip(self._fields, self.target.columns, strict=True)):
            texts[value_of(column.name)] = values = batch.rows.convert(name, partial(fitted, target=column))
            if (nulls := values.nulls()) is not None:
                unfit = nulls & ~batch.rows.convert(name, partial(given, target=column)).is_null()
                unfit &= self._is_written(texts, at) if diff else True
                for index in np.flatnonzero(unfit).tolist():
                    parts.setdefault(index, self._parts[at])
                    misfits.append((index, *misfit(batch.rows.slice(index, index + 1).column(name), name, column)))
            if diff and at in self._keys:
                texts[old_key(column.name)] = key = self._old_key(batch, diff, name, column, values)
                misfits += _each(
                    key.is_null(), f"the key {shown(name)} is null, so it finds no row.", "Give it a value."
                )
        firsts = {index: why for index, *why in reversed(misfits)}
        bad = [
            batch.bad(index, *firsts[index], kind="unwritable", part=parts.get(index, 0)) for index in sorted(firsts)
        ]
        return Batch(rows_of(texts), batch.origin).without(list(firsts)).compact(), bad

    def _marks(self, batch: Batch) -> Texts:
        if batch.changes:
            return as_texts(batch.changes.convert(MARKS, Column.cells))
        return Texts.repeat(NOT_COMPARED * len(self._fields), len(batch))

    def _is_written(self, texts: dict[str, Texts], at: int) -> Mask:
        """A value that is the same as the table's stays as the table has it."""
        is_same = texts[MARKS].cut(at, 0).first_bytes() == ord(SAME)
        found: Mask = ~is_same & (texts[FLAG].differ("deleted") | (at in self._keys))
        return found

    def _old_key(self, batch: Batch, diff: DiffFields, name: str, column: TableColumn, own: Texts) -> Texts:
        """The table may spell a key otherwise than the record that it was paired with."""
        if not (batch.changes and name in diff.keys and (column.kind == "text" or column.floats)):
            return own
        old = batch.changes.convert(old_key(name), partial(fitted, target=column))
        return own.patched(known := ~old.is_null(), old.filter(known))


def _flags(batch: Batch, diff: DiffFields) -> Texts:
    rows, name = (batch.changes, FLAG) if batch.changes else (batch.rows, diff.flag or FLAG)
    return as_texts(rows.convert(name, Column.cells))


def exists_already(name: str) -> UsageError:
    remedy = say("Use {--write:append} or {--write:replace}, or choose another name.")
    return UsageError(f"the table {shown(name, 400)} exists already.", remedy)


def _each(mask: Mask, problem: str, remedy: str) -> Iterator[Misfit]:
    return ((index, problem, remedy) for index in np.flatnonzero(mask).tolist())
