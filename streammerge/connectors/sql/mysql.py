"""MySQL and MariaDB."""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar

import numpy as np
import pymysql
from pymysql.constants import FIELD_TYPE

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, Stage, equal
from streammerge.connectors.sql.failures import Denied, Refused, Unavailable
from streammerge.connectors.sql.mysql_tables import column_of, described, has_transactions
from streammerge.connectors.sql.table import Table
from streammerge.errors import Error, UsageError, shown
from streammerge.kernel.texts import Texts
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.types import Type

_CONNECTION = {0, 1040, 1047, 1053, 1317, 1927, 2002, 2003, 2006, 2013, 2014, 2055, 4031}
_FULL = {3, 1021, 1026, 1030, 1037, 1038, 1041, 1114, 1135, 1206}
_BUSY, _READ_ONLY = {1205, 1213, 1223, 1412, 1969, 3024}, {1036, 1290, 1792, 1836}
_DENIALS = {1044, 1142, 1143, 1227, 1370}
_ALL = "LIMIT 18446744073709551615"
_ODD_TYPES = {FIELD_TYPE.FLOAT: "float", FIELD_TYPE.TIMESTAMP: "timestamp", FIELD_TYPE.BIT: "bit"}
_CHANGED_MEANWHILE = 1020
_LEAST_SCALE = 6  # of a new column, since later values may have more decimals than the first


