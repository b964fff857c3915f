"""Sums of floats that do not depend on the order of the values, nor on how they were cut into batches.

The bits of all floats lie on one line, which is cut into *bins* of 30 bits. A sum keeps an integer for each of the four
bins from its largest value's down, and never carries between them. So it is exact to 90 bits below that value.
"""

from typing import Any

import numpy as np

from streammerge.kernel.binding import NDArray
from streammerge.records.keys.entries import Groups

Sums = dict[
    str, NDArray[Any]
]  # the number of the "top" bin, the bins from there down, and the sum of what is "infinite"

_BITS = 30
_BINS = "0", "1", "2", "3"
_OF_ZERO = -100  # below the bin of any other value


def of_each(floats: NDArray[np.float64]) -> Sums:
    is_finite = np.isfinite(floats)
    finite = np.where(is_finite, floats, 0.0)
    top = np.where(finite == 0, _OF_ZERO, (np.frexp(finite)[1] - 1) // _BITS)
    sums = {"top": top.astype(np.int8), "infinite": np.where(is_finite, 0.0, floats)}
    rest = np.ldexp(finite, -_BITS * top)
    for name in _BINS:
        sums[name] = (whole := np.trunc(rest)).astype(np.int64)
        rest = (rest - whole) * 2.0**_BITS
    return sums


def folded(sums: Sums, groups: Groups) -> Sums:
    top, infinite = np.full(groups.size, _OF_ZERO, np.int8), np.zeros(groups.size)
    np.maximum.at(top, groups.numbers, sums["top"])
    with np.errstate(invalid="ignore"):
        np.add.at(infinite, groups.numbers, sums["infinite"])
    lower = top[groups.numbers].astype(np.int64) - sums["top"]
    bins = np.zeros((len(_BINS) + 1) * groups.size, np.int64)  # the last row takes what falls off
    for place, name in enumerate(_BINS):
        np.add.at(bins, np.minimum(lower + place, len(_BINS)) * groups.size + groups.numbers, sums[name])
    return {"top": top, "infinite": infinite, **dict(zip(_BINS, bins.reshape(len(_BINS) + 1, -1), strict=False))}


def as_floats(sums: Sums) -> NDArray[np.float64]:
    """The nearest."""
    units = sum(sums[name].astype(object) << _BITS * place for place, name in enumerate(reversed(_BINS)))
    with np.errstate(over="ignore", invalid="ignore"):
        exponents = _BITS * (sums["top"].astype(np.int64) - len(_BINS) + 1)
        found: NDArray[np.float64] = np.ldexp(np.asarray(units, np.float64), exponents) + sums["infinite"]
    return found
