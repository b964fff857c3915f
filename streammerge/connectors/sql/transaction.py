"""The one connection and transaction that all of a run's outputs to a database share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from streammerge.connectors.network.retry import OutageLog, delays
from streammerge.connectors.sql.database import Database, Unavailable
from streammerge.runtime.environment import Environment
from streammerge.runtime.threads import in_thread

T = TypeVar("T")


class Transaction:
    """The methods that are not async block, and are for use within `call`."""

    def __init__(self, database: Database, *, is_live: bool) -> None:
        self.database = database
        self.is_guarded = False
        self.retries = False  # each output can then `redo` what it has written since the last commit
        self.redos: list[Callable[[], None]] = []
        self.endings: list[Callable[[], Awaitable[None]] | None] = []  # of each output that has ended
        self.drafts: set[str] = set()  # the tables that are made only after the commit
        self.is_open = False
        self._is_live, self._is_lost, self._is_rehearsed = is_live, False, False
        self._turn, self._outage = asyncio.Lock(), OutageLog(database.name)

    @staticmethod
    def of(env: Environment, database: Database, *, is_live: bool) -> "Transaction":
        by_url = env.shared(dict[object, Transaction])
        if database.url not in by_url:
            by_url[database.url] = Transaction(database, is_live=is_live)
        return by_url[database.url]

    @staticmethod
    def are_several(env: Environment) -> bool:
        return len(env.shared(dict[object, Transaction])) > 1

    async def call(self, name: str, work: Callable[[], T]) -> T:
        """Do some work in a thread for the output of this name. It is done again if the connection is lost."""

        def attempt() -> T:
            self.database.name = name
            if self.database.raw is None or self._is_lost:
                self.database.connect(writes=True)
                self.is_open = False
                for redo in self.redos if self._is_lost else ():
                    redo()
                self._is_lost = False
            return work()

        async with self._turn:
            for delay in delays():
                try:
                    result = await in_thread(attempt, self.database.interrupt)
                    break
                except Unavailable as error:
                    if not self.retries:
                        raise
                    self._is_lost = True
                    self._outage.failed(error.problem.rstrip("."))
                    await asyncio.sleep(delay)
            self._outage.recovered()
            return result

    def begin(self) -> None:
        if not self.is_open:
            self.database.begin(guarded=self.is_guarded)
            self.is_open = True
            if self._is_live:
                self.database.check_at_once()

    def rehearse(self) -> None:
        """Once, before the only commit of a run that ends."""
        if not self._is_rehearsed:
            self.database.rehearse_commit()
            self._is_rehearsed = True

    def commit(self) -> None:
        if self.is_open:
            self.database.run("COMMIT")
            self.is_open = False

    async def close(self) -> None:
        async with self._turn:
            await in_thread(self.database.close)
