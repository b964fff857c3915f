"""PostgreSQL. Rows go both ways through COPY as CSV, which keeps every digit and needs no Python for each value."""

import base64
import select
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import psycopg
from psycopg.pq import ExecStatus

from streammerge.connectors.sql.columns import TableColumn, declared_column
from streammerge.connectors.sql.database import Database, Stage
from streammerge.connectors.sql.failures import Denied, Refused, Unavailable
from streammerge.connectors.sql.postgres_tables import described
from streammerge.connectors.sql.table import Table
from streammerge.errors import Error
from streammerge.kernel import csv
from streammerge.kernel.texts import Texts, joined
from streammerge.records.arrays.lines import columns_in, delimited
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import Type

# The starts of the SQLSTATEs that are the server's own trouble.
_OUTAGES = "08", "25006", "25P03", "25P04", "40", "53", "55006", "55P03", "57", "58", "72", "F0", "XX001", "XX002"
# Each is for one transaction, since behind a pooler the next may have another session.
_SETTINGS = """
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
    SET LOCAL idle_in_transaction_session_timeout = 0"""
# Otherwise the planner would scan a whole table for each batch of keys.
_BY_INDEX = "SET LOCAL random_page_cost = 1.1; SET LOCAL jit = off"
_DURABLE = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
_DATE = len("2024-01-31")
_USUAL_YEARS = "BETWEEN '0001-01-02' AND '9999-12-30'"
_DECLARED = {"int": "bigint", "decimal": "numeric", "float": "double precision", "bool": "boolean", "binary": "bytea"}


