"""What both kinds of sequence do about numbers that are missing, late, repeated or out of range."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any

from streammerge.errors import DataError
from streammerge.messages import say
from streammerge.operations.merge.late import lateness_of
from streammerge.operations.merge.options import MergeOptions
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord, Place
from streammerge.runtime.counts import Counts
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")
_GAPS_REMEMBERED = 10_000
_GAPS_REPORTED = 10
Naming = Callable[[int], str]  # gives the name and the number of a batch's record, as in "n 17"


@dataclass
class Count:
    """How far a sequence has come."""

    next: int
    written: int = 0
    skipped: list[list[int]] = field(default_factory=list)  # [first, past] of numbers that may still come late
    forgotten: int | None = None  # below this, it is no longer known which numbers were skipped

    def snapshot(self) -> dict[str, Any]:
        return vars(self) | {"skipped": list(self.skipped)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        if saved["written"] or saved["skipped"]:  # else the start may still be corrected
            vars(self).update(saved)

    def skip(self, spans: Sequence[list[int]]) -> None:
        self.skipped += spans
        if len(self.skipped) > 2 * _GAPS_REMEMBERED:
            del self.skipped[:-_GAPS_REMEMBERED]
            self.forgotten = self.skipped[0][0]

    def claim(self, number: int) -> bool | None:
        """Whether `number` was skipped, or None if that is forgotten. A second one with it is then a repeat."""
        if self.forgotten is not None and number < self.forgotten:
            return None
        index = bisect_right(self.skipped, number, key=lambda span: span[0]) - 1
        if index < 0 or number >= self.skipped[index][1]:
            return False
        first, past = self.skipped[index]
        self.skipped[index : index + 1] = [span for span in ([first, number], [number + 1, past]) if span[0] < span[1]]
        return True


@dataclass
class Judge:
    options: MergeOptions
    counts: Counts
    _reported: int = 0

    def skip(self, name: Callable[[], str], spans: Sequence[list[int]]) -> None:
        """Count the numbers that are skipped, and report the first few gaps."""
        for first, past in spans[: _GAPS_REPORTED - self._reported]:
            log.warning("%s; going on from %d.", _missing(name(), first, past), past)
            self._reported += 1
        self.counts.events["gaps"] += sum(past - first for first, past in spans)

    def gap_error(self, after: Place, name: str, first: int, past: int, more: str = "") -> DataError:
        remedy = say("Look for a lost record or input, or go on past gaps with {--gaps:skip}.")
        if first == self.options.start:
            what = "each count" if self.options.per else "the sequence"
            remedy = say(
                "If {} starts at {}, use {--start:{}}. To go on past gaps, use {--gaps:skip}.", what, past, past
            )
        return after.error(f"{_missing(name, first, past)}: the next is {past}.{more}", remedy)

    def stale(
        self, batch: Batch, numbers: Mapping[int, int], named: Naming, claim: Callable[[int], bool | None]
    ) -> tuple[list[int], list[BadRecord]]:
        """Of records whose turn has gone by, the late ones to write and the bad ones. `numbers` are theirs, by index.

        `claim` tells whether a record's number was skipped, or gives None if that has been forgotten.
        """
        start = self.options.start
        early = [index for index, number in numbers.items() if number < start]
        claims = {index: claim(index) for index, number in numbers.items() if number >= start}
        # A number that is forgotten counts as late. As a repeat it could be dropped, though it was never written.
        late = [index for index, was_skipped in claims.items() if was_skipped is not False]
        refused = lateness_of(self.options, self.counts, knows_repeats=None not in claims.values()).refusals(
            batch, late, named
        )
        bad = [
            batch.bad(
                index, f"{named(index)} is below the start, {start}.", say("Set {--start}."), fatal=True, kind="late"
            )
            for index in early
        ]
        repeats = self.repeats(batch, [index for index, was_skipped in claims.items() if was_skipped is False], named)
        return [] if refused else late, bad + refused + repeats

    def repeats(self, batch: Batch, indices: Sequence[int], named: Naming) -> list[BadRecord]:
        if self.options.duplicates == "first":
            self.counts.events.update({"duplicates": len(indices)} if indices else {})
            return []
        remedy = say("To keep the first of each number, use {--duplicates:first}.")
        return [
            batch.bad(index, f"{named(index)} is repeated.", remedy, fatal=True, kind="repeated") for index in indices
        ]


def too_far(batch: Batch, index: int, problem: str) -> BadRecord:
    return batch.bad(
        index, problem, say("Correct the sender, or raise {--max-jump}."), fatal=True, kind="too_far_ahead"
    )


def _missing(name: str, first: int, past: int) -> str:
    return f"{name} {first} is missing" if past == first + 1 else f"{name} {first} to {past - 1} are missing"
