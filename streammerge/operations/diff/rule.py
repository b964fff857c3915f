"""How one field of a diff is compared: by the identities of its values, and then within a tolerance."""

import re
from collections.abc import Callable, Sequence
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context, Decimal
from functools import partial
from typing import Literal

import numpy as np

from streammerge.errors import UsageError, shown
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts
from streammerge.kernel.values import MARKER, OTHER, WORD, classified
from streammerge.messages import say
from streammerge.operations.sides.near_misses import Sides
from streammerge.records.arrays import json_values, strings
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.strings import Array, as_array, as_texts
from streammerge.records.schema import stored
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import HoldsAlready
from streammerge.records.schema.meaning import Reading, agree, doubtful_pairs, identities, plainly_unequal
from streammerge.records.schema.notations import NOT_FINITE, TWO_FACED, form_of
from streammerge.records.schema.remedies import advice_on_number, declaration
from streammerge.records.schema.scalars import NUMBER
from streammerge.records.schema.types import Type
from streammerge.structs import cached_property, dataclass

Form = Literal["text", "json", "stored", "cells"]  # how a side holds its values

_EXACT = Context(prec=2000, Emax=MAX_EMAX, Emin=MIN_EMIN, rounding=ROUND_UP, traps=[])
_NO_NUMBERS = WORD, MARKER, OTHER


@dataclass(frozen=True)
class Rule:
    sides: Sides
    forms: Sequence[str]
    tolerance: Decimal | None
    ways: Sequence[Sequence[Reading]]  # to read the two sides; there are two if a notation is ambiguous
    holds_already: HoldsAlready | None

    @staticmethod
    def of(
        sides: Sides, forms: Sequence[str], tolerance: Decimal | None, holds_already: HoldsAlready | None = None
    ) -> "Rule":
        by_value = [
            form != "text" or bool(type and type.by_value) for form, type in zip(forms, sides.types, strict=True)
        ]

        def taking(rival: int) -> list[Reading]:
            types = [
                type.spelt(notation=TWO_FACED[type.spelling.notation or ""][rival])
                if _is_ambiguous(type) and type
                else type
                for type in sides.types
            ]
            return agree(types, by_value, sides.folding)

        ways = list(map(taking, range(1 + any(map(_is_ambiguous, sides.types)))))
        return Rule(sides, forms, tolerance, ways, holds_already)

    @cached_property
    def spelt_alike(self) -> bool:
        """Whether the same text is the same value on both sides."""
        if any(type and type.spelling.mixed for type in self.sides.types):
            return False
        if not all(self.sides.types):
            return True
        return all(a.notation == b.notation for a, b in self.ways)

    @property
    def is_of_declared_text(self) -> bool:
        reading = self.ways[0][0]
        return reading.declared and reading.type.kind == "text"

    def changed(self, a: Column, b: Column, *, by_any_type: bool) -> Ints | None:
        """The pairs that are not equal. It may be unknown if it has to hold `by_any_type` that the field may have."""
        cells = self._cells(a), self._cells(b)
        unequal = cells[0].differ(cells[1])
        differs = unequal | self._unlike(a, b) if self.spelt_alike else np.ones(len(a), np.bool_)
        doubtful = pairs = np.flatnonzero(differs)
        if len(pairs) and self.spelt_alike and self.tolerance is None:
            sure = unequal[pairs] & plainly_unequal(cells[0].take(pairs), cells[1].take(pairs), self.ways[0])
            doubtful = pairs[~sure | _is_nested(a.take(pairs)) | _is_nested(b.take(pairs))]
        if len(doubtful):
            both = a.take(doubtful), b.take(doubtful)
            if by_any_type and not self.ways[0][0].bits and doubtful_pairs(*(as_array(self._cells(c)) for c in both)):
                return None
            differs[doubtful] = self._differ_in_meaning(*both)
        found = np.flatnonzero(differs)
        if len(found) and any(type and type.certain and type.family == "number" for type in self.sides.types):
            found = found[~_are_one_infinity(a.take(found).cells(), b.take(found).cells())]
        if len(found) and self.holds_already:
            old, new = (_typed(column.take(found), type) for column, type in zip((a, b), self.sides.types, strict=True))
            found = found[~self.holds_already(old, new)]
        return found

    def _cells(self, column: Column) -> Texts:
        return column.cells() if self._tells_empty_from_null else column.cells().empty_to_null()

    @property
    def _tells_empty_from_null(self) -> bool:
        return "text" not in self.forms and "cells" not in self.forms

    def _unlike(self, a: Column, b: Column) -> Mask:
        """Two JSON inputs each say whether a value is a string, and whether it is empty or null."""
        if list(self.forms) != ["json", "json"] or "text" in (a.form, b.form) or self.ways[0][0].declared:
            return np.zeros(len(a), np.bool_)
        first, second = (column.json_cells().first_bytes() for column in (a, b))
        found: Mask = ((first == ord('"')) != (second == ord('"'))) | ((first == 0) != (second == 0))
        return found

    def _differ_in_meaning(self, a: Column, b: Column) -> Mask:
        texts, unlike, reading = (
            [as_array(self._cells(column)) for column in (a, b)],
            self._unlike(a, b),
            self.ways[0][0],
        )
        differs, *other_way = (self._differs(a, b, unlike, readings) for readings in self.ways)
        if other_way and (undecided := differs != other_way[0]).any():
            raise self._ambiguous([text[int(undecided.argmax())].as_py() for text in texts])
        if self._tells_empty_from_null and not (reading.declared and reading.type.family):
            for one, other in (texts, texts[::-1]):
                differs |= strings.to_mask(pc.and_(pc.equal(one, ""), other.is_null()))
        return differs

    def explain(self, a: Column, b: Column) -> str | None:
        """What to tell the user of these changed pairs, if anything."""
        texts = [column.cells().empty_to_null() for column in (a, b)]
        return self.sides.near_miss(*texts) or self.sides.marker_for_null(*texts) or self.sides.mismatch(*texts)

    def _differs(self, a: Column, b: Column, unlike: Mask, readings: Sequence[Reading]) -> Mask:
        first, second = map(identities, (a, b), readings)
        differs = as_texts(first).differ(as_texts(second))
        if self.tolerance is not None:
            _excuse(differs, differs, first, second, partial(self._is_close, self.tolerance))
        if differs.any() and (a.form, b.form) != ("text", "text") and not self.is_of_declared_text:
            # Members may come in any order, and one side may hold as text what the other holds nested.
            closer = _is_nested(a) | _is_nested(b)
            if a.form == b.form == "json" and readings[0].type.kind == "text":
                closer |= a.raw().first_bytes() != ord('"')
            _excuse(differs, differs & closer, a.text(), b.text(), _same_structure)
        return differs | (unlike & strings.to_mask(pc.and_(first.is_valid(), second.is_valid())))

    def _is_close(self, tolerance: Decimal, *both: str) -> bool:
        if all(each.startswith("[") for each in both):
            problem = say("{--tolerance}: {} is a list, not a number.", shown(self.sides.field))
            raise UsageError(problem, say("Compare its elements one by one, with {--explode}."))
        for input, value in zip(self.sides.inputs, map(str.strip, both), strict=True):
            if not NUMBER.fullmatch(value) and form_of(value) == "$5.00":
                name, problem = self.sides.field, "{--tolerance}: {} of {} is {}, whose notation has to be declared."
                raise UsageError(say(problem, shown(name), input, shown(value)), advice_on_number(name, value))
        return is_close(tolerance, *both)

    def _ambiguous(self, values: Sequence[str]) -> UsageError:
        side = next(side for side, type in enumerate(self.sides.types) if _is_ambiguous(type))
        name, input, type = self.sides.field, self.sides.inputs[side], self.ways[0][side].type
        assert type.family
        return UsageError(
            f"{input}: {shown(name)} has {type.family}s such as {shown(values[side])}, in a notation that is "
            f"ambiguous, and whether that equals {shown(values[1 - side])} depends on it.",
            say("Give its type, as in {}.", declaration(name, values[side], type.family, input)),
        )


