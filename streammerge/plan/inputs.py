"""The schema of an input: its description, under the options that rename and type its fields."""

from collections.abc import Sequence
from dataclasses import replace

from streammerge.errors import UsageError, shown
from streammerge.expressions.columns import parse_column
from streammerge.formats.format import ROWS
from streammerge.formats.names import FORMATS
from streammerge.formats.options import InputOptions
from streammerge.messages import mention, say
from streammerge.plan.description import Description
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, Layout, locate, locate_member, loose, steps_of, union
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import BLANK, Spelling, Type, declared_over

_OF_LINES = {"skip_rows": "--skip-rows", "skip_footer": "--skip-footer", "names": "--names"}


def schema_of(input: Description) -> Schema:
    layout, shape = input.layout, None
    if input.options:
        renamed, shape = _with_options(layout or Layout(open=True), input, input.options)
        layout = layout and renamed
    primary = tuple(field.name for field in layout or () if field.role == "key")
    return Schema(input.id.name, (input,), layout, "any", input.objects, input.id.key, shape, input, primary)


def _with_options(as_read: Layout, input: Description, options: InputOptions) -> tuple[Layout, Shape]:
    """Apply --rename, --type, --null and --timezone. A field may be typed under its old name or its new."""
    names = {field.name: new for old, new in options.rename.items() if (field := as_read.find(old))}
    renamed = as_read.mapped(lambda field: replace(field, name=names[field.name]) if field.name in names else field)
    if len(renamed.by_name) < len(renamed.fields):
        clash = next(field.name for field in renamed if renamed.by_name[field.name] is not field)
        problem = say("{--rename}: {} would have two fields named {}.", input.id.name, shown(clash))
        raise UsageError(problem, "Rename the other too.")
    declared = {}
    for name, given in options.types.items():
        old = as_read.find(name)
        found = renamed.find(name) or (old and renamed.find(names[old.name])) or _named_anew(name, options, renamed)
        declared[found.name if found else ".".join(steps_of(name))] = given

    def typed(name: str, found: Type | None) -> Type | None:
        type = declared_over(declared[name], found) if name in declared else found
        if type is None and options.nulls is None and options.timezone == "UTC":
            return None
        # A field with no type still needs one to carry the zone and the null markers.
        cells = FORMATS[input.format or "csv"].cells
        if type and (type.spelling.zone, type.spelling.nulls, type.spelling.cells) == (
            options.timezone,
            options.nulls,
            cells,
        ):
            return type
        return (type or BLANK).spelt(zone=options.timezone, nulls=options.nulls, cells=cells)

    def with_types(field: Field) -> Field:
        members = field.members and tuple(
            replace(m, type=typed(f"{field.name}.{m.name}", m.type)) for m in field.members
        )
        type = typed(field.name, field.type)
        if type is field.type and not members:
            return field
        return replace(field, type=type, members=members, guessed=field.guessed and field.name not in declared)

    layout = renamed.mapped(with_types)
    if as_read.tentative:  # a field that is declared need not have come
        unseen = [name for name in declared if not locate(name, layout)[0]]
        layout = replace(layout, beyond=(*layout.beyond, *(Field(n, typed(n, None), json=True) for n in unseen)))
    slots = [
        Slot(field.name, old.name, field.type)
        for field, old in zip(layout, as_read, strict=True)
        if not field.late or field != old  # a late field stays where its record has it
    ]
    if not as_read.open:
        return layout, Shape(tuple(slots), extras=True, pad=False).interned()
    # A field that an option names may yet turn up, and so may any other.
    coming = {new: old for old, new in options.rename.items() if not Layout(as_read.fields).find(old)}
    coming |= {name: name for name in declared if name not in (*coming, *options.rename) and len(steps_of(name)) == 1}
    for name, source in coming.items():
        if name not in layout.by_name:
            known = layout.find(name) or layout.find(source)
            slots.append(Slot(name, source, known.type if known else typed(name, None)))
    later = Spelling(zone=options.timezone, nulls=options.nulls)
    return layout, Shape(tuple(slots), extras=True, pad=False, later=later).interned()


def _named_anew(name: str, options: InputOptions, layout: Layout) -> Field | None:
    """The field that a column of the input gives this name, as `-c day=Date` does, if nothing else passes it on."""
    columns = [(spec.name, spec.expression.strip("[]")) for spec in map(parse_column, options.written_columns)]
    for own, source in columns:
        if own == name and (field := layout.find(source)):
            passed_on = (each for other, each in columns if other != own)
            return None if {"*", loose(field.name)} & set(map(loose, (*options.types, *passed_on))) else field
    return None


def check_input_options(inputs: Sequence[Schema]) -> None:
    """An option must apply to at least one of the inputs that it is given for."""
    groups: dict[InputOptions, list[Schema]] = {}
    for input in inputs:
        for options in (input.options.layers or [input.options]) if input.options else ():
            groups.setdefault(options, []).append(input)
    for options, group in groups.items():
        _check_lines(options, group)
        if options.rename or options.types or options.explode:
            _check_fields(options, group)


def _check_lines(options: InputOptions, group: Sequence[Schema]) -> None:
    given = [flag for name, flag in _OF_LINES.items() if getattr(options, name)]
    formats = (source.format for input in group for source in input.sources)
    if given and all(name and (FORMATS[name].columnar or FORMATS[name] is ROWS) for name in formats):
        raise UsageError(
            say("{} is for text and sheets, and {} stores its columns.", mention(given[0]), group[0].name),
            say("Leave it out. {--where} leaves records out, and {--rename} gives a field another name."),
        )


def _check_fields(options: InputOptions, group: Sequence[Schema]) -> None:
    as_read = [source.layout for input in group for source in input.sources if source.layout]
    if not as_read or any(input.may_bring_any_field for input in group):
        return
    before = union(as_read)
    for name in options.rename:
        before.require(name, say("{--rename}"))
    either = union([before, *(input.layout for input in group if input.layout)])
    for name in options.explode:
        if locate(name, either)[1]:
            raise UsageError(
                say("{--explode} takes a field of the record, and {} is within one.", shown(name)),
                say("First make it a field with {-c:NAME={}}, and explode the output of that.", name),
            )
        either.require(name, say("{--explode}"))
    for name in options.types:
        path = locate(name, either)[1]
        if not (path or any(_named_anew(name, each.options, either) for each in group if each.options)):
            either.require(name, say("{--type}"))
        if path and not any(step.startswith("[") for step in path):  # a list may well be too short
            locate_member(name, either, say("{--type}"), is_sure=True)
