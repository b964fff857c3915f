"""Spelling the timestamps of log entries as ISO 8601."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streammerge.formats.log.styles import MONTHS, Style
from streammerge.formats.log.suffixes import Suffixes
from streammerge.formats.log.years import NO_YEAR
from streammerge.kernel.binding import Ints
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import BINARY, STRING, Array


class Stamps(NamedTuple):
    """Timestamps in three pieces, each an array of strings."""

    walls: Array  # 2031-03-04T10:00:01, perhaps with `NO_YEAR`
    fractions: Array  # .5, or empty
    zones: Array  # as the log has them, or empty


def read_stamps(texts: Array, chosen: Ints, styles: Sequence[Style], suffixes: Suffixes) -> Stamps:
    """Read texts that each start with a timestamp, in the style that has the `chosen` index."""
    used = np.flatnonzero(np.bincount(chosen)).tolist()
    if len(used) == 1:
        return _read(texts, styles, used[0], suffixes)
    groups = [_read(texts.filter(chosen == index), styles, index, suffixes) for index in used]
    places = np.argsort(np.argsort(chosen, kind="stable"))
    return Stamps(*(strings.concat(pieces).take(places) for pieces in zip(*groups, strict=True)))


def each_distinct(values: Array, function: Callable[[str], str | None]) -> Array:
    """Map values of which few differ. Most often none does, or the function changes none."""
    data, offsets = strings.buffers(values)
    width = int(offsets[1])
    if (np.diff(offsets) == width).all() and (data[width:] == data[: len(data) - width]).all():
        mapped, distinct, indices = strings.each(function)(values[:1]), values[:1], np.zeros(len(values), np.int32)
    else:
        encoded = values.dictionary_encode()
        mapped, distinct, indices = strings.each(function)(encoded.dictionary), encoded.dictionary, encoded.indices
    return values if mapped.equals(distinct) else mapped.take(indices)


def _read(texts: Array, styles: Sequence[Style], index: int, suffixes: Suffixes) -> Stamps:
    found = pc.extract_regex(texts.view(BINARY), f"^(?:{styles[index].parts})")
    columns = zip(found.type, (part.view(STRING) for part in found.flatten()), strict=True)
    parts = {field.name: part for field, part in columns if len(strings.buffers(part)[0])}
    parts = suffixes.settled(parts, texts, index)
    nothing = strings.from_offsets(b"", np.zeros(len(texts) + 1, np.int64))
    fractions = _fractions(parts) if parts.keys() & {"fraction", "digits"} else nothing
    if "epoch" in parts:
        walls = pc.strftime(parts["epoch"].cast(pa.int64()).cast(pa.timestamp("s")), "%Y-%m-%dT%H:%M:%S")
        return Stamps(walls.cast(STRING), fractions, pa.repeat(strings.literal("Z"), len(texts)))
    walls = strings.joined(*_date(parts), "T", _clock(parts))
    leap = strings.buffers(walls)[0][17::19] == ord("6")  # it is ordered as the last instant of its minute
    if leap.any():
        walls = strings.patched(walls, pa.array(leap), lambda some: strings.with_end(some, 2, "59"))
        fractions = pc.if_else(leap, strings.literal(".999999999"), fractions)
    zones = parts.get("zone", nothing)
    if "inner_zone" in parts:
        zones = pc.coalesce(strings.empty_to_null(parts["inner_zone"]), zones)
    return Stamps(walls, fractions, zones)


def _date(parts: Mapping[str, Array]) -> list[Array | str]:
    if "date" in parts:
        return [each_distinct(parts["date"], lambda date: "-".join(n.zfill(2) for n in re.split("[-/.]", date)))]
    if "short_year" in parts:
        year = each_distinct(parts["short_year"], lambda year: ("20" if year < "69" else "19") + year)
    else:
        year = pc.ascii_lpad(parts["year"], 4, "0") if "year" in parts else NO_YEAR
    if "month_name" in parts:
        month = each_distinct(parts["month_name"], lambda name: f"{MONTHS.index(name[:3].lower()) + 1:02}")
    else:
        month = _two_digits(parts, "month")
    return [year, "-", month, "-", _two_digits(parts, "day")]


def _clock(parts: Mapping[str, Array]) -> Array | str:
    if "clock" in parts:
        clock = parts["clock"]
        if len(strings.buffers(clock)[0]) < 8 * len(clock):
            short = pc.less(pc.binary_length(clock), 6)
            clock = pc.ascii_lpad(strings.patched(clock, short, lambda some: strings.with_end(some, 0, ":00")), 8, "0")
    elif parts.keys() & {"hour", "minute", "second"}:
        clock = strings.joined(*(_two_digits(parts, name) for name in ("hour", "minute", "second")), separator=":")
    else:
        return "00:00:00"
    if "half" not in parts:
        return clock
    hours = each_distinct(strings.joined(strings.cut(clock, 0, 2), parts["half"]), _hour_of_day)
    return strings.joined(hours, strings.cut(clock, 2))


def _hour_of_day(text: str) -> str:
    """`01 PM` to `13`."""
    hour, half = int(text[:2]), re.sub(r"[\s.]", "", text[2:]).lower()
    return f"{hour % 12 + 12 * (half == 'pm') if half in ('am', 'pm') and hour <= 12 else hour:02}"


def _fractions(parts: Mapping[str, Array]) -> Array:
    if "digits" in parts:
        return strings.joined(".", parts["digits"])

    def milliseconds(some: Array) -> Array:
        return strings.joined(".", pc.ascii_lpad(strings.cut(some, 1), 3, "0"))

    fractions = parts["fraction"]
    if strings.has_any(fractions, b":"):
        fractions = strings.patched(fractions, pc.starts_with(fractions, ":"), milliseconds)
    data, offsets = strings.buffers(fractions)
    return strings.from_offsets(data.tobytes().replace(b",", b"."), offsets)


def _two_digits(parts: Mapping[str, Array], name: str) -> Array | str:
    return pc.ascii_lpad(parts[name], 2, "0") if name in parts else "00"
