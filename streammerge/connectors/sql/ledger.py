"""Our own tables in a user's database. In one, a job with state counts its commits, to know after a crash whether
the last took effect.
"""

import os
import re
from contextlib import suppress

from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.failures import Denied
from streammerge.errors import ResourceError, UsageError, shown

_CHECKPOINTS, _DEFINITION = "streammerge_checkpoints", "id char(32) PRIMARY KEY, commits bigint NOT NULL"


def own_table(database: Database, name: str, definition: str, beside: str, holding: str | None = None) -> str:
    """The name in SQL of the first that the login can read, and that has the id which it must be `holding`.

    Failing that, it is made where the login may: in the schema of the user's table, or else in the usual one.
    This is for use outside a transaction.
    """
    places, denial = database.own_tables(name, beside), None
    for table in places:
        with suppress(Denied, UsageError):
            if database.run(f"SELECT id FROM {table} WHERE id = '{holding}'") or not holding:
                return table
    for table in places:
        try:
            database.run(f"CREATE TABLE IF NOT EXISTS {table} ({definition})", f"SELECT 1 FROM {table} LIMIT 0")
            return table
        except Denied as error:
            denial = denial or error
        except UsageError:
            if table == places[-1] and not denial:
                raise
    assert denial
    raise Denied(
        f"{denial.problem} That is for the table {name}, which streammerge keeps beside those that it writes.",
        f"Grant CREATE on the schema, or make the table as ({definition}) and grant SELECT, INSERT, UPDATE and DELETE.",
    )


class Ledger:
    """One output's row. Every method blocks, and all but the first are for use in a transaction."""

    def __init__(self, database: Database, beside: str, id: str | None) -> None:
        self._database, self.id = database, id or os.urandom(16).hex()
        assert re.fullmatch("[0-9a-f]+", self.id)
        self._table, self._row = own_table(database, _CHECKPOINTS, _DEFINITION, beside, id), f"WHERE id = '{self.id}'"
        database.adopt(self._table)

    def add_row(self) -> None:
        self._database.run(f"INSERT INTO {self._table} VALUES ('{self.id}', 0)")

    def commits(self, *possible: int) -> int:
        """The update waits for that of a killed run, whose commit may still be on its way."""
        rows = self._database.run(
            f"UPDATE {self._table} SET commits = commits {self._row}", f"SELECT commits FROM {self._table} {self._row}"
        )
        if not rows or rows[0][0] not in possible:
            raise ResourceError(
                f"{shown(self._database.name, 400)} is not as this job's state left it: one of the two has been "
                "replaced or restored, or another copy of the job writes there.",
                "Put it back as it was, or give the job a new state, with which it starts from the beginning.",
            )
        return int(rows[0][0])

    def count_one(self) -> None:
        self._database.run(f"UPDATE {self._table} SET commits = commits + 1 {self._row}")
