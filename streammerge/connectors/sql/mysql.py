"""MySQL and MariaDB."""

import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, ClassVar

import numpy as np
import pymysql

from streammerge.connectors.sql.columns import TableColumn, declared_column
from streammerge.connectors.sql.database import Database, Pairs, Refused, Unavailable, matching
from streammerge.errors import Error, ResourceError, UsageError, shown
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.types import Type

_REFUSALS = {1048, 1062, 1263, 1264, 1265, 1292, 1364, 1366, 1367, 1369, 1406, 1451, 1452, 1644, 3140, 3819, 4025}
_OUTAGES = {0, 1053, 1205, 1213, 1927, 2006, 2013, 2014, 2055, 4031}
_MISTAKES = {1046, 1049, 1052, 1054, 1059, 1060, 1064, 1103, 1146, 1166, 1305, 1792}
_CHANGED_MEANWHILE = 1020
_LEAST_SCALE = 6  # of a new column, since later values may have more decimals than the first


class MySql(Database):
    options: ClassVar[dict[str, Any]] = {"isolation_level": "AUTOCOMMIT"}
    can_undo_create = False
    _cursor: Any = None

    def set_up(self) -> None:
        """Outside the strict mode, the server cuts what does not fit. It also gives up on a reader that pauses."""
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "SET net_write_timeout = 86400")
        self.run(
            "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'" if self.writes else "START TRANSACTION READ ONLY"
        )

    def close(self) -> None:
        """The driver would first fetch all the rows that are left."""
        if self._cursor and self._cursor._result:
            self._cursor._result.unbuffered_active = False
        if self._cursor:
            self._cursor.connection = self._cursor = None
        super().close()

    def cancel_statement(self) -> None:
        with suppress(OSError, AttributeError):
            self.raw._sock.shutdown(socket.SHUT_RDWR)

    def judge(self, error: Any) -> tuple[type[Error], str]:
        code, reason = error.args if len(error.args) == 2 else (None, error)
        if code == _CHANGED_MEANWHILE:
            raise self.changed_meanwhile() from None
        kinds = (Refused, _REFUSALS), (Unavailable, _OUTAGES), (UsageError, _MISTAKES)
        return next((kind for kind, codes in kinds if code in codes), ResourceError), str(
            reason or "the connection is closed"
        )

    def columns(self, table: str) -> list[TableColumn]:
        return [_column(name, declared) for name, declared, *_ in self.run(f"SHOW COLUMNS FROM {table}")]

    def _use_utc_for(self, columns: Sequence[TableColumn]) -> None:
        """Only if it must, since that changes what NOW() gives to a default or a trigger."""
        self.run(*["SET time_zone = '+00:00'"] * any(column.zoned for column in columns))

    def read_table(self, table: str, size: int) -> Iterator[Layout | Rows]:
        """The server would send only six digits of a FLOAT."""
        self._use_utc_for(columns := self.columns(table))
        widened = (f"{self.quote(each.name)} + 0e0 AS " * each.single + self.quote(each.name) for each in columns)
        return self.read(f"SELECT {', '.join(widened)} FROM {table}", size, columns)

    def streaming_cursor(self) -> Any:
        self._cursor = self.raw.cursor(pymysql.cursors.SSCursor)
        return self._cursor

    def values_of(self, column: TableColumn, values: Sequence[Any]) -> Sequence[Any]:
        convert: Callable[[Any], Any]
        if column.single:
            convert = lambda number: float(str(np.float32(number)))  # noqa: E731
        elif column.zoned:
            convert = lambda moment: moment if isinstance(moment, str) else f"{moment.isoformat()}Z"  # noqa: E731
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
        collation = "utf8mb4_nopad_bin" if "MariaDB" in self.raw.get_server_info() else "utf8mb4_0900_bin"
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
        return replace(_column(name, declared.removesuffix(exact)), declared=declared)

    def check_writable(self, table: str, columns: Sequence[TableColumn]) -> None:
        self._use_utc_for(columns)
        definition = self.run(f"SHOW CREATE TABLE {table}")[0][1]
        if any(f"\n) ENGINE={engine}" in definition for engine in ("MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE")):
            problem = (
                f"{shown(self.name, 400)} has an engine without transactions, so a failed run could not be undone."
            )
            raise UsageError(problem, "Change its engine to InnoDB.")

    def stage(self, stage: str, query: str, keys: Sequence[tuple[str, TableColumn]]) -> None:
        """Without an index on either side, the server would try every pair of rows."""
        parts = ", ".join(name + "(100)" * column.word.endswith(("text", "blob")) for name, column in keys[:1])
        self.run(
            f"CREATE TEMPORARY TABLE IF NOT EXISTS {stage} (INDEX ({parts})) AS {query} LIMIT 0", f"DELETE FROM {stage}"
        )

    def binder(self, column: TableColumn) -> Callable[[str], Any] | None:
        if column.zoned:
            return lambda text: text.removesuffix("Z")
        return int if column.kind == "int" else super().binder(column)

    def update(self, table: str, stage: str, keys: Pairs, changes: Pairs) -> None:
        sets = ", ".join(f"t.{column} = {value}" for column, value in changes)
        self.run(f"UPDATE {table} AS t JOIN {stage} AS s ON {matching(keys)} SET {sets}")

    def delete(self, table: str, stage: str, keys: Pairs) -> None:
        self.run(f"DELETE t FROM {table} AS t JOIN {stage} AS s ON {matching(keys)}")


def _column(name: str, declared: str) -> TableColumn:
    column = declared_column(name, declared.partition(" /*")[0])
    if declared in ("tinyint(1)", "bit(1)"):
        return replace(column, kind="bool", scale=None)
    if column.word == "enum":  # which would take another letter case, or a number
        choices = (
            choice.replace("''", "'").replace("\\\\", "\\") for choice in re.findall("'((?:[^']|'')*)'", declared)
        )
        return replace(column, pattern="|".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", choice) for choice in choices))
    if column.word == "year":  # which would take 24 for 2024
        return replace(column, pattern="0|[0-9]{4}")
    if column.word == "bit":
        return replace(column, kind="int", scale=0)
    if column.kind in ("time", "datetime"):
        return replace(column, scale=column.scale if "(" in declared else 0, zoned=column.word == "timestamp")
    return column


def _clock(span: timedelta) -> str:
    seconds, fraction = divmod(abs(span) // timedelta(microseconds=1), 10**6)
    whole = f"{'-' * (span.days < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return whole + f".{fraction:06}".rstrip("0").rstrip(".")
