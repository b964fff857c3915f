"""One pass over all that both sides have of some blocks: which records go together. All of this blocks.

A *unit* is a record, or on a summed side the records of one key. Units that are alike make one *point* for the kernel.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streammerge.errors import DataError
from streammerge.expressions import exact
from streammerge.expressions.exact import Exact
from streammerge.expressions.values import take
from streammerge.kernel import match, order
from streammerge.kernel.binding import Ints, Mask, NDArray
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.join.pairs import in_runs
from streammerge.operations.match.facts import IN_DOUBT, NO_DOUBT, Facts
from streammerge.operations.match.options import Pass, Tolerance
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import Groups
from streammerge.records.keys.time_keys import NO_TIME, Times
from streammerge.structs import dataclass


class Matches(NamedTuple):
    """A row for each record of a match's longer side."""

    a: Ints  # places, or ABSENT
    b: Ints
    numbers: Ints  # of its match, from 0
    difference: Exact  # which is null on a match's later rows
    is_unequal: Mask  # the match's amounts are


class Verdict(NamedTuple):
    matches: Matches
    doubts: Sequence[Ints]  # for each record of each side that is in no match: as in its facts, with ties from 1 on
    ties: int


@dataclass(frozen=True)
class Units:
    """Those of one side, in the order of the kernel's points, and within one point in that of their input."""

    places: Ints  # of the records, unit after unit
    starts: Ints  # of each unit among those
    sizes: Ints
    groups: Ints
    amounts: Exact
    levelled: exact.Units  # the amounts at one scale
    times: Times

    def firsts(self) -> Ints:
        """The first unit of each point."""
        is_new = np.ones(len(self.groups), np.bool_)
        is_new[1:] = np.logical_or.reduce([each[1:] != each[:-1] for each in (self.groups, self.levelled, self.times)])
        return np.flatnonzero(is_new)

    def points(self, firsts: Ints) -> match.Points:
        counts = np.diff(firsts, append=len(self.groups))
        return match.Points(self.groups[firsts], self.levelled[firsts], self.times[firsts], counts)

    def records_in(self, units: Ints, rows: Ints) -> Ints:
        """The record that each of these units has in such a row of its match."""
        return np.where(rows < self.sizes[units], self.places.take(self.starts[units] + rows, mode="clip"), ABSENT)


def pair(rule: Pass, keys: Sequence[ArrayKeys], facts: Sequence[Facts]) -> Verdict:
    """Each side's records are in the order of their blocks' `keys`."""
    groups = np.split(Groups.of(ArrayKeys.end_to_end(keys)).numbers, [len(keys[0])])
    scale = max(int(each.scale.max(initial=0)) for each in facts)
    a, b = sides = [_units(rule, side, groups[side], facts[side], scale) for side in (0, 1)]
    firsts = [side.firsts() for side in sides]
    points = [side.points(own) for side, own in zip(sides, firsts, strict=True)]
    slack = _slack(rule.tolerance, points[0].amounts, scale)
    pairs, *outcomes = match.pair_nearest(points[0], points[1], slack, *(rule.within or (0, 0)))
    starts_a, starts_b = firsts[0][pairs.a] + pairs.used_a, firsts[1][pairs.b] + pairs.used_b
    of_a, of_b = (in_runs(starts, starts + pairs.counts) for starts in (starts_a, starts_b))
    by_a = _sorted_by(a.groups[of_a], facts[0].serial[a.places[a.starts[of_a]]])
    ties = _in_order(outcomes[0].ties)
    doubts = [
        _doubts(side, len(own.serial), each.counts, np.where(outcome.used > 0, IN_DOUBT, NO_DOUBT), ties[outcome.ties])
        for side, own, each, outcome in zip(sides, facts, points, outcomes, strict=True)
    ]
    return Verdict(_matches(a, b, of_a[by_a], of_b[by_a]), doubts, len(ties) - 1)


