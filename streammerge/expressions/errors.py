"""Places in an expression, and the two kinds of error that point at them."""

from typing import Literal

from streammerge.errors import Error, UsageError, shown
from streammerge.records.origin import InputId
from streammerge.structs import dataclass

Side = Literal["a", "b"]
_CONTEXT = 40  # characters shown on each side of a caret


class BadValue(Error):
    """A record that an expression cannot compute. Whoever knows its input and line makes a DataError of it.

    `index` counts from 0 within the batch. `side` is None unless the value came from one side alone.
    """

    exit_code = 3

    def __init__(self, index: int, problem: str, remedy: str = "", side: Side | None = None, part: int = 0) -> None:
        super().__init__(problem, remedy)
        self.args = (index, problem, remedy, side, part)  # so that it can be pickled
        self.index = index
        self.side, self.of_part = side, part

    def ends_the_run(self, input: InputId) -> bool:
        """Unless the input is a sender, whose records never do."""
        return True


class NotAsDeclared(BadValue):
    """The value does not fit the type that its field is declared with, so the fault is the record's."""

    def ends_the_run(self, input: InputId) -> bool:
        return not input.may_reject


@dataclass(frozen=True, slots=True)
class Place:
    """A stretch of one column's expression. It has a side if all the fields in it come from that side."""

    column: str | None
    expression: str
    start: int
    stop: int
    side: Side | None = None
    part: int = 0  # of that side's records, if an earlier join has made them
    beside_commas: bool = False  # some field of its input has decimal commas

    def __str__(self) -> str:
        return shown(self.expression[self.start : self.stop], _CONTEXT)

    def about(self, problem: str) -> str:
        return f"column {shown(self.column)}: {problem}" if self.column else problem

    def refusal(self, problem: str, remedy: str = "") -> UsageError:
        """A usage error that shows the expression with this stretch marked."""
        first, last = max(self.start - _CONTEXT, 0), min(self.stop, self.start + _CONTEXT)
        lead = "..." * (first > 0) + self.expression[first : self.start]
        line = lead + self.expression[self.start : last + _CONTEXT]
        line += "..." * (last + _CONTEXT < len(self.expression))
        line = "".join(character if character.isprintable() else " " for character in line)
        carets = " " * len(lead) + "^" * max(last - self.start, 1)
        return UsageError(f"{self.about(problem)}\n  {line}\n  {carets}", remedy)
