"""One field's values, in the form that they were read in, and their views in the other forms."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from streammerge.kernel import csv, json
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts, joined
from streammerge.records.arrays import json_values
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.chunks import Picked
from streammerge.records.arrays.strings import NULL, Array, as_array, as_texts, as_type, fullmatch
from streammerge.records.schema import casts, counting, spelling, stored
from streammerge.records.schema.notations import ISO_DATE, ISO_DATETIME
from streammerge.records.schema.scalars import survives_float
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import FAMILIES, NUMBERS, TEXT, Kind, Spelling, Type
from streammerge.structs import dataclass


@dataclass(frozen=True, slots=True)
class Column:
    """Values as `text` cells, as their `json` text, or as `stored` Arrow values.

    In the JSON form, a null is a field that the record lacks, and `null` is one that it has. The views whose names
    end in `cells` give `Texts`, and load Arrow only for stored values and uncommon spellings.
    """

    held: Texts | Picked | Array
    form: Literal["text", "json", "stored"]
    type: Type | None = None

    @staticmethod
    def absent(length: int) -> Column:
        return Column(Texts.repeat(None, length), "json")

    @staticmethod
    def constant(text: str, length: int, type: Type | None = TEXT) -> Column:
        return Column(Texts.repeat(text, length), "text", type)

    @staticmethod
    def concat(columns: Sequence[Column]) -> Column:
        """Of one kin. Arrow's values are copied."""
        sources = [column.source for column in columns]
        are_texts = all(isinstance(source, Texts) for source in sources)
        return columns[0].with_values(
            Texts.concat(sources) if are_texts else pa.concat_arrays(list(map(as_array, sources)))
        )

    def __len__(self) -> int:
        return len(self.held)

    @property
    def source(self) -> Texts | Array:
        return self.held.plain if isinstance(self.held, Picked) else self.held

    @property
    def arrow(self) -> pa.DataType:
        """The type of stored values."""
        return self.held.type  # type: ignore[union-attr]

    @property
    def kin(self) -> Hashable:
        return self.form, self.type, self.arrow if self.form == "stored" else None

    @property
    def values(self) -> Array:
        return as_array(self.source)

    @property
    def is_coded(self) -> bool:
        """Whether its values are held as places in a dictionary."""
        return isinstance(self.held, Picked) and self.held.chunked.is_dictionary

    def raw(self) -> Texts:
        """The values of a column that is not stored."""
        return as_texts(self.source)

    def with_values(self, values: Texts | Array) -> Column:
        return Column(values, self.form, self.type)

    def with_type(self, type: Type | None) -> Column:
        return Column(self.held, self.form, type)

    def slice(self, start: int, stop: int) -> Column:
        source = self.source
        return self.with_values(source.slice(start, stop) if isinstance(source, Texts) else source[start:stop])

    def take(self, indices: Ints) -> Column:
        return self.with_values(self.source.take(indices))

    def compact(self) -> Column:
        return self.with_values(self.source.compact()) if isinstance(self.source, Texts) else self

    def cells(self) -> Texts:
        """The values as a CSV file would hold them."""
        if self.form == "stored":
            if isinstance(self.held, Picked) and stored.is_string(self.arrow):
                return self.held.texts
            return stored.to_cells(self.source, self._scale)
        return self.raw().once(json.texts) if self.form == "json" else self.raw()

    def csv_cells(self) -> Texts:
        """With quotes where they need them."""
        is_bare = self.form == "stored" and stored.kind_of(self.arrow) in FAMILIES
        return self.cells() if is_bare else csv.quoted(self.cells())

    def unmarked_cells(self) -> Texts:
        """With null for each null marker. Stored values have no markers but those that are declared."""
        cells, type = self.cells(), self.type or TEXT
        if self.form == "stored" and type.spelling.nulls is None:
            return cells
        return cells.nulled(spelling.marked(cells, type.spelling.nulls, usual=type.has_markers))

    def present_cells(self) -> Texts:
        """Those that are neither null nor empty."""
        return self.unmarked_cells().empty_to_null()

    def text(self) -> Array:
        return as_array(self.source if self.form == "text" else self.cells())

    def unmarked(self) -> Array:
        return as_array(self.unmarked_cells())

    def present(self) -> Array:
        return as_array(self.present_cells())

    def json(self) -> Array:
        return as_array(self.json_cells())

    @property
    def is_plain(self) -> bool:
        """Whether `plain` leaves every value as it is spelt."""
        return not self.type or self.type.is_plain

    def plain(self) -> Array:
        """The present values, respelt from the type's format or notation. One that is not in it becomes null."""
        text, type = self.present(), self.type or TEXT
        if self.is_plain:
            return text
        if self.form == "stored" and FAMILIES.get(stored.kind_of(self.arrow)) == type.family:
            return text
        respelt = spelling.respelt(text, type)
        if self.form == "json" and type.family == "number":  # a JSON number is plain already
            return pc.if_else(pc.starts_with(self.values, '"'), respelt, text)
        if type.spelling.cells and type.family == "date":  # and so is a workbook's date cell
            return pc.coalesce(respelt, pc.if_else(fullmatch(text, f"{ISO_DATE}|{ISO_DATETIME}"), text, NULL))
        return respelt

    def levelled(self, like: Type) -> Array:
        """The present values as `like`, which has a family, spells them plainly. Any others stay as they are."""
        kind = like.meant
        column = self.with_type(own := (self.type or TEXT).read_as(kind))
        text = pc.coalesce(column.plain(), column.present())
        if kind != "datetime" or own.spelling.zone == like.spelling.zone:
            return text
        instants = casts.cast(
            text,
            Type(kind, Spelling(zone=own.spelling.zone)),
            pa.timestamp("ns" if own.measures.scale > 6 else "us", "UTC"),
        )
        return pc.coalesce(stored.to_text(instants), text)

    def plain_cells(self) -> Texts:
        return self.present_cells() if self.is_plain else as_texts(self.plain())

    def json_cells(self) -> Texts:
        """The values as JSON text, with a null for JSON's. JSON stays as it is, unless its type is declared."""
        cells, flags = self.json_piece()
        values = json.spelt((cells, flags)) if flags else cells
        return values.nulled(~values.differ("null"))

    def json_piece(self) -> tuple[Texts, int]:
        """Texts, and the flags by which the kernel makes JSON values of them."""
        type = self.type or TEXT
        if type.reads_bits:
            return self.plain_cells(), json.STRINGS | json.BOOLEANS
        if self.form == "stored" and self._has_stored_kind():
            values = as_texts(stored.to_json(self.values, self._scale))
            return values if type.spelling.nulls is None else values.nulled(self.unmarked_cells().nulls()), 0
        if type.kind in NUMBERS and type.basis == "declared":
            numbers = spelling.json_numbers(self.plain_cells())
            rest = self.take(np.flatnonzero(unread := numbers.is_null()))
            return numbers.patched(
                unread, rest.raw() if self.form == "json" else json.strings(rest.unmarked_cells())
            ), 0
        if self.form == "json":
            marked = self.unmarked_cells().nulls() if type.spelling.cells else None
            return self.raw() if marked is None else self.raw().patched(marked, "null"), 0
        flags = json.STRINGS
        if type.kind in FAMILIES and not type.spelling.format and (type.kind in (*NUMBERS, "bool") or not type.certain):
            # A number stays one, even where a live input began with dates.
            flags |= json.NUMBERS | json.BOOLEANS * (type.kind == "bool")
        if self.form == "stored" or type.spelling.nulls is not None:
            return self.unmarked_cells(), flags
        return self.raw(), flags | json.ESCAPED_NULL | json.MARKERS * type.has_markers

    def verbatim(self) -> Texts:
        """JSON text that gives the same `cells` back, so that columns of several forms can be put together."""
        converted = self.json_cells()
        if self.form != "text":
            return converted
        altered = converted.differ(self.raw())
        return converted.patched(altered, json.strings(self.raw().filter(altered)))

    def objects(self) -> list[Any]:
        """The values as Python objects, by the column's type."""
        kind = self.type.kind if self.type else None
        if self.form == "text" and kind not in (*NUMBERS, "bool"):
            return self.unmarked_cells().to_strings()
        if kind == "float" and self.form == "stored" and self.is_stored_as(pa.float64()):  # JSON has no way to say NaN
            return list(self.values.to_pylist())
        values = self.json_cells()
        if self.form == "json" and self.type and self.type.spelling.nulls:
            values = values.nulled(self.unmarked_cells().nulls())
        return as_kind(json_values.loads_lines(joined(values.fill_null("null"), "\n").buffer().data), kind)

    def is_stored_as(self, target: pa.DataType) -> bool:
        return self.form == "stored" and self.arrow == target

    def read_as(self, kind: Kind) -> Column:
        return self.with_type((self.type or TEXT).read_as(kind))

    def encoded(self, target: pa.DataType) -> Array:
        """As `typed`, but stored values may stay in their encoding, such as a dictionary."""
        if isinstance(self.held, Picked) and self.arrow == target and not (self.type and self.type.spelling.nulls):
            return self.held.encoded
        return self.typed(target)

    def typed(self, target: pa.DataType) -> Array:
        """The values as `target`, with null for each that does not fit it exactly."""
        if self.is_stored_as(target):
            marks = self.type and self.type.spelling.nulls and not stored.is_nested(target)
            return (
                pc.if_else(self.unmarked().is_valid(), self.values, pa.scalar(None, target)) if marks else self.values
            )
        if self.is_plain and not (self.type or TEXT).spelling.nulls:
            quick = (
                casts.widened(self.values, target) if self.form == "stored" else casts.by_kernel(self.cells(), target)
            )
            if quick is not None:
                return quick
        if self.values.null_count == len(self) if self.form == "stored" else self.raw().is_null().all():
            return pa.nulls(len(self), target)
        if stored.is_string(target):
            return as_type(self.unmarked_cells(), target)
        if (kind := stored.kind_of(target)) in ("text", "binary"):
            data = casts.cast(self.unmarked(), Type(kind), target)
            if kind == "text" or self.form != "json":
                return data
            is_string = self.raw().first_bytes() == ord('"')  # the number 1234 would pass for base64
            return pc.if_else(is_string, data, pa.scalar(None, target))
        text = self.read_as(kind).plain()
        if kind == "float":
            text = pc.if_else(casts.rounded_by_float(as_array(spelling.json_numbers(as_texts(text)))), NULL, text)
        # 12.0 is exactly an integer.
        return casts.cast(
            text, Type("decimal" if kind == "int" else kind, Spelling(zone=(self.type or TEXT).spelling.zone)), target
        )

    def count(self, tally: Tally, nulls: tuple[str, ...] | None = None) -> None:
        """Add the values to a tally, under their own null markers unless others are given."""
        nulls = self.type.spelling.nulls if nulls is None and self.type else nulls
        cells = self.cells()
        if self.form == "stored":
            counting.count(tally, cells, nulls or (), quoted=stored.kind_of(self.arrow) == "text")
        elif self.form == "json":
            if (quoted := self.raw().first_bytes() == ord('"')).any():
                counting.count(tally, cells.filter(quoted), nulls, quoted=True)
                cells = cells.filter(~quoted)
            counting.count_stored(tally, cells, nulls)
        else:
            counting.count(tally, cells, nulls)

    def detect(self) -> Type | None:
        """The type that these values give."""
        if self.form == "stored":
            return self.type
        self.count(tally := Tally())
        return tally.type()

    def first_type(self, nulls: tuple[str, ...] | None = None) -> Type | None:
        """The type of the first value that is no null marker."""
        present = np.flatnonzero(self.with_type(Type("decimal", Spelling(nulls=nulls))).unmarked_cells().sizes)
        return (
            self.take(present[:1]).with_type(self.type or Type("text", Spelling(nulls=nulls))).detect()
            if len(present)
            else None
        )

    def _has_stored_kind(self) -> bool:
        """False if stored text is now typed as something else, or other stored values are now typed as text."""
        own = stored.kind_of(self.arrow)
        if self.type is None or self.type.stored is not None or stored.is_nested(self.arrow):
            return True
        return (own == "text") == (self.type.kind == "text")

    @property
    def _scale(self) -> int | None:
        return self.type.measures.least_scale if self.type and self.type.stored is not None else None


def _is_float(value: Any) -> bool:
    """JSON has a float that is not finite as a string."""
    return value in ("nan", "inf", "-inf") or (type(value) in (int, Decimal) and survives_float(str(value)))


def as_kind(values: list[Any], kind: Kind | None) -> list[Any]:
    """Widen the numbers among decoded JSON values to their field's type, where that does not round them."""
    if kind == "decimal":
        return [Decimal(value) if type(value) is int else value for value in values]
    if kind == "float":
        return [float(v) if _is_float(v) else v for v in values]
    return values
