"""Arrays of dates, times and datetimes, to the nanosecond in any year, and the calendar that moves them."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from streammerge.kernel.binding import Ints, Mask
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import STRING, Array
from streammerge.records.schema import casts
from streammerge.records.schema.notations import ZONE
from streammerge.records.schema.scalars import SECOND, read_value, zone_named
from streammerge.records.schema.types import EPOCHS, Type

HOUR, DAY = 3600, 86_400
A_MONDAY = 10_959 * DAY  # 3 January 2000, from which SQL's time_bucket counts too
_EPOCH = datetime(1970, 1, 1)
FIRST, LAST = ((limit - _EPOCH) // timedelta(seconds=1) for limit in (datetime.min, datetime.max))


class Moments(NamedTuple):
    """A datetime counts from 1970 in UTC, a date from 1970 on the wall clock, and a time from midnight."""

    seconds: Ints
    nanos: Ints
    zoned: Mask  # it was written with a zone, so what is computed from it is too
    valid: Mask


def parse(text: Array, type: Type) -> Moments:
    """Text that does not fit `type` gives null."""
    text = strings.empty_to_null(text)
    target = pa.date32() if type.kind == "date" else pa.timestamp("ns", "UTC")
    quick = None if type.kind == "time" else casts.quick_cast(text, type, target)
    if quick is None:
        distinct = text.fill_null("").dictionary_encode()
        read = np.array([_read(value, type) for value in distinct.dictionary.to_pylist()], np.int64)
        seconds, nanos, valid = read.reshape(-1, 3)[distinct.indices.to_numpy()].T
    elif type.kind == "date":
        seconds = quick.cast(pa.int32()).fill_null(0).to_numpy().astype(np.int64) * DAY
        nanos, valid = np.zeros_like(seconds), strings.to_mask(quick.is_valid())
    else:
        seconds, nanos = np.divmod(quick.cast(pa.int64()).fill_null(0).to_numpy(), SECOND)
        valid = strings.to_mask(quick.is_valid())
    if type.spelling.format or type.kind != "datetime":
        zoned = np.full(len(text), "%z" in (type.spelling.format or ""))
    else:
        zoned = strings.to_mask(strings.fullmatch(text, rf".*[0-9][Tt ][0-9:.,]+{ZONE}\s*"))
    return Moments(seconds, nanos, zoned, valid.astype(bool))


def _read(text: str, type: Type) -> tuple[int, int, bool]:
    try:
        return *divmod(int(read_value(text, type)), SECOND), True
    except (ValueError, OverflowError):
        return 0, 0, False


def spell(moments: Moments, type: Type) -> Array:
    """In ISO 8601, or the type's format. A datetime is shown on the clock of the type's zone."""
    clock, nanos = wall(moments, type), moments.nanos
    if type.spelling.format in EPOCHS:
        instants = (seconds * SECOND + nanos for seconds, nanos in zip(*(p.tolist() for p in moments[:2]), strict=True))
        counts = [format(Decimal(instant) / EPOCHS[type.spelling.format], "f") for instant in instants]
        return pc.if_else(moments.valid, strings.array(counts), strings.NULL)
    if type.spelling.format:
        pairs = zip(clock.tolist(), (clock - moments.seconds).tolist(), nanos.tolist(), strict=True)
        text = pa.array([_formatted(*pair, type.spelling.format) for pair in pairs], STRING)
        return pc.if_else(moments.valid, text, strings.NULL)
    text = pa.array(clock, pa.timestamp("s"), mask=~moments.valid).cast(STRING)
    if type.kind == "date":
        return strings.cut(text, 0, 10)
    if nanos.any():
        fraction = pc.binary_replace_slice(pa.array(nanos + SECOND).cast(STRING), 0, 1, ".")
        text = strings.joined(text, pc.ascii_rtrim(pc.ascii_rtrim(fraction, "0"), "."))
    if type.kind == "time":
        return strings.cut(text, 11)
    text = pc.binary_replace_slice(text, 10, 11, "T")
    if zone_named(type.spelling.zone) is UTC:
        return strings.patched(text, pa.array(moments.zoned), lambda part: strings.joined(part, "Z"))
    offsets, which = np.unique(clock - moments.seconds, return_inverse=True)
    return strings.joined(text, pa.array(map(_offset, offsets.tolist()), STRING).take(which))


def _offset(seconds: int) -> str:
    hours, rest = divmod(abs(seconds), 3600)
    # The local mean times of before 1900 have seconds in their offset, which ISO 8601 cannot write.
    return "" if rest % 60 else f"{'-' if seconds < 0 else '+'}{hours:02}:{rest // 60:02}"


def _formatted(clock: int, offset: int, nanos: int, format: str) -> str:
    moment = _EPOCH + timedelta(seconds=min(max(clock, FIRST), LAST), microseconds=nanos // 1000)
    return moment.replace(tzinfo=zone_named(_offset(offset) or "UTC")).strftime(format)


def wall(moments: Moments, type: Type) -> Ints:
    """The seconds that a clock in the type's zone shows."""
    return to_wall(moments.seconds, type)


