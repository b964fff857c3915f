"""Which columns a join writes, and what makes each."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from streammerge.expressions.sources import Sources
from streammerge.operations.columns.assembly import Assembler, Part
from streammerge.operations.columns.chosen import (
    PassedOn,
    assembler_of,
    chosen_columns,
    shape_of_all,
    visible_layout,
)
from streammerge.operations.join.terms import Terms
from streammerge.operations.sides.fields import side_by_side
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Layout, locate, match


def bind_columns(terms: Terms, a: Schema, b: Schema) -> tuple[Layout | None, Assembler, Collection[str]]:
    """The result's layout, what makes its records, and the names that expressions use."""

    def usual() -> tuple[Layout, list[Part]]:
        if not terms.only_filters:
            return side_by_side(a, b, shared)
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
