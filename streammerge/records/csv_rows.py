"""Records held as lines of CSV, with a column parsed only when it is asked for."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streammerge.records import cells, strings
from streammerge.records.column import Column
from streammerge.records.rows import Indices, Rows
from streammerge.records.strings import Array, Ints


@dataclass(eq=False, slots=True)
class CsvRows(Rows):
    """Each line is exactly as CSV output would write it: commas, a line feed, quotes only where needed."""

    lines: Array
    names: tuple[str, ...]
    _ends: Ints | None = None  # [record, field]: the position of the comma or line feed after each cell

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        return int(self.lines.nbytes) + (0 if self._ends is None else self._ends.nbytes)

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

    def fields(self) -> Sequence[str]:
        return self.names

    def column(self, name: str) -> Column:
        if name not in self.names:
            return Column.absent(len(self))
        index = self.names.index(name)
        return Column(cells.unquoted(self._cells(index, index)), "text")

    def csv(self, names: Sequence[str]) -> Array:
        return self.lines if tuple(names) == self.names else self.rearranged(names, {})

    def rearranged(self, names: Sequence[str | None], defaults: dict[int, str]) -> Array:
        """Lines of these fields, copied as runs of neighbouring cells. Where one is absent, its default."""
        places = {name: index for index, name in enumerate(self.names)}
        runs: list[list[int] | str] = []
        for position, name in enumerate(names):
            last = runs[-1] if runs else None
            if name not in places:
                runs.append(csv_cell(defaults.get(position, "")))
            elif isinstance(last, list) and last[1] + 1 == places[name]:
                last[1] += 1
            else:
                runs.append([places[name], places[name]])
        if runs == [[0, len(self.names) - 1]]:
            return self.lines
        pieces = [run if isinstance(run, str) else self._cells(*run) for run in runs]
        if all(isinstance(piece, str) for piece in pieces):
            return pa.repeat(strings.literal(",".join(pieces) + "\n"), len(self))
        return strings.with_end(strings.joined(*pieces, separator=","), 0, "\n")

    def spelt(self, index: int) -> str:
        return str(self.lines[index].as_py()[:-1])

    def _cells(self, first: int, last: int) -> Array:
        if (first, last) == (0, len(self.names) - 1):
            return strings.cut(self.lines, 0, -1)
        data, offsets = strings.buffers(self.lines)
        if self._ends is None:
            ends = cells.separators(data)
            if len(ends) != len(self) * len(self.names):
                ends = ends[cells.Quotes(data).outside(ends)]
            self._ends = ends.reshape(len(self), len(self.names))
        starts = self._ends[:, first - 1] + 1 if first else offsets[:-1]
        return strings.from_spans(data, starts, self._ends[:, last])


def csv_cell(text: str, delimiter: str = ",") -> str:
    needs_quotes = any(character in text for character in (delimiter, '"', "\n", "\r"))
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def csv_lines(columns: Sequence[Array], delimiter: str = ",") -> Array:
    """Join columns of text into lines of CSV."""
    special = f'{delimiter}"\n\r'
    pattern = "[" + "".join(f"\\x{ord(character):02x}" for character in special) + "]"
    encoded = []
    for text in columns:
        if strings.has_any(text, special.encode()):
            text = strings.patched(text, pc.match_substring_regex(text, pattern), cells.quoted)
        encoded.append(text.fill_null(""))
    return strings.with_end(strings.joined(*encoded, separator=delimiter), 0, "\n")
