"""What records held as lines of CSV and as lines of JSON have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.rows.table_rows import constant_rows
from streammerge.records.schema.shape import Shape

FEW_COLUMNS = 2  # that are cut out of the lines one by one; when another is asked for, all are cut at once


class LineRows(Rows):
    lines: Texts  # one for each record, with its line feed
    is_held: bool

    @abstractmethod
    def with_lines(self, lines: Texts) -> Self:
        """Rows of the same kin that hold these lines."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        return self.lines.nbytes

    @property
    def joins_freely(self) -> bool:
        return True

    def joined(self, parts: Sequence[Self], *, copy: bool = True) -> Self:
        lines = Texts.concat([part.lines for part in parts])
        return self.with_lines(lines.compact() if copy else lines)

    def slice(self, start: int, stop: int) -> Self:
        return self.with_lines(self.lines.slice(start, stop))

    def take(self, indices: Indices) -> Self:
        """A few lines are copied, so that they do not keep all the others alive."""
        lines = self.lines.take(indices)
        return self.with_lines(lines.packed() if 2 * len(lines) < len(self) and not self.is_held else lines)

    def held(self) -> Self:
        rows = self.with_lines(self.lines)
        rows.is_held = True
        return rows

    def sizes(self) -> Ints:
        return self.lines.sizes + 16

    def shaped(self, shape: Shape) -> Rows:
        return Shaped(self, shape)

    def constant(self, name: str, text: str) -> Rows:
        return constant_rows(name, text, len(self))

    def spelt(self, index: int, part: int = 0) -> str:
        return (self.lines[index] or b"")[:-1].decode()
