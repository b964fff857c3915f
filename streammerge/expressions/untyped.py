"""What two fields mean to each other when neither has shown a value: each record decides for itself."""

import pyarrow.compute as pc

from streammerge.expressions import exact, values
from streammerge.expressions.exact import Exact
from streammerge.expressions.values import DECIMAL
from streammerge.records import strings
from streammerge.records.strings import NULL, Array, Mask
from streammerge.records.types import PATTERNS


def numeric_pairs(a: Array, b: Array) -> tuple[Mask, Exact, Exact]:
    """Where neither text is anything but a number or null, and the numbers."""
    left, right = (
        exact.parse(pc.if_else(strings.fullmatch(text, PATTERNS["float"]), text, NULL), DECIMAL) for text in (a, b)
    )
    return (left.valid | ~values.present(a)) & (right.valid | ~values.present(b)), left, right
