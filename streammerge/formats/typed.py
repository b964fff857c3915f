"""A batch's values as the Arrow columns that its layout gives. Each is exact, or else is refused."""

from __future__ import annotations

from streammerge.errors import UnfitValue, shown
from streammerge.messages import say
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import Array
from streammerge.records.batch import Batch
from streammerge.records.rows.nested import IS_JSON, as_nested
from streammerge.records.schema import casts
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.stored import SHOWN_SCALE, kind_of
from streammerge.records.schema.types import TEXT, Type


def schema_of(layout: Layout) -> pa.Schema:
    return pa.schema(_arrow_field(field.name, field.type) for field in layout)


def typed_columns(batch: Batch, layout: Layout, schema: pa.Schema) -> list[Array]:
    """Stored values stay in their encoding, such as a dictionary."""
    batch = batch.with_rows(batch.rows.for_picking())
    return [_typed(batch, field, arrow) for field, arrow in zip(layout, schema.types, strict=True)]


def _arrow_field(name: str, type: Type | None, *, is_member: bool = False) -> pa.Field:
    if type and type.nested is not None and type.kind == "text" and (is_member or type.stored is None):
        members = [_arrow_field("element" if own is None else own, each, is_member=True) for own, each in type.nested]
        if not members:
            return pa.field(name, pa.string(), metadata={IS_JSON: ""} if is_member else None)
        return pa.field(name, pa.list_(members[0]) if type.nested[0][0] is None else pa.struct(members))
    arrow, least = casts.arrow_type(type), (type or TEXT).measures.least_scale
    is_padded = pa.types.is_decimal(arrow) and least < arrow.scale
    return pa.field(name, arrow, metadata={SHOWN_SCALE: str(least)} if is_padded else None)


def _typed(batch: Batch, field: Field, arrow: pa.DataType) -> Array:
    def converted(column: Column) -> Array:
        is_built = field.type and field.type.nested and field.type.stored is None
        zone = (column.type or TEXT).spelling.zone
        values = as_nested(column.json_cells(), arrow, zone) if is_built else column.encoded(arrow)
        lost.append(bool(values.null_count) and not (column.is_stored_as(arrow) or pa.types.is_string(arrow)))
        return values

    def converted_text(column: Column) -> Array:
        is_as_it_was = column.is_stored_as(arrow)
        return pa.nulls(len(column), strings.STRING) if is_as_it_was else column.read_as(kind_of(arrow)).present()

    lost: list[bool] = []  # for each part of the rows, whether a null may stand for a value that did not fit
    values = batch.rows.convert(field.name, converted)
    if any(lost):
        text = batch.rows.convert(field.name, converted_text)
        if (index := pc.index(pc.and_(values.is_null(), text.is_valid()), True).as_py()) >= 0:
            error = batch.place(index, field.part).error(
                f"{shown(field.name)} {shown(text[index].as_py())} does not fit its column, "
                f"which is {field.type} ({arrow}).",
                say(
                    "Declare a type that holds every value, such as {--type:{}=text}. "
                    "A computed column takes its type after its name, as NAME:text=EXPRESSION.",
                    field.name,
                ),
            )
            raise UnfitValue.of(error, field.part)
    return values