class MySql(Database):
    options: ClassVar[dict[str, Any]] = {"isolation_level": "AUTOCOMMIT"}
    can_undo_create = False
    drop_temporary = "DROP TEMPORARY TABLE IF EXISTS"

    def set_up(self) -> None:
        """Outside the strict mode, the server cuts what does not fit. It also gives up on a client that pauses."""
        ((modes, self._packet),) = self.run("SELECT @@sql_mode, @@max_allowed_packet")
        modes = set(modes.split(",")) - {"", "EMPTY_STRING_IS_NULL", "PAD_CHAR_TO_FULL_LENGTH"}
        modes |= {"STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO"} if self.writes else set()
        self.fetch("SET sql_mode = %s, net_write_timeout = 86400, wait_timeout = 2147483", [",".join(modes)])
        self.run("SET default_storage_engine = InnoDB", "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        if self._is_mariadb:
            idle = (f"idle_{kind}transaction_timeout = 0" for kind in ("", "readonly_", "write_"))
            self.run(f"SET {', '.join(idle)}")
        if not self.writes:  # a statement such as DROP would end a read-only transaction, and then be carried out
            self.run("SET SESSION TRANSACTION READ ONLY", "START TRANSACTION")

    @property
    def _is_mariadb(self) -> bool:
        return "MariaDB" in self.raw.get_server_info()

    def cancel_statement(self) -> None:
        with suppress(OSError, AttributeError):
            self.raw._sock.shutdown(socket.SHUT_RDWR)

    def judge(self, error: Any) -> tuple[type[Error], str]:
        code, reason = error.args if len(error.args) == 2 else (None, error)
        if code == _CHANGED_MEANWHILE:
            raise self.changed_meanwhile() from None
        is_outage = code in _CONNECTION | _FULL | _BUSY or (code in _READ_ONLY and self.writes)
        kind = Unavailable if is_outage else Denied if code in _DENIALS else Refused
        return kind, str(reason or "the connection is closed")

    def describe(self, table: str) -> Table:
        return described(self, table)

    def read_table(self, table: Table, size: int, condition: str = "") -> Iterator[Layout | Rows]:
        return self._read_exactly(f"{table.id} {condition}", size, self.as_they_are_used(table))

    def read(self, query: str, size: int, columns: Sequence[TableColumn] = ()) -> Iterator[Layout | Rows]:
        """A query's order is kept within another only if it has a limit, and it may have one already."""
        for rows in (f"({query}\n{_ALL}) AS q", f"({query}\n) AS q"):
            with suppress(UsageError), self._executed(f"SELECT * FROM {rows} LIMIT 0", ()) as cursor:
                columns = [
                    column_of(name, _ODD_TYPES[type]) if type in _ODD_TYPES else TableColumn(name, "", None)
                    for name, type, *_ in cursor.description
                ]
                break
        return self._read_exactly(rows, size, columns) if any(c.kind for c in columns) else super().read(query, size)

    def _read_exactly(self, rows: str, size: int, columns: Sequence[TableColumn]) -> Iterator[Layout | Rows]:
        """The server would send only six digits of a FLOAT, and a TIMESTAMP without its zone."""
        forms = ("{0} + 0e0" if each.single else "UNIX_TIMESTAMP({0})" if each.zoned else "{0}" for each in columns)
        listed = (f"{form} AS {{0}}".format(self.quote(each.name)) for form, each in zip(forms, columns, strict=True))
        return super().read(f"SELECT {', '.join(listed)} FROM {rows}", size, columns)

    @contextmanager
    def streaming_cursor(self) -> Iterator[Any]:
        """It is given up and not closed, since the driver would first fetch all the rows that are left."""
        cursor = self.raw.cursor(pymysql.cursors.SSCursor)
        try:
            yield cursor
        finally:
            if cursor._result:
                cursor._result.unbuffered_active = False
            cursor.connection = None

    def values_of(self, column: TableColumn, values: Sequence[Any]) -> Sequence[Any]:
        convert: Callable[[Any], Any]
        if column.single:
            convert = lambda number: float(str(np.float32(number)))  # noqa: E731
        elif column.zoned:
            convert = _instant
        elif timedelta in set(map(type, values)):
            convert = _clock
        else:
            convert = int.from_bytes if column.word == "bit" else lambda value: value
        return super().values_of(column, [None if value is None else convert(value) for value in values])

    def begin(self, *, guarded: bool) -> None:
        self.run(*["SET TRANSACTION ISOLATION LEVEL READ COMMITTED"] * (not guarded))
        self.run("START TRANSACTION" + " WITH CONSISTENT SNAPSHOT" * guarded)

    def refuse_changed_rows(self, rows: str) -> None:
        """A plain query sees the snapshot, and one that locks sees the rows as they are now."""
        query = f"SELECT t.* FROM {rows} ORDER BY s.n"
        if self.run(query) != self.run(f"{query} FOR UPDATE"):
            raise self.changed_meanwhile()

    def column_for(self, name: str, type: Type, *, is_key: bool) -> TableColumn:
        """By default, texts that differ in letter case or in their last spaces would be one key."""
        collation = "utf8mb4_nopad_bin" if self._is_mariadb else "utf8mb4_0900_bin"
        exact = f" CHARACTER SET utf8mb4 COLLATE {collation}"
        text = ("varchar(255)" if is_key else "longtext") + exact
        scale = type.measures.scale if type.is_stored else max(type.measures.scale, _LEAST_SCALE)
        declared = {
            "int": "bigint" if type.measures.digits < 20 else "decimal(65,0)" if type.measures.digits <= 65 else text,
            "decimal": f"decimal(65,{scale})" if scale <= 30 and type.measures.digits + scale <= 65 else text,
            "float": "double",
            "bool": "tinyint(1)",
            "binary": "varbinary(255)" if is_key else "longblob",
            **{kind: f"{kind}(6)" if type.measures.scale <= 6 else text for kind in ("time", "datetime")},
            "date": "date",
        }.get(type.kind, text)
        return replace(column_of(name, declared.removesuffix(exact)), declared=declared)

    def check_writable(self, table: Table) -> None:
        if not has_transactions(self, table.id):
            problem = (
                f"{shown(self.name, 400)} has an engine without transactions, so a failed run could not be undone."
            )
            raise UsageError(problem, "Change its engine to InnoDB.")

    def adopt(self, table: str) -> None:
        if not has_transactions(self, table):
            self.run(f"ALTER TABLE {table} ENGINE = InnoDB")

    def stage(self, table: Table, columns: Sequence[TableColumn], values: Sequence[Texts]) -> Stage:
        """A TIMESTAMP is given in UTC. Only here is that the session's zone, which defaults and triggers go by."""
        if not any(column.zoned for column in columns):
            return super().stage(table, columns, values)
        self.run("SET @zone = @@time_zone, time_zone = '+00:00'")
        try:
            return super().stage(table, columns, values)
        finally:
            self.run("SET time_zone = @zone")

    def stage_index(self, first: TableColumn) -> str:
        """Without an index on either side, the server would try every pair of rows."""
        if first.word.endswith(("text", "blob")) or (first.size or 0) > 255:
            return f"(INDEX ({first.name}(100)))"
        return "" if first.word == "json" else f"(INDEX ({first.name}))"

    def differs(self, column: TableColumn, value: str, staged: str) -> str:
        if column.kind == "text":
            value, staged = f"CAST({value} AS BINARY)", f"CAST({staged} AS BINARY)"
        return f"(NOT ({value} <=> {staged}))"

    def insert(self, table: Table, columns: Sequence[TableColumn], values: Sequence[Texts]) -> int:
        if not any(column.zoned for column in columns):
            return super().insert(table, columns, values)
        stage, staged = self.stage(table, columns, values), {each.name: f"s.c{at}" for at, each in enumerate(columns)}
        return self.insert_from(table, staged, stage.sql, stage)

    def send_rows(self, cursor: Any, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """The server would answer a statement that is too long by closing the connection."""
        most = self._packet - 16
        for row in rows:
            size = len(statement) + sum(len(value) if isinstance(value, str | bytes) else 32 for value in row)
            if 4 * size > most and len(cursor.mogrify(statement, row).encode(errors="replace")) > most:
                problem = f"{shown(self.name, 400)} refuses it: it is larger than max_allowed_packet."
                raise Refused(problem, "Raise that setting of the server.")
        cursor.max_stmt_length = min(cursor.max_stmt_length, most)
        cursor.executemany(statement, rows)

    def binder(self, column: TableColumn) -> Callable[[str], Any] | None:
        if column.zoned:
            return lambda text: text.removesuffix("Z")
        return int if column.kind == "int" else super().binder(column)

    def update(self, table: Table, stage: Stage, condition: str, values: Mapping[str, str]) -> int:
        sets = ", ".join(f"t.{self.quote(name)} = {value}" for name, value in values.items())
        return self.change(f"UPDATE {table.id} AS t JOIN {stage.sql} ON {condition} SET {sets}")

    def delete(self, table: Table, stage: Stage, pairs: Mapping[str, str]) -> int:
        return self.change(f"DELETE t FROM {table.id} AS t JOIN {stage.sql} ON {equal(pairs)}")


def _instant(seconds: int | Decimal) -> str:
    moment = datetime(1970, 1, 1) + timedelta(microseconds=int(seconds * 10**6))
    return f"{moment.isoformat()}Z" if seconds else "0000-00-00 00:00:00"


def _clock(span: timedelta) -> str:
    seconds, fraction = divmod(abs(span) // timedelta(microseconds=1), 10**6)
    whole = f"{'-' * (span.days < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return whole + f".{fraction:06}".rstrip("0").rstrip(".")
