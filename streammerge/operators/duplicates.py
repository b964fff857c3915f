"""What becomes of repeated keys in a sorted stream."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from streammerge.records.batch import Batch
from streammerge.records.keyer import Keyer
from streammerge.records.origin import BadRecord
from streammerge.records.rows import Indices
from streammerge.runtime.counters import Counters


@dataclass
class Distinct:
    """Lets one record of each key through.

    Holds   the last record: as a memory of its key, or for `last` because a newer one may follow.
    """

    policy: Literal["error", "first", "last"]
    keyer: Keyer
    remedy: str
    counters: Counters
    held: Batch | None = None

    def __call__(self, batch: Batch) -> tuple[Batch, list[BadRecord]]:
        """The records to pass on, and the repeats if they are errors."""
        if not batch:
            return batch, []
        carried = 1 if self.held else 0
        whole = Batch.concat([self.held, batch]) if self.held else batch
        starts = whole.keys.starts()
        kept = len(whole) - 1 if self.policy == "last" else int(starts[-1])
        self.held = whole.record(kept)
        if len(starts) == len(whole):
            return whole.slice(0, kept) if self.policy == "last" else batch, []
        if self.policy == "error":
            return whole.take(starts[carried:]), self._repeats(whole, starts)
        self.counters.events["duplicates"] += len(whole) - len(starts)
        return whole.take(_before(starts[1:]) if self.policy == "last" else starts[carried:]), []

    def rest(self) -> Batch | None:
        """At the end of the stream."""
        held, self.held = self.held, None
        return held if self.policy == "last" else None

    def _repeats(self, whole: Batch, starts: Indices) -> list[BadRecord]:
        repeats = []
        for first, stop in zip(map(int, starts), [*map(int, starts[1:]), len(whole)], strict=True):
            for index in range(first + 1, stop):
                problem = f"{self.keyer.name} {self.keyer.show(whole.rows, index)} is repeated; it is first at {whole.place(first)}."
                repeats.append(whole.bad(index, problem, self.remedy, fatal=True))
                if not repeats[-1].place.input.forgiving:
                    return repeats
        return repeats


def _before(indices: Indices) -> Indices:
    return [index - 1 for index in indices] if isinstance(indices, Sequence) else indices - 1
