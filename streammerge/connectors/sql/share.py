"""One output's share in a transaction, and how that comes to be committed exactly once.

A live job writes its rows as they come, and commits after each checkpoint. The checkpoint has those rows, and the
number of that commit. The ledger counts the commits in the same transaction, so it shows whether they must be redone.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, Refused
from streammerge.connectors.sql.ledger import Ledger
from streammerge.connectors.sql.target import Target, rows_of
from streammerge.connectors.sql.transaction import Transaction
from streammerge.connectors.sql.writer import Writer
from streammerge.errors import ResourceError, UsageError, shown
from streammerge.kernel.texts import Texts
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column


class Share:
    """Every method blocks, and is for use within `Transaction.call`."""

    def __init__(self, transaction: Transaction, table: str, another: Callable[[], Database], *, is_live: bool) -> None:
        self.writer: Writer | None = None
        self.commits = 0
        self.sent: list[Rows] | None = None  # in the open transaction; None if it has no part in that
        self.is_done = False  # an earlier run of a job that ends has committed all of it
        self._transaction, self._table, self._another, self._is_live = transaction, table, another, is_live
        self._database = transaction.database
        self._ledger: Ledger | None = None

    def recover(self, saved: Mapping[str, Any] | None) -> None:
        """For a job with state: finish the commit of the last checkpoint."""
        self._ledger = Ledger(self._database, saved["id"] if saved else None)
        self._transaction.redos.append(self._redo)
        if not saved:
            return
        self.commits = saved["commits"]
        if target := saved.get("target"):
            target = Target(**target | {"columns": [TableColumn(**column) for column in target["columns"]]})
            self.writer, self.commits = Writer(self._database, target), self.commits - 1
            self.sent = [rows_of({name: Texts.of(texts) for name, texts in each.items()}) for each in saved["rows"]]
            self._redo()
        else:
            self._transaction.begin()
            self.is_done = self._ledger.commits(*[self.commits] if self._is_live else [0, 1]) > self.commits
        self._transaction.commit()
        self.commits, self.writer, self.sent = saved["commits"], None, None

    def aim_at(self, target: Target) -> None:
        self.writer = Writer(self._database, replace(target, clears=target.clears and not self.commits))
        self.writer.is_guarded = self._transaction.is_guarded

    def join(self) -> None:
        """Take part in the transaction."""
        if self.sent is None:
            self._start(self.commits)
            self.sent = []

    def send(self, batch: Batch, is_hopeless: Callable[[list[BadRecord]], bool]) -> dict[int, BadRecord]:
        """Gives the records that are refused, by index. It stops if those so far will end the run."""
        self.join()
        assert self.writer and self.sent is not None
        refused: dict[int, BadRecord] = {}
        for index, bad in self.writer.write_or_refuse(batch):
            refused[index] = bad
            if len(refused).bit_count() == 1 and is_hopeless(list(refused.values())):
                break
        if self._is_live and len(refused) < len(batch):
            self.sent.append(batch.without(list(refused)).rows)
        return refused

    def state(self) -> dict[str, Any] | None:
        """For a checkpoint that a commit is about to follow."""
        if not self._ledger:
            return None
        state = {"id": self._ledger.id, "commits": self.commits}
        if not (self._is_live and self.writer and self.sent is not None):
            return state
        rows = [{name: each.convert(name, Column.raw).to_strings() for name in each.fields()} for each in self.sent]
        return state | {"commits": self.commits + 1, "target": asdict(self.writer.target), "rows": rows}

    @property
    def is_published(self) -> bool:
        """Another output's commit is this one's too, unless it has a draft."""
        if self.sent is None or not self.writer:
            return self.is_done or self.commits > 0
        return not self._transaction.is_open and self.writer.target.table not in self._transaction.drafts

    def commit(self) -> None:
        assert self.writer
        self._transaction.commit()
        self.writer.publish_draft()
        self.writer.target = replace(self.writer.target, is_new=False, clears=False)
        self.sent, self.commits = None, self.commits + 1

    def _start(self, *possible: int) -> bool:
        """False if the ledger shows that this transaction has been committed already."""
        writer, database = self.writer, self._database
        assert writer
        as_draft = writer.target.is_new and not database.can_undo_create
        if as_draft and (self._ledger or self._is_live):  # its rows must be committed with the ledger, or many times
            with closing(self._another()) as other:
                other.connect(writes=True)
                if not other.locate(self._table)[1]:
                    Writer(other, writer.target).start(as_draft=False)
            writer.target, as_draft = replace(writer.target, is_new=False), False
        if as_draft:
            if writer.target.table in self._transaction.drafts:
                raise UsageError(f"two outputs would make {shown(database.name, 400)}.", "Give each its own table.")
            self._transaction.drafts.add(writer.target.table)
        self._transaction.begin()
        if self._ledger:
            if self._ledger.commits(*possible) > self.commits:
                return False
            self._ledger.count_one()
        if not writer.target.is_new:
            database.check_writable(writer.target.table, writer.target.columns)
        writer.start(as_draft=as_draft)
        return True

    def _redo(self) -> None:
        """After a crash or a lost connection."""
        if self.writer and self.sent is not None and self._start(self.commits, self.commits + 1):
            try:
                for rows in self.sent:
                    self.writer.write(rows)
            except Refused as error:
                problem = f"a row that was taken before the interruption is not taken now. {error.problem}"
                raise ResourceError(problem, "Undo what has been changed in the table meanwhile.") from None
