"""The statements that write to a database. What each kind of database does differently is in its subclass."""

import base64
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import sqlalchemy

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.connection import Connection
from streammerge.connectors.sql.table import Table
from streammerge.errors import ResourceError, UsageError, shown
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.schema.types import Type
from streammerge.structs import dataclass

_STAGE = "streammerge_stage"


@dataclass(frozen=True)
class Stage:
    """Rows for a statement to read as `s`. They have their index as `n`, and their values as `c0`, `c1` and so on."""

    sql: str  # for a FROM clause
    bound: Sequence[str] = ()


class Database(Connection):
    placeholder = "%s"
    drop_temporary = "DROP TABLE IF EXISTS"
    blocks_readers = False  # until the commit, which is then wanted soon
    can_undo_create = True  # making a table is a part of the transaction

    def set_up(self) -> None:
        if self.writes:
            raise UsageError(
                f"{shown(self.name, 400)} can only be read.", "Write to SQLite, PostgreSQL, MySQL or MariaDB."
            )

    def begin(self, *, guarded: bool) -> None:
        """If it is `guarded`, no row that someone else changes from now on is changed or deleted in it."""
        raise NotImplementedError

    def begin_looking(self) -> None:
        """A transaction that changes nothing but its stage."""
        self.run("BEGIN")

    def check(self) -> None:
        """Raise now for the constraints that are put off until the commit."""

    def rehearse_commit(self) -> None:
        """Raise for what else would be in the commit's way, as far as that can be known. The transaction stays open."""
        self.run("SELECT 1")  # the connection may have been lost while it waited

    def commit(self) -> None:
        self.run("COMMIT")

    def refuse_changed_rows(self, rows: str) -> None:
        """In a guarded transaction, before the rows of this FROM clause are changed."""

    def column_for(self, name: str, type: Type, *, is_key: bool) -> TableColumn:
        """Of a new table."""
        raise NotImplementedError

    def check_writable(self, table: Table) -> None:
        """Before a table that exists is written."""

    def adopt(self, table: str) -> None:
        """Outside a transaction, before a table of ours is used. An earlier release may have made it."""

    def check_new(self, table: str, columns: Sequence[str]) -> None:
        """Before a table is made. It is named as the user gave it."""
        (schema, own), most = self._parts(table), self._dialect.max_identifier_length
        with self.explained():
            if schema and not sqlalchemy.inspect(self._connection).has_schema(schema):
                raise UsageError(f"{shown(self.name, 400)}: there is no schema {shown(schema)}.", "Create it first.")
        for name in (name for name in (own, *columns) if self.quote(name) and len(name.encode()) > most):
            raise UsageError(
                f"the name {shown(name)} is longer than {most} bytes.", say("Choose a shorter one, as with {--rename}.")
            )

    def stage(self, table: Table, columns: Sequence[TableColumn], values: Sequence[Texts]) -> Stage:
        """The values have the types of these columns. One without a name is ours, and is text. It replaces the last."""
        staged = [replace(column, name=f"c{at}") for at, column in enumerate(columns)]
        typed = (f"t.{self.quote(each.name)}" if each.name else f"'{' ' * (each.size or 1)}'" for each in columns)
        listed = "".join(f", {value} AS {column.name}" for value, column in zip(typed, staged, strict=True))
        # The outer join gives the columns' types without their constraints.
        query = f"SELECT 1000000000 AS n{listed} FROM (SELECT 1) AS one LEFT JOIN {table.id} AS t ON 1 = 0 LIMIT 0"
        self.run(
            f"{self.drop_temporary} {_STAGE}",
            f"CREATE TEMPORARY TABLE {_STAGE} {self.stage_index(staged[0])} AS {query}",
        )
        numbers = Texts.of(map(str, range(len(values[0]))))
        self.load(_STAGE, [TableColumn("n", "integer", "int"), *staged], [numbers, *values])
        return Stage(f"{_STAGE} AS s")

    def stage_index(self, first: TableColumn) -> str:
        return ""

    def as_text(self, column: TableColumn, value: str) -> str:
        """An expression for a value of a text column, as reading the table would give it."""
        return value

    def as_stored(self, column: TableColumn, value: str) -> tuple[str, str]:
        """An expression for a staged value as its column would hold it, and a condition that its sizes lose nothing."""
        return value, "1 = 1"

    def as_moment(self, value: str) -> str:
        """What is in the order of the times in a column of them."""
        return value

    def differs(self, column: TableColumn, value: str, staged: str) -> str:
        """A condition that holds unless two values are exactly the same, or both null."""
        raise NotImplementedError

    def insert(self, table: Table, columns: Sequence[TableColumn], values: Sequence[Texts]) -> int:
        """The values are spelt as `fitted` gives them. This and the next three give the count of rows."""
        return self.load(table.id, columns, values, table.on_conflict)

    def insert_from(self, table: Table, values: Mapping[str, str], rows: str, stage: Stage) -> int:
        """Expressions by column, on the `rows` of a FROM clause."""
        into, selected = f"{table.id} ({self.listed(list(values))})", ", ".join(values.values())
        statement = f"INSERT {table.on_conflict} INTO {into} SELECT {selected} FROM {rows} ORDER BY s.n"
        return self.change(statement, stage.bound)

    def update(self, table: Table, stage: Stage, condition: str, values: Mapping[str, str]) -> int:
        sets = ", ".join(f"{self.quote(name)} = {value}" for name, value in values.items())
        statement = f"UPDATE {table.on_conflict} {table.id} AS t SET {sets} FROM {stage.sql} WHERE {condition}"
        return self.change(statement, stage.bound)

    def delete(self, table: Table, stage: Stage, pairs: Mapping[str, str]) -> int:
        """The rows in which each of these expressions on `t` equals its partner on `s`."""
        return self.change(f"DELETE FROM {table.id} AS t USING {stage.sql} WHERE {equal(pairs)}", stage.bound)

    def advance(self, column: TableColumn, values: Texts) -> None:
        """See that a column which numbers its rows will not give out these numbers."""

    def load(self, table: str, columns: Sequence[TableColumn], values: Sequence[Texts], on_conflict: str = "") -> int:
        into = f"{table} ({self.listed([column.name for column in columns])})"
        if not len(values[0]):  # the driver would not send it
            nulls = ", ".join(["NULL"] * len(columns))
            return self.change(f"INSERT INTO {into} SELECT {nulls} FROM (SELECT 1) AS one WHERE 1 = 0")
        into = into.replace("%", "%%") if self.placeholder == "%s" else into
        bound = []
        for column, texts in zip(columns, values, strict=True):
            bind, own = self.binder(column), texts.to_strings()
            bound.append([None if text is None else bind(text) for text in own] if bind else own)
        statement = f"INSERT {on_conflict} INTO {into} VALUES ({', '.join([self.placeholder] * len(columns))})"
        with self.explained(statement), closing(self.cursor()) as cursor:
            self.send_rows(cursor, statement, list(zip(*bound, strict=True)))
            return int(cursor.rowcount)

    def send_rows(self, cursor: Any, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        cursor.executemany(statement, rows)

    def binder(self, column: TableColumn) -> Callable[[str], Any] | None:
        """What makes the driver's value of a text, unless that is the text itself."""
        binders: dict[str | None, Callable[[str], Any]] = {"binary": base64.b64decode, "bool": "true".__eq__}
        return binders.get(column.kind)

    def changed_meanwhile(self) -> ResourceError:
        problem = f"someone else has changed a row of {shown(self.name, 400)} since it was read, so nothing is written."
        return ResourceError(problem, "Run it again.")


def equal(pairs: Mapping[str, str]) -> str:
    return " AND ".join(f"{first} = {second}" for first, second in pairs.items())
