"""The fate of records whose place in the output has gone by."""

import logging
from collections.abc import Callable, Sequence
from typing import Literal

from streammerge.messages import say
from streammerge.operations.merge.options import MergeOptions
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.runtime.counts import Counts
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")


@dataclass
class Lateness:
    policy: Literal["emit", "reject", "error", "unchecked"]  # the last: it may be a repeat, and so is a bad record
    counts: Counts
    allowances: str = say("{--lateness}, {--window}")
    outcome: str = "is written out of order"

    def refusals(self, batch: Batch, indices: Sequence[int], keys: Callable[[int], str]) -> list[BadRecord]:
        """Count late records. Gives nothing if they are to be written all the same."""
        if indices and self.policy == "emit" and not self.counts.events["late"]:
            log.warning("%s: %s is late, and %s.", batch.place(indices[0]), keys(indices[0]), self.outcome)
        if indices:
            self.counts.events["late"] += len(indices)
        remedy = say("Allow for more with {} or a longer timeout, or choose {--late:emit}.", self.allowances)
        fatal = self.policy == "error"
        why = "its place has gone by" + (", and it may be a repeat" if self.policy == "unchecked" else "")
        return [
            batch.bad(index, f"{keys(index)} is late: {why}.", remedy, fatal=fatal, kind="late")
            for index in indices
            if self.policy != "emit"
        ]


def lateness_of(options: MergeOptions, counts: Counts, *, knows_repeats: bool = False) -> Lateness:
    """A sequence `knows_repeats` among its late numbers for as long as it remembers which it has skipped."""
    drops_repeats = (options.newest or options.duplicates not in (None, "keep")) and not knows_repeats
    return Lateness(options.late or ("unchecked" if drops_repeats else "emit"), counts)
