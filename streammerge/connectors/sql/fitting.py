"""Spelling a field's values for a table's column, and finding those that the column would round or cut.

A database does both without a word. Much of what it refuses, such as an integer that is too large, is left to it.
"""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np

from streammerge.connectors.sql.columns import TableColumn
from streammerge.errors import shown
from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import NULL, Array, as_array, as_texts
from streammerge.records.schema import casts, spelling, stored
from streammerge.records.schema.column import Column
from streammerge.records.schema.meaning import Reading, identities
from streammerge.records.schema.notations import NOT_FINITE
from streammerge.records.schema.remedies import declaration
from streammerge.records.schema.scalars import NUMBER, survives_float
from streammerge.records.schema.types import NUMBERS, TEXT, Spelling, Type
from streammerge.structs import dataclass

# Values that some databases have beyond the usual ones. The others refuse them.
_BEYOND = {
    "date": "-?infinity|[0-9-]+ BC|0000-00-00",
    "datetime": "-?infinity|[0-9-]+ [0-9:+]+ BC|0000-00-00 00:00:00",
    "time": "(?:-[0-9]+|2[4-9]|[3-9][0-9]|[0-9]{3}):[0-9]{2}:[0-9]{2}",
}
_COUNT = r"0|-?[1-9][0-9]{0,17}|-?[1-9][0-9]{0,6}\.[0-9]{1,8}"
_WITH_ZEROS = r" *(?:\+|-?0[0-9]).*"
_WITH_OFFSET = r".*:.*[Zz+-][0-9:]*"
_BY_VALUE = Reading(Type("decimal", Spelling(nulls=())))
_MICROSECONDS_A_DAY = 86_400 * 10**6


def given(column: Column, target: TableColumn) -> Texts:
    """The values that are not null for this column. Text keeps a marker such as NA, unless that has been declared."""
    type = column.type or TEXT
    if target.kind in ("text", "binary"):
        is_spelt = column.form == "text" or type.spelling.nulls is not None
        # Only text may hold a long number or one in a notation, which does not make the field's markers values.
        needs_text = type.is_long_number or (type.kind == "text" and not type.is_plain)
        as_read = type if needs_text else Type("text", Spelling(nulls=type.spelling.nulls))
        return column.with_type(as_read).unmarked_cells() if is_spelt else column.cells()
    if column.form != "text" and type.spelling.nulls is None and target.kind in NUMBERS:  # so NaN is a value
        cells = column.read_as("decimal").present_cells()
        return cells.patched(odd := spelling.matching(column.cells(), NOT_FINITE), column.cells().filter(odd))
    return column.read_as(target.kind or "text").present_cells()


def fitted(column: Column, target: TableColumn) -> Texts:
    """As `given`, in the spelling that every database reads exactly, and null where the column cannot hold one."""
    text = as_array(given(column, target))
    if target.pattern:
        values = _matching(text, target.pattern)
    elif target.kind == "text":
        values = _text(text, target)
    elif target.kind == "binary":
        data = column.with_type(Type("binary", Spelling(nulls=()))).typed(pa.binary())
        values = _where(pc.equal(pc.binary_length(data), target.size) if target.padded else data.is_valid(), text)
    elif target.kind == "bool":
        values = _matching(spelling.as_booleans(text), "true|false")
    else:
        values = (_as_numbers if target.kind in NUMBERS else _as_moments)(column, text, target)
    return as_texts(values)


@dataclass(frozen=True)
class Unchanged:
    """Finds the values that differ from a column's only until they are written, as NA does from null."""

    target: TableColumn

    def __call__(self, held: Column, values: Column) -> Mask:
        before, after = fitted(held, self.target), fitted(values, self.target)
        if self.target.kind in NUMBERS:
            before, after = map(_by_value, (before, after))
        are_null = held.cells().is_null() & given(values, self.target).is_null()
        found: Mask = are_null | ~(after.is_null() | before.differ(after))
        return found


