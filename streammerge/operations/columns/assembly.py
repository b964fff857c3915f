"""Making records from pairs of indices into a join's two sides. A selection has only the side A."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from streammerge.expressions.errors import BadValue
from streammerge.kernel.binding import Ints
from streammerge.records.batch import Batch, bad_record, beside, stacked
from streammerge.records.origin import BadRecord, Gathered, Joined, Origin, padded
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.shape import Shape
from streammerge.structs import cached_property, dataclass

if TYPE_CHECKING:
    from streammerge.expressions.compile import Condition

T = TypeVar("T")
ABSENT = -1


class AllNull(dict[str, None]):
    """What a column's function gets for the absent side: false, and None for any field."""

    def __missing__(self, name: str) -> None:
        return None

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)


@dataclass(frozen=True)
class Picked:
    """One side's records for a stretch of the output."""

    batch: Batch | None
    indices: Ints
    objects: bool

    @cached_property
    def absent(self) -> Ints:
        """The places where the side has no record."""
        return np.flatnonzero(self.indices == ABSENT)

    @cached_property
    def own(self) -> Ints:
        """The indices that are not ABSENT."""
        return self.indices[self.indices != ABSENT] if len(self.absent) else self.indices

    def dealt(self, others: Ints | int) -> Ints:
        """Where each place's record is, if those of `own` are laid first, and the absent ones are `others` on."""
        places = np.empty_like(self.indices)
        places[self.indices != ABSENT] = np.arange(len(self.own))
        places[self.absent] = len(self.own) + others
        return places

    def rows(self, shape: Shape | None = None, stand_ins: Rows | None = None) -> Rows:
        """Where the side is absent, the next of the `stand_ins`, which have the shape already; else nulls."""
        parts = [_shaped(_taken(self.batch.rows, self.own), shape)] if self.batch and len(self.own) else []
        if not len(self.absent):
            return parts[0]
        if stand_ins:
            return stacked([*parts, stand_ins]).take(self.dealt(np.arange(len(stand_ins))))
        return stacked([*parts, _shaped(self._nothing(), shape)]).take(self.dealt(0))

    @cached_property
    def whole(self) -> Rows:
        """With every field. The columns share it, and so what has been parsed of it."""
        return self.rows()

    def records(self) -> list[object]:
        """As a column's function gets them."""
        pairs = zip(self.whole.objects(), self.indices.tolist(), strict=True)
        return [AllNull() if index == ABSENT else record for record, index in pairs]

    def _nothing(self) -> Rows:
        if self.objects:
            return ObjectRows([{}])
        from streammerge.records.rows.table_rows import TableRows

        return TableRows({}, 1)


Part = Callable[[Picked, Picked], Rows]  # makes some neighbouring columns


@dataclass(frozen=True)
class Assembler:
    parts: Sequence[Part]
    objects: Sequence[bool]  # whether each side is Python objects
    conditions: Sequence["Condition"] = ()
    records: tuple[tuple[int, int], ...] = ()  # as `Beside` has them

    def __call__(self, a: Batch | None, in_a: Ints, b: Batch | None, in_b: Ints) -> tuple[Batch, list[BadRecord]]:
        """A record for each pair that meets the conditions, and the bad ones, up to the first that ends the run."""

        def sides(start: int, stop: int) -> tuple[Picked, Picked]:
            return Picked(a, in_a[start:stop], self.objects[0]), Picked(b, in_b[start:stop], self.objects[-1])

        good, bad = sparing_bad(
            lambda start, stop: self._records(*sides(start, stop)),
            lambda index, error: self._refused(*sides(index, index + 1), error),
            range(len(in_a)),
        )
        return Batch.concat(good or [side.slice(0, 0) for side in (a, b) if side]), bad

    def _records(self, a: Picked, b: Picked) -> Batch:
        for condition in self.conditions:
            kept = np.flatnonzero(condition.holds(a.whole, self._other(a, b).whole))
            if not len(kept):
                return next(side.batch for side in (a, b) if side.batch).slice(0, 0)
            if len(kept) < len(a.indices):
                a, b = (replace(side, indices=side.indices[kept]) for side in (a, b))
        changes = a.batch.changes.take(a.indices) if a.batch and a.batch.changes else None
        return Batch(
            beside([part(a, self._other(a, b)) for part in self.parts], self.records),
            self._origin(a, b),
            changes=changes,
        )

    def _other(self, a: Picked, b: Picked) -> Picked:
        return b if len(self.objects) > 1 else a

    def _refused(self, a: Picked, b: Picked, error: BadValue) -> BadRecord:
        of_a, of_b = (
            side.batch.parts_of(int(side.indices[0])) if side.batch and len(side.own) else [] for side in (a, b)
        )
        at_fault = error.of_part + (len(of_a) if error.side == "b" else 0)
        parts = [*of_a, *of_b]
        fatal = error.ends_the_run(parts[0][0].input)
        return bad_record(parts, at_fault, error.problem, error.remedy, fatal=fatal, kind="bad_value")

    def _origin(self, a: Picked, b: Picked) -> Origin:
        if len(self.objects) == 1:
            assert a.batch
            return a.batch.origin.take(a.indices)
        (_, depth_a), (_, depth_b) = self.records
        parts = [*(_either(a, b, part) for part in range(depth_a)), *(_either(b, a, part) for part in range(depth_b))]
        return Joined(parts)


def sparing_bad(
    compute: Callable[[int, int], T], refuse: Callable[[int, BadValue], BadRecord], places: range
) -> tuple[list[T], list[BadRecord]]:
    """The result for each stretch of good records, and the bad ones, up to the first that ends the run.

    Halving finds the first bad record whichever column it is in, and many bad records in little time.
    """
    try:
        return [compute(places.start, places.stop)], []
    except BadValue as error:
        if len(places) == 1:
            return [], [refuse(places.start, error)]
    good, bad = sparing_bad(compute, refuse, places[: len(places) // 2])
    if bad and bad[-1].fatal and not bad[-1].place.input.sender:
        return good, bad
    more_good, more_bad = sparing_bad(compute, refuse, places[len(places) // 2 :])
    return good + more_good, bad + more_bad


def _either(own: Picked, other: Picked, part: int) -> Origin:
    """A part of one side's record, or the other side's record where that has none."""
    chosen = (own.batch, own.own, part), (other.batch, other.indices[own.absent], 0)
    parts = [padded(batch.origin.parts_of_each(), n + 1)[n].take(at) for batch, at, n in chosen if batch and len(at)]
    return parts[0] if len(parts) == 1 else Gathered(parts, own.dealt(np.arange(len(own.absent))))


def _taken(rows: Rows, indices: Ints) -> Rows:
    whole = len(indices) == len(rows) and (indices == np.arange(len(rows))).all()
    return rows if whole else rows.take(indices).defragmented()


def _shaped(rows: Rows, shape: Shape | None) -> Rows:
    return rows.shaped(shape) if shape else rows
