"""Log text to rows of `time` and `text`.

An entry is whole only when the next one starts, so the last is left unused until then, or until the input
ends or goes quiet. Lines that continue an entry which has gone out become a record with that entry's time.
"""

from typing import Any

import numpy as np

from streammerge.formats import decoding
from streammerge.formats.decoding import Ahead, Decoded, Decoder, Flaw
from streammerge.formats.log import zones
from streammerge.formats.log.shapes import HEAD, Shape
from streammerge.formats.log.styles import LONGEST_STAMP
from streammerge.formats.log.suffixes import Suffixes
from streammerge.formats.log.times import Stamps, each_distinct, read_stamps
from streammerge.formats.log.years import NO_YEAR, Calendar
from streammerge.formats.parsed import YearWanted
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import lines_of
from streammerge.messages import say
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import STRING, Array
from streammerge.records.rows.log_rows import LOG_LAYOUT, LogRows

LONGEST_PREAMBLE = 1000  # lines
_WINDOW = 4 << 20  # a longer entry is searched in parts, as its lines may take more memory than its bytes


class LogDecoder(Decoder):
    def __post_init__(self) -> None:
        self.layout, self.patience = LOG_LAYOUT, 1.0
        self._shape = Shape(self.options.time_format)
        self._calendar = Calendar(self.modified, self.options.year)
        self._time: str | None = None  # of the last entry that has gone out
        self._before: str | None = None  # the same in the file before, which tells the pass through a repeated hour
        self._lead_before: str | None = None  # that file's, for one that has only the rest of its last entry
        self._suffixes = Suffixes()
        self._asked = self.options.year is not None

    def decode(self, data: bytes, ahead: Ahead) -> Decoded:
        ended = data + b"\n" if ahead is Ahead.END and data[-1:] not in b"\n" else data
        stop = decoding.after_last_line(ended)
        if self._shape.lead is None and (undecided := self._learn_shape(ended, ahead)):
            return undecided
        starts, lines, stamps, styles, count = self._entries(ended)
        if not len(starts) or starts[0]:
            starts, lines = np.append(0, starts), np.append(self.line, lines)
        loose = len(starts) - len(stamps)  # 1 if the first lines belong to no timestamp in this data
        # Half a line that starts an entry ends the one before it, but waits for its own end.
        if ahead is Ahead.MORE or starts[-1] >= stop:
            stop, next_line, starts, lines = int(starts[-1]), int(lines[-1]), starts[:-1], lines[:-1]
        else:
            next_line = self.line + count
        if not stop:
            return Decoded()
        times, flaws = pa.array([self._time or self._before] * loose, STRING), list[Flaw]()
        continues = bool(loose and self._time)
        if stamped := len(starts) - loose:
            stops = np.minimum(stamps[:stamped] + LONGEST_STAMP, np.append(starts[loose + 1 :], stop))
            texts = strings.from_spans(ended, stamps[:stamped], stops)
            read = read_stamps(texts, styles[:stamped], self._shape.styles, self._suffixes)
            if self._time is None and not self._asked and (first := read.walls[0].as_py()).startswith(NO_YEAR):
                self._asked = True
                return Decoded(year_wanted=YearWanted(first[5:], self._set_year))
            found, flaws = self._times(read, lines[loose:])
            times = strings.concat([times, found]) if loose else found
        self.line = next_line
        entries = strings.from_offsets(ended, np.append(starts, stop))
        rows = LogRows.of_entries(times, strings.cut(entries, 0, -1), continues=continues)
        return Decoded(
            min(stop, len(data)), rows, lines, flaws, longest=decoding.longest(np.diff(starts, append=stop) - 1, lines)
        )

    def state(self) -> dict[str, Any]:
        firsts = dict(self._suffixes.firsts)
        state = {"time": self._time, "lead": self._shape.lead, "firsts": firsts, "anchored": self._calendar.anchored}
        return state | {"before": self._before} if self._before and not self._time else state

    @staticmethod
    def after_rotation(state: dict[str, Any]) -> dict[str, Any]:
        """The state in which to begin the next file."""
        return {"time": None, "before": state["time"] or state.get("before"), "lead_before": state.get("lead")}

    def resume(self, state: dict[str, Any]) -> None:
        """A position in state format 1 has only the time, and is in a log with a usual lead."""
        self._time, self._before = state["time"], state.get("before")
        self._lead_before = state.get("lead_before")
        zoned = state.get("zoned")  # older positions tell only whether the log's first entry has a zone
        self._suffixes = Suffixes(dict(state.get("firsts", {} if zoned is None else {"zone": zoned})))
        self._shape.lead = state.get("lead", "" if self._time else None)
        self._calendar.anchored = state.get("anchored", bool(self.options.year))

    def _set_year(self, year: int | None) -> None:
        self._calendar.year = year

    def _learn_shape(self, data: bytes, ahead: Ahead) -> Decoded | None:
        """Nothing is used until the shape is known, so no pause can change it. Gives the result if it still is not."""
        bounds = np.append(0, _line_ends(data, 0)[:LONGEST_PREAMBLE])
        for first in range(_WINDOW, len(data), _WINDOW):
            bounds = np.append(bounds, _line_ends(data, first)[: LONGEST_PREAMBLE + 1 - len(bounds)])
        too_many = len(bounds) > LONGEST_PREAMBLE
        self._shape.learn(strings.from_offsets(data, bounds), complete=too_many or ahead is Ahead.END)
        if self._shape.lead is not None:
            return None
        if not (too_many or ahead is Ahead.END):
            return Decoded()
        if self._before and self._lead_before is not None and not too_many:
            self._shape.lead = self._lead_before
            return None
        problem = f"no line{f' of the first {LONGEST_PREAMBLE:,}' * too_many} opens an entry with a timestamp."
        remedy = say("Give its format, as in {--time-format:%d/%m/%Y %H:%M:%S}, or name another format with {--from}.")
        return Decoded(flaws=[Flaw(self.line, problem, remedy, fatal=True)])

    def _entries(self, data: bytes) -> tuple[Ints, Ints, Ints, Ints, int]:
        """Each entry's position and line, its timestamp's position and style, and the number of whole lines."""
        found, count, start = [np.empty((4, 0), np.int64)], 0, 0
        for first in range(0, len(data), _WINDOW):
            bounds = np.append(start, _line_ends(data, first))
            start, whole = int(bounds[-1]), len(bounds) - 1
            if first + _WINDOW >= len(data) > start + HEAD:  # enough of an unfinished line to judge it by
                bounds = np.append(bounds, len(data))
            if len(bounds) > 1:
                lines, offsets, styles = self._shape.openers(strings.from_offsets(data, bounds))
                found.append(np.stack([bounds[lines], self.line + count + lines, bounds[lines] + offsets, styles]))
            count += whole
        starts, lines, stamps, styles = np.concatenate(found, axis=1)
        return starts, lines, stamps, styles, count

    def _times(self, stamps: Stamps, lines: Ints) -> tuple[Array, list[Flaw]]:
        def offset(written: str) -> str | None:
            given.append(zones.offset_of(written, self.options.timezone))
            return given[-1]

        given: list[str | None] = []
        previous = self._time or (self._before if self.options.year else None)  # that year is only the first file's
        walls, offsets, flaws = self._calendar.dated(stamps.walls, previous), each_distinct(stamps.zones, offset), []
        if offsets.null_count:
            index = pc.index(offsets.is_null(), True).as_py()
            flaws, offsets = [_unclear_zone(stamps.zones[index].as_py(), int(lines[index]))], offsets.fill_null("")
        if not all(map(zones.is_offset, filter(None, given))):
            offsets = zones.with_rules_applied(walls, offsets, self._time or self._before)
        times = strings.joined(walls, stamps.fractions, offsets)
        self._time = times[-1].as_py()
        return times, flaws


def _line_ends(data: bytes, first: int) -> Ints:
    """The position after each line end in one window of the data. A last CR may be half of a CRLF."""
    window = data[first : first + _WINDOW + 1]
    starts = lines_of(window + b"x" * (not window.endswith(b"\r"))).starts()[1:]
    return first + starts[starts <= _WINDOW]


def _unclear_zone(written: str, line: int) -> Flaw:
    name = written.strip(" ]")
    meanings = zones.MEANINGS.get(name)
    return Flaw(
        line,
        f"the zone {name} may mean {' or '.join(meanings)}." if meanings else f"the zone {name} is not known.",
        say(
            "Give this log's zone by its name or its offset, as in {--timezone:{}}.",
            meanings[0] if meanings else "+02:00",
        ),
        fatal=True,
    )
