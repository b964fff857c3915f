"""Which columns of which table an output writes, and the form of its rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database
from streammerge.kernel.binding import NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.strings import as_texts
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import MARKS
from streammerge.records.schema.types import Spelling, Type
from streammerge.structs import dataclass

_AS_IT_IS = Type("text", Spelling(nulls=()))


@dataclass(frozen=True)
class Target:
    """Its *rows* have a text for each column, under its `value_of`.

    Those of a diff also have `FLAG`, `MARKS` for these columns, and each key's `old_key`. Others have `MARKS` if some
    columns are left to their defaults.
    """

    table: str  # its name in SQL
    columns: Sequence[TableColumn]
    keys: Sequence[str]  # of the columns that a diff is applied by
    is_new: bool
    clears: bool  # the rows that it has are deleted first
    added: Sequence[str] = ()  # of the columns that it lacks
    period: Sequence[TableColumn] = ()  # of a history: the columns for the start and the end of a version

    @staticmethod
    def restored(saved: Mapping[str, Any]) -> "Target":
        return Target(**{**saved, "columns": [TableColumn(**column) for column in saved["columns"]]})

    @property
    def primary_key(self) -> list[str]:
        """Of a new table."""
        return [*self.keys, *(column.name for column in self.period[:1])]

    def definition(self, database: Database) -> str:
        columns = [f"{database.quote(column.name)} {column.declared}" for column in (*self.columns, *self.period)]
        key = [f"PRIMARY KEY ({database.listed(self.primary_key)})"] if self.keys else []
        return f"({', '.join(columns + key)})"

    def make(self, database: Database) -> None:
        """The table, or the columns that it lacks."""
        if self.is_new:
            database.run(f"CREATE TABLE {self.table} {self.definition(database)}")
        elif self.added:
            lacking = set(self.added) - set(database.describe(self.table).by_name)
            for column in (each for each in self.columns if each.name in lacking):
                database.run(f"ALTER TABLE {self.table} ADD COLUMN {database.quote(column.name)} {column.declared}")


def value_of(column: str) -> str:
    return f"value {column}"


def rows_of(columns: dict[str, Texts]) -> TableRows:
    length = len(next(iter(columns.values())))
    return TableRows({name: Column(texts, "text", _AS_IT_IS) for name, texts in columns.items()}, length)


def texts_of(rows: Rows, name: str) -> Texts:
    return as_texts(rows.convert(name, Column.raw))


def marks_of(rows: Rows, width: int) -> NDArray[np.uint8]:
    """By row and column."""
    return texts_of(rows, MARKS).buffer().reshape(len(rows), width)


def bad_row(target: Target, row: Batch, problem: str, remedy: str) -> BadRecord:
    record = {column.name: texts_of(row.rows, value_of(column.name)).to_strings()[0] for column in target.columns}
    return BadRecord(row.place(0), problem, remedy, orjson.dumps(record).decode(), kind="unwritable")
