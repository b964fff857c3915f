"""The fields and the keys of two sides that stand beside each other, as in a join or a match."""

from collections.abc import Mapping
from dataclasses import replace

from streammerge.errors import DataError, UsageError, shown
from streammerge.messages import say
from streammerge.operations.columns.assembly import Part
from streammerge.operations.columns.chosen import AWithKeys, PassedOn, as_spelt, shape_of_all
from streammerge.operations.operation import Key
from streammerge.plan.description import Pace
from streammerge.plan.schema import Schema
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.schema.layout import Field, Layout, in_both, match
from streammerge.records.schema.shape import Shape, Slot


def side_by_side(input_a: Schema, input_b: Schema, shared: Mapping[str, str]) -> tuple[Layout, list[Part]]:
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
            say("Give one of them another name with {--rename}, or leave it out with {--drop} for its input."),
        )
    return suffixed


def refuse_failed_export(input: Schema, flag: str) -> None:
    """`flag` is what the other side's records would get."""
    if input.sources and all(source.is_failed_export for source in input.sources):
        raise DataError(
            f"it is empty, as a failed export leaves it, so every record would count as {flag}.",
            say("Export it again, or if that is right, use {--allow-empty}."),
            input=input.name,
        )


def alike_keys(a: Key | None, b: Key | None) -> tuple[Key | None, Key | None]:
    """What one side's key says of type, direction or case holds for both."""
    if not (isinstance(a, tuple) and isinstance(b, tuple)):
        return a, b
    if len(a) != len(b):
        raise UsageError("the two keys have different numbers of fields.", "Give each side's in the same order.")
    orders = [x if x.descending or not x.nulls_first else y for x, y in zip(a, b, strict=True)]
    return tuple(map(_completed, a, b, orders)), tuple(map(_completed, b, a, orders))


def _completed(own: KeyPart, other: KeyPart, order: KeyPart) -> KeyPart:
    type = own.type or (other.type and other.type.spelt(format=None))  # a format is one side's spelling
    return replace(order, field=own.field, type=type, folding=own.folding | other.folding)
