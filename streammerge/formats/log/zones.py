"""The offsets of log entries: from what an entry says of its zone, or else from `--timezone`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

import numpy as np

from streammerge.formats.format import LOG_SLACK
from streammerge.kernel.binding import Ints
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import STRING, Array
from streammerge.records.schema.scalars import zone_named

_ABBREVIATIONS = {
    "Z": "UTC GMT",
    "+00:00": "WET",
    "+01:00": "CET MET MEZ WEST WAT BST IST",
    "+02:00": "CEST MEST MESZ EET CAT SAST IST",
    "+03:00": "EEST EAT MSK IDT TRT AST",
    "+04:00": "GST AMT",
    "+05:00": "PKT",
    "+05:30": "IST",
    "+05:45": "NPT",
    "+07:00": "WIB ICT",
    "+08:00": "AWST HKT SGT MYT PHT WITA CST SST",
    "+09:00": "JST KST WIT",
    "+09:30": "ACST",
    "+10:00": "AEST ChST",
    "+10:30": "ACDT",
    "+11:00": "AEDT",
    "+12:00": "NZST",
    "+13:00": "NZDT",
    "-02:00": "BRST GST",
    "-02:30": "NDT",
    "-03:00": "ADT ART BRT CLST",
    "-03:30": "NST",
    "-04:00": "EDT CLT AST AMT",
    "-05:00": "EST CDT COT PET CST",
    "-06:00": "MDT CST",
    "-07:00": "MST PDT",
    "-08:00": "PST AKDT",
    "-09:00": "AKST HDT",
    "-10:00": "HST",
    "-11:00": "SST",
}
MEANINGS = {
    name: [offset for offset, others in _ABBREVIATIONS.items() if name in others.split()]
    for names in _ABBREVIATIONS.values()
    for name in names.split()
}


def offset_of(written: str, default: str) -> str | None:
    """An ISO offset, or else the name of the zone whose rules give it. None if `default` does not settle it."""
    is_name = "/" in written or written.endswith("]")  # or else it is some other word, as in [10:00:01 INFO]
    written = written.strip(" ]")
    if found := re.fullmatch("(?:UTC|GMT)?([+-])([0-9]{1,2}):?([0-9]{2})?", written):
        return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"
    if written in ("Z", "z", "UTC", "GMT"):
        return "Z"
    if not written or (is_name and written not in MEANINGS):
        with suppress(ValueError):
            if written:
                return str(zone_named(written))
        return "" if default == "UTC" else default
    zone, meanings = zone_named(default), MEANINGS.get(written, [])
    if own := _abbreviations(zone).get(written):
        return own
    if len(meanings) == 1:
        return meanings[0]
    # A zone that has other abbreviations was probably given for another log.
    return default if default != "UTC" and (isinstance(zone, timezone) or not meanings) else None


def with_rules_applied(walls: Array, offsets: Array, previous: str | None) -> Array:
    """Replace each name of a zone by that zone's offset at the time. `previous` is the time of the entry before.

    The zone's rules are asked once for each day, and on a day when the clocks change, once for each second.
    """
    days = _runs(strings.cut(walls, 0, 10), offsets)
    pairs = zip(strings.cut(walls.take(days), 0, 10).to_pylist(), offsets.take(days).to_pylist(), strict=True)
    found = _repeated([_all_day(day, zone) for day, zone in pairs], days, len(walls))
    if not found.null_count:
        return found
    starts = _runs(walls, offsets)
    settled: list[str] = found.take(starts).to_pylist()
    zones, times = offsets.take(starts).to_pylist(), walls.take(starts).to_pylist()
    previous = previous and re.sub(r"\.[0-9]+", "", previous)
    for index, (wall, zone) in enumerate(zip(times, zones, strict=True)):
        if settled[index] is None:
            settled[index] = _after(previous, wall, zone_named(zone))
        previous = wall + settled[index]
    return _repeated(settled, starts, len(walls))


def is_offset(zone: str) -> bool:
    return re.fullmatch("|Z|[+-][0-9]{2}:[0-9]{2}", zone) is not None


def _all_day(day: str, zone: str) -> str | None:
    """The offset, unless it changes on that day."""
    if is_offset(zone):
        return zone
    try:
        first = datetime.fromisoformat(day).replace(tzinfo=zone_named(zone))
    except ValueError:
        return ""  # there is no such day, as a key will report
    last = first.replace(hour=23, minute=59, second=59, fold=1)
    return _spelt(first) if first.utcoffset() == last.utcoffset() else None


def _after(previous: str | None, wall: str, zone: tzinfo) -> str:
    """Of a repeated hour's two passes, take the first unless the log has left it behind."""
    first = datetime.fromisoformat(wall).replace(tzinfo=zone)
    second = first.replace(fold=1)
    with suppress(ValueError):
        before = datetime.fromisoformat(previous or "")
        gone_by = before.replace(tzinfo=before.tzinfo or zone).timestamp() - first.timestamp() > LOG_SLACK
        if gone_by and second.timestamp() > first.timestamp():
            return _spelt(second)
    return _spelt(first)


@cache
def _abbreviations(zone: tzinfo) -> dict[str | None, str]:
    """The offset of each abbreviation that a zone has used since 2000, as it was last used."""
    moments = (datetime(year, month, 15, tzinfo=zone) for year in range(2000, 2038) for month in (1, 7))
    return {} if zone is UTC else {moment.tzname(): _spelt(moment) for moment in moments}


def _spelt(moment: datetime) -> str:
    minutes = (moment.utcoffset() or timedelta()) // timedelta(minutes=1)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _runs(*columns: Array) -> Ints:
    """The indices at which any of the columns differs from the entry before."""
    changes = [strings.to_mask(pc.not_equal(column[1:], column[:-1])) for column in columns]
    return np.flatnonzero(np.append(True, np.any(changes, axis=0)))


def _repeated(values: list[str] | list[str | None], starts: Ints, length: int) -> Array:
    return pa.array(values, STRING).take(np.repeat(np.arange(len(starts)), np.diff(starts, append=length)))