def _units(rule: Pass, side: int, groups: Ints, facts: Facts, scale: int) -> Units:
    times = facts.time if rule.within else np.zeros(len(groups), np.int64)
    if not rule.sums(side):
        levelled = _levelled(facts.amounts, scale)
        places = _sorted_by(groups, match.cells_of(times, *(rule.within or (0, 0))), levelled, times, facts.serial)
        each = np.arange(len(places)), np.ones(len(places), np.int64)
        return Units(places, *each, groups[places], take(facts.amounts, places), levelled[places], times[places])
    places = _sorted_by(groups, facts.serial)
    is_first = np.diff(groups[places], prepend=-1) != 0
    starts, times = np.flatnonzero(is_first), times[places]
    totals = exact.totals(take(facts.amounts, places), np.cumsum(is_first) - 1, len(starts))
    never = times.max(initial=0) + 1
    earliest = np.minimum.reduceat(np.where(times == NO_TIME, never, times), starts)
    kept, sizes = np.flatnonzero(earliest != never), np.diff(starts, append=len(places))
    totals = take(totals, kept)
    return Units(
        places,
        starts[kept],
        sizes[kept],
        groups[places[starts[kept]]],
        totals,
        _levelled(totals, scale),
        earliest[kept],
    )


def _levelled(amounts: Exact, scale: int) -> exact.Units:
    units = exact.rounded(amounts, "round", scale).units if (amounts.scale != scale).any() else amounts.units
    if units.dtype == object and abs(units).max(initial=0) >= match.LARGEST:
        raise DataError("the sum of one key's amounts has more than 37 digits.", "Round the amounts to fewer decimals.")
    return units


def _slack(tolerance: Tolerance, amounts: exact.Units, scale: int) -> NDArray[Any]:
    """For each of A's amounts, in their units."""
    if tolerance.limit is None:
        return np.full(len(amounts), 2 * match.LARGEST, object)
    numerator, denominator = tolerance.limit.as_integer_ratio()
    if not tolerance.is_percent:
        units = min(numerator * 10**scale // denominator, 2 * match.LARGEST)
        return np.full(len(amounts), units, np.int64 if units < 2**63 else object)
    fits = max(int(abs(amounts).max(initial=1)) * numerator, 100 * denominator) < 2**63
    slack: NDArray[Any] = abs(amounts if fits else amounts.astype(object)) * numerator // (100 * denominator)
    return slack


def _sorted_by(*columns: NDArray[Any]) -> Ints:
    """The order by the first, and among equals by the next."""
    places = np.arange(len(columns[0]))
    for column in reversed(columns):
        values = column[places]
        if (values[1:] < values[:-1]).any():
            places = places[np.argsort(values, kind="stable") if values.dtype == object else order.sort(values)]
    return places


def _in_order(ties: Ints) -> Ints:
    """For each of the kernel's numbers, one that follows the order of A's points."""
    numbers, firsts = np.unique(ties[ties > 0], return_index=True)
    new = np.zeros(len(numbers) + 1, np.int64)
    new[numbers[np.argsort(firsts)]] = np.arange(1, len(numbers) + 1)
    return new


def _doubts(side: Units, count: int, counts: Ints, of_pairs: Ints, ties: Ints) -> Ints:
    """For each of `count` records, from those of the points, which have `counts` units."""
    doubts = np.full(count, NO_DOUBT)
    of_units = np.repeat(np.where(ties > 0, ties, of_pairs), counts)
    doubts[side.places[in_runs(side.starts, side.starts + side.sizes)]] = np.repeat(of_units, side.sizes)
    return doubts


def _matches(a: Units, b: Units, of_a: Ints, of_b: Ints) -> Matches:
    """Of these pairs of units."""
    sizes = np.maximum(a.sizes[of_a], b.sizes[of_b])
    numbers, rows = np.repeat(np.arange(len(sizes)), sizes), in_runs(np.zeros_like(sizes), sizes)
    units, scale, _ = take(exact.subtract(take(a.amounts, of_a), take(b.amounts, of_b)), numbers)
    difference = Exact(units * (rows == 0), scale, rows == 0)
    return Matches(
        a.records_in(of_a[numbers], rows), b.records_in(of_b[numbers], rows), numbers, difference, units != 0
    )
