"""SQLite. A type there belongs to a value, and a column only converts what it is given if it can."""

import os
import re
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, ClassVar

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, Pairs, Refused, Unavailable
from streammerge.errors import DataError, Error, ResourceError, UsageError, shown, system_error
from streammerge.records.schema.types import NUMBERS, Kind, Type

# The first five are SQLite's own rules for a column's affinity, in their order.
_KINDS: tuple[tuple[str, Kind | None], ...] = (
    ("int", "int"),
    ("char|clob|text", "text"),
    ("blob", "binary"),
    ("^$|^any$", None),
    ("real|floa|doub", "float"),
    ("bool", "bool"),
    ("date.*time|stamp", "datetime"),
    ("date", "date"),
    ("time", "time"),
    ("num|dec|money", "decimal"),
)
_STEPS_BETWEEN_LOOKS = 1_000_000  # of a statement, which is some milliseconds
_BUSY_STEP = 20  # milliseconds
_FAILURES: dict[int, type[Error]] = {
    sqlite3.SQLITE_ERROR: UsageError,
    sqlite3.SQLITE_BUSY: Unavailable,
    **dict.fromkeys((sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG), Refused),
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), DataError),
}


class Sqlite(Database):
    options: ClassVar[dict[str, Any]] = {"isolation_level": "AUTOCOMMIT", "connect_args": {"check_same_thread": False}}
    has_schemas = False
    placeholder = "?"
    on_conflict = "OR ABORT"  # a table may say to drop or replace a row that breaks a constraint
    _is_new = False

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.url.database or "")

    def connect(self, *, writes: bool) -> None:
        if not (is_there := self.exists) and not (writes and os.path.isdir(os.path.dirname(self.url.database or ""))):
            what = "folder for the database" if writes else "database"
            raise UsageError(
                f"{shown(self.name, 400)}: there is no such {what}.", "Check the path and the current folder."
            )
        super().connect(writes=writes)
        self._is_new = not is_there

    def close(self) -> None:
        super().close()
        with suppress(OSError):
            if self._is_new and not os.path.getsize(path := self.url.database or ""):
                os.unlink(path)

    def set_up(self) -> None:
        self.raw.set_progress_handler(lambda: self.is_interrupted, _STEPS_BETWEEN_LOOKS)
        self.run(*(["PRAGMA foreign_keys = ON"] if self.writes else ["PRAGMA query_only = ON", "BEGIN"]))

    def judge(self, error: Any) -> tuple[type[Error], str]:
        """Without a code it is the driver that objects, as to text that is not UTF-8."""
        code = getattr(error, "sqlite_errorcode", None)
        own = DataError if isinstance(error, sqlite3.OperationalError) else UsageError
        if code == sqlite3.SQLITE_READONLY and not self.writes:
            return UsageError, "the query would change the database"
        return own if code is None else _FAILURES.get(code & 0xFF, ResourceError), str(error)

    def columns(self, table: str) -> list[TableColumn]:
        return [_column(name, declared) for _, name, declared, *_ in self.run(f"PRAGMA table_xinfo({table})")]

    def type_of(self, column: TableColumn) -> Type | None:
        """The others are as their values show, which is how a column of text can be one of dates."""
        return (
            column.type if column.kind in ("bool", "binary") or (column.kind == "text" and self.text_is_text) else None
        )

    def begin(self, *, guarded: bool) -> None:
        self.run("BEGIN IMMEDIATE")  # there is one writer at a time, so the others wait

    def rehearse_commit(self) -> None:
        """SQLite has no statement for this, so try a COMMIT that a reader of an attached scratch file holds back.

        A COMMIT checks the deferred keys, and then locks each file in turn. If one is busy, it keeps the locks that
        it has and the transaction stays open. So once it has come to the scratch file, nothing else is in its way.
        """
        ((patience,),) = self.run("PRAGMA busy_timeout")
        try:
            with (
                tempfile.NamedTemporaryFile(
                    prefix=".streammerge-", dir=os.path.dirname(self.url.database or "")
                ) as file,
                self.explained(),
                closing(sqlite3.connect(file.name)) as reader,
            ):
                reader.executescript("PRAGMA user_version = 1; BEGIN; SELECT * FROM sqlite_master")
                self.raw.execute("ATTACH ? AS scratch", [file.name])
                # With a journal on disk, the real commit would depend on that file.
                self.run("PRAGMA scratch.journal_mode = MEMORY", "PRAGMA scratch.user_version = 2")
                self.run(f"PRAGMA busy_timeout = {_BUSY_STEP}")
                for tries_left in range(patience // _BUSY_STEP, -1, -1):
                    try:
                        self.run("COMMIT")
                    except Unavailable:
                        if _is_locked(file.name):
                            return
                        if not tries_left:
                            raise
        except OSError as error:
            raise system_error(f"write beside {shown(self.name, 400)}", error) from None

    def column_for(self, name: str, type: Type, *, is_key: bool) -> TableColumn:
        if type.is_long_number:
            return _column(name, "TEXT")  # a number there would be rounded
        declared = {"int": "INTEGER", "decimal": "NUMERIC", "float": "REAL", "bool": "BOOLEAN", "binary": "BLOB"}
        return _column(name, declared.get(type.kind, type.kind.upper()))

    def binder(self, column: TableColumn) -> Callable[[str], Any] | None:
        """SQLite's own reading of a number's text is not always exact."""
        if column.kind in NUMBERS:
            return int if column.kind == "int" else float if column.kind == "float" else _number
        return super().binder(column)

    def delete(self, table: str, stage: str, keys: Pairs) -> None:
        columns, staged = zip(*keys, strict=True)
        self.run(f"DELETE FROM {table} WHERE ({', '.join(columns)}) IN (SELECT {', '.join(staged)} FROM {stage} AS s)")


def _is_locked(path: str) -> bool:
    """Whether a commit is waiting for this file, which keeps new readers out."""
    with closing(sqlite3.connect(path, timeout=0)) as connection, suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA user_version")
        return False
    return True


def _column(name: str, declared: str) -> TableColumn:
    lower = declared.lower()
    kind = next((kind for pattern, kind in _KINDS if re.search(pattern, lower)), None)
    floats = kind not in ("text", "binary") and lower not in ("", "any")
    return TableColumn(name, declared, kind, scale=0 if kind == "int" else None, floats=floats)


def _number(text: str) -> int | float:
    return int(text) if re.fullmatch("-?[0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63 else float(text)
