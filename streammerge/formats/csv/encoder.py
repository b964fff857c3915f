"""Batches to CSV and TSV."""

import numpy as np

from streammerge.errors import UsageError, shown
from streammerge.formats.csv.header import DELIMITERS
from streammerge.formats.encoder import LinesEncoder
from streammerge.kernel import csv
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.arrays.lines import columns_in, csv_cell, delimited
from streammerge.records.batch import Batch
from streammerge.records.rows.csv_rows import CsvRows

_NEEDS_QUOTES = "holds the separator or a line break, and the output has no quoting."
_REMEDY = say('To quote the cells that need it, use {--output-quote:"}.')


class CsvEncoder(LinesEncoder):
    native = CsvRows
    _usual_delimiter = ","

    def __post_init__(self) -> None:
        self._names = self.layout.names
        self._delimiter = self.delimiter or self._usual_delimiter
        self._may_be_unquoted = self._delimiter == "\t" or self.quoting.given == "none"

    def begin(self) -> None:
        header = "".join(self._names)
        rivals = [mark for mark in DELIMITERS if header.count(mark) >= max(len(self._names) - 1, 1)]

        def spelt(name: str) -> str:
            # Unquoted, these would be read back as a dialect: spaces after separators, or another separator.
            misleading = name[:1] == " " or any(mark in name for mark in rivals)
            return '"' + name.replace('"', '""') + '"' if misleading else csv_cell(name, self._delimiter)

        cells = list(map(spelt, self._names))
        if cells != self._names and not self.quoting.quotes(self._delimiter):
            if name := next((name for name in self._names if {*name} & {self._delimiter, "\n", "\r"}), None):
                raise UsageError(f"the name {shown(name)} {_NEEDS_QUOTES}", _REMEDY)
            cells = self._names
        if cells:
            self.out.write((self._delimiter.join(cells) + "\n").encode())

    def converted(self, batch: Batch) -> Texts:
        self._require_fields(batch, "CSV")
        tidy, delimiter = batch.rows.csv(self._names), self._delimiter
        lines = tidy.packed() if delimiter == "," else csv.respelt(tidy.cut(0, 1), csv.Syntax(), delimiter)
        if self._may_be_unquoted and lines.hold_any('"').any() and not self.quoting.quotes(delimiter):
            lines = self._unquoted(batch, tidy)
        elif (blank := csv.blanks(lines, delimiter)) is not None and self.quoting.quotes(delimiter):
            lines = lines.patched(blank, Texts.of(map(self._with_first_cell_quoted, lines.filter(blank).to_strings())))
        return lines

    def _unquoted(self, batch: Batch, tidy: Texts) -> Texts:
        values, width = CsvRows(tidy, tuple(self._names)).values(), len(self._names)
        if (unfit := values.hold_any(f"{self._delimiter}\n\r")).any():
            record, column = np.argwhere(unfit.reshape(width, -1).T)[0].tolist()
            value = values.take([column * len(batch) + record]).to_strings()[0]
            raise batch.place(record).error(f"{shown(self._names[column])} {shown(value)} {_NEEDS_QUOTES}", _REMEDY)
        return delimited(columns_in(values, width), self._delimiter)

    def _with_first_cell_quoted(self, line: str) -> str:
        """A reader skips a line of nothing but spaces and separators, unless its first cell is quoted."""
        first, mark, rest = line[:-1].partition(self._delimiter)
        return f'"{first}"{mark}{rest}\n'


class TsvEncoder(CsvEncoder):
    _usual_delimiter = "\t"
