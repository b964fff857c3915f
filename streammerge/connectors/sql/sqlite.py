"""SQLite. A type there belongs to a value, and a column only converts what it is given if it can."""

import os
import re
import sqlite3
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from typing import Any, ClassVar

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, Stage
from streammerge.connectors.sql.failures import Refused, Unavailable
from streammerge.connectors.sql.sqlite_tables import column_of, described, has_deferred_keys
from streammerge.connectors.sql.table import Table
from streammerge.errors import DataError, Error, UsageError, shown, system_error
from streammerge.kernel.texts import Texts
from streammerge.records.schema.notations import DECIMAL
from streammerge.records.schema.types import NUMBERS, Type

_STEPS_BETWEEN_LOOKS = 1_000_000  # of a statement, which is some milliseconds
_TO_THE_SECOND = "????-??-?? ??:??:??"
_LONG_NUMBERS = "DECIMAL_TEXT"  # SQLite would round them in any column but one of text
_BUSY_STEP = 20  # milliseconds
_FAILURES: dict[int, type[Error]] = {
    **dict.fromkeys((sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL), Unavailable),
    **dict.fromkeys((sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM), Unavailable),
    **dict.fromkeys((sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_INTERRUPT), Unavailable),
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), DataError),
}


class Sqlite(Database):
    options: ClassVar[dict[str, Any]] = {"isolation_level": "AUTOCOMMIT", "connect_args": {"check_same_thread": False}}
    has_schemas = False
    placeholder = "?"
    _is_new = _defers = False
    _obstacle: "_Obstacle | None" = None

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
        self._remove_obstacle()
        with suppress(OSError):
            if self._is_new and not os.path.getsize(path := self.url.database or ""):
                os.unlink(path)

    def set_up(self) -> None:
        self.raw.set_progress_handler(lambda: self.is_interrupted, _STEPS_BETWEEN_LOOKS)
        self.run(*(["PRAGMA foreign_keys = ON"] if self.writes else ["PRAGMA query_only = ON", "BEGIN"]))

    def judge(self, error: Any) -> tuple[type[Error], str]:
        """Without a code it is the driver that objects, as to text that is not UTF-8."""
        code = getattr(error, "sqlite_errorcode", None)
        own = DataError if isinstance(error, sqlite3.OperationalError) else Refused
        if code == sqlite3.SQLITE_READONLY and not self.writes:
            return Refused, "the query would change the database"
        return own if code is None else _FAILURES.get(code & 0xFF, Refused), str(error)

    def describe(self, table: str) -> Table:
        return described(self, table)

    def type_of(self, column: TableColumn) -> Type | None:
        """The others are as their values show, which is how a column of text can be one of dates.

        A column of numbers has its kind until they show another.
        """
        if column.kind in ("bool", "binary") or (column.kind == "text" and self.text_is_text):
            return column.type
        if column.kind == "decimal" and not re.search(r", *[1-9]", column.declared):  # it may be meant for integers
            return None
        return Type(column.kind, basis="blank") if column.kind in NUMBERS else None

    def values_of(self, column: TableColumn, values: Sequence[Any]) -> Sequence[Any]:
        if column.kind == "binary":  # text there would be taken for base64
            return [each.encode() if isinstance(each, str) else each for each in values]
        if column.declared != _LONG_NUMBERS or self.text_is_text:
            return super().values_of(column, values)
        return [Decimal(each) if isinstance(each, str) and re.fullmatch(DECIMAL, each) else each for each in values]

    def begin(self, *, guarded: bool) -> None:
        self.run("BEGIN IMMEDIATE")  # there is one writer at a time, so the others wait
        self._defers = has_deferred_keys(self)

    def check(self) -> None:
        if self._defers:
            self._try_commit(0)

    def rehearse_commit(self) -> None:
        self._try_commit(self.run("PRAGMA busy_timeout")[0][0])

    def _try_commit(self, patience: int) -> None:
        """SQLite has no statement for this, so try a COMMIT that a reader of an attached scratch file holds back.

        A COMMIT checks the deferred keys, and then locks each file in turn. If one is busy, it keeps the locks that
        it has and the transaction stays open. So once it has come to the scratch file, nothing else is in its way.
        With no `patience`, in milliseconds, it is enough that the keys hold.
        """
        if not self._obstacle:
            with self.explained():
                self._obstacle = _Obstacle(self.url.database or "", self.name)
            self.fetch("ATTACH ? AS scratch", [self._obstacle.path])
            self.run("PRAGMA scratch.journal_mode = MEMORY")  # else the real commit would depend on a file of that
        ((usual,),) = self.run("PRAGMA busy_timeout")
        self.run("PRAGMA scratch.user_version = 2", f"PRAGMA busy_timeout = {min(patience, _BUSY_STEP)}")
        try:
            for tries_left in range(patience // _BUSY_STEP, -1, -1):
                try:
                    self.run("COMMIT")
                except Unavailable:
                    if not patience or _is_locked(self._obstacle.path):
                        return
                    if not tries_left:
                        raise
        finally:
            self.raw.execute(f"PRAGMA busy_timeout = {usual}")

    @property
    def blocks_readers(self) -> bool:  # type: ignore[override]
        return bool(self._obstacle)

    def commit(self) -> None:
        was_tried = self._remove_obstacle()
        self.run("COMMIT", *["DETACH scratch"] if was_tried else [])

    def _remove_obstacle(self) -> bool:
        if obstacle := self._obstacle:
            self._obstacle = None
            obstacle.close()
        return bool(obstacle)

    def column_for(self, name: str, type: Type, *, is_key: bool) -> TableColumn:
        if type.is_long_number:
            return column_of(name, _LONG_NUMBERS)
        declared = {"int": "INTEGER", "decimal": "NUMERIC", "float": "REAL", "bool": "BOOLEAN", "binary": "BLOB"}
        return column_of(name, declared.get(type.kind, type.kind.upper()))

    def binder(self, column: TableColumn) -> Callable[[str], Any] | None:
        """SQLite's own reading of a number's text is not always exact."""
        if column.kind in NUMBERS:
            return int if column.kind == "int" else float if column.kind == "float" else _number
        return super().binder(column)

    def as_moment(self, value: str) -> str:
        """Spelt as a history's own are. Another program may have given an offset, a T, or a count of seconds."""
        is_own = f"{value} GLOB '{_TO_THE_SECOND}' OR {value} GLOB '{_TO_THE_SECOND}.{'[0-9]' * 6}'"
        origin = f"CASE typeof({value}) WHEN 'integer' THEN 'unixepoch' ELSE '+0 days' END"
        respelt = f"replace(strftime('%Y-%m-%d %H:%M:%f000', {value}, {origin}), '.000000', '')"
        return f"CASE WHEN {is_own} THEN {value} ELSE coalesce({respelt}, {value}) END"

    def differs(self, column: TableColumn, value: str, staged: str) -> str:
        return f"{value} IS NOT {staged} COLLATE BINARY"

    def delete(self, table: Table, stage: Stage, pairs: Mapping[str, str]) -> int:
        staged = f"SELECT {', '.join(pairs.values())} FROM {stage.sql}"
        statement = f"DELETE FROM {table.id} AS t WHERE ({', '.join(pairs)}) IN ({staged})"
        return self._counted(table, partial(self.change, statement))

    def insert(self, table: Table, columns: Sequence[TableColumn], values: Sequence[Texts]) -> int:
        return self._counted(table, partial(super().insert, table, columns, values))

    def insert_from(self, table: Table, values: Mapping[str, str], rows: str, stage: Stage) -> int:
        return self._counted(table, partial(super().insert_from, table, values, rows, stage))

    def update(self, table: Table, stage: Stage, condition: str, values: Mapping[str, str]) -> int:
        return self._counted(table, partial(super().update, table, stage, condition, values))

    def _counted(self, table: Table, statement: Callable[[], int]) -> int:
        """A statement on a view tells no count, so that of the rows which its triggers have changed stands in."""
        before, count = self.raw.total_changes, statement()
        return int(self.raw.total_changes - before) if table.is_view else count


class _Obstacle:
    """A scratch database beside the real one, with a reader that keeps any commit to it waiting."""

    def __init__(self, beside: str, name: str) -> None:
        try:
            self._file = tempfile.NamedTemporaryFile(prefix=".streammerge-", dir=os.path.dirname(beside))  # noqa: SIM115
        except OSError as error:
            raise system_error(f"write beside {shown(name, 400)}", error) from None
        self.path, self._reader = self._file.name, sqlite3.connect(self._file.name, check_same_thread=False)
        self._reader.executescript(
            "PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN; SELECT * FROM sqlite_master"
        )

    def close(self) -> None:
        self._reader.close()
        self._file.close()


def _is_locked(path: str) -> bool:
    """Whether a commit is waiting for this file, which keeps new readers out."""
    with closing(sqlite3.connect(path, timeout=0)) as connection, suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA user_version")
        return False
    return True


def _number(text: str) -> int | float:
    return int(text) if re.fullmatch("-?[0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63 else float(text)
