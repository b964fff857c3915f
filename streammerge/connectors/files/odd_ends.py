"""Pointing out a first record that may be a row of units, or a last one that may be a row of totals."""

import logging
import re

from streammerge.errors import shown
from streammerge.formats.csv.titles import VALUE, holds_values
from streammerge.formats.options import InputOptions
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.schema.layout import loose
from streammerge.records.schema.notations import ALWAYS_NULL, FORMS, form_of, is_filler, is_marker

log = logging.getLogger("streammerge")

_LOOKED_AT = 10  # records at each end
_OF_ALL = r"due|ttc|ht|g[eé]n[eé]rale?|geral|net|gross|amount|[a-z]+[^s]s|(?:for|of|all) .*|(?-i:[A-Z]{3})|[(0-9].*"
_WHOSE = "grand |report |account |fund |sub-?|sous-"
_TOTAL = re.compile(rf"(?i)(?:(?:{_WHOSE})?tota(?:l[es]?|ux)(?: (?:{_OF_ALL}))?|sum|summe|gesamt(?:summe)?) ?:?")


class Told(set[tuple[str, str]]):
    """What has been said of each input of a run, so that a glob says it once."""


class OddEnds:
    """It is shown the batches of one file that has a header."""

    def __init__(self, options: InputOptions, told: Told, doubts: dict[int, str]) -> None:
        self._options, self._told, self._doubts = options, told, doubts
        self._first: Batch | None = None
        self._last: Batch | None = None

    def see(self, batch: Batch) -> None:
        if len(self._first or ()) < _LOOKED_AT:
            self._first = Batch.concat([*filter(None, [self._first]), batch.slice(0, _LOOKED_AT)]).slice(0, _LOOKED_AT)
            self._look_at_first(self._first)
        latest = batch.slice(max(len(batch) - _LOOKED_AT, 0))
        self._last = Batch.concat([self._last, latest]) if self._last and len(latest) < _LOOKED_AT else latest
        self._last = self._last.slice(max(len(self._last) - _LOOKED_AT, 0))

    def _look_at_first(self, first: Batch) -> None:
        place, names = first.place(0), first.rows.fields()
        if cell := self._odd_cell(first, 0):
            listed = ",".join(names) if len(names) <= 30 else "NAMES"
            remedy = say("{--skip-rows:{}} {--names:{}}", place.number, listed, about=place.input.name)
            self._tell(first, 0, say("{}. If it is a row of units, leave it out with {}.", cell, remedy))

    def look_at_last(self) -> None:
        """It may have had all the records."""
        if (last := self._last) and (cell := self._odd_cell(last, len(last) - 1)):
            remedy = say("{--skip-footer:{}}", self._options.skip_footer + 1, about=last.place(0).input.name)
            self._tell(last, -1, say("{}. If it is a row of totals, leave it out with {}.", cell, remedy))

    def end(self) -> None:
        self.look_at_last()
        self._first = self._last = None

    def _odd_cell(self, records: Batch, index: int) -> str | None:
        """Says which field has a word in this record, and numbers or dates in those between the ends."""
        if len(records) < 3:
            return None
        names, count = tuple(records.rows.fields()), len(records)
        cells = CsvRows(records.rows.csv(names), names).values().fill_null("").to_strings()
        columns = [[cell.strip() for cell in cells[start : start + count]] for start in range(0, len(cells), count)]
        declared = {loose(name) for name, type in self._options.types.items() if not type.family}
        for name, column in zip(names, columns, strict=True):
            own, others = column[index], column[1:-1] if count > 3 else [*column[:index], *column[index + 1 :]]
            if self._is_word(own) and loose(self._options.rename.get(name, name)) not in declared:
                if holds_values(others) and (form := form_of(next(filter(VALUE.fullmatch, others)))):
                    return f"{shown(name)} is {shown(own)}, where other records have {FORMS[form].family or 'value'}s"
                if index and _TOTAL.fullmatch(own) and own not in others:
                    return f"{shown(name)} is {shown(own)} in the last record"
        return None

    def _is_word(self, cell: str) -> bool:
        if is_filler(cell) or cell == ALWAYS_NULL or cell in (self._options.nulls or ()) or VALUE.fullmatch(cell):
            return False
        return not (is_marker(cell) or cell.lower().lstrip("+-") in ("inf", "infinity") or _has_form(cell))

    def _tell(self, records: Batch, index: int, note: str) -> None:
        place = records.place(index % len(records))
        self._doubts[place.number] = "a row of totals" if index else "a row of units"
        if (said := (place.input.key[0] or place.input.name, str(index))) not in self._told:
            self._told.add(said)
            log.warning("%s", say("{}: {}", str(place), note))


def _has_form(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and form_of(cell) is not None
