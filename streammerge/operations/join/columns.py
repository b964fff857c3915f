"""Which columns a join writes, and what makes each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from streammerge.errors import UsageError, shown
from streammerge.expressions.errors import Side
from streammerge.expressions.sources import Sources
from streammerge.operations.columns.assembly import Assembler, Part, Picked
from streammerge.operations.columns.chosen import PassedOn, chosen_columns, conditions_of, layouts_of
from streammerge.operations.inputs.input import Input
from streammerge.operations.inputs.keying import locate
from streammerge.operations.join.terms import Terms
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout, match
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import Type, together
from streammerge.structs import dataclass


def assembler_for(terms: Terms, a: Input, b: Input, *, header: bool) -> tuple[Layout | None, Assembler]:
    """The layout is None for A's own objects. Under a `header`, a late field that would be written is an error."""

    def usual() -> tuple[Layout, list[Part]]:
        for input in ([a] if terms.only_filters else [a, b]) if header else ():
            input.close_layout()
        if not terms.only_filters:
            return _all_fields(of_a, of_b, shared, extras=not header)
        return of_a, [PassedOn("a", Shape(tuple(Slot(f.name, f.name, f.type) for f in of_a), extras=not header))]

    inputs: dict[Side, Input] = {"a": a, "b": b}
    of_a, of_b = a.layout or Layout(), b.layout or Layout()
    shared = _shared_keys(terms, of_a, of_b)
    sources = Sources(
        layouts_of(inputs),
        of_a.names if terms.only_filters else shared,
        shared if terms.how in ("right", "outer") else (),
    )
    layout: Layout | None
    if terms.columns is not None:
        layout, parts = chosen_columns(terms.columns, inputs, sources, header=header, usual=usual)
    elif terms.only_filters and a.feed.traits.objects and not header:
        layout, parts = None, [PassedOn("a", None)]
    else:
        layout, parts = usual()
    objects = [input.feed.traits.objects for input in (a, b)]
    return layout, Assembler(parts, objects, conditions_of(terms.where, sources))


@dataclass(frozen=True)
class AWithKeys:
    """A's fields. Where A is absent, the keys that it shares with B come from B."""

    of_a: Shape
    of_b: Shape

    def __call__(self, a: Picked, b: Picked) -> Rows:
        lone_b = replace(b, indices=b.indices[a.absent])
        return a.rows(self.of_a, lone_b.rows(self.of_b) if len(lone_b.indices) else None)


def _shared_keys(terms: Terms, a: Layout, b: Layout) -> dict[str, str]:
    """The key fields that have one name on both sides, by how A spells it and as B does."""
    key_a, key_b = terms.keys
    if not (isinstance(key_a, tuple) and isinstance(key_b, tuple)):
        return {}
    namesakes, shared = match(b, a), {}
    for x, y in zip(key_a, key_b, strict=True):
        (in_a, path_a), (in_b, path_b) = locate(x.field, a), locate(y.field, b)
        if in_a and in_b and not (path_a or path_b) and namesakes.get(in_a.name) == in_b.name:
            shared[in_a.name] = in_b.name
    return shared


def _all_fields(a: Layout, b: Layout, shared: Mapping[str, str], *, extras: bool) -> tuple[Layout, list[Part]]:
    """A's fields, then B's but for the `shared` keys."""
    fields, of_a, keys_of_b, of_b = [], [], [], []
    for field in a:
        twin = b.by_name[shared[field.name]] if field.name in shared else Field(field.name)
        type = together(field.type, twin.type)
        fields.append(replace(field, type=type))
        of_a.append(Slot(field.name, field.name, _as_spelt(type, field)))
        keys_of_b.append(Slot(field.name, shared.get(field.name), _as_spelt(type, twin)))
    clashes = set(match(b, a).values())
    for field in b.without(shared.values()):
        name = _suffixed(field.name, a, b) if field.name in clashes else field.name
        fields.append(replace(field, name=name))
        of_b.append(Slot(name, field.name, field.type))
    return Layout(tuple(fields), extras and (a.open or b.open), extras and (a.tentative or b.tentative)), [
        AWithKeys(Shape(tuple(of_a), extras), Shape(tuple(keys_of_b))),
        PassedOn("b", Shape(tuple(of_b), extras, dropped=frozenset(shared.values()))),
    ]


def _as_spelt(shared: Type | None, own: Field) -> Type | None:
    """The type to read one side's values by."""
    if not (own.type and shared):
        return shared
    return own.type if own.type.format or own.type.kind == shared.kind else shared.spelt_like(own.type)


def _suffixed(name: str, a: Layout, b: Layout) -> str:
    suffixed = f"{name}_b"
    if a.find(suffixed) or b.find(suffixed):
        if a.tentative or b.tentative:
            return _suffixed(suffixed, a, b)
        raise UsageError(
            f"both sides have a field {shown(name)}, and the name {shown(suffixed)} is taken too.",
            "Choose the columns with -c, or give one another name with --rename.",
        )
    return suffixed
