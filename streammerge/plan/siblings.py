"""What the notations of files that are read alike say of each other. This is a part of binding."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, Layout, loose
from streammerge.records.schema.notations import TWO_FACED
from streammerge.records.schema.types import Type


def with_doubts(inputs: Sequence[Schema]) -> Sequence[Schema]:
    """Files may be one program's, so one's decimal commas put another's 1.250 in doubt."""
    with_commas = {
        (dialect, loose(field.name))
        for dialect, layout in dict.fromkeys((dialect_of(input), input.layout) for input in inputs)
        for field in (layout or () if dialect else ())
        if field.type and field.type.has_decimal_commas
    }

    def doubted(input: Schema) -> Schema:
        dialect = dialect_of(input)
        layout = input.layout and input.layout.mapped(
            lambda field: field.beside_decimal_commas() if (dialect, loose(field.name)) in with_commas else field
        )
        return input if layout == input.layout else replace(input, layout=layout)

    return list(map(doubted, inputs)) if with_commas else inputs


def dialect_of(input: Schema) -> tuple[str | None, ...] | None:
    """What the user has said of how an input is written, or the files of a glob that have been merged into one side."""
    is_glob = len(input.sources) > 1 and len({source.id.key[:1] for source in input.sources}) == 1
    options = input.options or (input.sources[0].options if is_glob else None)
    return (options.format, options.delimiter) if options else None


def with_shared_notations(files: Sequence[Schema]) -> Sequence[Schema]:
    """A file whose notation is ambiguous takes the one that all the others show, unless its own fields deny that."""
    files = with_doubts(files)
    shown: dict[str, dict[str | None, Type]] = defaultdict(dict)  # by field and notation
    for field in (field for layout in dict.fromkeys(file.layout for file in files) for field in layout or ()):
        if field.type and field.type.spelling.way == "read" and not field.type.spelling.strays:
            shown[field.name][field.type.spelling.notation] = field.type

    def settled(layout: Layout, field: Field) -> Field:
        own, others = field.type, list(shown[field.name].values())
        is_shown = own and own.spelling.way == "ambiguous" and len(others) == 1 and others[0].family == own.family
        if own and is_shown and not any(_are_rivals(each.type, others[0]) for each in layout if not each.holds_values):
            return replace(field, type=own.spelt(notation=others[0].spelling.notation))
        return field

    layouts = {own: own.mapped(partial(settled, own)) for own in {file.layout for file in files} if own and shown}
    return [replace(file, layout=layouts[file.layout]) if file.layout in layouts else file for file in files]


def _are_rivals(one: Type | None, other: Type) -> bool:
    """Whether each shows that the other's reading of 1,250 or 01/02/2024 is not its writer's."""
    if not (one and one.family == other.family) or one.spelling.way == "ambiguous" or one.spelling.undecided:
        return False
    if one.family == "number":
        is_telling = one.spelling.way == "read" or (one.kind == "decimal" and one.spelling.way == "plain")
        return is_telling and one.has_decimal_commas != other.has_decimal_commas
    return {one.spelling.notation, other.spelling.notation} == set(TWO_FACED["01/02/2024"])
