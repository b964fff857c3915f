"""Which columns a join writes, and what makes each."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from streammerge.errors import UsageError, shown
from streammerge.expressions.sources import Sources
from streammerge.messages import say
from streammerge.operations.columns.assembly import Assembler, Part
from streammerge.operations.columns.chosen import (
    AWithKeys,
    PassedOn,
    as_spelt,
    assembler_of,
    chosen_columns,
    shape_of_all,
    visible_layout,
)
from streammerge.operations.join.terms import Terms
from streammerge.plan.description import Pace
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, Layout, in_both, locate, match
from streammerge.records.schema.shape import Shape, Slot


def bind_columns(terms: Terms, a: Schema, b: Schema) -> tuple[Layout | None, Assembler, Collection[str]]:
    """The result's layout, what makes its records, and the names that expressions use."""

    def usual() -> tuple[Layout, list[Part]]:
        if not terms.only_filters:
            return _all_fields(a, b, shared)
        return replace(a.layout or Layout(), diff=None), [PassedOn("a", None if a.objects else shape_of_all(a))]

    of_a, of_b = visible_layout(a), visible_layout(b)
    shared = _shared_keys(terms, of_a, of_b)
    sources = Sources(
        {"a": of_a, "b": of_b},
        of_a.names if terms.only_filters else shared,
        shared if terms.how in ("right", "outer") else (),
    )
    layout, parts = (
        usual() if terms.columns is None else chosen_columns(terms.columns, {"a": a, "b": b}, sources, usual)
    )
    assembler = assembler_of(parts, {"a": a, "b": b}, terms.where, sources)
    return layout if layout.fields else None, assembler, sources.used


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


def _all_fields(input_a: Schema, input_b: Schema, shared: Mapping[str, str]) -> tuple[Layout, list[Part]]:
    """A's fields, then B's but for the `shared` keys."""
    a, b = input_a.layout or Layout(), input_b.layout or Layout()
    fields, of_a, keys_of_b, of_b = [], [], [], []
    for field in a:
        twin = b.find(shared[field.name]) if field.name in shared else None
        fields.append(both := in_both(field, twin) if twin else field)
        if twin or not field.late:
            of_a.append(Slot(field.name, field.name, as_spelt(both.type, field)))
            keys_of_b.append(Slot(field.name, twin.name if twin else None, as_spelt(both.type, twin or Field(""))))
    clashes = set(match(b, a).values())
    for field in b.without(shared.values()):
        name = _suffixed(field.name, a, b) if field.name in clashes else field.name
        fields.append(replace(field, name=name, part=a.depth + field.part))
        if name != field.name or not field.late:
            of_b.append(Slot(name, field.name, field.type))
    beyond = (*a.beyond, *(field for field in b.beyond if not a.find(field.name)))
    # A live side that has ended without a record has no fields to check a name against.
    tentative = (
        a.tentative or b.tentative or any(not each.layout and each.pace > Pace.STORED for each in (input_a, input_b))
    )
    return Layout(tuple(fields), a.open or b.open, tentative, beyond), [
        AWithKeys(Shape(tuple(of_a), shape_of_all(input_a).extras), Shape(tuple(keys_of_b))),
        PassedOn("b", Shape(tuple(of_b), shape_of_all(input_b).extras, dropped=frozenset(shared.values()))),
    ]


def _suffixed(name: str, a: Layout, b: Layout) -> str:
    suffixed = f"{name}_b"
    if a.find(suffixed) or b.find(suffixed):
        if a.tentative or b.tentative:
            return _suffixed(suffixed, a, b)
        raise UsageError(
            f"both sides have a field {shown(name)}, and the name {shown(suffixed)} is taken too.",
            say("Choose the columns with {-c}, or give one another name with {--rename}."),
        )
    return suffixed
