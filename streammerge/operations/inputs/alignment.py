"""Bringing the inputs of a merge, a sort, a split or a diff to one layout. This is a part of binding."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from streammerge.errors import UsageError, shown
from streammerge.formats.names import FORMATS
from streammerge.messages import say
from streammerge.operations.inputs.declared import with_declared_types
from streammerge.operations.inputs.intake import Fitting
from streammerge.operations.operation import LayoutOptions
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, Layout, Policy, combine, differences, locate, loose, match
from streammerge.records.schema.notations import BITS, CODE, FORMS, form_of, respelt
from streammerge.records.schema.scalars import read_value
from streammerge.records.schema.shape import Shape, Slot, places_of
from streammerge.records.schema.tally import detect
from streammerge.records.schema.types import DATES, DEFAULTS, EPOCHS, NUMBERS, TEXT, Type
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Alignment:
    combined: Layout  # of the inputs together
    layout: Layout | None  # of the output; None while no field is known
    fittings: Sequence[Fitting]  # for each input
    warnings: Mapping[str, str]


def align(
    options: LayoutOptions,
    inputs: Sequence[Schema],
    *,
    label: str | None = None,
    dropped: str | None = None,
    needs_fields: bool = False,
) -> Alignment:
    """The step may add a `label` and have a `dropped` field. If it `needs_fields`, it does so even of objects."""
    generated = options.generated
    policy, reserved = _policy(options, inputs), [name for name in (label, *(f.name for f, _ in generated)) if name]
    owns = [_own_layout(input, options, reserved, needs_fields) for input in inputs]
    known = [Layout(own.fields) for own in owns if own]
    to_come = {name: text for name, text in options.defaults.items() if not any(own.find(name) for own in known)}
    owns = [_expecting(own, to_come) if own and own.tentative else own for own in owns]
    named = [(input.name, own) for input, own in zip(inputs, owns, strict=True) if own]
    combined = _beside_codes(combine(named, policy), options.defaults, known)
    if named and not any(input.may_bring_any_field for input in inputs):
        for name in options.defaults:
            combined.require(name, say("{--default}"))
    hidden = _field_of(dropped, combined)
    layout = replace(combined.without(hidden), label=label, ragged=options.layout == "keep")
    for field, option in [*([(Field(label, TEXT), say("{--label}"))] if label else []), *generated]:
        layout = layout.with_generated(field, option)

    def fitting(input: Schema, own: Layout | None) -> Fitting:
        name = os.fsencode(input.name).decode(errors="backslashreplace")  # a file's need not be UTF-8
        known = frozenset(own.names) if own and policy == "strict" else None
        if input.objects and not (needs_fields or options.shapes):
            shape = _renames(own or Layout(), combined, hidden)
        else:
            shape = _shape(options, policy, input, own or Layout(open=True), combined, hidden)
        return Fitting(shape, known, (label, name) if label else None, reserved)

    warnings = {}
    members = [
        (input.name, own)
        for input, own in zip(inputs, owns, strict=True)
        if own and not (input.is_pattern or (input.objects and not needs_fields))
    ]
    if options.layout is None and policy == "union" and (notes := differences(members, types=False)):
        lines = "\n  ".join(notes)
        warnings["layouts"] = say(
            "the layouts differ, so all their fields are written (give {--layout} to choose):\n  {}", lines
        )
    unknown = any(input.objects and not input.layout for input in inputs)  # its records may have any field
    layout = replace(layout, open=layout.open or (unknown and policy in ("union", "keep")))
    return Alignment(combined, layout if named else None, list(map(fitting, inputs, owns)), warnings)


def declared_among(names: Collection[str], input: Schema, shared: Layout) -> list[Field]:
    """Those of an input's fields that the user has given a type which not every value fits."""
    own = input.layout or Layout()
    return with_declared_types(own.by_name[its] for name, its in match(own, shared).items() if name in names)


def _policy(options: LayoutOptions, inputs: Sequence[Schema]) -> Policy:
    sources = [source for input in inputs for source in input.sources]
    for source in sources if options.layout in ("strict", "common") else ():
        if source.id.sender and source.options and not source.options.names:
            raise UsageError(
                f"this layout would depend on the first records that {shown(source.id.name)} happens to get.",
                "Declare the fields of each network input with names.",
            )
    has_header = any(source.format and FORMATS[source.format].header for source in sources)
    is_live_json = any(input.endless for input in inputs) and not has_header
    return options.layout or ("keep" if is_live_json and not options.shapes else "union")


def _own_layout(input: Schema, options: LayoutOptions, reserved: Collection[str], needs_fields: bool) -> Layout | None:
    layout = input.layout
    if options.layout in ("common", "strict") and not all(source.layout for source in input.silent):
        return None  # a step may know some of its fields before its inputs have spoken
    if layout and input.from_senders:  # a record that has such a field is rejected, and must not stop the job
        layout = layout.without(field.name for field in layout if loose(field.name) in map(loose, reserved))
    if layout and input.objects and not (options.shapes or needs_fields):  # no record is given their fields
        return layout.mapped(lambda field: replace(field, late=True))
    if layout and (options.needs_every_field or options.defaults):
        filled = {field.name for name in options.defaults if (field := layout.find(name))}
        layout = layout.mapped(lambda f: replace(f, late=False) if options.needs_every_field or f.name in filled else f)
    return layout


