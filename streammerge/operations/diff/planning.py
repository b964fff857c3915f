"""Which fields a diff compares, and how."""

from collections.abc import Collection, Sequence
from typing import Literal

from streammerge.errors import UsageError, shown
from streammerge.formats.format import ROWS
from streammerge.formats.names import FORMATS
from streammerge.messages import say
from streammerge.operations.diff.comparing import Comparer, Side
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.diff.rule import Form
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, Layout, locate, match
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import TEXT, Spelling, Type


def comparer_for(layout: Layout, inputs: Sequence[Schema], options: DiffOptions) -> Comparer:
    """`layout` is that of the two inputs together."""
    old, new = inputs
    as_spelt = list(match(Layout(tuple(field for field in old.layout or () if field.verbatim)), layout))
    known = Layout((*layout, *layout.beyond))

    def named(name: str, option: str) -> str:
        if not known.fields or any(input.may_bring_any_field for input in inputs):
            return field.name if (field := known.find(name)) else name
        return known.require(name, option).name

    keys = list(filter(None, key_fields(options, layout)))
    ignored = [named(name, say("{--ignore}")) for name in options.ignore]
    tolerances = {named(name, say("{--tolerance}")): amount for name, amount in options.tolerance.items()}
    if options.compare is None:
        names = known.without([*keys, *ignored]).names
    else:
        names = list(dict.fromkeys(named(name, say("{--compare}")) for name in options.compare))
    if idle := [
        name for name in tolerances if name not in names and (name in known.by_name or options.compare is not None)
    ]:
        raise UsageError(say("{--tolerance}: {} is not compared.", shown(idle[0])), "Name a field that is.")
    for name in tolerances:
        field = known.by_name.get(name, Field(name))
        if (type := field.type) and not field.guessed and type.kind != "text" and type.family != "number":
            raise UsageError(
                say("{--tolerance}: {} is {}, not a number.", shown(name), type),
                say("Compare it exactly, or leave it out with {--ignore}."),
            )
    return Comparer(
        names,
        (_side(old, new, known, options, as_spelt), _side(new, old, known, options, as_spelt)),
        known.names,
        whole=options.compare is None and not ignored,
        late=ignored if options.compare is None and layout.open else None,
        tolerances=tolerances,
        folding=options.folding,
    )


def key_fields(options: DiffOptions, layout: Layout) -> list[str | None]:
    """For each part of the key, the field that it is the whole of."""
    located = [locate(part.field, layout) for part in options.key] if isinstance(options.key, tuple) else []
    return [field.name if field and not path else None for field, path in located]


def _side(input: Schema, other: Schema, layout: Layout, options: DiffOptions, as_spelt: Collection[str]) -> Side:
    own = Layout((*input.layout, *input.layout.beyond)) if input.layout else Layout()
    names = match(own, layout)
    types = {shared: own.by_name[name].type for shared, name in names.items()}
    slots = tuple(Slot(shared, name) for shared, name in names.items())
    renames = options.layout == "keep" and any(slot.name != slot.source for slot in slots)
    form: Form | Literal["objects"] = (
        "objects" if input.objects and other.objects else _form(input if input.layout else other)
    )
    for name in as_spelt:
        nulls = (types.get(name) or TEXT).spelling.nulls
        types[name] = Type("text", Spelling(nulls=nulls if form == "text" else nulls or ()), basis="declared")
    return Side(input.name, form, types, Shape(slots, extras=True, pad=False) if renames else None)


def _form(input: Schema) -> Form:
    layout, formats = input.layout or Layout(), [FORMATS[source.format or "csv"] for source in input.sources]
    if all(field.json for field in layout) and ROWS not in formats:
        return "cells" if any(format.cells for format in formats) else "json"
    return "stored" if any(field.json or (field.type and field.type.is_stored) for field in layout) else "text"
