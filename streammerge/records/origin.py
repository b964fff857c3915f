"""Where each record of a batch came from.

A record that a join has made comes from several, which are numbered as its *parts*. Part 0 is A's record, or B's where
A has none, and is the one that it counts as.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import field, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from streammerge.errors import DataError, RecordTooLong
from streammerge.records.faults import Fault
from streammerge.records.rows.rows import Indices, pick
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from numpy.typing import NDArray

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class InputId:
    """An input of a run."""

    number: int  # among all the inputs of the run
    name: str
    unit: Literal["line", "record"] = "line"
    sender: bool = False  # it comes from the network, so its bad records are set aside: nobody can correct its file
    key: tuple[str, ...] = ()  # what the counts and the state know it by
    may_reject: bool = field(default=True, compare=False)  # so it is worth looking past one bad record for more


@dataclass(frozen=True, slots=True)
class Place:
    """One record's position in its input."""

    input: InputId
    number: int

    def __str__(self) -> str:
        return f"{self.input.name}, {self.input.unit} {self.number}"

    def error(self, problem: str, remedy: str = "", kind: Fault = "malformed") -> DataError:
        raises = RecordTooLong if kind == "too_long" else DataError
        if self.input.unit == "line":
            return raises(problem, remedy, input=self.input.name, line=self.number)
        return raises(problem, remedy, input=self.input.name, record=self.number)


@dataclass(frozen=True, slots=True)
class BadRecord:
    """A record that cannot go on. It is rejected if rejects are kept and it is not `fatal`."""

    place: Place
    problem: str
    remedy: str
    text: str
    fatal: bool = False
    kind: Fault = "malformed"  # all that a parser finds, unless it says otherwise
    parts: Sequence[tuple[Place, str]] = ()  # after a join, each record with its text. The one at fault is first

    @property
    def at_fault(self) -> Place:
        return self.parts[0][0] if self.parts else self.place


@dataclass(eq=False, slots=True)
class Span:
    """Records of one block of one input."""

    input: InputId
    numbers: Indices

    def __len__(self) -> int:
        return len(self.numbers)

    def at(self, index: int) -> Place:
        return Place(self.input, int(self.numbers[index]))

    def slice(self, start: int, stop: int) -> Span:
        return Span(self.input, self.numbers[start:stop])

    def take(self, indices: Indices) -> Origin:
        return Gathered([self], indices)

    def inputs(self) -> list[InputId]:
        return [self.input] * len(self)

    def parts_of_each(self) -> Sequence[Origin]:
        return [self]

    def resolved(self) -> Scattered:
        import numpy as np

        numbers = self.numbers
        array = np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else np.asarray(numbers)
        return Scattered([self.input], np.zeros(len(self), np.uint8), array)


@dataclass(eq=False, slots=True)
class Gathered:
    """Records picked by `order` from `parts` laid end to end. Only an error or a spill resolves them."""

    parts: Sequence[Origin]
    order: Indices
    _resolved: Scattered | None = None  # kept, as each of many pieces that are taken from these may ask

    @staticmethod
    def of(parts: Sequence[Origin]) -> Gathered:
        return Gathered(parts, range(sum(map(len, parts))))

    def __len__(self) -> int:
        return len(self.order)

    def at(self, index: int) -> Place:
        position = int(self.order[index])
        starts = list(accumulate(map(len, self.parts), initial=0))
        part = bisect_right(starts, position) - 1
        return self.parts[part].at(position - starts[part])

    def slice(self, start: int, stop: int) -> Origin:
        order = self.order[start:stop]
        if not isinstance(order, range) or not order:
            return Gathered(self.parts, order)
        # A queue's remainder is joined to what arrives, again and again. That must not nest.
        pieces = [
            part.slice(max(order.start - first, 0), min(order.stop - first, len(part)))
            for part, first in zip(self.parts, accumulate(map(len, self.parts), initial=0), strict=False)
            if first < order.stop and order.start < first + len(part)
        ]
        return pieces[0] if len(pieces) == 1 else Gathered.of(pieces)

    def take(self, indices: Indices) -> Origin:
        return Gathered([self], indices)

    def inputs(self) -> list[InputId]:
        return pick([input for part in self.parts for input in part.inputs()], self.order)

    def parts_of_each(self) -> Sequence[Origin]:
        each = [part.parts_of_each() for part in self.parts]
        if (depth := max(map(len, each), default=1)) == 1:
            return [self]
        return [Gathered([padded(own, depth)[part] for own in each], self.order) for part in range(depth)]

    def resolved(self) -> Scattered:
        if self._resolved is None:
            whole, order = _end_to_end([part.resolved() for part in self.parts]), self.order
            self._resolved = whole.slice(order.start, order.stop) if isinstance(order, range) else whole.take(order)
        return self._resolved


@dataclass(eq=False, slots=True)
class Joined:
    """Records that each come from several."""

    parts: Sequence[Origin]

    def __len__(self) -> int:
        return len(self.parts[0])

    def at(self, index: int) -> Place:
        return self.parts[0].at(index)

    def slice(self, start: int, stop: int) -> Origin:
        return Joined([part.slice(start, stop) for part in self.parts])

    def take(self, indices: Indices) -> Origin:
        return Gathered([self], indices)

    def inputs(self) -> list[InputId]:
        return self.parts[0].inputs()

    def parts_of_each(self) -> Sequence[Origin]:
        return self.parts

    def resolved(self) -> Scattered:
        first, *others = (part.resolved() for part in self.parts)
        return replace(first, others=others)


def padded(parts: Sequence[T], depth: int) -> Sequence[T]:
    """Part 0 stands in for those that a record does not have."""
    return [*parts[:depth], *[parts[0]] * (depth - len(parts))]


def _end_to_end(parts: Sequence[Scattered]) -> Scattered:
    import numpy as np

    if len(parts) == 1:
        return parts[0]
    inputs = {input: None for part in parts for input in part.distinct}
    codes, small = {input: code for code, input in enumerate(inputs)}, np.min_scalar_type(len(inputs))
    which = [np.array([codes[input] for input in part.distinct], small).take(part.which) for part in parts]
    depth = 1 + max(len(part.others) for part in parts)
    others = zip(*(padded(part.parts_of_each(), depth)[1:] for part in parts), strict=True)
    numbers = np.concatenate([part.numbers for part in parts])
    return Scattered(list(inputs), np.concatenate(which), numbers, list(map(_end_to_end, others)))


@dataclass(eq=False, slots=True)
class Scattered:
    """Records from anywhere, each with its own input and number."""

    distinct: list[InputId]
    which: NDArray[Any]
    numbers: NDArray[Any]
    others: Sequence[Scattered] = ()  # the further parts of joined records

    def __len__(self) -> int:
        return len(self.numbers)

    def at(self, index: int) -> Place:
        return Place(self.distinct[self.which[index]], int(self.numbers[index]))

    def slice(self, start: int, stop: int) -> Scattered:
        return Scattered(
            self.distinct,
            self.which[start:stop],
            self.numbers[start:stop],
            [each.slice(start, stop) for each in self.others],
        )

    def take(self, indices: Indices) -> Scattered:
        return Scattered(
            self.distinct,
            self.which.take(indices),
            self.numbers.take(indices),
            [each.take(indices) for each in self.others],
        )

    def inputs(self) -> list[InputId]:
        return pick(self.distinct, self.which)

    def parts_of_each(self) -> Sequence[Scattered]:
        return [replace(self, others=()), *self.others] if self.others else [self]

    def resolved(self) -> Scattered:
        return self


Origin = Span | Gathered | Joined | Scattered
