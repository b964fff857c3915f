"""Records held as lines of CSV, with a column parsed only when it is asked for."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streammerge.records import cells, strings
from streammerge.records.column import Column
from streammerge.records.rows import Indices, Rows
from streammerge.records.strings import Array, Bytes, Ints

MANY_COLUMNS = 64  # past this, a block holds so few records that its cells are worked on as one array
_FEW_STEPS = 3


@dataclass(eq=False, slots=True)
class CsvRows(Rows):
    """Each line is exactly as CSV output would write it: commas, a line feed, quotes only where needed."""

    lines: Array
    names: tuple[str, ...]
    _ends: Ints | None = None  # [record, field]: the position of the comma or line feed after each cell
    _places: dict[str, int] | None = field(default=None, repr=False)
    _latest: tuple[str, Column] | None = field(default=None, repr=False)  # a key's column is asked for twice

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        return strings.size(self.lines) + (0 if self._ends is None else self._ends.nbytes)

    @property
    def kin(self) -> Hashable:
        return CsvRows, self.names

    def joined(self, parts: Sequence["CsvRows"]) -> "CsvRows":
        return CsvRows(pa.concat_arrays([part.lines for part in parts]), self.names)

    def slice(self, start: int, stop: int) -> "CsvRows":
        return CsvRows(self.lines.slice(start, stop - start), self.names)

    def take(self, indices: Indices) -> "CsvRows":
        return CsvRows(self.lines.take(np.asarray(indices, np.int64)), self.names)

    def lean(self) -> "CsvRows":
        return CsvRows(self.lines, self.names)

    def sizes(self) -> Ints:
        return np.diff(strings.buffers(self.lines)[1]) + 8

    def fields(self) -> Sequence[str]:
        return self.names

    def column(self, name: str) -> Column:
        if (index := self._place(name)) is None:
            return Column.absent(len(self))
        if not (latest := self._latest) or latest[0] != name:
            latest = self._latest = name, Column(cells.unquoted(self._cells(index, index)), "text")
        return latest[1]

    def csv(self, names: Sequence[str]) -> Array:
        return self.lines if tuple(names) == self.names else self.rearranged(names, {})

    def values(self) -> Array:
        """Every cell's text, record after record."""
        return cells.unquoted(self._all_cells())

    def rearranged(self, names: Sequence[str | None], defaults: dict[int, str]) -> Array:
        """Lines of these fields, copied as runs of neighbouring cells. Where one is absent, its default."""
        places = [self._place(name) for name in names]
        runs: list[list[int] | str] = []
        for position, place in enumerate(places):
            last = runs[-1] if runs else None
            if place is None:
                cell = csv_cell(defaults.get(position, ""))
                runs[len(runs) - isinstance(last, str) :] = [f"{last},{cell}" if isinstance(last, str) else cell]
            elif isinstance(last, list) and last[1] + 1 == place:
                last[1] += 1
            else:
                runs.append([place, place])
        if runs == [[0, len(self.names) - 1]]:
            return self.lines
        if len(runs) > MANY_COLUMNS:
            return self._gathered(places, defaults)
        if all(isinstance(run, str) for run in runs):
            return pa.repeat(strings.literal(",".join(map(str, runs)) + "\n"), len(self))
        *firsts, final = runs
        pieces = [run if isinstance(run, str) else self._cells(run[0], run[1]) for run in firsts]
        ending = final + "\n" if isinstance(final, str) else self._line_ending(final[0], final[1])
        return strings.joined(*pieces, ending, separator=",") if pieces else ending

    def spelt(self, index: int) -> str:
        return str(self.lines[index].as_py()[:-1])

    def _place(self, name: str | None) -> int | None:
        if self._places is None:
            self._places = {name: index for index, name in enumerate(self.names)}
        return None if name is None else self._places.get(name)

    def _gathered(self, places: Sequence[int | None], defaults: dict[int, str]) -> Array:
        own = self._all_cells()
        fills = pa.array([csv_cell(defaults.get(position, "")) for position in range(len(places))], strings.STRING)
        wanted = np.array([-1 if place is None else place for place in places])
        firsts = np.arange(len(self))[:, None] * len(self.names)
        chosen = np.where(wanted < 0, len(own) + np.arange(len(places)), firsts + wanted)
        lines = strings.joined_in_rows(pa.concat_arrays([own, fills]).take(chosen.ravel()), len(places), ",")
        return strings.with_end(lines, 0, "\n")

    def _cell_ends(self) -> Ints:
        if self._ends is None:
            data, _ = strings.buffers(self.lines)
            quoted = strings.has_any(self.lines, b'"')
            ends = cells.Quotes(data).find_outside(b",\n") if quoted else strings.positions(data, b",\n")
            self._ends = ends.reshape(len(self), len(self.names))
        return self._ends

    def _all_cells(self) -> Array:
        ends = self._cell_ends().ravel()
        return strings.from_spans(strings.buffers(self.lines)[0], np.append(0, ends + 1)[:-1], ends)

    def _cells(self, first: int, last: int) -> Array:
        if (first, last) == (0, len(self.names) - 1):
            return strings.cut(self.lines, 0, -1)
        return strings.from_spans(*self._spans(first, last))

    def _line_ending(self, first: int, last: int) -> Array:
        """These cells and a line feed."""
        if last < len(self.names) - 1:
            return strings.with_end(self._cells(first, last), 0, "\n")
        data, starts, stops = self._spans(first, last)
        return strings.from_spans(data, starts, stops + 1)

    def _spans(self, first: int, last: int) -> tuple[Bytes, Ints, Ints]:
        data, offsets = strings.buffers(self.lines)
        to_end = last == len(self.names) - 1
        if self._ends is None and (starts := _first_starts(data, offsets, first if to_end else last + 1)):
            return data, starts[first], offsets[1:] - 1 if to_end else starts[-1] - 1
        ends = self._cell_ends()
        return data, ends[:, first - 1] + 1 if first else offsets[:-1], ends[:, last]


def _first_starts(data: Bytes, offsets: Ints, last: int) -> list[Ints] | None:
    """Where each line's cells start, up to `last`, if stepping from comma to comma is the quicker way."""
    if last > _FEW_STEPS:
        return None
    starts = [offsets[:-1]]
    for _ in range(last):
        if (data[starts[-1]] == cells.QUOTE).any():
            return None
        rests = strings.from_offsets(data, np.append(starts[-1], len(data)))
        starts.append(starts[-1] + pc.find_substring(rests, ",").to_numpy() + 1)
    return starts


def csv_cell(text: str, delimiter: str = ",") -> str:
    needs_quotes = any(character in text for character in (delimiter, '"', "\n", "\r"))
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def csv_lines(columns: Sequence[Array], delimiter: str = ",") -> Array:
    """Join columns of text into lines of CSV."""
    encoded = [_encoded(text, delimiter) for text in columns]
    return strings.with_end(strings.joined(*encoded, separator=delimiter), 0, "\n")


def csv_table(values: Array, width: int, delimiter: str = ",") -> Array:
    """Join text that is laid out record after record into lines of CSV."""
    return strings.with_end(strings.joined_in_rows(_encoded(values, delimiter), width, delimiter), 0, "\n")


def _encoded(text: Array, delimiter: str) -> Array:
    special = f'{delimiter}"\n\r'.encode()
    if strings.has_any(text, special):
        text = strings.patched(text, pa.array(strings.counts(text, special) > 0), cells.quoted)
    return text.fill_null("")
