"""A table that keeps every version of its rows, and the record of when its last snapshot was taken."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, equal
from streammerge.connectors.sql.fitting import fitted
from streammerge.connectors.sql.judge import Judge
from streammerge.connectors.sql.ledger import own_table
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.target import Target
from streammerge.connectors.sql.writer import Writer
from streammerge.errors import DataError, UsageError, shown
from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.types import Spelling, Type

_SNAPSHOTS = "streammerge_snapshots"
_DEFINITION = "id char(32), scope char(32), name text, taken varchar(32), PRIMARY KEY (id, scope)"
_INSTANT = Type("datetime", Spelling(nulls=()))


def snapshots_table(database: Database, settings: SqlOutput) -> str:
    return own_table(database, _SNAPSHOTS, _DEFINITION, settings.table)


class HistoryWriter(Writer):
    """A new record opens a version, a deleted one closes its version, and a changed one does both."""

    def __init__(
        self, database: Database, target: Target, settings: SqlOutput, began: datetime, snapshots: str
    ) -> None:
        super().__init__(database, target, is_guarded=True)
        self._settings, self._snapshots, (self._from, self._to) = settings, snapshots, target.period
        self._moment = settings.snapshot_moment or _cut_to(began, target.period)
        self._times = {column.name: self._spelt_for(column) for column in target.period}

    def _spelt_for(self, column: TableColumn) -> str:
        """SQLite has text, which is spelt to sort beside that of its own functions."""
        zone, moment = self._settings.zone, self._moment.replace(tzinfo=None)
        if column.kind not in ("date", "datetime", "text", None):
            raise UsageError(
                f"{shown(column.name)} is {column.declared}, and cannot hold a time.", "Make it a timestamp."
            )
        if column.floats or column.kind in ("text", None):
            return moment.isoformat(" ")
        values = Column.constant(f"{moment.isoformat()}Z", 1, _INSTANT.spelt(zone=zone))
        if (text := fitted(values, column).to_strings()[0]) is None:
            problem = f"{shown(column.name)} is {column.declared}, and cannot hold the time {moment.isoformat()}Z."
            raise UsageError(problem, say("Give a {--snapshot-time} that it can hold."))
        return str(text)

    def _judge_for(self, keys: Sequence[TableColumn]) -> Judge:
        self._from, self._to = (self.table.by_name.get(each.name, each) for each in self.target.period)
        return Judge(self.database, self.table, keys, self._to.name)

    def _period(self, count: int) -> dict[TableColumn, Texts]:
        """The snapshot's time for each of the two columns."""
        return {column: Texts.repeat(self._times[column.name], count) for column in (self._from, self._to)}

    def _insert(self, values: Mapping[TableColumn, Texts], count: int) -> int:
        return super()._insert({**values, **self._period(count), self._to: Texts.repeat(None, count)}, count)

    def _remove(self, rows: Rows) -> None:
        self._matched("deleted", rows)
        self._close(rows)

    def _update(self, rows: Rows, written: Mask) -> None:
        """The new version has the old one's values, but for those that are given or that the table makes."""

        def reopen(values: Mapping[TableColumn, Texts], count: int) -> int:
            stage, news = self.staged_changes(rows.slice(0, count), values, written, self._period(count))
            closed = f"{equal(self.judge.pairs)} AND {self.own(self._to)} = {news.pop(self._to.name)}"
            copied = {each.name: self.own(each) for each in self.table.columns if is_copied(each)}
            return self.database.insert_from(
                self.table,
                copied | news | {self._to.name: "NULL"},
                f"{stage.sql} JOIN {self.table.id} AS t ON {closed}",
                stage,
            )

        def is_copied(column: TableColumn) -> bool:
            is_surrogate = column.name in self.table.primary_key and self._from.name not in self.table.primary_key
            is_its_own = (column.numbered or is_surrogate) and column.name not in given
            return not (is_its_own or column.generated or column.name == self._to.name)

        given = {column.name for column in self.columns}
        self._close(rows)
        self._counted("inserted", reopen, values := self.values_of(rows, written), len(rows))
        for column, texts in values.items():
            self.database.advance(column, texts)

    def _close(self, rows: Rows) -> None:
        def close(_: object, count: int) -> int:
            stage, (start, end) = self.staged(rows.slice(0, count), self._period(count))
            opened = self.database.as_moment(self.own(self._from))
            is_older = f"({opened} < {start} OR {self.own(self._from)} IS NULL)"
            closed = self.database.update(
                self.table, stage, f"{self.judge.matching} AND {is_older}", kept | {self._to.name: end}
            )
            query = f"SELECT 1 FROM {self.joined(stage)} WHERE NOT {is_older} LIMIT 1"
            if closed < count and self.database.fetch(query, stage.bound):
                raise self._another_at_that_time()
            return closed

        kept = {column.name: self.own(column) for column in self.table.columns if column.stamps}
        self._counted("closed", close, {}, len(rows))

    def announce(self, *, has_changes: bool) -> None:
        """Record the snapshot's time. Each filter has its own, so that the parts of one snapshot may come apart."""
        database, settings, taken = self.database, self._settings, self._moment.isoformat(timespec="microseconds")
        table, name = self._snapshots, database.full_name(settings.table)
        id, scope = (hashlib.blake2b(text.encode(), digest_size=16).hexdigest() for text in (name, settings.scope))
        if self.target.is_new:
            database.run(f"DELETE FROM {table} WHERE id = '{id}'")
        # The update keeps any other run waiting.
        database.run(f"UPDATE {table} SET taken = taken WHERE id = '{id}'")
        known = dict(database.run(f"SELECT scope, taken FROM {table} WHERE id = '{id}'"))
        if (latest := max(known.values(), default="")) > taken or self._has_later_versions():
            last = f", which was taken at {latest}" if latest > taken else ""
            raise DataError(
                f"{shown(database.name, 400)} has a later snapshot than this one{last}.",
                say("Load snapshots in the order of their times, and check {--snapshot-time}. ")
                + f"To begin the history anew, drop the table, or empty it and delete its rows in {_SNAPSHOTS}.",
            )
        if has_changes and known.get(scope) == taken:
            raise self._another_at_that_time()
        database.run(f"DELETE FROM {table} WHERE id = '{id}' AND scope = '{scope}'")
        columns = [TableColumn(each, "text") for each in ("id", "scope", "name", "taken")]
        database.load(table, columns, [Texts.of([each]) for each in (id, scope, name, taken)])

    def _has_later_versions(self) -> bool:
        """Another program may have written them."""
        times = self._period(1)
        stage = self.database.stage(self.table, list(times), list(times.values()))
        start, end = (self.database.as_moment(self.database.quote(column.name)) for column in times)
        last = f"(SELECT MAX({start}) AS opened, MAX({end}) AS closed FROM {self.table.id}) AS t"
        query = f"SELECT 1 FROM {stage.sql}, {last} WHERE t.opened > s.c0 OR t.closed > s.c1"
        return bool(self.database.fetch(query, stage.bound))

    def _another_at_that_time(self) -> DataError:
        return DataError(
            f"{shown(self.database.name, 400)} has a different snapshot of {self._moment.isoformat()} already.",
            say("Give this one a later {--snapshot-time}."),
        )


def _cut_to(moment: datetime, columns: Sequence[TableColumn]) -> datetime:
    """To the digits of a second that the columns have."""
    step = 10 ** (6 - min(6 if column.scale is None else column.scale for column in columns))
    return moment.replace(microsecond=moment.microsecond // step * step)
