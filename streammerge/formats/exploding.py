"""`--explode`: one record for each element of a list. It is done as an input is read."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.kernel import json
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import joined
from streammerge.records.arrays.arrow import is_, pa, pc
from streammerge.records.arrays.chunks import decoded
from streammerge.records.batch import Batch
from streammerge.records.origin import Span
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, loose
from streammerge.records.schema.stored import type_of
from streammerge.records.values import with_columns

_COPIED = 8  # how many times its size a block of JSON may grow to, and still be written out anew


def exploded(parsed: Parsed, options: InputOptions) -> Parsed:
    """An empty or a null list gives one record, with null. A value that is no list stays as it is."""
    olds = {loose(new): old for old, new in options.rename.items()}
    for given in options.explode:
        name = loose(olds.get(loose(given), given))
        layout = parsed.layout and parsed.layout.mapped(partial(_of_elements, name))
        batch = parsed.batch
        if batch and (own := next((each for each in batch.rows.fields() if loose(each) == name), None)):
            rows, repeats = _exploded(batch.rows, own)
            origin = cast(Span, batch.origin)
            batch = Batch(rows, Span(origin.input, origin.resolved().numbers[repeats]))
        parsed = replace(parsed, layout=layout, batch=batch)
    return parsed


def _is_list(arrow: pa.DataType | None) -> bool:
    tests = is_.is_list, is_.is_large_list, is_.is_fixed_size_list, is_.is_list_view, is_.is_large_list_view
    return arrow is not None and any(test(arrow) for test in tests)


def _of_elements(name: str, field: Field) -> Field:
    if loose(field.name) == name and field.type and field.type.stored is not None and _is_list(field.type.stored):
        return replace(field, type=type_of(field.type.stored.value_field))
    return field


def _exploded(rows: Rows, name: str) -> tuple[Rows, Ints]:
    """Also gives the record that each one is made from."""
    column = rows.column(name)
    if column.form == "stored" and _is_list(column.arrow):
        widths = np.asarray(pc.list_value_length(column.values).fill_null(0), np.int64)
        repeats, having = _repeats(widths)
        places = pa.array(np.cumsum(having) - 1, mask=~having)
        elements = Column(decoded(column.values.flatten()).take(places), "stored", type_of(column.arrow.value_field))
        return with_columns(rows.take(repeats), {name: elements}), repeats
    if column.form != "json":
        return rows, np.arange(len(rows))
    widths, found = json.elements(lists := column.raw())
    repeats, having = _repeats(widths)
    values = lists.patched(widths == 0, "null").take(repeats).patched(having, found)
    if isinstance(rows, JsonRows):
        before, after = rows.lines.around(lists)
        if (before.sizes + after.sizes)[repeats].sum() <= _COPIED * max(rows.nbytes, 1 << 20):
            return JsonRows(joined(before.take(repeats), values, after.take(repeats)), rows.names), repeats
        rows = JsonRows(joined(before, lists.patched(widths > 0, "null"), after), rows.names)
    return with_columns(rows.take(repeats), {name: Column(values, "json")}), repeats


def _repeats(widths: Ints) -> tuple[Ints, Mask]:
    """For each record of the result, the one that it comes from, and whether it has an element."""
    repeats = np.repeat(np.arange(len(widths)), widths.clip(1))
    return repeats, widths[repeats] > 0
