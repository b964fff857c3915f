"""The key of a whole record, whose fields need not all be known yet."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

from streammerge.errors import UsageError, shown
from streammerge.kernel.texts import Texts, joined
from streammerge.kernel.values import encode_texts
from streammerge.messages import say
from streammerge.operations.inputs.binding_keys import differ_in_notation
from streammerge.plan.schema import Schema
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.bound_part import BoundPart, Comparison
from streammerge.records.keys.keys import ListKeys
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.rows.object_rows import as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.layout import Field, Layout, match
from streammerge.records.schema.meaning import agree
from streammerge.records.schema.remedies import declaration
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import BLANK
from streammerge.runtime.state import PartName

Parts = Mapping[str, BoundPart]  # of one input, by the field's name in the step's layout. A `part` has its own name
_BY_IDENTITY = Comparison(None, untyped=True, by_text=True)


def bind_whole(inputs: Sequence[Schema], shared: Layout, folding: Folding) -> dict[PartName, Parts]:
    """By input."""
    layouts = [input.layout or Layout() for input in inputs]
    owns = {own: {name: own.by_name[its] for name, its in match(own, shared).items()} for own in dict.fromkeys(layouts)}
    parts: dict[Layout, dict[str, BoundPart]] = {own: {} for own in owns}
    by_layout = dict(zip(layouts, inputs, strict=True))
    for name in shared.names:
        fields = [own.get(name, Field(name)) for own in owns.values()]
        _refuse_ambiguous([by_layout[own] for own in owns], fields)
        readings = agree([field.type for field in fields], [field.holds_values for field in fields], folding)
        for own, field, reading in zip(parts.values(), fields, readings, strict=True):
            own[name] = BoundPart(KeyPart(field.name), name, (), _BY_IDENTITY, field.type or BLANK, reading, nests=True)
    return {input.key: parts[layout] for input, layout in zip(inputs, layouts, strict=True)}


def _refuse_ambiguous(inputs: Sequence[Schema], fields: Sequence[Field]) -> None:
    if not differ_in_notation([field.type for field in fields]):
        return
    for input, field in zip(inputs, fields, strict=True):
        if (type := field.type) and type.family and type.spelling.way == "ambiguous" and not input.from_senders:
            option = declaration(field.name, type.spelling.example, type.family, input.name)
            raise UsageError(
                f"{input.name}: {shown(field.name)} has {type.family}s such as {shown(type.spelling.example)}, in a "
                "notation that is ambiguous, and which records are the same depends on it.",
                say("Give its type, as in {}.", option),
            )


def under_shared_names(rows: Rows, parts: Parts) -> Rows:
    """An input may spell a name in another letter case."""
    present = set(rows.fields())
    slots = tuple(
        Slot(name, own) for name, each in parts.items() if (own := each.part.field) != name and own in present
    )
    dropped = frozenset(filter(None, (slot.source for slot in slots)))
    return rows.shaped(Shape(slots, extras=True, pad=False, dropped=dropped)) if slots else rows


class WholeKeys:
    """A key has the identity of each field of the layout, and then of the others in the order in which they turned up.

    A null is a zero byte, and those at a key's end do not count. So a further field changes no earlier key.
    """

    def __init__(self, folding: Folding, counts: Callable[[str], bool]) -> None:
        """Only the fields that it `counts` are in the key."""
        self._folding, self._counts = folding, counts
        self._names: list[str] = []
        self._naming = threading.Lock()

    def of_rows(self, rows: Rows, parts: Parts) -> ArrayKeys:
        """This blocks."""
        return whole_keys(self.identities(under_shared_names(rows, parts), parts).values(), len(rows))

    def identities(self, rows: Rows, parts: Parts) -> dict[str, Texts]:
        """Of each field of the key, in its order. The records are `under_shared_names`. This blocks."""
        present = set(fields := rows.fields())
        with self._naming:
            names = self._names = list(dict.fromkeys([*self._names, *filter(self._counts, [*parts, *fields])]))
        rows.prepare(names)
        return {
            name: self._of(rows, name, parts) if name in present else Texts.repeat(None, len(rows)) for name in names
        }

    def _of(self, rows: Rows, name: str, parts: Parts) -> Texts:
        part = parts.get(name) or BoundPart(
            KeyPart(name, folding=self._folding), name, (), _BY_IDENTITY, holds_values=True, nests=True
        )
        return part.identities(rows)

    def of_objects(self, items: Sequence[Any]) -> ListKeys:
        return ListKeys([self._plain(item, self._counts) for item in items])

    def _plain(self, item: Any, counts: Callable[[str], bool] = lambda name: True) -> Any:
        if isinstance(item, Mapping):
            members = ((name, value) for name, value in item.items() if value is not None and counts(name))
            return {name: self._plain(value) for name, value in members}
        if is_dataclass(item):
            return f"{type(item).__module__}.{type(item).__qualname__}", self._plain(as_record(item), counts)
        return self._folding.apply(item) if isinstance(item, str) else item

    def snapshot(self) -> list[str]:
        return self._names

    def restore(self, saved: list[str]) -> None:
        self._names = saved


def whole_keys(identities: Iterable[Texts], count: int) -> ArrayKeys:
    """Of `count` records, from the identities of their fields."""
    encoded = (encode_texts(each.fill_null(""), 0, descending=False) for each in identities)
    return ArrayKeys(joined(Texts.repeat("", count), *encoded))
