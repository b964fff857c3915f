"""The binding of `json.c`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streammerge.kernel import csv
from streammerge.kernel.binding import Bytes, Ints, Mask, address, as_bytes, call
from streammerge.kernel.texts import Texts, gathered, joined, new_spans, survey, written

UNTIDY, BLANK, MALFORMED, TOO_DEEP, TOO_WIDE = 1, 2, 4, 8, 16
STRINGS, ESCAPED_NULL, MARKERS, NUMBERS, BOOLEANS = 1, 2, 4, 8, 16
MAX_DEPTH = 200
_MOST_NAMES = 10_000  # of records that are tried for having all the same


class Scan(NamedTuple):
    """Lines that should each be one object."""

    records: Texts  # without the space around them
    flags: Bytes
    is_utf8: bool
    pattern: bytes | None  # an object of zeros with the records' names, if all of them have the same in one order
    any_flags: int
    longest: int  # the size of the longest line,
    longest_line: int  # and its index

    def tidy(self, keep: Mask | None = None) -> Texts:
        """The records to `keep`, each with an LF. They stay where they are if they have one already."""
        records = self.records if keep is None else self.records.filter(keep)
        if self.any_flags or records is not self.records:
            return joined(records, "\n")
        spans = records.spans.copy()
        spans[:, 1] += 1
        return Texts(spans, records.owners, address(records.owners[0]))


def scan(data: Any, max_fields: int) -> Scan:
    owner = as_bytes(data)
    most, valid = survey(owner)
    spans, flags, leads = new_spans(most), np.empty(most, np.uint8), new_spans(min(len(owner) // 4, _MOST_NAMES))
    result = np.array([max_fields, 0, 0, 0, 0])
    count = call("json_scan", len(owner) // 16, owner, len(owner), result, spans, flags, most, leads, len(leads))
    _, *found, width = result.tolist()
    shared = None if width <= 0 else joined(Texts(leads[:width], (owner,)), "0").buffer().tobytes() + b"}"
    return Scan(Texts(spans[:count], (owner,)), flags[:count], valid == len(owner), shared, *found)


def documents(data: bytes, first_commas: int, commas: int, most: int | None = None) -> tuple[Texts, Ints]:
    """The whole objects and arrays at the front, and the line ends before each.

    There must be so many `commas` between two, and `first_commas` before the first.
    """
    owner, most = as_bytes(data), most or data.count(b"{") + data.count(b"[")
    spans, lines = new_spans(most), np.empty(most, np.int64)
    count = call("json_documents", len(owner) // 16, owner, len(owner), first_commas, commas, spans, lines, most)
    return Texts(spans[:count], (owner,)), lines[:count]


def members(objects: Texts) -> tuple[Ints, Texts, Texts]:
    """How many members each object has, and the names and the values of them all. What is no object has none."""
    widths, most, work = np.empty(len(objects), np.int64), 0, objects.size // 16
    total = work + 64
    while total > most:
        most, names, values = total, new_spans(total), new_spans(total)
        total = call("json_members", work, objects.spans, len(objects), widths, names, values, most)
    return widths, Texts(names[:total], objects.owners), Texts(values[:total], objects.owners)


def elements(arrays: Texts) -> tuple[Ints, Texts]:
    """How many elements each array has, or -1 for what is no array, and the elements of them all."""
    widths, most, work = np.empty(len(arrays), np.int64), 0, arrays.size // 16
    total = work + 64
    while total > most:
        most, values = total, new_spans(total)
        total = call("json_elements", work, arrays.spans, len(arrays), widths, values, most)
    return widths, Texts(values[:total], arrays.owners)


def cut(objects: Texts, places: Sequence[int]) -> Texts:
    """The values of the members with these rising indices: the first of every object, then the second, and so on."""
    spans = new_spans(len(objects) * len(places))
    wanted, leads = np.array(places, np.int64), np.zeros((max(places, default=0) + 1, 2), np.int64)
    call("json_cut", len(spans), objects.spans, len(objects), wanted, len(wanted), leads, spans)
    return Texts(spans, objects.owners)


def texts(values: Texts) -> Texts:
    """A string without its quotes and escapes, null as null, and any other value as it stands."""
    return _texts(values)[0]


def csv_cells(values: Texts) -> Texts:
    """Their texts, with quotes where CSV needs them."""
    found, is_plain = _texts(values)
    return found if is_plain else csv.quoted(found)


def _texts(values: Texts) -> tuple[Texts, bool]:
    return written("json_texts", values, plain := np.empty(1, np.int64), guess=2 * len(values)), bool(plain.item())


def spelt(*pieces: tuple[Texts, int] | str | bytes) -> Texts:
    """As `joined`, with each text made a value in the way that its flags say. A null becomes `null`."""
    return gathered("json_join", pieces, 2)


def strings(texts: Texts) -> Texts:
    """Null stays null."""
    return spelt((texts, STRINGS)).nulled(texts.nulls())
