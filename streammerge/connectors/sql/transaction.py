"""The one connection and transaction that all of a run's outputs to a database share."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from streammerge.connectors.network.retry import OutageLog, delays
from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.failures import Refused, Unavailable
from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.runtime.environment import Environment
from streammerge.runtime.threads import in_thread

T = TypeVar("T")


class Write(Protocol):
    """Some rows to write, which the database takes all together or not at all."""

    def run(self) -> None: ...

    def halves(self) -> Sequence["Write"]:
        """None if it cannot be divided."""

    def refuse(self, error: Refused) -> None:
        """It cannot be divided, and its rows are at fault."""


class _Undone(Exception):
    """A refusal has taken the whole transaction with it."""


class Transaction:
    """The methods that are not async block, and are for use within `call`.

    It keeps what it has written until the commit, so that all of that can be done again if the transaction is lost.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.is_guarded = self.is_open = False
        self.retries = False  # it waits out the server's troubles
        self.is_strict = False  # each write is held to the constraints that are put off until the commit
        self.rejoins: list[Callable[[], None]] = []  # each output's start, for after the transaction has been lost
        self.drafts: set[str] = set()  # the tables that are made only after the commit
        self.waiting, self.sent = deque[Write](), list[Write]()
        self._is_lost = self._is_rehearsed = False
        self._turn, self._outage = asyncio.Lock(), OutageLog(database.name)

    @staticmethod
    def of(env: Environment, database: Database) -> "Transaction":
        return env.shared(dict[object, Transaction]).setdefault(database.url, Transaction(database))

    @staticmethod
    def are_several(env: Environment) -> bool:
        return len(env.shared(dict[object, Transaction])) > 1

    async def call(self, name: str, work: Callable[[], T]) -> T:
        """Do some work in a thread for the output of this name. It is begun again if the transaction is lost."""

        def attempt() -> T:
            if self.database.raw is None or self._is_lost:
                self.database.connect(writes=True)
                self.is_open = False
                self.waiting.extendleft(reversed(self.sent))
                self.sent.clear()
                for rejoin in self.rejoins if self._is_lost else ():
                    rejoin()
                self._is_lost = False
                self.flush()
            self.database.name = name
            return work()

        async with self._turn:
            waits = delays()
            while True:
                try:
                    result = await in_thread(attempt, self.database.interrupt)
                    break
                except _Undone:
                    self._is_lost = True
                except Unavailable as error:
                    if not self.retries:
                        raise
                    self._is_lost = True
                    self._outage.failed(error.problem.rstrip("."))
                    await asyncio.sleep(next(waits))
            self._outage.recovered()
            return result

    def flush(self) -> None:
        """Make the writes that are waiting, in order. A row that is refused is found by halving."""
        waiting = self.waiting
        while waiting:
            write = waiting[0]
            try:
                error = self.database.attempt(lambda: self._run(write))  # noqa: B023
            except Unavailable:  # it may have taken too long
                waiting.extendleft(reversed(waiting.popleft().halves() or [write]))
                raise
            waiting.popleft()
            if not error:
                self.sent.append(write)
            elif halves := write.halves():
                waiting.extendleft(reversed(halves))
            else:
                self._blame(write, error)
            if error and error.ends_transaction:
                raise _Undone

    def _run(self, write: Write) -> None:
        write.run()
        if self.is_strict:
            self.database.check()

    def _blame(self, write: Write, error: Refused) -> None:
        """A statement that fails even on no rows is not the fault of any."""
        if error.without_rows and not error.ends_transaction and (other := self.database.attempt(error.without_rows)):
            raise UsageError(other.problem, say("Check the table, or leave a field out with {--drop}."))
        write.refuse(error)

    def begin(self) -> None:
        if not self.is_open:
            self.database.begin(guarded=self.is_guarded)
            self.is_open = True

    def rehearse(self) -> None:
        """Once, before the only commit of a run that ends."""
        if not self._is_rehearsed:
            self.database.rehearse_commit()
            self._is_rehearsed = True

    def commit(self) -> None:
        if self.is_open:
            self.database.commit()
            self.is_open = False
            self.sent.clear()

    def forget(self, is_done: Callable[[Write], bool]) -> None:
        """These prove to have been committed."""
        kept = [write for write in self.waiting if not is_done(write)]
        self.waiting.clear()
        self.waiting.extend(kept)

    async def close(self) -> None:
        async with self._turn:
            await in_thread(self.database.close)
