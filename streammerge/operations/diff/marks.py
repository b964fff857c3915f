"""What a diff tells an output of each record's change, beside the record itself."""

from collections.abc import Collection

import numpy as np

from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts
from streammerge.operations.diff.comparing import Changes
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.diff_fields import (
    CHANGED,
    FLAG,
    LEFT_ALONE,
    MARKS,
    NOT_COMPARED,
    SAME,
    DiffFields,
    old_key,
)
from streammerge.records.schema.shape import places_of
from streammerge.records.schema.types import Spelling, Type

_TEXT = Type("text", Spelling(nulls=()))


def change_rows(
    fields: DiffFields,
    compared: Collection[str],
    changes: Changes,
    old: Rows,
    pairs: Ints,
    flags: Texts,
    spared: Mask | None,
) -> Rows:
    """For each of `pairs`, which are places among the `old` records. One past the last stands for no partner.

    `spared` says, for each of them and each field, whether that is to be left alone.
    """
    width, compared = len(fields.fields), {*compared, *fields.keys}
    marks = np.full((len(old) + 1, width), ord(NOT_COMPARED), np.uint8)
    marks[:-1, [name in compared for name in fields.fields]] = ord(SAME)
    places = places_of(fields.fields)
    for path, indices in changes.items():
        if path.field in places:
            marks[indices, places[path.field]] = ord(CHANGED)
    marks = marks[pairs]
    if spared is not None:
        marks[spared] = np.where(marks[spared] == ord(CHANGED), ord(LEFT_ALONE), ord(SAME))
    columns = {FLAG: flags, MARKS: Texts.between(marks.ravel(), np.arange(len(marks) + 1) * width)}
    for name in fields.keys:
        cells = [old.convert(name, Column.cells)] if len(old) else []
        columns[old_key(name)] = Texts.concat([*cells, Texts.repeat(None, 1)]).take(pairs)
    return TableRows({name: Column(texts, "text", _TEXT) for name, texts in columns.items()}, len(pairs))
