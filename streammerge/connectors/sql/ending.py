"""The writes of a run that ends, to all the tables of one database.

They are first tried table by table, which suits nearly all. From the first refusal on they are put in an order row by
row, and what is refused then is tried again for as long as that gets any more in.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from streammerge.connectors.sql.children import guards_of, is_stated
from streammerge.connectors.sql.failures import Refused
from streammerge.connectors.sql.held import CHANGED, DELETED, LEFT_OUT, NEW, Held
from streammerge.connectors.sql.ordering import ordering_of
from streammerge.connectors.sql.target import bad_row
from streammerge.connectors.sql.transaction import Transaction, Write
from streammerge.connectors.sql.writer import IN_ORDER, not_replaceable
from streammerge.errors import Error, listed
from streammerge.kernel.binding import Ints, NDArray
from streammerge.records.origin import BadRecord
from streammerge.structs import dataclass

_PATIENCE = 1000  # refused rows, past which it stops if those would end the run
_UNTIE = (
    "No order of the changes meets it. In PostgreSQL, make it DEFERRABLE, and a foreign key of SQLite DEFERRABLE "
    "INITIALLY DEFERRED. Otherwise make the change in two runs, by way of a spare value or a null."
)
Verdict = Callable[[Held, list[BadRecord]], Error | None]  # the error, if these cannot all be rejected


class Ending:
    """All but `write` block, and are for use within the transaction's `call`."""

    def __init__(self, transaction: Transaction, tables: Sequence[Held], verdict: Verdict) -> None:
        """Each of the `tables` has been closed, and has joined the transaction."""
        self._transaction, self._verdict, self._tables = transaction, verdict, _parents_first(tables)
        self._refused: dict[int, tuple[str, str]] = {}  # by change, the problem and the remedy
        self._cycles: dict[int, list[str]] = {}  # by change, the constraints that tie it to others
        self.left: list[Ints] = []  # the changes that could not be made table by table
        ids = {held.writer.table.id for held in tables}
        parents = [held for held in self._tables if any(each.child in ids for each in held.writer.table.references)]
        last = _only_added_to(self._tables)
        self._turns = [
            *((held, DELETED) for held in self._tables if held not in parents),
            *(
                (held, flag)
                for held in self._tables
                if held not in last
                for flag in ((NEW, CHANGED) if held in parents else (CHANGED, NEW))
            ),
            *((held, DELETED) for held in reversed(parents)),
            *((held, NEW) for held in last),  # which no deletion must cascade to
        ]
        self._first_of_last = len(self._turns) - len(last)
        self._turn_of = np.full(
            sum(len(held.flags) for held in tables), len(self._turns), np.min_scalar_type(len(self._turns))
        )
        for turn, (held, flag) in enumerate(self._turns):
            self._turn_of[held.first : held.first + len(held.flags)][held.flags == flag] = turn
        self._at_once = min(held.at_once for held in tables if len(held.flags)) if len(self._turn_of) else 1

    async def write(self, name: str) -> Iterator[tuple[Held, BadRecord]]:
        """Gives the records that are refused."""
        transaction = self._transaction
        transaction.rejoins.append(self._begin)
        await transaction.call(name, self._begin)
        await self._write_all(name)
        if await transaction.call(name, lambda: transaction.database.attempt(transaction.database.check)):
            await transaction.call(name, self._begin_strictly)
            await self._write_all(name)
        return self._all_bad()

    def _begin(self) -> None:
        cleared = [held.writer for held in reversed(self._tables) if held.writer.target.clears]
        for writer in cleared:
            writer.refuse_to_clear_children([each.table.id for each in cleared])
            writer.clear()
        ids = {held.writer.table.id: held for held in self._tables}
        for held in self._tables:
            held.writer.guards = list(guards_of(held, ids))
            held.writer.announce(has_changes=held.count(LEFT_OUT) < len(held.flags))
        self._transaction.database.run("SAVEPOINT streammerge_ending")

    def _begin_strictly(self) -> None:
        """A constraint that waits for the commit is broken. To find by which records, each write is now held to it."""
        transaction, database = self._transaction, self._transaction.database
        database.run("ROLLBACK TO SAVEPOINT streammerge_ending")
        transaction.sent.clear()
        transaction.is_strict = True
        if error := database.attempt(database.check):
            raise not_replaceable(error.problem)

    async def _write_all(self, name: str) -> None:
        transaction, self._refused, self._cycles = self._transaction, {}, {}
        if transaction.is_strict:
            self.left = [np.flatnonzero(self._turn_of < len(self._turns))]
        else:
            transaction.waiting += self._by_table()
            await transaction.call(name, transaction.flush)
        left = np.sort(np.concatenate([np.zeros(0, np.int64), *self.left]))
        are_last = self._turn_of[left] >= self._first_of_last
        for changes in filter(len, (left[~are_last], left[are_last])):
            await self._write_in_order(name, changes)

    async def _write_in_order(self, name: str, changes: Ints) -> None:
        await self._send(name, *await self._transaction.call(name, partial(self._ordered, changes)))
        count = -1
        while 0 < len(self._refused) != count:  # each time backwards, which undoes a chain of any length at once
            count, again, self._refused = len(self._refused), np.array(list(self._refused)[::-1]), {}
            await self._send(name, again, again, [])

    def _by_table(self) -> Iterator[Write]:
        for held, flag in self._turns:
            for start in range(0, len(held.flags), held.at_once):
                if ((flags := held.flags[start : start + held.at_once]) == flag).any():
                    yield _Stretch(self, self._transaction.waiting, held.first + start, flags, flag)

    async def _send(self, name: str, changes: Ints, knots: Ints, cuts: Sequence[int]) -> None:
        """In this order, and never across a cut in one write."""
        evenly = np.arange(0, len(changes), self._at_once)
        is_apart = knots[evenly] != knots[evenly - 1]
        bounds = sorted({0, *evenly[is_apart].tolist(), *cuts, len(changes)})
        self._transaction.waiting += (_Changes(self, changes[a:b], knots[a:b]) for a, b in pairwise(bounds))
        await self._transaction.call(name, self._transaction.flush)

    def _ordered(self, changes: Ints) -> tuple[Ints, Ints, Sequence[int]]:
        """These changes, their knots, and where a level begins that needs statements of its own."""
        found = ordering_of(self._tables, changes, defers=not self._transaction.is_strict)
        tied = np.flatnonzero(np.isin(found.knots, list(found.cycles)))
        self._cycles |= {int(changes[at]): found.cycles[found.knots[at]] for at in tied}
        order = np.lexsort((found.knots, found.levels))
        changes, turns = changes[order], self._turn_of[changes[order]]
        starts = np.flatnonzero(np.diff(found.levels[order], prepend=-1))
        lowest, highest = np.minimum.reduceat(turns, starts), np.maximum.reduceat(turns, starts)
        # One INSERT keeps the order of its rows.
        only_inserts = (lowest == highest) & np.array([flag == NEW for _, flag in self._turns])[lowest]
        goes_on = only_inserts[1:] & only_inserts[:-1] & (lowest[1:] == lowest[:-1])
        return changes, found.knots[order], starts[1:][~goes_on].tolist()

    def run(self, changes: Ints) -> None:
        turns = self._turn_of[changes]
        for turn in np.unique(turns).tolist():
            held, flag = self._turns[turn]
            self._transaction.database.name = held.share.name
            held.writer.apply(IN_ORDER[flag], held.take(changes[turns == turn] - held.first).rows)

    def refuse(self, changes: Ints, error: Refused) -> None:
        self._refused[int(changes[0])] = error.problem, error.remedy
        if len(self._refused) > _PATIENCE and len(self._refused).bit_count() == 1:
            bad = list(self._all_bad())
            for held in self._tables:
                if failure := self._verdict(held, [record for own, record in bad if own is held]):
                    raise failure

    def _all_bad(self) -> Iterator[tuple[Held, BadRecord]]:
        """Those in a cycle are first, since others may only be waiting for them."""
        return map(self._bad, sorted(self._refused, key=lambda change: (change not in self._cycles, change)))

    def _bad(self, change: int) -> tuple[Held, BadRecord]:
        held, (problem, remedy) = self._turns[self._turn_of[change]][0], self._refused[change]
        if names := self._cycles.get(change):
            problem, remedy = f"{problem} It is in a cycle of changes under {listed(names)}.", _UNTIE
        return held, bad_row(held.writer.target, held.take(np.array([change - held.first])), problem, remedy)


