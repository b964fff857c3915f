"""One connection to a database. What the kinds of database do differently is in the subclasses."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, ClassVar

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from streammerge.connectors.sql.columns import TableColumn
from streammerge.errors import DataError, Error, ResourceError, UsageError, shown, suggest
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.options.urls import reason_without_secrets
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import Type

_FIRST_FETCH, _MOST_FETCHED = 64, 1 << 14  # rows
Pairs = Sequence[tuple[str, str]]  # columns of the table `t`, each with an expression on the stage `s`


def matching(keys: Pairs) -> str:
    return " AND ".join(f"t.{column} = {value}" for column, value in keys)


class Unavailable(ResourceError):
    """The connection is gone or the database is busy, and the transaction is lost. Another may succeed."""


class Refused(DataError):
    """A constraint, a trigger or a column does not take some of the rows."""


class Database:
    """Every method blocks. This class reads from any database that SQLAlchemy knows; its subclasses write too.

    Statements are text, in which every name is quoted and no value stands. Values are bound, or go through COPY.
    """

    options: ClassVar[dict[str, Any]] = {}  # of the engine
    has_schemas = True
    placeholder = "%s"
    on_conflict = ""  # the words after INSERT and UPDATE
    can_undo_create = True  # making a table is a part of the transaction

    def __init__(self, url: sqlalchemy.URL, name: str, given: str) -> None:
        """`name` is for messages, and `given` is the URL with the secrets that those must not show."""
        self.url, self.name, self._given = url, name, given
        self.raw: Any = None  # the driver's connection
        self.writes = self.is_interrupted = False
        self.text_is_text = False  # even if the database would let its values show another type

    @property
    def exists(self) -> bool:
        """As far as that can be seen without connecting."""
        return True

    def connect(self, *, writes: bool) -> None:
        self.close()
        try:
            engine = sqlalchemy.create_engine(self.url, poolclass=sqlalchemy.NullPool, **self.options)
            self._connection = engine.connect()
        except (SQLAlchemyError, ImportError, TypeError, ValueError) as error:
            reason = reason_without_secrets(getattr(error, "orig", None) or error, self._given)
            raises = Unavailable if isinstance(error, sqlalchemy.exc.DBAPIError) else UsageError
            raise raises(
                f"cannot open {shown(self.name, 400)}: {reason}.", "Check the address and the login."
            ) from None
        self.raw, self._dialect = self._connection.connection.dbapi_connection, engine.dialect
        self.writes = writes
        self.set_up()

    def close(self) -> None:
        """What has not been committed is undone."""
        if self.raw is not None:
            self.raw = None
            self._connection.invalidate()  # which closes it without a word to a server that may have gone
            self._connection.close()

    def set_up(self) -> None:
        """A connection that does not write is read-only, and sees one snapshot."""
        if self.writes:
            raise UsageError(
                f"{shown(self.name, 400)} can only be read.", "Write to SQLite, PostgreSQL, MySQL or MariaDB."
            )

    def interrupt(self) -> None:
        """From another thread. It holds for good, since it may come between two statements."""
        self.is_interrupted = True
        self.cancel_statement()

    def cancel_statement(self) -> None:
        """From another thread."""

    # Statements

    @contextmanager
    def explained(self) -> Iterator[None]:
        if self.is_interrupted:
            raise ResourceError(f"the work on {shown(self.name, 400)} was interrupted.")
        try:
            yield
        except (SQLAlchemyError, self._dialect.loaded_dbapi.Error) as wrapped:
            error = getattr(wrapped, "orig", None) or wrapped
            raises, reason = self.judge(error)
            reason = " ".join(reason.split())[:400].rstrip(".")
            if raises is Refused:
                raise Refused(
                    f"{shown(self.name, 400)} refuses it: {reason}.", "Correct the record, or the table."
                ) from None
            remedies = {
                UsageError: say("Check the table, or leave a field out with {-c}.")
                if self.writes
                else "Check the query.",
                Unavailable: "Run it again when the database is free.",
            }
            raise raises(f"{shown(self.name, 400)}: {reason}.", remedies.get(raises, "")) from None

    def judge(self, error: Any) -> tuple[type[Error], str]:
        """What kind of failure the driver's error is, and its reason."""
        is_usage = isinstance(error, self._dialect.loaded_dbapi.ProgrammingError)
        return UsageError if is_usage else ResourceError, reason_without_secrets(error, self._given)

    def run(self, *statements: str) -> list[Any]:
        """Gives the rows of the last."""
        rows: list[Any] = []
        with self.explained():
            for statement in statements:
                with closing(self.raw.cursor()) as cursor:  # SQLite keeps its locks while a failed statement lives
                    cursor.execute(statement)
                    rows = list(cursor.fetchall()) if cursor.description else []
        return rows

    def quote(self, name: str) -> str:
        preparer = self._dialect.identifier_preparer
        if not name or "\0" in name:
            raise UsageError(
                f"a table or a column cannot be named {shown(name)}.", say("Give it a name, as with {--names}.")
            )
        end = preparer.final_quote
        return f"{preparer.initial_quote}{name.replace(end, end * 2)}{end}"

    def listed(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    # Tables

    def locate(self, table: str) -> tuple[str, bool]:
        """Its name in SQL, and whether it exists. A dot parts schema and table, unless a table has that whole name."""
        schema, name = self._parts(table)
        with self.explained():
            exists = sqlalchemy.inspect(self._connection).has_table(name, schema)
        return ".".join(map(self.quote, filter(None, [schema, name]))) or self.quote(name), exists

    def _parts(self, table: str) -> tuple[str | None, str]:
        with self.explained():
            if not self.has_schemas or "." not in table or sqlalchemy.inspect(self._connection).has_table(table):
                return None, table
        schema, _, name = table.partition(".")
        return schema, name

    def no_table(self, table: str | None) -> UsageError:
        schema, _ = self._parts(table or "")
        with self.explained():
            inspector = sqlalchemy.inspect(self._connection)
            schema = schema if schema and inspector.has_schema(schema) else None
            names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        advice = suggest(table or "", [f"{schema}.{name}" if schema else name for name in names], "tables")
        if table is None:
            return UsageError(
                f"{shown(self.name, 400)} is a database.",
                say("Add # and a table's name, or give {--query}. {}", advice),
            )
        return UsageError(f"{shown(self.name, 400)}: there is no table {shown(table)}.", advice or "It has no tables.")

    def primary_key(self, table: str) -> list[str]:
        schema, name = self._parts(table)
        with self.explained():
            return sqlalchemy.inspect(self._connection).get_pk_constraint(name, schema)["constrained_columns"]

    def columns(self, table: str) -> list[TableColumn]:
        """Of a table by its name in SQL, like the methods below."""
        return []

    # Reading

    def read_table(self, table: str, size: int) -> Iterator[Layout | Rows]:
        return self.read(f"SELECT * FROM {table}", size, self.columns(table))

    def read(self, query: str, size: int, columns: Sequence[TableColumn] = ()) -> Iterator[Layout | Rows]:
        """The layout, and then batches of about `size` bytes. Without `columns`, the values show the types."""
        with self.explained():
            (cursor := self.streaming_cursor()).execute(query)
            names = self.distinct([each[0] for each in cursor.description or ()])
            known = [{each.name: each for each in columns}.get(name, TableColumn(name, "", None)) for name in names]
            rows = cursor.fetchmany(_FIRST_FETCH)
            binary = {names[at] for row in rows for at, value in enumerate(row) if isinstance(value, bytes)}
            types = (
                self.type_of(each) or (Type("binary", basis="stored") if each.name in binary else None)
                for each in known
            )
            yield Layout(tuple(Field(name, type, json=True) for name, type in zip(names, types, strict=True)))
            while rows:
                batch = TableRows.of_values(names, map(self.values_of, known, zip(*rows, strict=True)), len(rows))
                yield batch
                rows = cursor.fetchmany(min(size * len(batch) // batch.nbytes // 4 + 1, _MOST_FETCHED))

    def streaming_cursor(self) -> Any:
        return self.raw.cursor()

    def distinct(self, names: list[str]) -> list[str]:
        if not names:
            raise UsageError(f"{shown(self.name, 400)}: the query gives no columns.", "Give a SELECT.")
        for name in (name for name in names if names.count(name) > 1):
            raise UsageError(
                f"{shown(self.name, 400)}: the query has two columns named {shown(name)}.", "Rename one with AS."
            )
        return names

    def type_of(self, column: TableColumn) -> Type | None:
        return column.type

    def values_of(self, column: TableColumn, values: Sequence[Any]) -> Sequence[Any]:
        """The driver's values, as those that JSON should have."""
        return [bool(value) if value in (0, 1) else value for value in values] if column.kind == "bool" else values

    # Writing

    def begin(self, *, guarded: bool) -> None:
        """If it is `guarded`, no row that someone else changes from now on is changed or deleted in it."""
        raise NotImplementedError

    def check_at_once(self) -> None:
        """Put off no constraint until the commit, when it would be too late to reject a record."""

    def rehearse_commit(self) -> None:
        """Raise what the commit would, as far as that can be known, and keep the transaction open."""
        self.check_at_once()
        self.run("SELECT 1")  # the connection may have been lost while it waited

    def refuse_changed_rows(self, rows: str) -> None:
        """In a guarded transaction, before the rows of this FROM clause are changed."""

    def column_for(self, name: str, type: Type, *, is_key: bool) -> TableColumn:
        """Of a new table."""
        raise NotImplementedError

    def check_writable(self, table: str, columns: Sequence[TableColumn]) -> None:
        """Before these columns of a table that exists are written."""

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

    def stage(self, stage: str, query: str, keys: Sequence[tuple[str, TableColumn]]) -> None:
        """Have an empty temporary table with the columns of a query. It will be joined by its `keys`."""
        self.run(f"CREATE TEMPORARY TABLE IF NOT EXISTS {stage} AS {query} LIMIT 0", f"DELETE FROM {stage}")

    def load(self, table: str, columns: Sequence[TableColumn], values: Sequence[Texts]) -> None:
        """Insert rows. The values are spelt as `fitted` gives them."""
        into = f"{table} ({self.listed([column.name for column in columns])})"
        into = into.replace("%", "%%") if self.placeholder == "%s" else into
        bound = []
        for column, texts in zip(columns, values, strict=True):
            bind, own = self.binder(column), texts.to_strings()
            bound.append([None if text is None else bind(text) for text in own] if bind else own)
        with self.explained():
            statement = f"INSERT {self.on_conflict} INTO {into} VALUES ({', '.join([self.placeholder] * len(columns))})"
            self.raw.cursor().executemany(statement, list(zip(*bound, strict=True)))

    def binder(self, column: TableColumn) -> Callable[[str], Any] | None:
        """What makes the driver's value of a text, unless that is the text itself."""
        binders: dict[str | None, Callable[[str], Any]] = {"binary": base64.b64decode, "bool": "true".__eq__}
        return binders.get(column.kind)

    def update(self, table: str, stage: str, keys: Pairs, changes: Pairs) -> None:
        sets = ", ".join(f"{column} = {value}" for column, value in changes)
        self.run(f"UPDATE {self.on_conflict} {table} AS t SET {sets} FROM {stage} AS s WHERE {matching(keys)}")

    def delete(self, table: str, stage: str, keys: Pairs) -> None:
        self.run(f"DELETE FROM {table} AS t USING {stage} AS s WHERE {matching(keys)}")

    def changed_meanwhile(self) -> ResourceError:
        problem = f"someone else has changed a row of {shown(self.name, 400)} since it was read, so nothing is written."
        return ResourceError(problem, "Run it again.")
