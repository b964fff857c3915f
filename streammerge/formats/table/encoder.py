"""Batches to an aligned table, for people."""

import re

from rich.cells import cell_len

from streammerge.formats.encoder import Encoder
from streammerge.records.batch import Batch
from streammerge.records.schema.diff_fields import FLAG, MARKS
from streammerge.records.schema.types import NUMBERS, SAMPLE_SIZE

_WIDEST = 80  # a longer value is shown whole, and pushes its own row out
_BOLD, _CYAN, _MARKED = "1", "36", "1;33"
_FLAG_COLOURS = {"new": "32", "deleted": "31", "changed": "33", "identical": "2"}
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

Row = tuple[list[str], list[str]]  # the cells and their colours


class TableEncoder(Encoder):
    def __post_init__(self) -> None:
        self._numeric = [bool(field.type and field.type.kind in NUMBERS) for field in self.layout]
        self._held: list[Row] = []
        self._widths: list[int] | None = None

    def write(self, batch: Batch) -> None:
        self._require_fields(batch, "a table")
        columns = [batch.rows.text(name).fill_null("").to_pylist() for name in self.layout.names]
        cells = [[_printable(cell) for cell in row] for row in zip(*columns, strict=True)]
        self._held += zip(cells, self._colours(batch), strict=False)
        if self._widths or len(self._held) >= SAMPLE_SIZE:
            self.release()

    def release(self) -> None:
        if self._held:
            self.finish()

    def finish(self) -> None:
        if self._widths is None and self.layout.fields:
            header = [_printable(name) for name in self.layout.names]
            columns = zip(header, *(cells for cells, _ in self._held[:SAMPLE_SIZE]), strict=True)
            self._widths = [min(max(map(cell_len, column)), _WIDEST) for column in columns]
            rule = ["-" * width for width in self._widths]
            self._held[:0] = [(header, [_BOLD] * len(header)), (rule, [""] * len(header))]
        self.out.write("".join(self._line(*row) for row in self._held).encode())
        self._held = []

    def _colours(self, batch: Batch) -> list[list[str]]:
        plain, diff = [_CYAN if numeric else "" for numeric in self._numeric], self.layout.diff
        if not (diff and batch.changes and self.colour):
            return [plain] * len(batch)
        colours = []
        for flag, marks in zip(*(batch.changes.text(name).to_pylist() for name in (FLAG, MARKS)), strict=True):
            changed, rest = diff.changed(marks), _FLAG_COLOURS[flag] * (flag != "changed")
            colours.append(
                [_MARKED if name in changed else rest for name in self.layout.names[:-1]] + [_FLAG_COLOURS[flag]]
            )
        return colours

    def _line(self, cells: list[str], colours: list[str]) -> str:
        parts = []
        for cell, colour, width, numeric in zip(cells, colours, self._widths or (), self._numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            shown = f"\x1b[{colour}m{cell}\x1b[0m" if self.colour and colour and cell else cell
            parts.append(padding + shown if numeric else shown + padding)
        return "  ".join(parts).rstrip(" ") + "\n"


def _printable(text: str) -> str:
    """Data must not be able to move the cursor or recolour the terminal."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
