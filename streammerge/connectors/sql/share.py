"""One output's share in a transaction, and how that comes to be committed exactly once.

A live job writes its rows as they come, and commits after each checkpoint. The checkpoint has those rows, and the
number of that commit. The ledger counts the commits in the same transaction, so it shows whether they must be redone.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.failures import Refused
from streammerge.connectors.sql.ledger import Ledger
from streammerge.connectors.sql.target import Target, rows_of, texts_of
from streammerge.connectors.sql.transaction import Transaction, Write
from streammerge.connectors.sql.writer import Writer
from streammerge.errors import ResourceError, UsageError, shown
from streammerge.kernel.texts import Texts
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.rows import Rows
from streammerge.structs import dataclass


class Share:
    """Every method blocks, and is for use within `Transaction.call`."""

    def __init__(self, transaction: Transaction, table: str, another: Callable[[], Database], *, is_live: bool) -> None:
        self.writer: Writer | None = None
        self.name = another().name
        self.commits = 0
        self.has_joined = False  # the transaction that is open
        self.is_done = False  # an earlier run of a job that ends has committed all of it
        self.refused: list[BadRecord] = []  # of a live job, until its sink takes them
        self._transaction, self._table, self._another, self._is_live = transaction, table, another, is_live
        self._database = transaction.database
        self._ledger: Ledger | None = None
        transaction.rejoins.append(self._rejoin)

    def open_ledger(self, saved: Mapping[str, Any] | None) -> None:
        """For a job with state, outside any transaction."""
        ledger = Ledger(self._database, self._table, saved["id"] if saved else None)
        self._transaction.begin()
        if not saved:
            ledger.add_row()
        elif not saved.get("target"):
            self.is_done = ledger.commits(*[saved["commits"]] if self._is_live else [0, 1]) > saved["commits"]
        self._transaction.commit()
        self._ledger, self.commits = ledger, saved["commits"] if saved else 0

    def recover(self, saved: Mapping[str, Any]) -> list[tuple[int, Write]]:
        """The writes of the last checkpoint, each with its turn, unless the commit after that has taken effect."""
        self.writer = Writer(self._database, Target.restored(saved["target"]), is_guarded=False)
        self.commits = saved["commits"] - 1
        self.prepare()
        is_undone, self.has_joined = self._start(self.commits, self.commits + 1), True
        rows = [rows_of({name: Texts.of(texts) for name, texts in each.items()}) for each in saved["rows"]]
        turns = saved.get("turns", range(len(rows)))
        return [(turn, _Rows(self, each, None)) for turn, each in zip(turns, rows, strict=True) if is_undone]

    def aim_at(self, writer: Writer) -> None:
        self.writer = writer
        writer.target = replace(writer.target, clears=writer.target.clears and not self.commits)

    def prepare(self) -> None:
        """Make the changes of definition that the database would commit by themselves, before it takes part."""
        assert self.writer
        target = self.writer.target
        is_draft = target.is_new and not (self._ledger or self._is_live)  # else its rows are committed with others
        if self._database.can_undo_create or is_draft or not (target.is_new or target.added):
            return
        with closing(self._another()) as other:
            other.connect(writes=True)
            replace(target, is_new=not other.locate(self._table)[1]).make(other)
        self.writer.target = replace(target, is_new=False, added=())

    def join(self) -> None:
        """Take part in the transaction."""
        if not self.has_joined:
            self.prepare()
            self._start(self.commits)
            self.has_joined = True

    def to_write(self, rows: Rows, records: Batch) -> Write:
        return _Rows(self, rows, records)

    @property
    def sent(self) -> dict[int, Rows]:
        """Of a live job, by their turn in the open transaction."""
        writes = enumerate(list(self._transaction.sent))
        return {turn: each.rows for turn, each in writes if isinstance(each, _Rows) and each.share is self}

    def state(self) -> dict[str, Any] | None:
        """For a checkpoint that a commit is about to follow."""
        if not self._ledger:
            return None
        state = {"id": self._ledger.id, "commits": self.commits}
        if not (self._is_live and self.writer and self.has_joined):
            return state
        sent = self.sent
        rows = [{name: texts_of(each, name).to_strings() for name in each.fields()} for each in sent.values()]
        return state | {
            "commits": self.commits + 1,
            "target": asdict(self.writer.target),
            "rows": rows,
            "turns": [*sent],
        }

    @property
    def is_published(self) -> bool:
        """Another output's commit is this one's too, unless it has a draft."""
        if not (self.has_joined and self.writer):
            return self.is_done or self.commits > 0
        return not self._transaction.is_open and self.writer.target.table not in self._transaction.drafts

    def commit(self) -> None:
        assert self.writer
        self._transaction.commit()
        self.writer.publish_draft()
        self.writer.target = replace(self.writer.target, is_new=False, clears=False, added=())
        self.has_joined, self.commits = False, self.commits + 1

    def _start(self, *possible: int) -> bool:
        """False if the ledger shows that this transaction has been committed already."""
        writer, database = self.writer, self._database
        assert writer
        database.name = self.name
        if as_draft := writer.target.is_new and not database.can_undo_create:
            if writer.target.table in self._transaction.drafts and not self.has_joined:
                raise UsageError(f"two outputs would make {shown(database.name, 400)}.", "Give each its own table.")
            self._transaction.drafts.add(writer.target.table)
        self._transaction.begin()
        if self._ledger:
            if self._ledger.commits(*possible) > self.commits:
                return False
            self._ledger.count_one()
        writer.start(as_draft=as_draft)
        if self._is_live and writer.target.clears:
            writer.refuse_to_clear_children([writer.table.id])
            writer.clear()
        return True

    def _rejoin(self) -> None:
        if self.has_joined and not self._start(self.commits, self.commits + 1):
            self._transaction.forget(lambda write: isinstance(write, _Rows) and write.share is self)


@dataclass(frozen=True, eq=False)
class _Rows:
    """A live job's write."""

    share: Share
    rows: Rows
    records: Batch | None  # that they are made from; None if they come from a checkpoint

    def run(self) -> None:
        assert self.share.writer
        self.share.writer.database.name = self.share.name
        self.share.writer.write(self.rows)

    def halves(self) -> Sequence[Write]:
        half, records = len(self.rows) // 2, self.records
        spans = [(0, half), (half, len(self.rows))] if half else []
        return [_Rows(self.share, self.rows.slice(*span), records and records.slice(*span)) for span in spans]

    def refuse(self, error: Refused) -> None:
        if not self.records:
            problem = f"a row that was taken before the interruption is not taken now. {error.problem}"
            raise ResourceError(problem, "Undo what has been changed in the table meanwhile.")
        self.share.refused.append(self.records.bad(0, error.problem, error.remedy, kind="unwritable"))
