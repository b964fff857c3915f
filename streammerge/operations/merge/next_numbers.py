"""The counts of a sequence that has one for each value of a field."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streammerge.errors import UsageError
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.keys import Keys, ListKeys
from streammerge.records.keys.matching import TwoKeys
from streammerge.records.origin import InputId, Span
from streammerge.records.rows.table_rows import TableRows

UNDO = "Undo the change, or give the job a new state."


class NextNumbers:
    """The next number of each value. It is saved as a log of changes, so a checkpoint costs what has changed."""

    def __init__(self, keeps_log: bool) -> None:
        self.next: dict[Any, int] = {}
        self._changed: set[Any] | None = set() if keeps_log else None
        self._log: list[Batch] = []

    def note(self, values: Sequence[Any]) -> None:
        """The counts of these may have changed."""
        if self._changed is not None:
            self._changed.update(values)

    def move(self, moves: Mapping[Any, Any]) -> None:
        """Keep the counts of some values under other keys."""
        moved = {moves.get(value, value): number for value, number in self.next.items()}
        if len(moved) < len(self.next):
            raise UsageError(say("the new type of {--per} makes one value of two that each have a count."), UNDO)
        self.next, self._changed, self._log = moved, set(moved), []

    def snapshot(self) -> list[Batch]:
        if changed := self._changed:
            # The last entries are joined while they are of like size, so each count is rewritten only a few times.
            while self._log and len(self._log[-1]) <= 2 * len(changed):
                changed.update(values_of(keys_in(self._log.pop())[1]))
            values, self._changed = [value for value in changed if value in self.next], set()
            keys = TwoKeys(
                ArrayKeys(np.array([self.next[value] for value in values], np.int64)), ArrayKeys(Texts.of(values))
            )
            self._log += [Batch(TableRows({}, len(values)), Span(InputId(0, ""), range(len(values))), keys)] * bool(
                values
            )
        return list(self._log)

    def restore(self, saved: list[Batch]) -> None:
        self._log = saved
        for numbers, values in map(keys_in, saved):
            self.next.update(zip(values_of(values), values_of(numbers, as_numbers=True), strict=True))


def keys_in(batch: Batch) -> tuple[Keys, Keys]:
    """The numbers, and the values that they are counted for."""
    assert isinstance(batch.keys, TwoKeys)
    return batch.keys.ordering, batch.keys.matching


def values_of(keys: Keys, *, as_numbers: bool = False) -> list[Any]:
    if isinstance(keys, ListKeys):
        return keys.values
    assert isinstance(keys, ArrayKeys)
    return list(keys.values.tolist()) if as_numbers and not isinstance(keys.values, Texts) else keys.widened().to_list()