def _typed(column: Column, type: Type | None) -> Column:
    return column.with_type(type) if type and not type.spelling.mixed else column


def _are_one_infinity(a: Texts, b: Texts) -> Mask:
    """Or both NaN. Arrow and each database have their own spellings of these."""
    alike = np.zeros(len(a), np.bool_)
    for at in np.flatnonzero(classified(a).among(*_NO_NUMBERS) & classified(b).among(*_NO_NUMBERS)).tolist():
        both = [(each[at] or b"").decode() for each in (a, b)]
        alike[at] = all(re.fullmatch(NOT_FINITE, each) for each in both) and len({repr(float(e)) for e in both}) == 1
    return alike


def _is_ambiguous(type: Type | None) -> bool:
    return bool(type and type.spelling.way == "ambiguous")


def is_close(tolerance: Decimal, a: str, b: str) -> bool:
    if not (NUMBER.fullmatch(a := a.strip()) and NUMBER.fullmatch(b := b.strip())):
        return False
    return _EXACT.subtract(Decimal(a), Decimal(b)).copy_abs() <= tolerance


def _excuse(differs: Mask, among: Mask, a: Array, b: Array, same: Callable[[str, str], bool]) -> None:
    indices = np.flatnonzero(among)
    pairs = zip(a.take(indices).to_pylist(), b.take(indices).to_pylist(), strict=True)
    differs[indices] = [x is None or y is None or not same(x, y) for x, y in pairs]


def _is_nested(column: Column) -> Mask:
    if column.form == "json":
        found: Mask = column.raw().first_bytes() | 32 == ord("{")  # or [
        return found
    return np.full(len(column), column.form == "stored" and stored.is_nested(column.arrow))


def _same_structure(a: str, b: str) -> bool:
    try:
        return json_values.same_value(a, b)
    except (ValueError, RecursionError):
        return False
