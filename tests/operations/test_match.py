"""The match against a slow and plain model, on data so crowded that most records have several candidates."""

from collections import Counter, defaultdict
from decimal import Decimal, localcontext
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.inputs import blocks, staged, supplies_of
from tests.operations import match_model
from tests.operations.keyed import collected, memories

FIELDS = "id", "k", "ref", "amount", "day"


def or_null(values):
    return st.sampled_from([*values, *values, *values, None])


@st.composite
def ledgers(draw):
    """With amounts and times of up to 18 digits, so that some need more than 64 bits."""
    amounts = draw(
        st.sampled_from(
            [
                ["1", "1.0", "2", "3"],
                ["-1.5", "0", "0.5", "1", "1.50", "2", "2.5", "3", "4", "6"],
                ["999999999999999999", "999999999999999998.5", "0.000000000000000001", "1"],
            ]
        )
    )
    days = draw(st.sampled_from([range(3), range(-4, 9), [10**12, 10**12 + 1, 10**12 + 3, 0]]))
    values = st.tuples(or_null("xy"), or_null(range(6)), or_null(list(map(Decimal, amounts))), or_null(days))
    sides = [draw(st.lists(values, min_size=draw(st.sampled_from([0, 6, 12])), max_size=18)) for _ in "ab"]
    return [
        [dict(zip(FIELDS, (f"{name}{n}", *each), strict=True)) for n, each in enumerate(side)]
        for name, side in zip("ab", sides, strict=True)
    ]


@st.composite
def rules(draw):
    optional = {
        "key": st.sampled_from(["k", "ref"]),
        "within": st.sampled_from([(0, 0), (-1, 1), (-3, 3), (0, 2), (1, 3), (-5, -2)]),
        "tolerance": st.sampled_from(["0.5", "1", "25%", "100%", "any"]),
    }
    rule = draw(st.fixed_dictionaries({}, optional=optional))
    return rule | ({"sum": draw(st.sampled_from([None, "a", "b", "both"]))} if "key" in rule else {})


def matched(a, b, passes, **options):
    return collected(sm.match(a, b, amount="amount:decimal", time="day", passes=passes, allow_empty=True, **options))


def outcome(rows):
    """As the model gives it, but a tie is known only by its records that are left."""
    matches, ties = set(), defaultdict(set)
    paired = [row for row in rows if row["flag"] in ("matched", "differs")]
    for (flag, number, _), own in groupby(paired, lambda row: (row["flag"], row["pass"], row["match"])):
        sides = zip(*((row.get("id"), row.get("id_b")) for row in own), strict=True)
        matches.add((flag, number, *(tuple(filter(None, ids)) for ids in sides)))
    rest = {row.get("id") or row.get("id_b"): row for row in rows[len(paired) :]}
    for id, row in rest.items():
        ties[row["match"]].add(id)
    return matches, {id: (row["flag"], row["pass"] and (row["pass"], ties[row["match"]])) for id, row in rest.items()}


@given(st.data(), ledgers(), st.lists(rules(), min_size=1, max_size=3), memories, blocks)
def test_it_gives_what_the_model_gives(data, sides, passes, memory, block):
    with localcontext(prec=60):
        matches, rest = match_model.match(*sides, passes)
        totals = [sum(each["amount"] or 0 for each in side) for side in sides]
        spelt = [
            [each | {"amount": None if each["amount"] is None else f"{each['amount']:f}"} for each in side]
            for side in sides
        ]
        supplies = data.draw(supplies_of(spelt, fields=FIELDS))
        with staged(supplies, block) as (a, b):
            rows = matched(a, b, passes, memory=memory)
        left = {
            id: (flag, tie and (tie[0], {each for each in rest if rest[each][1] == tie}))
            for id, (flag, tie) in rest.items()
        }
        assert outcome(rows) == (matches, left)
        ids = Counter(row.get(name) for row in rows for name in ("id", "id_b") if row.get(name))
        assert ids == Counter(each["id"] for side in sides for each in side)
        assert sum(Decimal(row["difference"] or 0) for row in rows) == totals[0] - totals[1]
    numbers = [(row["pass"], row["match"]) for row in rows if row["flag"] in ("matched", "differs")]
    assert numbers == sorted(numbers) and len({number for _, number in numbers}) == len(matches)


@given(ledgers(), st.lists(rules(), min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_a_shuffle_changes_no_flag_unless_records_are_alike(sides, passes, random):
    """Records that one pass finds alike may differ for the next, so with several passes none is let be alike."""

    def flags(a, b):
        records = {each["id"]: each for each in (*a, *b)}
        rows = matched(a, b, passes)
        ids = ((row[name], row["flag"]) for row in rows for name in ("id", "id_b") if row.get(name))
        return Counter((id[0], flag, records[id]["amount"]) if len(passes) == 1 else (id, flag) for id, flag in ids)

    if len(passes) > 1:
        passes = [rule | {"sum": None} for rule in passes]
        sides = [list({each["amount"]: each for each in side}.values()) for side in sides]
    assert flags(*sides) == flags(*(random.sample(side, len(side)) for side in sides))


@pytest.mark.parametrize("rule", [{"tolerance": "any"}, {"tolerance": "any", "within": 1}, {"within": 10**6}])
def test_crowds_cost_no_more_than_a_sort(rule):
    """Every record is a candidate for all the others, or for the same few. Listing them would take hours."""
    count = 20_000
    spread = 0 if "tolerance" not in rule else 1
    a = [{"amount": n * spread, "day": 3 * n} for n in range(count)]
    b = [{"amount": (3 * count - n) * spread, "day": 3 * n + 1} for n in range(count)]
    rows = matched(a, b, [rule], memory="1M")
    assert len(rows) == count and all(row["pass"] == 1 for row in rows)
    assert all(row["day_b"] == row["day"] + 1 for row in rows)
