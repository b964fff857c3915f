"""Each value of a sequence's `per` as it first came, so that its count can be found again under another type."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streammerge.kernel.texts import Texts
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.merge.next_numbers import keys_in, values_of
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.column_keyer import ColumnKeyer
from streammerge.records.origin import InputId, Span
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.shape import Shape, Slot
from streammerge.runtime.channel import Channel
from streammerge.runtime.run import Run
from streammerge.runtime.state import PartName
from streammerge.runtime.store import Piece, Store


class FirstValues:
    """A count is kept under a key, which cannot be read back. These are read only when the job has been changed."""

    def __init__(
        self, run: Run, per: ColumnKeyer, inputs: Sequence[StepInput], keys: Mapping[Channel, PartName]
    ) -> None:
        self.store = Store(run, run.budget.block)
        self.moves: dict[Any, Any] = {}  # the saved keys that have changed, and what they are now
        self._per, self._inputs, self._keys = per, inputs, keys
        options = {repr(source.options) for input in inputs for source in input.feed.schema.sources}
        parts = [(str(each.part), each.comparison.by_text) for each in per.bound]
        self._keying = hashlib.sha256(repr([parts, sorted(options)]).encode()).hexdigest()

    def add(self, channel: Channel, batch: Batch) -> None:
        """These records, which have both their keys, are each the first of their value."""
        names = [name for each in self._per.bound for name in (each.field, *each.aliases)]
        rows = TableRows({name: batch.rows.column(name).compact() for name in names}, len(batch))
        origin = Span(InputId(0, "", key=self._keys[channel]), range(len(batch)))
        self.store.add(Batch(rows, origin, keys_in(batch)[1]).compact())

    def snapshot(self) -> dict[str, Any]:
        return {"keying": self._keying, "store": self.store.snapshot()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.store.restore(saved["store"])
        if saved["keying"] != self._keying:
            self.store.rekey(self._keys_anew)
            self.moves = {old: new for old, new in self.moves.items() if old != new}

    def _keys_anew(self, piece: Piece, batch: Batch) -> ArrayKeys:
        """A value that does not fit the new type keeps its key, since no more of its records can come."""
        origin, values = batch.origin.resolved(), values_of(batch.keys)
        for number, input in enumerate(origin.distinct):
            places = np.flatnonzero(origin.which == number)
            keys, misfits = self._per.keys(self._as_read_now(batch.rows.take(places), input.key))
            unfit = {index for index, *_ in misfits}
            for index, (place, new) in enumerate(zip(places.tolist(), values_of(keys), strict=True)):
                if index not in unfit:
                    self.moves.setdefault(values[place], new)
                    values[place] = new
        return ArrayKeys(Texts.of(values))

    def _as_read_now(self, rows: Rows, key: PartName) -> Rows:
        """In the notation of the input that they came from. For a file of a glob that has gone, another stands in."""
        alike = [each for each in self._inputs if each.feed.key[:1] == key[:1]]
        input = max(alike, key=lambda each: each.feed.key == key, default=None)
        slots = input.intake.fitting.shape.slots if input and input.intake.fitting.shape else ()
        return rows.shaped(Shape(tuple(Slot(slot.name, slot.name, slot.type) for slot in slots), extras=True))
