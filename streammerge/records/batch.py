"""The batch, which is what travels on every queue, and the ways to put rows together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streammerge.records.faults import Fault
from streammerge.records.keys.keys import Keys, ListKeys
from streammerge.records.origin import BadRecord, Gathered, Joined, Origin, Place, Span, padded
from streammerge.records.rows.object_rows import ObjectRows, as_record, united
from streammerge.records.rows.rows import Indices, Rows
from streammerge.structs import dataclass

_NO_KEYS = ListKeys([])


@dataclass(eq=False, slots=True)
class Batch:
    """Some records of a stream, which move through queues and operators together.

    `rows` holds the records, `origin` knows the input and line of each for error messages, and `keys` has the
    sort key of each, or is empty if the operation needs none. The three line up by index. A batch never
    changes: `slice`, `take` and `concat` give new ones that share its memory, so one that is held for long
    should be made `compact`.
    """

    rows: Rows
    origin: Origin
    keys: Keys = _NO_KEYS
    changes: Rows | None = None  # of a diff's records, on their way to an output that shows or applies them

    @staticmethod
    def concat(batches: Sequence[Batch]) -> Batch:
        """One batch from at least one."""
        batches = [batch for batch in batches if batch] or batches[:1]
        if len(batches) == 1:
            return batches[0]
        keys, changes = batches[0].keys, [batch.changes for batch in batches if batch.changes]
        return Batch(
            stacked([batch.rows for batch in batches]),
            Gathered.of([batch.origin for batch in batches]),
            keys.joined([batch.keys for batch in batches]) if len(keys) else keys,
            stacked(changes) if len(changes) == len(batches) else None,
        )

    @staticmethod
    def interleave(batches: Sequence[Batch]) -> Batch:
        """The first record of each of these equally long batches, then the second, and so on."""
        whole, length = Batch.concat(batches), len(batches[0])
        if length == 1 or len(batches) == 1:
            return whole
        if isinstance(whole.rows, ObjectRows):
            return whole.take([index for first in range(length) for index in range(first, len(whole), length)])
        import numpy as np

        return whole.take(np.arange(len(whole)).reshape(-1, length).T.ravel())

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.keys.nbytes + 8 * len(self)

    @property
    def has_objects(self) -> bool:
        """Whether its records or its keys are a caller's own Python objects."""
        return any(isinstance(leaf, ObjectRows) for leaf in self.rows.leaves()) or self.keys.are_objects

    def slice(self, start: int, stop: int | None = None) -> Batch:
        stop = len(self) if stop is None else min(stop, len(self))
        if start == 0 and stop == len(self):
            return self
        keys = self.keys.slice(start, stop) if len(self.keys) else self.keys
        changes = self.changes.slice(start, stop) if self.changes else None
        return Batch(self.rows.slice(start, stop), self.origin.slice(start, stop), keys, changes)

    def take(self, indices: Indices) -> Batch:
        keys = self.keys.take(indices) if len(self.keys) else self.keys
        return Batch(
            self.rows.take(indices),
            self.origin.take(indices),
            keys,
            self.changes.take(indices) if self.changes else None,
        )

    def without(self, indices: Sequence[int]) -> Batch:
        if not indices:
            return self
        unwanted = set(indices)
        return self.take([index for index in range(len(self)) if index not in unwanted])

    def with_rows(self, rows: Rows) -> Batch:
        return Batch(rows, self.origin, self.keys, self.changes)

    def with_keys(self, keys: Keys) -> Batch:
        return Batch(self.rows, self.origin, keys)

    def compact(self) -> Batch:
        """A copy that keeps no other records alive, to hold for long or to spill."""
        origin = self.origin.resolved() if isinstance(self.origin, Gathered | Joined) else self.origin
        changes = self.changes.joined([self.changes]) if self.changes else None
        return Batch(self.rows.joined([self.rows]), origin, self.keys.joined([self.keys]), changes)

    def record(self, index: int) -> Batch:
        """One record, compact."""
        one, places = self.slice(index, index + 1), [part.at(index) for part in self.origin.parts_of_each()]
        spans = [Span(place.input, [place.number]) for place in places]
        return Batch(one.rows, Joined(spans) if len(spans) > 1 else spans[0], one.keys).compact()

    def records(self) -> list[Any]:
        """The records as Python objects. For many records it takes long enough to belong in a thread."""
        return self.rows.objects()

    def place(self, index: int, part: int = 0) -> Place:
        return padded(self.origin.parts_of_each(), part + 1)[part].at(index) if part else self.origin.at(index)

    def parts_of(self, index: int) -> list[tuple[Place, str]]:
        """The records that one was made of, each with the text that it was read as."""
        places = [part.at(index) for part in self.origin.parts_of_each()]
        texts = [self.rows.spelt(index, part) for part in range(len(places))]
        # Where a side has no record, its part has the other's place, and no text to speak of.
        found = dict(sorted(zip(places, texts, strict=True), key=lambda pair: len(pair[1])))
        return [(place, found[place]) for place in places]

    def bad(
        self, index: int, problem: str, remedy: str, *, fatal: bool = False, kind: Fault = "bad_value", part: int = 0
    ) -> BadRecord:
        """`part` is that of the field which is at fault."""
        return bad_record(self.parts_of(index), part, problem, remedy, fatal=fatal, kind=kind)


def bad_record(
    parts: Sequence[tuple[Place, str]], at_fault: int, problem: str, remedy: str, *, fatal: bool, kind: Fault
) -> BadRecord:
    distinct = list(dict.fromkeys([padded(parts, at_fault + 1)[at_fault], *parts]))
    return BadRecord(parts[0][0], problem, remedy, parts[0][1], fatal, kind, distinct if len(distinct) > 1 else ())


def stacked(parts: Sequence[Rows]) -> Rows:
    """Rows laid end to end."""
    if all(isinstance(part, ObjectRows) for part in parts):
        return parts[0].joined(parts)
    from streammerge.records.rows.views import Mixed

    return Mixed.of(parts)


def beside(parts: Sequence[Rows], records: tuple[tuple[int, int], ...] = ()) -> Rows:
    """Rows of one length side by side. `records` are as `Beside` has them."""
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, ObjectRows) for part in parts):
        types = {name: type for part in parts if isinstance(part, ObjectRows) for name, type in part.types.items()}
        return ObjectRows(united([list(map(as_record, part.objects())) for part in parts]), types)
    from streammerge.records.rows.views import Beside

    return Beside(parts, records)
