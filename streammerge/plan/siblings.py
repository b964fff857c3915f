"""What the notations of files that are read alike say of each other. This is a part of binding."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, loose
from streammerge.records.schema.types import Type


def with_doubts(inputs: Sequence[Schema]) -> Sequence[Schema]:
    """Files with the same options may be one program's, so one's decimal commas put another's 1.250 in doubt."""
    with_commas = {
        (options, loose(field.name))
        for options, layout in dict.fromkeys((input.options, input.layout) for input in inputs if input.options)
        for field in layout or ()
        if field.type and field.type.has_decimal_commas
    }

    def doubted(input: Schema) -> Schema:
        layout = input.layout and input.layout.mapped(
            lambda field: field.beside_decimal_commas() if (input.options, loose(field.name)) in with_commas else field
        )
        return input if layout == input.layout else replace(input, layout=layout)

    return list(map(doubted, inputs)) if with_commas else inputs


def with_shared_notations(files: Sequence[Schema]) -> Sequence[Schema]:
    """A file whose notation is ambiguous takes the one that all the others show."""
    files = with_doubts(files)
    shown: dict[str, dict[str | None, Type]] = defaultdict(dict)  # by field and notation
    for field in (field for layout in dict.fromkeys(file.layout for file in files) for field in layout or ()):
        if field.type and field.type.spelling.way == "read" and not field.type.spelling.strays:
            shown[field.name][field.type.spelling.notation] = field.type

    def settled(field: Field) -> Field:
        own, others = field.type, list(shown[field.name].values())
        if own and own.spelling.way == "ambiguous" and len(others) == 1 and others[0].family == own.family:
            return replace(field, type=own.spelt(notation=others[0].spelling.notation))
        return field

    return [replace(file, layout=file.layout and file.layout.mapped(settled)) for file in files] if shown else files
