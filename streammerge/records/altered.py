"""Python objects that a merge has labelled or reshaped, which remember what they were."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from streammerge.records.rows import Indices, ObjectRows, pick


@dataclass(eq=False, slots=True)
class AlteredRows(ObjectRows):
    originals: list[Any] = field(default_factory=list)

    def joined(self, parts: Sequence[ObjectRows]) -> "AlteredRows":
        whole, originals = (
            ObjectRows.joined(self, parts),
            [item for part in parts for item in part.unshaped().objects()],
        )
        return AlteredRows(whole.items, whole.types, originals)

    def slice(self, start: int, stop: int) -> "AlteredRows":
        return AlteredRows(self.items[start:stop], self.types, self.originals[start:stop])

    def take(self, indices: Indices) -> "AlteredRows":
        return AlteredRows(pick(self.items, indices), self.types, pick(self.originals, indices))

    def unshaped(self) -> ObjectRows:
        return ObjectRows(self.originals)