def to_wall(seconds: Ints, type: Type) -> Ints:
    zone = zone_named(type.spelling.zone)
    return seconds + _offsets(seconds, type, lambda at: at.replace(tzinfo=UTC).astimezone(zone))


def from_wall(clock: Ints, type: Type) -> Ints:
    zone = zone_named(type.spelling.zone)
    return clock - _offsets(clock, type, lambda at: at.replace(tzinfo=zone))


def _offsets(seconds: Ints, type: Type, located: Callable[[datetime], datetime]) -> Ints | int:
    """Each moment is looked up by itself only on a day on which the clocks change."""

    def at(moments: Ints) -> Ints:
        distinct, which = np.unique(moments.clip(FIRST + DAY, LAST - DAY), return_inverse=True)
        offsets = [located(moment).utcoffset() for moment in distinct.astype("M8[s]").tolist()]
        return np.array(offsets, "m8[s]").astype(np.int64)[which]

    if type.kind != "datetime" or zone_named(type.spelling.zone) is UTC:
        return 0
    days, which = np.unique(seconds // DAY * DAY, return_inverse=True)
    firsts = at(days)
    offsets, changing = firsts[which], (firsts != at(days + DAY))[which]
    offsets[changing] = at(seconds[changing])
    return offsets


def period_starts(seconds: Ints, length: int, type: Type, origin: int = A_MONDAY) -> Ints:
    """Periods of `length` seconds count from `origin` on the wall clock.

    An hour that the clock repeats is two periods, but a longer period has both. No period lies within another.
    """
    if length > HOUR:
        seconds = _before_repeats(seconds, type)
    clock = to_wall(seconds, type)
    begins = clock - (clock - origin) % length
    starts = from_wall(begins, type) if length > HOUR else seconds - (clock - begins)
    if not len(odd := np.flatnonzero(to_wall(starts, type) != begins)):
        return starts
    if length > HOUR:  # the clock has skipped the start
        starts[odd] = _changes(starts[odd] - DAY, starts[odd], type)
        return starts
    changes = _changes(starts[odd], seconds[odd], type)
    is_skipped = to_wall(changes - 1, type) < begins[odd]
    starts[odd] = np.where(is_skipped, changes, period_starts(changes - 1, length, type, origin))
    return starts


def _before_repeats(seconds: Ints, type: Type) -> Ints:
    """Each moment whose time the clock has shown before becomes the last before it was put back."""
    firsts = from_wall(to_wall(seconds, type), type)
    if len(repeats := np.flatnonzero(firsts < seconds)):
        firsts[repeats] = _changes(firsts[repeats], seconds[repeats], type) - 1
    return firsts


def _changes(before: Ints, after: Ints, type: Type) -> Ints:
    """The moment between each two at which the clock is changed. It is looked for once for each day."""
    _, examples, which = np.unique(after // DAY, return_index=True, return_inverse=True)
    low, high = before[examples], after[examples]
    offsets = to_wall(high, type) - high
    while (high - low > 1).any():
        middle = (low + high + 1) // 2
        is_after = to_wall(middle, type) - middle == offsets
        low, high = np.where(is_after, low, middle), np.where(is_after, middle, high)
    return high[which]


def count(clock: Ints, unit: Any) -> Ints:
    """The number since 1970 of the month ("M") or year ("Y") that holds each second."""
    return clock.astype("M8[s]").astype(f"M8[{unit}]").astype(np.int64)


def start(counts: Ints, unit: Any) -> Ints:
    """The first second of each month or year."""
    return counts.astype(f"M8[{unit}]").astype("M8[s]").astype(np.int64)


def plus_months(clock: Ints, months: Ints) -> Ints:
    """A day that the new month lacks becomes its last."""
    month = count(clock, "M")
    day, time = np.divmod(clock - start(month, "M"), DAY)
    moved: Ints = np.minimum(start(month + months, "M") + day * DAY, start(month + months + 1, "M") - DAY) + time
    return moved
