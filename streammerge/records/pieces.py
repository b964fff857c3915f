"""Cutting records into pieces of a given size. An average would not do: the large ones may all come together."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from streammerge.kernel.binding import NDArray
from streammerge.records.batch import Batch
from streammerge.records.rows.rows import Indices

if TYPE_CHECKING:
    from streammerge.kernel.binding import Ints


def record_sizes(batch: Batch) -> Ints:
    """Each record's share of `batch.nbytes`."""
    return batch.rows.sizes() + (batch.keys.nbytes // max(len(batch), 1) + 8)


def spans(sizes: NDArray[Any], limit: int) -> list[tuple[int, int]]:
    """The start and stop of each piece. One is over `limit` by no more than its first record."""
    ends = np.cumsum(sizes, dtype=np.int64)
    cuts = np.searchsorted(ends, np.arange(limit, ends[-1] if len(ends) else 0, limit), "right")
    return list(pairwise(sorted({0, *cuts.tolist(), len(sizes)})))


def cuts(batch: Batch, limit: int, order: Indices | None = None) -> list[tuple[int, int]]:
    """The `spans` of a batch's records, taken in this order. Records that are much alike in size are just counted."""
    sizes, mean = batch.rows.sizes(), batch.nbytes // len(batch)
    if sizes.max() <= 2 * mean:
        return list(pairwise([*range(0, len(batch), max(limit // mean, 1)), len(batch)]))
    return spans(record_sizes(batch) if order is None else record_sizes(batch)[order], limit)