@dataclass(frozen=True, eq=False)
class _Stretch:
    """The changes of one flag among some neighbouring rows. It does not list them, which would take memory for each."""

    ending: Ending
    waiting: deque[Write]
    first: int
    flags: NDArray[np.uint8]
    flag: int

    @property
    def changes(self) -> Ints:
        return self.first + np.flatnonzero(self.flags == self.flag)

    def run(self) -> None:
        self.ending.run(self.changes)

    def halves(self) -> Sequence[Write]:
        return []

    def refuse(self, error: Refused) -> None:
        """It and all that follow are left to be ordered row by row."""
        self.ending.left = [each.changes for each in (self, *self.waiting) if isinstance(each, _Stretch)]
        self.waiting.clear()


@dataclass(frozen=True, eq=False)
class _Changes:
    ending: Ending
    changes: Ints
    knots: Ints

    def run(self) -> None:
        self.ending.run(self.changes)

    def halves(self) -> Sequence[Write]:
        """Those of one knot stay together for as long as they can."""
        if len(self.changes) == 1:
            return []
        cuts, middle = np.flatnonzero(np.diff(self.knots)) + 1, len(self.changes) // 2
        cut = cuts[np.abs(cuts - middle).argmin()] if len(cuts) else middle
        return [_Changes(self.ending, self.changes[part], self.knots[part]) for part in (slice(cut), slice(cut, None))]

    def refuse(self, error: Refused) -> None:
        self.ending.refuse(self.changes, error)


def _only_added_to(tables: Sequence[Held]) -> list[Held]:
    """Of tables that are parents first: those that only get more rows, as do all their children among them."""
    others = {held.writer.table.id for held in tables if is_stated(held)}
    for held in reversed(tables):
        if any(each.child in others for each in held.writer.table.references):
            others.add(held.writer.table.id)
    return [held for held in tables if held.writer.table.id not in others]


def _parents_first(tables: Sequence[Held]) -> list[Held]:
    """Otherwise, and if they refer to each other, in the order of the outputs."""

    def parents_of(child: Held) -> list[Held]:
        id = child.writer.table.id
        others = (held for held in tables if held.writer.table.id != id)
        return [held for held in others if any(each.child == id for each in held.writer.table.references)]

    try:
        return list(TopologicalSorter({held: parents_of(held) for held in tables}).static_order())
    except CycleError:
        return list(tables)
