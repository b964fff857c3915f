"""The arrays that expressions compute on: how each type is held, read from text, spelt and rearranged.

Text, floats and booleans are Arrow arrays. Exact numbers and moments are tuples of numpy arrays.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from streammerge.expressions import exact, moments
from streammerge.expressions.exact import Exact
from streammerge.expressions.moments import Moments
from streammerge.kernel.binding import Ints, Mask
from streammerge.records.arrays import strings
from streammerge.records.arrays.strings import Array
from streammerge.records.schema import casts, stored
from streammerge.records.schema.types import DATES, Kind, Spelling, Type

Values: TypeAlias = Any

EXACT: tuple[Kind, ...] = ("int", "decimal")
MOMENTS: tuple[Kind, ...] = (*DATES, "time")
INT, DECIMAL, FLOAT, BOOL = Type("int"), Type("decimal"), Type("float"), Type("bool")
VERBATIM = Type("text", Spelling(nulls=()))  # asks for a field's text with its null markers, to pass it on


def parse(text: Array, type: Type) -> Values:
    """Text that does not fit `type` gives null."""
    if type.kind == "text":
        return text
    if type.kind in EXACT:
        return exact.parse(text, type)
    if type.kind in MOMENTS:
        return moments.parse(text, type)
    return casts.cast(text, type, casts.arrow_type(Type(type.kind)))


def spell(values: Values, type: Type) -> Array:
    if isinstance(values, Exact):
        return exact.spell(values)
    if isinstance(values, Moments):
        return moments.spell(values, type)
    return stored.to_text(values)


def present(values: Values) -> Mask:
    """Where there is a value other than null or empty text."""
    if isinstance(values, Exact | Moments):
        return values.valid
    return strings.to_mask((strings.empty_to_null(values) if values.type == strings.STRING else values).is_valid())


def take(values: Values, indices: Ints) -> Values:
    if isinstance(values, Exact | Moments):
        parts: list[Any] = [part[indices] for part in values]
        return type(values)(*parts)
    return values.take(indices)


def interleave(pieces: Sequence[tuple[Ints, Values]]) -> Values:
    """One array from pieces that each give their ascending positions in it."""
    first, *others = parts = [values for positions, values in pieces if len(positions)] or [pieces[0][1]]
    if not others:
        return first
    positions = np.concatenate([positions for positions, _ in pieces])
    order = np.empty_like(positions)
    order[positions] = np.arange(len(positions))
    if isinstance(first, Exact | Moments):
        return take(type(first)(*map(np.concatenate, zip(*parts, strict=True))), order)
    return strings.concat(parts).take(order)
