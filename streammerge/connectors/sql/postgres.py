"""PostgreSQL. Rows go both ways through COPY as CSV, which keeps every digit and needs no Python for each value."""

import base64
import select
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import psycopg
from psycopg.pq import ExecStatus

from streammerge.connectors.sql.columns import TableColumn, declared_column
from streammerge.connectors.sql.database import Database, Refused, Unavailable
from streammerge.errors import Error, ResourceError, UsageError
from streammerge.kernel import csv
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.lines import columns_in, delimited
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import Type

_FAILURES: dict[str, type[Error]] = {  # by the start of the SQLSTATE
    "42501": ResourceError,
    **dict.fromkeys(("08", "57P", "40P01"), Unavailable),
    **dict.fromkeys(("22", "23", "44", "54000", "P0"), Refused),
    **dict.fromkeys(("0A", "25006", "3F", "42"), UsageError),
}
_DATE = len("2024-01-31")
_USUAL_YEARS = "BETWEEN '0001-01-02' AND '9999-12-30'"
_DECLARED = {"int": "bigint", "decimal": "numeric", "float": "double precision", "bool": "boolean", "binary": "bytea"}


class Postgres(Database):
    options: ClassVar[dict[str, Any]] = {
        "isolation_level": "AUTOCOMMIT",
        "client_encoding": "utf8",
        "use_native_hstore": False,
    }

    def set_up(self) -> None:
        self.run("SET DateStyle = ISO", "SET extra_float_digits = 3")
        self.run(*[] if self.writes else ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"])

    def cancel_statement(self) -> None:
        with suppress(psycopg.Error):
            if raw := self.raw:
                raw.cancel_safe(timeout=2)

    def judge(self, error: Any) -> tuple[type[Error], str]:
        state = getattr(error, "sqlstate", None)
        if state is None:
            return Unavailable if isinstance(error, psycopg.OperationalError) else UsageError, str(error)
        if state == "40001" and self.writes:
            raise self.changed_meanwhile() from None
        raises = next((kind for start, kind in _FAILURES.items() if state.startswith(start)), ResourceError)
        reason = ". ".join(filter(None, [error.diag.message_primary, error.diag.message_detail]))
        return UsageError if raises is Refused and not self.writes else raises, reason

    def columns(self, table: str) -> list[TableColumn]:
        return self._described(f"SELECT * FROM {table}")

    def _described(self, query: str) -> list[TableColumn]:
        with self.explained():
            result = self.raw.execute(f"SELECT * FROM ({query}\n) AS q LIMIT 0").pgresult
        names = self.distinct([result.fname(at).decode() for at in range(result.nfields)])
        types = ", ".join(f"format_type({result.ftype(at)}, {result.fmod(at)})" for at in range(result.nfields))
        return list(map(declared_column, names, self.run(f"SELECT {types}")[0]))

    def read(self, query: str, size: int, columns: Sequence[TableColumn] = ()) -> Iterator[Layout | Rows]:
        columns = columns or self._described(query)
        yield Layout(tuple(Field(column.name, column.type) for column in columns))
        names, spelt = tuple(column.name for column in columns), ", ".join(map(self._spelt, columns))
        with self.explained():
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
        return name + (
            "::text" if column.kind == "bool" or column.padded else "::numeric" if column.word == "money" else ""
        )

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
        self.run(*["BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1"] if guarded else ["BEGIN"])

    def check_at_once(self) -> None:
        self.run("SET CONSTRAINTS ALL IMMEDIATE")

    def column_for(self, name: str, type: Type, *, is_key: bool) -> TableColumn:
        declared = (
            "numeric" if type.kind == "int" and type.measures.digits > 19 else _DECLARED.get(type.kind, type.kind)
        )
        if type.kind == "datetime":
            declared = "timestamp with time zone" if type.measures.zoned or type.spelling.zone != "UTC" else "timestamp"
        return declared_column(
            name, "text" if type.kind in ("time", "datetime") and type.measures.scale > 6 else declared
        )

    def stage(self, stage: str, query: str, keys: Sequence[tuple[str, TableColumn]]) -> None:
        self.run(f"CREATE TEMPORARY TABLE IF NOT EXISTS {stage} AS {query} LIMIT 0", f"TRUNCATE {stage}")

    def load(self, table: str, columns: Sequence[TableColumn], values: Sequence[Texts]) -> None:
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
        with self.explained(), self.raw.cursor().copy(statement) as copy:
            copy.write(delimited(cells).buffer().data)


def _part_with_t(block: bytearray, datetimes: Texts) -> None:
    """In place, for the years 1 to 9999. The server would take a fifth longer to do it."""
    data, usual = np.frombuffer(block, np.uint8), (datetimes.sizes > _DATE + 8) & (datetimes.last_bytes() != ord("C"))
    places = datetimes.filter(usual).starts() + _DATE
    data[places[data[places] == ord(" ")]] = ord("T")
