"""The proof of a match's totals: what each flag and pass accounts for, beside what the inputs had."""

from collections.abc import Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal, localcontext
from functools import reduce
from operator import add
from typing import Any, NamedTuple

from streammerge.operations.match.options import FLAGS
from streammerge.report.findings import Cell, Table
from streammerge.report.text import as_text

_ZERO = Decimal(0)


class Line(NamedTuple):
    flag: str
    number: int | None = None  # of the pass
    records_a: int = 0
    amount_a: Decimal = _ZERO
    records_b: int = 0
    amount_b: Decimal = _ZERO
    difference: Decimal = _ZERO

    def plus(self, other: "Line") -> "Line":
        with localcontext(Context(prec=MAX_PREC)):
            sums: Any = map(add, self[2:], other[2:])
            return Line(self.flag, self.number, *sums)


class Proof:
    def __init__(self, names: Sequence[str], *, has_amounts: bool) -> None:
        self._names, self._has_amounts = names, has_amounts
        self._lines: dict[tuple[int, int], Line] = {}
        self.inputs = Line("total")  # as they were read

    def count_input(self, side: int, records: int, amount: Decimal) -> None:
        own = (
            Line("", None, 0, _ZERO, records, amount, amount.copy_negate())
            if side
            else Line("", None, records, amount, 0, _ZERO, amount)
        )
        self.inputs = self.inputs.plus(own)

    def add(self, line: Line) -> None:
        place = FLAGS.index(line.flag), line.number or 2**62
        self._lines[place] = self._lines[place].plus(line) if place in self._lines else line

    def check(self) -> None:
        accounted = reduce(Line.plus, self._lines.values(), Line("total"))
        assert accounted == self.inputs, f"the match accounts for {accounted}, and its inputs had {self.inputs}"

    def summary(self) -> dict[str, Any]:
        """Amounts are texts, since a number in JSON is seldom read exactly. They all have the same decimals."""

        def spelt(line: Line) -> dict[str, Any]:
            figures = dict(zip(line._fields[2:], line[2:], strict=True))
            amounts = {
                name: f"{each or _ZERO:.{scale}f}" for name, each in figures.items() if isinstance(each, Decimal)
            }
            return (
                figures | amounts
                if self._has_amounts
                else {name: figures[name] for name in figures if name not in amounts}
            )

        scale = -min(int(each.as_tuple().exponent) for each in (self.inputs.amount_a, self.inputs.amount_b))
        lines = [{"flag": line.flag, "pass": line.number, **spelt(line)} for _, line in sorted(self._lines.items())]
        return {"a": self._names[0], "b": self._names[1], **spelt(self.inputs), "lines": lines}


def figures_of(line: Mapping[str, Any]) -> list[Cell]:
    """Of a line of the summary, or of its whole."""
    names = [name for name in Line._fields[2:] if name in line]
    return [line[name] if name.startswith("records") else Decimal(line[name]) for name in names]


def closing_lines(summary: Mapping[str, Any]) -> str:
    proof = summary["proof"]
    a, b = proof["a"], proof["b"]
    header = [a, "amount", b, "amount", "difference"] if "difference" in proof else [a, b]
    rows = [[line["flag"], line["pass"], *figures_of(line)] for line in proof["lines"]]
    table = as_text(Table("", ["flag", "pass", *header], rows, ["total", None, *figures_of(proof)]))
    if "difference" not in proof:
        return table
    sum_a, sum_b, difference = (f"{Decimal(proof[name]):,f}" for name in ("amount_a", "amount_b", "difference"))
    return f"{table}\n{a} totals {sum_a} and {b} {sum_b}. The lines above explain all of the difference, {difference}."
