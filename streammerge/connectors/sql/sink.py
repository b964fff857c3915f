"""A table as an output.

A live job writes its rows as they come. A run that ends holds them, and writes them all at its end.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from streammerge.connectors.sink import OutputContext, Sink
from streammerge.connectors.sql.database import Database, Unavailable
from streammerge.connectors.sql.kinds import database_at
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.share import Share
from streammerge.connectors.sql.target import Mapper, exists_already
from streammerge.connectors.sql.transaction import Transaction
from streammerge.connectors.sql.writer import IN_ORDER
from streammerge.errors import UsageError, shown
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import FLAG
from streammerge.records.schema.layout import Layout
from streammerge.runtime.places import field_marks
from streammerge.runtime.store import Store

T = TypeVar("T")
log = logging.getLogger("streammerge")
_AT_ONCE = 8 << 20  # bytes of rows, in one statement or one checkpoint
# A row may be refused only for coming before another, as a child before its parent. So some are tried again.
_MOST_TRIED_AGAIN, _TURNS = 200, 20
_WITHOUT_STATE = 1.0  # seconds between the commits of a live run that has no checkpoints


class SqlSink(Sink):
    settings: SqlOutput
    commits_first = True

    def __init__(self, settings: SqlOutput, context: OutputContext) -> None:
        super().__init__(settings, context)
        self._refuse_fields_in_name()
        run = self._run = context.run
        self._is_live = context.resumes or (context.endless and not context.env.folder)
        self.appears_at_end, self.set_aside = not self._is_live, 0
        self._transaction = Transaction.of(context.env, self._another(), is_live=self._is_live)
        self._database, self._turn = self._transaction.database, len(self._transaction.endings)
        self._transaction.endings.append(None)
        self._held = {flag: Store(run, run.budget.memory // 16) for flag in IN_ORDER}
        self._share = Share(self._transaction, settings.table, self._another, is_live=self._is_live)
        self._sent_at, self._is_open = 0.0, False

    def _another(self) -> Database:
        return database_at(self.settings.url, self.context.folder, self.context.name)

    async def _call(self, work: Callable[[], T]) -> T:
        return await self._transaction.call(self.context.name, work)

    async def open(self, saved: Any) -> None:
        if not self.settings.dry_run:
            await self._call(partial(self._open, saved))
        if self._share.is_done:
            log.warning("%s was written by a run that was killed at its very end, and stays so.", self.context.name)
        self._is_open = True

    def _open(self, saved: Mapping[str, Any] | None) -> None:
        transaction, database, settings = self._transaction, self._database, self.settings
        if not saved and settings.write == "create" and database.locate(settings.table)[1]:
            raise exists_already(self.context.name)
        transaction.commit()  # another output's guard, which has nothing to lose yet
        if self.context.env.folder:
            self._share.recover(saved)
            transaction.retries = self._is_live
        transaction.is_guarded |= settings.write == "apply" and not self._is_live
        if transaction.is_guarded:  # before any input is read
            transaction.begin()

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
        if self.settings.dry_run:
            self._mapper = await self._run.compute(partial(self._look, layout))
        elif layout.fields or self.settings.write != "append":
            may_exist = bool(self.context.saved)
            self._mapper = await self._call(partial(Mapper, self._database, self.settings, layout, may_exist=may_exist))
            self._share.aim_at(self._mapper.target)

    async def write(self, batch: Batch) -> None:
        rows, bad = await self._run.compute(partial(self._mapper, batch))
        await self._reject(bad)
        if not (rows and self._share.writer) or self._share.is_done:
            return
        if self._is_live:
            await self._reject(list((await self._send(rows)).values()))
        else:
            await self._hold(rows)

    async def _hold(self, batch: Batch) -> None:
        """The records of a diff are held by their flags."""
        flags = batch.rows.convert(FLAG, Column.raw) if self._mapper.target.keys else Texts.repeat("new", len(batch))
        for flag, held in self._held.items():
            own = np.flatnonzero(~flags.differ(flag))
            held.add(batch if len(own) == len(batch) else batch.take(own).compact())
            await held.tidy()

    async def _reject(self, bad: list[BadRecord]) -> None:
        if bad:
            count, error = self.context.rejects.add(bad)
            self.set_aside = (self.set_aside or 0) + count
            if error:
                raise error
            await self.context.rejects.flush()

    async def _send(self, batch: Batch, *, patience: int = 0) -> dict[int, BadRecord]:
        """Gives the records that are refused, by index. Past `patience` of them it stops if the run will fail."""

        def is_hopeless(refused: list[BadRecord]) -> bool:
            return len(refused) > patience and bool(self.context.rejects.verdict(refused)[1])

        self._sent_at = self._sent_at if self._share.sent else asyncio.get_running_loop().time()
        return await self._call(partial(self._share.send, batch, is_hopeless))

    async def idle(self) -> float | None:
        return _WITHOUT_STATE / 4 if self._share.sent else None

    @property
    def due(self) -> bool:
        if not (sent := self._share.sent):
            return False
        is_old = not self.context.env.folder and asyncio.get_running_loop().time() > self._sent_at + _WITHOUT_STATE
        return is_old or sum(rows.nbytes for rows in sent) > _AT_ONCE

    async def end(self) -> None:
        """The outputs to one database are written in their order, when the last has ended."""
        endings = self._transaction.endings
        endings[self._turn] = self._write_held
        for ending in endings if all(endings) else ():
            assert ending
            await ending()

    async def _write_held(self) -> None:
        share = self._share
        if not share.writer or share.is_done or (self._is_live and (self.context.env.stopped or share.commits)):
            return
        await self._call(share.join)
        self._spare_rows()
        batches = _batches(self._held.values())
        for turn in range(_TURNS, -1, -1):
            tried, again, bad = 0, list[Batch](), list[BadRecord]()
            while batch := await self._run.compute(partial(next, batches, None)):
                refused = await self._send(batch, patience=_MOST_TRIED_AGAIN - len(bad))
                tried, bad = tried + len(batch), [*bad, *refused.values()]
                again += [batch.take(list(refused)).compact()] if refused else []
                if len(bad) > _MOST_TRIED_AGAIN:
                    await self._reject(bad)
                    again, bad = [], []
            if len(bad) in (0, tried) or not turn:
                await self._reject(bad)
                return
            batches = iter(again)

    def _spare_rows(self) -> None:
        """A record that could not be read looks like one that has been deleted."""
        if self.context.lost() and (count := (deleted := self._held["deleted"]).end):
            deleted.drop(lambda piece: True)
            self.context.counts.events["not_deleted"] += count
            self.set_aside = (self.set_aside or 0) + count
            log.warning("no row of %s is deleted, since a record that was rejected may be its own.", self.context.name)

    async def prepare(self) -> Any:
        return await self._run.compute(self._share.state)

    async def sync(self) -> None:
        """A run's only database needs no rehearsal, since it commits before any other output."""
        if not self._is_live and self._share.sent is not None and Transaction.are_several(self.context.env):
            await self._call(self._transaction.rehearse)

    def is_published(self, *, committed: bool) -> bool:
        return self._share.is_published

    async def commit(self) -> None:
        if self._share.sent is not None:
            await self._call(self._share.commit)

    async def abort(self) -> None:
        await self._transaction.close()


def _batches(stores: Iterable[Store]) -> Iterator[Batch]:
    for held in stores:
        some: list[Batch] = []
        for piece in held.pieces:
            some.append(piece.read())
            if sum(batch.nbytes for batch in some) > _AT_ONCE or piece is held.pieces[-1]:
                yield Batch.concat(some)
                some = []
