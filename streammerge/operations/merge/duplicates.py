"""What becomes of repeated keys in a sorted stream."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from typing import Any, Literal

from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.keys import Keys
from streammerge.records.origin import BadRecord
from streammerge.runtime.counts import Counts
from streammerge.structs import dataclass

_REMEDY = say("To keep one record of each key, use {--duplicates:first|last}, or {--newest:FIELD}.")


@dataclass
class Distinct:
    """Lets one record of each key through.

    Keys that tie in the order but are spelt differently, like 1.1 and 1.10, are not repeats unless typed.

    Holds   a record for each spelling of the last key: as a memory, or for `last` because a newer may follow.
    """

    policy: Literal["error", "first", "last"]
    keyer: Keyer
    remedy: str
    counts: Counts
    newest: Keyer | None = None  # with the policy `last`, the last of those that are greatest by this is kept
    held: Batch | None = None
    _written: Batch | None = None  # the last key went out under another policy, before a restart

    def __call__(self, batch: Batch) -> tuple[Batch, list[BadRecord]]:
        """The records to pass on, and the repeats if they are errors."""
        if self._written and batch and (repeats := batch.keys.count_below(self._written.keys.at(0), inclusive=True)):
            self.counts.events["duplicates"] += repeats
            batch = batch.slice(repeats)
        if not batch:
            return batch, []
        self._written = None
        ages, misfits = self.newest.keys(batch.rows) if self.newest else (None, [])
        if misfits:
            bad = [batch.bad(index, *why, kind="bad_key") for index, *why in misfits]
            return self(batch.without([index for index, *_ in misfits]))[0], bad
        is_new = not self.held or self.held.keys.at(0) < batch.keys.at(0)
        if is_new and self.policy != "last" and len(batch.keys.starts()) == len(batch):
            self.held = batch.record(len(batch) - 1)
            return batch, []
        carried = len(self.held or ())
        whole = Batch.concat([self.held, batch]) if self.held else batch
        starts = whole.keys.starts()
        identities = self._identities(whole, starts)
        if self.newest and ages and len(starts) < len(whole):
            ages = ages.joined([self.newest.keys(self.held.rows)[0], ages]) if self.held else ages
            kept = _newest(ages, whole.keys, identities)
        else:
            kept = self._survivors(len(whole), starts, identities)
        settled = bisect_left(kept, starts[-1])
        self.held = Batch.concat([whole.record(int(index)) for index in kept[settled:]])
        if len(kept) == len(whole):
            return whole.slice(0, settled) if self.policy == "last" else batch, []
        if self.policy == "error":
            return whole.take(kept[carried:]), self._repeats(whole, starts, identities)
        self.counts.events["duplicates"] += len(whole) - len(kept)
        return whole.take(kept[:settled] if self.policy == "last" else kept[carried:]), []

    def rest(self) -> Batch | None:
        """At the end of the stream."""
        held, self.held = self.held, None
        return held if self.policy == "last" else None

    def snapshot(self) -> dict[str, Any]:
        return {"held": self.held or self._written, "pending": self.policy == "last" and not self._written}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.held = saved["held"]
        if self.policy == "last" and not saved["pending"]:
            self.held, self._written = None, self.held

    def _identities(self, whole: Batch, starts: Any) -> list[int] | None:
        """A number for each record's key, if some that tie are spelt differently."""
        if len(starts) == len(whole) or not (spellings := self.keyer.spellings(whole.rows)):
            return None
        import numpy as np

        if np.isin(spellings.starts(), starts).all():
            return None
        identities: list[int] = (whole.keys.ranks() * len(whole) + spellings.ranks()).tolist()
        return identities

    def _survivors(self, count: int, starts: Any, identities: list[int] | None) -> Any:
        if identities:
            indices = range(count) if self.policy == "last" else reversed(range(count))
            return sorted({identities[index]: index for index in indices}.values())
        if self.policy != "last":
            return starts
        if isinstance(starts, list):
            return [*(start - 1 for start in starts[1:]), count - 1]
        import numpy as np

        return np.append(starts[1:], count) - 1

    def _repeats(self, whole: Batch, starts: Any, identities: list[int] | None) -> list[BadRecord]:
        repeats: list[BadRecord] = []
        firsts: dict[int, int] = {}
        for index in range(len(whole)):
            first = firsts.setdefault(identities[index] if identities else bisect_right(starts, index), index)
            if first != index:
                key = f"{self.keyer.name} {self.keyer.show(whole.rows, index)}"
                problem = f"{key} is repeated; it is first at {whole.place(first)}."
                repeats.append(whole.bad(index, problem, self.remedy, fatal=True, kind="repeated"))
                if not repeats[-1].place.input.sender:
                    break
        return repeats


def _newest(ages: Keys, keys: Keys, identities: list[int] | None) -> Any:
    """The indices, in order, of the last record with the greatest age in each group."""
    import numpy as np

    by_age = np.asarray(ages.order())
    groups = (keys.ranks() if identities is None else np.array(identities))[by_age]
    return np.sort(by_age[::-1][np.unique(groups[::-1], return_index=True)[1]])


def resume_distinct(
    distinct: Distinct | None, saved: Mapping[str, Any] | None, rekey: Callable[[Batch | None, bool], Batch | None]
) -> Batch | None:
    """Restore `distinct`, whose policy may have changed. Gives the records that it no longer has reason to hold."""
    if not saved:
        return None
    held = rekey(saved["held"], saved["pending"])
    if distinct:
        distinct.restore({**saved, "held": held})
    return held if saved["pending"] and not (distinct and distinct.policy == "last") else None


def distinct_for(
    policy: str | None, keyer: Keyer, counts: Counts, newest: Keyer | None = None, remedy: str = _REMEDY
) -> Distinct | None:
    """None for a policy that lets every record through."""
    known: tuple[Literal["error", "first", "last"], ...] = ("error", "first", "last")
    policy = "last" if newest else policy
    return next((Distinct(each, keyer, remedy, counts, newest) for each in known if each == policy), None)
