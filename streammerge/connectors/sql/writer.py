"""The statements that put rows into a table, or apply a diff to it, within a transaction."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, Stage
from streammerge.connectors.sql.failures import Refused
from streammerge.connectors.sql.judge import Judge
from streammerge.connectors.sql.table import Reference, Table, Unique
from streammerge.connectors.sql.target import Target, marks_of, texts_of, value_of
from streammerge.errors import DataError, shown
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.arrays.lines import csv_lines
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.diff_fields import FLAG, MARKS, NOT_COMPARED, SAME, old_key
from streammerge.structs import dataclass

IN_ORDER = "deleted", "changed", "new"  # so that a value which must be unique is free before another row takes it


@dataclass(frozen=True)
class Guard:
    """A row may not be deleted, or changed, while that would reach children by this path of foreign keys."""

    flag: str
    path: Sequence[Reference]
    judge: Judge  # of the children's table
    moving: Collection[Any]  # the keys of the children that are to go or to change anyway


class Writer:
    """Every method blocks. Each statement's rows are counted, since a policy or a trigger may pass over some."""

    def __init__(self, database: Database, target: Target, *, is_guarded: bool) -> None:
        self.database, self.target, self._is_guarded = database, target, is_guarded
        self.guards: Sequence[Guard] = ()
        self._draft: str | None = None

    def start(self, *, as_draft: bool) -> None:
        """Before the first row. A draft is a temporary table, for a database that cannot undo the making of one."""
        database, target = self.database, self.target
        if as_draft:
            self._draft = self._draft or f"streammerge_{os.urandom(4).hex()}"
            database.run(f"CREATE TEMPORARY TABLE {self._draft} {target.definition(database)}")
            # To prepare it shows that it is allowed, while the other tables can still be left as they were.
            making = f"CREATE TABLE {target.table} {target.definition(database)}".encode().hex()
            database.run(f"SET @making = CONVERT(x'{making}' USING utf8mb4)", "PREPARE making FROM @making")
            self.table = Table(self._draft, target.columns, uniques=[Unique("PRIMARY", target.primary_key)])
        else:
            target.make(database)
            self.table = database.describe(target.table)
            database.check_writable(self.table)
        described = (self.table.by_name.get(column.name, column) for column in target.columns)
        self.columns = [
            replace(column, kind=own.kind, floats=own.floats)
            for column, own in zip(described, target.columns, strict=True)
        ]
        by_name = {column.name: column for column in self.columns}
        self.judge = self._judge_for([by_name[name] for name in target.keys])

    def _judge_for(self, keys: Sequence[TableColumn]) -> Judge:
        return Judge(self.database, self.table, keys)

    def publish_draft(self) -> None:
        """One statement, which takes effect whole or not at all."""
        if self._draft:
            definition = self.target.definition(self.database)
            self.database.run(f"CREATE TABLE {self.target.table} {definition} SELECT * FROM {self._draft}")

    def count_rows(self) -> int:
        return int(self.database.run(f"SELECT COUNT(*) FROM {self.table.id}")[0][0])

    def refuse_to_clear_children(self, cleared: Collection[str]) -> None:
        """Of any but the tables that are `cleared` anyway."""
        database = self.database
        if self.table.is_view:
            raise not_replaceable(f"to empty {shown(database.name, 400)} would delete rows of other tables.")
        for reference in self.table.references:
            refers = " AND ".join(f"{database.quote(name)} IS NOT NULL" for name in reference.columns)
            query = f"SELECT 1 FROM {reference.child} WHERE {refers} LIMIT 1"
            if (
                reference.alters_child
                and reference.child not in cleared
                and (reference.hides_rows or database.run(query))
            ):
                raise not_replaceable(f"to empty {shown(database.name, 400)} would change rows of {reference.child}.")

    def clear(self) -> None:
        def delete() -> None:
            self.database.run(f"DELETE FROM {self.table.id}")
            if self.count_rows():
                raise self._passed_over("deleted")

        if error := self.database.attempt(delete):
            raise not_replaceable(f"it cannot be emptied. {error.problem}")

    def announce(self, *, has_changes: bool) -> None:
        """In a run that ends, when all its rows are known and none is written yet."""

    def write(self, rows: Rows) -> None:
        """In their order, as far as that matters to any one key."""
        if not self.target.keys:
            for start, stop in self._runs_of_one_form(rows):
                self.apply("new", rows.slice(start, stop))
            return None
        if self._has_repeats(rows):
            self.write(rows.slice(0, len(rows) // 2))
            return self.write(rows.slice(len(rows) // 2, len(rows)))
        for flag in IN_ORDER:
            if len(indices := np.flatnonzero(~texts_of(rows, FLAG).differ(flag))):
                self.apply(flag, rows.take(indices))
        return None

    def _runs_of_one_form(self, rows: Rows) -> Iterator[tuple[int, int]]:
        """Rows that leave other columns to their defaults need another statement."""
        if MARKS not in rows.fields():
            return iter([(0, len(rows))])
        marks = marks_of(rows, len(self.columns))
        return pairwise([0, *(np.flatnonzero((marks[1:] != marks[:-1]).any(axis=1)) + 1).tolist(), len(rows)])

    def apply(self, flag: str, rows: Rows) -> None:
        """Rows of different keys."""
        {"new": self._add, "changed": self._change, "deleted": self._remove}[flag](rows)

    def _has_repeats(self, rows: Rows) -> bool:
        """Whether two of these mean one row."""
        if len(csv_lines(keys := self.keys_of(rows)).numbered()[1]) < len(rows):
            return True
        found = self.judge.rows_of(keys) if len(rows) > 1 and any(key.loose for key in self.judge.keys) else {}
        return len(set(found.values())) < len(found)

    def keys_of(self, rows: Rows) -> list[Texts]:
        return [texts_of(rows, old_key(name)) for name in self.target.keys]

    def written_in(self, rows: Rows) -> Mask:
        """For each row and column, whether there is a value to write. A null is none to a sequence's column."""
        shape = len(rows), len(self.columns)
        is_given = (
            marks_of(rows, len(self.columns)) != ord(SAME) if MARKS in rows.fields() else np.ones(shape, np.bool_)
        )
        written: Mask = is_given & [not column.generated for column in self.columns]
        for at, column in enumerate(self.columns):
            if column.sequence:
                written[:, at] &= ~texts_of(rows, value_of(column.name)).is_null()
        return written

    def staged(self, rows: Rows, values: Mapping[TableColumn, Texts]) -> tuple[Stage, list[str]]:
        """A stage with the keys of these rows and then these values, and an expression for each of the latter."""
        keys = self.judge.keys
        stage = self.database.stage(self.table, [*keys, *values], [*self.keys_of(rows), *values.values()])
        return stage, [f"s.c{len(keys) + at}" for at in range(len(values))]

    def values_of(self, rows: Rows, written: Mask) -> dict[TableColumn, Texts]:
        """Of the columns that are written in any row. The others' are null."""
        return {
            column: texts_of(rows, value_of(column.name)).nulled(~written[:, at])
            for at, column in enumerate(self.columns)
            if written[:, at].any()
        }

    def own(self, column: TableColumn) -> str:
        return f"t.{self.database.quote(column.name)}"

    def joined(self, stage: Stage) -> str:
        return f"{stage.sql} JOIN {self.table.id} AS t ON {self.judge.matching}"

    # New rows

    def _add(self, rows: Rows) -> None:
        """A column that has no value gets its default."""
        written = self.written_in(rows)
        for some in _alike(~written):
            part = rows if len(some) == len(rows) else rows.take(some)
            values = self._checked(self.values_of(part, written[some]))
            self._counted("inserted", self._insert, values, len(part))
            for column, texts in values.items():
                self.database.advance(column, texts)
        if self.target.keys and not self.table.is_unique_by(self.target.keys):
            self._matched("new", rows)

    def _insert(self, values: Mapping[TableColumn, Texts], count: int) -> int:
        if not values:
            stage = self.database.stage(self.table, [TableColumn("", "text")], [Texts.repeat("", count)])
            return self.database.insert_from(self.table, {}, stage.sql, stage)
        return self.database.insert(self.table, list(values), [texts.slice(0, count) for texts in values.values()])

    # Changed rows

    def _change(self, rows: Rows) -> None:
        """The database says which of the values differ, unless the diff could."""
        written = self.written_in(rows) & [column.name not in self.target.keys for column in self.columns]
        is_odd = [bool(column.returns) for column in self.columns]
        is_unsure = written & ((marks_of(rows, len(self.columns)) == ord(NOT_COMPARED)) | is_odd)
        unsure = self._checked(self.values_of(rows, is_unsure))
        places = np.flatnonzero(is_unsure.any(axis=0))
        written[:, places] &= self._matched("changed", rows, unsure) | ~is_unsure[:, places]
        for guard in (each for each in self.guards if each.flag == "changed"):
            moves = written[:, [column.name in guard.path[0].parent_columns for column in self.columns]].any(axis=1)
            if moves.any():
                self._refuse_children(guard, rows.take(np.flatnonzero(moves)))
        changed = np.flatnonzero(written.any(axis=1))
        for some in _alike(written[changed][:, [column.watched or column.stamps for column in self.columns]]):
            self._update(rows.take(changed[some]), written[changed[some]])

    def _update(self, rows: Rows, written: Mask) -> None:
        def update(values: Mapping[TableColumn, Texts], count: int) -> int:
            stage, news = self.staged_changes(rows.slice(0, count), values, written)
            return self.database.update(self.table, stage, self.judge.matching, news)

        self._counted("updated", update, values := self.values_of(rows, written), len(rows))
        for column, texts in values.items():
            self.database.advance(column, texts)

    def staged_changes(
        self, rows: Rows, values: Mapping[TableColumn, Texts], written: Mask, more: Mapping[TableColumn, Texts] = {}
    ) -> tuple[Stage, dict[str, str]]:
        """With an expression for each column's value after the change, which in some rows may be the one before.

        `more` are values that every row gets.
        """
        written = np.hstack([written[:, written.any(axis=0)], np.ones((len(written), len(more)), np.bool_)])
        values = {**values, **more}
        marks = Texts.between((written + np.uint8(ord("0"))).ravel(), np.arange(len(rows) + 1) * len(values))
        own = {column: texts.slice(0, len(rows)) for column, texts in values.items()}
        stage, (*staged, mark) = self.staged(rows, own | {TableColumn("", "text", size=len(values)): marks})
        news = {}
        for at, (column, new) in enumerate(zip(values, staged, strict=True)):
            either = f"CASE WHEN SUBSTR({mark}, {at + 1}, 1) = '1' THEN {new} ELSE {self.own(column)} END"
            news[column.name] = new if written[:, at].all() else either
        return stage, news

    # Deleted rows

    def _remove(self, rows: Rows) -> None:
        def delete(_: object, count: int) -> int:
            stage, _ = self.staged(rows.slice(0, count), {})
            deleted = self.database.delete(self.table, stage, self.judge.pairs)
            is_left = deleted < count and self.database.fetch(
                f"SELECT 1 FROM {self.joined(stage)} LIMIT 1", stage.bound
            )
            return deleted if is_left else count  # one of them may have gone with its parent

        self._matched("deleted", rows)
        for guard in (each for each in self.guards if each.flag == "deleted"):
            self._refuse_children(guard, rows)
        self._counted("deleted", delete, {}, len(rows))

    def _refuse_children(self, guard: Guard, rows: Rows) -> None:
        """Those that are deleted along with these rows go in any case."""
        database, (stage, _) = self.database, self.staged(rows, {})
        going: Collection[Any] = guard.moving
        if guard.flag == "deleted" and guard.judge is self.judge:
            going = set(database.fetch(f"SELECT {self.judge.keys_in('t')} FROM {self.joined(stage)}", stage.bound))
        aliases = ["t", *(f"r{at}" for at in range(len(guard.path)))]
        joins = " ".join(
            each.joining(aliases[at], aliases[at + 1], database.quote) for at, each in enumerate(guard.path)
        )
        query = f"SELECT DISTINCT {guard.judge.keys_in(aliases[-1])} FROM {self.joined(stage)} {joins}"
        if any(key not in going for key in database.fetch(f"{query} LIMIT {len(going) + 1}", stage.bound)):
            name = shown(guard.path[-1].name, 200)
            raise Refused(
                f"the record is {guard.flag}, but rows that stay still refer to it by {name}.",
                "Change or delete those too, or keep this one as it is.",
            )

    # For all three

    def _checked(self, values: dict[TableColumn, Texts]) -> dict[TableColumn, Texts]:
        for column, texts in values.items():
            if column.returns and len(
                lost := texts.filter(self.judge.stored(column, texts).is_null() & ~texts.is_null())
            ):
                raise Refused(
                    f"{shown(column.name)} {shown(lost.to_strings()[0])} does not fit its column exactly, "
                    f"which is {column.declared}.",
                    "Correct the value, spell it as the database would, or change the column's type.",
                )
        return values

    def _counted(
        self, done: str, statement: Callable[[Any, int], int], values: Collection[TableColumn], count: int
    ) -> None:
        """`statement` is given the values, and how many of the rows to take."""
        try:
            affected = statement(values, count)
        except Refused as error:
            usual = (each for each in self.columns if not (each.generated or each.name in self.target.keys))
            usual = (each for each in usual if self.target.keys or not each.has_default)
            is_usual = not values or all(column in values for column in usual)  # else the record chose its columns
            if count == 1 and is_usual:
                error.without_rows = partial(statement, values, 0)
            raise
        if affected < count:
            raise self._passed_over(done)

    def _passed_over(self, done: str) -> Refused:
        problem = f"{shown(self.database.name, 400)} has passed over a row that was to be {done}."
        return Refused(problem, "Look for a trigger, a rule or a policy on rows that does so.")

    def _matched(self, flag: str, rows: Rows, compared: Mapping[TableColumn, Texts] = {}) -> Mask:
        """Each key must find just one row. Gives which of the `compared` values differ from that row's."""
        database, (stage, staged) = self.database, self.staged(rows, compared)
        if self._is_guarded and flag != "new":
            database.refuse_changed_rows(self.joined(stage))
        differences = (
            database.differs(column, self.own(column), new) for column, new in zip(compared, staged, strict=True)
        )
        found = database.fetch(f"SELECT {', '.join(['s.n', *differences])} FROM {self.joined(stage)}", stage.bound)
        answers = np.array(found, np.int64).reshape(len(found), 1 + len(compared))
        if not len(found) == len(rows) == len(np.unique(answers[:, 0])):
            raise self._unmatched(flag, rows, len(found))
        differ: Mask = answers[answers[:, 0].argsort(), 1:] != 0
        return differ

    def _unmatched(self, flag: str, rows: Rows, found: int) -> Refused:
        """The words are for one record, which is all that is left when they are shown."""
        keys = zip(self.target.keys, self.keys_of(rows), strict=True)
        key = ", ".join(f"{shown(name)} {shown(texts.to_strings()[0])}" for name, texts in keys)
        has = "no row" if not found else "a row already" if flag == "new" else "several rows"
        remedy = "Make the diff anew from the table, and check that the key is unique there."
        return Refused(f"the record is {flag}, but {shown(self.database.name, 400)} has {has} with {key}.", remedy)


def not_replaceable(problem: str) -> DataError:
    return DataError(problem, say("Use {--write:sync}, which changes only the rows that differ."))


def _alike(patterns: Mask) -> Iterator[Ints]:
    """The indices of the rows that have each pattern. Those of all false come first."""
    if not (patterns.size and patterns.any()):
        return iter([np.arange(len(patterns))] if len(patterns) else [])
    numbers = np.unique(np.packbits(patterns, axis=1), axis=0, return_inverse=True)[1].ravel()
    order = numbers.argsort(kind="stable")
    return iter(np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1))
