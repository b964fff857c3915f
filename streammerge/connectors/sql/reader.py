"""A table or a query as an input."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import cast

from streammerge.connectors.batch_reader import BatchReader
from streammerge.connectors.connector import InputSpec
from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.failures import no_history
from streammerge.connectors.sql.fitting import Unchanged
from streammerge.connectors.sql.kinds import database_at
from streammerge.connectors.sql.settings import SqlInput, table_named
from streammerge.connectors.sql.table import Table
from streammerge.errors import shown
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import FAMILIES


class SqlReader(BatchReader):
    settings: SqlInput
    _database: "Database | None" = None

    def batches(self, size: int) -> Iterator[Layout | Rows]:
        settings = self.settings
        self._database = database = database_at(settings.url, self.context.folder, self.context.name)
        synced = settings.synced
        database.text_is_text = bool(synced)
        if synced and not database.exists:
            return
        with closing(database):
            database.connect(writes=False)
            if settings.query:
                yield from database.read(settings.query.rstrip("; \t\r\n"), size)
                return
            name, exists = database.locate(settings.table) if settings.table else ("", False)
            if exists and synced:
                yield from _read_for_sync(database, database.describe(name), synced.period, size)
            elif exists:
                table = database.describe(name)
                yield from _with_key(database.read_table(table, size), table.primary_key)
            elif not synced:
                raise database.no_table(settings.table)

    def interrupt(self) -> None:
        if self._database:
            self._database.interrupt()


def tables_of(spec: InputSpec) -> list[tuple[str, InputSpec]]:
    """The name and the input of each table of a whole database or schema, but for our own. This blocks."""
    settings = cast(SqlInput, spec.settings)
    with closing(database_at(settings.url, spec.folder, spec.name)) as database:
        if settings.synced and not database.exists:
            return []
        database.connect(writes=False)
        names = database.base_tables((settings.table or "").rpartition(".")[0] or None)
    return [(name, table_in(spec, name)) for name in sorted(names) if not name.startswith("streammerge_")]


def table_in(spec: InputSpec, name: str) -> InputSpec:
    """One table of a whole database or schema."""
    settings = cast(SqlInput, spec.settings)
    settings = replace(settings, table=table_named(settings.table or "*", "*", name))
    return replace(spec, name=settings.default_name, settings=settings)


def _with_key(read: Iterator[Layout | Rows], key: Sequence[str]) -> Iterator[Layout | Rows]:
    def marked(field: Field) -> Field:
        return replace(field, role="key") if field.name in key else field

    for found in read:
        yield found.mapped(marked) if isinstance(found, Layout) else found


def _read_for_sync(database: Database, table: Table, period: Sequence[str], size: int) -> Iterator[Layout | Rows]:
    """Of a history, only the current versions. Each field tells what its column is to the table."""

    def with_traits(field: Field) -> Field:
        column = table.by_name[field.name]
        if column.generated and not field.role:
            field = replace(field, role="generated")
        return replace(
            field,
            numbered=column.numbered,
            respelt="values" if column.returns else "keys" if column.loose else None,
            holds_already=Unchanged(column) if column.kind in FAMILIES else None,
        )

    ends = [table.column_named(name) for name in period]
    for name in (name for name, column in zip(period, ends, strict=True) if not column):
        raise no_history(shown(database.name, 400), name)
    condition = f"WHERE {database.quote(ends[1].name)} IS NULL" if ends and ends[1] else ""
    for found in _with_key(database.read_table(table, size, condition), table.key_without(period)):
        yield found.mapped(with_traits) if isinstance(found, Layout) else found