class Postgres(Database):
    options: ClassVar[dict[str, Any]] = {
        "isolation_level": "AUTOCOMMIT",
        "client_encoding": "utf8",
        "use_native_hstore": False,
        "connect_args": {"prepare_threshold": None},
    }

    _is_guarded = False

    def set_up(self) -> None:
        if not self.writes:
            self.begin_looking()

    def cursor(self) -> Any:
        return psycopg.RawCursor(self.raw)

    def cancel_statement(self) -> None:
        with suppress(psycopg.Error):
            if raw := self.raw:
                raw.cancel_safe(timeout=2)

    def judge(self, error: Any) -> tuple[type[Error], str]:
        state = getattr(error, "sqlstate", None)
        if state is None:
            return Unavailable if isinstance(error, psycopg.OperationalError) else Refused, str(error)
        # The detail of a check or a null has the whole row, also the columns that the run leaves out.
        detail = None if state in ("23502", "23514", "44000") else error.diag.message_detail
        reason = ". ".join(filter(None, [error.diag.message_primary, detail]))
        if error.diag.source_function in ("exec_stmt_raise", "ExecWithCheckOptions"):  # a trigger's code, or a policy
            return Refused, reason
        if state == "40001" and self._is_guarded:
            raise self.changed_meanwhile() from None
        return Denied if state == "42501" else Unavailable if state.startswith(_OUTAGES) else Refused, reason

    def describe(self, table: str) -> Table:
        return described(self, table)

    def base_tables(self, schema: str | None) -> list[str]:
        """A partition's rows are those of its table."""
        query = (
            "SELECT relname, nspname, pg_table_is_visible(c.oid) FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace WHERE relispartition"
        )
        partitions = {name for name, its, is_usual in self.fetch(query) if (its == schema if schema else is_usual)}
        return [name for name in super().base_tables(schema) if name not in partitions]

    def _described(self, query: str) -> list[TableColumn]:
        with self.explained("SELECT"):
            result = self.raw.execute(f"SELECT * FROM ({query}\n) AS q LIMIT 0").pgresult
        names = self.distinct([result.fname(at).decode() for at in range(result.nfields)])
        types = ", ".join(f"format_type({result.ftype(at)}, {result.fmod(at)})" for at in range(result.nfields))
        return list(map(declared_column, names, self.run(f"SELECT {types}")[0]))

    def read(self, query: str, size: int, columns: Sequence[TableColumn] = ()) -> Iterator[Layout | Rows]:
        columns = columns or self._described(query)
        yield Layout(tuple(Field(column.name, column.type) for column in columns))
        names, spelt = tuple(column.name for column in columns), ", ".join(map(self._spelt, columns))
        with self.explained("SELECT"):
            for block in self._copied(f"COPY (SELECT {spelt} FROM ({query}\n) AS q) TO STDOUT (FORMAT csv)", size):
                scan = csv.scan(block, csv.Syntax(width=len(names)), final=True)
                if places := [at for at, column in enumerate(columns) if column.kind == "datetime"]:
                    _part_with_t(block, csv.cut(scan.with_line_feeds(), len(names), [(at, at) for at in places]))
                if not scan.any_flags & csv.UNTIDY:
                    yield CsvRows(scan.tidy(), names)
                else:  # it has an empty text, which a line of CSV would not tell from a null
                    cells = columns_in(csv.values(scan.with_line_feeds(), len(names), range(len(names))), len(names))
                    yield TableRows(
                        {name: Column(own, "text") for name, own in zip(names, cells, strict=True)}, len(scan.records)
                    )

    def _spelt(self, column: TableColumn) -> str:
        """Each value as it is written from any other input, but for the T of a datetime."""
        name = self.quote(column.name)
        if column.zoned:
            return (
                f"CASE WHEN {name} {_USUAL_YEARS} THEN ({name} AT TIME ZONE 'UTC')::text || 'Z' ELSE {name}::text END"
            )
        if column.kind == "binary":
            return f"replace(encode({name}, 'base64'), chr(10), '')"
        return _as_read(column, name)

    def _copied(self, statement: str, size: int) -> Iterator[bytearray]:
        """Through libpq itself, since the driver's own loop over the rows takes longer than the server does."""
        link, rows, held = self.raw.pgconn, list[Any](), 0
        readable, get_row, keep = select.poll(), link.get_copy_data, rows.append
        readable.register(link.socket, select.POLLIN)

        def receive() -> None:
            readable.poll()
            link.consume_input()

        def expect(status: ExecStatus) -> None:
            while link.is_busy():
                receive()
            if (result := link.get_result()).status != status:
                raise psycopg.errors.error_from_result(result)

        link.send_query_params(statement.encode(), None)  # which takes only one statement
        while link.flush():
            select.select([], [link.socket], [])
        expect(ExecStatus.COPY_OUT)
        while True:
            length, row = get_row(1)
            if length > 0:
                keep(row)
                held += length
            elif length < 0:
                break
            elif held < size // 4:
                receive()
            else:
                yield bytearray().join(rows)
                rows.clear()
                held = 0
        expect(ExecStatus.COMMAND_OK)
        yield bytearray().join(rows)

    def begin(self, *, guarded: bool) -> None:
        """The first query takes the snapshot. The server then refuses to change a row that is newer than that."""
        self._is_guarded = guarded
        level = "REPEATABLE READ" if guarded else "READ COMMITTED"
        self.run(f"BEGIN ISOLATION LEVEL {level}; {_SETTINGS}; {_BY_INDEX}; SET CONSTRAINTS ALL DEFERRED", _DURABLE)

    def begin_looking(self) -> None:
        self.run(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}; {_BY_INDEX if self.writes else ''}")

    def check(self) -> None:
        self.run("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")

    def column_for(self, name: str, type: Type, *, is_key: bool) -> TableColumn:
        declared = (
            "numeric" if type.kind == "int" and type.measures.digits > 19 else _DECLARED.get(type.kind, type.kind)
        )
        if type.kind == "datetime":
            declared = "timestamp with time zone" if type.measures.zoned or type.spelling.zone != "UTC" else "timestamp"
        return declared_column(
            name, "text" if type.kind in ("time", "datetime") and type.measures.scale > 6 else declared
        )

    def stage(self, table: Table, columns: Sequence[TableColumn], values: Sequence[Texts]) -> Stage:
        """They are arrays in the statement itself. That needs no right, and the planner knows their length."""
        places = range(len(columns))
        typed = (
            f"decode(c{at}, 'base64')" if each.kind == "binary" else f"c{at}::{each.cast or each.declared}"
            for at, each in enumerate(columns)
        )
        selected = "".join(f", {value} AS c{at}" for at, value in enumerate(typed))
        arrays, names = ", ".join(f"${at + 1}::text[]" for at in places), "".join(f"c{at}, " for at in places)
        sql = f"(SELECT n - 1 AS n{selected} FROM unnest({arrays}) WITH ORDINALITY AS u({names}n)) AS s"
        return Stage(sql, list(map(_as_array, values)))

    def as_text(self, column: TableColumn, value: str) -> str:
        return f"format('%s', {_as_read(column, value)})"

    def as_stored(self, column: TableColumn, value: str) -> tuple[str, str]:
        stored = f"({value}::{column.declared})"
        return stored, f"{stored} = {value}" if column.is_sized else "true"

    def differs(self, column: TableColumn, value: str, staged: str) -> str:
        """Some types have no equality, and that of others overlooks a real change."""
        if column.kind != "text":
            return f"{value} IS DISTINCT FROM {staged}"
        # To be cast to its size would cut a value that is too long, which the update refuses.
        stored = self.as_stored(column, staged)[0] if column.returns else staged
        return f'{value}::text COLLATE "C" IS DISTINCT FROM {stored}::text'

    def insert(self, table: Table, columns: Sequence[TableColumn], values: Sequence[Texts]) -> int:
        if table.takes_copy and not any("money" in column.declared for column in columns):
            return self.load(table.id, columns, values)
        stage, staged = self.stage(table, columns, values), {each.name: f"s.c{at}" for at, each in enumerate(columns)}
        return self.insert_from(table, staged, stage.sql, stage)

    def insert_from(self, table: Table, values: Mapping[str, str], rows: str, stage: Stage) -> int:
        into = f"{table.id} ({self.listed(list(values))}) OVERRIDING SYSTEM VALUE" if values else table.id
        return self.change(
            f"INSERT INTO {into} SELECT {', '.join(values.values())} FROM {rows} ORDER BY s.n", stage.bound
        )

    def advance(self, column: TableColumn, values: Texts) -> None:
        if column.sequence and column.kind == "int" and (given := values.filter(~values.is_null()).to_list()):
            statement = f"""SELECT setval(seqrelid, $2::numeric::bigint) FROM pg_sequence, {column.sequence}
                WHERE seqrelid = $1::regclass AND seqincrement > 0 AND $2::numeric BETWEEN last_value AND seqmax"""
            self.fetch(statement, [column.sequence, str(max(map(int, given)))])

    def load(self, table: str, columns: Sequence[TableColumn], values: Sequence[Texts], on_conflict: str = "") -> int:
        cells = []
        for column, texts in zip(columns, values, strict=True):
            if column.kind == "binary":
                texts = Texts.of(
                    None if text is None else f"\\x{base64.b64decode(text).hex()}" for text in texts.to_list()
                )
            # Without quotes, an empty text would be a null, and a backslash and a dot would end the data.
            quoted = csv.quoted(texts).patched(~texts.differ(""), '""')
            cells.append(quoted.patched(~texts.differ("\\."), '"\\."'))
        statement = f"COPY {table} ({self.listed([column.name for column in columns])}) FROM STDIN (FORMAT csv)"
        with self.explained(statement), self.cursor() as cursor:
            with cursor.copy(statement) as copy:
                copy.write(delimited(cells).buffer().data)
            return int(cursor.rowcount)


def _as_read(column: TableColumn, value: str) -> str:
    """Money would be spelt as the server's locale has it."""
    if column.declared in ("money", "money[]"):
        return f"{value}::{column.declared.replace('money', 'numeric')}"
    return f"{value}::text" if column.kind == "bool" or column.padded else value


def _as_array(values: Texts) -> str:
    if len(odd := np.flatnonzero(values.hold_any('"\\'))):
        escaped = (text.replace(b"\\", b"\\\\").replace(b'"', b'\\"') for text in values.take(odd).to_list())
        values = values.patched(odd, Texts.of(escaped))
    items = joined('"', values, '",').patched(values.is_null(), "NULL,")
    return "{" + items.buffer()[:-1].tobytes().decode() + "}"


def _part_with_t(block: bytearray, datetimes: Texts) -> None:
    """In place, for the years 1 to 9999. The server would take a fifth longer to do it."""
    data, usual = np.frombuffer(block, np.uint8), (datetimes.sizes > _DATE + 8) & (datetimes.last_bytes() != ord("C"))
    places = datetimes.filter(usual).starts() + _DATE
    data[places[data[places] == ord(" ")]] = ord("T")
