"""The statements that put rows into a table, or apply a diff to it, within a transaction."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import orjson

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, Refused, matching
from streammerge.connectors.sql.target import Target, value_of
from streammerge.errors import shown
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.lines import csv_lines
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import FLAG, MARKS, SAME, old_key

IN_ORDER = "deleted", "changed", "new"  # so that a value which must be unique is free before another row takes it
_NUMBER, _MARKS = TableColumn("n", "integer", "int"), TableColumn("marks", "text")


class Writer:
    """Every method blocks."""

    def __init__(self, database: Database, target: Target) -> None:
        self._database, self.target, self._table = database, target, target.table
        self._prefix = f"streammerge_{os.urandom(4).hex()}"
        self.is_guarded = False

    def start(self, *, as_draft: bool) -> None:
        """Before the first row. A draft is a temporary table, for a database that cannot undo the making of one."""
        if as_draft:
            self._table = self._prefix
            self._database.run(f"CREATE TEMPORARY TABLE {self._table} {self._definition()}")
            # To prepare it shows that it is allowed, while the other tables can still be left as they were.
            making = f"CREATE TABLE {self.target.table} {self._definition()}".encode().hex()
            self._database.run(f"SET @making = CONVERT(x'{making}' USING utf8mb4)", "PREPARE making FROM @making")
        elif self.target.is_new:
            self._database.run(f"CREATE TABLE {self._table} {self._definition()}")
        elif self.target.clears:
            self._database.run(f"DELETE FROM {self._table}")

    def publish_draft(self) -> None:
        """One statement, which takes effect whole or not at all."""
        if self._table != self.target.table:
            self._database.run(f"CREATE TABLE {self.target.table} {self._definition()} SELECT * FROM {self._table}")

    def _definition(self) -> str:
        database, keys = self._database, self.target.keys
        columns = [f"{database.quote(column.name)} {column.declared}" for column in self.target.columns]
        return f"({', '.join(columns + [f'PRIMARY KEY ({database.listed(keys)})'] * bool(keys))})"

    def write_or_refuse(self, batch: Batch, first: int = 0) -> Iterator[tuple[int, BadRecord]]:
        """Write what the table takes, and give each of the others with its index. They are found by halving."""
        self._database.run("SAVEPOINT streammerge")
        try:
            self.write(batch.rows)
        except Refused as error:
            self._database.run("ROLLBACK TO SAVEPOINT streammerge", "RELEASE SAVEPOINT streammerge")
            if half := len(batch) // 2:
                yield from self.write_or_refuse(batch.slice(0, half), first)
                yield from self.write_or_refuse(batch.slice(half), first + half)
            else:
                record = {
                    column.name: _texts(batch.rows, column.name).to_strings()[0] for column in self.target.columns
                }
                text = orjson.dumps(record).decode()
                yield first, BadRecord(batch.place(0), error.problem, error.remedy, text, kind="unwritable")
        else:
            self._database.run("RELEASE SAVEPOINT streammerge")

    def write(self, rows: Rows) -> None:
        if not self.target.keys:
            return self._insert(rows)
        keys = csv_lines([_texts(rows, old_key(name)) for name in self.target.keys])
        if len(keys.numbered()[1]) < len(rows):  # the records of one key are applied one after the other
            self.write(rows.slice(0, len(rows) // 2))
            return self.write(rows.slice(len(rows) // 2, len(rows)))
        for flag in IN_ORDER:
            if len(indices := np.flatnonzero(~_texts(rows, FLAG).differ(flag))):
                self._apply(flag, rows.take(indices))
        return None

    def _insert(self, rows: Rows) -> None:
        columns = self.target.columns
        self._database.load(self._table, columns, [_texts(rows, value_of(column.name)) for column in columns])

    def _apply(self, flag: str, rows: Rows) -> None:
        """The keys, and the new values of changed rows, go to a temporary table. Each must find just one row."""
        database, table, target, quote = self._database, self._table, self.target, self._database.quote
        by_name, stage = {column.name: column for column in target.columns}, f"{self._prefix}_{flag}"
        keys = {f"k{at}": by_name[name] for at, name in enumerate(target.keys)}
        values = {
            f"v{at}": each
            for at, each in enumerate(target.columns)
            if flag == "changed" and each.name not in target.keys
        }
        # The outer join gives the columns' types without their constraints.
        copied = ", ".join(f"t.{quote(column.name)} AS {name}" for name, column in (keys | values).items())
        padding = "'" + SAME * len(target.columns) + "'"
        no_rows = f"(SELECT 1) AS one LEFT JOIN {table} AS t ON 1 = 0"
        query = f"SELECT 1000000000 AS n, {padding} AS marks, {copied} FROM {no_rows}"
        database.stage(stage, query, list(keys.items()))
        texts = [Texts.of(map(str, range(len(rows)))), _texts(rows, MARKS)]
        texts += [_texts(rows, old_key(column.name)) for column in keys.values()]
        texts += [_texts(rows, value_of(column.name)) for column in values.values()]
        staged = [_NUMBER, _MARKS, *(replace(column, name=name) for name, column in (keys | values).items())]
        database.load(stage, staged, texts)
        pairs = [(quote(column.name), f"s.{name}") for name, column in keys.items()]
        both = f"{stage} AS s JOIN {table} AS t ON {matching(pairs)}"
        if flag == "new":
            self._insert(rows)
        elif self.is_guarded:
            database.refuse_changed_rows(both)
        ((found, finding),) = database.run(f"SELECT COUNT(*), COUNT(DISTINCT s.n) FROM {both}")
        if not found == finding == len(rows):
            raise self._unmatched(flag, rows, found)
        if flag == "deleted":
            database.delete(table, stage, pairs)
        elif values:
            changes = []
            for name, column in values.items():
                mark, own = f"SUBSTR(s.marks, {int(name[1:]) + 1}, 1)", quote(column.name)
                changes.append((own, f"CASE WHEN {mark} = '{SAME}' THEN t.{own} ELSE s.{name} END"))
            database.update(table, stage, pairs, changes)

    def _unmatched(self, flag: str, rows: Rows, found: int) -> Refused:
        """The words are for one record, which is all that is left when they are shown."""
        key = ", ".join(
            f"{shown(name)} {shown(_texts(rows, old_key(name)).to_strings()[0])}" for name in self.target.keys
        )
        has = "no row" if not found else "a row already" if flag == "new" else "several rows"
        remedy = "Make the diff anew from the table, and check that the key is unique there."
        return Refused(f"the record is {flag}, but {shown(self._database.name, 400)} has {has} with {key}.", remedy)


def _texts(rows: Rows, name: str) -> Texts:
    texts: Texts = rows.convert(name, Column.raw)
    return texts
