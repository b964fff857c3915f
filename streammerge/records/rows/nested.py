"""JSON objects and arrays as Arrow's structs and lists: counting what they hold, and converting them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from streammerge.kernel import json
from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.arrow import is_, pa
from streammerge.records.arrays.strings import Array, as_type, to_mask
from streammerge.records.rows.json_members import Members
from streammerge.records.schema.column import Column
from streammerge.records.schema.stored import kind_of
from streammerge.records.schema.tally import MOST_MEMBERS, Tally
from streammerge.records.schema.types import Spelling, Type

IS_JSON = b"streammerge.json"  # in the metadata of a member whose values have no one type, and so are JSON text
_DEEPEST = 24  # levels, below which values stay JSON text


def count_nested(tally: Tally, values: Texts, depth: int = 0) -> None:
    """Add to a tally how these JSON values start, and what those that are objects and arrays hold."""
    firsts = values.first_bytes()
    tally.openings |= {
        chr(first) if first in b'{["' else "?" for first in np.unique(firsts).tolist() if first not in b"\0n"
    }
    if depth >= _DEEPEST or tally.openings not in ({"{"}, {"["}):
        return
    inner: Mapping[str | None, Texts]
    if tally.openings == {"["}:
        inner = {None: json.elements(values)[1]}
    else:
        members = Members(values)
        inner = {name: members.values.take(members.of(name)) for name in members.names[: MOST_MEMBERS + 1]}
    for name, own in inner.items():
        words = own.patched(~own.differ('""'), '"empty"')  # which is text here, and no empty cell
        Column(words, "json").count(member := tally.members.setdefault(name, Tally()), ())
        count_nested(member, own, depth + 1)
    tally.forget_if_too_wide()


def as_nested(values: Texts, arrow: pa.DataType, zone: str) -> Array:
    """JSON values as a struct or a list, with null for each that does not fit it exactly."""
    return _converted(values, pa.field("", arrow), zone)[0]


def _converted(values: Texts, field: pa.Field, zone: str) -> tuple[Array, Mask]:
    """Also gives which did not fit."""
    arrow, firsts = field.type, values.first_bytes()
    present = (firsts != 0) & (firsts != ord("n"))
    if is_.is_struct(arrow):
        members = Members(values)
        children, unfit = zip(*(_converted(members.column(child.name), child, zone) for child in arrow), strict=True)
        unknown = members.counts(np.array([arrow.get_field_index(name) < 0 for name in members.names], np.bool_)) > 0
        fits = (firsts == ord("{")) & ~np.logical_or.reduce([unknown, *unfit])
        return pa.StructArray.from_arrays(children, fields=list(arrow), mask=pa.array(~fits)), present & ~fits
    if is_.is_list(arrow):
        widths, elements = json.elements(values)
        items, unfit_items = _converted(elements, arrow.value_field, zone)
        fits, offsets = widths >= 0, np.append(0, np.cumsum(widths.clip(0)))
        fits[offsets.searchsorted(np.flatnonzero(unfit_items), "right") - 1] = False
        return pa.ListArray.from_arrays(
            pa.array(offsets, pa.int32()), items, arrow, mask=pa.array(~fits)
        ), present & ~fits
    if IS_JSON in (field.metadata or {}):
        return as_type(values.nulled(~present), arrow), np.zeros(len(values), np.bool_)
    spelling = Spelling(zone=zone if is_.is_timestamp(arrow) and arrow.tz else "UTC", nulls=())
    column = Column(values, "json", Type(kind_of(arrow), spelling))
    typed = column.typed(arrow)
    return typed, to_mask(typed.is_null()) & (column.cells().sizes > 0)
