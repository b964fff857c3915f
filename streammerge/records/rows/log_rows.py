"""Log entries: columns of `time` and `text`, and two more that are not fields.

`text` is always UTF-8, with any stray byte spelt as `\\xff`, so that no key, expression or format has to know of them.
"""

from collections.abc import Sequence

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import BINARY, STRING, Array
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.types import Type

_TIME = Type("datetime", basis="declared", measures=Measures(scale=9, zoned=True))
_TEXT = Type("text", basis="declared")
LOG_LAYOUT = Layout((Field("time", _TIME), Field("text", _TEXT)))

# Each of these columns is there only if some entry needs it, and is null for the others.
_AS_READ = "as read"  # the bytes of a text that is not UTF-8
_CONTINUES = "continues"  # marks lines that came after their entry had been passed on


class LogRows(TableRows):
    __slots__ = ()

    @staticmethod
    def of_entries(times: Array, texts: Array, *, continues: bool = False) -> "LogRows":
        """`texts` may hold any bytes. With `continues`, the first is the rest of an earlier entry."""
        notes = {}
        try:
            texts.validate(full=bool(strings.buffers(texts)[0].max(initial=0) > 127))
        except pa.ArrowInvalid:
            as_read = texts.view(BINARY)
            texts = pa.array([text.decode(errors="backslashreplace") for text in as_read.to_pylist()], STRING)
            stray = pc.not_equal(as_read, texts.view(BINARY))
            notes[_AS_READ] = Column(pc.if_else(stray, as_read, pa.scalar(None, BINARY)), "stored")
        if continues:
            notes[_CONTINUES] = Column(pa.array([b""] + [None] * (len(texts) - 1), BINARY), "stored")
        columns = {"time": Column(times, "text", _TIME), "text": Column(texts, "text", _TEXT)}
        return LogRows(columns | notes, len(texts))

    def fields(self) -> Sequence[str]:
        return LOG_LAYOUT.names


def with_stray_bytes(rows: Rows, texts: Array) -> Array:
    """Give each of `texts` that is still its entry's text the bytes that it was read with."""
    if (as_read := _note(rows, _AS_READ)) is None:
        return texts
    unchanged = pc.and_(as_read.is_valid(), pc.equal(texts, rows.unshaped().text("text")).fill_null(False))
    return pc.if_else(unchanged, as_read, texts.view(BINARY)).view(STRING)


def continuations(rows: Rows) -> Ints:
    """The indices of the records that are the rest of an earlier entry."""
    marks = _note(rows, _CONTINUES)
    return np.empty(0, np.int64) if marks is None else np.flatnonzero(strings.to_mask(marks.is_valid()))


def as_one_entry(rows: Rows) -> LogRows:
    """Join an entry, or a part of one, and the records that continue it."""
    rows = rows.unshaped()
    lines = strings.as_texts(with_stray_bytes(rows, rows.text("text"))).to_list()
    text = strings.as_array(Texts.of([b"\n".join(lines)]))
    return LogRows.of_entries(rows.text("time")[:1], text, continues=0 in continuations(rows))


def _note(rows: Rows, name: str) -> Array | None:
    def values(column: Column) -> Array:
        return column.values if column.is_stored_as(BINARY) else pa.nulls(len(column), BINARY)

    if not any(isinstance(leaf, LogRows) and name in leaf.columns for leaf in rows.leaves()):
        return None
    return rows.unshaped().convert(name, values)
