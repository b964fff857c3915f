"""Two fields whose types are both unknown count as numbers, or as dates, in each record where both look so."""

from streammerge.expressions import exact, values
from streammerge.expressions.exact import Exact
from streammerge.expressions.values import DECIMAL, Values
from streammerge.kernel.binding import Mask
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.strings import NULL, Array
from streammerge.records.schema.notations import JSON_NUMBER, MARKERS
from streammerge.records.schema.types import Type


def numbers_among(text: Array, pattern: str) -> Exact:
    """Null for each value that is not spelt so."""
    return exact.parse(pc.if_else(strings.fullmatch(text, pattern), text, NULL), DECIMAL)


def numeric_pairs(a: Array, b: Array) -> tuple[Mask, Exact, Exact]:
    """A mask of the records in which both texts are numbers, null or null markers, and each side as numbers."""
    left, right = (numbers_among(text, JSON_NUMBER) for text in (a, b))
    null_a, null_b = (~values.present(text) for text in (a, b))
    marked_a, marked_b = (strings.to_mask(strings.fullmatch(text, MARKERS)) for text in (a, b))
    # Two markers are text, as nothing shows that their fields hold numbers.
    return (left.valid | null_a | marked_a) & (right.valid | null_b | marked_b) & ~(marked_a & marked_b), left, right


def dated_pairs(a: Array, b: Array) -> tuple[Values, Values] | None:
    """Each side as datetimes, which are null unless its text is ISO's. None if no record has one on both sides."""
    are_dated = pc.and_(*(pc.match_substring_regex(text, r"^[0-9]{4}-[0-9]{2}-[0-9]{2}") for text in (a, b)))
    if not pc.any(are_dated).as_py():
        return None
    left, right = (values.parse(pc.if_else(are_dated, text, NULL), Type("datetime")) for text in (a, b))
    return left, right
