"""A table as an output: what a live job and a run that ends do alike."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, Self, TypeVar, cast

from streammerge.connectors.sink import OutputContext, Sink
from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.failures import Unavailable
from streammerge.connectors.sql.kinds import database_at
from streammerge.connectors.sql.mapper import Mapped, Mapper, exists_already
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.share import Share
from streammerge.connectors.sql.target import Target
from streammerge.connectors.sql.transaction import Transaction
from streammerge.connectors.sql.writer import Writer
from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.schema.layout import Layout
from streammerge.runtime.places import field_marks

T = TypeVar("T")


class SqlSink(Sink):
    settings: SqlOutput
    commits_first = True

    def __init__(self, settings: SqlOutput, context: OutputContext) -> None:
        super().__init__(settings, context)
        self._refuse_fields_in_name()
        self._run, self.set_aside, self._is_open = context.run, 0, False
        self._transaction = Transaction.of(context.env, self._another())
        self._database = self._transaction.database
        self._share = Share(self._transaction, settings.table, self._another, is_live=not self.appears_at_end)
        # The outputs to one database, of which this is one.
        self._siblings: list[Self] = context.env.shared(dict[Transaction, list[Any]]).setdefault(self._transaction, [])
        self._siblings.append(cast(Self, self))

    def _another(self) -> Database:
        return database_at(self.settings.url, self.context.folder, self.context.name)

    async def _call(self, work: Callable[[], T]) -> T:
        return await self._transaction.call(self.context.name, work)

    def _refuse_to_create_again(self) -> None:
        if self.settings.write == "create" and self._database.locate(self.settings.table)[1]:
            raise exists_already(self.context.name)

    def check(self, layout: Layout, format: str) -> None:
        if not self._is_open:  # as in `check`, which has no connection
            self._look(layout)

    def _refuse_fields_in_name(self) -> None:
        """Braces are a part of the name only if the database or the table that has them exists."""
        with closing(self._another()) as database:
            in_database, in_table = field_marks(database.url.database or ""), field_marks(self.settings.table)
            if not (marks := in_database + in_table):
                return
            with suppress(*[Unavailable] if in_database else []):  # which is how a server says that it has none
                if database.exists:
                    database.connect(writes=False)
                    if not in_table or database.locate(self.settings.table)[1]:
                        return
        raise UsageError(
            f"{shown(self.settings.default_name, 400)} has {shown(f'{{{marks[0]}}}')}, "
            "but only the path of a file can have a field in it.",
            say(
                "Write to one table, or give each its own output with {--where}. "
                "If the braces are a part of the name, make the table first."
            ),
        )

    def _look(self, layout: Layout) -> Mapper:
        """This needs no right to write."""
        with closing(self._another()) as database:
            database.connect(writes=not database.exists)  # an empty file, which is removed again
            return Mapper(database, self.settings, layout, may_exist=bool(self.context.saved))

    async def begin(self, layout: Layout, format: str) -> None:
        await super().begin(layout, format)
        if self.settings.dry_run:
            self._mapper = await self._run.compute(partial(self._look, layout))
        elif layout.fields or self.settings.write not in ("append", "apply"):
            may_exist = bool(self.context.saved)
            self._mapper = await self._call(partial(Mapper, self._database, self.settings, layout, may_exist=may_exist))
            self._share.aim_at(self._writer_for(self._mapper.target))

    def _writer_for(self, target: Target) -> Writer:
        return Writer(self._database, target, is_guarded=self._transaction.is_guarded)

    async def _mapped(self, batch: Batch) -> Mapped:
        """It rejects the records that cannot be written."""
        mapped = await self._run.compute(partial(self._mapper, batch))
        await self._reject(mapped.bad)
        return mapped

    async def _reject(self, bad: list[BadRecord]) -> None:
        if bad:
            count, error = self.context.rejects.add(bad)
            self.set_aside = (self.set_aside or 0) + count
            if error:
                raise error
            await self.context.rejects.flush()

    async def prepare(self) -> Any:
        return await self._run.compute(self._share.state)

    def is_published(self, *, committed: bool) -> bool:
        return self._share.is_published

    async def commit(self) -> None:
        if self._share.has_joined:
            await self._call(self._share.commit)

    async def abort(self) -> None:
        await self._transaction.close()
