"""How the layout of a rolled output grows with its records."""

from bisect import bisect_left
from dataclasses import replace

from streammerge.records.rows.rows import Rows
from streammerge.records.schema.casts import arrow_type
from streammerge.records.schema.layout import Field, Layout, check_field_count
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import Type, widen


def fitting(layout: Layout, rows: Rows, name: str, *, typed: bool) -> tuple[int, Layout]:
    """How many of these records fit the columns that `layout` gives, and the layout with what those have shown.

    If none does, it is the layout that the first one needs. So where a part ends does not depend on the batches.
    """

    def after(count: int) -> Layout:
        return _grown(layout, rows.slice(0, count), name, typed=typed)

    columns = _columns(layout, typed)
    if _columns(whole := after(len(rows)), typed) == columns:
        return len(rows), whole
    count = bisect_left(range(1, len(rows)), True, key=lambda count: _columns(after(count), typed) != columns)
    return count, after(max(count, 1))


def with_growth(layout: Layout, grown: Layout) -> Layout:
    """A job's layout with the fields that an earlier run has added or widened."""
    fields = (f if _is_fixed(f) else _widened(f, grown.by_name.get(f.name, f).type) for f in layout)
    return replace(layout, fields=(*fields, *grown.without(layout.names)))


def _grown(layout: Layout, rows: Rows, name: str, *, typed: bool) -> Layout:
    fields = layout.by_name | {
        new: Field(new, json=True) for new in list(rows.sparse().fields()) if new not in layout.by_name
    }
    check_field_count(len(fields), name)
    tallies = {field.name: Tally() for field in fields.values() if typed and not _is_fixed(field)}
    for field, column in rows.columns_of(tallies):
        column.count(tallies[field])
    fields |= {field: _widened(fields[field], tally.type()) for field, tally in tallies.items()}
    return replace(layout, fields=tuple(fields.values()))


def _is_fixed(field: Field) -> bool:
    return bool(field.type and (field.type.certain or (field.type.kind, field.type.basis) == ("text", "detected")))


def _widened(field: Field, type: Type | None) -> Field:
    return replace(field, type=widen(field.type, type))


def _columns(layout: Layout, typed: bool) -> list[object]:
    return [(f.name, typed and f.type and f.type.basis != "blank" and arrow_type(f.type)) for f in layout]
