"""What an aggregate is given, as a column that a group can hold, order and tell apart."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streammerge.expressions import choices, exact
from streammerge.expressions.compile import compiled
from streammerge.expressions.nodes import FieldNode, Frame, Node
from streammerge.kernel.binding import Mask, NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import strings
from streammerge.records.keys import key_parts
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.bound_part import BoundPart, Comparison
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema import stored
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field
from streammerge.records.schema.types import BLANK, Kind, Type
from streammerge.structs import dataclass

_PART = KeyPart("")
_WIDER: dict[Kind, Kind] = {"int": "decimal", "date": "datetime"}  # that a live input's later values may be


@dataclass(frozen=True)
class Argument:
    node: Node
    field: Field  # that its values make
    column: Callable[[Frame], Column]

    @staticmethod
    def of(node: Node, used: list[FieldNode]) -> "Argument":
        """Its values are in the plain notation. A field that has them so already is taken as it is."""
        own = node.source.type if isinstance(node, FieldNode) else None
        # Where only most values look like 612 345 678, they may well be codes.
        is_read = own and own.spelling.way == "read" and not (own.spelling.strays and own.family == "number")
        if isinstance(node, FieldNode) and not (own and (own.spelling.format or is_read)):
            return Argument(node, field_of(node), partial(column_of, node))
        value = compiled("", choices.nvl(node.place, node) if isinstance(node, FieldNode) else node, None, used)
        field = Field("", value.type, json=not value.type, guessed=not node.type)
        return Argument(
            node,
            replace(field, type=field.type and replace(field.type, by_value=True, is_levelled=False)),
            value.column,
        )

    def identities(self, column: Column) -> ArrayKeys:
        """Equal for the values that would be one key."""
        by_identity = Comparison(None, untyped=True, by_text=True)
        part = BoundPart(
            _PART, "", (), by_identity, self.field.type or BLANK, holds_values=self.field.holds_values, nests=True
        )
        encoded = part.encode(TableRows({"": column}, len(column)))
        return ArrayKeys(encoded.as_bytes(_PART) if (integers := encoded.as_ints()) is None else integers)

    def check_order(self, frame: Frame, column: Column) -> None:
        """Raise for a value that has no place in the order of its type."""
        type = self.node.type
        if type and type.family == "number" and type.kind != "float":
            self.node.read(frame, type)
        elif type and type.kind != "text" and (misfits := self._by_value(column, type).misfits):
            self.node.read(frame, type)
            frame.check(np.isin(np.arange(len(frame)), misfits), self.node.place, f"is not a valid {type}.")

    def order(self, column: Column) -> NDArray[Any]:
        """Integers that are in the order of its values."""
        type = self.node.type
        if not type:
            return self._untyped_order(column)
        if type.family == "number" and (numbers := exact.of_plain(column)) is not None:
            return exact.comparable(numbers)
        if type.is_code:
            column = column.with_type(type.spelt(nulls=type.spelling.nulls or ()))  # NA is a word among codes
            return _ranks(self._by_value(column, Type("decimal")), column)
        if type.kind != "text":
            return _ranks(self._by_value(column, type), column)
        encode = key_parts.by_duration if type.is_duration else key_parts.by_text
        return _ranks(encode(column.present_cells(), _PART), column)

    def _untyped_order(self, column: Column) -> NDArray[Any]:
        """Numbers are before dates, and those before text."""
        numbers = self._by_value(column, Type("decimal"))
        ranks = _ranks(numbers, column)
        if numbers.misfits:
            others = column.take(places := np.array(numbers.misfits))
            later = _ranks(self._by_value(others, Type("datetime")), others)
            ranks[places] = len(column) + np.unique(later, return_inverse=True)[1]
        return ranks

    def _by_value(self, column: Column, type: Type) -> key_parts.Encoded:
        kind = type.kind if type.certain else _WIDER.get(type.kind, type.kind)
        return key_parts.by_value(column, _PART, Type(kind, basis="stored" if column.form == "stored" else "detected"))


def _ranks(encoded: key_parts.Encoded, column: Column) -> NDArray[Any]:
    """The values that did not fit come last, as text."""
    if encoded.misfits:
        encoded = key_parts.with_words(encoded, column.take(np.array(encoded.misfits)).present_cells(), _PART)
    keys = encoded.values
    return ArrayKeys(keys).ranks() if isinstance(keys, Texts) else keys


def field_of(node: FieldNode) -> Field:
    source = node.source
    type = source.type and replace(source.type, is_levelled=False)  # a group has one spelling
    return Field(source.name, type, source.json, guessed=source.guessed, members=source.members)


def column_of(node: FieldNode, frame: Frame) -> Column:
    """With the spelling that the field's type has, which is one for all the inputs."""
    node.check_as_declared(frame)
    return node.column(frame.sides["a"], node.source.type)


def has_value(column: Column) -> Mask:
    """Other than null, a null marker or empty text."""
    if column.form == "stored" and not (stored.is_string(column.arrow) or (column.type and column.type.spelling.nulls)):
        values = column.values
        return strings.to_mask(values.is_valid()) if values.null_count else np.ones(len(column), np.bool_)
    found: Mask = column.unmarked_cells().sizes > 0
    return found
