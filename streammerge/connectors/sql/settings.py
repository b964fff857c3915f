"""The keys of a table as an input and as an output."""

from dataclasses import replace
from datetime import UTC, datetime

from streammerge.connectors.connector import (
    InputSettings,
    OutputSettings,
)
from streammerge.errors import UsageError, shown
from streammerge.formats.format import ROWS
from streammerge.formats.options import OutputOptions
from streammerge.messages import mention, say
from streammerge.operations.operation import Key, newest_option
from streammerge.options import values
from streammerge.options.declare import declared, flag_of, option
from streammerge.options.table_writing import WRITE_HELP, WRITES, TableWriting
from streammerge.options.urls import public
from streammerge.records.schema.scalars import zone_named
from streammerge.structs import dataclass

_URL = replace(values.LOCATION, metavar="URL", expected="the path of an SQLite file, or a database's URL")
_URL_HELP = "The path of an SQLite file, or an SQLAlchemy URL such as postgresql://me@host/shop."


def _name(url: str, table: str | None) -> str:
    return public(url) + (f"#{table}" if table else "")


@dataclass(frozen=True, kw_only=True, repr=False)
class SqlInput(InputSettings):
    formats = ()
    live = False

    url: str = option("", _URL, _URL_HELP)
    table: str | None = option(None, values.TEXT, "The table or view, perhaps as schema.table.", fixed=True)
    query: str | None = option(
        None, replace(values.TEXT, metavar="SQL"), "Read this query from a database.", fixed=True
    )
    synced: "SqlOutput | None" = None  # the output that it is read for. It may then be missing, and have no fields

    def __post_init__(self) -> None:
        if not self.url:
            raise UsageError("an sql input has no url.", 'Add url = "...".')
        if self.table and self.query:
            raise UsageError(
                f"{shown(self.default_name, 400)} names a table, and has a query too.", "Give one of them."
            )

    @property
    def default_name(self) -> str:
        return _name(self.url, self.table)

    @property
    def ends(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True, repr=False)
class SqlOutput(TableWriting, OutputSettings):
    place = "output"
    formats = ()
    is_one_transaction = True

    url: str = option("", _URL, _URL_HELP)
    table: str = option("", values.TEXT, "The table, perhaps as schema.table.", fixed=True)
    write: str = option("create", WRITES, WRITE_HELP, fixed=True)
    key: tuple[str, ...] = option(
        (),
        values.NAMES,
        "What `apply` and `sync` find rows by. Default: the diff's key, or the table's.",
        flag="",
        fixed=True,
    )
    compare: tuple[str, ...] | None = option(None, values.NAMES, "For `sync`: compare only these fields.")
    ignore: tuple[str, ...] = option((), values.NAMES, "For `sync`: compare all fields but these.")
    newest: Key | None = newest_option()
    # These are for a sync, and are worked out for it.
    dry_run: bool = False
    has_diff: bool = False  # its plan has the diff already
    spare_key: tuple[str, ...] = ()  # for records that lack the table's primary key
    shared_key: tuple[str, ...] | None = None  # of a table of a set: the key of all that have its fields, if any
    zone: str = "UTC"  # of the source
    scope: str = ""  # the conditions that the rows meet

    def __post_init__(self) -> None:
        if not self.url:
            raise UsageError("an sql output has no url.", 'Add url = "...".')
        if not self.table:
            raise UsageError(f"the output {shown(self.default_name, 400)} names no table.", "Add # and its name.")
        super().__post_init__()
        for name in ("history", "only", "compare", "ignore", "newest"):
            if getattr(self, name) and self.write != "sync":
                flag = mention(flag_of(name, declared(self)[name]))
                raise UsageError(say("{} needs {--write:sync}.", flag), "Change one or the other.")

    @property
    def snapshot_moment(self) -> datetime | None:
        """In UTC."""
        if not (moment := self.snapshot_time):
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone_named(self.zone))).astimezone(UTC)

    @property
    def default_name(self) -> str:
        return _name(self.url, self.table)

    def format(self, options: OutputOptions) -> str:
        return ROWS.name


def table_named(pattern: str, mark: str, name: str) -> str:
    """With a name in the place of the mark. A dot in that name must not come to part a schema from a table."""
    return ("." if "." in name and "." not in pattern else "") + pattern.replace(mark, name)
