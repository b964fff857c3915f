"""Which fields a diff compares, and how."""

from collections.abc import Sequence
from typing import Literal

from streammerge.errors import UsageError, shown
from streammerge.formats.format import ROWS
from streammerge.formats.names import FORMATS
from streammerge.operations.diff.comparing import Comparer, Side
from streammerge.operations.diff.options import DiffOptions, SyncOptions
from streammerge.operations.diff.rule import Form
from streammerge.operations.inputs.input import Input
from streammerge.operations.inputs.keying import locate
from streammerge.records.schema.layout import Field, Layout, loose, match, union
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import TEXT, Type


async def comparer_for(layout: Layout, old: Input, new: Input, options: DiffOptions) -> Comparer:
    """`layout` is that of the two inputs together."""
    inputs = old, new
    known = await _with_late_fields(layout, inputs, [*(options.compare or ()), *options.ignore, *options.tolerance])

    def named(name: str, option: str) -> str:
        if not known.fields or any(input.may_bring_any_field for input in inputs):
            return field.name if (field := known.find(name)) else name
        return known.require(name, option).name

    keys = list(filter(None, key_fields(options, layout)))
    ignored = [named(name, "--ignore") for name in options.ignore]
    tolerances = {named(name, "--tolerance"): amount for name, amount in options.tolerance.items()}
    if options.compare is None:
        names = known.without([*keys, *ignored]).names
    else:
        names = list(dict.fromkeys(named(name, "--compare") for name in options.compare))
    if idle := [name for name in tolerances if name not in names]:
        raise UsageError(f"--tolerance: {shown(idle[0])} is not compared.", "Name a field that is.")
    for name in tolerances:
        if (type := known.by_name.get(name, Field(name)).type) and type.kind != "text" and type.family != "number":
            raise UsageError(
                f"--tolerance: {shown(name)} is {type}, not a number.",
                "Compare it exactly, or leave it out with --ignore.",
            )
    objects = all(input.feed.traits.objects for input in inputs)
    texts = _text_columns(old, layout) if isinstance(options, SyncOptions) else []
    return Comparer(
        names,
        (_side(old, new, layout, options, objects, texts), _side(new, old, layout, options, objects, texts)),
        known.names,
        whole=options.compare is None and not ignored,
        late=ignored if options.compare is None and layout.open else None,
        tolerances=tolerances,
        folding=options.folding,
        provisional=any(input.provisional for input in inputs),
    )


def key_fields(options: DiffOptions, layout: Layout) -> list[str | None]:
    """For each part of the key, the field that it is the whole of."""
    located = [locate(part.field, layout) for part in options.key] if isinstance(options.key, tuple) else []
    return [field.name if field and not path else None for field, path in located]


async def _with_late_fields(layout: Layout, inputs: Sequence[Input], names: Sequence[str]) -> Layout:
    """An option may name a JSON field that the samples lack, so the files are searched before it is refused."""
    for input in inputs:
        if layout.open and not all(map(layout.find, names)):
            if input.feed.rereadable and input.layout and not input.known.complete:
                await (input.see_all() if input.provisional else input.known.take_all())
            wanted = {loose(name) for name in names if not layout.find(name)}
            found = (Field(name, json=True) for name in input.known.beyond if loose(name) in wanted)
            layout = union([layout, Layout(tuple(found))])
    return layout


def _side(
    input: Input, other: Input, layout: Layout, options: DiffOptions, objects: bool, texts: Sequence[str]
) -> Side:
    own = input.layout or Layout()
    names = match(own, layout)
    types = {name: input.type_beyond(name) for name in input.known.beyond}
    types |= {shared: own.by_name[name].type for shared, name in names.items()}
    slots = tuple(Slot(shared, name) for shared, name in names.items())
    renames = options.layout == "keep" and any(slot.name != slot.source for slot in slots)
    form: Form | Literal["objects"] = "objects" if objects else _form(input if input.as_read else other)
    for name in texts:
        nulls = (types.get(name) or TEXT).nulls
        types[name] = Type("text", basis="declared", nulls=nulls if form == "text" else nulls or ())
    return Side(input.feed.name, form, types, Shape(slots, extras=True, pad=False) if renames else None)


def _text_columns(table: Input, layout: Layout) -> list[str]:
    """These get each value as it is spelt, so that is how a sync compares them."""
    own = table.layout or Layout()
    types = {name: own.by_name[its].type for name, its in match(own, layout).items()}
    return [name for name, type in types.items() if type and type.is_of_a_table and type.kind == "text"]


def _form(input: Input) -> Form:
    layout, formats = input.as_read or Layout(), [FORMATS[later.now() or "csv"] for later in input.feed.formats]
    if all(field.json for field in layout) and ROWS not in formats:
        return "cells" if any(format.cells for format in formats) else "json"
    return "stored" if any(field.json or (field.type and field.type.is_stored) for field in layout) else "text"
