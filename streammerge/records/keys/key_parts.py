"""Encoding one column as one part of a key. `array_keys` gives the encoding.

The kernel reads the values that are spelt plainly. Each of the others is read once by `scalars`.
"""

from collections.abc import Sequence
from decimal import MAX_EMAX, Decimal

import numpy as np

from streammerge.kernel import values as plain
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import is_, pa, pc
from streammerge.records.arrays.strings import BINARY, Array, as_array, as_texts
from streammerge.records.keys.array_keys import number_bytes
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.schema import casts
from streammerge.records.schema.column import Column
from streammerge.records.schema.scalars import DAY, read_value
from streammerge.records.schema.stored import integers_of
from streammerge.records.schema.types import Spelling, Type
from streammerge.structs import dataclass

_INTEGER = Type("int")
_LOWEST = np.iinfo(np.int64).min
_HUGE = Decimal(f"1e{MAX_EMAX - 1}")  # no text that is read as a number has such an exponent
_BEYOND = {"inf": _HUGE, "infinity": _HUGE, "-inf": _HUGE.copy_negate(), "-infinity": _HUGE.copy_negate()}
_BEYOND["nan"] = Decimal(f"1e{MAX_EMAX}")


@dataclass(slots=True)
class Encoded:
    """A part's values, as integers or as bytes."""

    values: Ints | Texts
    nulls: Mask | None = None  # None if there is none
    misfits: Sequence[int] = ()  # the places of values that do not fit the type; they count as null

    @staticmethod
    def of_bytes(values: Texts) -> "Encoded":
        return Encoded(values, values.nulls())

    def as_bytes(self, part: KeyPart) -> Texts:
        values = self._widened()
        return values if self.nulls is None else values.patched(self.nulls, b"\x00" if part.nulls_first else b"\x05")

    def as_ints(self) -> Ints | None:
        return None if isinstance(self.values, Texts) or self.nulls is not None else self.values

    def last(self) -> "Encoded":
        return Encoded(self.values.take([len(self.values) - 1]), None if self.nulls is None else self.nulls[-1:])

    def patched(self, places: Ints, new: "Encoded") -> "Encoded":
        """`places` must include those of all the nulls."""
        nulls = None
        if new.nulls is not None:
            nulls = np.zeros(len(self.values), np.bool_)
            nulls[places] = new.nulls
        if isinstance(self.values, Texts) or isinstance(new.values, Texts):
            return Encoded(self._widened().patched(places, new._widened()), nulls)
        values = self.values.copy()
        values[places] = new.values
        return Encoded(values, nulls)

    def _widened(self) -> Texts:
        return self.values if isinstance(self.values, Texts) else plain.encode_integers(self.values)


def by_value(column: Column, part: KeyPart, type: Type) -> Encoded:
    """Encode a column in the order of `type`, which is not text. The column's own type says how it is spelt."""
    column = column.read_as(type.kind)
    assert column.type
    is_stored = column.form == "stored"
    if (
        is_stored
        and (type.basis == "stored" or not column.type.spelling.nulls)
        and (stored := _stored(column, part, type))
    ):
        return stored
    type = Type(
        "decimal" if type.kind == "float" else type.kind, Spelling(zone=column.type.spelling.zone)
    )  # so that nothing is rounded
    # The kernel reads none of the usual null markers as a value.
    cells = column.cells() if column.is_plain and not column.type.spelling.nulls else column.plain_cells()
    encoded = _at_once(cells, type, part)
    if encoded.nulls is None:
        return encoded
    unread = np.flatnonzero(encoded.nulls)
    present = column.take(unread).present_cells()
    others = _one_by_one(
        cells.take(unread).nulled(present.nulls()), type, part, infinite=is_stored or column.type.kind == "float"
    )
    encoded = encoded.patched(unread, others)
    if others.nulls is not None and (unfit := others.nulls & ~present.is_null()).any():
        if part.folding.trim:
            unfit[unfit] = [bool(value.strip()) for value in present.filter(unfit).to_strings()]
        encoded.misfits = unread[unfit].tolist()
    return encoded


def by_text(cells: Texts, part: KeyPart) -> Encoded:
    """Encode text in the order of its code points."""
    return _text(cells, part, tagged=part.descending or not part.nulls_first)


def by_duration(cells: Texts, part: KeyPart) -> Encoded:
    """Encode texts such as 90s and 5ms by their nanoseconds."""
    text = as_array(cells)
    for unit, zeros in (("ns", 0), ("us", 3), ("ms", 6), ("s", 9)):
        text = pc.replace_substring(text, unit, "0" * zeros)
    return by_value(Column(text, "text"), part, _INTEGER)


def by_identity(cells: Texts, part: KeyPart) -> Encoded:
    """Encode identities so that only equal ones are equal: plain integers by value, then all else."""
    found = plain.classified(cells)
    if not found.count_of(*plain.INTEGERS):
        return _text(cells, part, tagged=True)
    if found.all_are(*plain.INTEGERS, plain.EMPTY):
        return by_value(Column(cells, "text"), part, _INTEGER)
    integers = found.among(*plain.INTEGERS)
    numbers = by_value(Column(cells.filter(integers), "text"), part, _INTEGER)
    encoded = _text(cells, part, tagged=True)
    return Encoded(encoded.as_bytes(part).patched(integers, numbers.as_bytes(part)), encoded.nulls)


