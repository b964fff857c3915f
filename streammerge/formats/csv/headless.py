"""Telling that a file's first line is a record, which would be lost if it were taken for the header."""

import re
from collections import Counter
from collections.abc import Sequence

from streammerge.records.schema.notations import FORMS, Family, form_of

Table = Sequence[Sequence[str]]  # the cells of the first lines

_FRACTION = re.compile(r"[0-9][.,][0-9]")
_MOST_NAMES = 30


def looks_like_data(cell: str) -> bool:
    """A whole number does not, since years and codes often name columns."""
    family = _family(cell)
    return family == "date" or (family == "number" and bool(_FRACTION.search(cell)))


def value_in_first_line(table: Table) -> str | None:
    """A date above dates, or a fraction above numbers. Where cells repeat, as names do not, any number will do."""
    first, *rows = table
    filled = list(filter(None, first))
    has_repeats = len(set(filled)) < len(filled)
    for column, cell in enumerate(first):
        if looks_like_data(cell) or (has_repeats and _family(cell) == "number"):
            below = [_family(row[column]) for row in rows if column < len(row) and row[column]]
            if (below[:1] == [_family(cell)] and 2 * below.count(below[0]) > len(below)) or _is_lone_record(table):
                return cell
    return None


def _is_lone_record(table: Table) -> bool:
    return len(table) == 1 and {"date", "number"} <= set(map(_family, table[0]))


def names_for(table: Table) -> str:
    """By what the first line has."""
    if len(table[0]) > _MOST_NAMES:
        return "NAMES"
    kinds = [_family(cell) or "text" for cell in table[0]]
    totals = Counter(kinds)
    return ",".join(f"{kind}_{place}" if totals[kind] > 1 else kind for place, kind in enumerate(kinds, 1))


def _family(cell: str) -> Family | None:
    form = form_of(cell) if len(cell) < 64 and any(map(str.isdigit, cell)) else None
    return FORMS[form].family if form else None
