"""One connection to a database, and reading through it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.failures import Denied, Refused, Unavailable, missing_right
from streammerge.connectors.sql.table import Table
from streammerge.errors import Error, ResourceError, UsageError, shown, suggest
from streammerge.messages import say
from streammerge.options.urls import reason_without_secrets
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import Type

_FIRST_FETCH, _MOST_FETCHED = 64, 1 << 14  # rows


class Connection:
    """Every method blocks. This class reads from any database that SQLAlchemy knows. A `Database` writes too.

    Statements are text, in which every name is quoted and no value stands. Values are bound, or go through COPY.
    """

    options: ClassVar[dict[str, Any]] = {}  # of the engine
    has_schemas = True

    def __init__(self, url: sqlalchemy.URL, name: str, given: str) -> None:
        """`name` is for messages, and `given` is the URL with the secrets that those must not show."""
        self.url, self.name, self._given = url, name, given
        self.raw: Any = None  # the driver's connection
        self.writes = self.is_interrupted = False
        self._attempts = 0  # that are under way, each within the one before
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

    def interrupt(self) -> None:
        """From another thread. It holds for good, since it may come between two statements."""
        self.is_interrupted = True
        self.cancel_statement()

    def cancel_statement(self) -> None:
        """From another thread."""

    # Statements

    @contextmanager
    def explained(self, statement: str = "") -> Iterator[None]:
        name = shown(self.name, 400)
        if self.is_interrupted:
            raise ResourceError(f"the work on {name} was interrupted.")
        try:
            yield
        except (SQLAlchemyError, self._dialect.loaded_dbapi.Error) as wrapped:
            raises, reason = self.judge(getattr(wrapped, "orig", None) or wrapped)
            reason = " ".join(reason.split())[:400].rstrip(".")
            if raises is Refused and self._attempts:
                raise Refused(f"{name} refuses it: {reason}.", "Correct the record, or the table.") from None
            if raises is Refused:
                remedy = say("Check the table, or leave a field out with {-c}.") if self.writes else "Check the query."
                raise UsageError(f"{name}: {reason}.", remedy) from None
            remedies: dict[type[Error], str] = {
                Denied: missing_right(statement, reason),
                Unavailable: "Run it again when the database is free.",
            }
            raise raises(f"{name}: {reason}.", remedies.get(raises, "")) from None

    def judge(self, error: Any) -> tuple[type[Error], str]:
        """What kind of failure the driver's error is, and its reason. It is `Refused` unless it is the server's own."""
        is_usage = isinstance(error, self._dialect.loaded_dbapi.ProgrammingError)
        return Refused if is_usage else ResourceError, reason_without_secrets(error, self._given)

    def cursor(self) -> Any:
        return self.raw.cursor()

    def run(self, *statements: str) -> list[Any]:
        """Gives the rows of the last."""
        return [self.fetch(statement) for statement in statements][-1] if statements else []

    def fetch(self, statement: str, bound: Sequence[Any] = ()) -> list[Any]:
        with self._executed(statement, bound) as cursor:
            return list(cursor.fetchall()) if cursor.description else []

    def change(self, statement: str, bound: Sequence[Any] = ()) -> int:
        """Gives how many rows it has affected."""
        with self._executed(statement, bound) as cursor:
            return int(cursor.rowcount)

    @contextmanager
    def _executed(self, statement: str, bound: Sequence[Any]) -> Iterator[Any]:
        # SQLite keeps its locks while a failed statement lives.
        with self.explained(statement), closing(self.cursor()) as cursor:
            cursor.execute(statement, *[bound] if bound else [])
            yield cursor

    def attempt(self, work: Callable[[], object]) -> Refused | None:
        """In a transaction: do some work on records, or else none of it."""
        savepoint = f"SAVEPOINT streammerge_{self._attempts}"
        self.run(savepoint)
        refusal, self._attempts = None, self._attempts + 1
        try:
            work()
        except Refused as error:
            refusal = error
        finally:
            self._attempts -= 1
        if refusal:
            try:
                self.run(f"ROLLBACK TO {savepoint}")
            except UsageError:
                refusal.ends_transaction = True
                return refusal
        self.run(f"RELEASE {savepoint}")
        return refusal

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
        """Its name in SQL, and whether it exists.

        The first dot parts schema and table, unless a table has that whole name. An empty schema is the usual one.
        """
        schema, name = self._parts(table)
        with self.explained():
            exists = sqlalchemy.inspect(self._connection).has_table(name, schema)
        return ".".join(map(self.quote, filter(None, [schema, name]))) or self.quote(name), exists

    def _parts(self, table: str) -> tuple[str | None, str]:
        with self.explained():
            if "." not in table or sqlalchemy.inspect(self._connection).has_table(table):
                return None, table
        schema, _, name = table.partition(".")
        return (None, table) if schema and not self.has_schemas else (schema or None, name)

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

    def base_tables(self, schema: str | None) -> list[str]:
        """Those of a schema, or of the usual one."""
        with self.explained():
            inspector = sqlalchemy.inspect(self._connection)
            if schema and not (self.has_schemas and inspector.has_schema(schema)):
                advice = suggest(schema, inspector.get_schema_names() if self.has_schemas else [], "schemas")
                raise UsageError(f"{shown(self.name, 400)}: there is no schema {shown(schema)}.", advice)
            return inspector.get_table_names(schema)

    def full_name(self, table: str) -> str:
        """The same for a table with its schema and without."""
        schema, name = self._parts(table)
        return f"{schema or self._dialect.default_schema_name}.{name}" if self.has_schemas else name.lower()

    def own_tables(self, name: str, beside: str) -> list[str]:
        """The names in SQL that a table of ours may have: in the schema of the user's table, or in the usual one."""
        schema, _ = self._parts(beside)
        return [f"{self.quote(schema)}.{name}", name] if schema else [name]

    def describe(self, table: str) -> Table:
        """Of a table by its name in SQL, like the methods below."""
        return Table(table, [])

    # Reading

    def read_table(self, table: Table, size: int, condition: str = "") -> Iterator[Layout | Rows]:
        """`condition` is a WHERE clause."""
        return self.read(f"SELECT * FROM {table.id} {condition}", size, self.as_they_are_used(table))

    def as_they_are_used(self, table: Table) -> Sequence[TableColumn]:
        """A column that is called a boolean is one of integers if it has any but 0 and 1."""
        if not (names := [column.name for column in table.columns if column.counts]):
            return table.columns
        others = ", ".join(f"MAX({self.quote(name)} NOT IN (0, 1))" for name in names)
        integers = set(compress(names, self.run(f"SELECT {others} FROM {table.id}")[0]))
        return [replace(each, kind="int", scale=0) if each.name in integers else each for each in table.columns]

    def read(self, query: str, size: int, columns: Sequence[TableColumn] = ()) -> Iterator[Layout | Rows]:
        """The layout, and then batches of about `size` bytes. Without `columns`, the values show the types."""
        with self.explained(query.upper()), self.streaming_cursor() as cursor:
            cursor.execute(query)
            names = self.distinct([each[0] for each in cursor.description or ()])
            known = [{each.name: each for each in columns}.get(name, TableColumn(name, "", None)) for name in names]
            rows = cursor.fetchmany(_FIRST_FETCH)
            binary = {names[at] for row in rows for at, value in enumerate(row) if isinstance(value, bytes)}
            types = (
                self.type_of(each) or (Type("binary", basis="stored") if each.name in binary else None)
                for each in known
            )
            yield Layout(tuple(Field(*each, json=True, is_column=True) for each in zip(names, types, strict=True)))
            while rows:
                batch = TableRows.of_values(names, map(self.values_of, known, zip(*rows, strict=True)), len(rows))
                yield batch
                rows = cursor.fetchmany(min(size * len(batch) // batch.nbytes // 4 + 1, _MOST_FETCHED))

    def streaming_cursor(self) -> AbstractContextManager[Any]:
        """SQLite keeps its file open while a cursor lives, even after the connection is closed."""
        return closing(self.cursor())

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
