"""The functions of dates. Days and longer units follow the wall clock; shorter ones, elapsed time."""

from dataclasses import replace

import numpy as np

from streammerge.errors import suggest
from streammerge.expressions import exact, moments
from streammerge.expressions.errors import Place
from streammerge.expressions.moments import DAY, Moments
from streammerge.expressions.nodes import (
    Computed,
    Constant,
    Frame,
    Node,
    as_moment,
    constant_text,
    counts,
    kind_of,
    require,
    require_number,
)
from streammerge.expressions.values import INT
from streammerge.kernel.binding import Ints
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.types import DATES, Spelling, Type

_ELAPSED = {"second": 1, "minute": 60, "hour": 3600}
_SECONDS = {**_ELAPSED, "day": DAY, "week": 7 * DAY}
_MONTHS = {"month": 1, "year": 12}
_UNITS = [*_SECONDS, *_MONTHS]
_DATETIME = Type("datetime")


def _unit(node: Node) -> str:
    name = constant_text(node, "a unit such as 'day'")
    if (unit := name.lower().removesuffix("s")) not in _UNITS:
        raise node.place.refusal(f"{node.place} is not a unit.", suggest(name, _UNITS, "units"))
    return unit


def _dated(node: Node, like: Type | None = None) -> tuple[Node, Type]:
    """A date or datetime argument, and the type to read it as."""
    node = as_moment(node, like if like and like.kind in DATES else _DATETIME)
    require(node, DATES, "a date or datetime", "toDate(text, format) converts text.")
    own = node.type or _DATETIME
    return node, Type(
        own.kind,
        Spelling(zone=own.spelling.zone),
        "detected" if node.type and node.type.basis != "blank" else "blank",  # no value decides no type
        measures=Measures(scale=own.measures.scale, zoned=own.measures.zoned),
    )


def date_add(place: Place, date: Node, count: Node, unit: Node) -> Node:
    (date, type), name = _dated(date), _unit(unit)
    require_number(count)
    if name in _ELAPSED:
        type = replace(type, kind="datetime")

    def compute(frame: Frame) -> Moments:
        start, (amount, given) = date.read(frame, type), counts(frame, count)
        if name in _ELAPSED:
            seconds = start.seconds + amount * _ELAPSED[name]
        else:
            clock = moments.wall(start, type)
            if name in _MONTHS:
                clock = moments.plus_months(clock, (amount * _MONTHS[name]).clip(-(10**6), 10**6))
            else:
                clock = clock + amount * _SECONDS[name]
            # Without a move, the second pass through a repeated hour must not become the first.
            seconds = np.where(amount == 0, start.seconds, moments.from_wall(clock, type))
        result: Moments = start._replace(seconds=seconds, valid=start.valid & given)
        clock = moments.wall(result, type)
        outside = (clock < moments.FIRST) | (clock > moments.LAST)
        frame.check(result.valid & outside, place, "is outside the years 1 to 9999.")
        return result

    return Computed(place, type, compute)


def date_diff(place: Place, start: Node, end: Node, unit: Node) -> Node:
    """The whole units from one moment to another: the most that can be added without passing it."""
    (start, first), (end, second), name = _dated(start, end.type), _dated(end, start.type), _unit(unit)
    type = first if first.kind == second.kind == "date" else replace(first, kind="datetime")

    def compute(frame: Frame) -> exact.Exact:
        a, b = start.read(frame, type), end.read(frame, type)
        since, until = (m.seconds if name in _ELAPSED else moments.wall(m, type) for m in (a, b))
        # Half seconds are enough to tell on which side of a whole second the difference lies.
        fraction = np.sign(b.nanos - a.nanos)
        halves = 2 * (until - since) + fraction
        if name in _MONTHS:
            months = moments.count(until, "M") - moments.count(since, "M")
            left = 2 * (until - moments.plus_months(since, months)) + fraction
            size = (abs(months) - (np.sign(left) * months < 0)) // _MONTHS[name]
        else:
            size = abs(halves) // (2 * _SECONDS[name])
        return exact.integers(size * np.sign(halves), a.valid & b.valid)

    return Computed(place, INT, compute)


def date_trunc(place: Place, date: Node, unit: Node) -> Node:
    if isinstance(date, Constant) and not isinstance(unit, Constant):
        raise date.place.refusal("the date comes before the unit.", f"Write dateTrunc({unit.place}, {date.place}).")
    name, (date, type) = _unit(unit), _dated(date)

    def compute(frame: Frame) -> Moments:
        given: Moments = date.read(frame, type)
        if name in _MONTHS:
            letter = name[0].upper()
            seconds = moments.from_wall(moments.start(moments.count(moments.wall(given, type), letter), letter), type)
        else:
            seconds = moments.period_starts(given.seconds, _SECONDS[name], type)
        return given._replace(seconds=seconds, nanos=np.zeros_like(given.nanos))

    return Computed(place, type.measured(scale=0), compute)


def date_part(place: Place, date: Node, unit: Node) -> Node:
    name = _unit(unit)
    date = as_moment(date, _DATETIME)
    of_time = kind_of(date) == "time" and name in _ELAPSED
    type = Type("time") if of_time else replace(_dated(date)[1], kind="datetime")

    def compute(frame: Frame) -> exact.Exact:
        given = date.read(frame, type)
        return exact.integers(_part(moments.wall(given, type), name), given.valid)

    return Computed(place, INT, compute)


def _part(clock: Ints, unit: str) -> Ints:
    match unit:
        case "year":
            return moments.count(clock, "Y") + 1970
        case "month":
            return moments.count(clock, "M") % 12 + 1
        case "week":  # ISO 8601: a week belongs to the year of its Thursday, and 1970 began on one
            thursday = (clock // DAY + 3) // 7 * 7 * DAY
            return (thursday - moments.start(moments.count(thursday, "Y"), "Y")) // _SECONDS["week"] + 1
        case "day":
            return (clock - moments.start(moments.count(clock, "M"), "M")) // DAY + 1
        case _:
            return clock // _ELAPSED[unit] % (24 if unit == "hour" else 60)
