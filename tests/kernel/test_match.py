"""Pairing points equals going through all their candidates by distance."""

from decimal import Decimal

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streammerge.kernel import match, order
from tests.operations import match_model

_SPOTS = st.dictionaries(
    st.tuples(st.integers(0, 1), st.integers(-3, 4), st.integers(-6, 6)), st.integers(1, 3), max_size=25
)


@given(_SPOTS, _SPOTS, st.integers(0, 8), st.integers(-4, 3), st.integers(0, 7), st.sampled_from([0, 2**100]))
def test_the_nearest_pair_first(a, b, slack, low, width, far):
    high, sides, points = low + width, [], []
    for name, spots in zip("ab", (a, b), strict=True):
        ordered = sorted(spots, key=lambda spot: (spot[0], (spot[2] + far) // (width + 1), *spot[1:]))
        sides.append(
            [
                {"id": (name, at, n), "k": k, "amount": Decimal(amount), "day": day}
                for at, (k, amount, day) in enumerate(ordered)
                for n in range(spots[k, amount, day])
            ]
        )
        groups, amounts, times = np.array(ordered, np.int64).reshape(-1, 3).T
        amounts, times = (each.astype(object) + far if far else each for each in (amounts, times))
        points.append(match.Points(groups, amounts, times, np.array([spots[each] for each in ordered], np.int64)))
    pairs, *outcomes = match.pair_nearest(*points, np.full(len(a), slack), low, high)
    matches, rest = match_model.match(*sides, [{"key": "k", "within": (low, high), "tolerance": str(slack)}])
    found = {
        (("a", x, used_a + n), ("b", y, used_b + n))
        for x, y, used_a, used_b, count in zip(*pairs, strict=True)
        for n in range(count)
    }
    assert found == {(x, y) for _, _, (x,), (y,) in matches}
    ties = {(outcomes[name == "b"].ties[at], tie) for (name, at, _), (_, tie) in rest.items()}
    assert len(ties) == len({number for number, _ in ties}) == len({tie for _, tie in ties})
    assert all(bool(number) == bool(tie) for number, tie in ties)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-9, 9), st.integers(-12, 0))), st.integers(0, 5))
def test_a_record_passes_if_it_is_apart_from_the_last_that_did(records, within):
    lasts, expected = [-99] * 3, []
    for group, time, floor in records:
        expected.append(lasts[group] < floor or abs(time - lasts[group]) > within)
        lasts[group] = time if expected[-1] else lasts[group]
    columns = np.array(records, np.int64).reshape(-1, 3).T
    assert order.pass_apart(*columns, within, found := np.full(3, -99)).tolist() == expected
    assert found.tolist() == lasts
