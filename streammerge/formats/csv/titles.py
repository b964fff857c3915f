"""Telling a title from a header that is as wide as it is.

Such a title makes the real header the first record, where it shows as a row of names above columns of numbers or
dates. A row of units or one bad record looks like that too, so the first line must also read like a title.
"""

import re
from collections.abc import Sequence

VALUE = re.compile(r"[-+]?[\d.,:/ T-]*\d")

_LONGEST_TITLE = 10  # lines
_NO_VALUE = re.compile(r"(?i)|\\N|#?N/?A|null|none|nan|unknown|missing|[-?.]+")
_UNIT = re.compile(r".*[/%°µ$€£].*|[(\[].*[)\]]")
_CAPTION = re.compile(
    r"""(?ix) \#\s*\w.* | .*: | .*\w:\ .*  # a comment or a label
    | .*\b\d{1,4}[-./]\d\d?[-./]\d{1,4}\b.*
    | .*\b(?:report|export|exported|generated|printed)"""
)
_USUAL_WORDS = "id|no|nr|number|key|code|date|day|time|year|amount|price|total|qty|quantity|count|age|value"
_USUAL_NAME = re.compile(rf"(?:.*[ _.-])?(?i:{_USUAL_WORDS})|.*[a-z]I[dD]")  # of a column of numbers or dates


def are_names(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells) and all(cells[1:]) and not any(map(VALUE.fullmatch, cells))


def header_under_title(rows: Sequence[Sequence[str]], after_blank: Sequence[bool]) -> int | None:
    """The index of the row that is the header, if the first is not. All rows are of one width."""
    first = rows[0]
    for index in range(1, min(len(rows) - 1, _LONGEST_TITLE)):
        names, below = rows[index], rows[index + 1 :]
        if not are_names(names):
            continue
        typed = [column for column in range(len(first)) if holds_values([row[column] for row in below])]
        if not typed or all(VALUE.fullmatch(names[column]) for column in typed):
            continue
        above = [names[column] for column in typed]
        if any(_NO_VALUE.fullmatch(cell) or _UNIT.fullmatch(cell) for cell in above):
            continue
        if any(all(VALUE.fullmatch(row[column]) for column in typed) for row in rows[1:index]):
            return None  # the records have begun
        if {cell.casefold() for cell in names} & {cell.casefold() for cell in first}:
            return None  # the header is repeated
        is_set_apart = after_blank[index] or not all(first[1:])
        is_prose = any(" " in cell for cell in first) and sum(len(cell) > 3 for cell in above) > 1
        is_likelier = is_set_apart or is_prose or any(map(_USUAL_NAME.fullmatch, above))
        first_is_usual = any(_USUAL_NAME.fullmatch(first[column]) for column in typed)
        if any(map(_CAPTION.fullmatch, first)) or (is_likelier and not first_is_usual):
            return index
    return None


def holds_values(cells: Sequence[str]) -> bool:
    given = [cell for cell in cells if not _NO_VALUE.fullmatch(cell)]
    return bool(given) and all(map(VALUE.fullmatch, given))
