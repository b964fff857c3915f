"""The interface of a batch's keys, and the keys of Python objects."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, compress, count, islice
from operator import lt, ne
from typing import TYPE_CHECKING, Any, Self

from streammerge.records.rows.rows import Indices, pick
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.kernel.binding import Ints


class Keys(ABC):
    """One sort key for each record of a batch, in the records' order.

    A keyer makes them, and has already applied the direction, the place of nulls and case folding, so an
    operator only ever sorts ascending. `ListKeys` are Python objects, and `ArrayKeys` are a numpy array.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    def work(self) -> int:
        """The size to give `Run.compute` for sorting these. It is 0 where a thread would not help."""
        return 0

    @property
    def are_objects(self) -> bool:
        return False

    @abstractmethod
    def joined(self, parts: Sequence[Self]) -> Self: ...

    @abstractmethod
    def slice(self, start: int, stop: int) -> Self: ...

    @abstractmethod
    def take(self, indices: Indices) -> Self: ...

    @abstractmethod
    def at(self, index: int) -> Any:
        """One key, as a value that `<` compares with any other key of the run."""

    @abstractmethod
    def order(self) -> Indices:
        """The indices that sort the keys, with ties in their present order."""

    @abstractmethod
    def first_disorder(self) -> int | None:
        """The first index whose key is below the one before it."""

    @abstractmethod
    def highest_so_far(self) -> Indices:
        """For each index, the last index at or before it with the highest key so far."""

    @abstractmethod
    def behind(self) -> list[int]:
        """The indices whose key is below an earlier one."""

    @abstractmethod
    def starts(self) -> Indices:
        """Of sorted keys, the first index of each run of equal ones."""

    @abstractmethod
    def counted_from(self, first: int) -> int:
        """Of integer keys, how many at the front are `first`, `first + 1` and so on."""

    def count_below(self, key: Any, *, inclusive: bool = False) -> int:
        """Of sorted keys, how many are below `key`."""
        return (bisect_right if inclusive else bisect_left)(range(len(self)), key, key=self.at)

    def raised_to(self, indices: Indices) -> Self:
        """Each key takes the place in the order of the one at its index."""
        return self.take(indices)

    def ranks(self) -> Ints:
        """Number each key by its place among the distinct keys."""
        import numpy as np

        order = np.asarray(self.order(), np.int64)
        steps = np.zeros(len(self), np.int64)
        steps[np.asarray(self.take(order).starts(), np.int64)[1:]] = 1
        ranks = np.empty_like(steps)
        ranks[order] = np.cumsum(steps)
        return ranks


@dataclass(eq=False, slots=True)
class ListKeys(Keys):
    """Python objects, compared with `<` alone, as `sorted` does."""

    values: list[Any]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return 40 * len(self.values)

    @property
    def are_objects(self) -> bool:
        return bool(self.values)

    def joined(self, parts: Sequence[ListKeys]) -> ListKeys:
        values: list[Any] = []
        for part in parts:
            values += part.values
        return ListKeys(values)

    def slice(self, start: int, stop: int) -> ListKeys:
        return ListKeys(self.values[start:stop])

    def take(self, indices: Indices) -> ListKeys:
        return ListKeys(pick(self.values, indices))

    def at(self, index: int) -> Any:
        return self.values[index]

    def order(self) -> list[int]:
        return sorted(range(len(self.values)), key=self.values.__getitem__)

    def first_disorder(self) -> int | None:
        return next(compress(count(1), map(lt, islice(self.values, 1, None), self.values)), None)

    def highest_so_far(self) -> list[int]:
        def higher(best: int, index: int) -> int:
            return best if self.values[index] < self.values[best] else index

        return list(accumulate(range(len(self.values)), higher))

    def behind(self) -> list[int]:
        return list(compress(count(), map(ne, self.highest_so_far(), count())))

    def starts(self) -> list[int]:
        return [0, *compress(count(1), map(lt, self.values, islice(self.values, 1, None)))][: len(self.values)]

    def counted_from(self, first: int) -> int:
        return next(compress(count(), map(ne, self.values, count(first))), len(self.values))

    def count_below(self, key: Any, *, inclusive: bool = False) -> int:
        return (bisect_right if inclusive else bisect_left)(self.values, key)


class AccompaniedKeys(Keys):
    """Keys that each have something beside them, which has no say in their order."""

    ordering: Keys

    def __len__(self) -> int:
        return len(self.ordering)

    @property
    def work(self) -> int:
        return self.ordering.work

    @property
    def are_objects(self) -> bool:
        return self.ordering.are_objects

    def count_below(self, key: Any, *, inclusive: bool = False) -> int:
        return self.ordering.count_below(key, inclusive=inclusive)

    def at(self, index: int) -> Any:
        return self.ordering.at(index)

    def order(self) -> Indices:
        return self.ordering.order()

    def first_disorder(self) -> int | None:
        return self.ordering.first_disorder()

    def highest_so_far(self) -> Indices:
        return self.ordering.highest_so_far()

    def behind(self) -> list[int]:
        return self.ordering.behind()

    def starts(self) -> Indices:
        return self.ordering.starts()

    def counted_from(self, first: int) -> int:
        return self.ordering.counted_from(first)
