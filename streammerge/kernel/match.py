"""The binding of `match.c`."""

from typing import Any, NamedTuple

import numpy as np

from streammerge.kernel.binding import Ints, NDArray, call

LARGEST = 2**125  # of an amount or a time
_WIDE = [("low", "<u8"), ("high", "<i8")]
_NUMBERS = "group", "offset", "count", "cell_stop", "used", "tie", "is_member"
_POINT = np.dtype([("cell", _WIDE), ("amount", _WIDE), ("slack", _WIDE), *((name, "<i8") for name in _NUMBERS)])


class Points(NamedTuple):
    """Those of one side, sorted by group, by `cells_of` their times, by amount and by time. No two are alike.

    An array of objects has integers that do not fit 64 bits.
    """

    groups: Ints
    amounts: NDArray[Any]
    times: NDArray[Any]
    counts: Ints  # of records


class Pairs(NamedTuple):
    """So many records of a point of A go with as many of a point of B, after those that earlier pairs have used."""

    a: Ints
    b: Ints
    used_a: Ints
    used_b: Ints
    counts: Ints


class Outcome(NamedTuple):
    """For each point of one side."""

    used: Ints  # its records that are in pairs
    ties: Ints  # 0, or a number that the points of a tie share


def cells_of(times: NDArray[Any], low: int, high: int) -> NDArray[Any]:
    cells: NDArray[Any] = times // (high - low + 1)
    return cells


def pair_nearest(a: Points, b: Points, slack: NDArray[Any], low: int, high: int) -> tuple[Pairs, Outcome, Outcome]:
    """Candidates have one group, amounts within A's `slack`, and times of which B's less A's is from `low` to `high`.

    If a point of A is within its slack of some amount, so must be all that lie between the two.
    """
    assert 0 <= high - low < 2**63 - 1
    count_a, count = len(a.groups), len(a.groups) + len(b.groups)
    points = np.zeros(count, _POINT)
    for side, own in ((a, points[:count_a]), (b, points[count_a:])):
        own["group"], own["count"], own["offset"] = side.groups, side.counts, side.times % (high - low + 1)
        _widen(own["amount"], side.amounts)
        # The start of a cell may be out of the reach of 64 bits, if the cell is long.
        times = side.times if high - low < 2**62 else side.times.astype(object)
        _widen(own["cell"], times - own["offset"])
    _widen(points["slack"][:count_a], slack)
    leaves = 1 << max(count - 1, 1).bit_length()
    tree, searches, members, pairs = (np.empty(size, np.int64) for size in (4 * leaves, 5 * count, count, 5 * count))
    found = call("pair_nearest", count, points, count_a, count, low, high, tree, leaves, searches, members, pairs)
    of_a, of_b, *rest = pairs[: 5 * found].reshape(-1, 5).T
    outcomes = (Outcome(own["used"].copy(), own["tie"].copy()) for own in (points[:count_a], points[count_a:]))
    return Pairs(of_a, of_b - count_a, *rest), next(outcomes), next(outcomes)


def _widen(wide: NDArray[Any], values: NDArray[Any]) -> None:
    if values.dtype == object:
        wide["low"], wide["high"] = values % 2**64, values >> 64
    else:
        wide["low"], wide["high"] = values.view(np.uint64), values >> 63
