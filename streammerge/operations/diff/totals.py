"""The totals of a diff's numeric fields, and how those of OLD become those of NEW."""

from collections.abc import Mapping, Sequence
from decimal import Decimal, localcontext

import numpy as np

from streammerge.expressions import exact
from streammerge.expressions.values import take
from streammerge.kernel.binding import Mask
from streammerge.operations.diff.stretch import Stretch
from streammerge.records.schema.layout import Field
from streammerge.report.findings import Cell, Table

# By field: the sum of the deleted records, of the new ones, and of the paired ones in OLD and in NEW.
# It is None for a field with a value that is no number.
Sums = Mapping[str, Sequence[Decimal] | None]
_MOST_PLACES = 8


def sums_of(stretch: Stretch, counts: Mask, fields: Sequence[Field]) -> Sums:
    """Of the places that it `counts`."""

    def of(field: Field) -> list[Decimal] | None:
        lone, paired = [], []
        for rows, own, other in (
            (stretch.old, stretch.of_old, stretch.of_new),
            (stretch.new, stretch.of_new, stretch.of_old),
        ):
            numbers, unread = (
                exact.of_column(rows.read(field.name, field.type)) if len(rows) else (none, np.zeros(0, np.bool_))
            )
            if unread.any():
                return None
            lone.append(exact.total(take(numbers, own[counts & (own >= 0) & (other < 0)])))
            paired.append(exact.total(take(numbers, own[counts & (own >= 0) & (other >= 0)])))
        return [*lone, *paired]

    none = exact.integers(np.zeros(0, np.int64), np.zeros(0, np.bool_))
    sums = {field.name: of(field) if _is_number(field) else None for field in fields}
    without_type = {field.name for field in fields if not (field.type and field.type.family)}
    return {name: own for name, own in sums.items() if not (name in without_type and own and not any(own))}


def _is_number(field: Field) -> bool:
    """Not codes with leading zeros, nor numbers in a notation that is in doubt."""
    type = field.type
    if not type or type.basis == "blank":
        return True
    own = type.spelling
    are_codes = type.kind == "text" and (own.quoted or own.strays)
    return type.family == "number" and (own.way == "read" or (own.way == "plain" and not are_codes))


class Totals:
    def __init__(self) -> None:
        self._sums: dict[str, Sequence[Decimal] | None] | None = {}  # None if some records have gone uncounted

    def add(self, more: Sums) -> None:
        for name, sums in more.items() if self._sums is not None else ():
            assert self._sums is not None
            known = self._sums.get(name, [Decimal(0)] * 4)
            self._sums[name] = known and sums and list(map(exact.WITHOUT_ROUNDING.add, known, sums))

    @property
    def are_complete(self) -> bool:
        return self._sums is not None

    def table(self) -> list[Table]:
        """One, if there is anything to show."""
        rows = [_row(name, *sums) for name, sums in (self._sums or {}).items() if sums]
        header = ["Field", "Old total", "Deleted", "New", "Changed", "New total", "Difference"]
        note = "Changed has every difference between paired records, also one that was tolerated or ignored."
        return [Table("Totals of the numeric fields", header, rows, note=note)] if rows else []

    def snapshot(self) -> dict[str, list[str] | None] | None:
        if self._sums is None:
            return None
        return {name: None if sums is None else list(map(str, sums)) for name, sums in self._sums.items()}

    def restore(self, saved: Mapping[str, Sequence[str] | None] | None) -> None:
        self._sums = None
        if saved is not None:
            self._sums = {name: list(map(Decimal, own)) if own else None for name, own in saved.items()}


def _row(name: str, deleted: Decimal, added: Decimal, before: Decimal, after: Decimal) -> list[Cell]:
    with localcontext(exact.WITHOUT_ROUNDING):
        old, new = before + deleted, after + added
        figures = [old, -deleted, added, after - before, new, new - old]
        # The digits that floats bring past their precision are noise.
        places = min(-min(int(each.as_tuple().exponent) for each in figures), _MOST_PLACES)
        return [name, *(round(each, places) + 0 for each in figures)]
