"""Sorting and finding equal `sorted` and `bisect`."""

import random
from bisect import bisect_left, bisect_right
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streammerge.kernel import order
from streammerge.kernel.texts import Texts
from tests.kernel.buffers import made_of, separate

SIZES = st.sampled_from([0, 1, 5, 21, 200, 5000])
PIECES = st.lists(made_of(b"a", b"b", b"\x00", b"\xff", b"same for a while", most=3), min_size=1, max_size=5)


def some_integers(seed, count, bits):
    """In a few clusters, so that their spread is uneven."""
    chance = random.Random(seed)
    centres = [0, -(2**63), 2**63 - 1, chance.getrandbits(62)][: chance.randint(1, 4)]
    return [max(-(2**63), chance.choice(centres) - chance.getrandbits(chance.randint(0, bits))) for _ in range(count)]


def some_texts(seed, count, pieces):
    chance = random.Random(seed)
    return [b"".join(chance.choices(pieces, k=chance.randint(0, 4))) for _ in range(count)]


def check(known, wanted, as_keys, meaning):
    meant, sought = list(map(meaning, known)), list(map(meaning, wanted))
    sorting = order.sort(as_keys(known))
    assert sorting.tolist() == sorted(range(len(known)), key=meant.__getitem__)
    starts, stops = order.find(as_keys(known).take(sorting), as_keys(wanted), order.sort(as_keys(wanted)))
    meant.sort()
    of_known, of_wanted = order.pair(as_keys(known).take(sorting), as_keys(sorted(wanted, key=meaning)))
    sides = [
        {(key, index - bisect_left(keys, key)): index for index, key in enumerate(keys)}
        for keys in (meant, sorted(sought))
    ]
    assert [of_known.tolist(), of_wanted.tolist()] == [
        [side.get(nth, -1) for nth in sorted(sides[0] | sides[1])] for side in sides
    ]
    assert starts.tolist() == [bisect_left(meant, key) for key in sought]
    assert stops.tolist() == [bisect_right(meant, key) for key in sought]


@given(st.integers(), SIZES, SIZES, st.integers(0, 64))
def test_integers(seed, known, wanted, bits):
    keys = some_integers(seed, known + wanted, bits)
    check(keys[:known], keys[known:], lambda values: np.array(values, np.int64), int)


@given(st.integers(), SIZES, SIZES, PIECES)
def test_texts(seed, known, wanted, pieces):
    keys = some_texts(seed, known + wanted, pieces)
    check(keys[:known], keys[known:], separate if len(keys) < 100 else Texts.of, lambda key: key.rstrip(b"\0"))
    pairs = pairwise(key.rstrip(b"\0") for key in keys)
    assert order.steps(Texts.of(keys)).tolist() == [(a > b) - (a < b) for a, b in pairs]
    pairs = set(zip((key.rstrip(b"\0") for key in keys), order.hashes(Texts.of(keys)).tolist(), strict=True))
    assert len(pairs) == len(dict(pairs)) == len({hash for _, hash in pairs})


def test_keys_that_part_one_by_one_do_not_exhaust_the_stack():
    keys = [b"a" * 8 * count + b"b" for count in range(1500)] * 2
    assert order.sort(Texts.of(keys)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)
