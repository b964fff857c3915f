"""One part of a key as one input has it: where its values are, and how they are read and encoded."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np

from streammerge.kernel.texts import Texts
from streammerge.kernel.values import FALSE, TRUE, classified
from streammerge.records.arrays.arrow import is_
from streammerge.records.arrays.json_values import canonical
from streammerge.records.arrays.strings import as_array, as_texts
from streammerge.records.keys import key_parts
from streammerge.records.keys.key_parts import Encoded
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.keys.order_types import Shown, order_type
from streammerge.records.rows.json_rows import at_path, read_member
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.meaning import Reading, agree, evident_identities, folded, identities
from streammerge.records.schema.spelling import marked
from streammerge.records.schema.types import BLANK, Type, declared_over
from streammerge.structs import dataclass

_SETTLING = threading.Lock()  # not an attribute, since a cluster pickles comparisons


@dataclass
class Comparison:
    """How all the inputs compare one part of the key."""

    type: Type | None  # None until some input has had a value
    untyped: bool = False  # no type was declared, so keys match only if their identities are equal
    by_text: bool = False  # keys are ordered by their identities, after those that are plain integers
    markers: tuple[str, ...] = ()  # such as N/A, which were keyed as null before the type was known, and so stay null

    def take_from(self, other: "Comparison") -> None:
        self.type, self.untyped, self.by_text = other.type, other.untyped, other.by_text

    def settle(self, type: Type | None) -> None:
        """Inputs are keyed in several threads, and each may have a first value. Only one of them may decide."""
        with _SETTLING:
            self.type = self.type or type

    def note(self, markers: Iterable[str]) -> None:
        with _SETTLING:
            self.markers = tuple(sorted({*self.markers, *markers}))


@dataclass(frozen=True)
class BoundPart:
    part: KeyPart
    field: str
    path: Sequence[str]  # into the field's JSON
    comparison: Comparison
    field_type: Type = BLANK  # the field's type in this input; while it is blank, each column's own counts
    reading: Reading | None = None  # as the sides of a diff or a join have agreed
    from_sender: bool = False  # so a notation that cannot be read makes bad records, and stops no job
    holds_values: bool = False  # as the field's says
    of_part: int = 0  # after a join, which of the records that were joined has the field
    takes_words: bool = False  # a value that does not fit a detected type is keyed as text, and is no bad record
    nests: bool = False  # an object or a list is the same however JSON spells it, which is not how `sort` has it
    aliases: Sequence[str] = ()  # the field's names in other inputs, where records keep their own names

    def own_type(self, of_column: Type | None = None) -> Type:
        """The type that says how the values are spelt."""
        own, declared = self.field_type, self.part.type
        if own.basis == "blank" and of_column:
            # A record that was held through a restart may be from before the null markers were declared.
            own = of_column.spelt(nulls=own.spelling.nulls) if of_column.spelling.nulls is None else of_column
        if not declared:
            return own
        format = declared.spelling.format or (own.spelling.format if own.family == declared.family else None)
        return declared_over(declared.spelt(format=format), own).spelt(zone=own.spelling.zone, nulls=own.spelling.nulls)

    def column(self, rows: Rows) -> Column:
        in_one_format = self.part.type and self.part.type.spelling.format
        type = None if in_one_format else self.field_type
        if self.path and not self.aliases:
            return self._as_own(read_member(rows, self.field, self.path, type))
        column = rows.read(self.field, type)
        if self.aliases:
            values = rows.convert(self.field, Column.json_cells)
            for name in self.aliases:
                values = values.patched(
                    absent := values.is_null(), rows.convert(name, Column.json_cells).filter(absent)
                )
            column = Column(values, "json")
        return self._as_own(at_path(column, self.path))

    @property
    def type(self) -> Type | None:
        """The type of the order, in this input's zone."""
        return self.comparison.type and self.comparison.type.spelt(zone=self.field_type.spelling.zone)

    def identities(self, rows: Rows) -> Texts:
        column = self.column(rows)
        reading = self.reading or agree([column.type], [self.holds_values], self.part.folding)[0]
        found, others = evident_identities(column.cells(), reading)
        if others is not None:
            found = found.patched(others, as_texts(identities(column.take(np.flatnonzero(others)), reading)))
        if self.nests and not reading.declared and len(nested := np.flatnonzero(found.first_bytes() | 32 == ord("{"))):
            cells = column.take(nested).cells().to_strings()  # which start with [ or {
            found = found.patched(nested, Texts.of(canonical(cell, reading.folding.apply) for cell in cells))
        return found

    def encode(self, rows: Rows) -> Encoded:
        column = self.column(rows)
        if self.comparison.by_text:
            are_own_identities = (
                column.form == "stored" and is_.is_integer(column.arrow) and not self.own_type().spelling.nulls
            )
            if are_own_identities and not (self.reading and self.reading.bits):
                return key_parts.by_value(column, self.part, Type("int"))
            return key_parts.by_identity(self.identities(rows), self.part)
        if self.comparison.type is None and (first := column.first_type(self.field_type.spelling.nulls)):
            self.comparison.settle(
                order_type(
                    self.part, [Shown("the first value", first)], refuses=not (self.from_sender or self.takes_words)
                )
            )
        type = self.comparison.type
        if type and type.kind != "text":
            # A sender's first record may be the odd one, so plain values are read beside its notation.
            if self.from_sender and column.type and column.type.spelling.way != "plain":
                column = Column(column.levelled(type.spelt(zone=self.field_type.spelling.zone)), "text", self.type)
            encoded = key_parts.by_value(column, self.part, type)
            if encoded.misfits and self.takes_words and self.comparison.untyped:
                return key_parts.with_words(encoded, self.identities(rows.take(encoded.misfits)), self.part)
            return encoded
        if type is None:  # there are only null markers, and they decide nothing
            self.comparison.note(filter(None, column.cells().numbered()[1].to_strings()))
            return key_parts.by_text(column.read_as("decimal").present_cells(), self.part)
        if type.is_duration:
            return key_parts.by_duration(column.present_cells(), self.part)
        texts = self.identities(rows) if self.reading else self._texts(column)
        if self.comparison.markers:
            texts = texts.nulled(marked(column.cells(), self.comparison.markers, usual=False))
        return key_parts.by_text(texts, self.part)

    def _texts(self, column: Column) -> Texts:
        cells = column.present_cells()
        if column.type and column.type.family == "bool":
            found = classified(cells)
            cells = cells.patched(found.among(TRUE), "true").patched(found.among(FALSE), "false")
        return as_texts(folded(as_array(cells), self.part.folding)) if self.part.folding else cells

    def plain(self, rows: Rows) -> Texts:
        """The values as the order reads them."""
        column = self.column(rows)
        return (
            column.read_as(self.comparison.type.kind).plain_cells() if self.comparison.type else column.present_cells()
        )

    def _as_own(self, column: Column) -> Column:
        return column.with_type(self.own_type(column.type))
