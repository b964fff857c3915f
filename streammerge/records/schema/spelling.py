"""What `notations` says of one value, for arrays of text: which are null, and how the others are spelt plainly."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

import numpy as np

from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts
from streammerge.kernel.values import ESCAPED_NULL, EXPONENT, MARKER, NUMBERS, classified
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.strings import NULL, Array
from streammerge.records.schema.notations import (
    ALWAYS_NULL,
    BITS,
    JSON_NUMBER,
    NOTATIONS,
    WHOLE_NUMBER,
    form_of,
)
from streammerge.records.schema.scalars import NUMBER, number_text, plain_spelling
from streammerge.records.schema.types import Type

FEW = 1000  # values, which take less time in Python than RE2 takes to compile a pattern, or Arrow to load


def marked(cells: Texts, nulls: tuple[str, ...] | None, *, usual: bool) -> Mask | None:
    """Which values are null markers, or None if none is. Unless `nulls` are declared, `usual` adds NA and its like."""
    if nulls is None and usual:
        found = classified(cells)
        return found.among(ESCAPED_NULL, MARKER) if found.count_of(ESCAPED_NULL, MARKER) else None
    mask = np.zeros(len(cells), np.bool_)
    for null in filter(None, [ALWAYS_NULL] if nulls is None else nulls):
        mask |= ~cells.differ(null)
        if form_of(null):  # which would else be read as a number or a date, whatever spaces stand around it
            padded = np.flatnonzero((cells.first_bytes() == ord(" ")) | (cells.last_bytes() == ord(" ")))
            mask[padded] |= matching(cells.take(padded), f" *{re.escape(null)} *")
    return mask if mask.any() else None


def matching(cells: Texts, pattern: str) -> Mask:
    """Which values match the whole of one of the patterns in `notations`."""
    if len(cells) > FEW:
        return strings.to_mask(strings.fullmatch(strings.as_array(cells), pattern))
    matches = re.compile(pattern, re.ASCII).fullmatch if len(cells) else bool
    return np.array([value is not None and bool(matches(value)) for value in cells.to_strings()], np.bool_)


def respelt(text: Array, type: Type) -> Array:
    """Text in the type's format or notation, spelt plainly. What is not in it becomes null."""
    if type.is_plain:
        return text
    if type.reads_bits:
        return as_booleans(text)
    if type.spelling.notation and not type.spelling.format and (notation := NOTATIONS[type.spelling.notation]).marks:
        text = pc.utf8_trim_whitespace(text)
        text = pc.if_else(strings.fullmatch(text, f"{WHOLE_NUMBER}|{notation.pattern}"), text, NULL)
        mark, *separators = notation.marks
        for separator in separators:
            text = pc.replace_substring(text, separator, "")
        return pc.replace_substring(text, mark, ".")
    return each_distinct(text, lambda value: plain_spelling(value, type))


def as_booleans(text: Array) -> Array:
    """Each value that a database takes for a boolean as true or false. The others stay."""
    for word in ("true", "false"):
        pattern = f"(?i:{'|'.join([word, *(bit for bit in BITS if BITS[bit] == word)])})"
        text = pc.if_else(strings.fullmatch(text, pattern), strings.literal(word), text)
    return text


def json_numbers(cells: Texts) -> Texts:
    """Numbers such as 007 and +.5 as JSON spells them. What is no number becomes null."""

    def spelt(value: str | None) -> str | None:
        if value is None or re.fullmatch(JSON_NUMBER, value):
            return value
        return number_text(Decimal(value.strip())) if NUMBER.fullmatch(value.strip()) else None

    if not (others := ~classified(cells).among(*NUMBERS, EXPONENT)).any():
        return cells
    places, distinct = cells.filter(others).numbered()
    return cells.patched(others, Texts.of(map(spelt, distinct.to_strings())).take(places))


def each_distinct(text: Array, function: Callable[[str], str]) -> Array:
    """Apply a function once to each value, with null where it raises ValueError."""

    def tried(value: str) -> str | None:
        with suppress(ValueError):
            return function(value)
        return None

    distinct = text.dictionary_encode()
    return strings.array(list(map(tried, distinct.dictionary.to_pylist()))).take(distinct.indices)
