"""A table as the output of a run that ends. Its rows are held, and written with those of its database's others."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

from streammerge.connectors.sink import OutputContext
from streammerge.connectors.sql.ending import Ending
from streammerge.connectors.sql.held import DELETED, LEFT_OUT, NEW, Held
from streammerge.connectors.sql.history import HistoryWriter, snapshots_table
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.sink import SqlSink
from streammerge.connectors.sql.target import Target, texts_of
from streammerge.connectors.sql.transaction import Transaction
from streammerge.connectors.sql.writer import Writer
from streammerge.options.changes import HALF
from streammerge.records.batch import Batch
from streammerge.records.schema.diff_fields import FLAG

log = logging.getLogger("streammerge")
_MAPPED_AT_ONCE, _MOST_BATCHES = 1 << 20, 100


class EndingSink(SqlSink):
    appears_at_end = True

    def __init__(self, settings: SqlOutput, context: OutputContext) -> None:
        super().__init__(settings, context)
        self._few, self._has_keyless = list[Batch](), False
        self._dry_deletions = 0  # a dry run holds no rows
        self._began, self._has_ended = datetime.now(UTC), False

    async def open(self, saved: Any) -> None:
        self._is_open, self._held = True, Held(self._run, self._share, len(self._siblings))
        if self.settings.dry_run:
            return
        if not saved:
            await self._call(self._refuse_to_create_again)
        if self.context.env.folder:
            await self._call(partial(self._share.open_ledger, saved))
        if self._share.is_done:
            log.warning("%s was written by a run that stopped at its very end, and stays so.", self.context.name)
        if self.settings.history:
            self._snapshots = await self._call(partial(snapshots_table, self._database, self.settings))
        self._transaction.is_guarded |= self.settings.write in ("apply", "sync")
        if self._transaction.is_guarded and all(sink._is_open for sink in self._siblings):
            await self._call(self._transaction.begin)  # before any input is read

    def _writer_for(self, target: Target) -> Writer:
        if self.settings.history:
            return HistoryWriter(self._database, target, self.settings, self._began, self._snapshots)
        return super()._writer_for(target)

    async def write(self, batch: Batch) -> None:
        """To fit values to a column has a cost for each batch, and a diff gives many small ones."""
        self._few.append(batch.compact() if batch.nbytes < _MAPPED_AT_ONCE else batch)
        if sum(each.nbytes for each in self._few) >= _MAPPED_AT_ONCE or len(self._few) > _MOST_BATCHES:
            await self._hold()

    async def _hold(self) -> None:
        few, self._few = self._few, []
        if not (self._share.writer or self.settings.dry_run):
            raise few[0].place(0).error("the record has no field to write to a table.", "Check the inputs.")
        batch = await self._run.compute(lambda: Batch.concat(few).compact()) if few[1:] else few[0]
        mapped = await self._mapped(batch)
        rows, self._has_keyless = mapped.rows, self._has_keyless or mapped.keyless
        if rows and self._is_to_write:
            await self._held.add(rows)
        elif rows and self.settings.dry_run and self._mapper.target.keys:
            self._dry_deletions += int((~texts_of(rows.rows, FLAG).differ("deleted")).sum())

    @property
    def _is_to_write(self) -> bool:
        return bool(self._share.writer) and not self._share.is_done

    async def end(self) -> None:
        if self._few:
            await self._hold()
        self._has_ended = True
        self._spares(self._dry_deletions)
        if all(sink._has_ended for sink in self._siblings):
            await self._write_held([sink for sink in self._siblings if sink._is_to_write])

    async def _write_held(self, sinks: Sequence[Self]) -> None:
        first, owners = 0, {sink._held: sink for sink in sinks}
        for sink in sinks:
            await sink._call(sink._share.prepare)
        for sink in sinks:
            sink._held.close(first)
            first += len(sink._held.flags)
            await sink._call(sink._settle)
            if sink._spares(sink._held.count(DELETED)):
                sink._held.flags[sink._held.flags == DELETED] = LEFT_OUT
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
        may_go_on = any(self.context.env.rejects.path_for(each.id) for each in self.context.env.inputs)
        if may_go_on and self._held.count(DELETED) and self._held.has_refused_keys():
            self._has_keyless = True
        if self.settings.write == "apply" and not self.layout.diff:  # after a file, it may be several diffs
            self._held.keep_last_changes()
            if twin := self._held.unlike_twin():
                problem = "an earlier record has this key with another flag, as when several diffs are put together."
                raise twin.place(0).error(problem, "Apply one diff at a time.")

    def _spares(self, deletions: int) -> bool:
        """A record that could not be read, or whose key could not, looks like one that has been deleted."""
        if not (deletions and (self.context.lost() or self._has_keyless)):
            return False
        self.context.counts.events["not_deleted"] += deletions
        self.set_aside = (self.set_aside or 0) + deletions
        log.warning("no row of %s is deleted, since a record that was rejected may be its own.", self.context.name)
        return True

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

    async def sync(self) -> None:
        """A run's only database needs no rehearsal, since it commits before any other output."""
        if self._share.has_joined and Transaction.are_several(self.context.env):
            await self._call(self._transaction.rehearse)
