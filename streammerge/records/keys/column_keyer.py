"""The keyer of records that have columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streammerge.errors import shown
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts, joined
from streammerge.kernel.values import INTEGER, classified
from streammerge.messages import either, for_shell, mention, say
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.bound_part import BoundPart, Comparison
from streammerge.records.keys.key_parts import Encoded
from streammerge.records.keys.keyer import Misfit, Time, as_time, together
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.remedies import advice_on_filler, type_that_reads
from streammerge.records.schema.scalars import DAY, NUMBER, SECOND
from streammerge.records.schema.types import NUMBERS, TEXT, Type
from streammerge.structs import dataclass

_UNITS = {
    "datetime": 1,
    "time": 1,
    "date": DAY,
    "int": SECOND,
    "decimal": SECOND,
    "float": SECOND,
}  # of keys that are integers
_CASELESS = Folding(ignore_case=True)


@dataclass
class ColumnKeyer:
    bound: Sequence[BoundPart]
    counting: bool = False  # the one part must be a 64-bit integer

    def rebind(self, bound: Sequence[BoundPart]) -> None:
        self.bound = bound

    @property
    def name(self) -> str:
        return together([shown(each.part.field) for each in self.bound])

    def keys(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        if self.counting:
            return self._numbers(rows)
        parts, misfits = self.encode(rows)
        return self.combine(parts), misfits

    def encode(self, rows: Rows) -> tuple[list[Encoded], list[Misfit]]:
        parts = [each.encode(rows) for each in self.bound]
        misfits: dict[int, Misfit] = {}
        for each, encoded in zip(self.bound, parts, strict=True):
            texts = each.column(rows).take(np.array(encoded.misfits)).cells().to_strings() if encoded.misfits else ()
            for index, text in zip(encoded.misfits, texts, strict=True):
                misfits.setdefault(index, (index, *_explain_misfit(each, text)))
        return parts, sorted(misfits.values())

    def combine(self, parts: Sequence[Encoded], *suffixes: Texts) -> ArrayKeys:
        integers = [ints for part in parts if (ints := part.as_ints()) is not None]
        if len(integers) == len(parts) and not suffixes:
            keys = ArrayKeys(integers[0]) if len(parts) == 1 else ArrayKeys.packed(integers)
            if keys is not None:
                return keys
        pieces = [*(encoded.as_bytes(each.part) for each, encoded in zip(self.bound, parts, strict=True)), *suffixes]
        return ArrayKeys(pieces[0].packed() if len(pieces) == 1 else joined(*pieces))

    def spellings(self, rows: Rows) -> Keys | None:
        loose = [each for each in self.bound if each.comparison.untyped and each.type and each.type.kind == "decimal"]
        by_text = [replace(each, comparison=Comparison(None, by_text=True), reading=None) for each in loose]
        return ColumnKeyer(by_text).keys(rows)[0] if loose else None

    def show(self, rows: Rows, index: int) -> str:
        one = rows.slice(index, index + 1)
        return together([shown(each.column(one).cells().to_strings()[0] or None) for each in self.bound])

    def explain_disorder(self, before: Rows, after: Rows, input: str) -> tuple[str, str]:
        def disordered(bound: Sequence[BoundPart]) -> bool:
            keyer = ColumnKeyer([replace(each, reading=None) for each in bound])
            return bool(keyer.keys(after)[0].at(0) < keyer.keys(before)[0].at(0))

        # In a join, a null key has the place of the key before it, so no part of its own need be at fault.
        at = next((index for index in range(len(self.bound)) if disordered(self.bound[: index + 1])), 0)
        culprit, parts = self.bound[at], [each.part for each in self.bound]

        def spec(part: KeyPart) -> str:
            return ",".join(map(str, [*parts[:at], part, *parts[at + 1 :]]))

        part = culprit.part
        fitting = [replace(part, descending=not part.descending, nulls_first=not part.nulls_first)]
        if "null" in (ColumnKeyer([culprit]).show(rows, 0) for rows in (before, after)):
            fitting.insert(0, replace(part, nulls_first=not part.nulls_first))
        elif culprit.type and culprit.type.kind != "text":
            if not disordered([replace(culprit, comparison=Comparison(TEXT))]):
                fitting.insert(0, replace(part, type=TEXT))
        elif all(NUMBER.fullmatch(ColumnKeyer([culprit]).show(rows, 0)) for rows in (before, after)):
            if not disordered([replace(culprit, comparison=Comparison(Type("decimal")))]):
                fitting.insert(0, replace(part, type=Type("decimal")))
        elif not disordered([replace(culprit, part=(caseless := replace(part, folding=part.folding | _CASELESS)))]):
            fitting.insert(0, caseless)
        order = "descending" if part.descending else "ascending"
        return (
            f"{self.name} {self.show(after, 0)} follows {self.show(before, 0)}, "
            f"but this input must be {order} (as {_type_name(culprit.type)}).",
            f"Sort it first (streammerge sort -k {for_shell(spec(part))} {for_shell(input)}), "
            + say("or give the order it has ({}).", either(say("{-k:{}}", spec(other)) for other in fitting)),
        )

    def measured_times(self, rows: Rows) -> tuple[Ints, int] | None:
        """`times` in an array, and their unit in nanoseconds. None if some is null, or is too large for that."""
        first = self.bound[0]
        if not (first.type and first.type.kind in _UNITS):
            return None
        times, unit = first.encode(rows).as_ints() if first.type.basis != "stored" else None, _UNITS[first.type.kind]
        if times is None and first.type.kind in NUMBERS:
            times, unit = _nanoseconds(first.column(rows), descending=first.part.descending), 1
        return None if times is None or np.abs(times).max(initial=0) >= 2**62 else (times, unit)

    def times(self, rows: Rows) -> list[Time]:
        first = self.bound[0]
        if measured := self.measured_times(rows):
            return [time * measured[1] for time in measured[0].tolist()]
        return [as_time(value, first.type, first.part) for value in first.plain(rows).to_strings()]

    def _numbers(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        (each,) = self.bound
        column = each.column(rows)
        is_plain = column.form != "stored" and column.is_plain and not (column.type and column.type.spelling.nulls)
        if is_plain and (found := classified(column.cells())).all_are(INTEGER):
            return ArrayKeys(found.integers, counting=True), []
        numbers = column.typed(pa.int64())
        misfits: list[Misfit] = []
        if numbers.null_count:
            text = column.text()
            for index in np.flatnonzero(strings.to_mask(numbers.is_null())).tolist():
                problem = f"{self.name} {shown(text[index].as_py())} is not a 64-bit integer."
                misfits.append((index, problem, "A sequence needs a number on every record."))
        return ArrayKeys(numbers.fill_null(0).to_numpy(), counting=True), misfits


def _type_name(type: Type | None) -> str:
    if type and type.kind == "decimal" and not type.certain:
        return "a number: int, decimal or float"
    return str(type or TEXT)


def _explain_misfit(each: BoundPart, value: str) -> tuple[str, str]:
    name, type, own = shown(each.part.field), each.type, each.own_type()
    assert type is not None
    if type.certain:
        type = type.spelt(format=own.spelling.format)
        fitting = type_that_reads(value, type)
        remedy = f"Correct the record, or the key's type{f', since {fitting} would read it' if fitting else ''}."
        return f"{name} {shown(value)} does not fit the type {type}.", remedy
    noun = "a number" if type.kind == "decimal" else f"an ISO {type.kind}"
    if own.spelling.way == "read":
        noun = f"in the notation of {own.spelling.notation}"
    as_text = str(replace(each.part, type=TEXT))
    return (
        f"{name} {shown(value)} is not {noun}, as this key's other values are.",
        say(
            "{}Correct the record, or order the key as text ({}).",
            advice_on_filler(value),
            mention(each.part.flag, as_text),
        ),
    )


def _nanoseconds(seconds: Column, *, descending: bool) -> Ints | None:
    numbers = seconds.typed(pa.decimal128(19, 9))  # whose digits are the nanoseconds, in two halves of 64 bits
    if numbers.null_count:
        return None
    low, high = np.frombuffer(numbers.buffers()[1], np.int64).reshape(-1, 2)[numbers.offset :][: len(numbers)].T
    return None if (low >> 63 != high).any() else -low if descending else low
