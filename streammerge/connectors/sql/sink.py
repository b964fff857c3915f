"""A table as an output.

A live job writes its rows as they come. A run that ends holds them, and writes them all at its end.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

from streammerge.connectors.sink import OutputContext, Sink
from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.ending import Ending
from streammerge.connectors.sql.failures import Unavailable
from streammerge.connectors.sql.held import AT_ONCE, DELETED, LEFT_OUT, NEW, Held
from streammerge.connectors.sql.history import HistoryWriter, snapshots_table
from streammerge.connectors.sql.kinds import database_at
from streammerge.connectors.sql.mapper import Mapper, exists_already
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.share import Share
from streammerge.connectors.sql.transaction import Transaction, Write
from streammerge.connectors.sql.writer import Writer
from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.operations.diff import SYNC
from streammerge.options.changes import HALF
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.schema.layout import Field, Layout
from streammerge.runtime.places import field_marks

T = TypeVar("T")
log = logging.getLogger("streammerge")
_LOOK = 0.02  # seconds between looks at a transaction that is to be committed
_WITHOUT_STATE = 1.0  # seconds between the commits of a live run that has no checkpoints


class SqlSink(Sink):
    settings: SqlOutput
    commits_first = True

    def __init__(self, settings: SqlOutput, context: OutputContext) -> None:
        super().__init__(settings, context)
        self._refuse_fields_in_name()
        self._run, self._began = context.run, datetime.now(UTC)
        self._is_live = context.resumes or (context.endless and not context.env.folder)
        if settings.write == "sync" and context.endless:
            raise UsageError(
                f"{shown(context.name, 400)} is synced at the end of the run, and an input never ends.", SYNC.if_endless
            )
        self.appears_at_end, self.set_aside = not self._is_live, 0
        self.widens = settings.add_columns and self._is_live and settings.write != "apply"
        self._transaction = Transaction.of(context.env, self._another())
        self._transaction.is_strict = self._is_live
        self._database = self._transaction.database
        self._share = Share(self._transaction, settings.table, self._another, is_live=self._is_live)
        self._held = Held(self._run, self._share)
        self._siblings = context.env.shared(dict[Transaction, list[SqlSink]]).setdefault(self._transaction, [])
        self._siblings.append(self)
        self._sent_at = 0.0
        self._is_open = self._has_ended = self._wants_commit = False

    def _another(self) -> Database:
        return database_at(self.settings.url, self.context.folder, self.context.name)

    async def _call(self, work: Callable[[], T]) -> T:
        """Rows that were taken before an outage may be refused after it, also those of another output."""
        result = await self._transaction.call(self.context.name, work)
        for sink in self._siblings:
            refused, sink._share.refused = sink._share.refused, []
            await sink._reject(refused)
        return result

    async def open(self, saved: Any) -> None:
        """The outputs to one database finish their last commit together, once all are open."""
        self._is_open, self._saved = True, saved
        if self.settings.dry_run:
            return
        if not saved:  # a wrong address should fail at once
            await self._call(self._refuse_to_create_again)
        self._transaction.retries = self._is_live and bool(self.context.env.folder)
        if self.context.env.folder:
            await self._call(partial(self._share.open_ledger, saved))
        if self._share.is_done:
            log.warning("%s was written by a run that was killed at its very end, and stays so.", self.context.name)
        if self.settings.history:
            self._snapshots = await self._call(partial(snapshots_table, self._database, self.settings))
        self._transaction.is_guarded |= self.settings.write in ("apply", "sync") and not self._is_live
        if all(sink._is_open for sink in self._siblings):
            await self._recover()
            if self._transaction.is_guarded:  # before any input is read
                await self._call(self._transaction.begin)

    def _refuse_to_create_again(self) -> None:
        if self.settings.write == "create" and self._database.locate(self.settings.table)[1]:
            raise exists_already(self.context.name)

    async def _recover(self) -> None:
        sinks = [sink for sink in self._siblings if sink._saved and sink._saved.get("target")]
        writes = [each for sink in sinks for each in await sink._call(partial(sink._share.recover, sink._saved))]
        self._transaction.waiting += (write for _, write in sorted(writes, key=itemgetter(0)))
        await self._call(self._transaction.flush)
        for sink in sinks:
            await sink.commit()
            sink._share.writer = None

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
        settings, self.layout = self.settings, layout
        if settings.dry_run:
            self._mapper = await self._run.compute(partial(self._look, layout))
        elif layout.fields or settings.write != "append":
            may_exist = bool(self.context.saved)
            self._mapper = await self._call(partial(Mapper, self._database, settings, layout, may_exist=may_exist))
            if settings.history:
                self._share.aim_at(
                    HistoryWriter(self._database, self._mapper.target, settings, self._began, self._snapshots)
                )
            else:
                self._share.aim_at(Writer(self._database, self._mapper.target, is_guarded=self._transaction.is_guarded))

    async def admit(self, batch: Batch) -> None:
        """A new field gets its column between two transactions. If the table cannot have it, its records are bad."""
        for field in await self._run.compute(partial(self._new_fields, batch)) if self.widens else ():
            layout = replace(self.layout, fields=(*self.layout, field))
            with suppress(UsageError):
                while not await self._call(partial(self._widen, layout)):
                    self._wants_commit = True
                    self.context.env.checkpoint_wanted.set()
                    await asyncio.sleep(_LOOK)
            self._wants_commit = False

    def _new_fields(self, batch: Batch) -> list[Field]:
        """Those that have some value."""
        names = (name for name in batch.rows.fields() if name not in self.layout.by_name)
        return [Field(name, type, json=True) for name in names if (type := batch.rows.detect(name))]

    def _widen(self, layout: Layout) -> bool:
        if self._transaction.is_open:
            return False
        mapper = Mapper(self._database, self.settings, layout, may_exist=True)
        mapper.target.make(self._database)
        self._mapper, self.layout = mapper, layout
        self._share.aim_at(Writer(self._database, replace(mapper.target, is_new=False, added=()), is_guarded=False))
        return True

    def _without_column(self, batch: Batch) -> dict[int, BadRecord]:
        problem, remedy = "the table cannot get a column for the field {}.", "Give the field another name."
        return {
            index: batch.bad(index, problem.format(shown(field.name)), remedy, kind="new_field")
            for field in self._new_fields(batch)
            for index in batch.rows.sparse().having(field.name)
        }

    async def write(self, batch: Batch) -> None:
        if self.widens and (unfit := await self._run.compute(partial(self._without_column, batch))):
            await self._reject([unfit[index] for index in sorted(unfit)])
            batch = batch.without(list(unfit))
        if not batch or (self.widens and not self._share.writer):
            return
        rows, bad = await self._run.compute(partial(self._mapper, batch))
        await self._reject(bad)
        if not (rows and self._share.writer) or self._share.is_done:
            return
        if not self._is_live:
            await self._held.add(rows)
            return
        if not self._share.has_joined:
            self._sent_at = asyncio.get_running_loop().time()
            await self._call(self._share.join)
        await self._call(partial(self._send, [self._share.to_write(rows)]))

    def _send(self, writes: list[Write]) -> None:
        """It may be called again, and takes the writes only once."""
        self._transaction.waiting += writes
        writes.clear()
        self._transaction.flush()

    async def _reject(self, bad: list[BadRecord]) -> None:
        if bad:
            count, error = self.context.rejects.add(bad)
            self.set_aside = (self.set_aside or 0) + count
            if error:
                raise error
            await self.context.rejects.flush()

    async def idle(self) -> float | None:
        return _WITHOUT_STATE / 4 if self._is_live and self._share.has_joined else None

    @property
    def due(self) -> bool:
        if not (self._is_live and self._share.has_joined):
            return False
        is_old = not self.context.env.folder and asyncio.get_running_loop().time() > self._sent_at + _WITHOUT_STATE
        return (
            is_old
            or self._wants_commit
            or self._database.blocks_readers
            or sum(rows.nbytes for rows in self._share.sent.values()) > AT_ONCE
        )

    async def end(self) -> None:
        """The outputs to one database are written together, when the last has ended."""
        self._has_ended = True
        if self._is_live:
            if self._share.writer and not (self.context.env.stopped or self._share.commits):
                await self._call(self._share.join)  # to make or empty the table, though no record has come
        elif all(sink._has_ended for sink in self._siblings):
            await self._write_held([sink for sink in self._siblings if sink._share.writer and not sink._share.is_done])

    async def _write_held(self, sinks: Sequence["SqlSink"]) -> None:
        first, owners = 0, {sink._held: sink for sink in sinks}
        for sink in sinks:
            await sink._call(sink._share.prepare)
        for sink in sinks:
            sink._held.close(first)
            first += len(sink._held.flags)
            await sink._call(sink._settle)
            sink._spare_rows()
            await sink._call(sink._check_deletions)
        if sinks:
            ending = Ending(
                self._transaction, list(owners), lambda held, bad: owners[held].context.rejects.verdict(bad)[1]
            )
            for held, refused in groupby(await ending.write(self.context.name), itemgetter(0)):
                await owners[held]._reject([record for _, record in refused])

    def _settle(self) -> None:
        self._share.join()
        self._held.pair_by_the_table()

    def _spare_rows(self) -> None:
        """A record that could not be read looks like one that has been deleted."""
        if self.context.lost() and (count := self._held.count(DELETED)):
            self._held.flags[self._held.flags == DELETED] = LEFT_OUT
            self.context.counts.events["not_deleted"] += count
            self.set_aside = (self.set_aside or 0) + count
            log.warning("no row of %s is deleted, since a record that was rejected may be its own.", self.context.name)

    def _check_deletions(self) -> None:
        """A diff that has a limit of its own has seen to it."""
        held, limit = self._held, self.settings.max_deleted
        writer = held.writer
        is_seen_to = self.settings.write == "sync" or (self._mapper.is_limited and not limit)
        if is_seen_to or not (writer.target.clears or held.count(DELETED)):
            return
        total = writer.count_rows()
        deleted = total - held.count(NEW) if writer.target.clears else held.count(DELETED)
        (limit or HALF).check(deleted, total, self.context.name)

    async def prepare(self) -> Any:
        return await self._run.compute(self._share.state)

    async def sync(self) -> None:
        """A run's only database needs no rehearsal, since it commits before any other output."""
        if not self._is_live and self._share.has_joined and Transaction.are_several(self.context.env):
            await self._call(self._transaction.rehearse)

    def is_published(self, *, committed: bool) -> bool:
        return self._share.is_published

    async def commit(self) -> None:
        if self._share.has_joined:
            await self._call(self._share.commit)

    async def abort(self) -> None:
        await self._transaction.close()
