"""Records held as lines of CSV, with a column parsed only when it is asked for."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import field
from typing import Self

from streammerge.kernel import csv
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.lines import columns_in, csv_cell, delimited, json_lines
from streammerge.records.rows.line_rows import FEW_COLUMNS, LineRows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.schema.column import Column
from streammerge.records.schema.shape import Shape, Slot, places_of
from streammerge.structs import dataclass


@dataclass(eq=False, slots=True)
class CsvRows(LineRows):
    """Each line is exactly as CSV output would write it: commas, a line feed, quotes only where needed."""

    lines: Texts
    names: tuple[str, ...]
    is_held: bool = False
    _columns: dict[str, Column] = field(default_factory=dict, repr=False)

    @property
    def kin(self) -> Hashable:
        return CsvRows, self.names

    def with_lines(self, lines: Texts) -> Self:
        return type(self)(lines, self.names)

    def lean(self) -> "CsvRows":
        return CsvRows(self.lines, self.names)

    def fields(self) -> Sequence[str]:
        return self.names

    def column(self, name: str) -> Column:
        if name not in self._columns:
            if (place := places_of(self.names).get(name)) is None:
                return Column.absent(len(self))
            self._cut(range(len(self.names)) if len(self._columns) >= FEW_COLUMNS else [place])
        return self._columns[name]

    def prepare(self, names: Collection[str]) -> None:
        places = places_of(self.names)
        self._cut(sorted({places[name] for name in names if name in places and name not in self._columns}))

    def csv(self, names: Sequence[str]) -> Texts:
        return self.lines if tuple(names) == self.names else self.rearranged(names, {})

    def shaped_csv(self, shape: Shape, slots: Sequence[Slot]) -> Texts:
        defaults = {at: slot.default for at, slot in enumerate(slots) if slot.default and slot.name in shape.padded}
        return self.rearranged([slot.source for slot in slots], defaults)

    def shaped_json(self, shape: Shape) -> Texts:
        view = Shaped(CsvRows(self.lines, self.names), shape)
        view.base.prepare(self.names)
        return json_lines({name: view.column(name).json_piece() for name in view.fields()}, len(self))

    def values(self) -> Texts:
        """Every cell's text, column after column."""
        return csv.values(self.lines, len(self.names), range(len(self.names)))

    def rearranged(self, names: Sequence[str | None], defaults: dict[int, str]) -> Texts:
        """Lines of these fields, made of runs of neighbouring cells. Where one is absent, its default."""
        places, width = places_of(self.names), len(self.names)
        runs: list[tuple[int, int] | str] = []
        for position, name in enumerate(names):
            if name is None or (place := places.get(name)) is None:
                runs.append(csv_cell(defaults[position]) if position in defaults else "")
            elif runs and isinstance(last := runs[-1], tuple) and last[1] + 1 == place:
                runs[-1] = last[0], place
            else:
                runs.append((place, place))
        own = sorted({run for run in runs if isinstance(run, tuple)})
        if not own:
            return Texts.repeat(",".join(map(str, runs)) + "\n", len(self))
        if len(runs) == 1 and own[0][1] == width - 1:
            return csv.from_cell(self.lines, own[0][0]) if own[0][0] else self.lines
        cells = dict(zip(own, columns_in(csv.cut(self.lines, width, own), len(own)), strict=True))
        return delimited([run if isinstance(run, str) else cells[run] for run in runs])

    def _cut(self, places: Sequence[int]) -> None:
        """In one pass."""
        if places:
            columns = columns_in(csv.values(self.lines, len(self.names), places), len(places))
            cut = {self.names[place]: Column(values, "text") for place, values in zip(places, columns, strict=True)}
            self._columns = cut | self._columns
