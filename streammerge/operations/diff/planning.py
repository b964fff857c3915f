"""Which fields a diff compares, and how."""

from collections.abc import Collection, Sequence
from typing import Literal

from streammerge.errors import UsageError, shown
from streammerge.formats.format import ROWS
from streammerge.formats.names import FORMATS
from streammerge.messages import say
from streammerge.operations.diff.comparing import Comparer, Side
from streammerge.operations.diff.members import Chosen, Path
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.diff.rule import Form
from streammerge.operations.operation import key_names
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, Layout, locate, locate_member, match
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import TEXT, Spelling, Type


def comparer_for(layout: Layout, inputs: Sequence[Schema], options: DiffOptions) -> Comparer:
    """`layout` is that of the two inputs together."""
    old, new = inputs
    as_spelt = list(match(Layout(tuple(field for field in old.layout or () if field.verbatim)), layout))
    known = Layout((*layout, *layout.beyond))

    def named(name: str, option: str) -> Path:
        return Path(*locate_member(name, known, option, is_sure=not any(e.may_bring_any_field for e in inputs)))

    keys = list(filter(None, key_fields(options, layout)))
    ignored = [named(name, say("{--ignore}")) for name in options.ignore]
    compared = [named(name, say("{--compare}")) for name in options.compare or ()]
    tolerances = {named(name, say("{--tolerance}")): amount for name, amount in options.tolerance.items()}
    names = (
        known.without([*keys, *ignored]).names
        if options.compare is None
        else list(dict.fromkeys(p.field for p in compared))
    )
    sides = _side(old, new, known, options, as_spelt), _side(new, old, known, options, as_spelt)
    typed = [path for side in sides for path in side.types if isinstance(path, Path)]
    in_part = [path for path in compared if path.field not in compared]
    chosen = Chosen(in_part, ignored, [*tolerances, *typed])
    for path in tolerances:
        is_known = path.field in known.by_name or options.compare is not None
        if is_known and not (path.field in names and chosen.counts(path)):
            raise UsageError(say("{--tolerance}: {} is not compared.", shown(path)), "Name a field that is.")
    for name in tolerances:
        field = known.by_name.get(name, Field(name))
        if (type := field.type) and not field.guessed and type.kind != "text" and type.family != "number":
            raise UsageError(
                say("{--tolerance}: {} is {}, not a number.", shown(name), type),
                say("Compare it exactly, or leave it out with {--ignore}."),
            )
    return Comparer(
        names,
        sides,
        known.names,
        whole=options.compare is None and not ignored,
        late=ignored if options.compare is None and layout.open else None,
        tolerances={str(path): amount for path, amount in tolerances.items()},
        folding=options.folding,
        chosen=chosen,
    )


def key_fields(options: DiffOptions, layout: Layout) -> list[str | None]:
    """For each part of the key, the field that it is the whole of."""
    located = [locate(part.field, layout) for part in options.key] if isinstance(options.key, tuple) else []
    return [field.name if field and not path else None for field, path in located]


def key_paths(options: DiffOptions, layout: Layout) -> list[Path]:
    located = (locate(name, layout) for name in key_names(options.key))
    return [Path(field.name, steps) for field, steps in located if field]


def _side(input: Schema, other: Schema, layout: Layout, options: DiffOptions, as_spelt: Collection[str]) -> Side:
    own = Layout((*input.layout, *input.layout.beyond)) if input.layout else Layout()
    names = match(own, layout)
    types = {shared: own.by_name[name].type for shared, name in names.items()}
    for shared, name in names.items():
        declared = (each for each in own.by_name[name].members or () if each.type and each.type.basis == "declared")
        types |= {Path(shared, each.name.split(".")): each.type for each in declared}
    slots = tuple(Slot(shared, name) for shared, name in names.items())
    renames = options.layout == "keep" and any(slot.name != slot.source for slot in slots)
    form: Form | Literal["objects"] = (
        "objects" if input.objects and other.objects else _form(input if input.layout else other)
    )
    for name in as_spelt:
        type = types.get(name) or TEXT
        nulls = type.spelling.nulls if form == "text" else type.spelling.nulls or ()
        # Where only the rows can tell which cells are null markers, they are asked, as for a mixed field.
        has_own_markers = form == "text" and type.kind == "text" and (type.has_markers or type.spelling.mixed)
        types[name] = Type("text", Spelling(nulls=nulls, mixed=has_own_markers), basis="declared")
    holds_already = {shared: own.by_name[name].holds_already for shared, name in names.items()}
    return Side(input.name, form, types, Shape(slots, extras=True, pad=False) if renames else None, holds_already)


def _form(input: Schema) -> Form:
    layout, formats = input.layout or Layout(), [FORMATS[source.format or "csv"] for source in input.sources]
    if all(field.json for field in layout) and ROWS not in formats:
        return "cells" if any(format.cells for format in formats) else "json"
    return "stored" if any(field.json or (field.type and field.type.is_stored) for field in layout) else "text"
