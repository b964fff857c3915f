"""Where an input must be reopened after a crash.

It is not where reading has got to, but before the first record that the operator has not taken. That
is given as the cursor of the record's block, and the last line of it that is done with.
"""

from bisect import bisect_right
from typing import Any

from streammerge.records.batch import Batch
from streammerge.records.origin import Span
from streammerge.runtime.counters import InputCounts
from streammerge.runtime.feed import Feed
from streammerge.runtime.run import Run


class Bookmark:
    def __init__(self, run: Run, feed: Feed, counts: InputCounts) -> None:
        self.kept = run.ledger.resumable
        self._ledger, self._feed, self._counts = run.ledger, feed, counts
        saved = run.ledger.keep(f"input {feed.key}", self.state) if self.kept else None
        self.cursor: Any = saved["cursor"] if saved else None  # after what has been delivered
        self._done: int = saved["done"] if saved else 0
        if self.kept:
            counts.set_aside = {(line, digest) for line, digest in saved["rejected"]} if saved else set()

    @property
    def drained(self) -> bool:
        """Whether the operator has taken all that was delivered."""
        return not (len(self._feed.channel) or len(self._feed.downstream or ()))

    def is_done(self, line: int) -> bool:
        return self.kept and line <= self._done

    def unseen(self, batch: Batch) -> Batch:
        """Less the records that were taken before the last checkpoint."""
        assert isinstance(batch.origin, Span)
        return batch.slice(bisect_right(batch.origin.numbers, self._done)) if self.kept else batch

    def delivered(self, line: int, cursor: Any = None) -> None:
        self._done = max(self._done, line)
        if cursor is not None and cursor != self.cursor:
            self.cursor = cursor
            self._ledger.changes += 1

    def start_over(self, cursor: Any) -> None:
        """Lines count from 1 again, in another file. The input must be drained."""
        self._done = 0
        self._counts.set_aside = set() if self.kept else None
        self.delivered(0, cursor)

    def forget(self) -> None:
        self._ledger.forget(f"input {self._feed.key}", f"layout {self._feed.key}")

    def state(self) -> dict[str, Any]:
        channels = self._feed.downstream or self._feed.channel, self._feed.channel
        place = channels[0].position or channels[1].position
        cursor, done = (place.cursor, place.number - 1) if place else (self.cursor, self._done)
        self._counts.set_aside = {mark for mark in self._counts.set_aside or () if mark[0] > done}
        return {"cursor": cursor, "done": done, "rejected": sorted(self._counts.set_aside)}
