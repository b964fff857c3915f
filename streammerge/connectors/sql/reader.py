"""A table or a query as an input."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from streammerge.connectors.batch_reader import BatchReader
from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.failures import no_history
from streammerge.connectors.sql.kinds import database_at
from streammerge.connectors.sql.settings import SqlInput
from streammerge.connectors.sql.table import Table
from streammerge.errors import shown
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout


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
                yield from database.read_table(database.describe(name), size)
            elif not synced:
                raise database.no_table(settings.table)

    def interrupt(self) -> None:
        if self._database:
            self._database.interrupt()


def _read_for_sync(database: Database, table: Table, period: Sequence[str], size: int) -> Iterator[Layout | Rows]:
    """Of a history, only the current versions. Each field tells what its column is to the table."""

    def with_traits(field: Field) -> Field:
        column = table.by_name[field.name]
        if field.name in table.key_without(period):
            field = replace(field, role="key")
        elif column.generated:
            field = replace(field, role="generated")
        return replace(
            field, numbered=column.numbered, respelt="values" if column.returns else "keys" if column.loose else None
        )

    ends = [table.column_named(name) for name in period]
    for name in (name for name, column in zip(period, ends, strict=True) if not column):
        raise no_history(shown(database.name, 400), name)
    condition = f"WHERE {database.quote(ends[1].name)} IS NULL" if ends and ends[1] else ""
    for found in database.read_table(table, size, condition):
        yield found.mapped(with_traits) if isinstance(found, Layout) else found
