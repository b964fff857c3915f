"""Asking the database what a value becomes in a column, and which row a key means."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.database import Database, equal
from streammerge.connectors.sql.table import Table
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.schema import spelling
from streammerge.structs import cached_property, dataclass

_WORD = re.compile(r"((?:[0-9]*\.)?[0-9]+(?:e[+-]?[0-9]{1,4})?)|([^\W0-9]+)")


@dataclass(frozen=True)
class Judge:
    """Every method blocks, and is for use in a transaction."""

    database: Database
    table: Table
    keys: Sequence[TableColumn]
    open_ended: str | None = None  # in a history, the column that is null in the rows that count

    @cached_property
    def pairs(self) -> dict[str, str]:
        """Each key of the table `t`, with its partner on a stage that starts with the keys."""
        quote = self.database.quote
        collations = [f" COLLATE {quote(key.collation)}" if key.collation else "" for key in self.keys]
        return {f"t.{quote(key.name)}{collations[at]}": f"s.c{at}" for at, key in enumerate(self.keys)}

    @cached_property
    def matching(self) -> str:
        is_current = f" AND t.{self.database.quote(self.open_ended)} IS NULL" if self.open_ended else ""
        return equal(self.pairs) + is_current

    def keys_in(self, alias: str) -> str:
        """What to select for a row's own key."""
        database = self.database
        return ", ".join(database.as_text(key, f"{alias}.{database.quote(key.name)}") for key in self.keys) or "1"

    def stored(self, column: TableColumn, values: Texts) -> Texts:
        """Each value as its column would give it back, or null if its meaning would be lost. It may be `Refused`."""
        is_odd = ~values.is_null()
        if column.usual:
            is_odd &= ~spelling.matching(values, column.usual)
        if not (column.returns and is_odd.any()):
            return values
        database, (numbers, distinct) = self.database, values.filter(is_odd).numbered()
        stage, (stored, is_whole) = database.stage(self.table, [column], [distinct]), database.as_stored(column, "s.c0")
        query = f"SELECT {database.as_text(column, stored)}, {is_whole} FROM {stage.sql} ORDER BY s.n"
        answers = zip(distinct.to_strings(), database.fetch(query, stage.bound), strict=True)
        kept = Texts.of(back if whole and _keeps(column, given, back) else None for given, (back, whole) in answers)
        return values.patched(is_odd, kept.take(numbers))

    def respelt(self, column: TableColumn, values: Texts) -> Texts:
        """As `stored`, but a value that the column would refuse or alter stays as it is, for its write to fail."""

        def some(places: Ints) -> Texts:
            return self.stored(column, values.take(places))

        for places, stored in self.where_it_can(some, np.arange(len(values))):
            values = values.patched(places[kept := ~stored.is_null()], stored.filter(kept))
        return values

    def rows_of(self, keys: Sequence[Texts]) -> dict[int, tuple[Any, ...]]:
        """By the index of each key that finds just one row, that row's own key."""

        def some(places: Ints) -> list[Any]:
            stage = database.stage(self.table, self.keys, [key.take(places) for key in keys])
            query = f"SELECT s.n, {self.keys_in('t')} FROM {stage.sql} JOIN {self.table.id} AS t ON {self.matching}"
            return database.fetch(query, stage.bound)

        database, found = self.database, dict[int, tuple[Any, ...]]()
        for places, rows in self.where_it_can(some, np.arange(len(keys[0]))):
            counts, indices = Counter(row[0] for row in rows), places.tolist()
            found |= {indices[row[0]]: tuple(row[1:]) for row in rows if counts[row[0]] == 1}
        return found

    def refuses_any(self, keys: Sequence[Texts]) -> bool:
        def ask() -> None:
            stage = self.database.stage(self.table, self.keys, keys)
            counts = ", ".join(f"count(DISTINCT s.c{at})" for at in range(len(keys)))
            self.database.fetch(f"SELECT {counts} FROM {stage.sql}", stage.bound)

        return bool(self.database.attempt(ask))

    def where_it_can(self, ask: Callable[[Ints], Any], places: Ints) -> Iterator[tuple[Ints, Any]]:
        """The answers for all but the places that the database refuses, which are found by halving."""

        def answer(some: Ints) -> None:
            answers.append(ask(some))

        answers: list[Any] = []
        if not self.database.attempt(partial(answer, places)):
            yield places, answers[0]
        elif len(places) > 1:
            for half in np.array_split(places, 2):
                yield from self.where_it_can(ask, half)


def _keeps(column: TableColumn, given: str, back: str | None) -> bool:
    if column.returns == "words" and back not in (None, given):
        return _words(given) <= _words(back or "") | {0}
    return back == given or (column.returns == "meaning" and back is not None)


def _words(text: str) -> set[object]:
    """Numbers count by their values."""
    return {Decimal(number) if number else word for number, word in _WORD.findall(text.casefold())}