def _beside_codes(layout: Layout, defaults: Mapping[str, str], owns: Sequence[Layout]) -> Layout:
    """A default such as 007 makes a field of numbers text, as it would among the values."""
    codes = (name for name, text in defaults.items() if re.fullmatch(CODE, text))
    used = (name for name in codes if not all((field := own.find(name)) and not field.json for own in owns))
    coded = {field.name for field in map(layout.find, used) if field}

    def widened(field: Field) -> Field:
        if field.name in coded and (own := field.type) and own.kind in NUMBERS and own.basis != "declared":
            return replace(field, type=TEXT.spelt_like(own))
        return field

    return layout.mapped(widened) if coded else layout


def _expecting(layout: Layout, defaults: Mapping[str, str]) -> Layout:
    """With these fields, which have a default, though live JSON has not brought them in its first records."""
    unseen = (Field(name, detect([text]), json=True, guessed=True) for name, text in defaults.items())
    fields = [replace(layout.find(field.name) or field, late=False) for field in unseen]
    beyond = tuple(each for each in layout.beyond if not Layout(tuple(fields)).find(each.name))
    return replace(layout, fields=(*layout, *fields), beyond=beyond) if fields else layout


def _field_of(name: str | None, layout: Layout) -> list[str]:
    if name is None:
        return []
    field, path = locate(name, layout)
    if path:
        raise UsageError(
            say("{--drop-key} cannot take {} out of its field.", shown(name)), say("Leave {--drop-key} out.")
        )
    return [field.name if field else name]


def _renames(own: Layout, shared: Layout, dropped: Collection[str]) -> Shape | None:
    """Python objects pass as they are, unless another input spells a name differently."""
    slots = tuple(Slot(name, source) for name, source in match(own, shared).items() if name != source)
    return Shape(slots, extras=True, pad=False, dropped=frozenset(dropped)) if slots or dropped else None


def _shape(
    options: LayoutOptions, policy: Policy, input: Schema, own: Layout, shared: Layout, dropped: Collection[str]
) -> Shape | None:
    """What gives one input's records the `shared` layout, less the `dropped` fields."""
    sources = match(own, shared)
    hidden = frozenset(sources.get(name, name) for name in dropped)
    given = {field.name: text for name, text in options.defaults.items() if (field := shared.find(name))}
    slots = []
    for field in shared.without(dropped):
        source = sources.get(field.name)
        type = _type_for(field, own.by_name[source] if source is not None else None)
        if field.late or (policy == "keep" and (source is None or input.objects)):
            continue
        if policy == "keep":
            slots.append(Slot(source or "", source, type))
        else:
            if source is None and own.open and field.name not in own.by_name:
                source = field.name  # it may yet turn up
            slots.append(Slot(field.name, source, type, _default(field, given.get(field.name), options.missing)))
    if policy == "keep":
        places = places_of(tuple(own.names))
        slots.sort(key=lambda slot: places[slot.name])
        return Shape(tuple(slots), True, False, hidden).interned() if slots or hidden else None
    extras = policy == "union" and (input.may_have_other_fields or any(field.json for field in own))
    return Shape(tuple(slots), extras, True, hidden).interned()


def _default(field: Field, given: str | None, missing: str) -> str | None:
    type = field.type or TEXT
    if given is not None:
        try:
            is_bit = type.reads_bits and given.lower() in BITS
            if given and not (field.guessed or is_bit):
                read_value(_plainly(given, type), type if type.spelling.format else Type(type.kind))
        except ValueError:
            what = f"in the notation of {type.spelling.notation}" if type.spelling.way == "read" else type
            raise UsageError(
                say("{--default}: {} does not fit {}, which is {}.", shown(given), shown(field.name), what),
                say("Give another value, or use {--type:{}=text}.", field.name),
            ) from None
        return given if given or type.kind == "text" else None
    if missing == "null":
        return None
    if type.spelling.format in EPOCHS:
        return "0"
    if type.spelling.format and type.kind in (*DATES, "time"):
        return datetime(1600, 1, 1).strftime(type.spelling.format)
    if type.kind in DATES and (example := type.spelling.notation) and not respelt(DEFAULTS[type.kind], example):
        return example.replace("31", "01").replace("2024", "1600")
    return DEFAULTS[type.kind]


def _plainly(given: str, type: Type) -> str:
    """A default is read as its field's own values are, so a number or a date must be in their notation."""
    form = form_of(given)
    if type.spelling.way != "read" or not form or FORMS[form].family != type.family:
        return given
    if (plain := respelt(given, type.spelling.notation or "")) is None:
        raise ValueError(given)
    return plain


def _type_for(shared: Field, own: Field | None) -> Type | None:
    """The shared type, spelt as this input spells it."""
    if not (shared.type and own and own.type):
        return shared.type
    is_alike = own.type.family == shared.type.family
    if own.type.basis == "declared" and own.type.family in ("number", "bool") and is_alike:
        return own.type
    if own.type.is_stored and shared.type.kind != "text":
        return own.type
    return shared.type.spelt_like(own.type)