def _by_value(numbers: Texts) -> Texts:
    text = pc.replace_substring(strings.ascii_lower(as_array(numbers)), "inity", "")
    return as_texts(identities(Column(text, "text"), _BY_VALUE))


def _as_numbers(column: Column, text: Array, target: TableColumn) -> Array:
    type, numbers = column.type or TEXT, column.read_as("decimal")
    is_ambiguous = numbers.type and numbers.type.spelling.way == "ambiguous"
    values = _numbers(_matching(text, "-?[0-9]+") if is_ambiguous else numbers.plain(), target)
    if not _is_declared_number(type):
        values = _where(pc.invert(strings.fullmatch(text, _WITH_ZEROS)), values)
    if target.kind != "int" and values.null_count > text.null_count:
        values = pc.coalesce(values, _matching(text, "-?Infinity" if target.floats else NOT_FINITE))
    return values


def _is_declared_number(type: Type) -> bool:
    """Else 007 may be a code."""
    return type.basis == "declared" and type.kind in NUMBERS


def _as_moments(column: Column, text: Array, target: TableColumn) -> Array:
    type = column.type or TEXT
    moments = (
        column
        if type.spelling.format and type.family
        else column.read_as("time" if target.kind == "time" else "datetime")
    )
    plain = moments.plain()
    if moments.type and moments.type.spelling.way == "ambiguous":
        plain = _where(pc.equal(plain, text), plain)
    if target.floats:
        return _spelt_moments(plain, text, target, may_count=column.form != "text" or target.kind != "date")
    return pc.coalesce(_moments(plain, type.spelling.zone, target), _matching(text, _BEYOND[target.kind or ""]))


def misfit(column: Column, name: str, target: TableColumn) -> tuple[str, str]:
    """The problem and the remedy, for a column of one value that does not fit."""
    value, type = column.cells().to_strings()[0], column.type or TEXT
    problem = f"{shown(name)} {shown(value)} does not fit its column exactly, which is {target.declared or 'untyped'}."
    if target.kind != "text" and type.family and type.spelling.way == "ambiguous":
        remedy = say("Give its type, as in {}.", declaration(name, value, type.family))
        return f"{shown(name)} {shown(value)} is in a notation that is ambiguous.", remedy
    if target.kind in NUMBERS and re.fullmatch(_WITH_ZEROS, value) and not _is_declared_number(type):
        return (
            problem,
            say("If it is a code, make the column text. If it is a number, say so with {--type:{}=decimal}.", name),
        )
    return problem, say(
        "Correct the value, give its notation with {--type}, round it with {-c}, or change the column's type."
    )


def _where(condition: Array, values: Array) -> Array:
    return pc.if_else(condition, values, NULL) if condition.false_count or condition.null_count else values


def _matching(text: Array, pattern: str) -> Array:
    return _where(strings.fullmatch(text, pattern), text)


def _text(text: Array, target: TableColumn) -> Array:
    def stays(value: str) -> str | None:
        is_number = NUMBER.fullmatch(value.strip())
        return value if not is_number or re.fullmatch("0|-?[1-9][0-9]{0,17}", value) else None

    if target.loses:
        text = _where(pc.invert(pc.match_substring_regex(text, target.loses)), text)
    if target.size is not None:  # spaces that only fill a column are no part of its value
        lengths = pc.utf8_length(pc.utf8_rtrim(text, " ") if target.padded else text)
        text = _where(pc.less_equal(lengths, target.size), text)
    if target.floats:
        text = strings.patched(text, strings.fullmatch(text, r"[\s0-9eE.+-]+"), strings.each(stays))
    return text


