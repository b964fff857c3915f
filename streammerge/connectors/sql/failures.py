"""Whose fault it is when a statement fails.

Only the server's own troubles are known by their codes. Any other failure of a write is put down to its records, and
to try the statement with fewer of them, and with none, shows whether that is right.
"""

from collections.abc import Callable, Collection

from streammerge.errors import DataError, ResourceError, UsageError, shown, suggest
from streammerge.messages import say


class Unavailable(ResourceError):
    """The connection is gone, or the server is busy, full or read-only. Another transaction may succeed."""


class Denied(ResourceError):
    """The login lacks a right."""


class Refused(DataError):
    """A constraint, a trigger or a column does not take some of the rows."""

    without_rows: Callable[[], object] | None = None  # runs the statement again, on no rows
    ends_transaction = False  # all that was written before it has been undone too


_RIGHTS = {  # by how a statement starts
    "CREATE TEMPORARY": "CREATE TEMPORARY TABLES",
    "DROP TEMPORARY": "CREATE TEMPORARY TABLES",
    "ALTER": "ALTER, or in PostgreSQL to own the table",
    "COPY (": "SELECT",
    "COPY": "INSERT",
    "SELECT setval": "SELECT and UPDATE on the column's sequence",
    "WITH": "SELECT",
}


def missing_right(statement: str, reason: str) -> str:
    """The remedy for `Denied`."""
    words = [right for start, right in _RIGHTS.items() if statement.startswith(start)] or statement.split(None, 1)
    if words[:1] in (["INSERT"], ["UPDATE"]) and "sequence" in reason:
        words = ["USAGE on that sequence"]
    return f"The login needs the right {words[0]}." if words else "Grant that to the login."


def no_column(field: str, columns: Collection[str]) -> str:
    """The remedy for a field that a table lacks."""
    return say("{} Use {--add-columns}, {--rename} or {--drop}.", suggest(field, columns, "columns"))


def no_history(table: str, column: str) -> UsageError:
    remedy = say("Name its two columns of time with {--history-fields}, or let the first run make the table.")
    return UsageError(f"{table} has no column {shown(column)}, so it keeps no history.", remedy)
