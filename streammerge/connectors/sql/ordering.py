"""An order for a transaction's changes in which no constraint between rows is ever broken.

A change may *take* a value that is unique, and *free* another. As a child it may *need* a parent's value, and *drop*
another. A value is freed before it is taken, taken before it is needed, and dropped before it is freed.

The order is only a proposal, which the database then judges. So values are told apart by a hash, and loosely where
the database may do so: an edge too many or too few costs a second try, and nothing else.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streammerge.connectors.sql.held import DELETED, NEW, Held
from streammerge.connectors.sql.target import texts_of, value_of
from streammerge.kernel.binding import Ints
from streammerge.structs import dataclass

_NO_PAIRS = np.empty((2, 0), np.int64)
_NONE = 0  # for a value with a null in it, which no constraint minds


class _Values(NamedTuple):
    changes: Ints  # by their numbers in the transaction
    hashes: Ints


@dataclass(frozen=True)
class Ordering:
    levels: Ints  # of each change. It comes after those of lower levels
    knots: Ints  # of each change. Those that wait for each other have the same
    cycles: dict[int, list[str]]  # by knot, the constraints that tie several changes together


def ordering_of(tables: Sequence[Held], changes: Ints, *, defers: bool) -> Ordering:
    """For these changes, which are in rising order. If it `defers`, constraints that can wait are no concern."""
    edges = [(name, changes.searchsorted(_met(*both))) for name, *both in _rules(tables, changes, defers)]
    before, after = np.hstack([_NO_PAIRS, *(pairs for _, pairs in edges)])
    levels, knots = _levels(len(changes), before, after)
    cycles: dict[int, list[str]] = {}
    for name, (first, second) in edges:
        for knot in np.unique(knots[first][knots[first] == knots[second]]).tolist():
            cycles[knot] = list(dict.fromkeys([*cycles.get(knot, ()), name]))
    return Ordering(levels, knots, cycles)


def _rules(tables: Sequence[Held], changes: Ints, defers: bool) -> Iterator[tuple[str, _Values, _Values]]:
    """For each constraint, the changes that must come first, and those with the same values that must follow."""
    for held in tables:
        table, keys = held.writer.table, held.writer.target.keys
        for unique in table.uniques if keys else ():
            if set(unique.columns) != set(keys) and not (defers and unique.is_deferrable):
                yield unique.name, *_moves(held, changes, unique.columns, _are_loose(held, unique.columns))
        for reference, child in ((r, c) for r in table.references for c in tables if c.writer.table.id == r.child):
            loose = _are_loose(held, reference.parent_columns)
            frees, takes = _moves(held, changes, reference.parent_columns, loose)
            drops, needs = _moves(child, changes, reference.columns, loose)
            if not (defers and reference.is_deferrable):
                yield reference.name, takes, needs
            yield reference.name, drops, frees


def _are_loose(held: Held, names: Sequence[str]) -> list[bool]:
    return [bool((column := held.writer.table.by_name.get(name)) and column.loose) for name in names]


def _moves(held: Held, changes: Ints, names: Sequence[str], loose: Sequence[bool]) -> tuple[_Values, _Values]:
    """The values of some columns that these changes give up, and those that they come to have."""
    own = held.among(changes)
    hashes = np.zeros((2, len(own)), np.int64)
    for start in range(0, len(own), held.at_once):
        serials = own[start : start + held.at_once] - held.first
        for index, old, new in _old_and_new(held, serials, names):
            hashes[:, start + index] = _hash(old, loose), _hash(new, loose)
    flags = held.flags[own - held.first]
    hashes[0, flags == NEW] = hashes[1, flags == DELETED] = _NONE
    if held.writer.target.period:  # an old version stays
        hashes[0] = _NONE
    moves = (hashes != _NONE) & (hashes[0] != hashes[1])
    return _Values(own[moves[0]], hashes[0, moves[0]]), _Values(own[moves[1]], hashes[1, moves[1]])


def _old_and_new(held: Held, serials: Ints, names: Sequence[str]) -> Iterator[tuple[int, Sequence[Any], Sequence[Any]]]:
    """As the database has them and would have them, for each change that it can read."""

    def ask(places: Ints) -> list[Any]:
        values = {writer.columns[at]: texts_of(rows, value_of(name)).take(places) for name, at in given.items()}
        stage, staged = writer.staged(rows.take(places), values)
        news = dict(zip(given, staged, strict=True))
        olds = [f"t.{writer.database.quote(name)}" if writer.target.keys else "NULL" for name in names]
        selected = ", ".join(["s.n", *olds, *(news.get(name, "NULL") for name in names)])
        joined = f" LEFT JOIN {writer.table.id} AS t ON {writer.judge.matching}" if writer.target.keys else ""
        return writer.database.fetch(f"SELECT {selected} FROM {stage.sql}{joined}", stage.bound)

    writer, rows, width = held.writer, held.take(serials).rows, len(names)
    given = {column.name: at for at, column in enumerate(writer.columns) if column.name in names}
    if not (given or writer.target.keys):
        return
    written = writer.written_in(rows)[:, [given.get(name, 0) for name in names]] & [name in given for name in names]
    for places, answers in writer.judge.where_it_can(ask, np.arange(len(serials))):
        for number, *values in answers:
            old, index = values[:width], int(places[number])
            yield index, old, [values[width + at] if is_new else old[at] for at, is_new in enumerate(written[index])]


def _hash(values: Sequence[Any], loose: Sequence[bool]) -> int:
    def plain(value: Any, is_loose: bool) -> object:
        if is_loose and isinstance(value, str):
            letters = unicodedata.normalize("NFKD", value.casefold().rstrip(" "))
            return "".join(letter for letter in letters if not unicodedata.combining(letter))
        return str(value) if isinstance(value, list | dict) or value == -1 else value  # -1 has the hash of -2

    return _NONE if None in values else hash(tuple(map(plain, values, loose)))


def _met(first: _Values, second: _Values) -> Ints:
    """As two rows, the pairs of different changes that have one value.

    In valid data, one of the two sides has each value only once.
    """
    pairs = []
    for known, wanted, step in ((first, second, 1), (second, first, -1)):
        order = known.hashes.argsort()
        if len(order):
            found = order[known.hashes[order].searchsorted(wanted.hashes).clip(max=len(order) - 1)]
            meet = (known.hashes[found] == wanted.hashes) & (known.changes[found] != wanted.changes)
            pairs.append(np.stack([known.changes[found][meet], wanted.changes[meet]][::step]))
    return np.hstack([_NO_PAIRS, *pairs])


def _levels(count: int, before: Ints, after: Ints) -> tuple[Ints, Ints]:
    """Tarjan's algorithm, which finishes each knot after all that it waits for."""
    order = after.argsort()
    awaited, starts = before[order].data, after[order].searchsorted(np.arange(count + 1))
    levels, knots, lowest, next_edge = (
        np.zeros(count, np.int64),
        np.full(count, -1),
        np.full(count, -1),
        starts[:-1].copy(),
    )
    level, knot, low, cursor, ends = levels.data, knots.data, lowest.data, next_edge.data, starts[1:].data
    open_nodes: list[int] = []
    for root in np.unique(after).tolist():
        path = [(root, len(open_nodes))] if low[root] < 0 else []
        while path:
            node, place = path[-1]
            if low[node] < 0:
                low[node] = place
                open_nodes.append(node)
            if cursor[node] < ends[node]:
                if low[other := awaited[cursor[node]]] < 0:
                    path.append((other, len(open_nodes)))
                    continue
                cursor[node] += 1
                if knot[other] < 0:
                    low[node] = min(low[node], low[other])
                else:
                    level[node] = max(level[node], level[other] + 1)
                continue
            path.pop()
            if low[node] == place:
                highest = max(level[each] for each in open_nodes[place:])
                while len(open_nodes) > place:
                    level[each := open_nodes.pop()], knot[each] = highest, node
    return levels, np.where(knots < 0, np.arange(count), knots)