def with_words(encoded: Encoded, words: Texts, part: KeyPart) -> Encoded:
    """These texts take the places of its misfits, and are ordered after every value."""
    assert encoded.nulls is not None
    places, texts, nulls = np.array(encoded.misfits), _text(words, part, tagged=True), encoded.nulls.copy()
    nulls[places] = words.is_null()
    return Encoded(encoded.as_bytes(part).patched(places, texts.as_bytes(part)), nulls if nulls.any() else None)


def _text(cells: Texts, part: KeyPart, *, tagged: bool) -> Encoded:
    tag = tagged * (2 if part.descending else 4)
    return Encoded.of_bytes(plain.encode_texts(cells, tag, descending=part.descending))


def _at_once(cells: Texts, type: Type, part: KeyPart) -> Encoded:
    """With null for each value that must be read by itself."""
    sign = -1 if part.descending else 1
    if type.kind in ("int", "decimal"):
        found = plain.classified(cells)
        if found.count_of(plain.BIG_INTEGER, plain.FRACTION, plain.THOUSAND, plain.OTHER):
            return Encoded.of_bytes(plain.encode_numbers(cells, fractions=type.kind != "int", descending=sign < 0))
        unread = None if found.all_are(plain.INTEGER) else ~found.among(plain.INTEGER)
        return Encoded(found.integers if sign > 0 else -found.integers, unread)
    if type.kind == "datetime":
        instants, unread = plain.instants(cells, in_utc=type.spelling.zone == "UTC")
        if unread is None or type.spelling.zone == "UTC":
            return Encoded(sign * instants, unread)
        local = casts.quick_cast(as_array(cells.empty_to_null()), type, pa.timestamp("ns", "UTC"))
        return Encoded(sign * instants, unread) if local is None else _of_integers(local, part)
    targets = {"bool": pa.bool_(), "time": pa.time64("ns"), "date": pa.date32(), "binary": pa.large_binary()}
    values = casts.cast(as_array(cells), type, targets[type.kind])
    if values.type == BINARY:
        return _text(as_texts(values), part, tagged=True)
    return _of_integers(values.cast(pa.int32()) if type.kind == "date" else values, part)


def _of_integers(values: Array, part: KeyPart) -> Encoded:
    integers = integers_of(values if is_.is_signed_integer(values.type) else values.cast(pa.int64()))
    return Encoded(
        -integers if part.descending else integers, strings.to_mask(values.is_null()) if values.null_count else None
    )


def _stored(column: Column, part: KeyPart, type: Type) -> Encoded | None:
    """Stored values that need no detour through text."""
    values, arrow = column.values, column.arrow
    try:
        if is_.is_floating(arrow) and type.basis == "stored":  # every input has floats
            values = _sortable(values.cast(pa.float64()))
        elif (
            is_.is_timestamp(arrow)
            and type.kind == "datetime"
            and (arrow.tz or (column.type or type).spelling.zone == "UTC")
        ):
            values = values.cast(pa.timestamp("ns", "UTC"))
        elif is_.is_date32(arrow) and type.kind == "date":
            values = values.view(pa.int32())
        elif is_.is_date32(arrow) and type.kind == "datetime" and (column.type or type).spelling.zone == "UTC":
            values = pc.multiply_checked(values.view(pa.int32()).cast(pa.int64()), DAY)
        elif not (is_.is_integer(arrow) and type.family == "number"):
            return None
        encoded = _of_integers(values, part)
    except pa.ArrowInvalid:
        return None
    return None if np.any(encoded.values == _LOWEST) else encoded  # which has no negative


def _sortable(floats: Array) -> Array:
    """Floats as integers in the same order, with one zero, and NaN highest."""
    values = floats.fill_null(0).to_numpy() + 0.0
    bits = np.where(np.isnan(values), np.nan, values).view(np.int64)
    ordered = np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
    return pa.array(ordered, mask=strings.to_mask(floats.is_null()) if floats.null_count else None)


def _one_by_one(cells: Texts, type: Type, part: KeyPart, *, infinite: bool) -> Encoded:
    """With `infinite`, the infinities and NaN have their places too."""

    def read(value: str | None) -> Decimal | None:
        if not value or type.kind not in ("int", "decimal", "datetime"):  # any other kind has been read in full
            return None
        try:
            number = Decimal(read_value(value, type))  # type: ignore[arg-type]
        except ValueError:
            if not (infinite and (number := _BEYOND.get(value.strip().lower().lstrip("+"), Decimal(0)))):
                return None
        return number.copy_negate() if part.descending else number

    places, distinct = cells.numbered()
    numbers = list(map(read, distinct.to_strings()))
    nulls = np.array([number is None for number in numbers])[places] if None in numbers else None
    if all(n is None or (n.same_quantum(1) and n.copy_abs() < 2**63) for n in numbers):
        return Encoded(np.array([int(number or 0) for number in numbers], np.int64)[places], nulls)
    return Encoded(Texts.of(None if number is None else number_bytes(number) for number in numbers).take(places), nulls)
