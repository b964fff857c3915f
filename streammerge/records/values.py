"""Rows with the values of their fields in the place of each input's spelling."""

from collections.abc import Mapping
from typing import Any

from streammerge.records.batch import beside
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.shape import Shape, Slot


def levelled(rows: Rows, layout: Layout) -> Rows:
    """Each field that its inputs spell in different ways becomes plain. The others stay as they are."""
    return with_columns(rows, columns) if (columns := _levelled_columns(rows, layout)) else rows


def _levelled_columns(rows: Rows, layout: Layout) -> dict[str, Column]:
    mixed = {field.name: field.type for field in layout if field.type and field.type.is_levelled}
    mixed = {name: type for name, type in mixed.items() if name in rows.fields()}
    return {name: rows.read(name, type).with_type(type.spelt(mixed=False, nulls=())) for name, type in mixed.items()}


def with_columns(rows: Rows, columns: Mapping[str, Column]) -> Rows:
    """With other values in some of their fields."""
    from streammerge.records.rows.table_rows import TableRows

    others = rows.shaped(Shape((), extras=True, dropped=frozenset(columns)))
    order = Shape(tuple(Slot(name, name) for name in rows.fields()), pad=False)
    return beside([others, TableRows(columns, len(rows))]).shaped(order)


def objects_of(rows: Rows, layout: Layout | None) -> list[Any]:
    if isinstance(rows, ObjectRows) or not (columns := _levelled_columns(rows, layout or Layout())):
        return rows.objects()
    values = zip(*(column.objects() for column in columns.values()), strict=True)
    return [record | dict(zip(columns, own, strict=True)) for record, own in zip(rows.objects(), values, strict=True)]
