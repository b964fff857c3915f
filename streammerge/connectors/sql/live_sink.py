"""A table as a live job's output. Its rows are written as they come, and committed after each checkpoint."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

from streammerge.connectors.sink import OutputContext
from streammerge.connectors.sql.failures import no_column
from streammerge.connectors.sql.held import AT_ONCE
from streammerge.connectors.sql.mapper import Mapper
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.sink import SqlSink
from streammerge.connectors.sql.table import Table
from streammerge.connectors.sql.transaction import Write
from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.schema.layout import Field, Layout

T = TypeVar("T")
_LOOK = 0.02  # seconds between looks at a transaction that is to be committed
_WITHOUT_STATE = 1.0  # seconds between the commits of a live run that has no checkpoints


class LiveSink(SqlSink):
    def __init__(self, settings: SqlOutput, context: OutputContext) -> None:
        super().__init__(settings, context)
        self._transaction.is_strict = True
        self._sent_at, self._wants_commit = 0.0, False
        self._table: Table | None = None  # as it was before this output joined the transaction

    async def _call(self, work: Callable[[], T]) -> T:
        """Rows that were taken before an outage may be refused after it, also those of another output."""
        result = await super()._call(work)
        for sink in self._siblings:
            refused, sink._share.refused = sink._share.refused, []
            await sink._reject(refused)
        return result

    async def open(self, saved: Any) -> None:
        """The outputs to one database finish their last commit together, once all are open."""
        self._is_open, self._saved = True, saved
        if not saved:  # a wrong address should fail at once
            await self._call(self._refuse_to_create_again)
        if self.context.env.folder:
            self._transaction.retries = True
            await self._call(partial(self._share.open_ledger, saved))
        self._table = await self._call(self._described)
        self.widens = (self.settings.add_columns or bool(self._table)) and self.settings.write != "apply"
        if all(sink._is_open for sink in self._siblings):
            await self._call(self._refuse_cascades)
            await self._recover()

    def _described(self) -> Table | None:
        name, exists = self._database.locate(self.settings.table)
        return self._database.describe(name) if exists else None

    def _has_column(self, name: str) -> bool:
        return bool(self._table and self._table.column_named(name))

    def _narrowed(self, layout: Layout) -> Layout:
        """Without the fields that the table lacks, if a record that has one can be dealt with when it comes."""
        if not (self.widens and self._table and layout.open):
            return layout
        narrowed = layout.only(filter(self._has_column, layout.names))
        return narrowed if narrowed.fields or self.settings.write == "append" else layout

    async def begin(self, layout: Layout, format: str) -> None:
        """Neither a sender's first records, nor a column that has been dropped since, must stop the job."""
        self._first_layout = layout
        may_lack_columns = self.context.saved or (self.context.has_senders and not self.settings.add_columns)
        await super().begin(self._narrowed(layout) if may_lack_columns else layout, format)

    def _look_again(self) -> None:
        """Someone may have altered the table since the last commit."""
        if not self._share.has_joined and (table := self._described()):
            before, self._table = self._table, table
            if self._share.writer and before and before.columns != table.columns:
                self._aim(self._narrowed(self.layout))

    def _refuse_cascades(self) -> None:
        """Each output goes at its own pace, so a parent's deletion could reach a child before or after its turn."""
        database = self._database
        found = [(sink, database.locate(sink.settings.table)) for sink in self._siblings if len(self._siblings) > 1]
        tables = [(sink, database.describe(name)) for sink, (name, exists) in found if exists]
        for parent, table in ((sink, table) for sink, table in tables if sink.settings.write == "apply"):
            children = {each.child for each in table.references if each.alters_child}
            for child in (sink for sink, own in tables if own.id in children and sink is not parent):
                raise UsageError(
                    f"a deletion in {shown(parent.context.name, 400)} would cascade to "
                    f"{shown(child.context.name, 400)}, and a live job does not keep records in order across outputs.",
                    "Write the changes to files, and apply those in a job that ends.",
                )

    async def _recover(self) -> None:
        sinks = [sink for sink in self._siblings if sink._saved and sink._saved.get("target")]
        writes = [each for sink in sinks for each in await sink._call(partial(sink._share.recover, sink._saved))]
        self._transaction.waiting += (write for _, write in sorted(writes, key=itemgetter(0)))
        await self._call(self._transaction.flush)
        for sink in sinks:
            await sink.commit()
            sink._share.writer = None

    @property
    def awaits_checkpoint(self) -> bool:
        return self._wants_commit

    async def admit(self, batch: Batch) -> Batch:
        """A new field gets its column between two transactions. If the table cannot have it, its records are bad."""
        new = await self._run.compute(partial(self._new_fields, batch)) if self.widens else ()
        if new:
            await self._call(self._look_again)
        for field in (each for each in new if self.settings.add_columns or self._has_column(each.name)):
            layout = replace(self.layout, fields=(*self.layout, field))
            with suppress(UsageError):
                while not await self._call(partial(self._widen, layout)):
                    self._wants_commit = True
                    self.context.env.checkpoint_wanted.set()
                    await asyncio.sleep(_LOOK)
            self._wants_commit = False
        return batch

    def _new_fields(self, batch: Batch) -> list[Field]:
        """Those that have some value, or a column whose default a null is to take the place of."""
        fields = []
        for name in (name for name in batch.rows.fields() if name not in self.layout.by_name):
            known, shown_now = self._first_layout.by_name.get(name, Field(name)).type, batch.rows.detect(name)
            column = self._table and self._table.column_named(name)
            if shown_now or (column and column.has_default and column.kind and not self.layout.find(name)):
                fields.append(Field(name, known if known and known.basis != "blank" else shown_now, json=True))
        return fields

    def _widen(self, layout: Layout) -> bool:
        if self._transaction.is_open:
            return False
        self._aim(layout)
        return True

    def _aim(self, layout: Layout) -> None:
        mapper = Mapper(self._database, self.settings, layout, may_exist=True)
        mapper.target.make(self._database)
        self._mapper, self.layout = mapper, layout
        self._share.aim_at(self._writer_for(replace(mapper.target, is_new=False, added=())))

    def _without_column(self, batch: Batch) -> dict[int, BadRecord]:
        def why(name: str) -> tuple[str, str]:
            if twin := self.layout.find(name):
                return f"the field {shown(name)} was {shown(twin.name)} in earlier records.", "Spell it in one way."
            if self._table and not self.settings.add_columns:
                columns = self._table.by_name
                return f"the table has no column for the field {shown(name)}.", no_column(name, columns)
            return f"the table cannot get a column for the field {shown(name)}.", "Give the field another name."

        return {
            index: batch.bad(index, *why(field.name), kind="new_field")
            for field in self._new_fields(batch)
            for index in batch.rows.sparse().having(field.name)
        }

    async def write(self, batch: Batch) -> None:
        await self._call(self._look_again)
        if self.widens and (unfit := await self._run.compute(partial(self._without_column, batch))):
            await self._reject([unfit[index] for index in sorted(unfit)])
            batch = batch.without(list(unfit))
        if batch and not self._share.writer:
            remedy = say("Declare the fields in advance with {--names}.")
            raise batch.place(0).error("the first records have no field, so no column of the table is known.", remedy)
        if not (batch and (mapped := await self._mapped(batch)).rows):
            return
        if not self._share.has_joined:
            self._sent_at = asyncio.get_running_loop().time()
            await self._call(self._share.join)
        await self._call(partial(self._send, [self._share.to_write(mapped.rows.rows, mapped.records)]))

    def _send(self, writes: list[Write]) -> None:
        """It may be called again, and takes the writes only once."""
        self._transaction.waiting += writes
        writes.clear()
        self._transaction.flush()

    async def idle(self) -> float | None:
        return _WITHOUT_STATE / 4 if self._share.has_joined else None

    @property
    def due(self) -> bool:
        if not self._share.has_joined:
            return False
        is_old = not self.context.env.folder and asyncio.get_running_loop().time() > self._sent_at + _WITHOUT_STATE
        is_in_the_way = self._wants_commit or self._database.blocks_readers
        return is_old or is_in_the_way or sum(rows.nbytes for rows in self._share.sent.values()) > AT_ONCE

    async def end(self) -> None:
        if self._share.writer and not (self.context.env.stopped or self._share.commits):
            await self._call(self._share.join)  # to make or empty the table, though no record has come
