"""A range of cells, such as B2:F90."""

import re
import sys
from functools import reduce
from typing import NamedTuple

TOTAL = ...  # stands for each cell in a table's row of totals, which is no value but is a line of a footer
_RANGE = re.compile(r"\$?([A-Z]{1,3})(?:\$?([1-9][0-9]{0,6}))?(?::\$?([A-Z]{1,3})(?:\$?([1-9][0-9]{0,6}))?)?")


class Area(NamedTuple):
    """Rows and columns count from 0, and the ends are past the last. By default it is a whole sheet."""

    top: int = 0
    left: int = 0
    bottom: int = sys.maxsize
    right: int = sys.maxsize

    def has(self, row: int, column: int) -> bool:
        return self.top <= row < self.bottom and self.left <= column < self.right


def area_of(text: str) -> Area | None:
    """One cell is a range too. So are B:F and B2:F, which go down to the last row."""
    if not (found := _RANGE.fullmatch(text.upper())):
        return None
    left, top, right, bottom = found.groups() if found[3] else (*found.groups()[:2],) * 2
    area = Area(int(top or 1) - 1, _number(left) - 1, int(bottom or sys.maxsize), _number(right))
    return area if area.top < area.bottom and area.left < area.right else None


def _number(column: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("A") + 1, column, 0)
