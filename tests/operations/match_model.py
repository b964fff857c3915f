"""A match as its manual describes it: every candidate is listed, and they are gone through by distance."""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    side: int
    ids: tuple
    key: object
    amount: Decimal
    day: int | None


def units_of(side, records, rule):
    def unit(some):
        days = [each["day"] for each in some if each["day"] is not None]
        day = min(days, default=None) if "within" in rule else 0
        key = some[0][rule["key"]] if "key" in rule else 0
        return Unit(side, tuple(each["id"] for each in some), key, sum(each["amount"] for each in some), day)

    groups = defaultdict(list)
    for record in (each for each in records if each["amount"] is not None):
        groups[record[rule["key"]] if rule.get("sum") in ("ab"[side], "both") else record["id"]].append(record)
    return [each for each in map(unit, groups.values()) if each.key is not None and each.day is not None]


def distance(a, b, rule):
    tolerance, (low, high), gap = rule.get("tolerance", "0"), rule.get("within", (0, 0)), abs(a.amount - b.amount)
    limit = gap if tolerance == "any" else Decimal(tolerance.rstrip("%"))
    limit = limit * abs(a.amount) / 100 if tolerance.endswith("%") else limit
    return (gap, abs(b.day - a.day)) if a.key == b.key and gap <= limit and low <= b.day - a.day <= high else None


def connected(edges):
    sets = []
    for edge in edges:
        touching = [each for each in sets if each & set(edge)]
        sets = [each for each in sets if each not in touching] + [set(edge).union(*touching)]
    return sets


def match(a, b, passes):
    """The matches, as (flag, pass, A's ids, B's ids); and of each other record its flag, and its last tie."""
    free, matches, doubts, ties = [a, b], set(), set(), {}
    for number, rule in enumerate(passes, 1):
        sides, gone, levels = [units_of(side, free[side], rule) for side in (0, 1)], set(), defaultdict(list)
        for x in sides[0]:
            for y in sides[1]:
                levels[distance(x, y, rule)].append((x, y))
        for level in sorted(levels.keys() - {None}):
            for members in connected(edge for edge in levels[level] if gone.isdisjoint(edge)):
                xs, ys = ([unit for unit in side if unit in members] for side in sides)
                ids = [id for unit in members for id in unit.ids]
                doubts.update(ids)
                if any(len({(unit.amount, unit.day) for unit in own}) > 1 for own in (xs, ys)):
                    gone |= members
                    ties |= dict.fromkeys(ids, (number, frozenset(ids)))
                    continue
                for x, y in zip(xs, ys, strict=False):
                    differs = rule.get("tolerance") == "any" and x.amount != y.amount
                    matches.add(("differs" if differs else "matched", number, x.ids, y.ids))
                    gone |= {x, y}
        used = {id for *_, of_a, of_b in matches for id in (*of_a, *of_b)}
        free = [[record for record in side if record["id"] not in used] for side in free]
    flags = {
        each["id"]: "ambiguous" if each["id"] in doubts else f"only_{name}"
        for name, side in zip("ab", free, strict=True)
        for each in side
    }
    return matches, {id: (flag, ties.get(id)) for id, flag in flags.items()}