def _numbers(plain: Array, target: TableColumn) -> Array:
    def without_exponent(value: str) -> str | None:
        return format(number, "f") if abs((number := Decimal(value)).adjusted()) < 1000 else None

    def in_four_bytes(value: str) -> str | None:
        return value if abs(float(value)) < 3.5e38 and Decimal(str(np.float32(value))) == Decimal(value) else None

    def in_eight_bytes(value: str) -> str | None:
        is_integer = target.kind != "float" and re.fullmatch("-?[0-9]{1,19}", value) and -(2**63) <= int(value) < 2**63
        return value if is_integer or (target.kind != "int" and survives_float(value)) else None

    text = as_array(spelling.json_numbers(as_texts(plain)))
    if target.scale is not None:
        if strings.has_any(text, b"eE"):
            text = strings.patched(text, strings.fullmatch(text, ".*[eE].*"), strings.each(without_exponent))
        whole = "[0-9]+" if target.scale >= 0 else f"(?:0|[0-9]*0{{{-target.scale}}})"
        if target.kind == "decimal" and target.size and 0 <= target.scale < target.size < 1000 and not target.floats:
            whole = f"0*[0-9]{{1,{target.size - target.scale}}}"
        text = _matching(text, rf"-?{whole}(?:\.[0-9]{{0,{max(target.scale, 0)}}}0*)?")
    if target.kind == "int" and strings.has_any(text, b"."):
        text = pc.replace_substring_regex(text, r"\.0*$", "")
    if target.single:
        return strings.patched(text, strings.fullmatch(text, ".{7,}|.*[eE].*"), strings.each(in_four_bytes))
    if target.kind == "float" or target.floats:
        return strings.patched(text, strings.fullmatch(text, ".{16,}|.*[eE].*"), strings.each(in_eight_bytes))
    return text


def _spelt_moments(plain: Array, text: Array, target: TableColumn, *, may_count: bool) -> Array:
    """SQLite keeps a time as text, or as a count such as that of the seconds since 1970."""
    whole = pc.replace_substring_regex(plain, r"(:[0-9]{2})[.,][0-9]+", r"\1")
    arrow = pa.time64("us") if target.kind == "time" else pa.timestamp("us")
    values = _where(casts.cast(whole, Type(stored.kind_of(arrow)), arrow).is_valid(), plain)
    return pc.coalesce(values, _matching(text, _COUNT)) if may_count else values


def _moments(plain: Array, zone: str, target: TableColumn) -> Array:
    """A column without a zone gets the time on the clock of the input's zone, which is how it is read back."""
    if target.kind == "time":
        values = casts.cast(plain, Type("time"), pa.time64("us"))
    elif target.zoned:
        values = casts.cast(plain, Type("datetime", Spelling(zone=zone)), pa.timestamp("us", "UTC"))
    else:
        values = casts.cast(plain, Type("datetime"), pa.timestamp("us"))
        if zone != "UTC":
            local = pc.local_timestamp(values.cast(pa.timestamp("us", zone)))
            again = casts.cast(stored.to_text(local), Type("datetime", Spelling(zone=zone)), values.type)
            # In autumn an hour comes twice, and only one of them is read back.
            local = pc.if_else(pc.equal(again, values), local, pa.scalar(None, local.type))
            values = pc.if_else(strings.fullmatch(plain, _WITH_OFFSET), local, values)
    step = _MICROSECONDS_A_DAY if target.kind == "date" else 10 ** (6 - min(target.scale or 0, 6))
    is_whole = values.cast(pa.int64()).fill_null(0).to_numpy() % step == 0
    text = _where(pa.array(is_whole), stored.to_text(values))
    return strings.cut(text, 0, 10) if target.kind == "date" else text


def for_field(column: TableColumn, type: Type | None) -> TableColumn:
    """A column that has no type of its own takes each field's values as they are."""
    if column.counts and not column.floats and type and type.kind == "int":
        return replace(column, kind="int", scale=0)
    if column.kind:
        return column
    kind = type.kind if type else "text"
    return replace(column, kind="decimal" if kind in NUMBERS else kind, floats=column.floats or kind != "text")
