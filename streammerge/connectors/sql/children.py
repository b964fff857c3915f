"""Keeping a foreign key's action from undoing what a run says of the children."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streammerge.connectors.sql.database import Database
from streammerge.connectors.sql.held import CHANGED, DELETED, Held
from streammerge.connectors.sql.table import Reference, Table
from streammerge.connectors.sql.writer import Guard


def guards_of(held: Held, tables: Mapping[str, Held]) -> Iterator[Guard]:
    """`tables` are all that the run writes to this database, by their ids."""
    writer = held.writer
    for path in _cascades(writer.database, writer.table, tables, [writer.table.id]) if held.count(DELETED) else ():
        child = tables[path[-1].child]
        if is_stated(child) and (path[-1].on_delete == "CASCADE" or _writes(child, path[-1])):
            yield Guard("deleted", path, child.writer.judge, frozenset())
    for reference in writer.table.references if held.count(CHANGED) else ():
        moved = tables.get(reference.child)
        may_move = reference.moves_child and not set(reference.parent_columns) <= set(writer.target.keys)
        if may_move and moved and moved.writer.target.keys and _writes(moved, reference):
            yield Guard("changed", [reference], moved.writer.judge, frozenset(_moving(moved, reference)))


def _cascades(
    database: Database, parent: Table, tables: Mapping[str, Held], seen: Collection[str]
) -> Iterator[Sequence[Reference]]:
    """Each way by which a deletion reaches one of the tables, also through others."""
    for reference in (each for each in parent.references if each.alters_child):
        if reference.child in tables:
            yield [reference]
        elif reference.on_delete == "CASCADE" and reference.child not in seen:
            for rest in _cascades(database, database.describe(reference.child), tables, [*seen, reference.child]):
                yield [reference, *rest]


def is_stated(child: Held) -> bool:
    """Whether the run says which rows it is to have, and does not only add some."""
    return bool(child.writer.target.keys or child.writer.target.clears)


def _writes(child: Held, reference: Reference) -> bool:
    return any(column.name in reference.columns for column in child.writer.columns)


def _moving(child: Held, reference: Reference) -> Iterator[Any]:
    """The keys of the rows that the run itself takes away from their parents."""
    writer = child.writer
    places = [at for at, column in enumerate(writer.columns) if column.name in reference.columns]
    yield from (key for key, _ in child.rows_found(DELETED))
    for serials in child.in_batches(CHANGED):
        rows = child.take(serials).rows
        moves = np.flatnonzero(writer.written_in(rows)[:, places].any(axis=1))
        yield from writer.judge.rows_of([key.take(moves) for key in writer.keys_of(rows)]).values()
