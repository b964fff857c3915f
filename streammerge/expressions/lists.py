"""Lists, which expressions hold as JSON text."""

from collections.abc import Callable

import numpy as np

from streammerge.expressions.errors import Place
from streammerge.expressions.nodes import Computed, FieldNode, Frame, Node, constant_text
from streammerge.expressions.values import Values
from streammerge.kernel import json
from streammerge.kernel.binding import Ints
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.json_rows import member
from streammerge.records.schema import stored
from streammerge.records.schema.column import Column
from streammerge.records.schema.types import TEXT, Type
from streammerge.structs import dataclass

_OF_TEXTS = Type("text", nested=((None, TEXT.spelt(nulls=())),))


@dataclass(eq=False)
class ListOfTexts:
    place: Place
    json: Callable[[Frame], Array]
    type: Type | None = _OF_TEXTS
    fielded: bool = False

    def read(self, frame: Frame, wanted: Type) -> Values:
        return Computed(self.place, TEXT, self.json).read(frame, wanted)


def split(place: Place, text: Node, separator: Node) -> Node:
    if not (mark := constant_text(separator, "a separator such as ','")):
        raise separator.place.refusal("the separator is empty.", "To take one character, use substr.")
    return ListOfTexts(place, lambda frame: stored.to_json(pc.split_pattern(text.read(frame, TEXT), mark)))


def element(place: Place, node: Node, index: str) -> Node:
    """`index` is in its brackets."""
    if not isinstance(node, ListOfTexts):
        raise place.refusal(f"{node.place} has an index, but gives no list.", "Only split gives one.")
    return Computed(place, TEXT, lambda frame: member(strings.as_texts(node.json(frame)), str(index)).text())


def element_counts(frame: Frame, node: Node) -> Ints | None:
    """-1 for a value that is no list. None if no value can be one."""
    if isinstance(node, ListOfTexts):
        return json.elements(strings.as_texts(node.json(frame)))[0]
    return np.asarray(frame.spelt(node, _counts_in)) if isinstance(node, FieldNode) else None


def _counts_in(column: Column) -> Array:
    may_have_lists = column.form == "json" or (column.form == "stored" and stored.is_nested(column.arrow))
    return pa.array(json.elements(column.json_cells())[0] if may_have_lists else np.full(len(column), -1))
