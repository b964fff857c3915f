"""Quoted text against a field in a notation, where '5,000' equals 5,000.00 and '07/04/2024' equals 7/4/2024."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from streammerge.expressions.nodes import Computed, Constant, FieldNode, Frame, Node, kind_of
from streammerge.messages import say
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import Array
from streammerge.records.schema.column import Column
from streammerge.records.schema.notations import FORMS, TWO_FACED, form_of
from streammerge.records.schema.scalars import Scalar, read_value
from streammerge.records.schema.types import WIDEST, Spelling, Type


def or_by_value(spelt: Computed, is_equal: bool, left: Node, others: Sequence[Node]) -> Computed:
    """Amend a comparison of texts, so that the same value is equal however it is spelt."""
    field, texts = (others[0], [left]) if isinstance(left, Constant) else (left, others)
    if not (isinstance(field, FieldNode) and (own := field.source.type) and own.spelling.way in ("read", "ambiguous")):
        return spelt
    constants = (each for each in texts if isinstance(each, Constant) and kind_of(each) == "text")
    wanted = {value for each in constants if (value := _value_of(each, field, own)) is not None}
    if not wanted:
        return spelt
    read, plain = _own(own), _plain(own)

    def compute(frame: Frame) -> Array:
        distinct = frame.values(field, read, Column.plain).fill_null("").dictionary_encode()
        found = np.array([_read(each, plain) in wanted for each in distinct.dictionary.to_pylist()], np.bool_)
        return pc.if_else(pa.array(found[distinct.indices.to_numpy()]), is_equal, spelt.compute(frame))

    return replace(spelt, compute=compute, quick=None)


def _own(own: Type) -> Type:
    """Two texts in one ambiguous notation are equal or not, whichever it is."""
    either = TWO_FACED.get(own.spelling.notation or "", [own.spelling.notation])[0]
    return own.read_as(WIDEST[own.family]).spelt(notation=either)


def _plain(own: Type) -> Type:
    return Type(WIDEST[own.family], Spelling(zone=own.spelling.zone))


def _read(text: str, type: Type) -> Scalar | None:
    with suppress(ValueError):
        return read_value(text, type)
    return None


def _value_of(constant: Constant, field: FieldNode, own: Type) -> Scalar | None:
    """In the field's notation, or else in the plain one. None for a word, or a code such as 007."""
    text = constant.text or ""
    if (form := form_of(text)) in (None, "007") or FORMS[form or ""].family != own.family:
        return None
    if own.spelling.way == "ambiguous":
        return _read(text, _own(own)) if form == own.spelling.notation else None
    readings = (_read(text, type) for type in (_own(own), _plain(own)))
    value = next((each for each in readings if each is not None), None)
    if value is None and not own.spelling.strays:
        raise constant.place.refusal(
            f"{constant.place} is not in the notation of {field.place}.",
            say("Write it as in {}. To compare the field as text, declare it so with {--type}.", own.spelling.notation),
        )
    return value
